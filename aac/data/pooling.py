"""The clips that one run reads, from any number of corpora. No evaluation audio is among them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from aac.common.digest_cache import remembered_result
from aac.common.errors import InputError
from aac.common.files import digest
from aac.data.corpus import Corpus, Split
from aac.data.io.source_ids import renaming_advice
from aac.data.io.splits import TITLES
from aac.data.leakage import audio_fingerprint, matching
from aac.data.leakage.identities import identities


class HeldOut(NamedTuple):
    """A validation or test split, by the names of its corpus and of itself."""

    corpus: str
    split: str

    def __str__(self) -> str:
        return f"the {TITLES[self.split]} split of {self.corpus}"


class Leak(NamedTuple):
    """A training clip whose recording is in an evaluation split."""

    #: Its place in its split.
    clip: int
    by: str
    held_out: HeldOut
    other_file: str


@dataclass(frozen=True, eq=False)
class TrainingSplit:
    """A split keeps one set of features, whichever of its clips a run leaves out."""

    corpus: str
    whole: Split
    leaks: tuple[Leak, ...] = ()

    @cached_property
    def places(self) -> list[int]:
        """Where the clips that are kept stand in the whole split."""
        left_out = {leak.clip for leak in self.leaks}
        return [place for place in range(len(self.whole.clips)) if place not in left_out]

    @cached_property
    def kept(self) -> Split:
        if not self.leaks:
            return self.whole
        return Split(self.whole.name, tuple(self.whole.clips[place] for place in self.places))


class EvaluationSet(NamedTuple):
    """Splits that are decoded in one step and scored in one."""

    test: Split
    val: Split | None = None
    #: The name of a further test set. It is empty for the run's own corpus.
    name: str = ""


@dataclass(frozen=True, eq=False)
class RunData:
    #: The corpus that provides the validation and test splits.
    corpus: Corpus
    #: The training splits, starting with those of `corpus`.
    train: tuple[TrainingSplit, ...]
    #: None where validation is merged into training.
    val: Split | None
    #: By name, further corpora on whose test splits the run is scored.
    tested: Mapping[str, Corpus] = field(default_factory=dict)
    #: The validation clips that match another corpus's test split. They stay, and are counted.
    val_leaks: Sequence[Leak] = ()

    @cached_property
    def evaluation_sets(self) -> list[EvaluationSet]:
        further = (EvaluationSet(each.test, name=name) for name, each in self.tested.items())
        return [EvaluationSet(self.corpus.test, self.corpus.val), *further]

    @cached_property
    def splits(self) -> list[Split]:
        """Every split whose audio the run needs, without repeats."""
        every = [*(each.whole for each in self.train), self.corpus.val]
        every += (each.test for each in self.evaluation_sets)
        return list({id(split): split for split in every}.values())

    @cached_property
    def digest(self) -> str:
        """The corpus's digest, extended if the run trains on a different set of clips."""
        if all(each.corpus == self.train[0].corpus and not each.leaks for each in self.train):
            return self.corpus.digest
        kept = (each.kept for each in self.train)
        return digest([self.corpus.digest, [[s.audio_digest, s.caption_digest] for s in kept]])

    @cached_property
    def captions(self) -> list[tuple[str, ...]]:
        """The captions of each training clip."""
        return [clip.captions for each in self.train for clip in each.kept.clips]


class Corpora:
    """A command's corpora by name. Runs that ask for the same clips get the same objects."""

    def __init__(self, by_name: Mapping[str, Corpus]) -> None:
        self.by_name = dict(by_name)
        self._leaks: dict[tuple[str, str, HeldOut], list[Leak]] = {}
        self._splits: dict[object, TrainingSplit] = {}
        self._runs: dict[object, RunData] = {}

    def run_data(
        self,
        names: Sequence[str],
        merged: bool = False,
        tested: Sequence[str] = (),
        held_out: Iterable[HeldOut] = (),
    ) -> RunData:
        """`names` are trained on. `held_out` are the evaluation splits of the run's descendants."""
        unseen = sorted({*held_out_by(names[0], merged, tested), *held_out})
        if (asked := (tuple(names), merged, tuple(tested), tuple(unseen))) not in self._runs:
            first = self.by_name[names[0]]
            own = [first.train, first.val] if merged else [first.train]
            train = [self._without(names[0], split, unseen, needed=True) for split in own]
            for name in names[1:]:
                added = self.by_name[name]
                train.append(self._without(name, added.train, unseen, needed=True))
                # The corpus names no such splits, and this run has no use for them.
                drawn = (split for split in added.splits if split.name in added.drawn)
                train += (self._without(name, split, unseen, needed=False) for split in drawn)
            tests = (each for each in unseen if each.corpus != names[0] and each.split == "test")
            self._runs[asked] = RunData(
                first,
                tuple(each for each in train if each.places),
                None if merged else first.val,
                {name: self.by_name[name] for name in tested},
                []
                if merged
                else [leak for t in tests for leak in self._leaks_into(names[0], first.val, t)],
            )
        return self._runs[asked]

    @property
    def compared(self) -> list[tuple[str, str]]:
        """So far, each corpus that is trained on with each that it was matched against."""
        return list(dict.fromkeys((name, held_out.corpus) for name, _, held_out in self._leaks))

    def _without(
        self, name: str, split: Split, unseen: Sequence[HeldOut], needed: bool
    ) -> TrainingSplit:
        # A corpus has separated its own splits, and only official ones still overlap.
        against = [each for each in unseen if each.corpus != name or each.split == split.name]
        found = {
            leak.clip: leak for each in against for leak in self._leaks_into(name, split, each)
        }
        leaks = tuple(sorted(found.values()))
        if needed and len(leaks) == len(split.clips):
            raise InputError(_nothing_left(name, split, leaks))
        return self._splits.setdefault((name, split.name, leaks), TrainingSplit(name, split, leaks))

    def _leaks_into(self, name: str, split: Split, held_out: HeldOut) -> list[Leak]:
        if (asked := (name, split.name, held_out)) not in self._leaks:
            theirs = self.by_name[held_out.corpus]
            other = getattr(theirs, held_out.split)
            self._leaks[asked] = [
                Leak(clip, by, held_out, other.clips[place].name)
                for clip, place, by in _matching(self.by_name[name], split, theirs, other)
            ]
        return self._leaks[asked]


def held_out_by(name: str, merged: bool, tested: Sequence[str]) -> list[HeldOut]:
    """The evaluation splits of a run whose first corpus has this `name`."""
    own = [HeldOut(name, "test")] if merged else [HeldOut(name, "test"), HeldOut(name, "val")]
    return [*own, *(HeldOut(each, "test") for each in tested)]


def _matching(
    ours: Corpus, split: Split, theirs: Corpus, other: Split
) -> Sequence[tuple[int, int, str]]:
    """The place of each clip of `split` that matches, that of its match, and the evidence."""
    if split is other:
        return [(place, place, "file") for place in range(len(split.clips))]

    def compare() -> list[tuple[int, int, str]]:
        clips = identities(split.clips, ours.fingerprints)
        found = matching.matches(clips, identities(other.clips, theirs.fingerprints))
        return [(place, *match) for place, match in enumerate(found) if match]

    versions = matching.VERSION, audio_fingerprint.VERSION
    key = ["splits", versions, split.identity_digest, other.identity_digest]
    return remembered_result("matches", key, compare)


def _nothing_left(name: str, split: Split, leaks: Sequence[Leak]) -> str:
    first = leaks[0]
    if first.held_out == (name, split.name):
        return (
            f"A parent with train.merge_validation=true would be trained on {first.held_out}, "
            "which its child uses to select the best epoch. Give both runs the same "
            "train.merge_validation."
        )
    ids = (s for leak in leaks if leak.by == "source" for s in split.clips[leak.clip].sources)
    return (
        f"No {TITLES[split.name]} clip of {name} is left to train on: each of the {len(leaks)} "
        f"matches an evaluation clip ({matching.counted_evidence(leak.by for leak in leaks)}). For "
        f"example, {split.clips[first.clip].name!r} matches {first.other_file!r} in "
        f"{first.held_out}. Use corpora that do not share their recordings.{renaming_advice(ids)}"
    )
