"""A step: one stage's work for one key, and the folder that holds it."""

from __future__ import annotations

import json
import os
import shutil
import time
import traceback
from bdb import BdbQuit
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from aac.common.digest_cache import cached_digests
from aac.common.errors import InputError, cause_of
from aac.common.files import digest, file_digest, read_json, read_published, write_json
from aac.common.machine import provenance
from aac.common.shared_disk import exists, refresh
from aac.store.layout import FAILURE, FORCED, FORMAT, LOG, MARKER, check_format, runs_folder
from aac.store.lease import Lease, Owner, owner_of

#: What differs between the seeds of one configuration, among the inputs of its steps' keys.
BY_SEED = ("seed", "proxy", "train", "parent")
#: Among a record's details: by key, the `content` of its parent's siblings that it has read too.
SIBLINGS = "siblings"
_READY = "ready"
_WORTH_REMEMBERING = 2**20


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
    started: float
    finished: float
    packages: dict[str, str]
    commit: str | None
    device: str = "cpu"
    precision: str | None = None
    threads: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    #: The kept edits that had a part in it, although its key names the code from before them.
    kept: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT

    @cached_property
    def content(self) -> str:
        """One digest for all the files."""
        return digest({name: output["sha256"] for name, output in self.outputs.items()})

    @property
    def seconds(self) -> float:
        """Of the attempt that finished the step. Earlier ones are not counted."""
        return self.finished - self.started


@dataclass(frozen=True)
class Step:
    """A decode step lies inside its train step and a score step inside that: its `parent`."""

    stage: str
    folder: Path
    parent: Step | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: By label, the identity of the code behind it, that of upstream steps included.
    code: Mapping[str, str] = field(default_factory=dict, compare=False)
    #: The present edits to that code which `--keep-results` has declared to change nothing.
    kept: Mapping[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def keyed(cls, stage: str, home: Path | Step, inputs: Mapping[str, Any], *code: Any) -> Step:
        """The step that `inputs` name, under a root or inside a parent step."""
        parent = home if isinstance(home, Step) else None
        inputs = {**inputs, parent.stage: parent.key} if parent else inputs
        above = home.folder if isinstance(home, Step) else runs_folder(home)
        return cls(stage, above / f"{stage}/{digest([stage, inputs])}", parent, inputs, *code)

    @classmethod
    def stored(cls, stage: str, home: Path | Step, key: str) -> Step:
        """The step with a known key, to be read. It lacks the inputs that running it would need."""
        if isinstance(home, Step):
            return cls(stage, home.folder / stage / key, home)
        return cls(stage, runs_folder(home) / stage / key)

    @cached_property
    def key(self) -> str:
        return self.folder.name

    @property
    def work(self) -> Path:
        """For what a later attempt can continue from. It goes when the step is done."""
        return self.folder / "work"

    def record(self) -> Record | None:
        """The marker, if the step is done, its files are as written, and so are its parents'."""
        record = _read_marker(self.folder)
        if record is None or not _intact(self.folder, record) or self.is_forced():
            return None
        if self.parent is not None:
            above = self.parent.record()
            if above is None or above.content != record.made_from:
                return None
            for key, content in record.details.get(SIBLINGS, {}).items():
                sibling = Step(self.parent.stage, self.parent.folder.with_name(key)).record()
                if sibling is None or sibling.content != content:
                    return None
        return record

    def is_forced(self) -> bool:
        # Another node may have finished the step and removed the mark. A mark that it has just
        # made is seen by `claim` at the latest.
        mark = f"{self.folder}/{FORCED}"
        return os.access(mark, os.F_OK) and self.folder / FORCED in refresh(self.folder)

    def damaged(self) -> bool:
        """Whether the step was finished and one of its files has changed or gone since."""
        if not exists(self.folder / MARKER):
            return False
        record = _read_marker(self.folder)
        return record is None or not _intact(self.folder, record)

    def require(self) -> Record:
        record = self.record()
        if record is None:
            raise RuntimeError(f"the {self.stage} step in {self.folder} is not done")
        return record

    def is_due(self) -> bool:
        return self.record() is None

    def owner(self) -> Owner | None:
        """The process that is running the step now."""
        return owner_of(self.folder)

    @property
    def log(self) -> Path:
        """What the step's attempts printed, and the traceback of each that failed."""
        return self.folder / LOG

    def note(self, text: str) -> None:
        with suppress(OSError), self.log.open("a", encoding="utf-8", errors="replace") as log:
            print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {text}", file=log)

    def failure(self) -> str | None:
        """Why the last attempt failed, if it did."""
        try:
            return str(read_json(self.folder / FAILURE)["message"])
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            return f"it failed, and {FAILURE} is damaged"

    def fail(self, message: str, trace: str = "") -> None:
        """On a full disk this leaves nothing, so a cause must also travel another way."""
        with suppress(OSError):
            write_json(self.folder / FAILURE, {"format": FORMAT, "message": message})
        self.note(f"{message}\n{trace}".rstrip())

    @contextmanager
    def claim(self) -> Iterator[Claim]:
        """Keep other processes out of the step, and leave the cause behind if the block fails.

        Raises `Held` if another process is in it, and `Lost` if another took it over.
        """
        with Lease(self.folder, patience=0) as lease:
            try:
                (self.folder / FAILURE).unlink(missing_ok=True)
                self._promote()
                refresh(self.work)
                yield Claim(self, lease)
            except BdbQuit:  # the user has left a debugger
                raise
            except (Exception, SystemExit) as error:
                lease.confirm()  # or else the error comes of the takeover
                self.fail(cause_of(error), traceback.format_exc())
                raise

    def _promote(self) -> None:
        """Put a whole result in place. A stop half-way is finished by the next claim."""
        ready = self.folder / _READY
        if exists(ready / MARKER):
            for name in (MARKER, FORCED):
                (self.folder / name).unlink(missing_ok=True)
            for file in sorted(ready.iterdir(), key=lambda file: file.name == MARKER):
                file.replace(self.folder / file.name)
            shutil.rmtree(self.work, ignore_errors=True)
        shutil.rmtree(ready, ignore_errors=True)


@dataclass(frozen=True)
class Claim:
    """The right to make a step's result."""

    step: Step
    lease: Lease

    @property
    def draft(self) -> Path:
        """Where the result's files are written. No other process writes here."""
        return self.lease.room / "draft"

    def publish(
        self, names: Sequence[str], upstream: Sequence[Record], started: float, **facts: Any
    ) -> None:
        """Make the named files in `draft` the step's result. `upstream` is what was read."""
        step = self.step
        parent = step.parent.stage if step.parent else None
        record = Record(
            stage=step.stage,
            inputs=dict(step.inputs),
            outputs={name: _describe(self.draft / name) for name in names},
            made_from=next((above.content for above in upstream if above.stage == parent), None),
            kept=dict(ChainMap({**step.kept}, *(above.kept for above in upstream))),
            started=started,
            finished=time.time(),
            **provenance(),
            **facts,
        )
        write_json(self.draft / MARKER, asdict(record))
        self.lease.confirm()
        # A takeover removes the draft, so this cannot succeed after one either.
        self.draft.rename(step.folder / _READY)
        step._promote()


def unchanged_outputs(marker: Path) -> list[Path]:
    """The files that a marker names, and that are still as they were written."""
    record = _read_marker(marker.parent)
    outputs = record.outputs.items() if record else ()
    return [marker.with_name(name) for name, o in outputs if _unchanged(marker.parent, name, o)]


def _read_marker(folder: Path) -> Record | None:
    # A plan looks at markers a hundred thousand times, and a `Path` costs more than the look.
    path = f"{folder}/{MARKER}"
    try:
        return _parsed(read_published(path), path)
    except InputError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


@lru_cache(maxsize=64)
def _parsed(marker: bytes, path: str) -> Record:
    content = json.loads(marker)
    check_format(content["format"], Path(path))
    content.pop("sources", None)  # format 1 had these, and its runs count as released code's
    return Record(**content)


def _describe(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"sha256": file_digest(path), "bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def _intact(folder: Path, record: Record) -> bool:
    return all(_unchanged(folder, name, output) for name, output in record.outputs.items())


def _unchanged(folder: Path, name: str, output: Mapping[str, Any]) -> bool:
    # An untouched file is taken on trust; a copied or edited one is read.
    path = f"{folder}/{name}"
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        if not exists(path):
            return False
        status = os.stat(path)  # noqa: PTH116
    untouched = (status.st_size, status.st_mtime_ns) == (output["bytes"], output["modified_ns"])
    return untouched or _digest_of(folder / name, status.st_size) == output["sha256"]


def _digest_of(path: Path, size: int) -> str:
    """Cache large files' digests, or every check of a copied root would read all its weights."""
    return cached_digests([path])[0] if size >= _WORTH_REMEMBERING else file_digest(path)
