"""The driver's memory and pace over a sweep of many near-empty trials."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from aac.data.synthetic import write_synthetic

_SWEEP = """
from aac import Experiment, Sweep

settings = {"epochs": 1, "train.warmup_epochs": 0, "decoder.layers": 1, "decode.max_tokens": 3}
base = Experiment(settings, preset="blind", beam=1)
Sweep(base=base, grid={"lr": [(n + 1) / 1e5 for n in range(%d)]}).main()
"""
_SEEDS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="default: 1000")
    rows = parser.parse_args().trials // _SEEDS
    with tempfile.TemporaryDirectory() as scratch:
        write_synthetic(Path(scratch, "corpus"), seed=1, clips={"train": 4, "val": 2, "test": 2})
        Path(scratch, "many.py").write_text(_SWEEP % rows)
        command = [sys.executable, "many.py", "--data", "corpus", "--size", "tiny", "--seeds"]
        command += map(str, range(_SEEDS))
        started = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=scratch,
            env=os.environ | {"AAC_ROOT": scratch},
            stdout=subprocess.PIPE,
            text=True,
        ) as sweep:
            assert sweep.stdout
            for line in sweep.stdout:
                ended = re.match(r"\[ *(\d+)/", line)
                if ended and int(ended[1]) % max(1, rows * _SEEDS // 10) == 0:
                    memory = psutil.Process(sweep.pid).memory_info().rss / 1e6
                    seconds = time.perf_counter() - started
                    print(f"{ended[1]} trials: {seconds:.0f} s, {memory:.0f} MB", flush=True)
        print(f"exit status {sweep.returncode} after {time.perf_counter() - started:.0f} s")
    sys.exit(sweep.returncode)


if __name__ == "__main__":
    main()
