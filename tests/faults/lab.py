"""Real sweeps and Ray nodes, and the means to disturb them at a chosen moment."""

import json
import os
import secrets
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from aac.execution.ray.isolation import SEVERAL_MACHINES, daemon_environment
from aac.execution.ray.start import RAY_START
from aac.store.results import COSTS
from tests.end_to_end.shell import Shell, wait_for
from tests.support import QUICK_FLAGS, overriding, read_csv, tensors_of

#: Two rows at two seeds, of three epochs each.
TRIALS, EPOCHS = 4, 3
TOKEN = secrets.token_hex(32)


class Lab(Shell):
    def __init__(self, folder, corpus, address=""):
        super().__init__(folder, java=False)
        self.corpus, self.root, self.watch = corpus, folder / "root", folder / "watch"
        self.watch.mkdir()
        (self.watch / "events").touch()
        shutil.copy(Path(__file__).with_name("watched_sweep.py"), self.folder)
        self.environment |= {
            "RAY_ADDRESS": address,
            "RAY_AUTH_TOKEN": TOKEN,
            "RAY_worker_niceness": "0",
        }

    def sweep(self, *flags, at_once=2):
        command = ["python", "watched_sweep.py", "--name", "study", "--root", self.root]
        command += ["--data", self.corpus, "--size", "tiny", "--seeds", "0", "1", *QUICK_FLAGS]
        command += ["--gpus-per-trial", "0", "--cpus-per-trial", "1"]
        return overriding([*command, *["--max-concurrent", at_once] * bool(at_once)], flags)

    @contextmanager
    def holding(self, where):
        """Trials stand still there: in "epoch N", or "writing work" or "writing draft"."""
        (self.watch / where).touch()
        try:
            yield
        finally:
            (self.watch / where).unlink()

    def events(self, kind):
        lines = (self.watch / "events").read_text().split("\n")[:-1]
        found = [SimpleNamespace(**json.loads(line)) for line in lines]
        return [event for event in found if event.event == kind]

    def held(self, where, count, process):
        wait_for(lambda: len(self.events(where)) >= count, process)
        return self.events(where)

    def repeated(self):
        """By run and epoch: how often it was begun again."""
        begun = Counter((event.run, event.epoch) for event in self.events("epoch"))
        return {key: count - 1 for key, count in begun.items() if count > 1}

    def run_folder(self, event):
        return self.root / "runs" / "train" / event.run

    def results(self, name="study"):
        """The tables, and all that they were made of, less what the runs cost."""
        report = self.root / "reports" / name
        files = ("summary.csv", "ttest.csv", "baseline.csv")
        found = {file: (report / file).read_bytes() for file in files}
        timed = {"about", "parent_runs", *(cost for cost in COSTS if cost.endswith("seconds"))}
        for run in read_csv(report / "runs.csv"):
            key = run["config"], run["seed"]
            found[(*key, run["test_set"]) if key in found else key] = (
                {column: cell for column, cell in run.items() if column not in timed},
                tensors_of(self.root / run["run_dir"] / "weights.safetensors"),
            )
        return found

    @contextmanager
    def node(self, name, cpus, gpus="", join=None, under=(), pretend=True):
        """A Ray node with pretend GPUs, under numbers that no machine's torch finds."""
        scratch = Path(self.environment["RAY_TMPDIR"]) / name
        command = [*under, *RAY_START]
        command += ["--node-ip-address=127.0.0.1", f"--temp-dir={scratch}", f"--num-cpus={cpus}"]
        command += [f"--num-gpus={len(gpus.split(',')) * bool(gpus)}", "--min-worker-port=0"]
        command += ["--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += [f"--object-store-memory={2**28}", "--include-log-monitor=false"]
        head = ["--head", "--port=0", "--include-dashboard=false", "--no-monitor"]
        variables = daemon_environment(scratch) | SEVERAL_MACHINES
        variables |= {"WATCHED_NODE": name, "CUDA_VISIBLE_DEVICES": gpus, "RAY_ADDRESS": ""}
        variables |= {"AAC_PRETEND_GPUS": "1"} if gpus and pretend else {}
        with self.start(*command, *([f"--address={join}"] if join else head), **variables) as node:
            wait_for(lambda: "--block" in node.output(), node)
            node.address = join or (scratch / "ray_current_cluster").read_text()
            yield node


def with_own_mounts(script):
    """Goes before a command, which then sees what the shell script has mounted."""
    unshare = ["unshare", "--mount", *["--map-root-user"] * bool(os.getuid())]
    trial = [*unshare, "mount", "-t", "tmpfs", "none", "/tmp"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this user cannot have a mount namespace of its own")
    return [*unshare, "bash", "-c", f'{script} && exec "$@"', "bash"]
