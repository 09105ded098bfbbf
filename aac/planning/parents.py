"""What the stored run in `train.init` and its own ancestors were trained on, against a corpus."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from aac.common.digest_cache import remembered_result
from aac.common.errors import InputError
from aac.common.files import digest
from aac.common.shared_disk import exists
from aac.config.frontends import Spectrogram
from aac.data.corpus import Corpus, Split
from aac.data.io.source_ids import recording_id, renaming_advice
from aac.data.leakage.identities import identities, read_identities
from aac.data.leakage.matching import Identity, counted_evidence, matches
from aac.stages.sources import Lineage, Weights
from aac.stages.train import TrainJob
from aac.store.layout import VOCABULARY, WEIGHTS
from aac.store.steps import Record, Step

UNCHECKED = "parent's training audio unchecked"
PARTLY_UNCHECKED = "parent's training audio partly unchecked"

#: By the id of each corpus in memory, the labels for each parent that has passed, with and without
#: validation merged. A sweep asks once for each of its cells.
_PASSED: dict[int, dict[tuple[Weights, bool], list[str]]] = {}


def weights_digest(record: Record) -> str:
    """What stands for a trained run in the keys of those that start from it."""
    return digest([record.outputs[name]["sha256"] for name in (WEIGHTS, VOCABULARY)])


def lineage_of(folder: Path, record: Record) -> Lineage:
    """Format 1 kept no fingerprints, so its runs are traced back to the features that they read."""
    lineage = Lineage(**record.details["lineage"])
    if lineage.fingerprints:
        return lineage
    read: list[str] = []
    ancestor: Record | None = record
    while ancestor:
        settings = ancestor.inputs["settings"]
        keys = ancestor.inputs["features"][: 2 if settings.get("train.merge_validation") else 1]
        read[:0] = [str(folder.parent.parent / "features" / key) for key in keys]
        ancestor = _run_beside(folder, settings["train.init"]) if "train.init" in settings else None
    read[:0] = [""] * (len(lineage.splits) - len(read))
    return replace(lineage, unrecorded=list(zip(lineage.splits, read, strict=True)))


def _run_beside(folder: Path, keyed: str) -> Record | None:
    records = (
        Step("train", marker.parent).record() for marker in folder.parent.glob("*/step.json")
    )
    trained = (record for record in records if record and record.stage == "train")
    return next((each for each in trained if keyed == f"sha256:{weights_digest(each)}"), None)


@dataclass
class _TrainedOn:
    """As much as is known of the ancestors' training clips."""

    clips: list[Identity] = field(default_factory=list)
    #: Stored log-mel frames of splits that are known in no other way.
    frames: list[tuple[Step, Record]] = field(default_factory=list)
    #: Whether some split's clips are not known exactly.
    incomplete: bool = False

    @property
    def labels(self) -> list[str]:
        if not self.incomplete:
            return []
        return [PARTLY_UNCHECKED if self.clips or self.frames else UNCHECKED]


def check_parent(corpus: Corpus, job: TrainJob, validates: bool = True) -> list[str]:
    """Refuse a stored run, at the start of the job's chain, that was trained on evaluation clips.

    Returns a label for the job's row if some of what it was trained on could not be checked.
    """
    first, validates = job.chain[0], validates and job.val is not None
    if (init := first.sources.init) is None:
        return []
    if id(corpus) not in _PASSED:
        _PASSED[id(corpus)] = {}
        weakref.finalize(corpus, _PASSED.pop, id(corpus))
    passed, asked = _PASSED[id(corpus)], (init, validates)
    if asked not in passed:
        passed[asked] = _checked(corpus, first, init, validates)
    return passed[asked]


def _checked(corpus: Corpus, job: TrainJob, init: Weights, validates: bool) -> list[str]:
    trained = _trained_on(corpus, job, init)
    faults, ids = {}, list[str]()
    for split in [corpus.test, corpus.val] if validates else [corpus.test]:
        count = len(split.clips)
        if split.caption_digest in job.sources.inherited.splits:
            faults[split.name] = f"all {count} clips have the names and captions that it saw"
        elif seen := _seen(corpus, split, trained):
            ids += [s for c in split.clips if seen.get(c.name) == "source" for s in c.sources]
            faults[split.name] = (
                f"{len(seen)} of its {count} clips match ({counted_evidence(seen.values())}), "
                f"such as {min(seen)!r}"
            )
    if faults:
        where = " and ".join(
            f"the {name} split of {corpus.name}: {why};" for name, why in faults.items()
        )
        other = "" if "test" in faults else ", or set train.merge_validation=true here too"
        known = {recording_id(source) for clip in trained.clips for source in clip.sources}
        advice = renaming_advice(source for source in ids if recording_id(source) in known)
        raise InputError(
            f"train.init={job.experiment.train.init} was trained on {where} so scores there would "
            f"mean nothing. Start from a run that saw none of these clips{other}.{advice}"
        )
    return trained.labels


def _seen(corpus: Corpus, split: Split, trained: _TrainedOn) -> dict[str, str]:
    """By name, the evidence against each clip of `split` that an ancestor was trained on."""
    others = _without_published_overlap(corpus, split, trained.clips)
    found = matches(identities(split.clips, corpus.fingerprints), others)
    seen: dict[str, str] = {
        clip.name: match.by for clip, match in zip(split.clips, found, strict=True) if match
    }
    for step, record in trained.frames:
        for name in _in_frames(split, step, record):
            seen.setdefault(name, "audio")
    return seen


def _without_published_overlap(
    corpus: Corpus, split: Split, clips: list[Identity]
) -> list[Identity]:
    """What the official splits share is trained on in any run here, and the report says so."""
    if not corpus.official:
        return clips
    shared = {(each.split, each.file) for each in corpus.overlaps}
    earlier = [corpus.train, corpus.val] if split is corpus.test else [corpus.train]
    files = {clip.sha256 for each in earlier for clip in each.clips}
    clips = [clip for clip in clips if clip.sha256 not in files]
    # The parent's copy of the corpus may be in another format. An id alone excuses no clip.
    kept = [clip for each in earlier for clip in each.clips if (each.name, clip.name) in shared]
    allowed = [each._replace(sources=()) for each in identities(kept, corpus.fingerprints)]
    return [clip for clip, match in zip(clips, matches(clips, allowed), strict=True) if not match]


def _trained_on(corpus: Corpus, job: TrainJob, init: Weights) -> _TrainedOn:
    trained, lineage = _TrainedOn(), job.sources.inherited
    for name, folder in lineage.fingerprints.items():
        if (clips := read_identities(init.path / name, Path(folder))) is None:
            raise InputError(
                f"train.init={job.experiment.train.init} has a damaged {name}, so its training "
                "clips are not known. Name an undamaged copy of that run."
            )
        trained.clips += clips
    listed = [*corpus.splits, *corpus.as_listed]
    for captions, features in lineage.unrecorded:
        same = [split for split in listed if _features_key(job, split) == Path(features).name]
        trained.incomplete |= not same
        if not same:
            trained.frames += _stored_frames(Path(features), [init.path, job.step.folder])
            same = [split for split in listed if split.caption_digest == captions]
        for split in same[:1]:
            trained.clips += identities(split.clips, corpus.fingerprints)
    # A table may have gained source ids since, and a corpus may have moved.
    here = {clip.sha256: clip for split in listed for clip in split.clips}
    for place, clip in enumerate(trained.clips):
        if clip.fingerprint and (own := here.get(clip.sha256)):
            trained.clips[place] = clip._replace(sources=clip.sources + own.sources, path=own.path)
    return trained


def _features_key(job: TrainJob, split: Split) -> str:
    """The key under which an ancestor, which has this job's front end, read `split`."""
    audio = job.train[0]
    inputs = {k: v for k, v in (*audio.reads, audio)[0].step.inputs.items() if k != "code"}
    return Step.keyed("features", Path(), {**inputs, "audio": split.audio_digest}).key


def _stored_frames(features: Path, runs: Sequence[Path]) -> Iterator[tuple[Step, Record]]:
    """The step where it was read, or under the same key in the root of one of `runs`."""
    folders = [features, *(run.parent.parent / "features" / features.name for run in runs)]
    for step in (Step("features", folder) for folder in folders if features.name):
        record = step.record() if exists(step.folder) and step.folder.is_dir() else None
        if record and set(record.inputs["settings"]) == set(Spectrogram._fields):
            yield step, record
            return


def _in_frames(split: Split, step: Step, record: Record) -> list[str]:
    from aac.data.features import Features
    from aac.data.leakage import frame_matching

    def compare() -> list[bool]:
        frontend = Spectrogram(**record.inputs["settings"])
        return frame_matching.found_in_frames(split.clips, Features(step.folder), frontend)

    key = ["frames", frame_matching.VERSION, record.content, split.audio_digest]
    found = remembered_result("matches", key, compare)
    return [clip.name for clip, seen in zip(split.clips, found, strict=True) if seen]
