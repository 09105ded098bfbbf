import shutil

import pytest

from aac.common.errors import InputError
from aac.data.layouts.clotho import FOLDERS, table_name
from aac.data.loading import read_corpus
from tests.data.folders import content, counts, put_sounds, put_table
from tests.support import read_csv

HEADER = "file_name,caption_1,caption_2\n"
TABLE = HEADER + 'b.wav,A café hums,"Rain, then wind"\n a.wav,A dog barks,Dogs bark\n'
CLIPS = {" a.wav": ("A dog barks", "Dogs bark"), "b.wav": ("A café hums", "Rain, then wind")}


def make(folder, table, names=CLIPS):
    for split, name in FOLDERS.items():
        put_sounds(folder / name, names)
        (folder / table_name(split)).write_bytes(
            table.encode() if isinstance(table, str) else table
        )
    return folder


def separated(separator):
    return TABLE.replace(",", separator).replace(f"Rain{separator}", "Rain,")


SAVED = {
    "clean": TABLE,
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "byte-order mark": TABLE.encode("utf-8-sig"),
    "utf-16": TABLE.encode("utf-16"),
    "utf-16 without a mark": TABLE.encode("utf-16-le"),
    "windows-1252": TABLE.encode("cp1252"),
    "decomposed accents": TABLE.replace("é", "e\u0301"),
    "semicolons": "sep=;\n" + separated(";"),
    "tabs": separated("\t"),
    "spaces after commas": separated(", "),
    "title and blank rows": "My captions,,\n\n" + TABLE.replace("\n", "\n,,\n"),
    "header case": TABLE.replace(HEADER, '"File Name",Caption 1,CAPTION2\n'),
    "repeated header": TABLE + HEADER,
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(TABLE.splitlines())),
    "trailing separators": TABLE.replace("\n", ",,\n"),
    "trimmed name": TABLE.replace(" a.wav", "a.wav"),
    "line break in a cell": TABLE.replace(", then", ",\nthen"),
}


@pytest.mark.parametrize("table", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, table):
    clips = read_corpus(make(tmp_path, table)).train.clips
    assert [(clip.name, clip.captions) for clip in clips] == list(CLIPS.items())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "It is empty"),
        (HEADER, "has no captions"),
        ("name,words\nb.wav,Hum\n", "Its columns are: name, words. .* --caption-column"),
        (TABLE + "b.wav,Hum,Hums\n", "line 4: 'b.wav' is also on line 2"),
        (TABLE + "c.wav,Hum,Hums\n", r"'c.wav': no such file \(.*, line 4\)"),
        (TABLE.replace('"', ""), "line 2: the row has more cells"),
        (TABLE.replace('wind"', "wind"), "line 2: a quoted cell is never closed"),
        (HEADER + "b.wav,,...\n", r"it has no caption \(.*, line 2\)"),
        ("file_name,caption_1,Caption 1\nb.wav,Hum,Hums\n", "two columns are named 'caption_1'"),
        (HEADER + 'b.wav,Hum,"Hums\n a.wav,Bark,"Barks\n', "line 2: .* Check the double quotes"),
        (HEADER + 'b.wav,Hum,"Hums\n a.wav,Bark,Barks"\n', "line 2: .* Check the double quotes"),
        (b"PK\x03\x04", "is not text"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_corpus(make(tmp_path, table))


@pytest.mark.parametrize("given", ["clohto", "clotho/development"])
def test_a_wrong_folder_points_to_the_corpus_near_it(tmp_path, given):
    right = make(tmp_path / "clotho", TABLE)
    with pytest.raises(InputError, match=f"Did you mean {right}"):
        read_corpus(tmp_path / given)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("validation", "lacks 2 of the 2 clips of the val split"),
        (table_name("val"), "no table for the val split"),
        (table_name("test"), "no table for the test split"),
        (table_name("train"), "cannot be mapped to one training, one validation"),
    ],
)
def test_a_missing_part_is_named(tmp_path, lost, message):
    (make(tmp_path / "clotho", TABLE) / lost).rename(tmp_path / "gone")
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / "clotho")


@pytest.mark.parametrize(
    ("tables", "sound", "named"),
    [
        ("captions", "{}", "."),
        ("captions", "audio/{}", "captions"),
        (".", "clotho_audio_{0}/{0}", "."),
        ("CLOTHO_v2.1/clotho_csv_files", "CLOTHO_v2.1/clotho_audio_files/{}", "."),
        ("CLOTHO_v2.1/clotho_csv_files", "CLOTHO_v2.1/clotho_audio_files/{}", "CLOTHO_v2.1"),
    ],
)
def test_every_layout_is_the_same_corpus(tmp_path, tables, sound, named):
    plain, folder = make(tmp_path / "plain", TABLE), tmp_path / "deep" / "other"
    (folder / tables).mkdir(parents=True)
    for split, name in FOLDERS.items():
        shutil.copy(plain / table_name(split), folder / tables)
        shutil.copytree(plain / name, folder / sound.format(name))
        put_table(folder / tables / f"clotho_metadata_{name}.csv", ["file_name", "keywords"])
    put_sounds(folder / sound.format("test"), CLIPS)  # DCASE's, which has no captions
    put_sounds(folder / "__MACOSX" / "development", CLIPS)
    assert read_corpus(folder / named).digest == read_corpus(plain).digest


def test_two_versions_in_one_folder_are_never_mixed(tmp_path):
    for version in ("CLOTHO_v1", "CLOTHO_v2.1"):
        make(tmp_path / version, TABLE)
    with pytest.raises(InputError, match="more than one corpus: CLOTHO_v1/"):
        read_corpus(tmp_path)


def test_a_clip_is_not_taken_from_another_split_that_has_its_name(tmp_path):
    (make(tmp_path, TABLE) / "evaluation" / "b.wav").unlink()
    corpus = read_corpus(tmp_path, skip_bad=True)
    assert (counts(corpus), corpus.left_out[0].file) == ([2, 2, 1], "b.wav")


def test_a_missing_clip_is_not_replaced_by_one_of_nearly_its_name(tmp_path):
    corpus = read_corpus(make(tmp_path, TABLE + "B .wav,Hum,Hums\n"), skip_bad=True)
    assert content(corpus)["test"] == CLIPS and corpus.left_out[0].file == "B .wav"


def test_version_1_has_its_validation_clips_drawn_from_development(tmp_path):
    for name, count in (("development", 30), ("evaluation", 3)):
        rows = [[f"{name}{n}.wav", "a dog"] for n in range(count)]
        put_table(tmp_path / f"clotho_captions_{name}.csv", ["file_name", "caption_1"], *rows)
        put_sounds(tmp_path / name, [row[0] for row in rows])
    corpus = read_corpus(tmp_path)
    assert counts(corpus) == [27, 3, 3] and "3 of its 30 training clips" in corpus.notes[0]
    assert all(name.startswith("development") for name in content(corpus)["val"])


def test_the_official_tables_have_the_published_counts(tmp_path, reference_data):
    for split, name in FOLDERS.items():
        table = shutil.copy(reference_data("clotho") / table_name(split), tmp_path)
        put_sounds(tmp_path / name, [row["file_name"] for row in read_csv(tmp_path / table)])
    corpus = read_corpus(tmp_path)
    assert counts(corpus) == [3839, 1045, 1045] and not corpus.synthetic
    assert {len(captions) for split in corpus.splits for captions in split.captions} == {5}
    assert " Ambience Birds.wav" in content(corpus)["train"]
    (note,) = corpus.notes
    assert "more than one split" in note and "FREEZER_DOOR_OPEN_CLOSE.wav" in note
