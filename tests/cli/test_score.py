import csv
import json
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

import aac
from aac.metrics.java import jar
from tests.metrics.reference import their_scores, their_tokens
from tests.metrics.stand_in import fake_java
from tests.support import PROJECT, read_csv, run_aac

SYSTEM = {"dog.wav": "a dog is barking", " rain.wav": "rain is falling", "man.wav": "a man talks"}
TRUTH = {
    "man.wav": ["a man speaks", "someone talks"],
    "dog.wav": ["a dog barks", "dogs are barking, loudly"],
    " rain.wav": ["rain falls on a roof"],
}
QUICK = ["bleu_2", "rouge_l", "cider_d"]


def table(path, *rows, **form):
    with path.open("w", newline="", encoding=form.pop("encoding", "utf-8")) as file:
        csv.writer(file, **form).writerows(rows)
    return path


@pytest.fixture
def files(tmp_path):
    wide = [[name, *captions] for name, captions in TRUTH.items()]
    return (
        table(tmp_path / "system.csv", ["file_name", "caption_predicted"], *SYSTEM.items()),
        table(tmp_path / "truth.csv", ["file_name", "caption_1", "caption_2"], *wide),
    )


@pytest.fixture(scope="module")
def expected():
    references = [[text.replace(",", "") for text in TRUTH[name]] for name in SYSTEM]
    scores = their_scores(list(SYSTEM.values()), references)
    return pytest.approx({name: scores[name][0] for name in QUICK}, abs=1e-9)


def test_json_is_one_object_and_the_reasons_are_beside_it(files, expected, no_java, tmp_path):
    status, out, errors = run_aac("score", *files, "--json", "--per-clip", tmp_path / "clips.csv")
    found = json.loads(out)
    assert status == 0 and {name: found[name] for name in QUICK} == expected
    assert [name for name in found if found[name] is None] == ["meteor", "spice", "spider"]
    # a, dog, is, barking, rain, falling, man, talks
    assert (found["vocabulary_size"], found["distinct_share"]) == (8, 1)
    assert "meteor, spice, spider n/a: Java was not found" in errors and "clips:3" in errors
    rain, *_ = read_csv(tmp_path / "clips.csv")
    # One word of three, and of five: 2.44 PR / (R + 1.44 P).
    assert (rain["file_name"], rain["meteor"]) == (" rain.wav", "")
    assert float(rain["rouge_l"]) == pytest.approx(2.44 / 15 / (0.2 + 0.48))


def test_a_collapsed_model_shows():
    found = aac.score(
        dict.fromkeys(TRUTH, "A noise, a noise.") | {"man.wav": "a noise a noise"},
        TRUTH,
        metrics=["vocabulary_size", "distinct_share"],
    )
    assert found.corpus == {"vocabulary_size": 2, "distinct_share": 1 / 3}


ITEMS = [{"image_id": name, "caption": text} for name, text in SYSTEM.items()]
NUMBERS = {name: number for number, name in enumerate(TRUTH)}
COCO = {
    "images": [{"id": number, "file_name": name} for name, number in NUMBERS.items()],
    "annotations": [
        {"id": 9, "image_id": NUMBERS[name], "caption": text}
        for name in TRUTH
        for text in TRUTH[name]
    ],
}


@pytest.mark.parametrize(
    "system",
    [
        json.dumps(ITEMS[::-1]),
        json.dumps({"annotations": ITEMS}),
        json.dumps(SYSTEM),
        json.dumps({name: [{"caption": text}] for name, text in SYSTEM.items()}),
        "\n".join(map(json.dumps, ITEMS)),
        json.dumps([{"image_id": NUMBERS[name], "caption": text} for name, text in SYSTEM.items()]),
        "My results\n\nFile Name;Caption Predicted\r\n"
        + "".join(f"eval/{name.strip()[:-4]}.flac;{text}\r\n" for name, text in SYSTEM.items()),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_form_scores_alike(tmp_path, files, expected, system, encoding):
    (tmp_path / "system").write_text(system, encoding=encoding)
    (tmp_path / "coco.json").write_text(json.dumps(COCO), encoding=encoding)
    found = aac.score(tmp_path / "system", tmp_path / "coco.json", metrics=QUICK)
    assert found.corpus == expected
    assert found == aac.score(*files, metrics=QUICK) == aac.score(SYSTEM, TRUTH, metrics=QUICK)


VIDEOS = [
    ["audiocap_id", "youtube_id", "start_time", "caption"],
    [1, "-abcdefghij", 30, "a dog barks"],
    [2, "Yabcdefghij", 0, "rain falls"],
    [3, "abcdefghij_", 10, "a man talks"],
    [4, "-abcdefghij", 30, "dogs are barking"],
]


@pytest.mark.parametrize(
    "form",
    [
        "{1}",
        "{1}.wav",
        "Y{1}.wav",
        "{1}_{2}.flac",
        "Y{1}_{2}.000_99.000.wav",
        "{1}_{2}000_99000",
        "{0}.wav",
    ],
)
def test_audiocaps_clips_by_any_usual_name(tmp_path, form):
    system = {form.format(*row): row[3] for row in VIDEOS[2:]}
    found = aac.score(system, table(tmp_path / "test.csv", *VIDEOS), metrics="rouge_l")
    assert found.per_clip == {row[1]: {"rouge_l": 1} for row in VIDEOS[2:]}


def test_a_repeated_row_of_audiocaps_counts_once(tmp_path):
    system = {row[1]: "a dog talks" for row in VIDEOS[1:]}
    once, twice = table(tmp_path / "a.csv", *VIDEOS), table(tmp_path / "b.csv", *VIDEOS, VIDEOS[1])
    with pytest.raises(ValueError, match="twice, under one audiocap_id: '-abcdefghij'"):
        aac.score(system, twice, metrics=QUICK)
    found = aac.score(system, twice, metrics=QUICK, overlap=True)
    assert found.corpus == aac.score(system, once, metrics=QUICK).corpus


@pytest.mark.parametrize("form", [str, json.dumps, lambda texts: str(np.array(texts))])
def test_a_list_in_one_cell_is_several_references(tmp_path, expected, form):
    rows = [[name, form(texts)] for name, texts in TRUTH.items()]
    truth = table(tmp_path / "lists.csv", ["file_name", "captions"], *rows)
    system = [
        {"id": name, "reference": TRUTH[name][0], "hypothesis": SYSTEM[name]} for name in TRUTH
    ]
    assert aac.score(system, truth, metrics=QUICK).corpus == expected


@pytest.mark.parametrize("files", [["2", "1"], ["a.wav", "a.wav"]])
def test_cocos_file_names_are_used_only_where_they_tell_clips_apart(files):
    items = [{"image_id": 1, "caption": "a dog"}, {"image_id": 2, "caption": "rain"}]
    images = [{"id": number, "file_name": name} for number, name in enumerate(files, start=1)]
    found = aac.score(items, {"images": images, "annotations": items}, metrics="rouge_l")
    assert found.per_clip == {"1": {"rouge_l": 1}, "2": {"rouge_l": 1}}


def test_a_script_without_spaces_is_scored_by_characters():
    system, truth = {"a": "狗在叫", "b": "下雨"}, {"a": ["一只狗叫。"], "b": ["下雨"]}
    found = aac.score(system, truth, metrics=["rouge_l", "meteor"], characters=True)
    # 狗 and 叫: two of three, and of four.
    assert found.per_clip["a"] == {"rouge_l": pytest.approx(2.44 / 3 / (0.5 + 0.96))}
    assert "tokenizer:characters" in found.signature and "English" in found.unavailable["meteor"]
    with pytest.raises(ValueError, match=r"--characters .* --words"):
        aac.score(system, truth, metrics=["rouge_l"])
    by_words = aac.score(system, truth, metrics=["rouge_l"], characters=False)
    assert "tokenizer:ptb" in by_words.signature and by_words.corpus != found.corpus


def test_another_part_of_the_same_video_is_another_clip(tmp_path):
    truth = table(tmp_path / "test.csv", *VIDEOS, [5, "Yabcdefghij", 50, "wind blows"])
    system = {"Yabcdefghij_50": "wind blows", "-abcdefghij_40": "a dog", "Yabcdefghij": "rain"}
    found = aac.score(system, truth, metrics="rouge_l", overlap=True)
    assert found.per_clip == {"Yabcdefghij_50": {"rouge_l": 1}}


def test_audiocaps_test_split_equals_pycocoevalcap_and_a_smaller_copy_is_signed_apart(
    reference_data, java
):
    path, truth = reference_data("audiocaps") / "test.csv", {}
    for row in read_csv(path):
        truth.setdefault(row["youtube_id"], []).append(row["caption"])
    rng = random.Random(0)
    system = {
        f"Y{video}.wav": rng.choice(truth[rng.choice([video, "7fmOlUlwoNg"])]) for video in truth
    }
    flat = their_tokens([text for clip in truth.values() for text in clip])
    theirs = their_scores(
        their_tokens(system.values()), [flat[i : i + 5] for i in range(0, len(flat), 5)]
    )
    found = aac.score(system, path, metrics=theirs)
    assert found.corpus == pytest.approx({name: theirs[name][0] for name in theirs}, abs=1e-9)
    fewer = aac.score(dict(list(system.items())[:957]), path, metrics=[], overlap=True)
    assert "clips:975|" in found.signature and "clips:957|" in fewer.signature


def test_ids_that_do_not_match_are_named_unless_the_overlap_is_asked_for(files, tmp_path):
    rows = [("dog.wav", "a dog"), ("cat.wav", "a cat"), ("man.wav", "a man"), ("man.wav", "men")]
    system = table(tmp_path / "odd.csv", ["file_name", "caption_predicted"], *rows, rows[0])
    status, out, errors = run_aac("score", system, files[1])
    assert (status, out) == (2, "") and "--overlap" in errors
    for named in (
        "no prediction: ' rain.wav'",
        "no references: 'cat.wav'",
        "prediction: 'dog.wav', 'man.wav'",
    ):
        assert named in errors
    status, out, _ = run_aac("score", system, files[1], "--overlap", "--metrics", "bleu_1,cider_d")
    assert status == 0 and "Only 1 of the references' 3 clips" in out
    assert "cider_d  n/a" in out and "needs two clips or more" in out


def test_an_empty_caption_scores_zero_and_stays_in_the_count():
    found = aac.score(SYSTEM | {"dog.wav": " "}, TRUTH, metrics=QUICK)
    assert found.per_clip["dog.wav"] == dict.fromkeys(QUICK, 0) and "Empty" in found.notes[0]
    whole = aac.score(SYSTEM, TRUTH, metrics=QUICK).per_clip
    others = whole["man.wav"]["cider_d"] + whole[" rain.wav"]["cider_d"]
    assert found.corpus["cider_d"] == pytest.approx(others / 3)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("", "It is empty"),
        ("dog.wav,a dog\n", "has no header. Its first line is 'dog.wav,a dog'"),
        ("file_name,caption_predicted\n", "has no captions"),
        ("file_name,ours,reference\ndog.wav,a cat,a dog\n", "columns ours, reference. Choose"),
        ("file_name,caption,ours\ndog.wav,a dog,a cat\n", "ours. Choose with --prediction-column"),
        ('{"images": 5, "annotations": []}', "has no captions"),
        ("file_name,caption_predicted\n,a dog\n", "line 2: the clip has no id"),
        ("file_name,caption_predicted\ndog.wav,a dog, barking\n", "line 2: the row has more cells"),
        ("file_name,caption_1,caption_2\ndog.wav,a,b\n", "the predictions come first"),
        (f"file_name,caption_predicted\ndog.wav,{'a ' * 1500}\n", "over 2,000 characters"),
        ("file_name,caption_predicted\ncat.wav,a cat\n", "No clip can be scored"),
        ('[{"image_id": "dog.wav", "caption": "a dog"},', "not valid JSON"),
        ('[{"image_id": "dog.wav", "caption": null}]', "item 1: the caption None is not text"),
        ('[{"image_id": "dog.wav"}]', "Its columns are: image_id. Name the right one"),
        ('{"dog.wav": "a", "dog.wav": "b", "man.wav": "c"}', "more than one prediction: 'dog.wav'"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_file_gets_one_message(files, system, message):
    files[0].write_text(system)
    status, _, errors = run_aac("score", *files)
    assert (status, errors.count("\n")) == (2, 1) and message in errors


def test_faulty_flags_and_references(files):
    before = files[1].read_bytes()
    for flags, message in [
        (["--per-clip", files[1]], "one of the files being read"),
        (["--metrics", "cider"], "Did you mean 'cider_d'"),
        (["--metrics", "FENSE"], "Did you mean 'fense'"),
        (["--human", files[1]], "takes the references alone"),
    ]:
        status, _, errors = run_aac("score", *files, *flags)
        assert status == 2 and message in errors
    assert files[1].read_bytes() == before
    for row, message in [
        ("dog.wav,x,y", "more than one row of references"),
        ("cat.wav,,", "no reference caption: 'cat.wav'"),
    ]:
        files[1].write_bytes(before + row.encode())
        assert message in run_aac("score", *files)[2]


def test_a_flag_may_stand_between_the_files_and_neither_may_be_missing(files, no_java):
    assert run_aac("score", files[0], "--json", files[1]) == run_aac("score", *files, "--json")
    for given in ([], files[:1]):
        status, _, errors = run_aac("score", *given)
        assert status == 2 and "Name two files" in errors
    status, _, errors = run_aac("score", files[0], *files)
    assert status == 2 and "score each seed alone" in errors


def test_the_human_row(files, tmp_path):
    flags = ["--metrics", "rouge_l", "--per-clip", tmp_path / "clips.csv"]
    status, out, _ = run_aac("score", "--human", files[1], *flags)
    assert status == 0 and "rouge_l  0.0000" in out  # no two references share a word
    assert "|clips:2|" in out and "|human:leave-one-out" in out and "left out: 1 of 3" in out
    assert [row["file_name"] for row in read_csv(tmp_path / "clips.csv")] == ["dog.wav", "man.wav"]
    assert run_aac("score", "--human", files[1], "--per-clip", files[1])[0] == 2
    status, _, errors = run_aac("score", "--human", files[0])
    assert status == 2 and errors.count("\n") == 1
    for predictions, human in [(None, False), (SYSTEM, True)]:
        with pytest.raises(ValueError, match="None with human=True"):
            aac.score(predictions, TRUTH, human=human)


def test_an_id_is_never_a_formula_in_the_per_clip_file(tmp_path):
    names = ["=1+cmd|'/c calc'!A0", "-abcdefghij"]
    both = [
        table(tmp_path / f"{text}.csv", ["file_name", "caption"], *([name, text] for name in names))
        for text in ("rain", "wind")
    ]
    run_aac("score", *both, "--metrics", "bleu_1", "--per-clip", tmp_path / "clips.csv")
    assert [row["file_name"] for row in read_csv(tmp_path / "clips.csv")] == [
        names[1],
        f"'{names[0]}",
    ]


def test_a_java_that_dies_is_an_error_after_the_other_scores(
    files, expected, tmp_path, monkeypatch
):
    fake_java(monkeypatch, tmp_path, "exit 3")
    command = [sys.executable, "-c", "from aac.cli.main import main; main()", "score", *files]
    done = subprocess.run(
        [*command, "--json", "--metrics", "meteor", *QUICK], capture_output=True, text=True
    )
    found = json.loads(done.stdout)
    assert (done.returncode, found.pop("meteor"), found) == (1, None, expected)
    assert "error: meteor n/a: METEOR's Java process failed" in done.stderr
    files[0].write_text(files[0].read_text().replace("barking", "(barking)"))
    status, out, errors = run_aac("score", *files, "--metrics", "bleu_1")
    assert status == 1 and "it exited with 3" in out and "tokenizer failed" in errors


@pytest.mark.slow
def test_the_locale_spaces_and_a_read_only_installation_change_nothing(
    files, real_corenlp, tmp_path
):
    def scores(**variables):
        command = [sys.executable, "-B", "-c", "from aac.cli.main import main; main()", "score"]
        done = subprocess.run(
            [*command, *files, "--json"], capture_output=True, env=os.environ | variables
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with (
        files[0].open("a", encoding="utf-8") as system,
        files[1].open("a", encoding="utf-8") as truth,
    ):
        system.write("İ.wav,A CAFÉ IN RAIN (far)\n")
        truth.write("İ.wav,a café in rain,\n")
    site = tmp_path / "site packages é"
    shutil.copytree(jar(""), site / "pycocoevalcap")
    shutil.copytree(PROJECT / "aac", site / "aac")
    (info,) = jar("").parent.glob("pycocoevalcap-*.dist-info")
    shutil.copytree(info, site / info.name)
    (tmp_path / "temp files").mkdir()
    # Permissions do not stop root, so the times of the folders show that nothing was written.
    before = {path: path.stat().st_mtime_ns for path in site.rglob("*")}
    found = scores(
        PYTHONPATH=str(site),
        AAC_CACHE=str(tmp_path / "a cache: é"),
        TMPDIR=str(tmp_path / "temp files"),
        LC_ALL="tr_TR.ISO-8859-9",
        _JAVA_OPTIONS="-Duser.language=tr -Duser.country=TR -Dfile.encoding=ISO-8859-9",
    )
    assert found == scores() and None not in found.values()
    assert {path: path.stat().st_mtime_ns for path in site.rglob("*")} == before
