"""Evaluation audio in a corpus's training split, as `aac data check` and a sweep see it."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from aac import Sweep
from aac.data.io.caption_files import read_captions
from aac.data.io.entries import by_clip
from aac.data.layouts import official
from aac.data.layouts.clotho import FOLDERS, table_name
from aac.data.leakage import matching
from aac.data.loading import read_corpus
from aac.planning.resources import Node
from benchmarks.audio_copies import FORMS, Form, copy_file
from tests.data.folders import put_sounds, put_table, wav
from tests.end_to_end.shell import Shell
from tests.support import QUICK_FLAGS, read_csv, run_aac

CAPTIONS = ["a", "b", "c", "d", "e"]


def check(folder):
    status, out, errors = run_aac("data", "check", folder, "--json")
    assert status == 0, errors
    facts = json.loads(out)
    facts["sizes"] = [split["clips"] for split in facts["splits"].values()]
    facts["lost"] = {(clip["split"], clip["file"]): clip["reason"] for clip in facts["left_out"]}
    return facts


@pytest.fixture
def dry_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("aac.planning.resources.this_machine", lambda: Node(2, 0))

    def command(data):
        flags = ["--data", data, "--root", tmp_path / "root", "--size", "tiny", "--dry-run"]
        with pytest.raises(SystemExit) as stop:
            Sweep(grid={"epochs": 1}).main(list(map(str, flags)))
        return stop.value.code, *capsys.readouterr()

    return command


def add_clip(folder, split, file):
    with (folder / table_name(split)).open("a") as table:
        print(file.name, *CAPTIONS, sep=",", file=table)


@pytest.fixture
def leaky(corpus_folder, tmp_path):
    """Four test clips and one validation clip are in training too, each in another form."""
    folder = shutil.copytree(corpus_folder, tmp_path / "leaky")
    test, val = (sorted((folder / FOLDERS[split]).iterdir()) for split in ("test", "val"))
    training = folder / FOLDERS["train"]
    add_clip(folder, "train", shutil.copy(test[0], training / "copy0.wav"))
    forms = ["WAV, 8 kHz", "MP3, 44.1 kHz, stereo, 128 kbit/s, delayed", "Vorbis, 44.1 kHz"]
    forms.append("FLAC, 48 kHz, stereo")
    for n, (file, form) in enumerate(zip([*test[1:4], val[0]], forms, strict=True), start=1):
        add_clip(folder, "train", copy_file(file, training / f"copy{n}", FORMS[form]))
    return folder


LEAKY_NOTE = (
    "4 training clips that match a test clip; 1 training clip that matches a validation clip "
    "(1 by the same file, 4 by the same audio)"
)


def test_copies_leave_training_and_the_corpus_is_the_clean_one(leaky, corpus, dry_run):
    facts = check(leaky)
    assert facts["sizes"] == [12, 6, 6] and facts["digest"] == corpus.digest
    originals = [*corpus.test.clips[:4], corpus.val.clips[0]]
    assert [(c["file"][:5], c["other_file"]) for c in facts["overlaps"]] == [
        (f"copy{n}", clip.name) for n, clip in enumerate(originals)
    ]
    line = f"overlap: train 'copy2.mp3': same audio as test {originals[2].name!r}"
    assert line in run_aac("data", "check", leaky)[1]
    status, out, _ = dry_run(leaky)
    assert status == 0 and "12/6/6 clips" in out and LEAKY_NOTE in out


@pytest.mark.slow
def test_the_report_counts_them(leaky, tmp_path):
    shell = Shell(tmp_path, java=False)
    flags = ["--data", leaky, "--size", "tiny", "--seeds", 0, "--name", "leaky", *QUICK_FLAGS]
    shell.run("python", "sweeps/grid_fusion.py", "--set", "fusion=high", *flags)
    assert LEAKY_NOTE in (shell.folder / "reports/leaky/report.md").read_text(encoding="utf-8")
    manifest = json.loads((shell.folder / "runs/sweeps/leaky.json").read_text())
    assert [clip["kind"] for clip in manifest["left_out"]] == ["overlap"] * 5


def test_a_later_check_compares_nothing_and_a_damaged_cache_is_ignored(
    leaky, tmp_path, monkeypatch
):
    monkeypatch.setenv("AAC_CACHE", str(tmp_path / "cache"))
    first = check(leaky)
    with monkeypatch.context() as patch:
        patch.setattr(matching, "_same_audio", None)
        patch.setattr("aac.data.loading._inspect", None)
        assert check(leaky) == first
    for stored in (tmp_path / "cache" / "matches").iterdir():
        stored.write_text(json.dumps(json.loads(stored.read_text()) | {"result": []}))
    assert check(leaky) == first


def own_corpus(folder, header, rows):
    put_table(folder / "t.csv", ["file", "caption", *header], *([n, "A dog", *r] for n, *r in rows))
    return put_sounds(folder, [row[0] for row in rows])


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        ("group", "abcdef"),
        ("Sound ID", "123456"),
        ("youtube_id", [letter * 11 for letter in "abcdef"]),
    ],
)
def test_a_recording_stays_in_its_latest_split(tmp_path, column, ids):
    sources = {"train": [0, 1, 2, None], "val": [1, 0, 3, None], "test": [0, 4, None]}
    rows = [
        (f"{split}{n}.wav", split, "NA" if source is None else ids[source])
        for split in sources
        for n, source in enumerate(sources[split])
    ]
    facts = check(own_corpus(tmp_path, ["split", column], rows))
    assert facts["sizes"] == [2, 3, 3] and facts["lost"] == {
        ("train", "train0.wav"): "same source recording as test 'test0.wav'",
        ("train", "train1.wav"): "same source recording as val 'val0.wav'",
        ("val", "val1.wav"): "same source recording as test 'test0.wav'",
    }


def test_nothing_left_to_train_on_is_an_error(tmp_path, dry_run):
    rows = [(f"{s}{n}.wav", s, f"{s == 'val'}") for s in ("train", "val", "test") for n in (1, 2)]
    folder = own_corpus(tmp_path / "mine", ["split", "group"], rows)
    for status, _, errors in (run_aac("data", "check", folder), dry_run(folder)):
        assert status == 2 and "No training clip of mine is left: each of the 2 matches" in errors


def test_drawn_splits_keep_each_recording_on_one_side(tmp_path):
    rows = [(f"{n // 3}-{n % 3}.wav", n // 3 if n < 30 else "") for n in range(60)]
    folder = own_corpus(tmp_path, ["group"], rows)
    for recording in range(10, 20):
        for part in (1, 2):
            shutil.copy(folder / f"{recording}-0.wav", folder / f"{recording}-{part}.wav")
    facts = check(folder)
    assert facts["sizes"] == [48, 6, 6] and not facts["left_out"]
    sides = [{clip.name.split("-")[0] for clip in s.clips} for s in read_corpus(folder).splits]
    assert list(map(len, sides)) == [16, 2, 2]


def test_a_recording_of_the_named_test_split_is_not_drawn_for_validation(tmp_path):
    rows = [(f"{n}.wav", "train", min(n, 4)) for n in range(30)]
    rows += [("x.wav", "test", 4), ("y.wav", "test", 5)]
    facts = check(own_corpus(tmp_path, ["split", "group"], rows))
    assert facts["sizes"] == [2, 2, 2]
    assert set(facts["lost"]) == {("train", f"{n}.wav") for n in range(4, 30)}


def test_two_recordings_are_too_few_to_draw_from(tmp_path):
    folder = own_corpus(tmp_path, ["group"], [(f"{n}.wav", n % 2) for n in range(20)])
    status, _, errors = run_aac("data", "check", folder)
    assert status == 2 and "too few different recordings to split at random: 2" in errors


def test_identical_silent_files_stay(tmp_path):
    rows = [(f"{s}{n}.wav", s) for s in ("train", "val", "test") for n in (1, 2)]
    folder = own_corpus(tmp_path, ["split"], rows)
    for name, _ in rows:
        (folder / name).write_bytes(wav(bytes(16_000)))
    assert check(folder)["sizes"] == [2, 2, 2]


def audio_corpus(folder, clips, rate):
    """The clips take turns in the three splits, test first."""
    rows = [(f"{n}.wav", ("test", "val", "train")[n % 3]) for n in range(len(clips))]
    own_corpus(folder, ["split"], rows)
    for n, samples in enumerate(clips):
        soundfile.write(folder / f"{n}.wav", samples, rate)
    return folder


def add_row(folder, file, *cells):
    with (folder / "t.csv").open("a") as table:
        print(file.name, "A dog", *cells, sep=",", file=table)


def sine(cycles):
    return 0.3 * np.sin(2 * np.pi * cycles)


def noise(seed, times, level):
    return np.random.default_rng(seed).normal(0, level, len(times))


#: The nth clip of each kind, at the given times.
TOYS = {
    "high tones": lambda n, t: sine((4000 + 150 * n) * t),
    "low notes": lambda n, t: sine(27.5 * 2 ** (n / 12) * t),
    "plucked notes": lambda n, t: sine(4186 * 2 ** (n / 12) * t) * np.exp(-3 * t),
    "close tones": lambda n, t: sine((440 + 2 * n) * t),
    "close tones in noise": lambda n, t: sine((440 + 2 * n) * t) + noise(n, t, 0.003),
    "chirps": lambda n, t: sine((300 + 10 * n) * t + 400 * t**2),
    "birds over one noise floor": lambda n, t: (
        np.hanning(len(t)) * sine((5000 + 200 * n) * t + 40 * sine(3 * t)) + noise(0, t, 0.001)
    ),
    "squares and sawtooths": lambda n, t: (
        0.3 * (np.sign(sine(220 * (1 + n // 2) * t)) if n % 2 else 440 * (1 + n // 2) * t % 2 - 1)
    ),
}


@pytest.mark.parametrize("kind", TOYS)
@pytest.mark.parametrize(("seconds", "rate"), [(0.1, 48_000), (0.8, 32_000)])
def test_tones_and_birds_match_their_copies_alone(tmp_path, kind, seconds, rate):
    times = np.arange(round(seconds * rate)) / rate
    folder = audio_corpus(tmp_path, [TOYS[kind](n, times) for n in range(6)], rate)
    forms = {"quiet": Form("wav", rate, {}, gain=0.3), "resampled": Form("flac", 44_100, {})}
    if seconds > 0.1:
        forms["lossy"] = Form("mp3", rate, {})
    copies = [copy_file(folder / "3.wav", folder / name, form) for name, form in forms.items()]
    for copy in copies:
        add_row(folder, copy, "train")
    assert check(folder)["lost"] == {
        ("train", c.name): "same audio as test '3.wav'" for c in copies
    }


def test_dither_is_silence(tmp_path):
    dither = np.random.default_rng(0).integers(-1, 2, 8000) / 32768
    assert not check(audio_corpus(tmp_path, [dither] * 6, 8000))["lost"]


def test_long_files_that_share_only_their_first_minute_differ(tmp_path):
    intro, *rests = (noise(n, range(8000 * seconds), 0.1) for n, seconds in enumerate([61, 30, 30]))
    first, second = (np.concatenate([intro, rest]) for rest in rests)
    short = [noise(n, range(800), 0.1) for n in range(3, 7)]
    assert not check(audio_corpus(tmp_path, [first, second, *short], 8000))["lost"]


def test_a_copy_of_a_clip_that_is_left_out_is_left_out(tmp_path):
    rows = [(f"{s}{n}.wav", s, -1) for s in ("train", "val", "test") for n in (1, 2)]
    folder = own_corpus(
        tmp_path, ["split", "group"], [*rows, ("a.wav", "test", "x"), ("b.wav", "train", "x")]
    )
    soundfile.write(folder / "b.wav", noise(0, range(8000), 0.1), 8000)
    add_row(folder, copy_file(folder / "b.wav", folder / "c", Form("mp3", 16_000, {})), "train", "")
    assert set(check(folder)["lost"]) == {("train", "b.wav"), ("train", "c.mp3")}


def test_the_advice_names_the_column_whose_ids_matched(tmp_path):
    rows = [(f"{s}{n}.wav", s, n) for s in ("train", "val", "test") for n in (1, 2)]
    folder = own_corpus(tmp_path / "ids", ["split", "sound_id"], rows)
    assert "in the `sound_id` column" in run_aac("data", "check", folder)[2]
    folder = audio_corpus(tmp_path / "copies", [noise(0, range(800), 0.1)] * 6, 8000)
    status, _, errors = run_aac("data", "check", folder)
    assert status == 2 and "rename" not in errors


def test_a_draw_that_parts_no_recording_stays(tmp_path):
    rows = [(f"{n}.wav", "test" if n < 3 else "train") for n in range(30)]
    folder = own_corpus(tmp_path, ["split"], rows)
    digest = check(folder)["digest"]
    shutil.copy(folder / "0.wav", folder / "zz.wav")
    add_row(folder, folder / "zz.wav", "train")
    assert check(folder)["digest"] == digest
    assert "by recording instead" not in run_aac("data", "check", folder)[1]


def marks_of(tables):
    return [
        official.mark(split, rows)
        for split, table in tables
        for rows in by_clip(read_captions(table, "references").entries).values()
    ]


@pytest.fixture
def small_clotho(tmp_path, monkeypatch):
    """Nine clips that stand in for the published ones. Recording 7 is in two splits."""
    folder = tmp_path / "data"
    ids = {"train": [7, 1, "Not found"], "val": [2, 3, "Not found"], "test": [7, 4, "Not found"]}
    for split, name in FOLDERS.items():
        files = [f" {split} {letter} .wav" for letter in "abc"]
        put_sounds(folder / name, files)
        put_table(folder / table_name(split), ["file_name", "caption_1"], *([f, f] for f in files))
        rows = zip(map(str.strip, files), ids[split], strict=True)
        put_table(folder / f"clotho_metadata_{name}.csv", ["file_name", "sound_id"], *rows)
    marks = tmp_path / "marks"
    marks.write_bytes(b"".join(marks_of((s, folder / table_name(s)) for s in FOLDERS)))
    monkeypatch.setattr(official, "MARKS", marks)
    published = official._PublishedSplits(dict.fromkeys(FOLDERS, 3), 1.0)
    monkeypatch.setitem(official._PUBLISHED, "Clotho", published)
    return folder


def test_official_splits_stay_as_published_and_altered_ones_do_not(small_clotho, dry_run):
    facts = check(small_clotho)
    assert (facts["official"], facts["sizes"], facts["left_out"]) == ("Clotho", [3, 3, 3], [])
    note = "kept as published, with 1 training clip that matches a test clip (1 by the same source"
    assert note in dry_run(small_clotho)[1]
    assert "kept: train ' train a .wav' matches test" in run_aac("data", "check", small_clotho)[1]

    table = small_clotho / table_name("train")
    table.write_text(table.read_text().replace(", train b", ", test b"))
    facts = check(small_clotho)
    assert (facts["official"], list(facts["lost"])) == ("", [("train", " train a .wav")])


def test_the_marks_are_those_of_the_published_tables(reference_data):
    """To make the file again, write these bytes to it."""
    tables = [(split, reference_data("clotho") / table_name(split)) for split in FOLDERS]
    tables += [(split, reference_data("audiocaps") / f"{split}.csv") for split in FOLDERS]
    assert b"".join(sorted(marks_of(tables))) == official.MARKS.read_bytes()


def test_the_marks_are_shipped_for_every_published_clip():
    assert official.MARKS.stat().st_size == 4 * (3839 + 2 * 1045 + 49_838 + 495 + 975)


def test_an_audiocaps_that_lacks_clips_is_official_until_it_gains_one(reference_data):
    splits = {
        split: list(
            by_clip(
                read_captions(reference_data("audiocaps") / f"{split}.csv", "references").entries
            ).values()
        )
        for split in FOLDERS
    }
    splits = {split: clips[len(clips) // 10 :] for split, clips in splits.items()}
    assert official.official_corpus(splits) == "AudioCaps"
    assert official.official_corpus(splits | {"train": splits["train"] + splits["test"][:1]}) == ""


@pytest.mark.slow
def test_clotho_keeps_the_five_recordings_that_its_splits_share(reference_data, tmp_path):
    folder = shutil.copytree(
        reference_data("clotho"), tmp_path / "c", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    for split, name in FOLDERS.items():
        put_sounds(
            folder / name, [row["file_name"] for row in read_csv(folder / table_name(split))]
        )
    facts = check(folder)
    assert (facts["official"], facts["sizes"]) == ("Clotho", [3839, 1045, 1045])
    assert [each["by"] for each in facts["overlaps"]] == ["source"] * 5

    put_sounds(folder / FOLDERS["train"], ["one more.wav"])
    add_clip(folder, "train", folder / "one more.wav")
    facts = check(folder)
    assert (facts["official"], sum(facts["sizes"])) == ("", 5929 + 1 - 5)
