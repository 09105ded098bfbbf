import shutil

import pytest

from aac.config.errors import InputError
from aac.data.clotho import FOLDERS, read_clotho, table_name
from tests.support import read_csv

HEADER = "file_name,caption_1,caption_2\n"
TABLE = HEADER + 'b.wav,A café hums,"Rain, then wind"\n a.wav,A dog barks,Dogs bark\n'
CLIPS = {" a.wav": ("A dog barks", "Dogs bark"), "b.wav": ("A café hums", "Rain, then wind")}


def make(folder, table, names=CLIPS):
    for split, name in FOLDERS.items():
        (folder / name).mkdir(parents=True)
        for clip in names:
            (folder / name / clip).touch()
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
    clips = read_clotho(make(tmp_path, table)).train.clips
    assert [(clip.name, clip.captions) for clip in clips] == list(CLIPS.items())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "It is empty"),
        (HEADER, "has no clips"),
        ("name,text\nb.wav,Hum\n", "no header with file_name"),
        (TABLE + "b.wav,Hum,Hums\n", "line 4: 'b.wav' is also on line 2"),
        (TABLE + "c.wav,Hum,Hums\n", r"lacks 1 of the 3 clips .* 'c.wav' \(line 4\)"),
        (TABLE.replace('"', ""), "line 2: the row has more cells"),
        (TABLE.replace('wind"', "wind"), "line 2: a quoted cell is never closed"),
        (HEADER + "b.wav,,...\n", "line 2: the clip has no caption"),
        ("file_name,caption_1,Caption 1\n", "two columns are 'caption_1'"),
        (b"PK\x03\x04", "is a workbook"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_clotho(make(tmp_path, table))


@pytest.mark.parametrize("given", ["clohto", "clotho/development", "."])
def test_a_wrong_folder_points_to_the_corpus_near_it(tmp_path, given):
    right = make(tmp_path / "clotho", TABLE)
    with pytest.raises(InputError, match=f"Did you mean {right}"):
        read_clotho(tmp_path / given)


def test_a_missing_part_is_named(tmp_path):
    shutil.rmtree(make(tmp_path, TABLE) / "validation")
    with pytest.raises(InputError, match="it lacks validation/"):
        read_clotho(tmp_path)


def test_the_official_tables_have_the_published_counts(tmp_path, reference_data):
    for split, name in FOLDERS.items():
        table = shutil.copy(reference_data("clotho") / table_name(split), tmp_path)
        (tmp_path / name).mkdir()
        for row in read_csv(tmp_path / table):
            (tmp_path / name / row["file_name"]).touch()
    corpus = read_clotho(tmp_path)
    assert [len(split.clips) for split in corpus.splits] == [3839, 1045, 1045]
    assert {len(captions) for split in corpus.splits for captions in split.captions} == {5}
    assert " Ambience Birds.wav" in [clip.name for clip in corpus.train.clips]
    assert not corpus.synthetic
