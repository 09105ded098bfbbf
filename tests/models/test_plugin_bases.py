"""Plug-ins that build on a built-in encoder or decoder."""

import shutil

import pytest
import torch
from torch import nn

import aac
from aac import Experiment, Frames, Sweep, plugin
from aac.common.errors import InputError
from aac.config.experiment import effective, resolve
from aac.data.corpus import Clip, Corpus, Split
from aac.models.captioner import Captioner
from aac.planning.checks import check_weights_load
from aac.planning.grid import expand
from aac.planning.labels import Labeller
from aac.stages import estimates
from aac.stages.assembly import new_model, new_vocabulary
from aac.store.layout import WEIGHTS, captions_file
from aac.training.captioning import caption_clips
from aac.training.checkpoint import load_tensors
from tests.support import pretend_edit, quick_job, read_csv, run_in_process, trainer_for

pytestmark = pytest.mark.usefixtures("own_plugins")

NOISY = {"encoder.dropout": 0.2, "decoder.dropout": 0.2, "fusion.dropout": 0.2}
NOISY |= {"augment.time_stripes": 1, "augment.band_stripes": 1}
#: What a plug-in is to do. The state of a library's object is in no key.
notes = nn.Identity()


class Same(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base

    def forward(self, *given):
        return self.base(*given)


class SameDecoder(Same):
    pass


class Adapted(Same):
    stages = 1

    def __init__(self, base):
        super().__init__(base)
        self.adapter = nn.Linear(base.widths[-1], 12)

    def forward(self, features):
        values, lengths = self.base(features)[-1]
        return Frames(self.adapter(values), lengths)


class Prompted(Same):
    """Learnt vectors before the words, two calls to the base, and a layer that looks back."""

    def __init__(self, base):
        super().__init__(base)
        self.prompt = nn.Parameter(0.1 * torch.randn(1, 2, base.word_width))
        self.lstm = nn.LSTM(base.width, base.width, batch_first=True)

    def forward(self, words, audio):
        prompted = torch.cat([self.prompt.expand(len(words), -1, -1), words], dim=1)
        hidden = self.base(prompted, audio)[:, 2:]
        hidden -= 0.1 * self.base(words, audio.repeated_to(len(words)))
        return hidden + self.lstm(hidden)[0]


class Does(Same):
    def forward(self, *given):
        return notes.does(self.base, *given)


class DoesDecoder(Does):
    pass


class Forgetful(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.forward = base.forward


@pytest.fixture
def own_plugins(forgetting_plugins):
    for cls in (Same, Adapted, Does, Forgetful):
        plugin("encoder", base="cnn10")(cls)
    for cls in (SameDecoder, Prompted, DoesDecoder):
        plugin("decoder", base="transformer")(cls)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("panns") / "trunk.pth"
    torch.save(Captioner(resolve("tiny"), 9, seed=77).encoder.state_dict(), path)
    return path


@pytest.fixture
def job(root, three_clips):
    return lambda settings, seed=0: quick_job(root, three_clips, settings, seed)


def wrapped(settings):
    bases = {"Same.base": settings.get("encoder", "cnn10")}
    bases["SameDecoder.base"] = settings.get("decoder", "transformer")
    return settings | bases | {"encoder": Same, "decoder": SameDecoder}


def outcome(job, checkpointed=False):
    trainer, vocabulary = trainer_for(job)
    if checkpointed:
        trainer.checkpoint_activations()
    losses = [trainer.run_epoch(epoch) for epoch in range(2)]
    weights = trainer.model.state_dict().items()
    captions = caption_clips(trainer.model, vocabulary, trainer.data.features, 3, 8)
    return losses, captions, {k.replace("module.base.built_in.", ""): v for k, v in weights}


def assert_same(ours, theirs):
    assert ours[:2] == theirs[:2]
    torch.testing.assert_close(ours[2], theirs[2], rtol=0, atol=0)


@pytest.mark.parametrize(
    "model",
    [
        {"fusion": "dual", "encoder.lr": 1e-3},
        {"decoder": "attention_gru", "encoder.frozen": True},
        {"encoder.stored": True, "fusion": "fused", "decoder.frozen": True},
        pytest.param({"encoder": "resnet38", "decoder": "bert"}, marks=pytest.mark.slow),
    ],
)
def test_a_wrapper_that_adds_nothing_trains_as_the_built_in_does(job, model, checkpoint):
    settings = NOISY | model | ({} if "encoder" in model else {"encoder.weights": checkpoint})
    assert_same(outcome(job(wrapped(settings))), outcome(job(settings)))


@pytest.mark.parametrize(
    ("encoder", "decoder"),
    [("whisper", "gpt2"), pytest.param("wav2vec2", "bert", marks=pytest.mark.slow)],
)
def test_so_does_one_around_pretrained_hub_models(job, small_models, encoder, decoder):
    settings = {"encoder": f"hf:{small_models / encoder}", "decoder": decoder, "fusion": "dual"}
    settings |= NOISY | {"decoder.weights": small_models / decoder}
    expected = outcome(job(settings))
    assert_same(outcome(job(wrapped(settings))), expected)
    assert_same(outcome(job(wrapped(settings)), checkpointed=True), expected)


def test_the_bases_settings_weights_and_code_are_in_the_key(job, checkpoint, tmp_path, monkeypatch):
    def key(**changes):
        settings = wrapped({"encoder.weights": checkpoint}) | changes
        return job(settings).decoding.training.step.key

    copy, first = shutil.copy(checkpoint, tmp_path / "copy.pth"), key()
    assert key(**{"encoder.weights": copy}) == key(**{"decoder.state": 7}) == first
    copy.write_bytes(copy.read_bytes() + b"\0")
    changes = {"encoder.weights": copy, "encoder.dropout": 0.1, "decoder.layers": 2}
    changes |= {"Same.base": "cnn14", "SameDecoder.base": "gru"}
    assert len({first, *(key(**{path: value}) for path, value in changes.items())}) == 6
    for label in ("encoder cnn10", "load_checkpoint", "decoder transformer", "encoder cnn14"):
        with monkeypatch.context() as patch:
            pretend_edit(patch, label)
            assert (key() == first) == (label == "encoder cnn14")


def test_a_hub_base_counts_by_its_content_and_its_run_captions_without_it(
    job, small_models, tmp_path, three_clips
):
    def on(models):
        settings = {"encoder": f"hf:{models / 'whisper'}", "decoder": "gpt2", "epochs": 1}
        settings |= {"decoder.weights": models / "gpt2", "encoder.stored": True}
        return job(wrapped(settings) | {"decoder": Prompted, "Prompted.base": "gpt2"})

    run = on(copy := shutil.copytree(small_models, tmp_path / "models"))
    training = run.decoding.training
    assert training.step.key == on(small_models).decoding.training.step.key
    assert {"encoder whisper", "decoder gpt2"} <= training.step.code.keys()
    check_weights_load([training])
    run_in_process(run)
    shutil.rmtree(copy)
    found = aac.caption(training.step.folder, [clip.path for clip in three_clips.test.clips])
    stored = read_csv(run.decoding.step.folder / captions_file("test"))
    assert [each.text for each in found] == [row["caption_predicted"] for row in stored]


def test_freezing_fixes_the_base_and_trains_what_is_added(job, checkpoint):
    settings = {"encoder": Adapted, "decoder": Prompted, "encoder.weights": checkpoint}
    trainer, _ = trainer_for(job(settings | {"encoder.frozen": True, "decoder.frozen": True}))
    before = {name: each.clone() for name, each in trainer.model.state_dict().items()}
    trainer.run_epoch(0)
    after = trainer.model.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {n for n in before if ".base." not in n and n != "embedding.weight"}
    base = trainer.model.encoder.module.base.built_in
    torch.testing.assert_close(base.state_dict(), torch.load(checkpoint), rtol=0, atol=0)
    with pytest.raises(InputError, match=r"adapter.weight, and encoder.stored=true would never"):
        check_weights_load([job(settings | {"encoder.stored": True}).decoding.training])


def test_the_parts_learning_rates_are_those_of_the_bases(job):
    settings = {"encoder": Adapted, "decoder": Prompted, "lr": 0.5}
    trainer, _ = trainer_for(job(settings | {"encoder.lr": 0.25, "decoder.lr": 0.125}))
    scales = {w: g["lr_scale"] for g in trainer.optimizer.param_groups for w in g["params"]}
    for part, scale in ((trainer.model.encoder, 0.5), (trainer.model.decoders, 0.25)):
        found = {(".base." in name, scales[weight]) for name, weight in part.named_parameters()}
        assert found == {(True, scale), (False, 1)}


@pytest.mark.parametrize("base", ["transformer", "attention_gru", "gpt2"])
def test_the_cache_follows_the_beam(base):
    """Reordered and thinned as a beam does, step by step gives what whole captions give."""
    settings = {"decoder": Prompted, "Prompted.base": base, "blind": True}
    model = Captioner(resolve("tiny", settings), 9, seed=0).eval().requires_grad_(False)
    audio = Frames(torch.randn(3, 4, 64), torch.tensor([4, 2, 3]))
    (state,) = states = model.start([audio])
    model(torch.tensor([[1], [1], [1]]), states)
    state.reorder(torch.tensor([0, 0, 1, 1, 2, 2]))
    model(torch.tensor([[2], [3], [4], [5], [6], [7]]), states)
    state.reorder(torch.tensor([1, 0, 2, 2, 5, 4]))
    state.keep(torch.tensor([2, 1]), torch.tensor([4, 5, 2, 3]))
    found = model(torch.tensor([[8], [2], [3], [5]]), states)[0]
    whole = torch.tensor([[1, 7, 8], [1, 6, 2], [1, 4, 3], [1, 4, 5]])
    expected = model(whole, model.start([audio.select(torch.tensor([2, 1]))]))[0]
    torch.testing.assert_close(found, expected[:, -1:], atol=1e-4, rtol=1e-4)


def test_a_word_keeps_its_row_of_the_bases_output_layer_in_a_child(job, root, corpus):
    run_in_process(parent := job({"decoder": SameDecoder, "epochs": 1}))
    folder, clips = parent.decoding.training.step.folder, corpus.train.clips[3:6]
    clips = tuple(Clip(clip.name, clip.path, ("zebras and rain",)) for clip in clips)
    other = Corpus("other", True, *(Split(name, clips) for name in ("train", "val", "test")))
    child = quick_job(root, other, {"decoder": SameDecoder, "train.init": folder}).decoding.training
    words, name = new_vocabulary(child), "decoders.0.module.base.built_in.output.weight"
    there = new_vocabulary(parent.decoding.training).tokens.index("rain")
    found = new_model(child, words).state_dict()[name][words.tokens.index("rain")]
    assert torch.equal(found, load_tensors(folder / WEIGHTS)[0][name][there])


def test_a_wrapper_has_the_labels_and_the_estimates_of_its_base(root, corpus, checkpoint):
    for settings in ({"decoder": "gpt2"}, {"encoder.weights": checkpoint}):
        plain, own = (
            quick_job(root, corpus, s).decoding.training for s in (settings, wrapped(settings))
        )
        label = Labeller(corpus, "tiny", [plain.experiment, own.experiment])
        assert label(own) == label(plain)
        assert ("encoder not pretrained" in label(own)) == ("decoder" in settings)
    assert estimates.stored_bytes(own) == estimates.stored_bytes(plain)
    for checkpointed in (False, True):
        needs = [estimates.training_bytes(each, False, checkpointed) for each in (own, plain)]
        assert needs[0] == pytest.approx(needs[1], rel=0.1)


def test_the_base_is_an_axis_with_its_own_settings_and_tap():
    grid = {"encoder": Same, "Same.base": ["cnn14", "hf:a/b"], "encoder.width": [4, 8]}
    cells = expand(Sweep(base=Experiment(fusion="low"), grid=grid), "tiny", {}).cells
    assert {cell.name: effective(cell.experiment)["fusion.tap"] for cell in cells} == {
        "Same.base=cnn14,encoder.width=4": 4,
        "Same.base=cnn14,encoder.width=8": 4,
        "Same.base=hf:a/b": 1,
    }
    for grid, message in [
        ({"encoder": Same, "Same.base": "cnn41"}, "Same.base=cnn41 is not known. Did you mean"),
        ({"encoder": Same, "Same.base": Adapted}, "Adapted is a plug-in"),
        ({"encoder": Same, "fusion": "low", "fusion.tap": 4}, "last stage of encoder=Same"),
        ({"encoder": Adapted, "fusion": "dual"}, "encoder=Adapted has one stage"),
    ]:
        with pytest.raises(InputError, match=message):
            expand(Sweep(grid=grid), "tiny", {})


@pytest.mark.parametrize(
    ("own", "mistake", "message"),
    [
        (Forgetful, None, "Forgetful does not keep its base"),
        (Does, lambda base, x: base(x)[-1], "returned 1 stage, .* have 4. .* set `stages = 1`"),
        (Does, lambda base, x: base(x).values, r"no attribute 'values'. See .*_bases.py, line \d"),
        (DoesDecoder, lambda base, w, a: base(w, a)[..., :5], r"\(captions, words, 64\)"),
        (DoesDecoder, lambda base, w, a: base(w, a.values), "The base takes words of shape"),
        (DoesDecoder, lambda base, w, a: base(w.repeat(2, 1, 1), a), "The base takes words"),
        (DoesDecoder, lambda base, w, a: base(w, a) + a.mean()[:, None], "one row per clip"),
        (DoesDecoder, lambda base, w, a: base(w.flip(1), a).flip(1), "is not causal"),
        (DoesDecoder, lambda base, w, a: base(w / w.shape[1], a), "decodes word by word"),
    ],
)
def test_a_mistake_is_named_while_planning(job, own, mistake, message):
    notes.does, part = mistake, "decoder" if own is DoesDecoder else "encoder"
    with pytest.raises(InputError, match=message):
        check_weights_load([job({part: own}).decoding.training])
