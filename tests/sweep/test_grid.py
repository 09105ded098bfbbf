import runpy

import pytest

from aac import Experiment, Sweep
from aac.config.errors import InputError
from aac.sweep.grid import expand
from tests.support import PROJECT


def shipped(name):
    return runpy.run_path(str(PROJECT / "sweeps" / f"{name}.py"))["sweep"]


def names(grid):
    return [cell.name for cell in grid.cells]


def test_the_m_by_lambda_grid_has_one_baseline():
    grid = expand(shipped("grid_m_lambda"), "paper", {})
    assert len(grid.cells) == 1 + 4 * 5
    assert names(grid)[:3] == ["lambda=0", "m=2,lambda=0.1", "m=2,lambda=0.25"]
    assert (grid.baseline, grid.cells[0].axes) == ("lambda=0", {"lambda": 0})


def test_the_tiny_grid_has_two_m_and_two_lambdas_beside_the_baseline():
    cells = expand(shipped("grid_m_lambda"), "tiny", {}).cells[1:]
    assert [tuple(cell.axes.values()) for cell in cells] == [(2, 0.25), (2, 1), (4, 0.25), (4, 1)]


def test_the_fusion_grid():
    grid = expand(shipped("grid_fusion"), "paper", {})
    assert names(grid) == ["fusion=high", "fusion=low", "fusion=fused", "fusion=dual"]


def test_one_value_fixes_a_setting_and_several_make_an_axis():
    overrides = {"m": ["4"], "lambda": ["0", "0.5", ".50"], "epochs": ["2"], "beam": ["1", "3"]}
    grid = expand(shipped("grid_m_lambda"), "tiny", overrides)
    assert names(grid) == [f"lambda={weight},beam={beam}" for weight in (0, 0.5) for beam in (1, 3)]
    assert grid.axes == ["m", "lambda", "beam"]
    assert (grid.fixed["m"], grid.fixed["epochs"], grid.cells[0].experiment.train.epochs) == (
        4,
        2,
        2,
    )


def test_close_values_keep_distinct_names():
    assert len(set(names(expand(Sweep(grid={"lr": [0.1, 0.10000001]}), "tiny", {})))) == 2


def test_the_baseline_need_not_be_first():
    sweep = Sweep(grid={"lambda": [0, 1], "m": [2, 3]}, baseline={"m": 3})
    assert expand(sweep, "tiny", {}).baseline == "lambda=1,m=3"


def test_a_baseline_that_set_removed_is_replaced_aloud():
    grid = expand(shipped("grid_fusion"), "tiny", {"fusion": ["dual", "low"]})
    assert grid.baseline == "fusion=dual" and "stands in" in grid.notes[0]


def test_a_setting_without_effect_is_pointed_out():
    grid = expand(shipped("grid_fusion"), "tiny", {"m": ["2", "3"]})
    assert len(grid.cells) == 4 and "m has no effect" in grid.notes[0]
    assert "loss has no effect" in expand(Sweep(grid={"loss": ["mse", "mae"]}), "tiny", {}).notes[0]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (Sweep(grid={"fusion": "dual"}), r"Write 'fusion': \['dual'\]"),
        (Sweep(grid={"m": []}), "is empty"),
        (Sweep(grid={"m": [2], "stage1.m": [3]}), "names m twice"),
        (Sweep(grid={"lambda": [1, 2]}, baseline={"lambda": 0}), "not in the grid"),
        (Sweep(grid={"m": [2, 4], "lambda": [0, 1]}, baseline={"m": 3}), "choose from 2, 4"),
        (Sweep(grid={"lambda": [0, 1]}, baseline={"fusion": "dual"}), "choose from high"),
        (Sweep(grid={"poling": ["max"]}), "Did you mean 'pooling'"),
        (Sweep(grid={"epochs": range(1, 999), "beam": range(1, 99), "m": [2, 3]}), "the limit"),
        (Sweep(base=Experiment), "is an Experiment"),
    ],
)
def test_a_faulty_sweep_is_refused(sweep, message):
    with pytest.raises(InputError, match=message):
        expand(sweep, "tiny", {})
