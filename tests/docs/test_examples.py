"""Every command and every piece of Python in the manual, on a small corpus in Clotho's place."""

import re
import shlex
import shutil
import subprocess
import sys
from itertools import dropwhile

import pytest
import soundfile

import aac
from aac.cli.main import make_parsers
from aac.metrics.meteor import Meteor
from aac.reports import tables
from tests.support import MANUAL, PROJECT, documented_plugins, quick_plan, run_aac, run_in_process

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_java")]

#: What other tests run whole, by the start of the command.
ELSEWHERE = {
    "cluster/local.sh": "end_to_end/test_user_commands.py",
    "mlflow ui": "end_to_end/test_user_commands.py",
    "make demo": "end_to_end/test_learning.py",
    "make bench": "benchmarks/test_baseline.py",
    "make gpu-check": "benchmarks/test_gpu_check_command.py",
    "pip wheel": "package/test_wheel.py",
    "pip install dist/": "package/test_wheel.py",
    "pip install git+": "package/test_wheel.py",
    "pip install -r": "package/test_metadata.py",
    "pip install --no-deps": "package/test_metadata.py",
    "python reports/esc10/build_corpus.py": "docs/test_worked_study.py",
    "pytest -m gpu": "test_imports.py",
}
#: What sets a machine up, runs these tests, or needs a program that the project does not bring.
NOT_RUN = ("sudo ", "source ", "export ", "cd ", "make install", "make test", "docker ", "kubectl ")
NOT_RUN += ("openssl ", "pip install optuna-dashboard", "optuna-dashboard ")

#: Their blocks build on each other, so api/test_manual.py and end_to_end/ run each page whole.
WHOLE_PAGES = ("api.md", "own-idea.md", "tutorial.md")

SWEEPS = ["grid_m_lambda", "grid_full", "grid_fusion", "lhdff_table1"]
NAMED = ["first-try"]


def blocks(language):
    texts = [page.read_text(encoding="utf-8") for page in MANUAL if page.name not in WHOLE_PAGES]
    return [code for text in texts for code in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


def commands():
    lines = [line for code in blocks("sh") for line in code.replace("\\\n", "").splitlines()]
    return list(dict.fromkeys(" ".join(line.partition(" #")[0].split()) for line in lines if line))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, corpus):
    """A user's folder, with the finished sweeps and the files that the manual speaks of."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("sweeps", "benchmarks", "reports/esc10"):
        shutil.copytree(PROJECT / name, folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        for name in [*(f"{sweep}-clotho-paper" for sweep in SWEEPS), *NAMED]:
            plan = quick_plan(folder, corpus, {"encoder": ["cnn10", "cnn14"]}, name=name)
            for trial in plan.trials:
                run_in_process(trial.job, Meteor())
            plan.manifest.save(folder)
    shutil.copytree(plan.trials[0].training.step.folder, folder / "runs" / "train" / "KEY")
    clip = corpus.test.clips[0]
    shutil.copytree(clip.path.parent, folder / "recordings")
    soundfile.write(folder / "one_more.mp3", *soundfile.read(clip.path))
    shutil.copy(clip.path.parents[1] / "clotho_captions_evaluation.csv", folder)
    shutil.copy(
        plan.trials[0].job.decoding.step.folder / "captions_test.csv", folder / "predictions.csv"
    )
    (results,) = [table for table in blocks("csv") if table.startswith("config")]
    (folder / "results.csv").write_text(results)
    exported = ["Name,State,encoder,lr,seed,trainer.seed,test/cider"] + [
        f"run-{n},finished,cnn{10 + 4 * (n % 2)},0.001,{n // 2},{n // 2},0.3{n}" for n in range(6)
    ]
    (folder / "wandb_export.csv").write_text("\n".join(exported) + "\n")
    assert run_aac("sync", "--root", folder)[0] == 0
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(prepared, tmp_path / "user"))
    return copy


def python(*words):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_plans(*words):
    """The shipped sweeps are run whole in end_to_end/. This shows that these flags fit them."""
    small = ["--size", "tiny", "--gpus-per-trial", "0"]
    small += ["--set", "encoder=cnn10"] * ("encoder" in words[0])  # no download
    assert re.search(
        r"\d+ trials: \d+ done, \d+ to run(; .*)?\n$", python(*words, *small, "--dry-run")
    )


@pytest.mark.parametrize("command", [c for c in commands() if not c.startswith(NOT_RUN)])
def test_a_command(command, folder, corpus_folder, corpus, second_corpus_folder):
    for start, tests in ELSEWHERE.items():
        if command.startswith(start):
            assert (PROJECT / "tests" / tests).exists()
            return
    places = dict.fromkeys(
        ["/data/clotho", "~/clotho", "/shared/clotho", "ESC10"], str(corpus_folder)
    )
    places |= dict.fromkeys(["/scratch/aac", "/shared/study"], str(folder))
    for home in ("/data", "~"):
        places[f"clotho={home}/clotho"] = f"clotho={corpus_folder}"
        places[f"audiocaps={home}/audiocaps"] = f"audiocaps={second_corpus_folder}"
    places["http://127.0.0.1:5000"] = "sqlite:///mlflow.db"
    words = [places.get(word, word) for word in shlex.split(command)]
    words = list(dropwhile(lambda word: "=" in word, words))
    match words:
        case ["aac", "fetch", *_]:  # store/test_download.py runs it against a local server
            make_parsers(["fetch"])[""].parse(words[1:])
        case ["aac", "cancel", name, *_]:
            grid = {"m": [3, 4], "lambda": [0, 2]}
            quick_plan(folder, corpus, grid, name=name).manifest.save(folder)
            status, printed, errors = run_aac(*words[1:])
            assert status == 0 and printed.startswith("Cancelled"), errors
        case ["aac", *rest]:
            status, _, errors = run_aac(*rest, *["--yes"] * (rest[0] == "clean"))
            assert status == 0, errors
        case ["python", "-m", "aac.reports.tables", *rest]:
            assert tables.report(rest) == 0
        case ["python", "-m", "benchmarks.effects", *_]:
            assert_plans(*words[1:])
        case ["python", "-m", module, *rest] if module.startswith("benchmarks"):
            usage = python("-m", module, "--help")
            assert all(word in usage for word in rest if word.startswith("--"))
        case ["python" | "sbatch" | "ray", *_]:
            assert_plans(*words[next(at for at, w in enumerate(words) if w.endswith(".py")) :])
        case _:
            pytest.fail("no test runs this command")


@pytest.mark.parametrize(
    "code",
    [code for code in blocks("python") if re.search(r"\b(Sweep|Search)\(", code)],
    ids=lambda code: re.search(r"(?:grid|space)=\s*(.{1,30})", code, re.S)[1].split("\n")[0],
)
def test_a_sweep_plans(code, folder, corpus_folder, second_corpus_folder, small_models):
    """A fragment gets the imports, the plug-ins and the last line that it leaves out."""
    plugins = documented_plugins()
    code = code.replace("openai/whisper-tiny", str(small_models / "whisper"))
    if ".main()" not in code:
        named = code if "sweep = " in code else f"sweep = {code}"
        code = f"from aac import *\n{plugins}\n{named}sweep.main()"
    (folder / "example.py").write_text(code, encoding="utf-8")
    second = ["--data", f"audiocaps={second_corpus_folder}"] if "corpus" in code else []
    assert_plans("example.py", "--data", corpus_folder, *second)


def test_the_example_of_captioning(folder, capsys):
    (code,) = [code for code in blocks("python") if "caption(" in code]
    exec(code, {})
    assert capsys.readouterr().out.count(aac.Caption.__name__ + "(") == 6


def test_the_example_of_another_systems_seeds(folder, capsys):
    (code,) = [code for code in blocks("python") if "theirs" in code]
    for seed in range(3):
        shutil.copy(folder / "predictions.csv", folder / f"seed{seed}.csv")
    exec(code, {})
    assert tables.report(["--from-csv", "both.csv"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"theirs \(baseline\) +3 ", printed) and re.search(
        r"encoder=cnn14 +2 ", printed
    )
