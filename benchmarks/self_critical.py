"""The training reward of each seed's kept weights, before and after self-critical training.

    python sweeps/grid_self_critical.py --data ESC10 --size tiny --root ROOT
    python -m benchmarks.self_critical ESC10 ROOT

A reward is the mean over the captions that are drawn in a few passes over the training clips.
"""

import json
from pathlib import Path

import torch

from aac.common.arguments import Parser
from aac.common.errors import InputError, exit_with
from aac.config.experiment import resolve
from aac.config.runtime import Runtime
from aac.config.settings import SELF_CRITICAL
from aac.data.loading import read_corpus
from aac.planning.chains import ChainPlanner
from aac.stages.assembly import make_trainer, new_vocabulary
from aac.stages.train import TrainJob
from aac.store.layout import WEIGHTS
from aac.training.checkpoint import load_tensors
from aac.training.hardware import claim_hardware
from aac.training.losses.base import Draws

_PASSES = 3


@torch.no_grad()
def rewards(job: TrainJob) -> dict[str, float]:
    """Of its parent's weights and of its own, from the same random numbers."""
    if job.parent is None or job.is_due():
        raise InputError(f"Seed {job.seed} is not trained in this root. Run the sweep first.")
    trainer, found = make_trainer(job, new_vocabulary(job), claim_hardware(Runtime())), {}
    objective = trainer.objective.eval()
    for name, step in {"before": job.parent.step, "after": job.step}.items():
        trainer.model.load_state_dict(load_tensors(step.folder / WEIGHTS)[0])
        draws, batches = Draws.of(job.seed, -1), trainer.batches(0) * _PASSES
        total = sum(objective(objective.load(b), draws, 0)["reward"] * len(b) for b in batches)
        found[name] = float(total) / sum(map(len, batches))
    return found


def trainings(data: Path, root: Path, seeds: list[int]) -> list[TrainJob]:
    corpus, experiment = read_corpus(data), resolve("tiny", {"train.objective": SELF_CRITICAL})
    chains = ChainPlanner(root.resolve(), {corpus.name: corpus}, [experiment])
    return [run["train"][0] for run in chains.runs(experiment, seeds)]


def main() -> int:
    parser = Parser(prog="python -m benchmarks.self_critical", description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus")
    parser.add_argument("root", type=Path, help="the sweep's root")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags = parser.parse(None)
    for job in trainings(flags.data, flags.root, flags.seeds):
        print(json.dumps({"seed": job.seed, **rewards(job)}), flush=True)
    return 0


if __name__ == "__main__":
    exit_with(main)
