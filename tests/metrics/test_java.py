"""Java's failures, and its share of the machine."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from aac.metrics.java import find_java
from aac.metrics.meteor import Meteor
from aac.metrics.node import Slot
from aac.metrics.score import Failed
from aac.metrics.spice import Spice
from aac.metrics.tokenizer import tokenize
from tests.metrics.stand_in import empty_corenlp, fake_java, started_by_fake_java

CLIP = (["a dog"], [["a cat"]])
#: Speaks METEOR's protocol for one clip.
ANSWERS = 'while read line; do case "$line" in EVAL*) echo 0.5; echo 0.5;; *) echo 1;; esac; done'


@pytest.fixture(autouse=True)
def a_machine_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("AAC_CORENLP", str(empty_corenlp(tmp_path / "corenlp")))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(folder):
    living = []
    for pid in started_by_fake_java(folder):
        with suppress(psutil.NoSuchProcess):
            living += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return living


def all_end(folder):
    assert started_by_fake_java(folder)
    eventually(lambda: not alive(folder))


@pytest.mark.parametrize("metric", [Meteor, Spice])
@pytest.mark.parametrize(
    ("script", "seconds", "message"),
    [
        ("echo OutOfMemoryError >&2; exit 1", 60, "OutOfMemoryError"),
        ("kill -9 $$", 60, "ended before|signal 9"),
        ("wait", 0.2, "no answer for .* AAC_JAVA_TIMEOUT"),
        ("while sleep 0.01; do printf x; done", 0.2, "no answer"),
    ],
    ids=["dies", "is killed", "hangs", "babbles"],
)
def test_a_broken_java_is_named_and_ended(tmp_path, monkeypatch, metric, script, seconds, message):
    fake_java(monkeypatch, tmp_path, script)
    find_java()  # with the usual time-out
    monkeypatch.setenv("AAC_JAVA_TIMEOUT", str(seconds))
    launch = metric._launch

    def launch_and_wait(self):
        """Or else the short time-out could end it before it has said that it runs."""
        java = launch(self)
        eventually(lambda: started_by_fake_java(tmp_path))
        return java

    monkeypatch.setattr(metric, "_launch", launch_and_wait)
    with closing(metric()) as broken:
        with pytest.raises(Failed, match=f"{metric.name}'s Java process failed: .*({message})"):
            broken(*CLIP)
        all_end(tmp_path)


def test_it_is_not_tried_for_ever(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, "exit 1")
    meteor = Meteor()
    for _ in range(5):
        with pytest.raises(Failed):
            meteor(*CLIP)
    assert len(started_by_fake_java(tmp_path)[::2]) == 2


def test_a_java_that_will_not_say_its_version(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, "wait", version="true")
    monkeypatch.setenv("AAC_JAVA_TIMEOUT", "1")
    with pytest.raises(Failed, match="`java -version` failed: it gave no answer"):
        Meteor()(*CLIP)
    all_end(tmp_path)


def test_a_tokenizer_that_hangs_is_ended_and_the_tokens_are_marked(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, "wait")
    monkeypatch.setenv("AAC_JAVA_TIMEOUT", "1")
    texts, lack = tokenize(["a (dog)"])
    assert texts == ["a -lrb- dog -rrb-"] and isinstance(lack, Failed)
    all_end(tmp_path)


def test_java_ends_when_python_is_killed(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, "wait")
    code = f"from aac.metrics.meteor import Meteor; Meteor()(*{CLIP})"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as python:
        try:
            eventually(lambda: alive(tmp_path))
        finally:
            python.kill()
    all_end(tmp_path)


@pytest.mark.parametrize("metric", [Meteor, Spice])
def test_an_interrupted_sweep_does_not_wait_for_java(tmp_path, monkeypatch, metric):
    fake_java(monkeypatch, tmp_path, "wait")
    with closing(metric()) as hanging, ThreadPoolExecutor(1) as pool:
        call = pool.submit(hanging, *CLIP)
        eventually(lambda: alive(tmp_path))
        hanging.cancel()
        assert isinstance(call.exception(), KeyboardInterrupt)
    all_end(tmp_path)


def test_meteor_starts_once_within_its_memory(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, f'echo "$* $_JAVA_OPTIONS" >> {tmp_path}/calls; {ANSWERS}')
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx99g")
    with closing(Meteor()) as meteor:
        assert [meteor(*CLIP).corpus for _ in range(3)] == [0.5] * 3
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert [flag for flag in call.split() if flag.startswith("-Xmx")] == ["-Xmx2048m"]


def test_no_more_run_than_there_are_slots_and_an_idle_one_gives_way(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, ANSWERS)
    monkeypatch.setenv("AAC_JAVA_SLOTS", "2")
    meteors = [Meteor() for _ in range(4)]
    counts = []
    for meteor in meteors * 2:
        assert meteor(*CLIP).corpus == 0.5
        counts.append(len(set(started_by_fake_java(tmp_path)[::2]) & set(alive(tmp_path))))
    for meteor in meteors:
        meteor.close()
    assert max(counts) == 2


def test_the_wait_for_a_slot_is_bounded(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, ANSWERS)
    find_java()
    monkeypatch.setenv("AAC_JAVA_SLOTS", "1")
    monkeypatch.setenv("AAC_JAVA_TIMEOUT", "0.01")
    (other := Slot("meteor")).acquire(1, threading.Event())
    with pytest.raises(Failed, match="AAC_JAVA_SLOTS allows more"):
        Meteor()(*CLIP)
    other.release()
    assert not started_by_fake_java(tmp_path)


def test_a_warmed_up_java_answers_the_first_call(tmp_path, monkeypatch):
    fake_java(monkeypatch, tmp_path, ANSWERS)
    with closing(Meteor()) as meteor:
        meteor.warm_up()
        eventually(lambda: alive(tmp_path))
        assert meteor(*CLIP).corpus == 0.5
    assert len(started_by_fake_java(tmp_path)[::2]) == 1
    all_end(tmp_path)


def test_a_warmed_up_spice_is_not_started_again(stand_in_corenlp, tmp_path):
    with closing(Spice(tmp_path / "parses")) as spice:
        spice.warm_up()
        warm = spice._java
        assert warm and spice(["a dog"], [["a dog"]]).corpus == 1 and spice._java is warm


@pytest.mark.parametrize("metric", [Meteor, Spice])
def test_warming_up_waits_for_no_slot_and_needs_no_java(tmp_path, monkeypatch, metric):
    fake_java(monkeypatch, tmp_path, "wait")
    monkeypatch.setenv("AAC_JAVA_SLOTS", "1")
    (other := Slot(metric.name.lower())).acquire(1, threading.Event())
    (cold := metric()).warm_up()
    other.release()
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    cold.warm_up()
    assert cold._java is None
    other.acquire(0, threading.Event())  # the failed start has given its slot back
    other.release()
