import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aac
from aac.metrics.meteor import Meteor
from aac.metrics.names import METRICS, ON_REQUEST
from aac.metrics.scorer import Scorer, lacking_here
from aac.metrics.signature import comparable, sign
from aac.metrics.spice import Spice
from aac.metrics.tokenizer import tokenize
from tests.metrics.reference import their_scores, their_tokens
from tests.support import read_csv

REFERENCES = [["a dog barks", "dogs are barking"], ["rain falls on a roof"], ["a man speaks"]]
CAPTIONS = ["a dog is barking", "rain is falling", "a woman talks"]


TOKENS = [name for name in METRICS if name not in ("spice", "spider", *ON_REQUEST)]


def test_a_published_system_gets_its_published_scores(reference_data, java, meteor, monkeypatch):
    monkeypatch.setattr("aac.inference.score._java_metrics", lambda _: {"meteor": meteor})
    oracle = reference_data("oracle")
    expected = json.loads((oracle / "pycocoevalcap.json").read_text())
    found = aac.score(oracle / "predictions.csv", oracle / "references.csv", metrics=TOKENS)
    assert found.corpus == pytest.approx(expected["scores"], abs=1e-9)
    for row in read_csv(oracle / "per_clip.csv"):
        published = {metric: float(row[metric]) for metric in TOKENS}
        assert found.per_clip.pop(row["file_name"]) == pytest.approx(published, abs=1e-9)
    assert not found.per_clip

    raw = reference_data("clotho") / "clotho_captions_evaluation.csv"
    found = aac.score(oracle / "predictions.csv", raw, metrics=TOKENS)
    assert found.corpus == pytest.approx(
        expected["with_official_raw_references"]["scores"], abs=1e-9
    )


def sentences(fewest):
    words = st.sampled_from(["a", "dog", "barks", "rain", "falls", "and", "loudly"])
    return st.lists(words, min_size=fewest, max_size=12).map(" ".join)


@given(
    st.lists(st.tuples(sentences(0), st.lists(sentences(1), min_size=1, max_size=4)), min_size=2)
)
def test_scores_equal_pycocoevalcaps_on_generated_captions(clips):
    captions, references = zip(*clips, strict=True)
    theirs = their_scores(captions, references)
    ours = Scorer(references)(captions, {}, theirs).metrics
    for metric, (corpus, per_clip) in theirs.items():
        assert ours[metric].corpus == pytest.approx(corpus, abs=1e-9)
        assert ours[metric].per_clip == pytest.approx(list(per_clip), abs=1e-9)


ODD = ["", "...", "one\ntwo\r\u2028\x85", "a ||| b", "犬が吠える 🐕", "\0", "\ud800", "a " * 999]


def test_odd_captions_shift_no_other_clips_score(java, meteor):
    rng = random.Random(0)
    letters = [*map(chr, range(0x250)), *"<>\"'|&;=/" * 30, *"\u2028\u202e\ufeff\uffff犬اب🐕"]
    odd = ODD + ["".join(rng.choices(letters, k=rng.randint(1, 20))) for _ in range(300)]
    odd += ['<a href="', '">', "<!--", "-->", "<b", "c>"]
    # Each odd caption stands before a plain one and before one that Java tokenizes.
    captions = [text for i, each in enumerate(odd) for text in (each, CAPTIONS[1], f"(a man {i})")]
    calm = ["a dog" if index % 3 == 0 else text for index, text in enumerate(captions)]
    scorer = Scorer(REFERENCES * len(odd))
    usual, found = (scorer(each, {"meteor": meteor}, TOKENS) for each in (calm, captions))
    assert found.exact_tokens and not found.unavailable
    for metric in TOKENS:
        ours, theirs = found.metrics[metric].per_clip, usual.metrics[metric].per_clip
        assert (ours[1::3], ours[2::3]) == (theirs[1::3], theirs[2::3])
        assert ours[0] == ours[3] == 0


def test_a_tag_that_spans_two_captions_joins_neither(java):
    lines = ['a <b c="', 'd"> (e)', "a <b c='", "d'> (e)"]
    assert tokenize(lines) == ([their_tokens([line])[0] for line in lines], None)


def test_without_java_the_rest_is_scored(no_java):
    scores = Scorer(REFERENCES)(CAPTIONS, {"meteor": Meteor(), "spice": Spice()})
    assert scores.unavailable == lacking_here() and not scores.failed
    assert list(scores.unavailable) == ["meteor", "spice", "spider"] and "cider_d" in scores.metrics


CLIPS = {"a": ["x", "y"], "b": ["z"]}


@pytest.mark.parametrize(
    ("other", "bleu", "sbert"),
    [
        (("ptb", {"b": ["z"], "a": ["y", "x"]}, None, "m"), True, True),
        (("ptb-unverified", CLIPS, "a", "m"), True, True),
        (("ptb", CLIPS, "a", "n"), True, False),
        (("characters", CLIPS, "a", "m"), False, False),
        (("ptb", {"b": ["z"]}, "a", "m"), False, False),
        (("ptb", CLIPS | {"b": ["w"]}, "a", "m"), False, False),
        (("ptb", CLIPS, "b", "m"), False, False),
    ],
)
def test_which_signatures_can_be_compared(other, bleu, sbert):
    pair = sign("ptb", CLIPS, "a", "m"), sign(*other)
    assert (comparable(*pair, "bleu_1"), comparable(*pair, "sbert_sim")) == (bleu, sbert)
