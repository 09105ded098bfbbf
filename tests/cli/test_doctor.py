import re
from collections import namedtuple
from importlib import metadata

import pytest

from aac.metrics import fense
from aac.metrics.spice import Spice
from tests.fake_nvidia import V100, fake_nvidia_smi, needs_no_gpu
from tests.support import run_aac


def findings(*flags):
    status, out, _ = run_aac("doctor", *flags)
    return status, {line[9:21].strip(): (line[:9].strip(), line[21:]) for line in out.splitlines()}


def test_each_missing_dependency_comes_with_its_remedy(no_java, tmp_path, monkeypatch):
    import torch

    monkeypatch.delenv("CXX", raising=False)
    usage = namedtuple("usage", "free")
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage(2**30))
    status, found = findings("--root", tmp_path / "new")
    assert status == 0 and not (tmp_path / "new").exists()
    assert found["torch"][0] == "ok" and torch.__version__.partition("+")[0] in found["torch"][1]
    # With no PATH there is no nvidia-smi, which sweeps count GPUs with.
    assert found["GPU"][0] == ("broken" if torch.cuda.is_available() else "lacking")
    assert re.search("fp32|bf16", found["CPU"][1])
    for topic, remedy in [
        ("Java", "apt install"),
        ("compiler", "apt-get install g++"),
        ("FENSE", "aac fetch fense"),
        ("cnn14", "aac fetch cnn14"),
        ("root disk", "--root"),
    ]:
        assert found[topic][0] == "lacking" and remedy in found[topic][1]


@needs_no_gpu
def test_a_gpu_that_torch_cannot_use_is_broken(no_java, tmp_path, monkeypatch):
    monkeypatch.setattr("aac.cli.doctor._probe", lambda: {"gpus": 0, "cpu": "fp32"})
    monkeypatch.setenv("PATH", fake_nvidia_smi(tmp_path, "535.183.01", V100))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    status, found = findings()
    state, text = found["GPU"]
    assert (status, state) == (1, "broken")
    assert "needs driver 580 or later, and the driver is 535" in text
    assert "no kernels for Tesla V100-SXM2-16GB (compute capability 7.0), only sm_75" in text
    assert "torch==2.14.1+cu126 torchaudio==2.11.1+cu126" in text


@pytest.fixture
def without_the_slow_checks(monkeypatch):
    monkeypatch.setattr("aac.cli.doctor._torch", list)
    # In METEOR's place, this stores the test caption in the user's cache.
    monkeypatch.setattr("aac.cli.doctor.Meteor", Spice)


def test_spice_is_tried_out_even_if_its_caption_is_stored(
    stand_in_corenlp, without_the_slow_checks
):
    assert findings()[1]["SPICE"][0] == "ok"
    assert stand_in_corenlp.read_text().splitlines() == ["a dog barks"] * 2


def test_fenses_models_must_give_the_published_scores(
    made_up_fense, no_java, without_the_slow_checks, monkeypatch
):
    assert findings()[1]["FENSE"][0] == "ok"
    monkeypatch.setitem(fense.PUBLISHED_SIMILARITIES, "a dog", (("a dog",), 0.99))
    status, found = findings()
    assert (status, found["FENSE"][0]) == (1, "broken")
    assert "gives 1.0000 for 'a dog', where FENSE's model gives 0.9900" in found["FENSE"][1]


def test_what_is_broken_is_named(no_java, tmp_path, monkeypatch):
    (tmp_path / "torchaudio.py").write_text("raise OSError('libcudart.so.13: cannot open')")
    (tmp_path / "Cnn10_mAP=0.380.pth").write_text("a web page")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    status, found = findings()
    assert (status, found["torch"][0], found["cnn10"][0]) == (1, "broken", "broken")
    assert re.search("torchaudio does not import .*libcudart.*pip install", found["torch"][1])


def test_the_light_install_lacks_torch_and_is_not_broken(no_java, monkeypatch):
    def not_installed(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr("aac.cli.doctor.metadata.version", not_installed)
    status, found = findings()
    assert (status, found["torch"][0]) == (0, "lacking") and "--no-deps" in found["torch"][1]
