"""On two corpora of real recordings, a sweep is killed in the middle of a chain."""

import psutil
import pytest

from benchmarks.two_corpora import write_halves
from tests.end_to_end.shell import all_ended
from tests.faults.lab import Lab
from tests.support import mlflow_runs, read_csv, run_aac

pytestmark = pytest.mark.slow

SWEEP = """
from aac import Experiment, Sweep
from watched_sweep import Watched

start = Experiment(corpus="first", extra_loss="none")
middle = Experiment({"train.init": start}, corpus="second", extra_loss=Watched)
Sweep(
    grid=[
        {"test_on": "first+second"},
        {"corpus": "first+second", "train.balanced": True},
        {"corpus": "first", "train.init": middle},
    ]
).main()
"""
CHAIN = "first → second → first"


def command(lab, second, *flags):
    (lab.folder / "chain.py").write_text(SWEEP)
    return ["python", "chain.py", *lab.sweep(*flags, at_once=1)[2:], "--data", second]


def test_it_resumes_and_gives_the_same_tables(tmp_path, reference_data, head):
    first, second = write_halves(reference_data("esc10"), tmp_path, every=10)
    for name in ("calm", "killed"):
        (tmp_path / name).mkdir()
    calm, lab = Lab(tmp_path / "calm", first), Lab(tmp_path / "killed", first, head.address)
    calm.run(*command(calm, second, "--local"))

    with lab.holding("epoch 2"), lab.start(*command(lab, second)) as sweep:
        (held,) = lab.held("epoch 2", 1, sweep)
        assert "parent first → second seed" in run_aac("status", "--root", lab.root)[1]
        worker = psutil.Process(held.pid)
        sweep.kill()
        sweep.wait()
        assert all_ended([worker])
    lab.run(*command(lab, second))

    assert lab.repeated() == {(held.run, 2): 1}
    assert lab.results() == calm.results()
    rows = read_csv(lab.root / "reports" / "study" / "runs.csv")
    assert {(row["config"], row["test_set"]) for row in rows} == {
        *((f"corpus={own}", test) for own in ("first", "second") for test in ("first", "second")),
        ("corpus=first+second", "first"),
        (CHAIN, "first"),
    }
    # At each seed: four rows, and the middle of the chain. Its start is the first row's run.
    assert len(list(lab.root.glob("runs/train/*"))) == 2 * 5
    assert mlflow_runs(lab.root, "study")[f"{CHAIN} seed 1"].info.status == "FINISHED"
