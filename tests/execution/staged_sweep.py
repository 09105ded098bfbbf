"""Every comparison stays open, and one run of the last row waits for seven others to finish."""

import time
from contextlib import suppress
from pathlib import Path

from torch import nn

from aac import Experiment, Sweep, plugin


@plugin("loss")
class Gate(nn.Module):
    def __init__(self, sizes, *, row=0):
        super().__init__()
        self.waits, self.folder = row == 2, Path(__file__).parent

    def forward(self, batch):
        with suppress(FileExistsError):
            if self.waits and batch.step == 5:
                (self.folder / "taken").mkdir()
                while len(list(self.folder.glob("root/runs/train/*/weights.safetensors"))) < 7:
                    time.sleep(0.2)
        return 0


sweep = Sweep(base=Experiment(extra_loss=Gate), grid={"Gate.row": [0, 1, 2]}, seed_stages=[2, 3])

if __name__ == "__main__":
    from aac.reports.stats import stages

    stages.student_p = lambda *_: 0.1
    sweep.main()
