"""`encoder.stored`: a frozen encoder's outputs, computed once for every run that has it."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

import aac
from aac import Sweep
from aac.common.files import read_json
from aac.config.experiment import Experiment, listed_settings, resolve
from aac.config.presets import PRESETS
from aac.config.runtime import Runtime
from aac.data.features import writing
from aac.models.encoders.panns import Cnn10
from aac.planning.grid import expand
from aac.reports.sources.runs import read_rows
from aac.store.removal import find_unused
from tests.support import (
    bytes_of,
    finished_root,
    prepare,
    pretend_edit,
    quick_job,
    quick_plan,
    read_csv,
    run_in_process,
    tensors_of,
)

STORED, FROZEN = {"encoder.stored": True}, {"encoder.frozen": True}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Made-up weights, large enough for a frozen trunk's outputs to differ by clip."""
    torch.manual_seed(0)
    weights = Cnn10(resolve("tiny").encoder, 64).state_dict()
    weights = {
        name: tensor * 4 if "conv" in name.split(".")[-2] else tensor
        for name, tensor in weights.items()
    }
    weights["bn0.running_var"] *= 400
    path = tmp_path_factory.mktemp("panns") / "made_up.pth"
    torch.save({"model": weights}, path)
    return path


@pytest.fixture
def named(checkpoint, small_models):
    def settings(encoder):
        if (small_models / encoder).exists():
            return {"encoder": f"hf:{small_models / encoder}"}
        return {"encoder.weights": checkpoint} if encoder == "cnn10" else {"encoder": encoder}

    return settings


def losses(job):
    return [
        epoch["loss"] for epoch in read_json(job.decoding.training.step.folder / "history.json")
    ]


def captions(job):
    rows = read_csv(job.decoding.step.folder / "captions_test.csv")
    return [row["caption_predicted"] for row in rows]


@pytest.mark.parametrize(
    ("encoder", "fusion"),
    [("cnn10", "dual"), ("resnet38", "low"), ("whisper", "fused"), ("wav2vec2", "high")],
)
def test_training_on_them_equals_running_the_encoder_at_each_step(
    tmp_path, corpus, named, encoder, fusion
):
    settings = named(encoder) | {"fusion": fusion, "lambda": 0.5, "fusion.dropout": 0.2}
    stored, frozen = (quick_job(tmp_path, corpus, settings | each) for each in (STORED, FROZEN))
    for job in (stored, frozen):
        run_in_process(job)
    assert stored.decoding.training.step != frozen.decoding.training.step
    assert losses(stored) == pytest.approx(losses(frozen), rel=1e-4)
    assert captions(stored) == captions(frozen)


def test_the_run_keeps_its_encoder_and_captions_sound_as_it_captioned_the_outputs(
    tmp_path, corpus, named
):
    job = quick_job(tmp_path, corpus, named("cnn10") | STORED | {"epochs": 25, "fusion": "dual"})
    run_in_process(job)
    heard = aac.caption(job.decoding.training.step.folder, [c.path for c in corpus.test.clips])
    assert [each.text for each in heard] == captions(job)
    assert len(set(captions(job))) > 1, "the clips must be told apart"


def test_the_time_per_clip_includes_the_encoder_but_not_the_writing(tmp_path, corpus, monkeypatch):
    clock, forward = SimpleNamespace(now=0.0), Cnn10.forward

    def a_second_per_clip(encoder, features, *rest):
        clock.now += len(features.lengths)
        return forward(encoder, features, *rest)

    @contextmanager
    def writing_slowly(*place):
        def add_slowly(*row):
            clock.now += 100
            add(*row)

        with writing(*place) as add:
            yield add_slowly

    monkeypatch.setattr(Cnn10, "forward", a_second_per_clip)
    monkeypatch.setattr("aac.stages.encode.writing", writing_slowly)
    for stage in ("encode", "decode"):
        monkeypatch.setattr(
            f"aac.stages.{stage}.time", SimpleNamespace(perf_counter=lambda: clock.now)
        )
    for settings in (STORED, FROZEN):
        run_in_process(job := quick_job(tmp_path, corpus, settings))
        assert job.decoding.step.require().details["clip_seconds"] == 1


def test_they_are_those_of_the_run_that_training_starts_from(tmp_path, corpus):
    first = prepare(quick_job(tmp_path, corpus, seed=7))
    first.run()
    start = {"train.init": first.step.folder}
    stored, frozen = (quick_job(tmp_path, corpus, start | each) for each in (STORED, FROZEN))
    for job in (stored, frozen):
        run_in_process(job)
    assert losses(stored) == pytest.approx(losses(frozen), rel=1e-4)


@pytest.mark.parametrize("settings", [STORED, FROZEN], ids=str)
def test_a_checkpoint_leaves_out_a_frozen_encoder_and_still_resumes(tmp_path, corpus, settings):
    whole, stopped = (prepare(quick_job(tmp_path / name, corpus, settings)) for name in "ab")
    whole.run()
    stopped.run(Runtime(), until=2)
    assert not [
        n for n in tensors_of(stopped.step.work / "checkpoint.safetensors") if "encoder" in n
    ]
    stopped.run()
    expected, found = (tensors_of(j.step.folder / "weights.safetensors") for j in (whole, stopped))
    assert found == expected and "encoder.conv_block1.conv1.weight" in found


def test_what_shares_them_and_what_does_not(tmp_path, corpus, named):
    def key(settings, seed=0):
        return quick_job(tmp_path, corpus, STORED | settings, seed).decoding.splits[-1].step.key

    trained = named("cnn10")
    same = [{"fusion": each} for each in ("high", "low", "fused", "dual")]
    same += [{"decoder": "gru"}, {"lambda": 1}, {"lr": 0.1}, {"train.precision": "bf16"}]
    same += [{"fusion": "high", "fusion.tap": 1}]
    assert len({key(trained | each, seed) for each in same for seed in (0, 1)}) == 1
    others = [{"fusion": "low", "fusion.tap": 2}, {"frontend.preset": "panns"}, named("whisper")]
    keys = [key(trained), key({}), key({}, seed=1), key({"encoder.width": 4})]
    keys += [key(trained | each) for each in others]
    assert len(set(keys)) == len(keys)


def test_it_freezes_the_encoder_ends_specaugment_and_is_off_but_in_the_2024_recipe():
    used = listed_settings(Experiment(STORED))
    assert used["encoder.frozen"] and not [path for path in used if path.startswith("augment.")]
    assert Experiment(STORED | {"encoder.frozen": False}) == Experiment()
    thawed = Sweep(base=Experiment({"encoder.frozen": False}), grid=STORED)
    assert "encoder.stored has no effect" in " ".join(expand(thawed, "paper", {}).notes)
    for experiment in (Experiment(preset=preset) for preset in PRESETS):
        assert experiment.encoder.stored == (experiment.train.recipe == "conette")
        assert not experiment.train.all_captions


@pytest.mark.parametrize(("stripes", "said"), [([0], False), ([2], True), ([0, 2], True)])
def test_the_lack_of_specaugment_is_labelled_only_where_a_sweep_asks_for_it(
    tmp_path, corpus, stripes, said
):
    grid = {"encoder.stored": [False, True], "augment.time_stripes": stripes}
    rows = quick_plan(tmp_path, corpus, grid).manifest.configurations
    labelled = ["no SpecAugment on its stored outputs" in row.labels for row in rows]
    assert labelled == [False] * len(stripes) + [said]


@pytest.mark.usefixtures("no_java")
def test_the_plan_makes_only_what_is_missing_or_edited(tmp_path, corpus, monkeypatch):
    def counts(plan):
        return [len(plan.pending[stage]) for stage in ("features", "encode", "train")]

    grid = STORED | {"fusion": ["high", "dual"]}
    plan = quick_plan(tmp_path, corpus, grid)
    # An untrained encoder differs by seed: three splits for each of two.
    assert counts(plan) == [3, 6, 4]
    assert "encoder frozen" in plan.manifest.configurations[0].labels
    finished_root(tmp_path, corpus, grid)
    assert all(row.cost["encode_seconds"] > 0 for row in read_rows(tmp_path, plan.manifest).rows)
    assert find_unused(tmp_path, [plan.manifest], []) == []
    assert [each.kind for each in find_unused(tmp_path, [], [])].count("encode") == 6

    shutil.rmtree(tmp_path / "runs" / "features")
    more = STORED | {"fusion": "low"}
    assert quick_plan(tmp_path, corpus, more).shared == []
    pretend_edit(monkeypatch, "stage encode")
    assert counts(quick_plan(tmp_path, corpus, grid)) == [3, 6, 4]


@pytest.mark.parametrize("encoder", ["cnn10", "cnn14", "resnet38", "whisper"])
def test_they_take_the_disk_that_was_foretold(tmp_path, corpus, named, encoder):
    settings = named(encoder) | STORED | {"frontend.preset": "panns"}
    (job,) = prepare(quick_job(tmp_path, corpus, settings)).train
    assert job.disk_bytes(measure=True) == pytest.approx(bytes_of(job.step.folder), rel=0.15)
