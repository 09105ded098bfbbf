"""What the package says of itself."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from importlib import metadata

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import aac
from tests.support import PROJECT, run_aac

PROJECT_TABLE = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
NEEDED = list(map(Requirement, PROJECT_TABLE["dependencies"]))
FOR_DEVELOPMENT = list(map(Requirement, PROJECT_TABLE["optional-dependencies"]["dev"]))
FOR_LORA = list(map(Requirement, PROJECT_TABLE["optional-dependencies"]["lora"]))
#: Declared, and used without an import: jars, programs, and a plug-in of pytest.
JARS, PROGRAMS = {"pycocoevalcap"}, {"import-linter", "mypy", "pytest-xdist", "ruff"}
#: `transformers` makes AST's features with the first, and rounds them differently without it.
#: pandas reads `.xlsx` files with the other.
INDIRECT = {"torchaudio", "openpyxl"}


def names(requirements):
    return {canonicalize_name(each.name) for each in requirements}


def imported(*folders):
    """For each module that is not Python's or the project's, the distributions that give it."""
    modules = set()
    for path in (path for folder in folders for path in (PROJECT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "aac", "benchmarks", "tests"}
    giving = metadata.packages_distributions()
    return {name: set(map(canonicalize_name, giving.get(name, ()))) for name in modules}


@pytest.mark.parametrize(
    ("folders", "declared", "also", "unimported"),
    [
        (("aac", "sweeps"), NEEDED + FOR_LORA, [], JARS | INDIRECT),
        (("tests", "benchmarks", "docs"), FOR_DEVELOPMENT, NEEDED, PROGRAMS | {"peft"}),
    ],
    ids=["package", "development"],
)
def test_each_import_is_declared_and_nothing_declared_is_unused(
    folders, declared, also, unimported
):
    found = imported(*folders)
    assert [name for name, giving in found.items() if not giving & names(declared + also)] == []
    assert names(declared) - set().union(*found.values()) == unimported


def test_the_tested_versions_lie_in_the_ranges():
    pins = re.findall(r"^(\S+)==(\S+)", (PROJECT / "constraints.txt").read_text(), re.MULTILINE)
    pinned = {canonicalize_name(name): version for name, version in pins}
    for each in NEEDED + FOR_DEVELOPMENT:
        assert pinned[canonicalize_name(each.name)] in each.specifier, each


def test_the_version_is_the_same_everywhere():
    assert run_aac("--version")[:2] == (0, f"aac-sweep {aac.__version__}\n")
    assert citation()["version"] == aac.__version__
    assert f"aac_sweep-{aac.__version__}-" in (PROJECT / "docs" / "installing.md").read_text()


def citation():
    return yaml.safe_load((PROJECT / "CITATION.cff").read_text(encoding="utf-8"))


def test_every_paper_that_the_source_names_is_credited():
    source = "".join(path.read_text(encoding="utf-8") for path in (PROJECT / "aac").rglob("*.py"))
    credited = {paper.get("url", "").rpartition("/")[2] for paper in citation()["references"]}
    named = set(re.findall(r"arXiv (\d+\.\d+)", source))
    assert named and named <= credited


def test_the_official_splits_hashes_are_where_they_are_read_and_packaged():
    from aac.data.layouts.official import MARKS

    table = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]
    package = ".".join(MARKS.parent.relative_to(PROJECT).parts)
    assert MARKS.is_file() and MARKS.name in table["package-data"][package]


def test_no_two_classes_have_the_same_name():
    trees = (ast.parse(path.read_bytes()) for path in (PROJECT / "aac").rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


WITHOUT = """import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in %r else find(name, *rest)
"""


def light_requirements():
    lines = (PROJECT / "requirements-light.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_the_light_install_has_the_packages_own_ranges():
    assert set(light_requirements()) < set(NEEDED)


def test_the_light_install_scores_and_reports_and_says_what_a_sweep_needs(tmp_path):
    absent = names(NEEDED + FOR_LORA) - names(light_requirements())
    modules = [
        m
        for m, giving in metadata.packages_distributions().items()
        if set(map(canonicalize_name, giving)) & absent
    ]
    (tmp_path / "sitecustomize.py").write_text(WITHOUT % modules)
    (tmp_path / "r.csv").write_text("config,seed,cider\na,0,0.1\na,1,0.2\nb,0,0.3\nb,1,0.5")
    (tmp_path / "ours.csv").write_text("file_name,caption\na,a dog barks\nb,it rains")
    (tmp_path / "theirs.csv").write_text("file_name,caption\na,a dog barks twice\nb,rain falls")

    def python(*words):
        environment = {"PYTHONPATH": f"{tmp_path}:{PROJECT}", "PATH": "", "HOME": str(tmp_path)}
        command = [sys.executable, *map(str, words)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert "0.400 ± 0.141" in python("-m", "aac.reports.tables", "--from-csv", "r.csv").stdout
    assert "cider_d" in python("-m", "aac", "score", "ours.csv", "theirs.csv").stdout
    refused = python(PROJECT / "sweeps" / "grid_fusion.py")
    assert refused.returncode == 2 and "The light install only scores" in refused.stderr
