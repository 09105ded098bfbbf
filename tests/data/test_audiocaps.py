import shutil

import pytest

from aac.common.errors import InputError
from aac.data.loading import read_corpus
from tests.data.folders import content, counts, put_sounds, put_table, wav
from tests.support import read_csv

HEADER = ["audiocap_id", "youtube_id", "start_time", "caption"]
ROWS = {
    "train": [
        [1, "-abcdefghij", 30, "A dog"],
        [2, "Yabcdefghij", 0, "Rain"],
        [3, "abcdefghij_", 7, "Hum"],
    ],
    "val": [[5, "val4567890a", 10, "B"], [6, "val4567890b", 10, "C"], [4, "val4567890a", 10, "A"]],
    "test": [[7, "test567890a", 10, "D"], [8, "test567890b", 10, "E"]],
}
EXPECTED = {
    "train": {"-abcdefghij": ("A dog",), "Yabcdefghij": ("Rain",), "abcdefghij_": ("Hum",)},
    "val": {"val4567890a": ("A", "B"), "val4567890b": ("C",)},
    "test": {"test567890a": ("D",), "test567890b": ("E",)},
}


def make(folder, form="{split}/{1}.wav", tables="."):
    for split, rows in ROWS.items():
        put_table(folder / tables / f"{split}.csv", HEADER, *rows)
        for row in rows:
            path = folder / form.format(*row, split=split)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wav(f"{row[1]}.".encode()))
    return folder


@pytest.mark.parametrize(
    ("form", "tables"),
    [
        ("audio/Y{1}.wav", "."),
        ("{1}_{2}.wav", "."),
        ("waveforms/{split}/Y{1}_{2}.000_99.000.wav", "dataset2.0"),
        ("{split}/{1}_{2}000_99000.WAV", "."),
        ("{split}/{0}.wav", "."),
        ("AUDIOCAPS/audio_32000Hz/{split}/{1}_{2}.flac", "AUDIOCAPS/csv_files_v1"),
    ],
)
def test_every_naming_is_the_same_corpus(tmp_path, form, tables):
    put_table(
        make(tmp_path / "a", form, tables) / tables / "train_fixed.csv", HEADER, ROWS["train"][0]
    )
    corpus = read_corpus(tmp_path / "a")
    assert (corpus.layout, content(corpus), corpus.notes) == ("audiocaps", EXPECTED, ())
    assert corpus.digest == read_corpus(make(tmp_path / "b")).digest


def test_of_two_versions_one_is_named(tmp_path):
    for version in ("csv_files_v1", "csv_files_v2"):
        make(tmp_path, "audio/{split}/{1}_{2}.flac", version)
    with pytest.raises(InputError, match="Name the folder of the corpus that you want"):
        read_corpus(tmp_path)
    assert content(read_corpus(tmp_path / "csv_files_v2")) == EXPECTED


def test_two_copies_of_the_sound_are_never_mixed(tmp_path):
    for rate in (16000, 32000):
        make(tmp_path, f"audio_{rate}Hz/{{1}}.wav")
    with pytest.raises(InputError, match="could be any of audio_16000Hz/"):
        read_corpus(tmp_path)


def test_a_missing_video_is_counted_listed_and_part_of_the_identity(tmp_path):
    whole = read_corpus(make(tmp_path, "{1}_{2}.wav"))
    (tmp_path / "-abcdefghij_30.wav").rename(tmp_path / "-abcdefghij_40.wav")  # another part
    put_sounds(tmp_path / "other", ["1.wav"])  # its audiocap_id, by chance
    corpus = read_corpus(tmp_path)
    assert [(c.split, c.file, c.kind) for c in corpus.left_out] == [
        ("train", "-abcdefghij", "missing")
    ]
    assert "missing (1 train)" in corpus.notes[0] and corpus.digest != whole.digest


def test_a_lost_table_and_ids_that_a_spreadsheet_spoilt_are_refused(tmp_path):
    train = make(tmp_path, "{0}.wav") / "train.csv"
    (tmp_path / "test.csv").unlink()
    with pytest.raises(InputError, match="no table for the test split"):
        read_corpus(tmp_path)
    train.write_text(train.read_text().replace("-abcdefghij", "#NAME?"))
    with pytest.raises(InputError, match="line 2: the id is #NAME"):
        read_corpus(tmp_path)


def test_where_most_are_missing_the_names_looked_for_are_shown(tmp_path):
    with pytest.raises(
        InputError, match=r"lacks 7 of the 7 .* Y-abcdefghij, .* folder has clip-1\.wav"
    ):
        read_corpus(make(tmp_path, "clip-{0}.wav"), skip_bad=True)


@pytest.mark.slow
def test_the_official_tables_have_the_published_counts(tmp_path, reference_data):
    for split in ROWS:
        table = shutil.copy(reference_data("audiocaps") / f"{split}.csv", tmp_path)
        put_sounds(
            tmp_path / split, {f"Y{row['youtube_id']}.wav" for row in read_csv(tmp_path / table)}
        )
    corpus = read_corpus(tmp_path)
    assert counts(corpus) == [49_838, 495, 975] and not corpus.notes
    assert [sum(map(len, split.captions)) for split in corpus.splits] == [49_838, 2475, 4875]
    assert all(c.path.stem == f"Y{c.name}" for split in corpus.splits for c in split.clips)
