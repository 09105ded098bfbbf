"""Self-critical training: its estimator, its reward, and how its settings divide."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider
from torch.overrides import TorchFunctionMode

from aac import Experiment
from aac.config.chains import parent_of, training_identity
from aac.config.experiment import effective, resolve
from aac.data.batches import Sample
from aac.data.vocabulary import END, START, Vocabulary
from aac.metrics.cider import CiderD
from aac.metrics.ngrams import ReferenceNgrams
from aac.models.captioner import Captioner
from aac.models.frames import Frames
from aac.training.self_critical import (
    Reward,
    caption_log_probs,
    draw_captions,
    on_host,
    policy_gradient_loss,
)
from tests.support import losses_of, quick_job, trainer_for

SPECIAL, WORDS = Vocabulary.special, (4, 5)
CRITICAL = {"train.objective": "self_critical"}
#: All that can be drawn in two steps: the last four are cut off.
CAPTIONS = [[END], *([w, END] for w in WORDS), *map(list, itertools.product(WORDS, WORDS))]
REWARDS = torch.tensor([0.0, 1.0, 0.2, 3.0, 0.5, 0.0, 2.0])


def toy(settings):
    model = Captioner(resolve("tiny", {"decoder.width": 8}, settings), 6, seed=1).eval()
    draws = torch.Generator().manual_seed(0)
    audio = [
        Frames(torch.randn(1, 3, 8, generator=draws), torch.tensor([3])) for _ in model.readers
    ]
    return model, audio


def probability(model, audio, caption):
    """By the chain rule, over the end token and the two words."""
    total = 1
    for place, token in enumerate(caption):
        p = model(torch.tensor([[START, *caption[:place]]]), model.start(audio))[0][0, -1].exp()
        total = total * p[token] / p[[END, *WORDS]].sum()
    return total


def gradient(value, model):
    weights = [*model.decoders.parameters(), model.embedding.weight]
    return torch.cat([each.flatten() for each in torch.autograd.grad(value, weights)])


@pytest.mark.parametrize("samples", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"fusion": "dual"}, {"decoder": "gru"}], ids=str)
def test_the_estimators_expectation_is_the_exact_gradient_of_the_reward(settings, samples):
    model, audio = toy(settings)
    chances = torch.stack([probability(model, audio, each) for each in CAPTIONS])
    assert chances.sum().item() == pytest.approx(1)
    exact = gradient(chances @ REWARDS, model)
    log_p, expected_loss = caption_log_probs(model, audio, SPECIAL, CAPTIONS), 0
    for drawn in map(list, itertools.product(range(len(CAPTIONS)), repeat=samples)):
        loss = policy_gradient_loss(log_p[drawn][None], REWARDS[drawn][None])
        expected_loss = expected_loss + chances[drawn].prod().detach() * loss
    assert exact.norm() > 0.1
    torch.testing.assert_close(-gradient(expected_loss, model), exact, atol=1e-5, rtol=1e-3)


def test_the_loss_on_an_example_worked_by_hand():
    # The baselines are 2.5, 2 and 1.5.
    loss = policy_gradient_loss(torch.tensor([[-1.0, -2, -4]]), torch.tensor([[1.0, 2, 3]]))
    assert loss.item() == pytest.approx(-(-1.5 * -1 + 0 * -2 + 1.5 * -4) / 3)


@pytest.mark.parametrize("settings", [{}, {"fusion": "dual"}], ids=str)
def test_captions_are_drawn_with_the_models_probabilities(settings):
    (model, audio), count = toy(settings), 4000
    chances = 1 - torch.rand(count, 2, generator=torch.Generator().manual_seed(0))
    chances[0], chances[1] = 1, 1e-30  # neither extreme may reach a banned token
    drawn = on_host(draw_captions(model, audio, SPECIAL, chances), END)
    assert all(each in CAPTIONS for each in drawn)
    for caption in CAPTIONS:
        p = probability(model, audio, caption).item()
        assert drawn.count(caption) / count == pytest.approx(p, abs=4 * math.sqrt(p / count))


SENTENCES = st.lists(st.sampled_from("a dog cat barks runs".split()), min_size=1, max_size=6)


@given(
    st.lists(st.lists(SENTENCES.map(" ".join), min_size=1, max_size=3), min_size=2, max_size=4),
    st.lists(st.tuples(SENTENCES.map(" ".join), st.integers(0, 3)), min_size=1, max_size=5),
)
def test_any_clips_scores_equal_pycocoevalcaps_with_the_weights_of_all(references, drawn):
    clips = [clip % len(references) for _, clip in drawn]
    found = CiderD(ReferenceNgrams(references)).of_clips([t for t, _ in drawn], np.array(clips))
    for score, (text, _), clip in zip(found, drawn, clips, strict=True):
        theirs = Cider().compute_score(
            dict(enumerate(references)), {n: [text] for n in range(len(references))}
        )
        assert score == pytest.approx(theirs[1][clip], abs=1e-9)


def test_the_reward_counts_the_end_token_as_a_word():
    references = [["A dog barks.", "The dog barks at a cat"], ["Rain falls"], ["A cat runs"]]
    vocabulary = Vocabulary.of(references)
    ended = {n: [f"{t.lower().strip('.')} end" for t in own] for n, own in enumerate(references)}
    tokens = vocabulary.encode("a dog barks")[1:]
    found = Reward(references, vocabulary, characters=False)([tokens, tokens[:-1]], [0, 0])
    for score, text in zip(found, ["a dog barks end", "a dog barks"], strict=True):
        assert score == pytest.approx(
            Cider().compute_score(ended, {n: [text] for n in ended})[1][0]
        )
    assert found[0] > found[1]


@pytest.fixture(scope="module")
def build(tmp_path_factory, corpus):
    root = tmp_path_factory.mktemp("self-critical")
    return lambda settings, *more: trainer_for(quick_job(root, corpus, CRITICAL | settings), *more)[
        0
    ]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("decoder", ["transformer", "attention_gru", "gpt2", "llama"])
def test_every_weight_but_the_encoders_learns(build, small_models, decoder, precision):
    name = f"hf:{small_models / decoder}" if decoder == "llama" else decoder
    trainer = build({"decoder": name, "fusion": "dual", "augment.frame_masks": 1}, precision)
    trainer.objective.reward = lambda captions, clips: np.array([len(set(c)) / 9 for c in captions])
    for layer in trainer.model.encoder.modules():  # an untrained one gives next to nothing
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data *= 4
    before = {name: each.clone() for name, each in trainer.model.state_dict().items()}
    assert trainer.run_epoch(0)["lr"] == trainer.experiment.self_critical.lr
    after = trainer.model.state_dict()
    same = {name for name in after if after[name].equal(before[name])}
    assert same == {name for name in after if name.startswith("encoder.")}


def test_dropout_is_off_so_that_the_model_that_draws_is_the_one_that_learns(build, small_models):
    trainer = build({"decoder": "gpt2", "decoder.weights": str(small_models / "gpt2")})
    trainer.objective.reward = lambda captions, clips: np.array([len(set(c)) / 9 for c in captions])
    batch = [Sample(0, (0,)), Sample(1, (0,))]
    first, second = (losses_of(trainer.objective.train(), batch)["loss"] for _ in range(2))
    assert first == second != 0


class Fetches(TorchFunctionMode):
    """Counts the reads on the host of a tensor that is on the `meta` device, and answers them."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.tolist and args[0].is_meta:
            self.count += 1
            return [[4 + n % 3, 5, END] for n in range(len(args[0]))]
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("settings", [{}, {"fusion": "dual", "decoder": "attention_gru"}], ids=str)
def test_a_step_on_a_device_waits_for_it_once(build, settings):
    """A `meta` tensor has no values, so any other read of one would be an error."""
    objective = build(settings).objective
    objective.hardware = type(objective.hardware)(torch.device("meta"), "fp32")
    objective.hardware.__dict__["autocast"] = torch.enable_grad  # `meta` has no autocast
    objective.hear._device = objective.hardware.device
    objective.to("meta").train()
    with Fetches() as fetches:
        losses_of(objective, [Sample(0, (0,)), Sample(1, (0,))])["loss"].backward()
    assert fetches.count == 1


def test_its_parent_is_the_cross_entropy_run_of_the_same_settings():
    settings = {"lambda": 0.5, "epochs": 7, "lr": 1e-3, "preset": "cnext_trans", "decoder.lr": 2e-3}
    child = resolve("paper", settings, CRITICAL)
    assert training_identity(parent_of(child)) == training_identity(resolve("paper", settings))
    train = child.train
    assert (train.lr, child.decoder.lr, train.schedule, train.warmup_epochs) == (
        *(5e-5, 5e-5, "constant", 0),
    )
    assert (train.epochs, train.weight_decay, child.proxy.weight, child.augment.mixup) == (
        20,
        0,
        0,
        0,
    )
    assert child != resolve("paper", settings, CRITICAL, {"lambda": 1})
    assert (parent_of(child).train.select_by, train.select_by) == ("val_loss", "val_cider_d")
    assert child.encoder.frozen and child.self_critical.samples == 5
    assert not {"train.lr", "train.epochs", "proxy.weight", "stage1.m"} & effective(child).keys()


@pytest.mark.parametrize(
    ("init", "own", "parents"),
    [
        ("some/run", (3, 1e-4), None),
        (Experiment(epochs=9, lr=1e-3), (3, 1e-4), (9, 1e-3)),
        (Experiment(lr=1e-3), (20, 1e-4), (3, 1e-3)),
    ],
)
def test_a_pace_that_no_parent_takes_is_the_second_stages(init, own, parents):
    child = resolve("paper", CRITICAL, {"train.init": init, "epochs": 3, "lr": 1e-4})
    assert (child.train.epochs, child.train.lr) == own
    if parent := parent_of(child):
        assert (parent.train.epochs, parent.train.lr) == parents
        assert parent.train.objective == "cross_entropy"
    assert resolve("paper", CRITICAL, {"train.init": init}).train.lr == 5e-5
