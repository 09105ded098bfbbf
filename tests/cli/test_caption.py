import csv
import dataclasses
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch

import aac
from aac.data.corpus import Split
from aac.metrics.meteor import Meteor
from aac.planning.announce import caption_hint
from tests.data.encoding import encode
from tests.support import (
    PROJECT,
    documented_plugins,
    quick_job,
    quick_plan,
    read_csv,
    run_aac,
    run_in_process,
)


def decoded(job):
    rows = read_csv(job.decoding.step.folder / "captions_test.csv")
    return {row["file_name"]: row["caption_predicted"] for row in rows}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus):
    """A copy of a run's folder, whose root is gone, and the run's own test captions."""
    root = tmp_path_factory.mktemp("root")
    run_in_process(job := quick_job(root, corpus, {"epochs": 25, "beam": 2}))
    copy = shutil.copytree(
        job.decoding.training.step.folder, tmp_path_factory.mktemp("away") / "my run"
    )
    captions = decoded(job)
    shutil.rmtree(root)
    assert len(set(captions.values())) > 2
    return copy, captions


def test_a_copied_run_gives_its_own_captions_without_ray_or_mlflow(
    trained, corpus_folder, tmp_path
):
    command = [sys.executable, "-X", "importtime", "-c", "from aac.cli.main import main; main()"]
    command += ["caption", trained[0], corpus_folder / "evaluation", "--out", tmp_path / "out.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not {"ray", "mlflow"} & {
        line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
    }
    rows = [{"file_name": name, "caption_predicted": text} for name, text in trained[1].items()]
    assert read_csv(tmp_path / "out.csv") == rows


def test_the_function_leaves_the_callers_random_state_alone(trained, corpus):
    before, clip = torch.get_rng_state(), corpus.test.clips[1]
    (found,) = aac.caption(trained[0], clip.path)
    assert (found.file_name, found.text) == (clip.name, trained[1][clip.name])
    assert found.end == pytest.approx(soundfile.info(clip.path).duration, abs=1e-4)
    assert torch.get_rng_state().equal(before)


def test_windows_are_captioned_as_files_of_their_own(trained, corpus, tmp_path):
    sounds = [np.resize(soundfile.read(clip.path)[0], 64_000) for clip in corpus.test.clips]
    sounds[-1] = np.resize(sounds[-1], 72_000)  # a remainder too short to stand alone
    for name, sound in [*enumerate(sounds), ("long", np.concatenate(sounds))]:
        soundfile.write(tmp_path / f"{name}.flac", sound, 32_000)
    alone = [
        found.text for found in aac.caption(trained[0], [tmp_path / f"{n}.flac" for n in range(6)])
    ]
    status, out, _ = run_aac("caption", trained[0], tmp_path / "long.flac", "--window", 2)
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (
        status == 0 and [row["caption_predicted"] for row in rows] == alone and len(set(alone)) > 1
    )
    assert [(row["start"], row["end"]) for row in rows[-2:]] == [
        ("8.00", "10.00"),
        ("10.00", "12.25"),
    ]


def test_odd_sound_is_captioned_and_bad_files_are_all_named(trained, tmp_path):
    (tmp_path / "sub").mkdir()
    soundfile.write(tmp_path / "sub" / "silent, short.mp3", np.zeros((9600, 2)), 48_000)
    soundfile.write(tmp_path / "=1+1.wav", np.ones(1), 8000)
    soundfile.write(tmp_path / "long.wav", np.zeros(601), 1)
    (tmp_path / "empty.ogg").touch()
    status, out, errors = run_aac("caption", trained[0], tmp_path)
    assert (status, out) == (2, "") and "empty.ogg: it is empty" in errors and "--window" in errors
    status, out, errors = run_aac("caption", trained[0], tmp_path, "--skip-bad")
    names = [row[0] for row in csv.reader(io.StringIO(out))]
    assert (status, names[1:], errors.count("left out")) == (
        0,
        ["'=1+1.wav", "sub/silent, short.mp3"],
        2,
    )


def test_every_file_of_a_folder_that_may_hold_audio_is_captioned_or_named(trained, tmp_path):
    tone = 0.3 * np.sin(np.arange(16_000) / 5)
    (deep := tmp_path.joinpath(*"abcdefghij")).mkdir(parents=True)
    soundfile.write(deep / "deep.wav", tone, 16_000)
    for name, kind in [("apple.aifc", "AIFF"), ("bare", "FLAC"), ("take.001", "WAV")]:
        soundfile.write(tmp_path / name, tone, 16_000, format=kind)
    encode(tmp_path / "film.mp4", "aac", tone, 16_000, video_seconds=1)
    encode(tmp_path / "radio.mp2", "mp2", tone, 16_000)
    for name in ("notes.txt", "cover.JPG", "all.zip", ".DS_Store", "headerless.pcm"):
        (tmp_path / name).write_bytes(bytes(range(100)))
    status, out, errors = run_aac("caption", trained[0], tmp_path)
    assert [row["file_name"] for row in csv.DictReader(io.StringIO(out))] == [
        "a/b/c/d/e/f/g/h/i/j/deep.wav",
        *("apple.aifc", "bare", "film.mp4", "radio.mp2", "take.001"),
    ]
    note = f"no audio was found in 1 other file: {tmp_path / 'headerless.pcm'}"
    assert (status, errors) == (0, f"warning: {note}.\n")
    with pytest.warns(UserWarning, match="headerless.pcm"):
        assert len(aac.caption(trained[0], tmp_path)) == 6

    (tmp_path / "take.002").write_bytes((tmp_path / "take.001").read_bytes()[:9000])
    encode(tmp_path / "mute.mp4", None, tone, 16_000, video_seconds=1)
    status, _, errors = run_aac("caption", trained[0], tmp_path)
    assert status == 2 and "2 of the 8 files" in errors
    assert "take.002: it is cut off" in errors and "mute.mp4: it has no audio stream" in errors


def test_many_unusable_files_make_a_short_error_and_are_all_named_when_skipped(trained, tmp_path):
    soundfile.write(tmp_path / "good.wav", np.ones(8000), 8000)
    for number in range(30):
        (tmp_path / f"{number:02}.wav").touch()
    status, _, errors = run_aac("caption", trained[0], tmp_path)
    assert (status, errors.count("it is empty"), len(errors.splitlines())) == (2, 10, 12)
    assert "30 of the 31 files" in errors and "and 20 more" in errors
    status, _, errors = run_aac("caption", trained[0], tmp_path, "--skip-bad")
    assert status == 0 and all(f"{number:02}.wav: it is empty" in errors for number in range(30))


def test_bad_arguments(trained, corpus, tmp_path):
    sound = corpus.test.clips[0].path
    (damaged := shutil.copytree(trained[0], tmp_path / "run") / "weights.safetensors").write_text(
        ""
    )
    for arguments, message in [
        ([tmp_path, sound], "is not a trained run"),
        ([damaged.parent, sound], "changed or lost"),
        ([trained[0], tmp_path / "none.wav"], "does not exist"),
        ([trained[0], damaged.parent], "holds no audio files"),
        ([trained[0], sound, "--window", "0"], "nearest valid choice"),
        ([trained[0], sound.parent, "--out", sound], "is a folder, a device or an audio file"),
    ]:
        status, _, errors = run_aac("caption", *arguments)
        assert status == 2 and message in errors


def test_the_24_real_clips_are_captioned(trained, reference_data):
    found = aac.caption(trained[0], reference_data("captioned"))
    assert len(found) == 24 and len({each.text for each in found}) > 2
    assert sum(each.end for each in found) == pytest.approx(544, abs=1)


@pytest.mark.parametrize(
    ("encoder", "decoder"), [("whisper", "gpt2"), ("wav2vec2", "bert"), ("ast", "gpt2")]
)
def test_a_run_needs_none_of_the_models_that_it_began_with(
    tmp_path, corpus, corpus_folder, small_models, encoder, decoder
):
    models = shutil.copytree(small_models, tmp_path / "models")
    settings = {"encoder": f"hf:{models / encoder}", "decoder": decoder, "fusion": "dual"}
    run_in_process(
        job := quick_job(
            tmp_path, corpus, settings | {"decoder.weights": models / decoder, "epochs": 1}
        )
    )
    shutil.rmtree(models)
    found = aac.caption(job.decoding.training.step.folder, corpus_folder / "evaluation")
    assert {each.file_name: each.text for each in found} == decoded(job)


@pytest.mark.slow
def test_a_run_of_plugins_needs_their_file(tmp_path, corpus_folder, monkeypatch):
    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, text=True
        )
        return done.stdout + done.stderr

    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    script = f"""
if __name__ == "__main__":
    from pathlib import Path
    from aac.data.loading import read_corpus
    from aac.metrics.meteor import Meteor
    from aac.planning.announce import caption_hint
    from tests.support import quick_plan, run_in_process
    grid = {{"encoder": Strided, "Strided.stride": 2, "extra_loss": Agreement}}
    plan = quick_plan(Path("{tmp_path}"), read_corpus(Path("{corpus_folder}")), grid, seeds=[0])
    run_in_process(plan.trials[0].job, Meteor())
    print(caption_hint(plan)[-1])
"""
    study = tmp_path / "study.py"
    study.write_text(documented_plugins() + script)
    _, *hint = python(study).replace("AUDIO...", str(corpus_folder / "evaluation")).split()
    command = ["-c", "from aac.cli.main import main; main()", *hint]
    assert python(*command) == next(tmp_path.rglob("captions_test.csv")).read_text()
    assert "Name its file with --plugins" in python(*command[:-2])
    study.write_text(study.read_text().replace("relu", "tanh"))
    assert "no longer give the outputs" in python(*command)


def test_a_script_without_spaces_is_learnt_scored_and_written_by_characters(tmp_path, three_clips):
    texts = ["狗在叫。", "下着大雨", "男人在说话"]
    clips = tuple(
        dataclasses.replace(clip, captions=(text,) * 2)
        for clip, text in zip(three_clips.train.clips, texts, strict=True)
    )
    corpus = dataclasses.replace(
        three_clips, **{s.name: Split(s.name, clips) for s in three_clips.splits}
    )
    settings = {"train.tokens": "characters", "epochs": 80, "lambda": 0.1, "m": 2}
    run_in_process(job := quick_job(tmp_path, corpus, settings), Meteor())
    found = aac.caption(job.decoding.training.step.folder, [clip.path for clip in clips])
    assert [each.text for each in found] == ["狗在叫", *texts[1:]]
    stored = json.loads((job.step.folder / "scores.json").read_text())
    assert stored["scores"]["test"]["bleu_3"] == pytest.approx(1) and not stored["unavailable"]
    assert "meteor" not in stored["scores"]["test"] and "characters" in stored["signatures"]["test"]


def test_the_hint_names_the_best_seed_of_the_best_configuration(tmp_path, corpus, no_java):
    plan = quick_plan(tmp_path, corpus, {"beam": [1, 4]})
    # The second has the better mean, though the first has the best run.
    for trial, score in zip(plan.trials, [0.9, 0.1, 0.5, 0.6], strict=True):
        run_in_process(trial.job, Meteor())
        file, marker = trial.job.step.folder / "scores.json", trial.job.step.folder / "step.json"
        file.write_text(
            json.dumps({"scores": {"val": {"cider_d": score}, "test": {"cider_d": -score}}})
        )
        marker.write_text(json.dumps(json.loads(marker.read_text()) | {"outputs": {}}))
    assert caption_hint(plan)[1:] == [
        "To caption your own audio with the best run by validation CIDEr-D (beam=4 seed 1):",
        f"  aac caption {plan.trials[3].training.step.folder} AUDIO... --beam 4",
    ]
