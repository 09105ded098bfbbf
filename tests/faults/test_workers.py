"""Faults in trials, on a cluster that stays up."""

import json
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from aac.store.lease import SILENCE
from tests.end_to_end.shell import all_ended, wait_for
from tests.faults.lab import EPOCHS, TRIALS
from tests.support import mlflow_runs, read_csv, run_aac

pytestmark = pytest.mark.slow


def kill(event):
    worker = psutil.Process(event.pid)
    worker.kill()
    assert all_ended([worker])


def test_workers_killed_in_an_epoch_a_checkpoint_and_the_final_write(lab, undisturbed):
    places = ["writing work", "epoch 3", "writing draft"]
    for place in places:
        (lab.watch / place).touch()
    with lab.start(*lab.sweep(at_once=1)) as sweep:
        for place in places:
            (held,) = lab.held(place, 1, sweep)
            kill(held)
            (lab.watch / place).unlink()
            assert not (lab.run_folder(held) / "step.json").exists()
        assert sweep.wait(600) == 0, sweep.output()
        assert sweep.output().count("starts again: its worker died") == 3
        assert "Traceback" not in sweep.output()
    assert lab.repeated() == {(held.run, 2): 1, (held.run, 3): 1}
    assert lab.results() == undisturbed
    assert run_aac("clean", "--root", lab.root)[1].startswith("Nothing to remove")
    kept = {path.name for path in lab.run_folder(held).iterdir() if path.is_file()}
    (fingerprints,) = (name for name in kept if name.startswith("fingerprints-"))
    assert kept == {
        fingerprints,
        "weights.safetensors",
        "vocabulary.json",
        "history.json",
        "step.json",
        "log.txt",
    }


def test_a_cut_off_and_an_altered_checkpoint_are_named_and_cost_an_epoch(lab, undisturbed):
    with lab.holding("epoch 3"), lab.start(*lab.sweep()) as sweep:
        held = lab.held("epoch 3", 2, sweep)
        workers = [psutil.Process(event.pid) for event in held]
        sweep.kill()
        assert all_ended(workers)
    cut, altered = (lab.run_folder(event) / "work/checkpoint.safetensors" for event in held)
    os.truncate(cut, cut.stat().st_size - 100)
    content = bytearray(altered.read_bytes())
    content[-5000] ^= 1
    altered.write_bytes(content)

    printed = lab.run(*lab.sweep())
    for file in (cut, altered):
        assert f"continued after epoch 1: {file.name} in {file.parent} was damaged" in printed
    assert lab.results() == undisturbed


def test_two_sweeps_share_their_runs_and_a_silent_owner_loses_its_claim(lab, undisturbed):
    (lab.watch / "epoch 2").touch()
    with (
        lab.start(*lab.sweep(at_once=1)) as one,
        lab.start(*lab.sweep("--name", "other", at_once=1)) as other,
    ):
        silent, living = lab.held("epoch 2", 2, one)
        assert silent.run != living.run
        os.kill(silent.pid, signal.SIGSTOP)
        try:
            (lab.watch / "epoch 2").unlink()
            (beat,) = lab.run_folder(silent).glob("lease/*/owner.json")
            os.utime(beat, (time.time() - SILENCE - 1,) * 2)
            wait_for((lab.run_folder(silent) / "step.json").exists, one)
            marker = (lab.run_folder(silent) / "step.json").read_bytes()
        finally:
            os.kill(silent.pid, signal.SIGCONT)
        assert (one.wait(600), other.wait(600)) == (0, 0), one.output() + other.output()
    assert (lab.run_folder(silent) / "step.json").read_bytes() == marker
    assert lab.repeated() == {(silent.run, 2): 1}
    assert len(lab.events("epoch")) == TRIALS * EPOCHS + 1
    assert lab.results() == lab.results("other") == undisturbed


def test_a_fault_fails_its_trial_alone_and_is_not_retried_in_vain(lab, undisturbed):
    flags = ["--seeds", "0", "--gpus-per-trial", "1", "--set", "lambda=0"]
    flags += ["--set", "Watched.fault=none,nan,memory,bug,crash"]
    printed = lab.run(*lab.sweep(*flags, at_once=1), status=1)
    status, shown, _ = run_aac("status", "--root", lab.root)
    assert "4 of 5 trials failed" in printed and "Traceback" not in printed
    assert status == 1 and "5 trials: 1 done, 0 running, 4 failed, 0 waiting" in shown

    expected = {
        "nan": ("FloatingPointError", "Traceback"),
        "memory": ("out of memory", "torch.empty(2**60"),
        "bug": ("KeyError: 'no such key'", 'return {}["no such key"]'),
        "crash": ("its worker died twice", "Segmentation fault"),
    }
    for fault, (cause, logged) in expected.items():
        for text in (printed, shown):
            log = re.search(f"fault={fault} seed 0: {re.escape(cause)}.*\n *log: (.*)", text)[1]
            assert logged in Path(log).read_text()

    runs = {run["Watched.fault"]: run for run in read_csv(lab.root / "reports/study/runs.csv")}
    begun = Counter(f"runs/train/{event.run}" for event in lab.events("epoch"))
    attempts = {fault: begun[run["run_dir"]] for fault, run in runs.items()}
    assert attempts == {"none": EPOCHS, "nan": 1, "memory": 1, "bug": 1, "crash": 2}
    # A GPU's worker is replaced after any error but a NaN, as CUDA may be unusable from then on.
    pid = {event.run: event.pid for event in lab.events("epoch")}
    pids = [pid[Path(run["run_dir"]).name] for run in runs.values()]
    assert pids[0] == pids[1] == pids[2] and len(set(pids)) == 3
    assert [run["state"] for run in runs.values()] == ["done", *["failed"] * 4]
    assert not [run for run in runs.values() if run["state"] == "failed" and run["cider_d"]]
    assert runs["none"]["cider_d"] == undisturbed["lambda=0", "0"][0]["cider_d"]
    marker = json.loads((lab.root / runs["none"]["run_dir"] / "step.json").read_text())
    assert marker["inputs"]["settings"]["train.batch_size"] == 3
    statuses = Counter(run.info.status for run in mlflow_runs(lab.root, "study").values())
    assert statuses == {"FAILED": 8, "FINISHED": 3}


def test_a_sweep_whose_first_trials_all_fail_alike_stops_early(lab):
    flags = ["--seeds", *range(20), "--set", "lambda=0", "--set", "Watched.fault=bug"]
    printed = lab.run(*lab.sweep(*flags, at_once=1), status=1)
    assert "Stopped early, with 14 not started: the first 6 trials" in printed
    assert len(lab.events("epoch")) == 6
    assert "0 done, 0 running, 6 failed, 14 waiting" in run_aac("status", "--root", lab.root)[1]
