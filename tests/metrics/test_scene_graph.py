"""Expected values are by hand. test_real_spice.py compares with SPICE's jar."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aac.metrics.scene_graph import Term, f_score, propositions

SYNSETS = {"car": {1, 2}, "auto": {1}, "tram": {2, 3, 4}, "cab": {1, 3}, "loud": {7}, "noisy": {7}}


def graph(*captions):
    """A caption is written as in "dog, dog loud, dog car in"."""
    return propositions(
        tuple(
            tuple(Term(text, frozenset(SYNSETS.get(text, ()))) for text in part.split())
            for part in caption.split(",")
            if part
        )
        for caption in captions
    )


@pytest.mark.parametrize(
    ("caption", "references", "expected"),
    [
        ("dog loud", ["dog", "dog noisy", "rain"], 0.8),  # 2 of 2, and of 3
        ("dog car in", ["dog auto in"], 1),
        ("dog car in", ["car dog in"], 2 / 3),  # a relation has a direction
        ("dog loud", ["rain loud"], 0),
        ("dog", ["dog loud, dog noisy"], 2 / 3),  # the two attributes are one
        ("tram", ["auto", "car"], 1),  # the two objects are one, with the synsets of both
        ("auto, tram", ["car"], 4 / 3),  # both match, so recall is 2, as it is in the jar
        ("", ["dog"], 0),
        ("dog", [""], 0),
    ],
)
def test_the_f_score(caption, references, expected):
    assert f_score(graph(caption), graph(*references)) == pytest.approx(expected)


def test_an_object_joins_the_most_alike_and_of_equals_the_first():
    def texts(*captions):
        return [{each for each in place if isinstance(each, str)} for (place,) in graph(*captions)]

    # "car" shares 1 of 4 synsets with "tram", and 1 of 2 with "auto".
    assert texts("tram, auto, car") == [{"tram"}, {"auto", "car"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SYNSETS, "tram", {2})
        assert texts("tram, auto, car") == [{"tram", "car"}, {"auto"}]
        assert texts("auto, tram, car") == [{"auto", "car"}, {"tram"}]


TUPLES = st.lists(st.sampled_from([*SYNSETS, "dog", "in"]), min_size=1, max_size=3).map(" ".join)


@given(st.lists(TUPLES, min_size=1, max_size=8).map(",".join))
def test_a_caption_scores_one_against_itself(caption):
    assert f_score(graph(caption), graph(caption)) == 1
