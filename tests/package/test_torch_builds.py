"""The table of torch's builds, and `make install`. No test here reaches a package index."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from aac.common.nvidia import Card, Machine, read_machine
from aac.common.torch_builds import CUDA_BUILDS, DEFAULT, PAIR, best_build, has_kernels, remedy
from tests import fake_nvidia as gpus
from tests.support import PROJECT


def test_the_table_agrees_with_torchs_own_and_with_the_constraints_and_the_manual():
    import torch

    manual = (PROJECT / "docs/gpus.md").read_text()
    for build in CUDA_BUILDS:
        codes = torch.cuda.PYTORCH_RELEASES_CODE_CC[f"{build.name[2:-1]}.{build.name[-1]}"]
        assert set(build.archs) == {f"sm_{code}" for code in codes["x86_64"]}
        assert f"| `{build.name}` | {build.driver} or later |" in manual
    pins = (PROJECT / "constraints.txt").read_text().split()
    assert all(f"{name}=={version}" in pins for name, version in PAIR.items())


def test_binary_compatibility_is_as_torch_states_it():
    import torch

    known = torch.cuda.DEVICE_REQUIREMENT.keys() - {101, 110}  # one card under two numbers
    for code in known:
        for card in known:
            expected = card in torch.cuda.DEVICE_REQUIREMENT[code]
            assert has_kernels([f"sm_{code}"], Card("", card)) == expected, (code, card)


@pytest.mark.parametrize(
    ("arch", "served"),
    [("compute_90", [90, 100, 103, 120]), ("compute_90a", [90]), ("sm_100f", [100, 103])],
)
def test_ptx_serves_later_cards_unless_it_is_tied_to_one(arch, served):
    assert [c for c in (89, 90, 100, 103, 120) if has_kernels([arch], Card("", c))] == served


@pytest.mark.parametrize(
    ("driver", "cards", "expected"),
    [
        ("580.65.06", [gpus.T4, gpus.RTX_4090, gpus.RTX_5090], "cu130"),
        ("580.65.06", [gpus.A100, gpus.V100], "cu126"),
        ("580.65.06", [gpus.P100, gpus.GTX_1080], "cu126"),
        ("575.57.08", [gpus.A100], "cu126"),
        ("525.60.13", [gpus.RTX_4090], "cu126"),
        ("570.86.10", [gpus.RTX_5090], None),
        ("580.65.06", [gpus.V100, gpus.RTX_5090], None),
        ("470.256.02", [gpus.V100], None),
    ],
)
def test_the_build_for_a_machine(tmp_path, monkeypatch, driver, cards, expected):
    monkeypatch.setenv("PATH", gpus.fake_nvidia_smi(tmp_path, driver, *cards))
    machine = read_machine()
    assert (machine.driver, len(machine.cards)) == (int(driver[:3]), len(cards))
    assert getattr(best_build(machine), "name", None) == expected


def test_where_no_build_runs_the_remedy_is_a_driver_or_other_cards():
    old = remedy(Machine(515, (Card("V100", 70),)))
    assert "apt-get install nvidia-driver-580`" in old and "torch==2.14.1+cu126" in old
    assert "nvidia-driver-580-open" in remedy(Machine(570, (Card("RTX 5090", 120),)))
    assert "No build of torch 2.14.1 supports K80" in remedy(Machine(470, (Card("K80", 37),)))


#: Notes its arguments, and makes the pinned packages look installed.
RECORDING_PIP = """
import pathlib, shutil, sys
site = pathlib.Path(__file__).parent
if "install" in sys.argv:
    print(*sys.argv[1:], file=open(pathlib.Path(sys.prefix, "calls"), "a"))
for name, _, version in (word.partition("==") for word in sys.argv if "==" in word):
    (folder := site / f"{name}.dist-info").mkdir(exist_ok=True)
    (folder / "METADATA").write_text(f"Name: {name}\\nVersion: {version}\\n")
"""
OTHERS = "install --quiet --constraint constraints.txt --editable .[dev]"


@pytest.fixture
def make(tmp_path):
    """Runs `make install` on a machine, for an empty environment. Returns what pip was asked."""
    if not shutil.which("make"):
        pytest.skip("needs make")
    folder = tmp_path / "an env"
    venv.create(folder, symlinks=True)
    (next(folder.glob("lib/*/site-packages")) / "pip.py").write_text(RECORDING_PIP)

    def run(*variables, on=(), status=0):
        gpus.fake_nvidia_smi(tmp_path, *on) if on else gpus.failing_nvidia_smi(tmp_path, "")
        (folder / "calls").write_text("")
        done = subprocess.run(
            ["make", "install", f"VENV={folder}", *variables],
            cwd=PROJECT,
            env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        run.printed = done.stdout + done.stderr
        assert done.returncode == status, run.printed
        return (folder / "calls").read_text().splitlines()

    return run


def pair_then_others(build):
    pair = "--quiet install --force-reinstall torch==2.14.1{0} torchaudio==2.11.1{0}"
    index = f" --index-url https://download.pytorch.org/whl/{build}"
    return [pair.format("") if build == "cu130" else pair.format(f"+{build}") + index, OTHERS]


def test_make_follows_the_gpus_and_a_login_node_undoes_nothing(make):
    assert make() == pair_then_others("cu130")
    assert make(on=("580.65.06", gpus.A100)) == []
    assert make(on=("580.65.06", gpus.A100, gpus.V100)) == pair_then_others("cu126")
    assert make() == make(on=("580.65.06", gpus.A100)) == []
    assert make(on=("470.256.02", gpus.V100)) == [] and "nvidia-driver-580" in make.printed


@pytest.mark.parametrize(("version", "replaced"), [("2.11.0", True), ("2.14.1", False)])
def test_a_build_of_ones_own_stays_only_at_the_pinned_version(make, tmp_path, version, replaced):
    (folder := next(tmp_path.glob("an env/lib/*/site-packages")) / "torch.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: torch\nVersion: {version}+cu128\n")
    assert make(on=("570.86.15", gpus.A100)) == (
        pair_then_others("cu126") if replaced else [OTHERS]
    )


def test_a_build_that_was_named_stays_until_another_is(make):
    volta = ("535.183.01", gpus.V100)
    assert make("TORCH=cpu", on=volta) == pair_then_others("cpu")
    assert make(on=volta) == []
    assert make("TORCH=cu130", on=volta) == pair_then_others("cu130")
    assert make(on=volta) == [] and "make install TORCH=cu126" in make.printed
    assert make("TORCH=auto", on=volta) == pair_then_others("cu126")
    assert make("TORCH=cu118", status=2) == [] and "not one of cu130, cu126, cpu" in make.printed


def publish(index, name, version, needs="", library=""):
    (index / name).mkdir(parents=True)
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(wheel := index / name / f"{stem}-py3-none-any.whl", "w") as archive:
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        about += f"Requires-Dist: {needs}\n" if needs else ""
        archive.writestr(f"{stem}.dist-info/METADATA", about)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
        archive.writestr(library or f"{name}.txt", stem)
    (index / name / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')


@pytest.mark.slow
def test_the_real_pip_goes_there_and_back_between_two_builds(tmp_path):
    for build, suffix in ((DEFAULT, ""), ("cu126", "+cu126")):
        cudnn = f"cudnn-{build[:-1]}"
        publish(tmp_path / build, cudnn, "9", library="libcudnn.txt")  # one file name, as in life
        publish(tmp_path / build, "torch", PAIR["torch"] + suffix, needs=cudnn)
        publish(tmp_path / build, "torchaudio", PAIR["torchaudio"] + suffix, needs="torch")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": (tmp_path / DEFAULT).as_uri()}
    variables |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1", "PATH": ""}

    def install(build):
        command = [tmp_path / "env/bin/python", "-m", "scripts.install_torch", build]
        command += [tmp_path.as_uri(), tmp_path / "env/stamp"]
        status = subprocess.run(command, cwd=PROJECT, env=variables).returncode
        return status, *(file.read_text() for file in sorted(site.glob("*.txt")))

    default = ("cudnn_cu13-9", "torch-2.14.1", "torchaudio-2.11.1")
    assert install("cu130") == (0, *default)
    assert install("cu126") == (0, "cudnn_cu12-9", "torch-2.14.1+cu126", "torchaudio-2.11.1+cu126")
    assert install("cu130") == (0, *default)
    assert install("cpu") == (2, *default)  # not on this index, and nothing is lost
