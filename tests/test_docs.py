import re
import runpy
import subprocess
import sys

import pytest

from aac.reports import tables
from aac.sweep import flags
from tests.support import PROJECT, run_aac

DOCS = PROJECT / "docs"


def text(path):
    return path.read_text(encoding="utf-8")


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(DOCS / "generate_settings.py"))
    assert text(DOCS / "settings.md") == generator["page"](), "run docs/generate_settings.py"


@pytest.mark.parametrize(("module", "pages"), [(flags, "sweeps search"), (tables, "results")])
def test_every_flag_is_documented(module, pages):
    known = set(re.findall(r"--[a-z-]+", module.make_parser().format_usage()))
    written = "".join(text(DOCS / f"{page}.md") for page in pages.split())
    assert known and known <= set(re.findall(r"--[a-z-]+", written))


@pytest.mark.parametrize(
    ("command", "pages"),
    [
        ("score", "scores"),
        ("fetch", "scores corpora"),
        ("caption", "captioning"),
        ("data check", "corpora"),
        ("status", "faults"),
        ("clean", "faults"),
    ],
)
def test_every_flag_of_a_command_is_documented(command, pages):
    known = set(re.findall(r"--[a-z-]+", run_aac(*command.split(), "--help")[1])) - {"--help"}
    written = "".join(text(DOCS / f"{page}.md") for page in pages.split())
    assert known and known <= set(re.findall(r"--[a-z-]+", written))


def test_the_example_of_scoring_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", text(DOCS / "scores.md"), re.DOTALL)
    exec(code, {})
    assert "clips:2" in capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [PROJECT / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", text(page)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_example_sweep_and_aac_toml_plan_together(tmp_path, corpus_folder):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", text(DOCS / "sweeps.md"), re.DOTALL)[::-1])
    (tmp_path / "study.py").write_text(blocks["python"], encoding="utf-8")
    (tmp_path / "aac.toml").write_text(blocks["toml"], encoding="utf-8")
    command = [sys.executable, "study.py", "--dry-run", "--size", "tiny", "--gpus-per-trial", "0"]
    done = subprocess.run(
        [*command, "--data", corpus_folder], cwd=tmp_path, capture_output=True, text=True
    )
    # Two depths × (the baseline and two M) × five seeds.
    assert done.stdout.endswith("30 trials: 0 done, 30 to run\n"), done.stderr


def test_the_example_search_plans(tmp_path, corpus_folder):
    (code,) = re.findall(r"```python\n(.*?)```", text(DOCS / "search.md"), re.DOTALL)
    (tmp_path / "study.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "study.py", "--dry-run", "--size", "tiny", "--data", corpus_folder]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    # Thirty proposals, and three seeds each of three finalists and the baseline.
    assert done.stdout.endswith("42 trials: 0 done, 42 to run\n"), done.stderr
