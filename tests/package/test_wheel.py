"""The package as pip installs it, outside the checkout. The dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.end_to_end.shell import Shell
from tests.support import PROJECT, QUICK_FLAGS, read_csv

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]

SOURCES = "pyproject.toml setup.py MANIFEST.in README.md LICENSE CITATION.cff .rayignore"
SOURCES += " NOTICE.md"
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in ("aac", "sweeps", "cluster"):
        shutil.copytree(PROJECT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCES.split():
        shutil.copy(PROJECT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "all", cwd=folder)
    return folder


def installed(folder, what):
    """A new environment's `site-packages`."""
    venv.create(folder, symlinks=True)
    run(*PIP, "--python", folder / "bin" / "python", "install", "--no-deps", what, cwd=folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in found}


def test_a_wheel_and_a_git_url_install_the_same_whole_package_which_runs_a_sweep(
    clone, tmp_path, corpus_folder
):
    expected = files(clone / "aac")
    shipped = {Path(n, p): c for n in ("sweeps", "cluster") for p, c in files(clone / n).items()}
    shipped[Path(".rayignore")] = (clone / ".rayignore").read_bytes()
    expected |= {"shipped" / path: content for path, content in shipped.items()}
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", "dist", clone, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").iterdir()
    for name, what in (("git", f"git+file://{clone}"), ("wheel", wheel)):
        assert files(installed(tmp_path / name, what) / "aac") == expected
    assert Path("py.typed") in expected

    shell = Shell(tmp_path, java=False)
    shell.environment.pop("PYTHONPATH", None)
    shell.environment["PATH"] = f"{tmp_path / 'wheel' / 'bin'}:{shell.environment['PATH']}"
    shell.run("aac", "init", "work")
    shell.folder /= "work"
    assert files(shell.folder) == shipped and os.access(shell.folder / "cluster/local.sh", os.X_OK)
    assert str(tmp_path / "wheel") in shell.run("python", "-c", "import aac; print(aac.__file__)")
    flags = ["--data", corpus_folder, "--size", "tiny", "--seeds", "0", "--gpus-per-trial", "0"]
    shell.run("python", "sweeps/grid_fusion.py", *flags, "--set", "fusion=high", *QUICK_FLAGS)
    shell.run("python", "-m", "aac.reports.tables", "--out", "tables")
    assert [row["state"] for row in read_csv(shell.folder / "tables" / "runs.csv")] == ["done"]
