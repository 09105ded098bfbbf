"""A sweep is stopped, or its disk fills up, and the same command is given again."""

import os
import re
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.end_to_end.shell import all_ended, descendants, wait_for
from tests.end_to_end.shortcuts import give_features
from tests.faults.lab import with_own_mounts
from tests.support import mlflow_runs, run_aac

pytestmark = pytest.mark.slow


def mirrored(lab):
    return {run.info.status for run in mlflow_runs(lab.root, "study").values()}


def name_of(process):
    with suppress(psutil.Error):
        return process.name()
    return ""


def test_ctrl_c_sigterm_and_sigkill_each_lose_at_most_an_epoch(lone_lab, undisturbed):
    lab, stopped_in = lone_lab, []
    give_features(lab.root, lab.corpus)
    for epoch, stop in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGKILL], 1):
        with lab.holding(f"epoch {epoch}"), lab.start(*lab.sweep(at_once=1)) as sweep:
            (held,) = lab.held(f"epoch {epoch}", 1, sweep)
            family, (_, printed, _) = descendants(sweep), run_aac("status", "--root", lab.root)
            assert f"study: running, as process {sweep.pid} on" in printed
            running = f"lambda=0 seed 0: epoch {epoch} of 3, .*by process {held.pid} on"
            assert re.search(running, printed)
            assert run_aac("clean", "--yes", "--root", lab.root)[0] == 2
            # A terminal sends Ctrl-C to the whole process group.
            (os.killpg if stop == signal.SIGINT else os.kill)(sweep.pid, stop)
            assert sweep.wait(300) == (-stop if stop == signal.SIGKILL else 130), sweep.output()
            if stop == signal.SIGKILL:  # Ray's agents take a minute or two to notice
                for agent in (each for each in family if "Agent" in name_of(each)):
                    with suppress(psutil.NoSuchProcess):
                        agent.kill()
            assert "Traceback" not in sweep.output() and all_ended(family)
        stopped_in.append((held.run, epoch))
        printed = run_aac("status", "--root", lab.root)[1]
        assert "study: not running" in printed and "0 done, 0 running, 0 failed, 4 wai" in printed
        assert stop == signal.SIGKILL or "RUNNING" not in mirrored(lab)

    lab.run(*lab.sweep(at_once=1))
    assert lab.repeated() == dict.fromkeys(stopped_in, 1)
    assert lab.results() == undisturbed
    assert mirrored(lab) == {"FINISHED"}


def test_a_full_disk_is_named_and_the_last_checkpoint_kept(lone_lab, undisturbed):
    lab = lone_lab
    lab.root.mkdir()
    small = with_own_mounts(f"mount -t tmpfs -o size=200m none {shlex.quote(str(lab.root))}")
    with lab.start(*small, "bash", "-c", "echo mounted; exec sleep 3600") as disk:
        wait_for(lambda: "mounted" in disk.output(), disk)
        user = ["--user", "--preserve-credentials"] * bool(os.getuid())
        command = ["nsenter", "--target", disk.pid, "--mount", *user, "--wd", *lab.sweep(at_once=1)]
        lab.root = Path(f"/proc/{disk.pid}/root{lab.root}")

        (lab.watch / "epoch 2").touch()
        with lab.start(*command) as sweep:
            (held,) = lab.held("epoch 2", 1, sweep)
            with suppress(OSError), (lab.root / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(2**20))
            (lab.watch / "epoch 2").unlink()
            assert sweep.wait(300) == 1, sweep.output()
            printed = sweep.output()
        assert "lambda=0 seed 0: the disk is full" in printed and "Traceback" not in printed
        assert "Stopped early, with 3 not started: the disk is full" in printed
        assert "Cannot write the report" in printed and "autoflush" not in printed
        assert not list(lab.root.glob("runs/train/*/step.json"))

        (lab.root / "filler").unlink()
        lab.run(*command)
        assert lab.repeated() == {(held.run, 2): 1}
        assert lab.results() == undisturbed
