"""A sweep's own costs, on near-empty trials, at one size and at ten times that."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from aac.data.synthetic import write_synthetic

_SWEEP = """
from aac import Experiment, Sweep

settings = {"epochs": 1, "train.warmup_epochs": 0, "decoder.layers": 1, "decode.max_tokens": 3}
base = Experiment(settings, preset="blind", beam=1)
Sweep(base=base, grid={"lr": [(n + 1) / 1e7 for n in range(%d)]}).main()
"""
_SEEDS = 4


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Its seconds, and the process's MB when its last trial ended."""
    started, memory = time.perf_counter(), 0.0
    inherited = {name: value for name, value in os.environ.items() if name != "AAC_ROOT"}
    with subprocess.Popen(
        command, cwd=folder, env=inherited, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or ():
            if re.match(r"\[ *\d+/", line):
                memory = psutil.Process(process.pid).memory_info().rss / 1e6
    if process.returncode:
        sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
    return time.perf_counter() - started, memory


def sweep_of(trials: int, folder: Path) -> list[str]:
    (folder / "many.py").write_text(_SWEEP % (trials // _SEEDS))
    flags = ["--data", "corpus", "--size", "tiny", "--root", f"root-{trials}", "--seeds"]
    return [sys.executable, "many.py", *flags, *map(str, range(_SEEDS))]


def fixed_cost(folder: Path) -> str:
    """The least that a sweep takes: four trials in a new root, three times over."""
    rounds = []
    for _ in range(3):
        rounds.append(timed(sweep_of(_SEEDS, folder), folder)[0])
        shutil.rmtree(folder / f"root-{_SEEDS}")
    spread = f"{min(rounds):.1f} to {max(rounds):.1f}"
    return f"{_SEEDS} trials in a new root: {median(rounds):.1f} s ({spread})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="how many to run (default: 100)")
    parser.add_argument("--planned", type=int, default=10_000, help="to plan (default: 10000)")
    parser.add_argument("--fixed", action="store_true", help="time only the fixed cost")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_synthetic(folder / "corpus", seed=1, clips={"train": 4, "val": 2, "test": 2})
        print(fixed_cost(folder), flush=True)
        if flags.fixed:
            return
        asking = [str(Path(sys.executable).with_name("aac")), "--help"]
        print(f"aac --help: {median(timed(asking, folder)[0] for _ in range(5)):.2f} s")
        for trials in (flags.planned, 10 * flags.planned):
            seconds, _ = timed([*sweep_of(trials, folder), "--dry-run"], folder)
            print(f"{trials:,} trials planned: {seconds:.1f} s", flush=True)
        for trials in (flags.trials, 10 * flags.trials):
            (seconds, memory), (again, _) = (timed(sweep_of(trials, folder), folder) for _ in "12")
            (folder / f"root-{trials}" / "mlflow.db").touch()
            anew, _ = timed(sweep_of(trials, folder), folder)
            print(
                f"{trials:,} trials run: {seconds:.0f} s, or {seconds / trials:.2f} s each; the "
                f"driver holds {memory:.0f} MB. Run again: {again:.1f} s, and {anew:.1f} s once "
                "MLflow's database has changed",
                flush=True,
            )


if __name__ == "__main__":
    main()
