"""No command drops a value in silence."""

import argparse
import runpy

import pytest

from aac.common.errors import InputError
from aac.config.flags import parse_flags
from aac.execution.ray.head import run_head
from tests.reports.made_up import report
from tests.support import PROJECT, read_csv

PARSERS = runpy.run_path(str(PROJECT / "docs" / "generate.py"))["parsers"]()


@pytest.mark.parametrize("command", PARSERS)
def test_every_flag_keeps_both_values_or_refuses_them(command):
    parser = PARSERS[command]
    needed = ["x" for action in parser._actions if not action.option_strings and action.required]
    for action in (each for each in parser._actions if each.option_strings and each.nargs != 0):
        flag = action.option_strings[0]
        if action.nargs == 2:
            pairs = parser.parse([*needed, flag, "a", "b", flag, "c", "d"])
            assert getattr(pairs, action.dest) == [["a", "b"], ["c", "d"]]
            continue
        words = [*needed, flag, "first", flag, "second"]
        if action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction):
            assert getattr(parser.parse(words), action.dest) == ["first", "second"]
            continue
        with pytest.raises(InputError, match=f"{flag} is given twice, as 'first' and 'second'"):
            parser.parse(words)
        assert getattr(parser.parse([*needed, flag, "same", flag, "same"]), action.dest) == "same"


def test_seeds_add_up():
    assert parse_flags(["--seeds", "0", "1", "--seeds", "5"]).seeds == [0, 1, 5]


def test_the_head_refuses_what_ray_would_drop():
    with pytest.raises(InputError, match="--num-cpus is given twice"):
        run_head(["--num-cpus", "2", "--num-cpus=4"])


def test_a_filter_keeps_both_values_of_one_axis(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    (file := tmp_path / "r.csv").write_text(
        "config,seed,cider\nm=1,0,.1\nm=2,0,.2\nm=3,0,.3\nm=4,0,.4"
    )
    report(
        capsys, "--from-csv", file, "--where", "m=2", "--where", "m=4", "--out", tmp_path / "out"
    )
    assert [run["m"] for run in read_csv(tmp_path / "out/runs.csv")] == ["1", "2", "4"]
