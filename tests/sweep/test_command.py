"""A sweep file as a command, up to the point where it would start Ray."""

import subprocess
import sys

import pytest

from aac import Sweep
from aac.config.flags import parse_flags
from aac.planning.resources import Node
from tests.support import PROJECT


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("aac.planning.resources.this_machine", lambda: Node(2, 0))
    monkeypatch.setattr("aac.execution.ray.cluster.Cluster._start", None)

    def command(*flags):
        with pytest.raises(SystemExit) as stop:
            Sweep(grid={"m": [2, 4], "lambda": [0, 1]}).main([str(flag) for flag in flags])
        return stop.value.code, *capsys.readouterr()

    return command


def test_a_dry_run_says_what_and_where_and_writes_nothing(run, tmp_path):
    status, out, _ = run("--dry-run")
    lines = out.splitlines()
    assert (status, lines[-1]) == (0, "9 trials: 0 done, 9 to run")
    assert [line.split()[:2] for line in lines[1:5]] == [
        ["corpus", "synthetic"],
        ["size", "tiny"],
        ["root", str(tmp_path)],
        ["devices", "2"],
    ]
    assert not list(tmp_path.iterdir())


def test_a_missing_database_driver_is_named_before_any_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://127.0.0.1:1/mlflow")
    status, out, _ = run("--dry-run")
    assert status == 0 and "pip install 'psycopg[binary]'" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set lamda=1", "Did you mean 'lambda'?"),
        ("--set pooling=meen", "Did you mean 'mean'?"),
        ("--set m=6", "nearest valid choice is m=5"),
        ("--set m=1", "nearest valid choice is m=2"),
        ("--set m", "is not KEY=V"),
        ("--set m=2 --set m=3", "m=A,B once"),
        ("--data nowhere", "nowhere does not exist"),
        ("--data=", "--data is empty"),
        ("--size tinny", "Did you mean 'tiny'?"),
        ("--size paper", "zenodo.org/records/3987831"),
        ("--size paper", "--set encoder.weights=scratch"),
        ("--set encoder.weights=gone.pth", "there is no file"),
        (f"--set encoder.weights={PROJECT / 'LICENSE'}", "is not a checkpoint or state dict"),
        ("--gpus-per-trial 1", "nearest valid choice is --gpus-per-trial 0"),
        ("--cpus-per-trial 3", "nearest valid choice is --cpus-per-trial 2"),
        ("--seeds 1 1", "each seed once"),
        ("--redo trian", "Did you mean 'train'?"),
        ("--force trian", "Did you mean 'train'?"),
        ("--screen --force train", "takes only decode or score"),
        ("--data birds --data cars", "birds does not exist"),
        ("--seeds 0 1 --seeds 1", "each seed once"),
        ("--dryrun", "Did you mean --dry-run?"),
        ("--name ../up", "nearest valid choice is 'up'"),
        (f"--root {PROJECT / 'LICENSE'}", "is a file"),
        ("--root runtime_resources/working_dir_files/_ray_pkg_1", "which Ray deletes"),
    ],
)
def test_bad_input_is_one_message_before_any_work(run, tmp_path, corpus_folder, flags, message):
    usual = {"--data": corpus_folder, "--size": "tiny"}
    others = [word for flag, value in usual.items() if flag not in flags for word in (flag, value)]
    status, _, err = run(*others, *flags.split())
    assert status == 2 and message in err and len(err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_cluster_that_is_not_there_is_an_error(run, corpus_folder, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:0")
    status, _, err = run("--data", corpus_folder, "--size", "tiny")
    assert status == 2 and "No Ray head answers" in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_win_over_the_environment_which_wins_over_aac_toml(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    settings = "data = 'clotho'\nroot = 'a'\nseeds = [4, 5]\ngpus-per-trial = 0.5\n"
    settings += "[set]\nm = [2, 3]\ntrain.epochs = 7\n"
    (tmp_path / "aac.toml").write_text(settings, encoding=encoding, newline="\r\n")
    flags = parse_flags(["--set", "m=5"])
    assert (flags.data[0].path, flags.root, flags.size) == (
        tmp_path / "clotho",
        tmp_path / "a",
        "paper",
    )
    assert (flags.seeds, flags.gpus_per_trial) == ([4, 5], 0.5)
    assert flags.set == {"stage1.m": ["5"], "train.epochs": [7]}
    monkeypatch.setenv("AAC_ROOT", "b")
    assert (parse_flags([]).root.name, parse_flags(["--root", "c"]).root.name) == ("b", "c")
    monkeypatch.setenv("AAC_TOML", "")
    assert (parse_flags([]).data, parse_flags([]).seeds) == ((), [0, 1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dta = 'x'", "Did you mean 'data'?"),
        ("data = /x", "not valid TOML"),
        ("root = 3", "quotes"),
        ("skip_bad = true\nskip-bad = false", "skip-bad twice"),
    ],
)
def test_a_faulty_aac_toml_is_refused(run, tmp_path, text, message):
    (tmp_path / "aac.toml").write_text(text)
    status, _, err = run("--dry-run")
    assert status == 2 and message in err


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def test_a_mistake_in_the_sweep_file_itself_gets_no_traceback(tmp_path):
    file = tmp_path / "study.py"
    file.write_text(
        "from aac import Experiment, Sweep\nSweep(base=Experiment(fusion='duel')).main()"
    )
    done = python(file)
    assert done.returncode == 2 and done.stderr.startswith(f"error: {file}, line 2: fusion=duel")
    assert "Traceback" not in done.stderr


def test_planning_and_reporting_load_no_torch_ray_or_mlflow(corpus_folder):
    sweep = PROJECT / "sweeps" / "grid_fusion.py"
    dry_run = [sweep, "--dry-run", "--data", corpus_folder, "--size", "tiny"]
    assert "GPU memory (estimate)" in python(*dry_run).stdout  # each model is measured once
    for command in (dry_run, ["-m", "aac.reports.tables", "--help"]):
        done = python("-X", "importtime", *command)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "aac.store.steps" in imported
        assert not imported & {"torch", "ray", "mlflow"}
    assert " pandas\n" not in python("-X", "importtime", sweep, "--help").stderr
