"""`aac.load`: captions, n-best lists and log-probabilities of a stored run."""

import math
import re
import shutil

import numpy as np
import pytest
import soundfile
import torch
from torch import nn

import aac
from aac.config.registry import REGISTERED
from aac.data.vocabulary import END, START, Vocabulary
from aac.models.beam import n_best_search
from aac.models.frames import Frames
from tests.models.test_beam import Bigrams
from tests.support import quick_job, read_csv, run_in_process


class Halving(nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.convolution = nn.Conv1d(bands, 16, 17, 8, padding=8)

    def forward(self, logmel):
        return Frames(self.convolution(logmel.values.mT).tanh().mT, (logmel.lengths + 7) // 8)


class Elman(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.recurrent = nn.RNN(width, 24, batch_first=True)

    def forward(self, words, audio):
        return self.recurrent(words + 4 * audio.mean()[:, None])[0]


class Framed(nn.Module):
    def __init__(self, sample_rate):
        super().__init__()
        self.convolution = nn.Conv1d(1, 16, 801, 400, padding=400)

    def forward(self, waveform):
        values = self.convolution(waveform.values.reshape(len(waveform.lengths), 1, -1))
        return Frames((10 * values).abs().mT, (waveform.lengths + 399) // 400)


class Gated(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base

    def forward(self, words, audio):
        return self.base(words, audio).tanh()


class Brevity:
    def __call__(self, captions, references):
        return [-len(caption) for caption in captions]


def train(root, corpus, settings):
    """The run's folder, and its stored test captions in the order of the clips."""
    run_in_process(job := quick_job(root, corpus, settings))
    rows = read_csv(job.decoding.step.folder / "captions_test.csv")
    return job.decoding.training.step.folder, [row["caption_predicted"] for row in rows]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus):
    return train(tmp_path_factory.mktemp("root"), corpus, {"epochs": 12, "encoder.width": 4})


@pytest.fixture
def model(trained):
    return aac.load(trained[0])


@pytest.fixture
def files(corpus):
    return [clip.path for clip in corpus.test.clips]


@torch.no_grad()
def word_by_word(model, file, tokens, start):
    """From the clip alone and each prefix anew: the normalised sum, and the sum that beams use."""
    numbers = [model.vocabulary.index(token) for token in (start, *tokens)]
    audio, normalised, raw = model.module.encode(model.features(file)), 0.0, 0.0
    for length in range(1, len(numbers)):
        row = model.module(torch.tensor([numbers[:length]]), model.module.start(audio))[0][0, -1]
        raw += row[numbers[length]].item()
        normalised += math.log(row[numbers[length]].double().exp() / row.double().exp().sum())
    return normalised, raw


KINDS = {
    "transformer": {},
    "gru": {"decoder": "gru", "encoder.stored": True},
    "attention_gru": {"decoder": "attention_gru", "train.tokens": "characters"},
    "bert": {"decoder": "bert", "decoder.weights": "bert"},
    "gpt2": {"decoder": "gpt2", "decoder.weights": "gpt2", "fusion": "dual"},
    "dual": {"fusion": "dual"},
    "renormalised": {"fusion": "dual", "fusion.renormalise": True, "decode.max_tokens": 3},
    "plug-ins": {"encoder": "Halving", "decoder": "Elman"},
    "waveform and base": {"encoder": "Framed", "decoder": "Gated"},
}


SLOW = ("attention_gru", "bert", "gpt2", "renormalised", "waveform and base")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind in SLOW)) for kind in KINDS]
)
def test_n_best_lists_agree_with_the_stored_captions_and_with_teacher_forcing(
    kind, tmp_path, corpus, files, request, forgetting_plugins
):
    aac.plugin("encoder")(Halving), aac.plugin("decoder")(Elman)
    aac.plugin("encoder", input=aac.Waveform(8000))(Framed)
    aac.plugin("decoder", base="transformer")(Gated)
    settings = {"epochs": 4, "encoder.width": 4, "decode.max_tokens": 12} | KINDS[kind]
    if weights := settings.get("decoder.weights"):
        settings["decoder.weights"] = request.getfixturevalue("small_models") / weights
    folder, stored = train(tmp_path, corpus, settings)
    model = aac.load(folder)
    lists = model.n_best(files)
    assert [found[0].text for found in lists] == model.caption(files) == stored
    assert len({found[0].score for found in lists}) > 3, "the clips must be told apart"
    start = {"bert": "[CLS]", "gpt2": "<|endoftext|>"}.get(kind, "<sos>")
    for file, found in list(zip(files, lists, strict=True))[1:3]:
        scores = [each.score for each in found]
        assert 1 < len(found) <= 3 and scores == sorted(scores, reverse=True)
        for each in found:
            normalised, raw = word_by_word(model, file, each.tokens, start)
            assert each.log_prob == pytest.approx(normalised, abs=1e-3)
            assert each.score == pytest.approx(raw / len(each.tokens), abs=1e-4)
            assert (abs(raw - normalised) > 0.01) == (kind in ("dual", "gpt2"))
        texts = [found[0].text, "", corpus.train.captions[0][0]]
        expected = [word_by_word(model, file, model.tokenize(t), start)[0] for t in texts]
        assert model.log_prob(file, texts) == pytest.approx(expected, abs=1e-3)
    if kind == "bert":
        with pytest.raises(ValueError, match="1201 tokens, but this decoder accepts"):
            model.log_prob(files[0], "a " * 1200)


def test_the_n_best_list_of_a_table_of_bigrams_is_the_one_worked_by_hand():
    table = {(START, 4): 0.5, (START, 5): 0.4, (START, END): 0.1, (4, END): 0.7, (5, 6): 0.9}
    audio = [Frames(torch.zeros(1, 1, 1), torch.ones(1))]
    (found,) = n_best_search(Bigrams(table | {(6, END): 0.9}), audio, Vocabulary.special, 3, 3)
    assert [each.tokens for each in found] == [[5, 6, END], [4, END], [END]]
    expected = [math.log(0.4 * 0.9 * 0.9) / 3, math.log(0.5 * 0.7) / 2, math.log(0.1)]
    assert [each.score for each in found] == pytest.approx(expected)


def test_a_captions_log_probability_is_the_beams(model, files):
    found = model.n_best(files[0], 7)
    assert len({each.text for each in found}) == 7
    totals = [each.score * len(each.tokens) for each in found]
    assert model.log_prob(files[0], [each.text for each in found]) == pytest.approx(totals, 1e-4)
    assert model.n_best(files[0], 2, beam=7) == found[:2]


def test_a_module_whose_outputs_are_uniform_gives_each_token_one_share(model, files):
    model.module.decoders[0].output.register_forward_hook(lambda _, __, logits: 0 * logits)
    first, second = model.vocabulary[4:6]
    assert model.tokenize(f"{first.upper()}, {second}!") == [first, second, "<eos>"]
    expected = -3 * math.log(len(model.vocabulary))
    assert model.log_prob(files[0], f"{first.upper()}, {second}!") == pytest.approx(expected)


def test_lists_are_paired_and_a_single_item_goes_with_each(model, files, corpus):
    texts = [clip[0] for clip in corpus.train.captions[: len(files)]]
    table = np.array([[model.log_prob(file, text) for text in texts] for file in files])
    assert model.log_prob(iter(files), iter(texts)) == pytest.approx(table.diagonal(), abs=1e-3)
    assert model.log_prob(files, texts[2]) == pytest.approx(table[:, 2], abs=1e-3)
    assert model.log_prob(files[3], texts * 7) == pytest.approx([*table[3]] * 7, abs=1e-3)
    assert model.caption([]) == model.n_best([]) == model.log_prob([], []) == []


@pytest.mark.parametrize("rate", [32_000, 44_100])
def test_a_waveform_is_read_as_its_file_is(model, files, tmp_path, rate):
    samples = soundfile.read(files[0])[0]
    soundfile.write(file := tmp_path / "clip.wav", samples, rate, "FLOAT")
    tensor = torch.tensor(samples, requires_grad=True)
    for waveform in (samples, tensor[None], samples[:, None]):
        found = model.features(waveform, sample_rate=rate)
        torch.testing.assert_close(found.values, model.features(file).values)
    from_array, from_file = model.n_best([samples, file], sample_rate=rate)
    assert [each.text for each in from_array] == [each.text for each in from_file]


def test_a_word_outside_the_vocabulary_is_named_or_scored_as_unknown(model, files):
    known = model.vocabulary[4]
    with pytest.raises(ValueError, match="lacks 'zebra', 'yodels', so"):
        model.log_prob(files[0], f"{known} zebra yodels zebra")
    expected = word_by_word(model, files[0], [known, "<unk>", "<eos>"], "<sos>")[0]
    assert model.log_prob(files[0], f"{known} zebra", unknown="unk") == pytest.approx(expected)


def test_the_module_can_be_trained_and_keeps_its_mode(model, trained, files):
    assert isinstance(model.module, nn.Module) and not model.module.training
    model.module.train().fusion.eval()
    before = torch.get_rng_state()
    assert model.caption(files) == trained[1] and torch.get_rng_state().equal(before)
    assert model.module.decoders[0].training and not model.module.fusion.training
    model.module.encode(model.features(files[:2]))[0].values.sum().backward()
    assert any(weight.grad is not None for weight in model.module.encoder.parameters())


def test_a_run_loads_without_the_plugins_that_only_trained_it(
    tmp_path, corpus, files, forgetting_plugins
):
    aac.plugin("metric")(Brevity)
    settings = {"epochs": 1, "extra_metric": "Brevity", "train.select_by": "Brevity"}
    folder, stored = train(tmp_path, corpus, settings)
    del REGISTERED["metric Brevity"]
    assert aac.load(shutil.move(folder, tmp_path / "moved")).caption(files) == stored


SECOND = np.zeros(8000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, f: m.caption(SECOND), "needs its sample rate"),
        (lambda m, f: m.caption(SECOND, sample_rate=44.1), "sample_rate=44.1"),
        (lambda m, f: m.caption(f, sample_rate=8000), "stores its own sample rate"),
        (lambda m, f: m.caption(SECOND.astype("int16"), sample_rate=8000), "32768"),
        (lambda m, f: m.caption(SECOND.reshape(2, -1), sample_rate=8000), "several channels"),
        (lambda m, f: m.caption(SECOND[:0], sample_rate=8000), "no samples"),
        (lambda m, f: m.caption(SECOND + np.nan, sample_rate=8000), "has NaN"),
        (lambda m, f: m.caption(np.zeros(601_000), sample_rate=1000), "longer than 600 s"),
        (lambda m, f: m.caption([0.1, 0.2], sample_rate=8000), "not of the type float"),
        (lambda m, f: m.caption(None), "not of the type NoneType"),
        (lambda m, f: m.caption(f.parent), "is a folder"),
        (lambda m, f: m.caption("absent.wav"), "no file 'absent.wav'"),
        (lambda m, f: m.caption(__file__), "cannot be used"),
        (lambda m, f: m.caption(f, beam=0), "beam=0"),
        (lambda m, f: m.n_best(f, 5, beam=2), "cannot give n=5"),
        (lambda m, f: m.log_prob([f, f], ["a"]), "have 2 and 1 items"),
        (lambda m, f: m.log_prob(f, math.nan), "A caption must be a string"),
        (lambda m, f: m.log_prob(f, "a", unknown="skip"), "unknown=skip"),
        (lambda m, f: aac.load(f.parent), "is not a trained run"),
        (lambda m, f: aac.load([f]), "the folder of one run"),
        (lambda m, f: aac.load(f, device="gpu"), "device='gpu' cannot be used"),
    ],
)
def test_bad_input_is_named(model, files, call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call(model, files[0])
