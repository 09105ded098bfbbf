"""The human row: each reference in turn is scored against the clip's other references."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from aac.common.errors import InputError
from aac.metrics.names import DIVERSITY, POOLED, USUAL
from aac.metrics.score import Outside, Score
from aac.metrics.scorer import Scorer, ScoreSet, Splitter


class HumanScores(NamedTuple):
    #: Where the scored clips are among those that were given: all with two references or more.
    clips: list[int]
    #: The scores per clip are in the order of `clips`.
    scores: ScoreSet


def score_humans(
    references: Sequence[Sequence[str]],
    outside: Mapping[str, Outside],
    wanted: Collection[str] = USUAL,
    split: Splitter | None = None,
) -> HumanScores:
    """In round k, each clip's k-th reference is its caption, and the rest are its references.

    Every round has every clip, since CIDEr-D weighs words by the whole corpus: a clip with fewer
    references than there are rounds starts again from its first. Its own score is the mean over
    its references, each counted once. The corpus score is the mean of the clips', or of the
    rounds' for a metric that is no mean over clips.
    """
    written = [[text for text in clip if text.strip()] for clip in references]
    kept = [index for index, clip in enumerate(written) if len(clip) > 1]
    if not kept:
        raise InputError(
            "Human scores compare each reference with the other references of its clip, but no "
            "clip here has more than one. Use a split with several references per clip."
        )
    clips = [written[index] for index in kept]
    counts = [len(clip) for clip in clips]
    rounds: list[ScoreSet] = []
    scores = ScoreSet(exact_tokens=True)
    for turn in range(max(counts)):
        others = [list(clip) for clip in clips]
        captions = [clip.pop(turn % len(clip)) for clip in others]
        found = Scorer(others, split)(captions, outside, set(wanted) - set(scores.unavailable))
        rounds.append(found)
        scores.exact_tokens &= found.exact_tokens
        scores.tokenizer_lack = scores.tokenizer_lack or found.tokenizer_lack
        scores.unavailable |= found.unavailable
        scores.failed += found.failed
    for name in rounds[-1].metrics:
        scores.metrics[name] = _averaged(name, [each.metrics[name] for each in rounds], counts)
    return HumanScores(kept, scores)


def _averaged(name: str, rounds: Sequence[Score], counts: Sequence[int]) -> Score:
    over_rounds = fmean(score.corpus for score in rounds)
    if name in DIVERSITY:
        return Score(over_rounds, [])
    per_clip = [
        fmean(score.per_clip[clip] for score in rounds[:count]) for clip, count in enumerate(counts)
    ]
    return Score(over_rounds if name in POOLED else fmean(per_clip), per_clip)
