"""`--from-csv` finds the configuration, seed, dataset and split, or asks for them."""

import pytest
from scipy import stats

from aac.common.errors import InputError
from aac.reports import tables
from tests.reports.made_up import SCORES, report
from tests.support import read_csv

A, B, C = SCORES.values()


def table(header, *groups):
    """Each group is a row's template and the scores of its seeds."""
    rows = [text.format(n=n, score=s) for text, scores in groups for n, s in enumerate(scores)]
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def run(tmp_path, capsys, no_pictures):
    def on(text, *flags):
        (tmp_path / "r.csv").write_text(text)
        return report(capsys, "--from-csv", tmp_path / "r.csv", "--root", tmp_path, *flags)

    return on


@pytest.fixture
def compared(tmp_path):
    def of(folder=""):
        rows = read_csv(tmp_path / "reports/r" / folder / "baseline.csv")
        return [(row["a"], row["b"], float(row["p"] or "nan")) for row in rows]

    return of


def p(a, b):
    return pytest.approx(stats.ttest_ind(a, b).pvalue)


@pytest.mark.parametrize(
    ("header", "first", "second", "flags", "names"),
    [
        ("system,random_seed,cider", "x", "y", [], ("y", "x")),
        ("encoder,lr,seed,cider", "x,1e-3", "x,0.01", [], ("lr=0.01", "lr=0.001")),
        ("enc,lr,seed,cider", "x,1", "y,2", [], ("enc=y,lr=2", "enc=x,lr=1")),
        ("method,lr,seed,cider", "x,1", "y,2", [], ("y", "x")),
        ("arch,folder,loss,seed,cider", "x,x{n},2.{n}", "y,y{n},2.{n}", [], ("y", "x")),
        (
            "a,b,rep,cider",
            "x,1",
            "y,2",
            ["--config-column", "a", "--seed-column", "rep"],
            ("y", "x"),
        ),
        ("config,beam,seed,cider", "x,1", "x,3", ["--config-column", "config", "beam"], None),
    ],
)
def test_the_configuration_is_found_or_named(run, compared, header, first, second, flags, names):
    printed = run(table(header, (first + ",{n},{score}", A), (second + ",{n},{score}", B)), *flags)
    names = names or ("config_setting=x,beam=3", "config_setting=x,beam=1")
    assert compared() == [(*names, p(A, B))]
    assert printed.splitlines()[-1].startswith("Read from r.csv: configuration from ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "arch,node,seed,cider\nx,a,0,.1\nx,a,1,.2\nx,b,2,.3\ny,b,0,.1\ny,a,1,.2\n",
            "arch, node. ",
        ),
        ("seed,cider\n0,.1\n", "columns are: seed, cider. .* --config-column"),
        ("config,data_seed,init_seed,cider\na,0,1,.1\n", "data_seed, init_seed. .* --seed-column"),
        ("model,0,1,2\na,.1,.2,.3\n", "columns are: model, 0, 1, 2. .* --seed-column"),
        ("config,beam,seed,cider\na,1,0,.1\na,3,0,.2\n", "differ in beam. .* --config-column"),
        ("config,seed,dataset,corpus,cider\na,0,x,u,.1\na,1,y,v,.2\n", "--dataset-column"),
        ("config,seed,stage,on,cider\na,0,val,test,.1\na,0,test,val,.2\n", "--split-column"),
        ("dataset,config,seed,cider\nx,a,0,.1\n,a,1,.2\n", "line 3: dataset is empty"),
        ("config,seed,split,cider\na,0,val,.1\na,0,valid,.2\n", "also on line 2"),
        ("config,seed,baseline,cider\na,0,yes,.1\nb,0,yes,.2\n", "a, b. Choose with --baseline"),
        ("dataset,config,seed,cider\nx,a,0,.1\nx.,a,1,.2\n", "line 3: 'x.' differs from 'x'"),
        ("Name,State,lr,seed,cider\nu,finished,1,1,.1\nTotal,,2,1,.1\n", "a row of totals"),
        ("config,seed,val_cider,best_val_cider\na,0,.1,.2\n", "Choose with --metric"),
        ("config,seed,cider\nOurs,0,.1\nours,1,.2\n", "line 3: .* only in its case.* --name-case"),
    ],
)
def test_what_is_unclear_is_asked_about(run, text, message):
    with pytest.raises(InputError, match=message):
        run(text)


def test_an_error_stays_short_for_a_wide_file(run):
    header = ",".join(f"column_{'x' * 200}_{n}" for n in range(2000))
    with pytest.raises(InputError, match="--seed-column") as refusal:
        run(f"{header}\n{','.join('1' * 2000)}\n")
    assert len(str(refusal.value)) < 1600


def test_names_that_differ_in_case_are_what_the_flag_says(run):
    text = "config,seed,cider\nOurs,0,.1\nours,1,.2\n"
    assert "1 configuration," in run(text, "--name-case", "same")
    assert "2 configurations," in run(text, "--name-case", "different")


def test_each_dataset_has_its_own_baseline_correction_and_files(run, compared, tmp_path):
    groups = {"x,ours": B, "x,Baseline": A, "../y,old": C, "../y,ours": A}
    text = table(
        "dataset,config,seed,cider", *((f"{k},{{n}},{{score}}", v) for k, v in groups.items())
    )
    printed = run(text)
    assert compared("x") == [("ours", "Baseline", p(A, B))]
    assert compared("y") == [("ours", "old", p(A, C))]
    assert "Conditions: x." in printed and "dataset from dataset" in printed
    (row,) = read_csv(tmp_path / "reports/r/x/baseline.csv")
    assert row["p"] == row["p_adjusted"]
    run(text, "--baseline", "ours")
    assert compared("x")[0][:2] == ("Baseline", "ours")


def test_a_baseline_column_wins_over_the_name(run, compared):
    run("config,seed,baseline,cider\nbaseline,0,no,.1\nours,0,yes,.2\n")
    assert compared()[0][:2] == ("baseline", "ours")


@pytest.mark.parametrize(
    ("column", "val", "test"),
    [
        ("split", "val", "test"),
        ("stage", "Validation", "Evaluation"),
        ("split", "eval", "test"),
        ("scored", "dev", "test"),
        ("is_test", "False", "True"),
        ("dataset", "clotho_val", "clotho_test"),
    ],
)
def test_a_runs_rows_are_its_validation_and_test_scores(run, compared, column, val, test):
    groups = {f"a,{val}": C, f"b,{val}": A, f"a,{test}": A, f"b,{test}": B}
    rows = ((f"{key},{{n}},{{score}}", scores) for key, scores in groups.items())
    printed = run(table(f"config,{column},seed,cider", *rows))
    assert compared() == [("b", "a", p(A, B))]
    assert "a (baseline) †" in printed and "Test scores" in printed


@pytest.mark.parametrize(
    ("header", "cell", "flags", "title"),
    [
        ("split,cider", "val,", [], "Validation"),
        ("split,cider", "train,", [], "Training"),
        ("dataset,cider", "valid,", [], "Validation"),
        ("is_test,cider", "False,", [], "Evaluation"),
        ("best_val_cider", "", [], "Validation"),
        ("valCIDEr", "", [], "Validation"),
        ("test_cider,best_val_cider", "0.1,", ["--metric", "best_val_cider"], "Validation"),
        ("val/mace", "", ["--metric", "val/mace"], "Validation"),
        ("dev_cider", "", [], "Development"),
        ("eval/CIDEr", "", [], "Evaluation"),
        ("best_cider", "", [], "Evaluation"),
    ],
)
def test_other_scores_are_not_called_test_scores(
    run, compared, tmp_path, header, cell, flags, title
):
    rows = [(f"lambda={k},{{n}},{cell}{{score}}", scores) for k, scores in enumerate((A, B))]
    printed = run(table(f"config,seed,{header}", *rows), *flags)
    assert compared() == [("lambda=1", "lambda=0", p(A, B))]
    folder = tmp_path / "reports/r"
    written = [(folder / name).read_text() for name in ("report.md", "tables.tex")]
    again = run((folder / "runs.csv").read_text())
    for text in (printed, *written, again):
        assert f"{title} scores" in text and "test scores" not in text.lower()
        assert "†" not in text and "has the best mean" not in text
    assert compared() == [("lambda=1", "lambda=0", p(A, B))]


def test_the_page_and_the_figures_name_the_split(tmp_path, capsys):
    rows = [(f"lambda={k},{{n}},{{score}},{{score}}", scores) for k, scores in enumerate((A, B))]
    (tmp_path / "r.csv").write_text(table("config,seed,val_cider,val_distinct", *rows))
    report(capsys, "--from-csv", tmp_path / "r.csv", "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "Validation CIDEr-D against λ" in page and "validation captions" in page
    assert "Test " not in page and "test captions" not in page


def test_published_rows_follow_their_dataset_and_split(run, tmp_path):
    quoted = tmp_path / "quoted.csv"
    quoted.write_text("Model,Dataset,split,CIDEr\nu,x,test,0.41\nu,x,val,0.52\nu,y,test,0.63\n")
    text = "dataset,config,seed,cider\nx,a,0,.1\ny,a,0,.2\n"
    x, y, rest = run(text, "--published", quoted).split("Report: ")
    assert "0.41" in x and "0.63" not in x and "0.63" in y and "0.52" not in x + y
    assert "Read from quoted.csv: system from Model; corpus from Dataset" in rest
    quoted.write_text("team,CIDEr\nu,0.41\n")
    with pytest.raises(InputError, match=r"columns are: team, CIDEr. .* --system-column"):
        run(text, "--published", quoted)
    assert "u (quoted)" in run(text, "--published", quoted, "--system-column", "team")


def test_a_column_flag_needs_its_file(tmp_path):
    with pytest.raises(InputError, match="--seed-column describes the file of --from-csv"):
        tables.report(["--root", str(tmp_path), "--seed-column", "rep"])
