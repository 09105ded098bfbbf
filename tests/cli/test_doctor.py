import re
from collections import namedtuple

from tests.support import run_aac


def findings(*flags):
    status, out, _ = run_aac("doctor", *flags)
    return status, {line[9:21].strip(): (line[:9].strip(), line[21:]) for line in out.splitlines()}


def test_each_lack_comes_with_its_remedy(no_java, tmp_path, monkeypatch):
    import torch

    usage = namedtuple("usage", "free")
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage(2**30))
    status, found = findings("--root", tmp_path / "new")
    assert status == 0 and not (tmp_path / "new").exists()
    assert found["torch"][0] == "ok" and torch.__version__.partition("+")[0] in found["torch"][1]
    assert (found["GPU"][0] == "ok") == torch.cuda.is_available()
    assert re.search("fp32|bf16", found["CPU"][1])
    for topic, remedy in [
        ("Java", "apt install"),
        ("cnn14", "aac fetch cnn14"),
        ("root disk", "--root"),
    ]:
        assert found[topic][0] == "lacking" and remedy in found[topic][1]


def test_what_is_broken_is_named(no_java, tmp_path, monkeypatch):
    (tmp_path / "torchaudio.py").write_text("raise OSError('libcudart.so.13: cannot open')")
    (tmp_path / "Cnn10_mAP=0.380.pth").write_text("a web page")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    status, found = findings()
    assert (status, found["torch"][0], found["cnn10"][0]) == (1, "broken", "broken")
    assert re.search("torchaudio does not import .*libcudart.*pip install", found["torch"][1])
