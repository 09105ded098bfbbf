"""One report for several test sets, in which each is a block with statistics of its own."""

import io
import shutil
import sys
from dataclasses import replace

import pytest
from scipy import stats

import aac
from aac.common.errors import InputError
from aac.reports.analysis import Options
from aac.reports.csv_files import FILES
from aac.reports.publish import prepare_report, print_text
from aac.reports.sources.results.reader import Choices, read_results
from aac.reports.sources.runs import read_blocks
from tests.reports.made_up import SCORES, cost_table, report, row, stored_plan, sweep_of, texts
from tests.support import read_csv

pytestmark = pytest.mark.usefixtures("no_pictures")

A, B, C = SCORES.values()
D, E, F = [0.61, 0.63, 0.66], [0.70, 0.71, 0.74], [0.91, 0.92, 0.95]
TWO = {"a x": {"a": A}, "a y": {"a": B}, "a z": {"a": C}, "b x": {"b": D}, "b y": {"b": E}}
#: The best row on `b` is of the corpus `a`, and no row validates on `c`.
CROSSED = TWO | {"a x": {"a": A, "c": D}, "a z": {"a": C, "b": F, "c": E}}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    stored_plan(root, TWO, "two")
    stored_plan(root, CROSSED, "crossed")
    stored_plan(root, {name: TWO[name] for name in ("a x", "a y")}, "on-a")
    stored_plan(root, {name: TWO[name] for name in ("b x", "b y")}, "on-b")
    return root


@pytest.fixture
def run(root, tmp_path, capsys):
    return lambda *flags: report(capsys, *flags, "--root", root, "--out", tmp_path / "out")


@pytest.fixture
def against(tmp_path):
    def read(file="baseline.csv"):
        rows = read_csv(tmp_path / "out" / file)
        return [(r["test_set"], r["a"], r["b"], float(r["p_adjusted"])) for r in rows]

    return read


def p(a, b, times=1):
    return pytest.approx(times * stats.ttest_ind(a, b).pvalue)


def main_rows(printed):
    """The first table, with single spaces and without its rules."""
    table = printed.split("\n\n")[3].splitlines()[2:]
    return [" ".join(line.split()) for line in table if "±" in line[2:] or "(quoted)" in line]


def test_each_block_has_its_own_baseline_family_and_choice(run, against, tmp_path):
    printed = run("two")
    assert main_rows(printed) == [
        "a preset=x (baseline) 3 0.297 ± 0.006",
        "preset=y 3 0.311 ± 0.007",
        "preset=z † 3 0.403 ± 0.003*",
        "b preset=x (baseline) 3 0.633 ± 0.025",
        "preset=y † 3 0.717 ± 0.021*",
    ]
    x, y, z = (f"corpus=a,preset={name}" for name in "xyz")
    # Holm doubles the smaller of two p-values, and leaves a lone one as it is.
    on_b = ("b", "corpus=b,preset=y", "corpus=b,preset=x", p(D, E))
    assert against() == [("a", y, x, p(A, B)), ("a", z, x, p(A, C, 2)), on_b]
    assert against("ttest.csv") == [
        ("a", x, y, p(A, B)),
        ("a", x, z, p(A, C, 3)),
        ("a", y, z, p(B, C, 2)),
        ("b", on_b[2], on_b[1], p(D, E)),
    ]
    assert [r["test_set"] for r in read_csv(tmp_path / "out/summary.csv")] == list("aaabb")
    assert "b: CIDEr-D against the baseline" in printed and "by corpus" not in printed
    latex = (tmp_path / "out/tables.tex").read_text()
    labels = [part.partition("}")[0] for part in latex.split("\\label{tab:two-")[1:]]
    assert (
        labels
        == "scores baseline-a p-values-cider-d-a baseline-b p-values-cider-d-b efficiency".split()
    )


def test_a_row_of_another_corpus_is_tested_and_never_chosen(run, against):
    printed = run("crossed", "--baseline", "preset=x")
    assert main_rows(printed)[3:] == [
        "c corpus=a,preset=x (baseline) 3 0.633 ± 0.025",
        "corpus=a,preset=z 3 0.717 ± 0.021*",
        "b corpus=a,preset=z 3 0.927 ± 0.021*",
        "corpus=b,preset=x (baseline) 3 0.633 ± 0.025",
        "corpus=b,preset=y † 3 0.717 ± 0.021*",
    ]
    assert [each[3] for each in against()[2:]] == [p(D, E), p(D, F, 2), p(D, E)]
    assert [line for line in printed.splitlines() if "† has" in line] == [
        "a: † has the best mean CIDEr-D on validation.",
        "b: † has the best mean CIDEr-D on validation among the 2 that validate on this corpus.",
    ]
    assert "c: All rows belong to another corpus (a)" in printed
    assert "c: No row here is preset=x, which --baseline names" in printed


def test_baseline_changes_each_block_that_has_the_row(run, against):
    run("two", "--baseline", "preset=y")
    assert {each[2] for each in against()} == {"corpus=a,preset=y", "corpus=b,preset=y"}
    run("two", "--baseline", "corpus=b,preset=y")
    assert {each[2] for each in against()} == {"corpus=a,preset=x", "corpus=b,preset=y"}
    with pytest.raises(InputError, match="no configuration 'preset=w'"):
        run("two", "--baseline", "preset=w")


def test_where_keeps_each_family_and_leaves_out_a_block_without_a_row(run, against):
    printed = run("two", "--where", "preset=z")
    assert against() == [("a", "corpus=a,preset=z", "corpus=a,preset=x", p(A, C, 2))]
    assert "a: Test scores" in printed and "no row there has preset=z: b." in printed
    run("crossed", "--where", "corpus=b")
    assert {each[0] for each in against()} == {"b"}
    run("crossed", "--where", "test_set=a,c")
    assert {each[0] for each in against()} == {"a", "c"}
    run("on-a", "on-b", "--together", "--where", "corpus=b")
    assert against() == [("b", "on-b: preset=y", "on-b: preset=x", p(D, E))]


@pytest.mark.parametrize(
    "flags",
    [["crossed"], ["on-a"], ["on-a", "crossed", "--together"], ["two", "--where", "corpus=b"]],
)
def test_runs_csv_gives_the_same_report(run, tmp_path, capsys, flags):
    run(*flags)
    report(capsys, "--from-csv", tmp_path / "out/runs.csv", "--out", tmp_path / "again")
    for name in (*FILES, "report.md", "tables.tex"):
        assert (tmp_path / "again" / name).read_text() == (tmp_path / "out" / name).read_text()


def test_test_set_comes_after_the_released_columns_also_for_one_corpus(run, tmp_path):
    run("on-a")
    for name in FILES:
        first = read_csv(tmp_path / "out" / name)[0]
        assert [*first.items()][-1] == ("test_set", "a")
    released = """signature val_signature labels baseline device precision code stale trained_epochs
        chosen_epoch train_seconds stage1_seconds decode_seconds weights_bytes note about"""
    assert list(read_csv(tmp_path / "out/runs.csv")[0])[7:23] == released.split()


def test_a_released_file_may_have_a_metric_called_test_set(tmp_path):
    about = '{"name": "s", "setup": "corpus a, size tiny", "known_corpus": "", "axes": [], '
    about += '"extra_metrics": ["test_set"], "notes": [], "published": []}'
    cell = about.replace('"', '""')
    (tmp_path / "r.csv").write_text(f'config,seed,test_set,about\nx,0,0.5,"{cell}"\nx,1,0.7,\n')
    ((block,),) = read_results(tmp_path / "r.csv", Choices()).parts.values()
    assert block.test_set == "a" and block.rows[1].test == {"test_set_metric": 0.7}


def test_together_groups_sweeps_by_their_clips_and_not_by_name(root, run, against):
    on_a = read_blocks(root, stored_plan(root, {"a x": {"a": A}}, "one"))[0].clips
    stored_plan(root, {"copy x": {"copy": B}}, "renamed", clips=on_a)
    stored_plan(root, {"a v": {"a": D}, "a w": {"a": E}}, "namesake", clips="other clips")
    printed = run("one", "namesake", "renamed", "--together")
    assert against() == [
        ("a (one)", "renamed: preset=x", "one: preset=x", p(A, B)),
        ("a (namesake)", "namesake: preset=w", "namesake: preset=v", p(D, E)),
    ]
    assert main_rows(printed)[2] == "a (namesake) preset=v (baseline) 3 0.633 ± 0.025"


def test_a_published_row_stands_only_under_its_own_corpus(run, tmp_path):
    file = tmp_path / "quoted.csv"
    file.write_text("system,corpus,cider\nu,b,0.68\nv,elsewhere,0.41\n")
    printed = run("two", "--published", file)
    assert [(n, text) for n, text in enumerate(main_rows(printed)) if "quoted" in text] == [
        (5, "u on b (quoted) – 0.68")
    ]
    assert "left out: v on elsewhere." in printed
    file.write_text("system,cider\nu,0.68\n")
    with pytest.raises(InputError, match="u could be of a and b"):
        run("two", "--published", file)


def test_a_block_without_its_about_cell_takes_no_quoted_rows_from_another(run, tmp_path):
    (tmp_path / "quoted.csv").write_text("system,corpus,cider\nu,a,0.68\n")
    run("two", "--published", tmp_path / "quoted.csv")
    lines = (tmp_path / "out/runs.csv").read_text().splitlines()
    (tmp_path / "cut.csv").write_text("\n".join(lines[:10] + lines[13:]))
    (blocks,) = read_results(tmp_path / "cut.csv", Choices()).parts.values()
    assert [len(block.published) for block in blocks] == [1, 0]


def test_blocks_share_their_columns_and_a_blocks_own_label_is_in_the_title():
    def block(name, **changes):
        rows = [row("x", seed, 0.25 + seed, **changes) for seed in (0, 1)]
        return replace(sweep_of({}, rows), test_set=name, is_block=True)

    other = block("A", labels=["synthetic data", "tiny size"], test={"bleu_1": 0.5})
    found = prepare_report([block("a"), other], Options())
    first, second = (part.table for part in found.main)
    assert first.header == second.header == ["configuration", "n", "BLEU-1", "CIDEr-D"]
    assert (texts(first)[0][2], texts(second)[0][3]) == ("n/a", "n/a")
    assert first.for_paper().title.endswith("(synthetic data, tiny size in all rows of A)")
    assert [each.suffix for each in found.documents] == ["-a", "-a-2"]


def test_the_memory_of_all_blocks_counts_together(monkeypatch):
    # The 4,950 pairs of a block need 112 bytes each, and 27 of them stay while the next is tested.
    monkeypatch.setattr("aac.reports.memory._SURELY_FITS", 0)
    monkeypatch.setattr("aac.reports.memory.free_memory", lambda: 4950 * 125)
    block = replace(sweep_of({f"c{n}": [0.5] for n in range(100)}), test_set="a", is_block=True)
    prepare_report([block], Options())
    with pytest.raises(InputError, match="study on a has 100 configurations"):
        prepare_report([block, replace(block, test_set="b")], Options())


def test_the_python_api_covers_every_block(root):
    runs = aac.results("crossed", root)
    means = runs.groupby(["test_set", "config"])["cider_d"].mean()
    assert len(runs) == 3 * 8 and means["b", "corpus=a,preset=z"] == pytest.approx(2.78 / 3)
    assert runs[runs["baseline"]].groupby("test_set").size().to_dict() == dict.fromkeys("abc", 3)
    curves = aac.learning_curves(runs[runs["test_set"] == "c"])
    assert len(curves) == 2 * 3 * 3 and len(aac.learning_curves(runs)) == 5 * 3 * 3
    assert set(aac.results(runs[runs["test_set"] == "c"])["test_set"]) == {"c"}


def test_the_cost_table_counts_each_parent_once(tmp_path, capsys):
    # Every training takes 30 s. By seed they are b, b → a, b → c, b → c → a, and b is a row too.
    chains = {"b x": {"b": A, "a": A}, "b → a": {"a": B}, "b → c → a": {"a": C}}
    blocks = read_blocks(tmp_path, stored_plan(tmp_path, chains))
    report(capsys, "--root", tmp_path)
    (again,) = read_results(tmp_path / "reports/study/runs.csv", Choices()).parts.values()
    shutil.rmtree(tmp_path / "runs")
    for source in (blocks, again):
        table = cost_table(*prepare_report(source, Options()).analyses)
        column = table.header.index("parents")
        assert [cells[column] for cells in texts(table)] == ["–", "30.0 s", "60.0 s"]
        assert "The 12 finished trainings took 6.0 min in all." in table.notes


def test_a_chains_name_prints_where_there_is_no_arrow(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="latin-1"))
    print_text("b → a+c 1 ± 2 †")
    assert stream.buffer.getvalue() == b"b > a+c 1 \xb1 2 ?\n"
