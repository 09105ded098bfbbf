"""A sweep whose trials tell a test what they do, and stand still where it asks.

Its loss term adds nothing. The files that it reads and writes are in `watch/`, beside the root.
"""

import ctypes
import json
import os
import resource
import sys
import time
from pathlib import Path

import torch
from torch import nn

from aac import Experiment, Sweep, plugin


def own_run():
    """A trial's output goes to the log in its run's folder."""
    run = Path("/proc/self/fd/1").readlink().parent
    return run if run.parent.name == "train" else None


def tell(run, event):
    history = run / "work" / "history.json"
    facts = {
        "event": event,
        "run": run.name,
        "epoch": len(json.loads(history.read_text())) + 1 if history.exists() else 1,
        "pid": os.getpid(),
        "node": os.environ.get("WATCHED_NODE"),
        "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "threads": torch.get_num_threads(),
        "time": time.time(),
    }
    with (run.parents[3] / "watch" / "events").open("a") as events:
        events.write(json.dumps(facts) + "\n")
    return facts["epoch"]


def stand_still(run, order):
    tell(run, order.name)
    while order.exists():
        time.sleep(0.05)


def fsync(number):
    """With half of a file of tensors on the disk, stand still if asked."""
    run, path = own_run(), Path(f"/proc/self/fd/{number}").readlink()
    if run and (order := run.parents[3] / "watch" / f"writing {path.parent.name}").exists():
        size = path.stat().st_size
        if size > 50_000 and (run / "work" / "history.json").exists():
            os.truncate(path, size // 2)
            stand_still(run, order)
    sys.modules["posix"].fsync(number)


@plugin("loss")
class Watched(nn.Module):
    def __init__(self, sizes, *, fault="none"):
        super().__init__()
        self.fault, self.batches = fault, 0

    def forward(self, batch):
        self.batches += 1
        if (run := own_run()) and self.batches % 4 == 2:  # an epoch has four
            os.fsync = fsync
            if (order := run.parents[3] / "watch" / f"epoch {tell(run, 'epoch')}").exists():
                stand_still(run, order)
            if self.fault == "bug":
                return {}["no such key"]
            if self.fault == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            if self.fault == "crash":
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                ctypes.string_at(0)
            if self.fault == "nan":
                return torch.nan * batch.log_p[batch.valid].exp().sum()
        return 0 * batch.log_p[batch.valid].exp().sum()


sweep = Sweep(base=Experiment(extra_loss=Watched, m=2), grid={"lambda": [0, 0.5]})

if __name__ == "__main__":
    sweep.main()
