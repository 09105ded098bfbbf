"""Real Ray: the results of `--local`, breakpoints, progress and cancellation."""

import re
import shutil
from pathlib import Path

import pytest

from aac.common.files import file_digest
from aac.data.synthetic import write_synthetic
from aac.stages.features import PART_CLIPS
from tests.end_to_end.shell import PATIENCE, wait_for
from tests.support import read_csv, run_aac

pytestmark = pytest.mark.slow


def stored_results(root):
    """The digest of every stored array, caption and score. Their paths have their keys."""
    kinds = ("weights.safetensors", "proxies.safetensors", "*.f32", "*.csv", "scores.json")
    files = (file for kind in kinds for file in (root / "runs").rglob(kind))
    return {file.relative_to(root): file_digest(file) for file in files}


def test_local_gives_rays_results_bit_for_bit_and_ray_points_to_it_at_a_breakpoint(shell):
    flags = ["--seeds", 0, 1, "--set", "Noisy.mode=debug"]
    on_ray = shell.run(*shell.sweep("ray", *flags, features=False))
    (warning,) = (line for line in on_ray.splitlines() if "breakpoint()" in line)
    assert re.search(r"debugged_sweep.py, line \d+ is skipped. Add --local", warning)
    here = shell.run(*shell.sweep("here", *flags, "--local", features=False), PYTHONBREAKPOINT="0")
    assert here.count("printed at step 5") == 4 and "printed at" not in on_ray

    found = stored_results(shell.folder / "ray")
    weights = {digest for path, digest in found.items() if path.name == "weights.safetensors"}
    assert len(weights) == 4 and stored_results(shell.folder / "here") == found
    for name in ("summary.csv", "baseline.csv"):
        a, b = (shell.folder / root / "reports/study" / name for root in ("ray", "here"))
        assert a.read_bytes() == b.read_bytes()


def test_a_split_of_several_parts_gets_the_same_features_on_ray(shell, tmp_path):
    write_synthetic(
        tmp_path / "large", seed=2, clips={"train": 4, "val": 2, "test": PART_CLIPS + 1}
    )
    for root, *flags in (["ray"], ["here", "--local"]):
        command = shell.sweep(root, "--seeds", 0, "--set", "lambda=0", *flags, features=False)
        command[command.index("--data") + 1] = tmp_path / "large"
        assert f"Computing features of {PART_CLIPS + 7} clips" in shell.run(*command)
    found = stored_results(shell.folder / "ray")
    assert sum(path.name == "frames.f32" for path in found) == 3
    assert stored_results(shell.folder / "here") == found


def test_audio_that_changes_while_ray_starts_gives_one_error(shell, corpus_folder, tmp_path):
    data = shutil.copytree(corpus_folder, tmp_path / "changing")
    command = shell.sweep("root", "--seeds", 0, "--set", "lambda=0", features=False)
    command[command.index("--data") + 1] = data
    # The sweep file changes the audio at a moment that does not depend on the machine's speed.
    first, second = sorted(data.rglob("*.wav"))[:2]
    (file := shell.folder / "debugged_sweep.py").write_text(
        file.read_text().replace(
            "    sweep.main()",
            "    import shutil\n"
            "    from aac.execution.ray.cluster import Cluster\n"
            "    connect = Cluster.connect\n"
            f"    change = lambda: shutil.copy({str(first)!r}, {str(second)!r})\n"
            "    Cluster.connect = lambda *given: (change(), connect(*given))\n"
            "    sweep.main()",
        )
    )
    printed = shell.run(*command, status=2)
    assert printed.count("have changed since the sweep began") == 1 and second.name in printed
    assert "FAILED" not in printed and "Traceback" not in printed


def test_a_slow_row_and_a_hung_row_are_shown_and_cancelled_and_the_rest_goes_on(shell):
    root = shell.folder / "root"
    (shell.folder / "debugged_sweep.py").write_text(
        (shell.folder / "debugged_sweep.py")
        .read_text()
        .replace(
            '{"lambda": [0, 0.5]}',
            '[{"Noisy.mode": m, "train.epochs": e} for m, e in '
            '[("plain", 2), ("slow", 999), ("hang", 2), ("last", 2)]]',
        )
    )
    command = shell.sweep("root", "--seeds", 0, 1, "--max-concurrent", 2, "--set", "lambda=0")
    at = command.index("epochs=3")
    del command[at - 1 : at + 1]

    def status():
        return run_aac("status", "--root", root)[1]

    with shell.start(*command, AAC_STALL_SECONDS="20") as sweep:
        losses = r"loss \d\.\d+(?:, last validation loss \d\.\d+)?"
        place = rf"epoch \d+ of 999, step \d of 4, {losses}, \d+ s left in the epoch"
        shown = wait_for(
            lambda: re.search(rf"mode=slow\S* seed 0: {place}, by .*\n +log: (.*)", status()), sweep
        )
        log = root / shown[1]
        wait_for(lambda: "printed at step 5" in log.read_text(), sweep)
        assert "] epoch 1: " in log.read_text()
        wait_for(lambda: re.search(r"seed \d: epoch \d+ of \d+, step", sweep.output()), sweep)
        assert run_aac("cancel", "study", "Noisy.mode=slow", "--root", root)[0] == 0
        wait_for(lambda: re.search(r"mode=hang\S* seed 0: epoch 2 of 2, step 1", status()), sweep)
        assert run_aac("cancel", "study", "Noisy.mode=hang", "--root", root)[0] == 0
        assert sweep.wait(PATIENCE) == 0, sweep.output()
        assert "starts again" not in sweep.output() and "Traceback" not in sweep.output()
    runs = read_csv(root / "reports/study/runs.csv")
    assert [run["state"] for run in runs] == ["done"] * 2 + ["cancelled"] * 4 + ["done"] * 2
    assert (log.parent / "work/checkpoint.safetensors").exists()
    assert not list(root.rglob("failure.json"))


def test_a_later_stage_runs_while_another_comparison_is_still_in_its_first(shell):
    file = shutil.copy(Path(__file__).with_name("staged_sweep.py"), shell.folder)
    flags = shell.sweep("root", "--seeds", 0, 1, "--max-concurrent", 2)[2:]
    printed = shell.run("python", file, *flags)
    assert printed.index("Gate.row=1 goes on to 3") < printed.index("Gate.row=2 goes on to 3")
    rows = read_csv(shell.folder / "root/reports/study/runs.csv")
    assert [row["state"] for row in rows] == ["done"] * 9
