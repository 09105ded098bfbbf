"""A cluster of two nodes with pretend GPUs."""

import json
import re
import shlex
import shutil
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.end_to_end.shell import descendants, wait_for
from tests.fake_nvidia import V100, fake_nvidia_smi
from tests.faults.lab import TRIALS, with_own_mounts
from tests.support import PROJECT

pytestmark = pytest.mark.slow


def max_concurrent(lab):
    """By node and GPU, from each run's first batch to the end of its decoding."""
    changes = []
    for event in (event for event in lab.events("epoch") if event.epoch == 1):
        (marker,) = lab.run_folder(event).glob("decode/*/step.json")
        ended = json.loads(marker.read_text())["finished"]
        changes += [(event.time, 1, (event.node, event.gpu)), (ended, -1, (event.node, event.gpu))]
    now, most = Counter(), Counter()
    for _, change, device in sorted(changes):
        now[device] += change
        most[device] = max(most[device], now[device])
    return most


@pytest.mark.parametrize(("share", "gpus"), [(0.5, "98"), (1, "98,99")])
def test_every_gpu_is_used_and_none_is_oversubscribed(lab, head, share, gpus):
    room = {("a", "97"): 1 / share} | {("b", gpu): 1 / share for gpu in gpus.split(",")}
    flags = ["--gpus-per-trial", share, "--seeds", *range(4)]
    (lab.watch / "epoch 2").touch()
    with (
        lab.node("b", 4, gpus, join=head.address),
        lab.start(*lab.sweep(*flags, at_once=None), OMP_NUM_THREADS="8") as sweep,
    ):
        lab.held("epoch 2", sum(room.values()), sweep)
        (lab.watch / "epoch 2").unlink()
        assert sweep.wait(600) == 0, sweep.output()
    assert max_concurrent(lab) == room
    assert len(lab.events("epoch")) == 8 * 3 and {e.threads for e in lab.events("epoch")} == {1}


def test_a_lost_node_costs_its_trials_an_epoch(lab, head, undisturbed):
    shutil.rmtree(lab.root / "runs")  # the two nodes compute the features too
    (lab.watch / "epoch 2").touch()
    with (
        lab.node("b", 1, "98", join=head.address) as node,
        lab.start(*lab.sweep("--gpus-per-trial", "1", at_once=None)) as sweep,
    ):
        (lost,) = [event for event in lab.held("epoch 2", 2, sweep) if event.node == "b"]
        for process in descendants(node):
            with suppress(psutil.NoSuchProcess):  # the raylet's children end with it
                process.kill()
        node.kill()
        (lab.watch / "epoch 2").unlink()
        assert sweep.wait(600) == 0, sweep.output()
        assert f"{lost.run} starts again: its node was lost" in sweep.output()
    assert lab.repeated() == {(lost.run, 2): 1}
    assert len(lab.events("epoch")) == TRIALS * 3 + 1
    assert lab.results() == undisturbed


def test_a_node_that_joins_with_unusable_gpus_is_refused_while_the_gpus_are_all_taken(
    lab, head, tmp_path
):
    lab.environment["PATH"] = fake_nvidia_smi(tmp_path, "535.1", V100, V100, then=lab.environment)
    with (
        lab.holding("epoch 2"),
        lab.start(*lab.sweep("--gpus-per-trial", "1", at_once=None)) as sweep,
    ):
        lab.held("epoch 2", 1, sweep)
        # Its check of the first node does not wait for the GPU that the other sweep holds.
        with lab.start(*lab.sweep("--gpus-per-trial", "1", "--name", "other")) as other:
            wait_for(lambda: "has AAC_PRETEND_GPUS=1" in other.output(), other)
        with lab.node("b", 2, "98,99", join=head.address, pretend=False):
            assert sweep.wait(600) == 2, sweep.output()
        printed = sweep.output()
    assert len(re.findall(r"Node .* cannot use GPU", printed)) == 1
    assert re.search(r"cannot use GPU 98, 99: .*V100.* -m pip install .*cu126", printed)
    assert {event.node for event in lab.events("epoch")} == {"a"}


def test_a_node_with_another_root_corpus_and_code_is_named_before_any_work(lab, head, tmp_path):
    shutil.rmtree(lab.root / "runs")
    corpus = shutil.copytree(lab.corpus, tmp_path / "corpus")
    gone, changed = sorted((corpus / "development").iterdir())[:2]
    gone.unlink()
    changed.write_bytes(changed.read_bytes()[:-2] + b"\x01\x02")
    module, edited = PROJECT / "aac/store/lease.py", tmp_path / "lease.py"
    edited.write_text(module.read_text() + "\nEDITED = True\n")
    mounts = [
        ["-t", "tmpfs", "none", lab.root],
        ["--bind", corpus, lab.corpus],
        ["--bind", edited, module],
    ]
    under = with_own_mounts(" && ".join(f"mount {shlex.join(map(str, m))}" for m in mounts))
    with lab.node("b", 1, join=head.address, under=under):
        printed = lab.run(*lab.sweep(), status=2)
    faults = [line.partition("Node ")[2] for line in printed.splitlines() if "Node " in line]
    assert len({fault.partition(") ")[0] for fault in faults}) == 1
    expected = [
        f"does not see the driver's root at {lab.root}",
        f"cannot read {lab.corpus / 'development' / gone.name}",
        f"has different content in {lab.corpus / 'development' / changed.name}",
        "has different code in aac/store/lease.py",
    ]
    assert all(words in fault for words, fault in zip(expected, faults, strict=True)), printed
    assert not (lab.root / "runs/features").exists()
