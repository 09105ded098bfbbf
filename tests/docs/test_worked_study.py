"""The worked study's corpus script, and its committed tables."""

import runpy

import pytest

from aac.common.files import write_csv
from aac.reports import tables
from tests.support import PROJECT, read_csv

STUDY = PROJECT / "reports" / "esc10"
SOUNDS = "dog barks,rain falls,waves roll,baby cries,clock ticks,man sneezes,helicopter flies"
SOUNDS = [*SOUNDS.split(","), "chainsaw runs", "rooster crows", "fire crackles"]


def test_each_clip_gets_five_captions_of_its_class_and_none_is_in_two_splits(tmp_path):
    for number, sound in enumerate(SOUNDS, start=1):
        (folder := tmp_path / "esc" / f"{number:03} - {sound}").mkdir(parents=True)
        for fold in range(1, 6):
            (folder / f"{fold}-{number}-A.ogg").write_text(sound)
    texts = [f"A {sound} {'x' * n}." for sound in SOUNDS for n in range(1, 31)]
    texts.append("A dog barks as rain falls")
    write_csv(tmp_path / "t.csv", ["audiocap_id", "caption"], enumerate(texts))
    build = runpy.run_path(STUDY / "build_corpus.py")["build"]
    build(tmp_path / "esc", [tmp_path / "t.csv"], tmp_path / "out")
    seen = []
    for split, folds in {"development": "123", "validation": "4", "evaluation": "5"}.items():
        rows = read_csv(tmp_path / "out" / f"clotho_captions_{split}.csv")
        assert len(rows) == 10 * len(folds)
        for name, *captions in (row.values() for row in rows):
            sound = (tmp_path / "out" / split / name).read_text()
            assert name[0] in folds and all(text.startswith(f"a {sound} x") for text in captions)
            seen += captions
    assert len(set(seen)) == len(seen) == 250
    with pytest.raises(SystemExit, match="exists already"):
        build(tmp_path / "esc", [tmp_path / "t.csv"], tmp_path / "out")


@pytest.mark.parametrize("name", ["encoder", "fusion", "proxy_loss", "self_critical"])
def test_a_committed_table_follows_from_its_runs(name, tmp_path, monkeypatch):
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    flags = ["--metrics", "bleu_4", "meteor", "cider_d", "spice", "spider", "--out", str(tmp_path)]
    tables.report(["--from-csv", str(STUDY / name / "runs.csv"), *flags])
    for file in ("scores.md", "scores.tex", "baseline.md"):
        assert (tmp_path / "tables" / file).read_bytes() == (STUDY / name / file).read_bytes()
