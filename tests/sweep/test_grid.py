import runpy

import pytest

from aac import Experiment, Sweep
from aac.common.errors import InputError
from aac.planning.grid import expand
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
        (Sweep(exclude="m"), "exclude maps settings"),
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
        ("conette_table", 2, 2),
        ("grid_lambda_decay", 4 * 4, 2 * 2),
        ("grid_self_critical", 2, 2),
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


def systems(sweep, **typed):
    experiments = {cell.name: cell.experiment for cell in expand(sweep, "paper", typed).cells}
    return {n: (e.encoder.name, e.decoder.name, e.fusion.name) for n, e in experiments.items()}


def test_presets_keep_the_bases_encoder_and_say_what_they_replace():
    base = Experiment(encoder="cnn14", decoder="gru")
    sweep = Sweep(base=base, grid={"preset": ["baseline", "lhdff", "blind"]})
    assert systems(sweep) == {
        "preset=baseline": ("cnn14", "transformer", "high"),
        "preset=lhdff": ("cnn14", "transformer", "dual"),
        "preset=blind": ("cnn14", "transformer", "high"),
    }
    apart = Sweep(base=base, grid=[{"preset": name} for name in ("baseline", "lhdff", "blind")])
    assert systems(apart) == systems(sweep)
    assert expand(sweep, "paper", {}).notes == [
        "The base's decoder=gru has no effect on any configuration of this sweep."
    ]


def test_a_typed_preset_replaces_the_files_axis():
    assert systems(shipped("grid_fusion"), preset=["at_cnn10", "lhdff"]) == {
        "preset=at_cnn10": ("cnn10", "attention_gru", "high"),
        "preset=lhdff": ("cnn10", "transformer", "dual"),
    }


def test_an_axis_that_a_typed_preset_replaces_is_noted():
    sweep = Sweep(grid={"encoder": ["cnn10", "resnet38"]})
    assert expand(sweep, "paper", {"preset": ["cnn14_trans"]}).notes == [
        "--set preset=cnn14_trans sets encoder, so the sweep file's values for encoder are not "
        "used."
    ]
    kept = expand(sweep, "paper", {"preset": ["lhdff"]})
    assert (len(kept.cells), kept.notes) == (2, [])


def test_a_preset_in_the_base_is_a_start_and_names_no_row():
    sweep = Sweep(base=Experiment(preset="lhdff"), grid={"decoder": ["gru", "transformer"]})
    assert systems(sweep)["decoder=gru"] == ("cnn10", "gru", "dual")
    assert expand(sweep, "paper", {}).fixed == {"fusion": "dual", "train.match_head": False}


def test_a_row_named_for_a_preset_cannot_be_another_system():
    with pytest.raises(InputError, match="preset=baseline means fusion=high"):
        systems(shipped("lhdff_table1"), fusion=["dual"])


def test_presets_keep_the_audio_withheld():
    sweep = Sweep(base=Experiment(blind=True), grid={"preset": ["baseline", "lhdff"]})
    assert [cell.experiment.train.blind for cell in expand(sweep, "tiny", {}).cells] == [True, True]


def test_a_lone_preset_in_a_sum_names_its_row():
    grid = expand(Sweep(grid=[{"lambda": [0, 1]}, {"preset": "blind"}]), "tiny", {})
    assert (names(grid), grid.fixed) == (["lambda=0", "lambda=1", "preset=blind"], {})


@pytest.mark.parametrize(
    ("grid", "baseline", "expected"),
    [
        ([{"preset": "blind"}, {"lambda": [0, 1]}], {"lambda": 0}, "lambda=0"),
        ([{"fusion": "dual"}, {"lambda": [0, 1]}], {"lambda": 0}, "lambda=0"),
        ([{"blind": True}, {"lambda": [0, 1]}], {"m": 4, "lambda": 0}, "lambda=0"),
        ([{"lambda": [0, 1]}, {"preset": "blind"}], {"blind": True}, "preset=blind"),
        ([{"fusion": ["high", "dual"]}, {"preset": "lhdff"}], {"preset": "lhdff"}, "fusion=dual"),
    ],
)
def test_the_baseline_is_the_row_that_was_meant(grid, baseline, expected):
    found = expand(Sweep(grid=grid, baseline=baseline), "tiny", {})
    assert (found.baseline, found.notes) == (expected, [])


@pytest.mark.parametrize(
    ("sweep", "note"),
    [
        (Sweep(base=Experiment(m=3)), "The base's m=3 has no effect"),
        (Sweep(grid={"fusion": "dual"}, exclude=[{"preset": "lhdff"}]), "for preset fits no cell"),
        (Sweep(grid={"m": [2], "lambda": [0, 1]}, exclude={"lambda": 0, "m": 2}), "fits no cell"),
    ],
)
def test_what_a_file_says_in_vain_is_pointed_out(sweep, note):
    (found,) = expand(sweep, "tiny", {}).notes
    assert note in found


def test_a_blind_model_has_one_fusion_for_each_number_of_decoders():
    sweep = Sweep(grid={"blind": True, "fusion": ["high", "low", "fused", "dual"]}, exclude=None)
    assert [c.experiment.fusion.name for c in expand(sweep, "tiny", {}).cells] == ["high", "dual"]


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
