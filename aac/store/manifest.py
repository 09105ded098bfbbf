"""A sweep as it is stored: its configurations, and the steps behind each of their seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from aac.config.errors import InputError, suggest
from aac.config.fields import Value
from aac.store.files import read_json, write_json
from aac.store.layout import FORMAT, check_format, runs_folder
from aac.store.root import check_root
from aac.store.steps import Step
from aac.store.study import DamagedStudy, Study, load_study, study_from


@dataclass(frozen=True)
class Run:
    """One configuration at one seed, by the keys of its steps."""

    seed: int
    train: str
    decode: str
    score: str

    def steps(self, root: Path) -> tuple[Step, Step, Step]:
        train = Step.stored("train", root, self.train)
        decode = Step.stored("decode", train, self.decode)
        return train, decode, Step.stored("score", decode, self.score)


@dataclass(frozen=True)
class Configuration:
    name: str
    #: Its value on each axis that has an effect on it.
    axes: dict[str, Value]
    #: Every setting that has an effect, by dotted path.
    settings: dict[str, Value]
    #: What a reader of its numbers must know, such as "synthetic data".
    labels: list[str]
    runs: list[Run]


@dataclass(frozen=True)
class Quoted:
    """A published system's scores. They stand beside ours, and are never tested against."""

    system: str
    #: Empty where the row does not say.
    corpus: str
    source: str
    scores: dict[str, float]


@dataclass(frozen=True)
class Manifest:
    name: str
    corpus: str
    #: The same for two copies of a corpus, and different if any clip or caption differs.
    corpus_digest: str
    size: str
    axes: list[str]
    #: Settings that the user fixed for the whole sweep.
    fixed: dict[str, Value]
    baseline: str
    notes: list[str]
    configurations: list[Configuration]
    #: The columns of plug-in metrics.
    extra_metrics: list[str] = field(default_factory=list)
    published: list[Quoted] = field(default_factory=list)
    #: The name under which published rows fit the corpus, whatever its folder is called.
    known_corpus: str = ""
    #: The key of the test split's references and sample clips, under `runs/clips`.
    clips: str = ""
    #: The corpus's clips that no run used: each one's `split`, `file`, `kind` and `reason`.
    left_out: list[dict[str, str]] = field(default_factory=list)
    #: By stage, the keys of the features and proxies that its runs read.
    shared: dict[str, list[str]] = field(default_factory=dict)
    #: Whether its configurations are the baseline and the finalists of a search.
    searched: bool = False
    #: That search, which has a file of its own.
    study: Study | None = None
    format: int = FORMAT

    def save(self, root: Path) -> None:
        write_json(sweeps_folder(root) / f"{self.name}.json", asdict(replace(self, study=None)))


def earlier_manifest(root: Path, name: str) -> Manifest | None:
    """What is stored under a sweep's name, if it can be read."""
    try:
        return _load(sweeps_folder(root) / f"{name}.json")
    except (OSError, _Damaged, DamagedStudy):
        return None


def readable_manifests(root: Path) -> list[Manifest]:
    return [found for name in sweep_files(root) if (found := earlier_manifest(root, name))]


class _Damaged(InputError):
    """Running the sweep again mends this."""


def load_manifests(root: Path, names: list[str]) -> list[Manifest]:
    """The named sweeps under `root`, or all of them."""
    stored = stored_sweeps(root, names)
    return [_load(stored[name]) for name in dict.fromkeys(names or stored)]


def stored_sweeps(root: Path, needed: Sequence[str]) -> dict[str, Path]:
    """Every sweep's file, by name. There must be one, and each that is `needed`."""
    check_root(root)
    stored = sweep_files(root)
    if not stored:
        raise InputError(
            f"There is no sweep under {root}. Run one first, such as "
            "`python sweeps/grid_m_lambda.py`, or name its folder with --root."
        )
    for name in needed:
        if name not in stored:
            raise InputError(f"There is no sweep '{name}' under {root}. {suggest(name, stored)}")
    return stored


def sweep_files(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(sweeps_folder(root).glob("*.json"))}


def sweeps_folder(root: Path) -> Path:
    return runs_folder(root) / "sweeps"


def manifest_from(content: dict[str, Any], origin: Path) -> Manifest:
    """The manifest that `asdict` turned into `content`."""
    check_format(content["format"], origin)
    configurations = [
        Configuration(**entry | {"runs": [Run(**run) for run in entry["runs"]]})
        for entry in content["configurations"]
    ]
    published = [Quoted(**entry) for entry in content.get("published", [])]
    nested: dict[str, Any] = {"configurations": configurations, "published": published}
    nested["study"] = content.get("study") and study_from(content["study"], origin)
    return Manifest(**content | nested)


def _load(path: Path) -> Manifest:
    try:
        manifest = manifest_from(read_json(path), path)
        study = load_study(path.parents[2], path.stem) if manifest.searched else None
        return replace(manifest, study=study)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise _Damaged(
            f"{path} is damaged ({error}). Run its sweep's command again: that writes the file "
            "anew and reuses the finished runs."
        ) from error
