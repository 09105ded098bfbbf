import json

import pytest

from tests.data.folders import put_sounds, put_table, wav
from tests.support import run_aac


@pytest.fixture
def folder(tmp_path):
    splits = {"train": "abcd", "val": "ef", "test": "gh"}
    rows = [
        [f"{name}.wav", "A dog barks", f"the {name} dog", s] for s in splits for name in splits[s]
    ]
    put_table(tmp_path / "t.csv", ["file", "caption_1", "caption_2", "split"], *rows)
    put_sounds(tmp_path, [row[0] for row in rows])
    for name in "ag":
        (tmp_path / f"{name}.wav").write_bytes(wav(bytes(2 * 360), rate=1))
    return tmp_path


def test_a_whole_corpus(folder):
    status, out, errors = run_aac("data", "check", folder, "--json")
    facts = json.loads(out)
    assert (status, errors, facts["left_out"], facts["largest_m"]) == (0, "", [], 2)
    # Three files of 16 samples at 8 kHz, and one of six minutes.
    hours = pytest.approx(0.1 + 3 * 0.002 / 3600)
    assert facts["splits"]["train"] == {"clips": 4, "hours": hours, "captions": 8}
    assert facts["vocabulary"] == len("a b c d dog barks the".split())
    assert [[c["file"] for c in group] for group in facts["identical_audio"]] == [
        ["a.wav", "g.wav"]
    ]


def test_everything_is_printed_before_a_damaged_file_gives_status_2(folder):
    (folder / "b.wav").write_bytes(b"")
    (folder / "c.wav").write_bytes(wav(bytes(8000), length=16_000))
    (folder / "e.wav").write_text("<html>")
    (folder / "h.wav").unlink()
    status, out, errors = run_aac("data", "check", folder)
    assert status == 2 and "4 of the clips" in errors and "--skip-bad" in errors
    for line in (
        "damaged: train 'b.wav': it is empty",
        "damaged: train 'c.wav': it is cut off; 0.50 s",
        "damaged: val 'e.wav': it cannot be decoded",
        "missing: test 'h.wav': no such file (t.csv, line 9)",
        "identical: train 'a.wav', test 'g.wav'",
    ):
        assert line in out
    status, out, _ = run_aac("data", "check", folder, "--json")
    assert status == 2 and [split["clips"] for split in json.loads(out)["splits"].values()] == [
        2,
        1,
        1,
    ]


@pytest.mark.parametrize("path", ["~nobody-at-all/data", "x" * 300])
def test_an_impossible_path_is_one_message(path):
    status, _, errors = run_aac("data", "check", path)
    assert (status, errors.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    ("name", "clips", "seconds"), [("captioned", [1, 11, 12], 544), ("esc10", [240, 80, 80], 2000)]
)
def test_real_recordings(reference_data, name, clips, seconds):
    status, out, _ = run_aac("data", "check", reference_data(name), "--json")
    splits = json.loads(out)["splits"].values()
    assert status == 0 and [split["clips"] for split in splits] == clips
    assert 3600 * sum(split["hours"] for split in splits) == pytest.approx(seconds, abs=1)
