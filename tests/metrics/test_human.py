import random
from statistics import fmean

import pytest

import aac
from aac.metrics.human import score_humans
from aac.metrics.score import Failed, Score
from tests.metrics.reference import their_scores

WORDS = "a dog barks rain falls on the roof man speaks".split()


@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_mean_of_pycocoevalcap_over_the_rounds(seed):
    rng = random.Random(seed)
    clips = [[" ".join(rng.choices(WORDS, k=6)) for _ in range(4)] for _ in range(7)]
    rounds = [
        their_scores([clip[k] for clip in clips], [clip[:k] + clip[k + 1 :] for clip in clips])
        for k in range(4)
    ]
    found = score_humans(clips, {}, rounds[0]).scores.metrics
    for name in rounds[0]:
        assert found[name].corpus == pytest.approx(fmean(each[name][0] for each in rounds))
        per_clip = [fmean(each[name][1][clip] for each in rounds) for clip in range(7)]
        assert found[name].per_clip == pytest.approx(per_clip)


def length(captions, references):
    """Ten times the caption's words, and one for each of its references."""
    per_clip = [10 * len(a.split()) + len(b) for a, b in zip(captions, references, strict=True)]
    return Score(fmean(per_clip), per_clip)


def test_each_reference_counts_once_and_each_clip_alike_however_many_it_has():
    clips = [["a", "a b c"], ["alone", " "], ["a", "a b", "a b c d e f"]]
    kept, scores = score_humans(clips, {"spice": length}, ["spice"])
    assert kept == [0, 2] and scores.metrics["spice"] == (26.5, [21, 32])


def test_two_references_that_are_the_same_still_count_for_each_other():
    found = aac.score(None, {"a": ["dog barks", "dog barks"]}, human=True, metrics="rouge_l")
    assert found.corpus == {"rouge_l": 1}


def test_one_reference_per_clip_is_an_error():
    with pytest.raises(ValueError, match="no clip here has more than one"):
        aac.score(None, {"a": ["a dog"], "b": ["rain"]}, human=True)


def test_a_metric_that_fails_in_one_round_has_no_score():
    def fails_once(captions, references):
        if captions == ["b"]:
            raise Failed("it died")
        return length(captions, references)

    scores = score_humans([["a", "b", "c"]], {"spice": fails_once}, ["spice", "rouge_l"]).scores
    assert list(scores.metrics) == ["rouge_l"]
    assert (scores.unavailable, scores.failed) == ({"spice": "it died"}, ["spice"])


def test_clothos_published_human_cider_d(reference_data):
    references = reference_data("oracle") / "references.csv"
    found = aac.score(None, references, human=True, metrics="cider_d")
    assert found.corpus["cider_d"] == pytest.approx(0.906, abs=5e-4)
