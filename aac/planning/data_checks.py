"""Refuse what a run's corpora cannot give it, and say which of their clips it leaves out."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from aac.common.errors import InputError, count
from aac.config.chains import chain_of
from aac.config.experiment import Experiment, given
from aac.config.settings import NONE, SELF_CRITICAL
from aac.data.corpus import Corpus, LeftOut, Split, largest_m
from aac.data.io.source_ids import renaming_advice
from aac.data.leakage.matching import counted_evidence
from aac.data.pooling import Corpora, HeldOut, RunData, TrainingSplit
from aac.data.vocabulary import lacks_spaces
from aac.planning.chains import ChainPlanner
from aac.reports.sources.public_corpora import known_corpus


def check_data(chains: ChainPlanner, experiments: Iterable[Experiment]) -> list[str]:
    """Returns notes on the corpora, and on what they run only in part."""
    uses: dict[tuple[RunData, bool], list[Experiment]] = {}
    for experiment in experiments:
        uses.setdefault((chains.data(experiment), False), []).append(experiment)
        for parent in chain_of(experiment)[:-1]:
            uses.setdefault((chains.data_of_parent(parent), True), []).append(parent)
    corpora = chains.corpora.by_name
    notes = [
        f"{name}: {note}" if len(corpora) > 1 else note
        for name, corpus in corpora.items()
        for note in corpus.notes
    ]
    for (data, are_parents), own in uses.items():
        _check_sizes(data, own)
        notes += _check_script(data, own) + _check_m(data, own, are_parents) + _on_drawn(data)
        notes += _on_validation(data)
    notes += _on_leaks((split for data, _ in uses for split in data.train), corpora)
    notes += _check_ids(chains.corpora)
    return list(dict.fromkeys(notes))


def _check_sizes(data: RunData, experiments: Sequence[Experiment]) -> None:
    scored: list[tuple[Corpus, Split | None]] = [(data.corpus, data.val)]
    scored += ((corpus, corpus.test) for corpus in (data.corpus, *data.tested.values()))
    for corpus, split in scored:
        if split and len(split.clips) < 2:
            lost = any(each.split == split.name for each in corpus.overlaps)
            besides = " besides those that match a test clip" if lost else ""
            raise InputError(
                f"The {split.name} split of {corpus.name} has one clip{besides}. CIDEr-D weighs "
                "words by how few clips have them, so it needs two or more. Add clips to that "
                "split."
            )
    if len(data.captions) < 2 and any(each.train.match_head for each in experiments):
        raise InputError(
            f"train.match_head needs another clip's captions, and {data.corpus.name} has one "
            "training clip. Add clips, or turn it off."
        )
    if len(data.captions) < 2 and any(e.train.objective == SELF_CRITICAL for e in experiments):
        raise InputError(
            "The reward of self-critical training, CIDEr-D, weighs words by how few clips have "
            f"them, and {data.corpus.name} has one training clip. Add clips."
        )


def _check_script(data: RunData, experiments: Sequence[Experiment]) -> list[str]:
    if all(each.train.characters for each in experiments):
        return []
    splits = [(_title(data, each), each.whole) for each in data.train if each.whole.name == "train"]
    splits += ((name, corpus.test) for name, corpus in data.tested.items())
    name = next((name for name, split in splits if lacks_spaces(split.captions)), None)
    if name is None:
        return []
    if any("train.tokens" not in given(each) for each in experiments):
        raise InputError(
            f"The captions of {name} are in a writing system without spaces, so whole phrases "
            "would be learnt and scored as words. Use --set train.tokens=characters; or, if the "
            "captions are already split into words, --set train.tokens=words."
        )
    return [
        "The captions' script has no spaces, so whole phrases count as words; "
        "train.tokens=characters is meant for it."
    ]


def _check_m(data: RunData, experiments: Sequence[Experiment], are_parents: bool) -> list[str]:
    proxied = [each for each in experiments if each.proxy.weight > 0]
    if not proxied:
        return []
    name, wanted = proxied[0].train.corpus, sorted({each.stage1.m for each in proxied})
    title = data.corpus.name if name == NONE else name
    without = "lambda=0 to train without the proxy loss"
    if are_parents:
        without = "lambda_=0 in the parent's Experiment to train that without the proxy loss"
    if len(data.captions) < 2:
        raise InputError(
            f"Stage 1 learns to tell training clips apart, and {title} has only one. Add clips, "
            f"or use {without}."
        )
    largest = largest_m(data.captions)
    if above := [m for m in wanted if m > largest]:
        remedy = f"The nearest valid choice is m={largest}; or use" if largest > 1 else "Use"
        entry = json.dumps(({} if name == NONE else {"corpus": name}) | {"m": above})
        raise InputError(
            f"m={above[0]} needs {above[0]} captions per training clip, but {title} has {largest}. "
            f"{remedy} {without}."
            + (
                ""
                if are_parents
                else f" To leave these cells out, give the sweep exclude=[{entry}]."
            )
        )
    if data.val and sum(len(captions) > 1 for captions in data.val.captions) < 2:
        raise InputError(
            "Stage 1 chooses its epoch by comparing each validation clip's captions, and fewer "
            f"than two clips of {data.corpus.name} have several. Add captions, or use {without}."
        )
    clips = "training clips" if name == NONE else f"training clips of {name}"
    return [
        f"At m={m}, {short} of {len(data.captions)} {clips} have too few captions for stage 1."
        for m in wanted
        if (short := sum(len(captions) < m for captions in data.captions))
    ]


def _title(data: RunData, split: TrainingSplit) -> str:
    return data.corpus.name if split.corpus == data.train[0].corpus else split.corpus


def _on_drawn(data: RunData) -> list[str]:
    return [
        f"Where {each.corpus} is added to another corpus, its drawn clips are trained on too."
        for each in data.train
        if each.corpus != data.train[0].corpus and each.whole.name != "train"
    ]


def _on_validation(data: RunData) -> list[str]:
    return [
        f"The test split of {name} matches {count(clips, 'validation clip')} of "
        f"{data.corpus.name}. No run is trained on those, but they help to choose an epoch."
        for name, clips in Counter(leak.held_out.corpus for leak in data.val_leaks).items()
    ]


def _on_leaks(splits: Iterable[TrainingSplit], corpora: Mapping[str, Corpus]) -> list[str]:
    evidence: dict[tuple[str, HeldOut], dict[tuple[str, int], str]] = {}
    # The ids in a table of one's own may be equal by chance, as two corpora's group numbers are.
    own_ids: dict[tuple[str, HeldOut], list[str]] = {}
    for split in dict.fromkeys(splits):
        for leak in split.leaks:
            clip = split.whole.name, leak.clip
            evidence.setdefault((split.corpus, leak.held_out), {})[clip] = leak.by
            if leak.by == "source" and corpora[split.corpus].layout == "own":
                ids = own_ids.setdefault((split.corpus, leak.held_out), [])
                ids += split.whole.clips[leak.clip].sources
    return [
        f"Left out of the runs that are evaluated on {held_out}, and of their parents: "
        f"{count(len(clips), 'matching clip')} of {name} ({counted_evidence(clips.values())})."
        + renaming_advice(own_ids.get((name, held_out), ()))
        for (name, held_out), clips in evidence.items()
    ]


def _check_ids(corpora: Corpora) -> list[str]:
    """WavCaps has other excerpts of most of Clotho's recordings, which only their ids reveal."""
    notes = []
    for trained, tested in corpora.compared:
        theirs, clips = corpora.by_name[tested], corpora.by_name[trained].train.clips
        is_clotho = known_corpus(theirs) == "clotho"
        if not (is_clotho or theirs.layout == "clotho") or any(
            c.sources for c in theirs.test.clips
        ):
            continue
        if any(source.startswith("freesound_id:") for clip in clips for source in clip.sources):
            problem = (
                f"{tested} has no Freesound ids, so other excerpts of its evaluation recordings"
            )
            remedy = "Put clotho_metadata_*.csv beside its captions, as `aac fetch clotho` does."
            if is_clotho:
                raise InputError(f"{problem} in {trained} would be trained on. {remedy}")
            notes.append(f"{problem} in {trained}, if it has any, are trained on. {remedy}")
    return notes


def left_out_clips(chains: ChainPlanner, splits: Iterable[TrainingSplit]) -> list[LeftOut]:
    """Those that some run leaves out. With several corpora, a split has its corpus's name."""
    corpora = chains.corpora.by_name
    found = [(name, clip) for name, corpus in corpora.items() for clip in corpus.left_out]
    for split in dict.fromkeys(splits):
        for place, _, held_out, other in split.leaks:
            file, reason = split.whole.clips[place].name, f"it matches {other!r} in {held_out}"
            found.append((split.corpus, LeftOut(split.whole.name, file, "overlap", reason)))
    if len(corpora) == 1:
        return [clip for _, clip in found]
    named = (LeftOut(f"{name} {c.split}", c.file, c.kind, c.reason) for name, c in found)
    return list(dict.fromkeys(named))
