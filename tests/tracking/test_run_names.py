from dataclasses import replace

import pytest

from aac import Sweep
from aac.planning.grid import expand
from aac.store.manifest import Configuration, Manifest
from aac.tracking.run_names import RunNames


def names_of(grid, labels=()):
    cells = expand(Sweep(grid=grid), "tiny", {}).cells
    rows = [Configuration(cell.name, cell.axes, {}, [], []) for cell in cells]
    rows = [replace(row, called=list(dict(labels).get(row.name, ()))) for row in rows]
    names = RunNames(Manifest("s", "", "", "tiny", [], {}, rows[0].name, [], rows))
    return [names.of(row.name) for row in rows], names.of_seed(rows[0].name, 7)


@pytest.mark.parametrize(
    ("grid", "names", "seed"),
    [
        ({"lambda": [0, 1]}, ["lambda=0", "lambda=1"], "lambda=0 seed 7"),
        ({"preset": ["cl4ac", "lhdff"]}, ["CL4AC", "LHDFF"], "CL4AC seed 7"),
        (
            {"decoder": ["gru", "transformer"], "train.label_smoothing": [0, 0.1]},
            ["gru, 0", "gru, 0.1", "transformer, 0", "transformer, 0.1"],
            "seed 7: gru, 0",
        ),
    ],
)
def test_a_long_name_keeps_only_its_values(grid, names, seed):
    assert names_of(grid) == (names, seed)


def test_names_that_begin_alike_are_numbered():
    labels = {f"lambda={n}": [f"Our long new method {n} tex:x"] for n in (0, 1)}
    names, _ = names_of({"lambda": [0, 1]}, labels)
    assert names == ["[1] Our long new method 0", "[2] Our long new method 1"]
