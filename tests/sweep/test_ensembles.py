"""`--ensemble`, from the sweep to its table, MLflow and `aac caption`."""

import shutil

import aac
from aac import Sweep
from aac.reports import tables
from aac.store.layout import WEIGHTS
from aac.store.manifest import stored_manifest
from aac.store.removal import find_unused
from tests.support import mlflow_runs, read_csv, run_aac
from tests.sweep.several import files_of

SWEEP, ROW = Sweep(grid={"fusion": ["high", "dual"]}), "fusion=dual"
SEEDS = {"data": "a", "seeds": (1, 0)}


def ensemble_rows(printed):
    return [line.strip() for line in printed.splitlines() if "(ensemble)" in line]


def captions_of(root, run):
    rows = read_csv(run.steps(root)[1].folder / "captions_test.csv")
    return {row["file_name"]: row["caption_predicted"] for row in rows}


def test_an_ensemble_is_one_more_row_and_changes_no_statistic(mirrored_bench, capsys):
    bench = mirrored_bench
    bench.run(SWEEP, **SEEDS)
    files = ("runs.csv", "summary.csv", "ttest.csv", "baseline.csv")
    trained, before = bench.steps("train"), [bench.table(file) for file in files]
    planned = bench.run(SWEEP, "--ensemble", ROW, "--dry-run", **SEEDS)
    assert planned.endswith("4 trials: 4 done, 0 to run, and then 1 ensemble\n")

    printed = bench.run(SWEEP, "--ensemble", ROW, **SEEDS)
    (line,), (stored,) = ensemble_rows(printed), bench.table("ensembles.csv")
    assert line.startswith(f"{ROW} (ensemble)") and not {"±", "*", "†"} & set(line)
    assert f"{float(stored['cider_d']):.3f}" in line and stored["seeds"] == "1 0"
    assert bench.steps("train") == trained and [bench.table(file) for file in files] == before
    assert "(ensemble)" in (bench.root / "reports" / "study" / "tables.tex").read_text()

    logged = mlflow_runs(bench.root, "study")
    assert logged[f"{ROW} ensemble"].data.metrics["test_cider_d"] == float(stored["cider_d"])
    assert (
        "seed" not in logged[f"{ROW} ensemble"].data.params and logged[ROW].data.metrics["n"] == 2
    )
    out = ["--out", str(bench.root / "other")]
    for source in (["--tracking-uri", f"sqlite:///{bench.root}/mlflow.db"], ["--root", bench.root]):
        tables.report([*map(str, source), *out])
        assert ensemble_rows(capsys.readouterr().out) == [line]
    tables.report(["--root", str(bench.root), "--where", "fusion=high", *out])
    assert not ensemble_rows(capsys.readouterr().out)

    decoded = bench.steps("decode")
    assert "and then" not in bench.run(SWEEP, "--ensemble", ROW, data="a", seeds=(0, 1))
    assert bench.steps("decode") == decoded
    assert not [each for each in find_unused(bench.root, [bench.plan()], []) if each.is_result]


def test_aac_caption_gives_the_sweeps_ensemble_which_is_none_of_its_members(bench, tmp_path):
    sweep = Sweep(grid={"encoder": "convnext_tiny", "encoder.width": 4, "encoder.stored": True})
    rules = ["--set", "decode.no_repeat=true", "--set", "decode.min_tokens=9"]
    bench.run(sweep, "--ensemble", *rules, data="a", seeds=(0, 1, 2))
    (row,), clips = bench.plan().configurations, files_of(bench.corpora["a"], "test")
    expected = captions_of(bench.root, row.ensemble)
    assert all(captions_of(bench.root, run) != expected for run in row.runs)
    assert all(len(text.split()) >= 9 for text in expected.values())
    folders = [run.steps(bench.root)[0].folder for run in row.runs]
    assert {c.file_name: c.text for c in aac.caption(folders, clips)} == expected

    lines = "".join(f"{name},{text}\n" for name, text in sorted(expected.items()))
    assert run_aac("caption", folders[1], *clips, "--ensemble")[1].endswith(lines)
    copy = shutil.copytree(folders[0], tmp_path / "copies" / "of" / "a" / "run")
    assert "Name each other run with --with" in run_aac("caption", copy, *clips, "--ensemble")[2]
    others = [part for folder in folders[1:] for part in ("--with", folder)]
    assert run_aac("caption", copy, *clips, *others)[1].endswith(lines)
    assert "named twice" in run_aac("caption", copy, *clips, "--with", copy)[2]
    longer = run_aac("caption", copy, clips[0], "--set", "decode.min_tokens=15")[1]
    assert len(longer.splitlines()[1].split()) >= 15
    assert "fixed in training" in run_aac("caption", copy, clips[0], "--set", "lr=1")[2]

    bench.run(Sweep(), data="b", name="other")
    foreign = bench.plan("other").configurations[0].runs[0].steps(bench.root)[0].folder
    assert "a different vocabulary" in run_aac("caption", copy, *clips, "--with", foreign)[2]


def test_it_is_scored_on_each_test_set_and_stops_counting_when_a_member_changes(bench, capsys):
    sweep = Sweep(grid={"corpus": "a", "test_on": "b"})
    assert len(ensemble_rows(bench.run(sweep, "--ensemble", seeds=(0, 1)))) == 2
    assert [row["test_set"] for row in bench.table("ensembles.csv")] == ["a", "b"]
    (row,) = stored_manifest(bench.root, "study").configurations
    (row.runs[1].steps(bench.root)[0].folder / WEIGHTS).write_text("lost")
    tables.report(["--root", str(bench.root), "--out", str(bench.root / "other")])
    printed = capsys.readouterr().out
    assert "has no scores yet" in printed and not any(
        "0." in each for each in ensemble_rows(printed)
    )
    bench.run(sweep, "--ensemble", seeds=(0, 1))
    assert [each["state"] for each in bench.table("ensembles.csv")] == ["done"] * 2


def test_a_request_that_cannot_be_met_is_refused(bench):
    assert "needs two seeds" in bench.run(SWEEP, "--ensemble", data="a", status=2)
    assert f"'{ROW}'?" in bench.run(SWEEP, "--ensemble", "fusion=duel", status=2, **SEEDS)
    assert "is for a grid" in bench.run(SWEEP, "--ensemble", "--screen", status=2, **SEEDS)
