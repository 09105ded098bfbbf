import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aac.reports.analysis import Options, analyse
from aac.reports.layout.blocks import Part
from aac.reports.layout.grid import effects_table, margin_of, pivot_tables
from aac.reports.layout.long_names import with_axis_columns
from aac.reports.layout.scores import main_table
from tests.reports.made_up import analysis_of, grid_rows, m_lambda_rows, sweep_of, texts

FULL = {
    "encoder": ["cnn10", "cnn14"],
    "decoder": ["transformer", "gru"],
    "m": [2, 4],
    "lambda": [0, 0.5, 1],
    "loss": ["cosine", "mse"],
    "pooling": ["mean", "max"],
}
EFFECTS = {"cnn14": 0.1, "gru": -0.04, "4": 0.002, "0.5": 0.01, "1": 0.02, "mse": 0.004}


def additive(axes, seed):
    return 0.3 + sum(EFFECTS.get(value, 0) for value in axes.values()) + seed / 100


def test_m_by_lambda_shows_the_baseline_once():
    (table,) = pivot_tables(analysis_of({}, m_lambda_rows()))
    assert table.header == ["M \\ λ", "0.5", "1"]
    assert texts(table) == [
        ["2", "0.310 ± 0.001*", "0.320 ± 0.001*"],
        ["4", "0.320 ± 0.001*", "0.340 ± 0.001*"],
        ["lambda=0 (baseline)", "0.300 ± 0.001†"],
    ]


def test_loss_by_pooling_shows_the_baseline_once():
    grid = {"lambda": [0, 0.5], "loss": FULL["loss"], "pooling": FULL["pooling"]}
    (table,) = pivot_tables(analysis_of({}, grid_rows(grid, additive)))
    assert [[text[:8] for text in cells] for cells in texts(table)] == [
        ["cosine", "0.320 ± ", "0.320 ± "],
        ["mse", "0.324 ± ", "0.324 ± "],
        ["lambda=0", "0.310 ± "],
    ]


def test_a_pivot_keeps_holes_and_says_where_a_seed_is_missing():
    rows = m_lambda_rows()[:-3]
    rows[-1] = dataclasses.replace(rows[-1], state="failed", test={})
    assert texts(pivot_tables(analysis_of({}, rows))[0])[1] == ["4", "0.320 ± 0.001 (n=2)", "–"]


def test_six_axes_give_the_three_pivots_of_the_papers():
    tables = pivot_tables(analysis_of({}, grid_rows(FULL, additive)))
    assert [table.header[0] for table in tables] == [
        "M \\ λ",
        "loss \\ pooling",
        "encoder \\ decoder",
    ]
    # On average the seeds give 0.31, encoders 0.05, decoders −0.02, and a proxy's loss 0.002.
    assert texts(tables[0])[1:] == [
        ["4", "0.3540 ± 0.0100", "0.3640 ± 0.0100"],
        ["lambda=0", "0.3400 ± 0.0100"],
    ]
    assert "the same 16 settings of encoder, decoder, loss and pooling" in tables[0].notes[1]


def three_axes(*failed):
    """`failed` has (name, seed) pairs."""
    rows = grid_rows({axis: FULL[axis] for axis in ("encoder", "m", "lambda")}, additive)
    lost = {"state": "failed", "test": {}}
    rows = [dataclasses.replace(r, **lost) if (r.config, r.seed) in failed else r for r in rows]
    return {table.header[0]: table for table in pivot_tables(analysis_of({}, rows))}


@pytest.mark.parametrize("name", ["encoder=cnn14,m=4,lambda=1", "encoder=cnn10,lambda=0"])
def test_one_failed_seed_costs_an_average_that_seed_and_no_setting(name):
    table = three_axes((name, 2))["M \\ λ"]
    # Seeds 0 and 1 give 0.305, and the two encoders 0.05.
    assert [cells[1][:6] for cells in texts(table)] == ["0.3650", "0.3670", "0.3550"]
    assert "over 2 seeds" in table.notes[0]


def test_an_average_of_fewer_settings_names_them_and_keeps_an_unfinished_baselines_row():
    table = three_axes(*(("encoder=cnn14,m=4,lambda=1", seed) for seed in range(3)))["M \\ λ"]
    assert texts(table)[0][1] == "0.320 ± 0.010"
    assert "Only 1 of the 2 settings can be averaged (encoder=cnn10)" in table.notes[2]
    table = three_axes(*(("encoder=cnn10,lambda=0", seed) for seed in range(3)))["M \\ λ"]
    assert texts(table)[-1] == ["lambda=0", "–"]


@pytest.mark.parametrize("axes", [("m", "lambda"), ("encoder", "m", "lambda"), tuple(FULL)])
def test_a_whole_grid_is_not_said_to_lack_a_setting(axes):
    analysis = analysis_of({}, grid_rows({axis: FULL[axis] for axis in axes}, additive))
    for table in [effects_table(analysis), *pivot_tables(analysis)]:
        assert not any("Only" in note for note in table.notes)


def test_lambda_zero_is_not_counted_beside_the_settings_that_it_stands_for():
    notes = effects_table(analysis_of({}, m_lambda_rows()[:-3])).notes
    assert "λ: Only 1 of the 2 settings can be averaged (m=2)" in " ".join(notes)


def test_lambda_zero_stands_under_its_own_encoder():
    rows = grid_rows({axis: FULL[axis] for axis in ("m", "lambda", "encoder")}, additive)
    analysis = analyse(
        dataclasses.replace(sweep_of({}, rows), axes=["m", "lambda", "encoder"]), Options()
    )
    (table,) = [table for table in pivot_tables(analysis) if table.header[0] == "M \\ encoder"]
    assert [text[:8] for text in texts(table)[-1]] == ["lambda=0", "0.3100 ±", "0.4100 ±"]


def test_an_effect_is_measured_from_the_baselines_value():
    table = effects_table(analysis_of({}, m_lambda_rows(), baseline="m=4,lambda=1"))
    assert [cells[-1] for cells in texts(table)] == ["-0.0300", "-0.0150", "·", "-0.0150", "·"]


def test_main_effects():
    cells = texts(effects_table(analysis_of({}, m_lambda_rows())))
    assert cells[3:] + cells[:3] == [
        ["M", "2", "2", "3", "0.3150 ± 0.0010", "·"],
        ["", "4", "2", "3", "0.3300 ± 0.0010", "+0.0150"],
        ["λ", "0", "2", "3", "0.3000 ± 0.0010", "·"],
        ["", "0.5", "2", "3", "0.3150 ± 0.0010", "+0.0150"],
        ["", "1", "2", "3", "0.3300 ± 0.0010", "+0.0300"],
    ]


@given(st.integers(0, 10**6))
def test_holes_and_missing_seeds_never_pass_for_an_effect(seed):
    rng = np.random.default_rng(seed)
    rows = [
        dataclasses.replace(run, state="pending", test={}) if rng.random() < 0.1 else run
        for run in grid_rows(FULL, additive)
    ]
    analysis = analysis_of({}, rows)
    for axis in ("encoder", "decoder", "m", "loss", "pooling"):
        first, second = map(str, FULL[axis])
        cells = margin_of(analysis, axis).cells
        gap = cells[second,].mean - cells[first,].mean
        assert gap == pytest.approx(EFFECTS.get(second, 0), abs=1e-12)


def test_axes_that_only_change_together_have_no_effect_of_their_own():
    rows = grid_rows({"encoder": ["cnn10"], "decoder": ["gru"]}, additive)
    rows += grid_rows({"encoder": ["cnn14"], "decoder": ["bert"]}, additive)
    assert effects_table(analysis_of({}, rows)) is None


def test_no_pivot_hides_one_of_two_configurations_with_the_same_axes():
    rows = m_lambda_rows()
    twin = [dataclasses.replace(run, config="another") for run in rows[-3:]]
    assert pivot_tables(analysis_of({}, rows + twin)) == []


def test_long_names_become_a_column_per_axis_unless_that_would_lose_something():
    rows = grid_rows(FULL, additive)
    analysis = analysis_of({}, rows)
    ((_, table),) = with_axis_columns([Part(analysis, main_table(analysis, whole=True))])
    assert table.header == [
        "encoder",
        "decoder",
        "λ",
        "M",
        "loss",
        "pooling",
        "note",
        "n",
        "CIDEr-D",
    ]
    assert [cells[:8] for cells in texts(table)[:2]] == [
        ["cnn10", "transformer", "0", "–", "–", "–", "(baseline)", "3"],
        ["cnn10", "transformer", "0.5", "2", "cosine", "mean", "", "3"],
    ]
    analysis = analysis_of({}, [*rows, dataclasses.replace(rows[0], config="again")])
    named = main_table(analysis, whole=True)
    assert with_axis_columns([Part(analysis, named)])[0].table is named


def test_an_axis_that_follows_another_is_named_and_keeps_no_cell_from_the_pivot():
    rows = grid_rows({"encoder": FULL["encoder"], "decoder": FULL["decoder"]}, additive)
    for each in rows:
        each.axes["encoder.stored"] = str(each.axes["encoder"] == "cnn14").lower()
    (table,) = pivot_tables(analysis_of({}, rows))
    assert [[cell[:5] for cell in row] for row in texts(table)] == [
        ["cnn10", "0.310", "0.270"],
        ["cnn14", "0.410", "0.370"],
    ]
    assert "encoder.stored changes with encoder" in " ".join(table.notes)
