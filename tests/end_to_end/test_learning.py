"""The tiny size learns from audio."""

import statistics

import pytest

from aac.data.synthetic import EVENTS
from tests.end_to_end.shell import Shell
from tests.support import read_csv

pytestmark = pytest.mark.slow

SWEEP = ["python", "sweeps/grid_m_lambda.py", "--name", "study", "--gpus-per-trial", "0"]


def test_on_real_recordings_the_score_is_far_above_ignoring_the_audio(tmp_path, reference_data):
    shell = Shell(tmp_path, java=False)
    flags = ["--size", "tiny", "--set", "m=4", "--set", "lambda=0.5"]
    shell.run(*SWEEP, "--data", reference_data("esc10"), *flags)
    summary = read_csv(shell.folder / "reports" / "study" / "summary.csv")
    (cider,) = [row for row in summary if row["metric"] == "cider_d"]
    assert cider["n"] == "3" and float(cider["mean"]) >= 0.40  # one caption for all gets 0.19


def test_the_demos_captions_name_the_events_in_the_audio(tmp_path):
    shell = Shell(tmp_path, java=False)
    printed = shell.run("python", "sweeps/demo.py", *SWEEP[2:], "--seeds", "0", "1")
    assert "8 trials: 0 done, 8 to run" in printed and "Proxy loss" in printed
    shares, runs = [], read_csv(shell.folder / "reports" / "study" / "runs.csv")
    scores = [float(run["cider_d"]) for run in runs]
    assert runs[6]["preset"] == "blind" and max(scores[6:]) < min(scores[:6]) / 2
    for run in runs[:6]:
        (captions,) = (shell.folder / run["run_dir"]).rglob("captions_test.csv")
        right = [
            all((kind in row["file_name"]) == (kind in row["caption_predicted"]) for kind in EVENTS)
            for row in read_csv(captions)
        ]
        shares.append(statistics.mean(right))
    # Always naming the commonest set of events would be right for 7 of the 36 clips.
    assert min(shares) > 2 * 7 / 36 and statistics.mean(shares) > 0.6
