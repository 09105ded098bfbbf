"""Made-up corpora in the forms in which WavCaps, MACS, MusicCaps and AudioCaps v2 are published."""

import json

import pytest
import yaml

from aac.common.errors import InputError
from aac.data.io.columns import ReadOptions
from aac.data.loading import read_corpus
from tests.data.folders import counts, put_sounds, put_table, put_wavcaps, wav


def captions(corpus):
    return {clip.name: clip.captions for split in corpus.splits for clip in split.clips}


@pytest.fixture
def wavcaps(tmp_path):
    sources = {
        "AudioSet_SL/as": [f"Yabcdefghij{n}.wav" for n in range(4)],
        "FreeSound/fsd": ["11", "12", "13"],
        "SoundBible/sb": ["11", "12"],
        "BBC_Sound_Effects/bbc": ["07001"],
    }
    for table, ids in sources.items():
        source = table.partition("/")[0]
        rows = [
            {"id": name, "file_name": "as uploaded.wav", "description": "Recorded by me at home"}
            | {"caption": f"{source} {name[:2]}.", "audio": "wav_path", "duration": 0.002}
            for name in ids
        ]
        path = tmp_path / "json_files" / f"{table}_final.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"num_captions_per_audio": 1, "data": rows}))
        if source != "BBC_Sound_Effects":
            names = [f"{source}/{name.removesuffix('.wav')}.flac" for name in ids]
            put_sounds(tmp_path / "Audio", names)
    return tmp_path


def test_wavcaps_sources_may_use_the_same_ids(wavcaps):
    corpus = read_corpus(wavcaps)
    clips = {clip.name: clip for split in corpus.splits for clip in split.clips}
    assert (corpus.layout, counts(corpus)) == ("wavcaps", [5, 2, 2])
    for source in ("FreeSound", "SoundBible"):
        assert clips[f"{source}/11"].captions == (f"{source} 11.",)
        assert clips[f"{source}/11"].path == wavcaps / "Audio" / source / "11.flac"
    assert clips["FreeSound/11"].sources == ("freesound_id:11",)
    assert clips["AudioSet_SL/Yabcdefghij0"].sources == ("youtube_id:abcdefghij0",)
    assert "WavCaps is read without BBC_Sound_Effects, whose audio is not there." in corpus.notes


def test_a_folder_above_wavcaps_does_not_decide_a_files_source(tmp_path):
    folder = put_wavcaps(tmp_path / "freesound_study", FreeSound="12345", SoundBible="16")
    (folder / "FreeSound" / "1.flac").unlink()
    corpus = read_corpus(folder)
    assert [(each.file, each.kind) for each in corpus.left_out] == [("FreeSound/1", "missing")]


def test_a_clip_beyond_the_length_limit_is_left_out_and_counted(wavcaps):
    (wavcaps / "Audio" / "FreeSound" / "13.flac").write_bytes(wav(bytes(2 * 601 * 100), rate=100))
    with pytest.raises(InputError, match="--max-seconds S leaves out"):
        read_corpus(wavcaps)
    corpus = read_corpus(wavcaps, options=ReadOptions(max_seconds=30))
    assert [(each.file, each.kind) for each in corpus.left_out] == [("FreeSound/13", "too long")]
    assert sum(counts(corpus)) == 8


def test_macs_keeps_a_location_in_one_split(tmp_path):
    names = [f"park-lyon-{place}-{part}-a.wav" for place in range(5) for part in (100, 101)]
    notes = [
        {"annotator_id": 7, "sentence": "no", "tags": ["birds_singing"]},
        {"annotator_id": 8, "sentence": "birds sing: loudly", "tags": []},
    ]
    files = [{"filename": name, "annotations": [*map(dict, notes)]} for name in names]
    (tmp_path / "MACS.yaml").write_text(yaml.safe_dump({"files": files}))
    put_table(tmp_path / "MACS_competence.csv", ["annotator_id", "competence"], [7, 0.5])
    put_sounds(tmp_path / "audio", names)
    corpus = read_corpus(tmp_path)
    assert corpus.layout == "macs"
    assert captions(corpus) == dict.fromkeys(names, ("no", "birds sing: loudly"))
    places = [{clip.name.split("-")[2] for clip in split.clips} for split in corpus.splits]
    assert sum(map(len, places)) == 5


@pytest.mark.parametrize("file", ["{}.wav", "[{}]-[30-40].wav", "Y{}_30_40.flac"])
def test_musiccaps_is_tested_on_the_clips_that_it_marks(tmp_path, file):
    ids = [f"-bcdefghij{n}" for n in range(9)]
    put_table(
        tmp_path / "musiccaps-public.csv",
        "ytid start_s end_s aspect_list caption is_balanced_subset is_audioset_eval".split(),
        *([v, 30, 40, "['pop', 'sad']", "A song.", n % 2 == 0, n < 3] for n, v in enumerate(ids)),
    )
    put_sounds(tmp_path / "audio", map(file.format, ids[:-1]))
    corpus = read_corpus(tmp_path)
    assert (corpus.layout, counts(corpus)) == ("musiccaps", [3, 2, 3])
    assert [clip.name for clip in corpus.test.clips] == ids[:3]
    assert [each.kind for each in corpus.left_out] == ["missing"]


def test_audiocaps_captions_with_an_unquoted_line_break_are_joined(tmp_path):
    header = "audiocap_id,youtube_id,start_time,caption\n"
    rows = {
        "train": "1,aaaaaaaaaaa,0,A man speaks\nand a dog barks\n2,bbbbbbbbbbb,30,Rain\n",
        "val": "3,ccccccccccc,0,Wind\n",
        "test": "4,ddddddddddd,0,Bells\n",
    }
    for split, text in rows.items():
        (tmp_path / f"{split}.csv").write_text(header + text)
    put_sounds(tmp_path / "audio", [f"{letter * 11}.wav" for letter in "abcd"])
    corpus = read_corpus(tmp_path)
    assert corpus.train.captions == [("A man speaks and a dog barks",), ("Rain",)]
    assert any("train.csv" in note and note.endswith("joined to it: 3.") for note in corpus.notes)
