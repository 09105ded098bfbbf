"""A step reports its progress, and a reader elsewhere learns how long it has been silent."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from aac.common.errors import InputError
from aac.execution.stalls import StallMonitor
from aac.store import watchdog
from aac.store.drivers import driving
from aac.store.silence import new_progress_file, read_silence, silences
from aac.store.steps import Step
from aac.store.watchdog import Watch, stall_threshold
from tests.support import PROJECT

HANGS = """
import ctypes, os, sys, threading, time
from pathlib import Path
from aac.store import watchdog
from aac.store.steps import Step

def bystander():
    time.sleep(3600)

def sleeps():
    threading.Event().wait()

def spins():
    while True: sum(each for each in range(9))

def holds_the_gil():
    ctypes.PyDLL(None).sleep(3600)

def stops():
    os.kill(os.getpid(), 19)

threading.Thread(target=bystander, daemon=True).start()
with watchdog.Watch(Path(sys.argv[1]), Step("train", Path(sys.argv[2])), 0.1, timer=True):
    watchdog.tick()
    globals()[sys.argv[3]]()
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@pytest.fixture
def step(tmp_path):
    step = Step.stored("train", tmp_path, "key")
    step.folder.mkdir(parents=True)
    return step


@pytest.fixture
def file(tmp_path):
    with driving(tmp_path, "study", 1) as folder:
        yield new_progress_file(folder)


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=1000.0)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


@pytest.mark.parametrize("hang", ["sleeps", "spins", "holds_the_gil", "stops"])
def test_a_hung_process_is_seen_with_the_line_that_it_hangs_in(tmp_path, step, file, hang):
    (script := tmp_path / "my sweep.py").write_text(HANGS)
    command = [sys.executable, script, file, step.folder, hang]
    variables = os.environ | {"PYTHONPATH": str(PROJECT)}
    with (
        step.log.open("ab") as log,
        subprocess.Popen(command, stderr=log, env=variables) as process,
    ):

        def stalled():
            found = silences(tmp_path).get(step.folder)
            return found and found.stalled and (found.frames or hang == "stops") and found

        try:
            silence = until(stalled)
            assert process.poll() is None
        finally:
            process.kill()
    assert silence.process.startswith(f"process {process.pid} on")
    if hang == "stops":
        assert "may be stopped" in silence.details()[0]
        return
    line = HANGS.splitlines().index(f"def {hang}():") + 2
    assert f'File "{script}", line {line} in {hang}' in silence.frames
    assert all(str(script) in frame and "bystander" not in frame for frame in silence.frames)
    assert "in bystander" in step.log.read_text()


def test_a_dump_that_is_still_being_written_is_not_shown(step, file, clock):
    def stack(thread, function):
        frame = f'File "mine.py", line 1 in {function}'
        return f"Thread 0x{thread:016x} (most recent call first):\n  {frame}\n"

    def frames_after(text, seconds):
        step.log.write_text(text)
        os.utime(step.log, (time.time() - seconds,) * 2)
        return [frame.split()[-1] for frame in read_silence(file).frames]

    with Watch(file, step, 60) as watch:
        clock.seconds += 61
        watch._write(1000.0)
        begun = f"Timeout (0:01:00)!\n{stack(1, 'bystander')}\n"
        whole = begun + stack(threading.get_ident(), "hangs")
        # The time of a write that is still to come keeps the log fresh on a machine of any speed.
        assert frames_after(begun, -60) == frames_after(f"{begun}Thread 0x", -60) == []
        assert frames_after(whole, 1) == frames_after(f"{whole}native output\n", -60) == ["hangs"]


@pytest.mark.parametrize(
    ("history", "allowed"),
    [
        ([], 600),  # loading weights, and the first batch
        ([("tick", 1)] * 5, 60),
        ([("tick", 10)] * 5, 200),  # twenty times the usual batch
        ([("tick", 100), *[("tick", 1)] * 5], 300),  # tuning or compiling may come again
        ([("milestone", 500), *[("tick", 1)] * 5], 60),  # a slow start does not
        ([*[("tick", 1)] * 5, ("milestone", 0)], 600),  # a checkpoint
        ([("milestone", 400)], 1200),
        ([*[("tick", 0)] * 100, ("tick", 9000)], 180),  # one stall does not hide the next
    ],
)
def test_the_silence_that_is_allowed(step, file, clock, history, allowed):
    with Watch(file, step, 60) as watch:
        for report, seconds in history:
            clock.seconds += seconds
            getattr(watchdog, report)()
        clock.seconds += allowed - 1
        watch._look()
        assert not read_silence(file).stalled and not step.log.exists()
        clock.seconds += 2
        watch._look()
        watch._look()
        assert read_silence(file).stalled and step.log.read_text().count("no progress for") == 1
        watchdog.tick()
        watch._look()
        assert not read_silence(file).stalled
    assert read_silence(file) is None


def test_silence_is_measured_by_the_disks_clock_and_a_batch_writes_nothing(
    step, file, clock, monkeypatch
):
    with Watch(file, step, 60) as watch:
        before = file.read_bytes()
        for _ in range(1000):
            clock.seconds += 0.001
            watchdog.tick()
        assert file.read_bytes() == before
        clock.seconds += 4
        watch._look()
        os.utime(file, (file.stat().st_mtime - 100,) * 2)
        monkeypatch.setattr(time, "time", lambda: 0)  # the reader's own clock is far off
        assert 104 <= read_silence(file).seconds < 164
        assert json.loads(file.read_bytes())["usual"] == pytest.approx(0.001)


def test_one_warning_for_each_stall_and_a_line_when_it_ends(tmp_path, step, monkeypatch):
    monkeypatch.setenv("AAC_STALL_SECONDS", "0.1")
    said, looks = [], []
    with StallMonitor(tmp_path, "study", said.append, looks.append) as monitor:
        with monitor.watching(step, "lambda=0 seed 1"):
            watchdog.tick()
            until(lambda: sum(each.stalled for look in looks for each in look) > 5)
            assert len(said) == 1
            watchdog.milestone(expected=3600)
            until(lambda: len(said) > 1)
        assert not list(tmp_path.rglob("*.progress"))
    warning, moving = said
    assert re.match(
        r"warning: lambda=0 seed 1 has made no progress for \d+ s in its train", warning
    )
    assert f'File "{__file__}"' in warning and f"log: {step.log}" in warning
    assert moving == "  lambda=0 seed 1 is moving again"
    assert not list(tmp_path.glob("runs/drivers/*"))


def test_a_bad_threshold_is_refused(monkeypatch):
    monkeypatch.setenv("AAC_STALL_SECONDS", "soon")
    with pytest.raises(InputError, match="AAC_STALL_SECONDS=soon is not a number"):
        stall_threshold()
