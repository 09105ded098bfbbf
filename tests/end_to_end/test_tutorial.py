"""The tutorial's files and commands, as they are printed."""

import re
import shutil
import subprocess
from statistics import fmean

import pytest

from aac.common.files import write_csv
from tests.end_to_end.shell import Shell
from tests.reports.ieee import needs_ieee
from tests.support import PROJECT, read_csv

pytestmark = pytest.mark.slow

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "docs/tutorial.md").read_text("utf-8"), re.S)


def test_it_goes_from_a_folder_of_audio_to_a_table_in_a_paper(tmp_path, corpus):
    needs_ieee()
    shell, files = Shell(tmp_path, java=False), dict(BLOCKS)
    (audio := shell.folder / "my-audio").mkdir()
    rows = []
    for split in corpus.splits:
        for clip in split.clips:
            shutil.copy(clip.path, audio)
            rows += [(clip.path.name, caption, split.name) for caption in clip.captions]
    write_csv(audio / "captions.csv", files["csv"].splitlines()[0].split(","), rows)
    (shell.folder / "study.py").write_text(files["python"])
    (shell.folder / "paper.tex").write_text(files["latex"])

    printed = shell.run("bash", "-ec", "".join(code for kind, code in BLOCKS if kind == "sh"))
    assert "9 trials: 0 done, 9 to run" in printed and "Validation CIDEr-D chose" in printed
    read = ["pdftotext", "-layout", "paper.pdf", "-"]
    paper = " ".join(subprocess.check_output(read, cwd=shell.folder).decode().split())
    runs = read_csv(shell.folder / "reports/study/runs.csv")
    for fusion, name in {"high": "Baseline", "fused": "Ours (one decoder)", "dual": "Ours"}.items():
        mean = 100 * fmean(float(run["bleu_1"]) for run in runs if run["fusion"] == fusion)
        assert f"{name} {mean:.1f}" in paper.replace(" †", "")
    assert "3 random seeds" in paper
