"""Leases, between real processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from aac.store import lease
from aac.store.drivers import drivers_of, driving
from aac.store.lease import Held, Lease, Lost, owner_of
from tests.support import PROJECT

PRELUDE = """
import os, random, sys, time
from pathlib import Path
from aac.store import lease
from aac.store.lease import Lease, Lost
folder = Path(sys.argv[1])
"""
OWNER = """
lease.SILENCE = 1.0
lease._kernel = lambda: "another machine"
with Lease(folder) as held:
    print("mine", flush=True)
    input()
    try:
        held.confirm()
    except Lost:
        sys.exit(3)
"""


def start(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@contextmanager
def owning(folder, code=OWNER):
    with start(code, folder) as process:
        try:
            assert process.stdout.readline() == b"mine\n"
            yield process
        finally:
            process.kill()


def test_one_owner_at_a_time_though_owners_die(tmp_path):
    counting = """
for turn in range(40):
    with Lease(folder):
        count = int((folder / "count").read_text())
        time.sleep(0.001)
        (folder / "count").write_text(str(count + 1))
        if turn == int(sys.argv[2]) - 1:
            os._exit(0)
"""
    (tmp_path / "count").write_text("0")
    processes = [start("lease._POLL = 0" + counting, tmp_path, last) for last in (5, 20, 30, 99)]
    assert [process.communicate() and process.returncode for process in processes] == [0] * 4
    assert (tmp_path / "count").read_text() == str(5 + 20 + 30 + 40)


def test_the_heartbeat_keeps_a_lease_for_longer_than_its_silence(tmp_path):
    with owning(tmp_path) as process:
        with pytest.raises(Held, match=f"process {process.pid} on"), Lease(tmp_path, patience=1.5):
            pass
        process.communicate(b"\n")
    assert process.returncode == 0 and list(tmp_path.iterdir()) == []


def test_a_frozen_owner_is_taken_over_and_finds_out(tmp_path):
    with owning(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        with Lease(tmp_path) as mine:
            process.send_signal(signal.SIGCONT)
            process.communicate(b"\n")
            assert process.returncode == 3
            mine.confirm()


def test_an_owner_that_died_on_this_machine_is_not_waited_for(tmp_path):
    with owning(tmp_path, 'with Lease(folder):\n print("mine", flush=True); input()') as process:
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # leaves it a zombie
        with Lease(tmp_path, patience=0):
            assert owner_of(tmp_path).is_this_process


def test_a_wrong_clock_takes_no_living_owner_for_dead(tmp_path, monkeypatch):
    with Lease(tmp_path) as mine:
        monkeypatch.setattr(lease.time, "time", lambda now=time.time(): now + 3600)  # noqa: B008
        assert owner_of(tmp_path)
        os.utime(mine.room / "owner.json", (0, 0))
        with Lease(tmp_path, patience=0), pytest.raises(Lost):
            mine.confirm()


def test_drivers_are_known_while_they_live(tmp_path):
    with driving(tmp_path, "one", 4), driving(tmp_path, "two", 1):
        assert [driver.notes["at_once"] for driver in drivers_of(tmp_path, "one")] == [4]
        assert len(drivers_of(tmp_path)) == 2
    assert drivers_of(tmp_path) == []
