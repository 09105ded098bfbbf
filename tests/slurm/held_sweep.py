"""A sweep whose trials stand still after their first epoch while the file `hold` exists."""

import os
import time
from pathlib import Path

from torch import nn

from aac import Experiment, Sweep, plugin


@plugin("loss")
class Hold(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.batches = 0

    def forward(self, batch):
        self.batches += 1
        folder = Path(os.environ["CHECK_FOLDER"])
        if (folder / "fail").exists():
            raise RuntimeError("told to fail")
        if self.batches > int(os.environ["CHECK_BATCHES"]) and (folder / "hold").exists():
            name = f"held-{os.environ['SLURM_JOB_ID']}-{os.environ['SLURMD_NODENAME']}"
            (folder / name).write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
            while (folder / "hold").exists():
                time.sleep(0.2)
        return 0 * batch.log_p[batch.valid].exp().sum()


sweep = Sweep(base=Experiment(extra_loss=Hold), grid={"lambda": [0, 0.5]})

if __name__ == "__main__":
    sweep.main()
