"""From a real sweep on two corpora to the table of a paper, and to MLflow's overview."""

import dataclasses
import json
import shutil
from statistics import fmean

import pytest
from safetensors.numpy import load_file

from aac import Sweep
from aac.common.errors import InputError
from aac.reports import tables
from aac.tracking.backend import Backend
from tests.reports.ieee import compiled_paper
from tests.support import mlflow_runs, read_csv
from tests.sweep.several import Bench, write_corpus

OURS = r"Ours tex:Ours~($\alpha$)"
SWEEP = Sweep(
    grid={"preset": ["baseline", "lhdff_fused", "lhdff"]},
    labels={OURS: {"preset": "lhdff"}, "Nothing": {"lambda": 1}},
    published=[
        {"system": "cl4ac", "corpus": corpus, "source": "elsewhere", "cider_d": score}
        for corpus, score in [("a", 0.001), ("b", 9.999)]
    ],
)


@pytest.fixture
def bench(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")  # without Java, the report has a note for the operator
    monkeypatch.delenv("JAVA_HOME", raising=False)
    corpora = {name: write_corpus(tmp_path / name, n, name, test=6) for n, name in enumerate("ab")}
    return Bench(tmp_path / "root", corpora, capsys)


def test_a_sweep_on_two_corpora_gives_the_papers_table(bench, tmp_path, monkeypatch):
    printed, folder = bench.run(SWEEP, seeds=(0, 1)), bench.root / "reports" / "study"
    assert "The label Nothing fits no row." in printed and "SPICE" in printed
    runs = bench.table()
    check_the_costs(bench, runs)
    chosen = check_mlflow(bench, runs, printed)
    check_the_clips(bench, chosen)
    before, written = bench.steps("train"), (folder / "tables/scores.tex").read_text()
    for source in (
        ["--from-csv", folder / "runs.csv"],
        ["--tracking-uri", Backend(bench.root).uri],
    ):
        tables.report([*map(str, source), "--out", str(tmp_path / "again")])
        assert (tmp_path / "again/tables/scores.tex").read_text() == written
        shutil.rmtree(tmp_path / "again")
    shutil.copytree(folder, tmp_path / "first")

    client = Backend(bench.root).client()
    experiment = client.get_experiment_by_name("study").experiment_id
    client.set_experiment_tag(experiment, "mlflow.note.content", "My own notes")
    bench.run(dataclasses.replace(SWEEP, labels={"Dual": {"fusion": "dual"}}), seeds=(0, 1))
    assert bench.steps("train") == before and not list(folder.parent.glob("study@*"))
    assert "Dual" in (folder / "tables/scores.tex").read_text()
    assert "Dual, a" in {run.info.run_name for run in mlflow_runs(bench.root, "study").values()}
    assert client.get_experiment(experiment).tags["mlflow.note.content"] == "My own notes"

    monkeypatch.undo()
    lines = compiled_paper(tmp_path / "first", tmp_path / "paper")
    start = next(n for n, line in enumerate(lines) if line.startswith("Dataset Model n BLEU-1"))
    table = [line for line in lines[start + 1 :] if " 2 0." in line or "quoted" in line]
    assert [line.split(" 2 0.")[0].split(" –")[0].strip(" †") for line in table] == [
        *("a Baseline", "LHDFF-fused", "Ours (α)", "CL4AC (quoted)"),
        *("b Baseline", "LHDFF-fused", "Ours (α)", "CL4AC (quoted)"),
    ]
    ours = [run for run in runs if run["config"] == "corpus=b,preset=lhdff"]
    assert f"{fmean(float(run['cider_d']) for run in ours):.3f}" in table[6]
    assert r"\textbf{9.999}" in written and r"\textbf{0.001}" not in written
    assert not any(word in " ".join(lines).lower() for word in ("java", "fits no", "spice"))


def check_the_costs(bench, runs):
    weights = load_file(bench.root / runs[0]["run_dir"] / "weights.safetensors")
    buffers = ("running_mean", "running_var", "num_batches_tracked")
    total = sum(tensor.size for name, tensor in weights.items() if not name.endswith(buffers))
    assert float(runs[0]["total_parameters"]) == float(runs[0]["trained_parameters"]) == total
    assert 0 < 6 * float(runs[0]["clip_seconds"]) < float(runs[0]["decode_seconds"])


def check_mlflow(bench, runs, printed):
    """Returns the configuration that validation chose on the first corpus."""
    means = {}
    for config in dict.fromkeys(run["config"] for run in runs):
        means[config] = fmean(float(r["val_cider_d"]) for r in runs if r["config"] == config)
    best = [max((c for c in means if f"corpus={name}" in c), key=means.get) for name in "ab"]
    client = Backend(bench.root).client()
    experiment = client.get_experiment_by_name("study")
    assert f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning" in printed
    view = json.loads(experiment.tags["mlflow.sharedViewState.aac"])
    order = [f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"]
    listed = client.search_runs([experiment.experiment_id], view["searchFilter"], order_by=order)
    assert [means[run.data.tags["config"]] for run in listed] == sorted(means.values())[::-1]
    assert {run.data.tags["config"] for run in listed if "best" in run.data.tags} == set(best)
    for kind, _, name in (column.partition(".") for column in view["selectedColumns"]):
        assert any(name.strip("`") in getattr(run.data, kind) for run in listed)
    assert len({run.info.run_name[:16] for run in listed}) == 6
    description = experiment.tags["mlflow.note.content"]
    assert description.startswith("a: Validation CIDEr-D chose") and "| Dataset |" in description
    return best[0]


def check_the_clips(bench, chosen):
    folder, flags = bench.root / "reports" / "study", ["--root", str(bench.root)]
    assert chosen in {
        clip[side] for clip in bench.table("clips.csv") for side in ("config", "baseline")
    }
    tables.report([*flags, "--compare", "Ours"])
    clips = [clip for clip in bench.table("clips.csv") if clip["test_set"] == "a"]
    gaps = [float(clip["difference"]) for clip in clips]
    assert len(clips) == 6 and gaps == sorted(gaps, reverse=True) and any(gaps)
    # CIDEr-D is the mean over clips, so the clips' differences give back the table's.
    pair = next(
        line
        for line in bench.table("baseline.csv")
        if (line["metric"], line["a"]) == ("cider_d", "corpus=a,preset=lhdff")
    )
    assert fmean(gaps) == pytest.approx(float(pair["difference"]))
    (stored,) = bench.trained("corpus=a,preset=lhdff", 1).folder.rglob("captions_test.csv")
    assert {c["file_name"]: c["caption_seed_1"] for c in clips} == {
        c["file_name"]: c["caption_predicted"] for c in read_csv(stored)
    }
    page = (folder / "report.html").read_text(encoding="utf-8")
    compared = page[page.index('class="compared"') : page.index('class="sample')]
    assert compared.count("<audio") == compared.count('class="clip"') > 0
    with pytest.raises(InputError, match="only the run folders have each clip's captions"):
        tables.report(["--from-csv", str(folder / "runs.csv"), *flags, "--compare", "Ours"])


def test_the_papers_tables_follow_later_runs_with_their_flags(
    mirrored_study, tmp_path, monkeypatch
):
    study = mirrored_study
    study.run("--seeds", 0, 1)
    (tmp_path / "quoted.csv").write_text("system,cider_d\nTheirs,0.123\n")
    flags = "--label fusion=low Mine --metrics cider_d --x100 --published quoted.csv".split()
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        tables.report(["--root", str(study.root), *flags])
    folder = study.root / "reports" / "study"

    def check_mine(seeds):
        runs = [run for run in read_csv(folder / "runs.csv") if run["config"] == "fusion=low"]
        table = (folder / "paper/tables/scores.md").read_text()
        (row,) = (line for line in table.splitlines() if "Mine" in line and line.startswith("|"))
        mean = 100 * fmean(float(run["cider_d"]) for run in runs)
        assert len(runs) == seeds and f" {seeds} |" in row and f"{mean:.1f} ±" in row
        assert "12.3" in table and "BLEU" not in table
        assert "Mine" not in (folder / "tables/scores.md").read_text()

    check_mine(2)
    assert f"applied to these results in {folder / 'paper'}" in study.run("--seeds", 0, 1, 2)
    check_mine(3)
    (earlier,) = folder.glob("paper@*")
    assert len(read_csv(earlier / "runs.csv")) == 4
    (folder / "paper/tables/scores.md").unlink()
    tables.report(["study", "--root", str(study.root)])
    check_mine(3)

    (tmp_path / "quoted.csv").unlink()
    printed = study.run("--seeds", 0, 1)
    assert "paper could not be updated, and has earlier results" in printed
    assert "quoted.csv" in printed and len(read_csv(folder / "paper/runs.csv")) == 6
    (tmp_path / "quoted.csv").write_text("system,cider_d\nTheirs,0.123\n")
    study.run("--seeds", 0, 1)
    check_mine(2)
