import json
import shutil

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aac.metrics.meteor import Meteor
from aac.metrics.score import METRICS, Unavailable
from aac.metrics.scorer import Scorer
from tests.metrics.reference import their_scores
from tests.support import read_csv

REFERENCES = [["a dog barks", "dogs are barking"], ["rain falls on a roof"], ["a man speaks"]]
CAPTIONS = ["a dog is barking", "rain is falling", "a woman talks"]


def wide_references(path, names):
    rows = {row.pop("file_name"): list(row.values()) for row in read_csv(path)}
    return [rows[name] for name in names]


def test_a_published_system_gets_its_published_scores(reference_data, java, meteor):
    oracle = reference_data("oracle")
    predictions = {
        row["file_name"]: row["caption_predicted"] for row in read_csv(oracle / "predictions.csv")
    }
    per_clip = {row["file_name"]: row for row in read_csv(oracle / "per_clip.csv")}
    expected = json.loads((oracle / "pycocoevalcap.json").read_text())
    raw = reference_data("clotho") / "clotho_captions_evaluation.csv"
    captions = list(predictions.values())

    found = Scorer(wide_references(oracle / "references.csv", predictions))(
        captions, meteor
    ).metrics
    assert {m: s.corpus for m, s in found.items()} == pytest.approx(expected["scores"], abs=1e-9)
    for metric in METRICS:
        published = [float(per_clip[name][metric]) for name in predictions]
        assert found[metric].per_clip == pytest.approx(published, abs=1e-9)

    found = Scorer(wide_references(raw, predictions))(captions, meteor).metrics
    expected_raw = expected["with_official_raw_references"]["scores"]
    assert {m: s.corpus for m, s in found.items()} == pytest.approx(expected_raw, abs=1e-9)


def sentences(fewest):
    words = st.sampled_from(["a", "dog", "barks", "rain", "falls", "and", "loudly"])
    return st.lists(words, min_size=fewest, max_size=12).map(" ".join)


def without_meteor(captions, references):
    raise Unavailable("not asked for")


@given(
    st.lists(st.tuples(sentences(0), st.lists(sentences(1), min_size=1, max_size=4)), min_size=2)
)
def test_scores_equal_pycocoevalcaps_on_generated_captions(clips):
    captions, references = zip(*clips, strict=True)
    ours = Scorer(references)(captions, without_meteor).metrics
    for metric, (corpus, per_clip) in their_scores(captions, references).items():
        assert ours[metric].corpus == pytest.approx(corpus, abs=1e-9)
        assert ours[metric].per_clip == pytest.approx(list(per_clip), abs=1e-9)


def test_meteor_equals_pycocoevalcaps_wrapper(java, meteor):
    from pycocoevalcap.meteor.meteor import Meteor as Theirs

    system = {index: [caption] for index, caption in enumerate(CAPTIONS)}
    expected = Theirs().compute_score(dict(enumerate(REFERENCES)), system)
    assert tuple(meteor(CAPTIONS, REFERENCES)) == expected


@pytest.mark.parametrize("odd", ["", "...", "one\ntwo\r\u2028", "a ||| b", "犬が吠える 🐕", "\0"])
def test_an_odd_caption_shifts_no_other_clips_score(java, meteor, odd):
    scorer = Scorer(REFERENCES)
    usual, found = scorer(CAPTIONS, meteor).metrics, scorer([odd, *CAPTIONS[1:]], meteor).metrics
    for metric in METRICS:
        assert found[metric].per_clip[1:] == usual[metric].per_clip[1:]
        assert found[metric].per_clip[0] < usual[metric].per_clip[0] or metric in (
            "bleu_3",
            "bleu_4",
        )


def test_without_java_meteor_is_unavailable_and_the_rest_is_scored(no_java):
    scores = Scorer(REFERENCES)(CAPTIONS, Meteor())
    assert set(METRICS) - set(scores.metrics) == {"meteor"}
    assert "Java was not found; install" in scores.unavailable["meteor"]


def test_one_clip_has_no_cider_d():
    scores = Scorer(REFERENCES[:1])(CAPTIONS[:1], without_meteor)
    assert "cider_d" not in scores.metrics and "two clips" in scores.unavailable["cider_d"]


@pytest.mark.parametrize(
    ("script", "patience", "message"),
    [
        ("echo 'no heap' >&2; exit 1", 60, "no heap"),
        (f"exec {shutil.which('sleep')} 600", 0.3, "no answer for 0.3 s"),
    ],
)
def test_a_java_that_dies_or_hangs_is_named_and_ended(
    tmp_path, monkeypatch, script, patience, message
):
    (tmp_path / "java").write_text(f'#!/bin/sh\n[ "$1" = -version ] && exit 0\n{script}\n')
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    broken = Meteor(patience)
    pid = broken.start().pid
    with pytest.raises(Unavailable, match=message):
        broken(CAPTIONS, REFERENCES)
    assert not psutil.pid_exists(pid)
