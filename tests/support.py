"""Helpers that several test files share."""

import csv
import io
import re
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from aac import Sweep
from aac.config.experiment import resolve
from aac.config.runtime import Runtime
from aac.metrics.meteor import Meteor
from aac.planning.chains import ChainPlanner
from aac.planning.grid import expand
from aac.planning.plan import make_plan
from aac.planning.sources import SourceFinder
from aac.stages.base import with_upstream
from aac.stages.keys import run_jobs
from aac.store import code_identity

PROJECT = Path(__file__).resolve().parents[1]
MANUAL = [
    PROJECT / "README.md",
    PROJECT / "CHANGELOG.md",
    PROJECT / "reports" / "esc10" / "README.md",
]
MANUAL += sorted((PROJECT / "docs").glob("*.md"))

#: Enough training for captions to differ by seed, in about a second.
QUICK = {
    "epochs": 3,
    "lr": 0.005,
    "train.batch_size": 3,
    "train.warmup_epochs": 1,
    "stage1.epochs": 2,
}
QUICK_FLAGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]


def overriding(command, flags):
    """`flags` in place of the command's own of those names, since none may be given twice."""
    replaced, kept, skipping = set(map(str, flags)) - {"--set"}, [], False
    for word in command:
        skipping = word in replaced if str(word).startswith("--") else skipping
        kept += [] if skipping else [word]
    return [*kept, *flags]


def quick_job(root, corpus, settings=(), seed=0):
    experiment = resolve("tiny", QUICK, dict(settings))
    return run_jobs(root, corpus, experiment, seed, SourceFinder()(experiment))


def quick_plan(root, corpus, grid, seeds=(0, 1), name="study"):
    cells = expand(Sweep(grid=grid), "tiny", {key: [value] for key, value in QUICK.items()})
    return plan_of(root, corpus, cells, seeds, name)


def plan_of(root, corpus, grid, seeds, name="study"):
    chains = ChainPlanner(root, {corpus.name: corpus}, [cell.experiment for cell in grid.cells])
    return make_plan(name, chains, "tiny", grid, seeds)


def prepare(job):
    """Run the shared steps that a run reads."""
    for above in with_upstream([job]):
        if above.is_shared:
            above.run()
    return job.decoding.training


def run_in_process(job, meteor=None):
    """Every stage of a run without Ray; scoring too, if given a METEOR."""
    prepare(job).run()
    job.decoding.run()
    if meteor is not None:
        job.run(scorers={"meteor": meteor})


def finished_root(root, corpus, grid):
    """A root in which the grid has run, without Java."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        patch.delenv("JAVA_HOME", raising=False)
        for trial in quick_plan(root, corpus, grid).trials:
            run_in_process(trial.job, Meteor())
    return root


def run_aac(*arguments):
    """The `aac` command's status, output and errors."""
    from aac.cli.main import main

    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            return stop.code, out.getvalue(), errors.getvalue()


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def bytes_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def tensors_of(path):
    from safetensors.numpy import load_file

    return {name: array.tobytes() for name, array in load_file(path).items()}


def pretend_edit(monkeypatch, *labels, edit="edited"):
    """As if the source of these stages or components, such as `stage train`, had been edited."""
    present = code_identity.present_code() | dict.fromkeys(labels, f"1+{edit}")
    monkeypatch.setattr(code_identity, "present_code", lambda: present)


def mlflow_runs(root, sweep):
    """A sweep's runs by name, which must be distinct. A row's runs go by its whole name here."""
    from aac.tracking.backend import Backend

    client = Backend(root).client()
    runs = client.search_runs([client.get_experiment_by_name(sweep).experiment_id])
    by_name = {_whole_name(run): run for run in runs}
    assert len(by_name) == len({run.info.run_name for run in runs}) == len(runs)
    return by_name


def _whole_name(run):
    name, tags, params = run.info.run_name, run.data.tags, run.data.params
    if "config" not in tags or "trial" in name or name.startswith("parent "):
        return name
    which = f" seed {params['seed']}" if "seed" in params else " ensemble" * ("ensemble" in params)
    return tags["config"] + which + " (earlier plan)" * name.endswith(" (earlier plan)")


def trainer_for(job, precision="fp32"):
    from aac.stages.assembly import make_trainer, new_vocabulary
    from aac.training.hardware import claim_hardware

    training = prepare(job)
    vocabulary = new_vocabulary(training)
    return make_trainer(training, vocabulary, claim_hardware(Runtime(), precision)), vocabulary


def losses_of(objective, samples):
    from aac.training.losses.base import Draws

    return objective(objective.load(samples), Draws.of(0, 0), 0)


def documented_plugins():
    """The classes of the page on plug-ins, as one module."""
    page = (PROJECT / "docs" / "plugins.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    return "\n\n".join(code for code in blocks if "@plugin" in code)


def loss_setup(settings, decoders, width, proxy_width=1):
    import torch

    from aac.training.losses.base import LossSetup, Sizes, TrainingSet

    data = TrainingSet(None, [], 1, torch.zeros(1, proxy_width))
    return LossSetup(resolve("tiny", settings), data, Sizes(width, width, 1), decoders)
