"""SPICE around its parser, which is a stand-in here. test_real_spice.py has the real one."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import aac
from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.node import local_folder
from aac.metrics.score import Failed, Unavailable
from aac.metrics.spice import Spice
from tests.metrics.stand_in import empty_corenlp, fake_java

# By hand, with every word a proposition: 2 of 2 and 2 of 4 give F = 2/3; "automobile" is a synonym
# of "car", so 1 of 2 and 1 of 1 give 2/3; then nothing in common, and no caption.
REFERENCES = [["dog rain", "dog wind bell"], ["car", ""], ["door"], ["dog"]]
CAPTIONS = ["dog rain", "automobile thunder", "犬", ""]
EXPECTED = [2 / 3, 2 / 3, 0, 0]


@pytest.fixture
def scorer():
    with closing(Spice()) as metric:
        yield metric


def starts(parsed):
    return len(parsed.with_name("starts").read_text())


def test_each_distinct_caption_is_parsed_once_by_one_java(stand_in_corenlp, scorer):
    found = scorer(CAPTIONS, REFERENCES)
    assert (found.per_clip, found.corpus) == (pytest.approx(EXPECTED), pytest.approx(1 / 3))
    assert scorer(["wind", "car", "door", ""], REFERENCES).per_clip == [0.4, 1, 1, 0]
    distinct = {*CAPTIONS, "wind", *(text for clip in REFERENCES for text in clip)} - {""}
    assert sorted(stand_in_corenlp.read_text().splitlines()) == sorted(distinct)
    assert starts(stand_in_corenlp) == 1


def test_java_does_not_start_where_the_store_has_every_caption(stand_in_corenlp, tmp_path):
    for folder, expected_starts in [("one", 1), ("one", 1), ("another", 2)]:
        with closing(Spice(tmp_path / folder)) as metric:
            assert metric(CAPTIONS, REFERENCES).per_clip == pytest.approx(EXPECTED)
        assert starts(stand_in_corenlp) == expected_starts
    assert len(list((tmp_path / "one").rglob("*.*"))) == 1
    assert not (Path(os.environ["AAC_CACHE"]) / "parses").exists()


def test_other_jars_do_not_get_these_jars_parses(stand_in_corenlp, scorer):
    scorer(["dog"], [["dog"]])
    with (find_corenlp() / JARS[1]).open("ab") as models:
        models.write(b"another build")
    scorer(["dog"], [["dog"]])
    assert stand_in_corenlp.read_text().split() == ["dog", "dog"] and starts(stand_in_corenlp) == 2


def test_what_was_parsed_before_a_failure_is_kept(stand_in_corenlp, scorer, monkeypatch):
    ask = Spice._ask_java

    def ask_or_die(self, captions):
        if "rain" in captions:
            raise OSError("it died")
        return ask(self, captions)

    with monkeypatch.context() as patch, pytest.raises(Failed):
        patch.setattr("aac.metrics.spice._BATCH", 1)
        patch.setattr(Spice, "_ask_java", ask_or_die)
        scorer(["dog"], [["rain"]])
    with closing(Spice()) as later:
        later(["dog"], [["rain"]])
    assert stand_in_corenlp.read_text().split() == ["dog", "rain"]


def test_half_of_a_surrogate_pair_is_scored(stand_in_corenlp, scorer):
    assert scorer(["dog \ud83d"], [["dog"]]).corpus == pytest.approx(2 / 3)


def test_a_caption_that_is_parsed_in_pieces_is_noted(stand_in_corenlp):
    for words, noted in [(100, False), (101, True)]:
        found = aac.score({"a": "dog " * words}, {"a": ["dog"]}, metrics="spice")
        assert any("in pieces" in note for note in found.notes) == noted


def test_several_score_at_once_and_leave_nothing(stand_in_corenlp, tmp_path, monkeypatch):
    def alone(_):
        with closing(Spice()) as metric:
            return metric(CAPTIONS, REFERENCES).per_clip

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(alone, range(3))) == [pytest.approx(EXPECTED)] * 3
    assert not list(tmp_path.glob("aac-spice-*"))


FORKING = """
import multiprocessing, os, aac
def spice(caption):
    return aac.score({"a": caption}, {"a": ["dog"]}, metrics="spice").corpus["spice"]
first = spice("dog")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(first, pool.map(spice, ["dog", "rain"] * 2, 1), flush=True)
os.kill(os.getpid(), 9)
"""


def test_forked_processes_score_apart_and_a_killed_one_leaves_nothing(stand_in_corenlp, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    # The output ends only when the programs that clear up have ended too.
    done = subprocess.run([sys.executable, "-c", FORKING], env=environment, capture_output=True)
    assert done.stdout == b"1.0 [1.0, 0.0, 1.0, 0.0]\n", done.stderr
    assert not list(tmp_path.glob("aac-spice-*"))


def test_spider_is_halfway_between_cider_d_and_spice(stand_in_corenlp):
    found = aac.score(
        dict(enumerate(CAPTIONS)),
        dict(enumerate(REFERENCES)),
        metrics=["spider", "cider_d"],
    )
    assert found.corpus["spider"] == pytest.approx((found.corpus["cider_d"] + 1 / 3) / 2)
    first = found.per_clip["0"]
    assert first["spider"] == pytest.approx((first["cider_d"] + 2 / 3) / 2) and first["cider_d"] > 0


def test_scratch_files_are_kept_off_a_network_disk(tmp_path, monkeypatch):
    home, mounts = tmp_path / "my home", tmp_path / "mounts"
    home.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    point = str(home).replace(" ", "\\040")
    for root, own, expected in [("ext4", "xfs", home), ("ext4", "nfs4", Path("/tmp").resolve())]:
        mounts.write_text(f"disk / {root} rw 0 0\nserver:/home {point} {own} rw 0 0\n")
        assert local_folder(mounts) == expected
    mounts.write_text("server:/ / lustre rw 0 0\n")
    assert local_folder(mounts) is None


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("[", "cannot be read"),
        ("[]", "cannot be read"),
        (json.dumps({"caption": "dog", "tuples": [["dog"]], "synsets": {}}), "cannot be read"),
        (json.dumps({"caption": "cat", "tuples": [], "synsets": {}}), "did not parse every"),
    ],
)
def test_an_answer_that_is_not_whole_is_no_score(tmp_path, monkeypatch, answer, message):
    monkeypatch.setenv("AAC_CORENLP", str(empty_corenlp(tmp_path / "corenlp")))
    fake_java(monkeypatch, tmp_path, f"echo '{answer}'; wait")
    with closing(Spice(tmp_path / "parses")) as metric, pytest.raises(Failed, match=message):
        metric(["dog"], [["dog"]])
    assert not (tmp_path / "parses").exists()


def test_a_named_folder_is_never_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    assert empty_corenlp(tmp_path / "corenlp") == find_corenlp()
    cut_off = empty_corenlp(tmp_path / "mine") / JARS[1]
    cut_off.write_bytes(cut_off.read_bytes()[:40])
    monkeypatch.setenv("AAC_CORENLP", str(cut_off.parent))
    with pytest.raises(Unavailable, match="does not hold whole copies"):
        find_corenlp()
