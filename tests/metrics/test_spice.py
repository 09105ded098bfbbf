import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import aac
from aac.metrics import spice
from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.java import jar
from aac.metrics.node import local_folder
from aac.metrics.score import Failed, Unavailable
from aac.metrics.spice import Spice
from tests.metrics.stand_in import empty_corenlp, fake_java
from tests.support import read_csv

# By hand, with every word a proposition: 2 of 2 and 2 of 4 give F = 2/3; "automobile" is a synonym
# of "car", so 1 of 2 and 1 of 1 give 2/3; then nothing in common, and no caption.
REFERENCES = [["dog rain", "dog wind bell"], ["car", ""], ["door"], ["dog"]]
CAPTIONS = ["dog rain", "automobile thunder", "犬", ""]
EXPECTED = [2 / 3, 2 / 3, 0, 0]


@pytest.fixture
def scorer():
    with closing(Spice()) as metric:
        yield metric


def installed():
    return {path: path.stat().st_mtime_ns for path in jar("").rglob("*") if ".pyc" not in path.name}


def test_the_real_jar_scores_and_parses_each_reference_once(stand_in_corenlp, scorer):
    before = installed()
    found = scorer(CAPTIONS, REFERENCES)
    assert (found.per_clip, found.corpus) == (pytest.approx(EXPECTED), pytest.approx(1 / 3))
    stand_in_corenlp.write_text("")
    assert scorer(["wind", "car", "door", ""], REFERENCES).per_clip == [0.4, 1, 1, 0]
    assert stand_in_corenlp.read_text().split() == ["wind"]
    assert installed() == before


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


def test_the_cache_is_kept_off_a_network_disk(tmp_path, monkeypatch):
    home, mounts = tmp_path / "my home", tmp_path / "mounts"
    home.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    point = str(home).replace(" ", "\\040")
    for root, own, expected in [("ext4", "xfs", home), ("ext4", "nfs4", Path("/tmp").resolve())]:
        mounts.write_text(f"disk / {root} rw 0 0\nserver:/home {point} {own} rw 0 0\n")
        assert local_folder(mounts) == expected
    mounts.write_text("server:/ / lustre rw 0 0\n")
    assert local_folder(mounts) is None


@pytest.mark.parametrize("trouble", ["no local disk", "it cannot be opened"])
def test_without_its_cache_it_scores_the_same(
    stand_in_corenlp, scorer, tmp_path, monkeypatch, trouble
):
    real = shutil.which("java")
    script = f'case "$*" in *-cache*) touch {tmp_path}/asked; exit 1;; esac; exec {real} "$@"'
    fake_java(monkeypatch, tmp_path, script, version=f'exec {real} "$@"')
    if trouble == "no local disk":
        monkeypatch.setattr(spice, "local_folder", lambda: None)
    assert scorer(CAPTIONS, REFERENCES).per_clip == pytest.approx(EXPECTED)
    assert (tmp_path / "asked").exists() == (trouble != "no local disk")


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ("[", "cannot be read"),
        ("[]", "did not score every clip"),
        (json.dumps([{"image_id": 0, "scores": {"All": {"f": None}}}]), "cannot be read"),
    ],
)
def test_results_that_are_not_whole_are_no_score(scorer, tmp_path, monkeypatch, results, message):
    monkeypatch.setenv("AAC_CORENLP", str(empty_corenlp(tmp_path / "corenlp")))
    fake_java(monkeypatch, tmp_path, f"echo '{results}' > output.json")
    with pytest.raises(Failed, match=message):
        scorer(["dog"], [["dog"]])


def test_a_named_folder_is_never_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    assert empty_corenlp(tmp_path / "corenlp") == find_corenlp()
    cut_off = empty_corenlp(tmp_path / "mine") / JARS[1]
    cut_off.write_bytes(cut_off.read_bytes()[:40])
    monkeypatch.setenv("AAC_CORENLP", str(cut_off.parent))
    with pytest.raises(Unavailable, match="does not hold whole copies"):
        find_corenlp()


def test_the_shipped_class_is_its_source_compiled(javac, tmp_path):
    def listing(folder):
        command = ["javap", "-c", "-cp", folder, "PassThrough"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line.partition("//")[2] or line for line in lines.splitlines()]

    source = spice.ENGINE / "PassThrough.java"
    subprocess.run(["javac", "--release", "8", "-d", tmp_path, source], check=True)
    assert listing(spice.ENGINE) == listing(tmp_path)


@pytest.mark.slow
def test_a_published_system_gets_its_published_spice(reference_data, real_corenlp):
    oracle = reference_data("oracle")
    found = aac.score(
        oracle / "predictions.csv", oracle / "references.csv", metrics=["spice", "spider"]
    )
    published = json.loads((oracle / "corpus.json").read_text())
    assert found.corpus == pytest.approx({name: published[name] for name in found.corpus}, abs=1e-9)
    for row in read_csv(oracle / "per_clip.csv"):
        expected = {name: float(row[name]) for name in found.corpus}
        assert found.per_clip[row["file_name"]] == pytest.approx(expected, abs=1e-9)
