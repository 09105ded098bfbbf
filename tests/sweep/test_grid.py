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
        (Sweep(grid={"decoder.heads": 7}), "nearest valid choice is decoder.heads=8"),
        (Sweep(grid={"encoder.weights": "panns"}), "encoder.weights=scratch"),
        (Sweep(grid={"fusion": "dual", "fusion.tap": 4}), "nearest valid choice is fusion.tap=3"),
        (Sweep(grid={"preset": "cl4ac", "blind": True}), "withholds it"),
        (Sweep(grid={"preset": "lhdf"}), "Did you mean 'lhdff'"),
        (Sweep(grid={"m": 2}, exclude=[{"fusion": "high"}]), "leaves no cell"),
        (Sweep(grid=[]), "empty list"),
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


@pytest.mark.parametrize(
    ("name", "paper", "tiny"),
    [
        ("grid_encoder_decoder", 3 * 5, 3 * 5),
        ("grid_loss_pooling", 1 + 3 * 3, 1 + 3 * 3),
        ("grid_full", 3 * 5 * (1 + 4 * 5 * 3 * 3), 5),
        ("lhdff_table1", 6, 6),
    ],
)
def test_the_shipped_grids(name, paper, tiny):
    grids = [expand(shipped(name), size, {}) for size in ("paper", "tiny")]
    assert [len(set(names(grid))) for grid in grids] == [paper, tiny]
    assert [grid.notes for grid in grids] == [[], []]


def test_table_ones_systems_differ_by_their_method_alone():
    cells = expand(shipped("lhdff_table1"), "paper", {}).cells
    assert {
        cell.name: (e.decoder.name, e.fusion.name, e.train.match_head)
        for cell in cells
        if (e := cell.experiment)
    } == {
        "preset=baseline": ("transformer", "high", False),
        "preset=cl4ac": ("transformer", "high", True),
        "preset=at_cnn10": ("attention_gru", "high", False),
        "preset=pre_bert": ("bert", "high", False),
        "preset=lhdff_fused": ("transformer", "fused", False),
        "preset=lhdff": ("transformer", "dual", False),
    }
    shared = {(c.experiment.frontend, c.experiment.augment, c.experiment.encoder) for c in cells}
    assert len(shared) == 1 and all(cell.experiment.train.merge_validation for cell in cells)


def test_a_preset_wins_over_the_base_and_a_setting_beside_it_over_the_preset():
    sweep = Sweep(base=Experiment(decoder="gru"), grid={"preset": "lhdff", "encoder": "cnn14"})
    grid = expand(sweep, "paper", {})
    experiment = grid.cells[0].experiment
    assert (experiment.decoder.name, experiment.encoder.name) == ("transformer", "cnn14")
    assert (experiment.fusion.tap, grid.fixed["decoder"]) == (4, "transformer")


def test_a_sum_of_products_and_single_cells():
    grid = [{}, {"lambda": 1, "m": [2, 3]}, {"fusion": "dual"}, {"blind": True}, {"fusion": "high"}]
    found = expand(Sweep(grid=grid), "tiny", {})
    assert names(found) == ["base", "lambda=1,m=2", "lambda=1,m=3", "fusion=dual", "blind=true"]
    assert found.cells[3].axes == {"lambda": 0, "fusion": "dual", "blind": False}


def test_exclude_comes_before_the_check_of_pairings_and_spares_cells_it_has_no_effect_on():
    grid = {"lambda": [0, 1], "m": [2, 3], "decoder.heads": [4, 7]}
    sweep = Sweep(grid=grid, exclude=[{"decoder.heads": 7}, {"m": [2]}])
    assert [name.split(",decoder")[0] for name in names(expand(sweep, "tiny", {}))] == [
        "lambda=0",
        "lambda=1,m=3",
    ]


def test_blind_is_one_control_for_all_encoders():
    sweep = Sweep(grid={"blind": [False, True], "encoder": ["cnn10", "cnn14"]})
    assert names(expand(sweep, "tiny", {}))[1:] == ["blind=false,encoder=cnn14", "blind=true"]
