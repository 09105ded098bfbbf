"""A report overwrites and deletes only what a report wrote and nobody has edited."""

import pytest

from aac.reports import folder as folder_module
from tests.reports.made_up import report
from tests.support import read_csv

OWN = ("tables.tex", "report.md", "summary.csv", "search.csv", "figure-lambda.pdf")


@pytest.fixture
def write(tmp_path, capsys):
    """Report two configurations that differ by `gap` into `paper/`, and return what is printed."""

    def run(gap, names=("a", "b")):
        lines = [
            f"{name},{seed},{0.3 + seed / 100 + gap * place}"
            for place, name in enumerate(names)
            for seed in range(3)
        ]
        (tmp_path / "results.csv").write_text("\n".join(["config,seed,cider", *lines]))
        return report(capsys, "--from-csv", tmp_path / "results.csv", "--out", tmp_path / "paper")

    (tmp_path / "paper").mkdir()
    return run


def test_the_users_files_stay_and_those_in_the_way_are_named(write, tmp_path):
    paper = tmp_path / "paper"
    for name in OWN:
        (paper / name).write_text(f"my {name}")
    for gap in (0.1, 0.2):
        printed = write(gap)
        assert [(paper / name).read_text() for name in OWN] == [f"my {name}" for name in OWN]
        assert all(f"{paper / name} is your own file" in printed for name in OWN[:3])
        assert float(read_csv(paper / "summary.new.csv")[1]["mean"]) == pytest.approx(0.31 + gap)
    assert len(list(paper.glob("*.new*"))) == 3

    for name in OWN:
        (paper / name).unlink()
    assert "your own file" not in write(0.2) and not list(paper.glob("*.new*"))


def test_an_edit_stays_and_an_outdated_figure_goes_only_if_it_is_unedited(write, tmp_path):
    paper = tmp_path / "paper"
    write(0.1, ("lambda=0", "lambda=1"))
    edited = {paper / "tables.tex": b"% mine", paper / "figure-lambda.pdf": b"% annotated"}
    for file, more in edited.items():
        file.write_bytes(file.read_bytes() + more)
    assert (paper / "figure-p-values-cider_d.pdf").exists()
    assert f"{paper / 'tables.tex'} is your own file, or has your edits" in write(0.2, ("a",))
    assert all(file.read_bytes().endswith(more) for file, more in edited.items())
    assert not (paper / "figure-p-values-cider_d.pdf").exists()
    assert len(read_csv(paper / "runs.csv")) == 3


@pytest.mark.usefixtures("no_pictures")
def test_a_link_a_folder_and_a_taken_second_name_are_all_left_alone(write, tmp_path):
    paper = tmp_path / "paper"
    (tmp_path / "elsewhere.tex").write_text("mine")
    (paper / "tables.tex").symlink_to(tmp_path / "elsewhere.tex")
    (paper / "tables.new.tex").write_text("mine too")
    (paper / "report.md").mkdir()
    assert "tables.new2.tex" in write(0.1) and (paper / "report.new.md").is_file()
    assert (paper / "tables.tex").is_symlink() and (paper / "tables.tex").read_text() == "mine"
    assert (paper / "tables.new.tex").read_text() == "mine too"


@pytest.mark.usefixtures("no_pictures")
def test_a_report_that_was_stopped_half_way_is_still_refreshed(write, tmp_path, monkeypatch):
    write(0.1)
    replace = folder_module.Path.replace

    def stop_at_the_summary(source, target):
        if target == tmp_path / "paper/summary.csv":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder_module.Path, "replace", stop_at_the_summary)
        write(0.2)
    assert "your own file" not in write(0.3)
    assert len(list((tmp_path / "paper").iterdir())) == 9


@pytest.mark.usefixtures("no_pictures")
def test_two_results_files_of_one_name_both_keep_a_report(tmp_path, capsys):
    for name in ("birds", "cars"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "results.csv").write_text(f"config,seed,cider\n{name},0,0.3")
        report(capsys, "--from-csv", tmp_path / name / "results.csv", "--root", tmp_path)
    reports = sorted(tmp_path.glob("reports/*/"))
    assert [read_csv(folder / "runs.csv")[0]["config"] for folder in reports] == ["cars", "birds"]


@pytest.mark.usefixtures("no_pictures")
def test_a_copy_of_runs_csv_does_not_make_the_users_files_a_report(write, tmp_path):
    paper = tmp_path / "paper"
    write(0.1)
    (paper / ".aac-report.json").unlink()
    for name in OWN:
        (paper / name).write_text(f"my {name}")
    write(0.2)
    assert [(paper / name).read_text() for name in OWN] == [f"my {name}" for name in OWN]


@pytest.mark.usefixtures("no_pictures")
def test_an_edited_table_file_is_kept_and_an_unedited_one_follows_the_results(write, tmp_path):
    write(0.1)
    tables = tmp_path / "paper" / "tables"
    (tables / "scores.tex").write_text("mine")
    assert "They are in scores.new.tex beside it" in write(0.2)
    assert (tables / "scores.tex").read_text() == "mine"
    assert "0.510" in (tables / "scores.new.tex").read_text()
    assert "0.510" in (tables / "scores.md").read_text()
