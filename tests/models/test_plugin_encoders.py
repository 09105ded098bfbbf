"""Plug-in encoders with their own input and pretrained weights, and the shipped example."""

import importlib
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
import torch
from torch import nn

import aac
from aac import Frames, Spectrogram, Sweep, Waveform, plugin
from aac.common.errors import InputError
from aac.config.experiment import resolve
from aac.data.batches import Sample
from aac.models.encoders.build import make_encoder
from aac.models.encoders.plugins import PluginEncoder
from aac.planning.checks import check_weights_load
from aac.planning.grid import expand
from aac.planning.labels import Labeller, notes_on
from aac.planning.sources import SourceFinder
from aac.stages import estimates
from aac.stages.base import with_upstream
from aac.store.layout import captions_file
from tests.support import (
    PROJECT,
    bytes_of,
    losses_of,
    prepare,
    pretend_edit,
    quick_job,
    read_csv,
    run_in_process,
    trainer_for,
)

pytestmark = pytest.mark.usefixtures("own_plugins")

MEL = Spectrogram(8000, 160, window=256, bands=20, low_hz=0, high_hz=4000)
#: What the plug-ins have seen. The state of a library's object is in no key.
notes = nn.Identity()


class Framed(nn.Module):
    """One convolution over the waveform, from a file."""

    def __init__(self, bands, *, weights, gain=1.0, random_layer=False, pretrained=True):
        super().__init__()
        self.gain, self.convolution = gain, nn.Conv1d(bands, 8, 400, 400)
        if pretrained:
            self.convolution.load_state_dict(torch.load(weights))
        self.last = nn.Linear(8, 8) if random_layer else nn.Identity()

    def forward(self, waveform):
        notes.seen = waveform
        values = self.last(self.convolution(waveform.values.mT).mT)
        return Frames(self.gain * values, waveform.lengths // 400)


class Mel(nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.linear = nn.Linear(bands, 8)

    def forward(self, logmel, augment):
        notes.seen, notes.masked = logmel, augment(logmel)
        return Frames(self.linear(notes.masked.values / 50), logmel.lengths)


class Centred(Mel):
    def forward(self, logmel):
        return logmel._replace(values=logmel.values - logmel.values.mean(1, keepdim=True))


class Stored(nn.Module):
    def __init__(self, width, *, weights):
        super().__init__()
        self.bias = nn.Parameter(torch.load(weights / "weights.pt")["bias"])

    def forward(self, words, audio):
        return (words + audio.mean()[:, None])[:, :, :8] + self.bias


def save(path, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        torch.save(nn.Conv1d(1, 8, 400).state_dict(), path)
    return path


@pytest.fixture
def weights(tmp_path):
    return save(tmp_path / "weights.pt")


@pytest.fixture
def own_plugins(forgetting_plugins, weights):
    plugin("encoder", input=Waveform(8000), weights=weights)(Framed)
    plugin("encoder", input=MEL)(Mel)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture
def job(root, three_clips):
    return lambda settings, seed=0: quick_job(root, three_clips, settings, seed)


def keys(run):
    """By stage, the key of its first step."""
    return {each.step.stage: each.step.key for each in reversed(with_upstream([run]))}


def resampled(clip, sample_rate):
    samples, own = soundfile.read(clip.path, dtype="float32")
    return torch.from_numpy(soxr.resample(samples, own, sample_rate))


def test_an_encoder_reads_the_waveform_at_its_sample_rate(job, three_clips):
    losses_of(trainer_for(job({"encoder": Framed}))[0].objective, [Sample(n, (0,)) for n in (0, 1)])
    for values, length, clip in zip(*notes.seen, three_clips.train.clips, strict=False):
        torch.testing.assert_close(values[:length, 0], resampled(clip, 8000), atol=1e-4, rtol=0)
        assert not values[length:].any()


def test_an_encoder_reads_its_own_log_mel_frames_and_places_the_masks(job, three_clips):
    from torchaudio.transforms import MelSpectrogram

    masks = {"augment.time_stripes": 4, "augment.fill": "zero"}
    trainer, _ = trainer_for(job({"encoder": Mel} | masks))
    losses_of(trainer.objective, [Sample(0, (0,))])
    scale = {"norm": "slaney", "mel_scale": "slaney"}
    mel = MelSpectrogram(8000, 256, hop_length=160, f_max=4000, n_mels=20, **scale)
    expected = 10 * mel(resampled(three_clips.train.clips[0], 8000)).T.clamp(min=1e-10).log10()
    torch.testing.assert_close(notes.seen.values[0], expected, atol=0.05, rtol=0)
    assert notes.seen.values.all() and not notes.masked.values.any(2).all()
    trainer.model.eval().encode(notes.seen)
    assert notes.masked is notes.seen


def test_settings_that_do_not_reach_an_encoder_make_no_rows():
    grid = {"encoder": [Framed, Mel], "frontend.preset": ["panns", "coarse"]}
    cells = expand(Sweep(grid=grid | {"augment.time_stripes": [0, 2]}), "tiny", {}).cells
    assert [cell.name for cell in cells] == [
        "encoder=Framed",
        "encoder=Mel,augment.time_stripes=0",
        "encoder=Mel,augment.time_stripes=2",
    ]


def test_equal_log_mel_settings_share_a_built_in_encoders_features(job):
    plugin("encoder", input=Spectrogram(32e3, 1280, low_hz=50))(Mel)
    assert keys(job({"encoder": Mel}))["features"] == keys(job({}))["features"]


def test_stored_outputs_are_shared_until_the_weights_or_the_code_change(
    job, weights, tmp_path, monkeypatch
):
    stored = {"encoder": Framed, "encoder.stored": True}

    def changed(settings=(), seed=0):
        now = keys(job(stored | dict(settings), seed))
        return [stage for stage in ("features", "encode", "train") if now[stage] != first[stage]]

    first, copy = keys(job(stored)), shutil.copy(weights, tmp_path / "copy.bin")
    assert changed({"Framed.weights": copy}) == []
    assert changed(seed=1) == changed({"decoder": "gru", "lr": 0.1}) == ["train"]
    assert changed({"Framed.gain": 2}) == ["encode", "train"]
    assert changed({"Framed.weights": save(copy, seed=1)}) == ["encode", "train"]
    with monkeypatch.context() as patch:
        patch.setattr("aac.stages.keys.plugin_digest", lambda cls: "edited")
        assert changed() == ["encode", "train"]
    with monkeypatch.context() as patch:
        pretend_edit(patch, "plugin_encoder")
        assert changed() == ["encode", "train"]
    plugin("encoder", input=Waveform(16_000), weights=weights)(Framed)
    assert changed() == ["features", "encode", "train"]
    random = stored | {"Framed.pretrained": False}
    assert keys(job(random))["encode"] != keys(job(random, seed=1))["encode"]


def test_training_on_stored_outputs_is_training_the_frozen_encoder(job, weights):
    prepare(job({"encoder": Framed, "encoder.stored": True}, seed=0))
    losses = []
    for setting in ("encoder.frozen", "encoder.stored"):
        trainer, _ = trainer_for(job({"encoder": Framed, setting: True}, seed=1))
        losses.append([trainer.run_epoch(epoch)["loss"] for epoch in range(2)])
        kept = trainer.model.encoder.module.convolution.state_dict()
        torch.testing.assert_close(kept, torch.load(weights), rtol=0, atol=0)
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_the_encoders_learning_rate_is_the_size_of_adams_first_step(job, weights):
    rates = {"encoder.lr": 1e-4, "train.warmup_epochs": 0, "train.schedule": "step"}
    (trainer := trainer_for(job({"encoder": Framed} | rates))[0]).run_epoch(0)
    moved = trainer.model.encoder.module.convolution.weight - torch.load(weights)["weight"]
    assert moved.abs().max().item() == pytest.approx(1e-4, rel=1e-2)


def test_a_frozen_encoder_with_a_random_layer_is_refused(job):
    settings = {"encoder": Framed, "Framed.random_layer": True}
    cells = [settings, {"encoder": Framed, "encoder.stored": True}]
    check_weights_load([job(each).decoding.training for each in cells])
    for setting in ("encoder.frozen", "encoder.stored"):
        with pytest.raises(InputError, match="The outputs of Framed depend on the seed"):
            check_weights_load(
                [job(each).decoding.training for each in (settings, settings | {setting: True})]
            )


def test_an_encoder_that_reads_the_padding_is_warned_of_once(job, capsys):
    plugin("encoder", input=MEL)(Centred)
    cells = [{"encoder": Mel}, {"encoder": Framed}, {"encoder": Centred}]
    cells.append({"encoder": Centred, "encoder.frozen": True})
    check_weights_load([job(each).decoding.training for each in cells])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: Centred gives different outputs for a clip when it is batched")


def test_a_decoder_gets_a_folder_whose_content_is_in_the_key(job, tmp_path):
    (folder := tmp_path / "decoder").mkdir()
    expected = torch.load(save(folder / "weights.pt", seed=3))["bias"]
    plugin("decoder", weights=folder)(Stored)
    trainer, _ = trainer_for(run := job({"decoder": Stored}))
    assert torch.equal(trainer.model.decoders[0].module.bias, expected)
    (folder / "config.json").write_text("{}")
    assert keys(job({"decoder": Stored}))["train"] != keys(run)["train"]


def test_weights_that_are_missing_or_damaged_are_refused_while_planning(job, weights, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("absent.pt", "empty"):
        with pytest.raises(InputError, match=r"no such file.* --set Framed.weights=PATH"):
            job({"encoder": Framed, "Framed.weights": tmp_path / name})
    weights.write_text("cut off")
    with pytest.raises(InputError, match=r"encoder=Framed .* cannot be built: .*py, line \d"):
        check_weights_load([job({"encoder": Framed}).decoding.training])


def test_a_run_trains_and_captions_only_with_the_weights_in_its_key(
    job, weights, tmp_path, three_clips, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    named = save(tmp_path / "other.pt", seed=5)
    run = job({"encoder": Framed, "Framed.weights": "other.pt", "encoder.stored": True})
    monkeypatch.chdir(tmp_path.parent)  # as a worker does
    save(named, seed=6)
    with pytest.raises(InputError, match=r"other.pt when this run was planned, and are missing"):
        run_in_process(run)
    save(named, seed=5)
    run_in_process(run)

    def captions():
        audio = [clip.path for clip in three_clips.test.clips]
        return [each.text for each in aac.caption(run.decoding.training.step.folder, audio)]

    stored = read_csv(run.decoding.step.folder / captions_file("test"))
    assert captions() == [row["caption_predicted"] for row in stored]
    moved = named.rename(tmp_path / "moved.pt")
    with pytest.raises(InputError, match="name a copy in @plugin"):
        captions()
    moved.replace(weights)
    assert captions() == [row["caption_predicted"] for row in stored]


@pytest.mark.parametrize(
    ("corpora", "settings", "expected"),
    [
        (None, {}, ["encoder perhaps pretrained on AudioSet"]),
        ("LibriSpeech", {}, []),
        ("AudioSet-2M", {}, ["encoder pretrained on AudioSet"]),
        (["Clotho", "Audio_Caps"], {}, ["encoder pretrained on this corpus"]),
        ("LibriSpeech", {"Framed.weights": __file__}, ["encoder perhaps pretrained on AudioSet"]),
        ("AudioCaps", {"Framed.pretrained": False}, ["encoder not pretrained"]),
        (None, {"encoder": Mel}, ["encoder not pretrained"]),
    ],
)
def test_a_row_on_audiocaps_says_what_its_encoder_has_seen(
    job, weights, three_clips, corpora, settings, expected
):
    plugin("encoder", input=Waveform(8000), weights=weights, pretrained_on=corpora)(Framed)
    training = job({"encoder": Framed, "encoder.lr": "lr"} | settings).decoding.training
    corpus = replace(three_clips, synthetic=False, has_audiocaps_ids=True)
    labels = Labeller(corpus, "paper", [training.experiment])(training)
    assert labels == expected
    assert len(notes_on(labels)) == sum(" on " in label for label in expected)


def test_a_row_says_that_its_encoder_takes_no_masks(job, three_clips):
    cells = [{"encoder": each, "augment.time_stripes": 2} for each in (Framed, Mel)]
    trainings = [job(each).decoding.training for each in cells]
    label = Labeller(three_clips, "paper", [each.experiment for each in trainings])
    assert ["no SpecAugment in its encoder" in label(each) for each in trainings] == [True, False]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "sweeps")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("own_encoder")
    del sys.modules["own_encoder"]


def assert_gives_the_models_layer(example, settings, layer):
    """In a padded batch, against `transformers` on each clip alone."""
    from transformers import AutoFeatureExtractor, AutoModel

    experiment = resolve("tiny", settings | {"encoder": "HubWaveform", "HubWaveform.layer": layer})
    sources = SourceFinder()(experiment)
    encoder = make_encoder(experiment, 0, sources.configs).eval()
    folder = sources.plugins["HubWaveform"].place.removeprefix("hf:")
    extractor, model = (each.from_pretrained(folder) for each in (AutoFeatureExtractor, AutoModel))
    clips = [np.random.RandomState(n).uniform(-0.1, 0.3, n).astype("f") for n in (9000, 5000)]
    padded = nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, clips)), batch_first=True)
    with torch.no_grad():
        (found,) = encoder(Frames(padded[:, :, None], torch.tensor([9000, 5000])), [1])
        for values, length, clip in zip(*found, clips, strict=True):
            given = extractor(clip, sampling_rate=16_000, return_tensors="pt").input_values
            expected = model(given, output_hidden_states=True).hidden_states[layer][0]
            torch.testing.assert_close(values[:length], expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("prefix", ["", "hf:"])
def test_the_example_gives_a_layer_of_its_model(example, small_models, prefix):
    settings = {"HubWaveform.weights": f"{prefix}{small_models / 'wav2vec2'}"}
    assert_gives_the_models_layer(example, settings, layer=1)


def test_a_dry_run_estimates_the_example(example, root, corpus, small_models):
    settings = {"encoder": "HubWaveform", "HubWaveform.weights": small_models / "wav2vec2"}
    settings["HubWaveform.layer"] = 2
    tuned, stored = (
        quick_job(root, corpus, settings | {"encoder.stored": s}) for s in (False, True)
    )
    encoding = prepare(stored).train[0]
    for step in (encoding, *encoding.reads):
        real = sum(file.stat().st_size for file in step.step.folder.glob("*.f32"))
        assert step.disk_bytes(measure=True) == pytest.approx(real, rel=0.02)
    needs = [estimates.training_bytes(e.decoding.training, True, False) for e in (tuned, stored)]
    assert needs[0] > needs[1] > 0 and estimates.captioning_bytes(tuned.decoding.training) > 0


@pytest.mark.slow
def test_the_example_with_the_published_wav2vec2(example, job, three_clips):
    try:
        run = job({"encoder": "HubWaveform", "HubWaveform.layer": 2, "encoder.stored": True})
    except InputError as error:
        pytest.skip(str(error))
    assert_gives_the_models_layer(example, {}, layer=2)
    check_weights_load([training := run.decoding.training])
    run_in_process(run)
    found = aac.caption(training.step.folder, [clip.path for clip in three_clips.test.clips])
    stored = read_csv(run.decoding.step.folder / captions_file("test"))
    assert [each.text for each in found] == [row["caption_predicted"] for row in stored]
    # 50 frames of 768 numbers for each second.
    seconds = sum(soundfile.info(clip.path).duration for clip in three_clips.train.clips)
    assert bytes_of(training.train[0].step.folder) == pytest.approx(seconds * 50 * 768 * 4, 0.05)


def defined(**members):
    return type("Idea", (nn.Module,), {"__init__": lambda self, bands: None} | members)


@pytest.mark.parametrize(
    ("kind", "arguments", "cls", "message"),
    [
        ("loss", {"weights": "a.pt"}, Mel, "takes no `weights`, .* with files="),
        ("decoder", {"input": MEL}, Mel, "takes no `input`, which is for 'encoder'"),
        ("encoder", {"input": "waveform"}, Mel, r"Use input=aac.Waveform\(SAMPLE_RATE\)"),
        ("encoder", {"input": Waveform(16)}, Mel, "sample_rate=16 is not possible"),
        ("encoder", {"input": Spectrogram(16_000, 160)}, Mel, "high_hz=8000 or less"),
        ("encoder", {"input": MEL._replace(hop=0.01)}, Mel, "hop=0.01 is not possible"),
        ("encoder", {"input": MEL._replace(window=255)}, Mel, "window=255 is odd"),
        ("encoder", {"input": MEL._replace(bands=200)}, Mel, "bands=200 is not possible"),
        ("encoder", {"input": MEL._replace(low_hz=4000)}, Mel, "not below high_hz"),
        ("encoder", {"base": "cnn10", "input": MEL}, Mel, "base or input, and not both"),
        ("decoder", {"base": "cnn10"}, Mel, "base=cnn10 is not known"),
        ("encoder", {"pretrained_on": True}, Mel, "pretrained_on=True is not text"),
        ("encoder", {}, Mel, "Only an encoder with its own `input` gets `augment`"),
        ("encoder", {}, Framed, "Framed.weights needs a default"),
        ("encoder", {"weights": "a.pt"}, defined(), r"def __init__\(self, bands, \*, weights\)"),
        ("encoder", {}, defined(stages=0), "Idea.stages is 0"),
        ("encoder", {}, type("Idea", (), {}), "must be a torch module"),
        ("loss", {}, type("Idea", (nn.Module,), {}), r"needs `def __init__\(self, sizes\)"),
        ("loss", {}, defined(__init__=lambda self, sizes, weight: 0), "comes after `\\*`"),
        ("decoder", {}, defined(forward=lambda self, words: 0), r"forward\(self, words, audio\)"),
        ("augment", {}, type("Idea", (), {}), r"needs `def __call__\(self, batch, rng\)"),
    ],
)
def test_an_impossible_declaration_is_refused(kind, arguments, cls, message):
    with pytest.raises(InputError, match=message):
        plugin(kind, **arguments)(cls)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: tuple(x), "returned a tuple of 2. It must return aac.Frames"),
        (lambda x: Frames(x.mean(), x.lengths), r"shape \(2, 64\) as the values of 2 clips"),
        (lambda x: x.select(torch.tensor([0])), "as the values of 2 clips"),
        (lambda x: Frames(x.values.long(), x.lengths), "must be a floating-point tensor"),
        (lambda x: Frames(x.values, x.lengths / 3), "a whole number from 1 to frames"),
        (lambda x: Frames(x.values, 256), r"with the lengths \[256\]"),
        (lambda x: Frames(x.values, None), r"with the lengths \[\]"),
        (
            lambda x: Frames(x.values.mT, x.lengths // 8),
            r"the widths \[99\] for this batch, but \[256\]",
        ),
    ],
)
def test_a_wrong_shape_is_named(mistake, message):
    (module := nn.Module()).forward = mistake
    with pytest.raises(InputError, match=message):
        PluginEncoder(module, 64)(Frames(torch.randn(2, 99, 64), torch.tensor([99, 50])), [1])
