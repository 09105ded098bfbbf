"""The benchmarks of SPICE time what they say: here, with stand-ins for Java."""

import random
from collections import Counter
from itertools import islice

import pytest

from aac.metrics.corenlp import JARS
from aac.metrics.java import jar
from aac.metrics.score import Score
from benchmarks import scoring, spice
from benchmarks.costs import Cost
from benchmarks.spice_baseline import Baseline
from benchmarks.systems import unseen_captions
from tests.metrics.stand_in import fake_java

RNG, WORDS = random.Random(0), "a dog barks and rain falls on the roof".split()
SYSTEM = [" ".join(RNG.choices(WORDS, k=8)) for _ in range(8)]
REFERENCES = tuple((f"wind {number}", f"door {number}") for number in range(8))


def test_made_up_captions_are_all_new_and_of_the_systems_length():
    made = list(islice(unseen_captions(SYSTEM, REFERENCES, seed=0), 300))
    assert len(set(made) - set(SYSTEM)) == 300 and {len(text.split()) for text in made} == {8}
    with pytest.raises(ValueError, match="too few or too alike"):
        list(unseen_captions(["a a a a"], REFERENCES, seed=0))


def test_unseen_captions_are_unseen_on_both_sides(stand_in_corenlp, tmp_path, monkeypatch):
    missed = []

    def baseline(self, captions, references):
        self.cache.mkdir(exist_ok=True)
        missed.append(sum(not (self.cache / text).exists() for text in captions))
        for text in captions:
            (self.cache / text).touch()
        return Cost(1, 1), 1, [0.25] * len(captions)

    monkeypatch.setattr(Baseline, "__call__", baseline)
    lines = spice.measure(SYSTEM, REFERENCES, tmp_path, tmp_path, rounds=2)
    parsed = Counter(stand_in_corenlp.read_text().splitlines())
    assert missed == [8, 8, 0, 8, 0] and {parsed[text] for text in SYSTEM} == {4}
    assert {parsed[text] for clip in REFERENCES for text in clip} == {1}
    assert "8 distinct unseen" in lines[0] and "differ by at most 2e-01" in lines[-1]


def test_the_baseline_has_its_jars_and_leaves_the_installation_alone(
    stand_in_corenlp, tmp_path, monkeypatch
):
    before = sorted(jar("spice").rglob("*"))
    baseline = Baseline(tmp_path / "baseline", tmp_path)
    assert all((baseline.cache.with_name("lib") / name).is_file() for name in JARS)
    fake_java(monkeypatch, tmp_path, "echo NullPointerException >&2; exit 1")
    with pytest.raises(ValueError, match=r"NullPointerException.*--baseline-java"):
        baseline(SYSTEM, REFERENCES)
    assert sorted(jar("spice").rglob("*")) == before


def test_each_run_has_its_share_of_unseen_captions(stand_in_corenlp, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring.Meteor, "_score", lambda *_: Score(0, []))
    lines = list(scoring.measure(SYSTEM, [REFERENCES] * 2, tmp_path, runs=1))
    new = set(stand_in_corenlp.read_text().splitlines()).difference(SYSTEM, *REFERENCES)
    # Of two splits of 8 clips: a quarter in the first run, and then none, a quarter, all and all.
    assert len(new) == 4 + 0 + 4 + 16 + 16 and "| 25% |" in lines[4]
