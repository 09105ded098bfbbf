import os

import pytest

from tests.support import PROJECT, run_aac


def test_it_writes_the_shipped_folders_and_replaces_nothing(tmp_path):
    work = tmp_path / "my work" / "inner"
    status, printed, _ = run_aac("init", work)
    assert status == 0 and f"cd '{work}'" in printed
    assert os.access(work / "cluster" / "local.sh", os.X_OK)
    edited, lost = (work / "sweeps" / name for name in ("grid_fusion.py", "grid_m_lambda.py"))
    edited.write_text("mine")
    lost.unlink()
    status, printed, _ = run_aac("init", work)
    assert status == 0 and "Wrote 1 file " in printed and "sweeps/grid_fusion.py" in printed
    assert edited.read_text() == "mine"
    assert lost.read_bytes() == (PROJECT / "sweeps" / lost.name).read_bytes()


@pytest.mark.parametrize("name", ["", "file", "file/inner"])
def test_what_cannot_be_a_folder_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("kept")
    status, _, errors = run_aac("init", name)
    assert status == 2 and "folder" in errors
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
