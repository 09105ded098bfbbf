import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aac.reports.layout import main_table
from aac.reports.layout.axis_columns import with_axis_columns
from aac.reports.layout.pivots import effects_table, margin_of, pivot_tables
from tests.reports.made_up import analysis_of, grid_rows, m_lambda_rows, texts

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
    assert texts(pivot_tables(analysis_of({}, rows))[0])[1] == ["4", "0.320 ± 0.001 (n=2)*", "–"]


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
    table = with_axis_columns(analysis, main_table(analysis, whole=True))
    assert table.header == ["encoder", "decoder", "λ", "M", "loss", "pooling", "", "n", "CIDEr-D"]
    assert [cells[:8] for cells in texts(table)[:2]] == [
        ["cnn10", "transformer", "0", "–", "–", "–", "(baseline)", "3"],
        ["cnn10", "transformer", "0.5", "2", "cosine", "mean", "", "3"],
    ]
    analysis = analysis_of({}, [*rows, dataclasses.replace(rows[0], config="again")])
    named = main_table(analysis, whole=True)
    assert with_axis_columns(analysis, named) is named
