import json
import random
import shutil

import pytest

from aac.config.errors import InputError
from aac.data import loading
from aac.data.loading import read_corpus
from tests.data.folders import content, counts, put_sounds, put_table

CLIPS = {
    "train": {"a, b.wav": ("Ein Hund", "Собака лает"), "c.wav": ("雨", "雨の音")},
    "val": {"d.wav": ("D", "E")},
    "test": {"é.wav": ("F", "G")},
}
WIDE = [[name, *texts, split] for split in CLIPS for name, texts in CLIPS[split].items()]
LONG = [[name, text, split] for name, *texts, split in WIDE for text in texts][::-1]
CALLED = {"train": "Development", "val": "valid", "test": " EVAL"}


@pytest.fixture
def folder(tmp_path):
    put_sounds(tmp_path / "mine" / "audio", [row[0] for row in WIDE])
    put_table(tmp_path / "mine" / "credits.csv", ["file", "author"], ["c.wav", "someone"])
    (tmp_path / "mine" / "README.txt").write_text("Each file has two captions.")
    return tmp_path / "mine"


def lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))


FORMS = {
    "wide": lambda at: put_table(
        at / "t.csv", ["file_name", "caption_1", "caption_2", "split"], *WIDE
    ),
    "long": lambda at: put_table(at / "t.tsv", ["File", "Caption", "Split"], *LONG, delimiter="\t"),
    "other words": lambda at: put_table(
        at / "meta" / "t.csv",
        ["id", "audio", "text", "subset"],
        *([n, *r[:2], CALLED[r[2]]] for n, r in enumerate(LONG)),
    ),
    "json lines": lambda at: lines(
        at / "t.jsonl", ({"file": n, "caption": c, "split": s} for n, c, s in LONG)
    ),
    "json lists": lambda at: lines(
        at / "t.jsonl", ({"path": n, "captions": c, "split": s} for n, *c, s in WIDE)
    ),
    "a table each": lambda at: [
        put_table(
            at / f"my_{split}.csv", ["file", "caption"], *(r[:2] for r in LONG if r[2] == split)
        )
        for split in CLIPS
    ],
}


@pytest.mark.parametrize("write", FORMS.values(), ids=FORMS)
def test_every_form_is_the_same_corpus(folder, write):
    write(folder)
    corpus = read_corpus(folder)
    assert (corpus.name, corpus.layout, content(corpus), corpus.notes) == ("mine", "own", CLIPS, ())


@pytest.mark.parametrize(
    "start", ["audio/", "./audio/", "audio\\", "{}/audio/", "D:\\old\\audio\\"]
)
def test_paths_are_read_from_where_the_table_is(folder, start):
    rows = [[start.format(folder) + name, *rest] for name, *rest in LONG]
    table = put_table(folder / "t.csv", ["path", "caption", "split"], *rows)
    put_sounds(folder / "other", ["d.wav"])
    assert content(read_corpus(table))["val"] == {"audio/d.wav": ("D", "E")}
    (folder / "audio" / "c.wav").rename(folder / "other" / "c.wav")
    with pytest.raises(InputError, match=r"c\.wav': no such file"):
        read_corpus(table)


def test_without_a_split_column_clips_are_drawn_whatever_the_rows_order(tmp_path):
    rows = [[f"{number}.wav", text] for number in range(40) for text in ("a", "b")]
    put_sounds(tmp_path, [row[0] for row in rows])
    corpus = read_corpus(put_table(tmp_path / "t.csv", ["file", "caption"], *rows))
    assert counts(corpus) == [32, 4, 4] and "4 of its 40" in corpus.notes[0]
    # The four names whose SHA-256 of "0:NAME" is lowest, by sha256sum and sort.
    assert set(content(corpus)["test"]) == {"24.wav", "20.wav", "31.wav", "11.wav"}
    random.Random(0).shuffle(rows)
    put_table(tmp_path / "t.csv", ["file", "caption"], *rows)
    assert read_corpus(tmp_path).digest == corpus.digest
    corpus.test.clips[0].path.unlink()
    fewer = read_corpus(tmp_path, skip_bad=True)
    assert (fewer.train, fewer.val) == (corpus.train, corpus.val)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*LONG, ["c.wav", "x", "trian"]], "line 10: 'trian' is not a split"),
        ([*LONG, ["c.wav", "x", ""]], "line 10: '' is not a split"),
        ([*LONG, ["c.wav", "x", "dev"]], "has the splits dev, test, train, val"),
        ([*LONG, ["c.flac", "x", "train"]], "can only be the same file"),
        ([*LONG, ["c.wav", "x " * 1001, "train"]], "line 10: a caption is over 2,000"),
        ([[*row[:2], ""] for row in LONG], "4 clips are too few"),
    ],
)
def test_what_is_unclear_is_refused(folder, rows, message):
    put_table(folder / "t.csv", ["file", "caption", "split"], *rows)
    with pytest.raises(InputError, match=message):
        read_corpus(folder)


def test_of_two_tables_one_is_named(folder):
    FORMS["wide"](folder), FORMS["long"](folder)
    with pytest.raises(InputError, match=r"t\.csv, t\.tsv"):
        read_corpus(folder)
    assert content(read_corpus(folder / "t.tsv")) == CLIPS


def test_a_sound_is_read_once_and_again_when_it_changes(folder, tmp_path, monkeypatch):
    FORMS["wide"](folder)
    read, inspect = [], loading._inspect
    monkeypatch.setattr(loading, "_inspect", lambda path: read.append(path.name) or inspect(path))
    first = read_corpus(folder).digest
    assert read_corpus(folder).digest == first and len(read) == 4
    shutil.copy2(folder / "audio" / "c.wav", folder / "audio" / "d.wav")
    changed = read_corpus(folder)
    assert read[4:] == ["d.wav"] and changed.digest != first
    assert "train/c.wav = val/d.wav" in changed.notes[0]
    assert read_corpus(folder.rename(tmp_path / "moved")).digest == changed.digest
