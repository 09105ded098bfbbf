"""Made-up sound and captions with Clotho's counts and lengths, and the batches that are timed."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from aac.data.batches import Sample, samples, shuffled_batches
from aac.data.corpus import Clip, Corpus, Split

TRAIN_CLIPS, HELD_OUT_CLIPS, CAPTIONS, PAPER_BATCH = 3839, 1045, 5, 32
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = ["".join(each) for each in itertools.islice(itertools.product(_SYLLABLES, repeat=3), 4396)]

#: The words in each timed clip's captions. Clotho's have 8 to 20, and 11.3 on average.
_CAPTION_WORDS = (20, 8, 9, 9, 11)
_RATE = 44_100

#: Samples whose `clip` is a length in tenths of a second.
Steps = list[list[Sample]]


@dataclass(frozen=True)
class Scale:
    """How much is timed."""

    #: The batch of both sides. Below 32, it is padded as the batch of 32 that it is cut from.
    batch: int
    #: In a round, each side takes this many steps, from its shortest batches to its longest.
    steps: int
    rounds: int
    validation_clips: int
    #: aac-sweep's beam takes a whole split, and the slower ones every so many of its clips.
    beam_stride: int
    stage1_clips: int
    split_clips: int = HELD_OUT_CLIPS
    #: Both sides' batch in the 2024 recipe.
    recipe_batch: int = 64
    #: The shortest and the longest clip, in tenths of a second.
    tenths: tuple[int, int] = (150, 300)

    def lengths(self, count: int) -> list[int]:
        """Evenly spread, as Clotho's are."""
        low, high = self.tenths
        return [round(low + (high - low) * (at + 0.5) / count) for at in range(count)]


def timed_steps(scale: Scale, sorting: bool, all_captions: bool = False) -> Steps:
    """From a whole epoch's batches of 32: aac-sweep's if `sorting`, and else random ones."""
    rng, tenths = np.random.default_rng(0), scale.lengths(TRAIN_CLIPS)
    every = samples([CAPTIONS] * TRAIN_CLIPS, all_captions)
    lengths = np.array([tenths[sample.clip] for sample in every])
    if sorting:
        batches = [lengths[batch] for batch in shuffled_batches(lengths, PAPER_BATCH, rng)]
    else:
        batches = np.split(rng.permutation(lengths), range(PAPER_BATCH, len(every), PAPER_BATCH))
    steps = []
    for like in np.array_split(np.argsort([batch.max() for batch in batches]), scale.steps):
        # The batch that is padded most nearly to the mean of its part of the epoch.
        longest = np.array([batches[at].max() for at in like])
        chosen = batches[like[np.abs(longest - longest.mean()).argmin()]]
        cut = [chosen.max(), *np.resize(np.delete(chosen, chosen.argmax()), scale.batch - 1)]
        steps.append(batch_of(map(int, cut), all_captions))
    return steps


def batch_of(lengths: Iterable[int], all_captions: bool) -> list[Sample]:
    """It holds a caption of the greatest length, as most batches of 32 nearly do."""
    return [
        Sample(length, tuple(range(CAPTIONS)) if all_captions else (at % CAPTIONS,))
        for at, length in enumerate(lengths)
    ]


def write_corpus(folder: Path, train: Iterable[int], held_out: Sequence[int]) -> Corpus:
    """A clip of each length. One more has every word in its captions, and is in no timed batch."""
    rng = np.random.default_rng(0)

    def clip(name: str, tenths: int, captions: Iterable[str] = ()) -> Clip:
        if not (path := folder / f"{tenths}.wav").exists():
            soundfile.write(path, rng.uniform(-0.3, 0.3, tenths * _RATE // 10), _RATE)
        texts = tuple(captions) or tuple(" ".join(rng.choice(WORDS, n)) for n in _CAPTION_WORDS)
        return Clip(name, path, texts, seconds=tenths / 10)

    clips = [clip(str(tenths), tenths) for tenths in sorted(set(train))]
    glossary = (" ".join(WORDS[at : at + 11]) for at in range(0, len(WORDS), 11))
    clips.append(clip("glossary", min(held_out), glossary))
    others = tuple(clip(f"{at:04}", tenths) for at, tenths in enumerate(held_out))
    splits = Split("train", tuple(clips)), Split("val", others), Split("test", others[:1])
    return Corpus("stand-in", True, *splits)


def caption_lengths(count: int, rng: np.random.Generator) -> list[int]:
    """In words: from 8 to 20, falling off so that the mean is near Clotho's."""
    weights = 0.8 ** np.arange(13)
    return [int(n) for n in rng.choice(np.arange(8, 21), count, p=weights / weights.sum())]


def texts(clips: int, each: int) -> list[list[str]]:
    """Sentences whose words follow Zipf's law. A clip's have phrases in common."""
    rng, zipf = np.random.default_rng(0), 1 / np.arange(1, len(WORDS) + 1)
    drawn = rng.choice(len(WORDS), (clips, each + 1, 20), p=zipf / zipf.sum())
    drawn = np.where(rng.random((clips, each, 20)) < 0.6, drawn[:, :1], drawn[:, 1:])
    return [
        [
            " ".join(WORDS[word] for word in row[:length])
            for row, length in zip(clip, caption_lengths(each, rng), strict=True)
        ]
        for clip in drawn
    ]
