"""A root of the first release gains the real SPICE and SPIDEr."""

import json
import tarfile

import pytest

from tests.end_to_end.shell import Shell
from tests.support import PROJECT, mlflow_runs, read_csv

NINE = "BLEU-1 BLEU-2 BLEU-3 BLEU-4 ROUGE-L METEOR CIDEr-D SPICE SPIDEr".split()


@pytest.mark.slow
@pytest.mark.usefixtures("real_corenlp")
def test_an_older_root_gains_all_nine_metrics_and_trains_nothing(tmp_path):
    shell = Shell(tmp_path)
    with tarfile.open(PROJECT / "tests/released/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    root = shell.folder
    before = read_csv(root / "reports/grid/runs.csv")
    markers = [*root.glob("runs/train/*/step.json"), *root.glob("runs/train/*/decode/*/step.json")]
    made = [marker.read_bytes() for marker in markers]

    printed = shell.run("python", "grid.py", "--name", "grid")
    assert "Starting Ray" not in printed and [marker.read_bytes() for marker in markers] == made
    assert ["configuration", "n", *NINE] in [line.split() for line in printed.splitlines()]
    assert "Validation SPIDEr chose" in printed and "best run by validation SPIDEr" in printed
    mirrored = mlflow_runs(root, "grid")
    for old, new in zip(before, read_csv(root / "reports/grid/runs.csv"), strict=True):
        assert not old["spice"] and float(new["cider_d"]) == pytest.approx(float(old["cider_d"]))
        assert float(new["spider"]) == (float(new["cider_d"]) + float(new["spice"])) / 2
        metrics = mirrored[f"{new['config']} seed {new['seed']}"].data.metrics
        assert metrics["test_spider"] == float(new["spider"])
    assert list(root.glob("runs/parses/*/*"))
    assert json.loads((root / "runs/format.json").read_text())["format"] > 1
