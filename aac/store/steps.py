"""A step: one stage's work for one key, and the folder that holds it."""

from __future__ import annotations

import shutil
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from aac.store.files import digest, file_digest, read_json, write_json
from aac.store.fingerprint import fingerprint
from aac.store.layout import FAILURE, FORMAT, MARKER, STAGES, check_format, runs_folder
from aac.store.provenance import provenance


@dataclass(frozen=True)
class Record:
    """The done marker: what a step made, from what, and on what."""

    stage: str
    #: All that the key hashes.
    inputs: dict[str, Any]
    #: By file name: `sha256`, `bytes` and `modified_ns`.
    outputs: dict[str, dict[str, Any]]
    #: The `content` of the parent step that this one read.
    made_from: str | None
    #: By stage, the source fingerprints behind this result, those of upstream steps included.
    sources: dict[str, list[str]]
    started: float
    finished: float
    packages: dict[str, str]
    commit: str | None
    device: str = "cpu"
    precision: str | None = None
    threads: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def content(self) -> str:
        """One digest for all the files."""
        return digest({name: output["sha256"] for name, output in self.outputs.items()})

    @property
    def stale(self) -> set[str]:
        """The stages whose source has changed since they contributed to this result."""
        return {stage for stage, seen in self.sources.items() if seen != [fingerprint(stage)]}


@dataclass(frozen=True)
class Step:
    """A decode step lies inside its train step and a score step inside that: its `parent`."""

    stage: str
    folder: Path
    parent: Step | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def keyed(cls, stage: str, home: Path | Step, inputs: Mapping[str, Any]) -> Step:
        """The step that `inputs` name, under a root or inside a parent step."""
        if isinstance(home, Step):
            inputs = {**inputs, home.stage: home.key}
            return cls(stage, home.folder / stage / digest([stage, inputs]), home, inputs)
        return cls(stage, runs_folder(home) / stage / digest([stage, inputs]), None, inputs)

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def work(self) -> Path:
        """Where files are written until all are whole. It outlives a stop, for checkpoints."""
        return self.folder / "work"

    def record(self) -> Record | None:
        """The marker, if the step is done, its files are as written, and so are its parents'."""
        record = _read_marker(self.folder / MARKER)
        if record is None or not _intact(self.folder, record):
            return None
        if self.parent is not None:
            above = self.parent.record()
            if above is None or above.content != record.made_from:
                return None
        return record

    def damaged(self) -> bool:
        """Whether the step was finished and one of its files has changed or gone since."""
        marker = self.folder / MARKER
        record = _read_marker(marker)
        return marker.exists() and (record is None or not _intact(self.folder, record))

    def require(self) -> Record:
        record = self.record()
        if record is None:
            raise RuntimeError(f"the {self.stage} step in {self.folder} is not done")
        return record

    def is_due(self, redo: Iterable[str] = ()) -> bool:
        """Whether the step must run: it is not done, or it is stale in a stage of `redo`."""
        record = self.record()
        return record is None or any(stage in record.stale for stage in redo)

    def failure(self) -> dict[str, str] | None:
        """The `message` and `traceback` of the last attempt, if it failed."""
        try:
            return dict(read_json(self.folder / FAILURE))
        except FileNotFoundError:
            return None

    def fail(self, message: str, trace: str = "") -> None:
        write_json(self.folder / FAILURE, {"message": message, "traceback": trace})

    def forget_failure(self) -> None:
        (self.folder / FAILURE).unlink(missing_ok=True)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keep other processes out of the step, and leave the cause behind if the block fails."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            self.forget_failure()
            self._promote()
            try:
                yield
            except Exception as error:
                self.fail(f"{type(error).__name__}: {error}", traceback.format_exc())
                raise

    def publish(
        self, names: Sequence[str], upstream: Sequence[Record], started: float, **facts: Any
    ) -> None:
        """Make the named files in `work` the step's result. `upstream` is what was read."""
        sources: dict[str, set[str]] = {self.stage: {fingerprint(self.stage)}}
        for above in upstream:
            for stage, seen in above.sources.items():
                sources.setdefault(stage, set()).update(seen)
        parent = self.parent.stage if self.parent else None
        record = Record(
            stage=self.stage,
            inputs=dict(self.inputs),
            outputs={name: _describe(self.work / name) for name in names},
            made_from=next((above.content for above in upstream if above.stage == parent), None),
            sources={stage: sorted(sources[stage]) for stage in STAGES if stage in sources},
            started=started,
            finished=time.time(),
            **provenance(),
            **facts,
        )
        write_json(self.work / MARKER, asdict(record))
        self._promote()

    def _promote(self) -> None:
        """Move a whole result out of `work`. A stop half-way is finished by the next claim."""
        record = _read_marker(self.work / MARKER)
        if record is None:
            return
        (self.folder / MARKER).unlink(missing_ok=True)
        for name in record.outputs:
            if (self.work / name).exists():
                (self.work / name).replace(self.folder / name)
        (self.work / MARKER).replace(self.folder / MARKER)
        shutil.rmtree(self.work, ignore_errors=True)


def _read_marker(path: Path) -> Record | None:
    try:
        content = read_json(path)
    except (FileNotFoundError, ValueError):
        return None
    check_format(content["format"], path)
    return Record(**content)


def _describe(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"sha256": file_digest(path), "bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def _intact(folder: Path, record: Record) -> bool:
    # An untouched file is taken on trust; a copied or edited one is read.
    for name, output in record.outputs.items():
        try:
            status = (folder / name).stat()
        except FileNotFoundError:
            return False
        untouched = (status.st_size, status.st_mtime_ns) == (output["bytes"], output["modified_ns"])
        if not untouched and file_digest(folder / name) != output["sha256"]:
            return False
    return True
