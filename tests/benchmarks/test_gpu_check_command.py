"""`make gpu-check` as a user meets it: its file, its exit status, and what it runs without."""

import os
import re
import resource
import shutil
import subprocess
import sys
from importlib import metadata

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu_check.__main__ import main
from benchmarks.gpu_check.checks import all_checks
from benchmarks.gpu_check.redaction import Redactor
from tests.support import PROJECT


@pytest.fixture
def check(tmp_path):
    """Runs the command on pretend checks. Gives its status, its file, and each check's status."""
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))

    def run(names, *flags):
        worker = [sys.executable, "-u", "-m", "tests.benchmarks.pretend_worker", names]
        status = main(["--out", str(tmp_path / "out.txt"), *flags], worker)
        text = (tmp_path / "out.txt").read_text()
        return status, text, list(statuses(text).values())[1:]

    yield run
    resource.setrlimit(resource.RLIMIT_CORE, before)


def statuses(text):
    lines = re.findall(r"^(\w+|NOT RUN) +[\d.]+ s  (\S+)", text, re.MULTILINE)
    return {name: status for status, name in lines}


def test_it_passes_if_all_that_apply_do(check):
    status, text, found = check("passes skips")
    assert (status, found) == (0, ["passed", "skipped"])
    assert "PASSED on the GPU: 2 passed, 1 skipped" in text and "no compiler" in text
    assert f"torch {metadata.version('torch')}" in text and "nvidia-smi" in text


def test_a_run_on_the_cpu_or_of_some_checks_says_so(check):
    status, text, found = check("fails passes", "--cpu", "--only", "passes")
    assert (status, found) == (0, ["passed"])
    assert re.search(
        r"PASSED on the CPU \(--cpu\), which says nothing of a GPU.*--only passes", text
    )
    assert check("passes", "--only", "passes", "typo")[0] == 1


def test_the_other_checks_run_after_a_failure_a_crash_or_a_sticky_error(check):
    status, text, found = check("fails crashes exits poisons passes")
    assert (status, found) == (1, ["FAILED", "CRASHED", "CRASHED", "FAILED", "passed"])
    assert re.search(r"in fails\n.*the second line\nwhat a library printed", text, re.DOTALL)
    assert "signal 6" in text and "Fatal Python error: Aborted" in text


@pytest.mark.slow
def test_a_hung_check_is_stopped_with_its_stack_and_the_budget_holds(check):
    status, text, found = check("hangs passes hangs hangs hangs passes", "--minutes", "0.15")
    assert status == 1 and found[:2] == ["HUNG", "passed"] and found[-1] == "NOT RUN"
    assert re.search(r'pretend_worker.py", line \d+ in hangs', text) and "the time was up" in text
    assert not any(psutil.pid_exists(int(pid)) for pid in re.findall(r"process (\d+)", text))


def test_an_interrupted_run_leaves_a_file_that_does_not_pass(check):
    status, text, found = check("passes interrupts passes")
    assert (status, found) == (1, ["passed"]) and "INCOMPLETE on the GPU" in text


def test_the_file_names_neither_the_user_nor_a_secret(check, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "x7"))
    monkeypatch.setenv("LOGNAME", "ada-lovelace")
    monkeypatch.setenv("MY_TOKEN", "s3cr3t-value")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/scratch/ada-lovelace/lib")
    _, text, _ = check("leaks")
    assert "<home>/data <user> <host> <secret> https://<login>@example.org/?token=<secret>" in text
    assert "LD_LIBRARY_PATH=/scratch/<user>/lib" in text and '"<checkout>/tests/' in text
    assert not re.search(f"lovelace|s3cr3t|hunter22|abc123|{re.escape(str(PROJECT))}", text)


def test_a_short_user_name_garbles_no_other_word(monkeypatch, tmp_path):
    monkeypatch.setenv("LOGNAME", "al")
    monkeypatch.setenv("HOME", "/u/x7/")
    found = Redactor(tmp_path)("total al -I/u/x7/include /u/x77 /home/bo/a")
    assert found == "total <user> -I<home>/include /u/x77 <home>/a"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "notes.txt"], "not an earlier check's file"),
        (["--out", "absent/out.txt"], "cannot be written"),
        (["--minutes", "nan"], "not possible"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(flags)
    assert cause in capsys.readouterr().err and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_torch_that_does_not_import_is_the_cause(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise OSError('libcudnn.so.9: cannot open')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert main(["--out", str(tmp_path / "out.txt")]) == 1
    assert "checked: OSError: libcudnn.so.9: cannot open" in (tmp_path / "out.txt").read_text()


@pytest.mark.slow
def test_without_a_usable_gpu_it_fails_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert main(["--out", str(tmp_path / "out.txt")]) == 1
    text = (tmp_path / "out.txt").read_text()
    assert statuses(text) == {"device": "FAILED"} and "torch build:" in text
    assert re.search(r"FAILED on the GPU.*\nNothing could be checked: .*(driver|CUDA)", text)


def with_dependencies(*names):
    found, waiting = set(), [Requirement(name) for name in names]
    while waiting:
        found.add(name := canonicalize_name((wanted := waiting.pop()).name))
        for each in map(Requirement, metadata.requires(name) or ()):
            extras = ["", *wanted.extras]
            needed = not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras)
            if needed and canonicalize_name(each.name) not in found:
                waiting.append(each)
    return found


@pytest.mark.slow
def test_every_check_passes_on_the_cpu_with_torch_and_transformers_alone(tmp_path):
    """The environment links to only those, PATH is empty, and if possible there is no network."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for name in with_dependencies("torch", "transformers"):
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(installed.locate_file(top))
    offline = [shutil.which("unshare") or "false", "--net", "--map-root-user"]
    if subprocess.run([*offline, "true"], capture_output=True).returncode:
        offline = []
    # The budget is wide, since other tests share the cores.
    flags = f"CHECK=--cpu --minutes 30 --out '{tmp_path / 'out.txt'}'"
    command = [*offline, shutil.which("make"), "gpu-check", f"VENV={tmp_path / 'bare'}", flags]
    environment = {"HOME": os.environ["HOME"], "PATH": str(tmp_path / "nothing")}
    environment |= {name: value for name, value in os.environ.items() if name.startswith("OMP_")}
    done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)

    text = (tmp_path / "out.txt").read_text()
    assert done.returncode == 0, text
    expected = dict.fromkeys(["device", *all_checks()], "passed") | {"compile": "skipped"}
    assert statuses(text) == expected
    for absent in ("torchaudio", "soundfile", "soxr", "gensim", "ray", "mlflow", "pytest", "java"):
        assert f"{absent} absent" in text
    # docs/models.md: CNN10 has 4.7 M and the decoder 2.4 M. LHDFF's layers add 0.66 M.
    figures = r"7\.8 M parameters.* step \d+ ms, [\d.]+ clips/s, peak .* beam search [\d.]+ ms"
    assert re.search(f"benchmark/encoder=cnn10 +{figures}", text)
