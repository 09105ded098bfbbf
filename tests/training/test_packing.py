"""`train.packed` against the padded step, and its dropout against its definition."""

import pytest
import torch

from aac.config.experiment import resolve
from aac.data.batches import Sample
from aac.data.features import Features
from aac.models.captioner import Captioner
from aac.models.packing import attend_quickly, dropout
from aac.training.hardware import Hardware
from aac.training.losses.base import Draws, TrainingSet
from aac.training.trainer import CaptionTrainer

DROPPING = {"train.packed": True, "decoder.dropout": 0.2, "fusion.dropout": 0.5}
STILL = {"decoder.dropout": 0, "fusion.dropout": 0, "encoder.frozen": True, "encoder.width": 4}


def trainer_of(settings, precision="fp32"):
    draws = torch.Generator().manual_seed(0)
    clips = [torch.randn(n, 64, generator=draws).numpy() for n in (64, 40, 90, 50)]
    words = [[torch.randint(4, 30, (n,), generator=draws).tolist() for n in (3, 17)] for _ in clips]
    captions = [[[1, *each, 2] for each in own] for own in words]
    data = TrainingSet(Features(held=clips), captions, 30, torch.randn(4, 512, generator=draws))
    experiment = resolve("tiny", settings)
    data = TrainingSet(data.features, captions, 30, data.proxies[:, : experiment.stage1.width])
    hardware = Hardware(torch.device("cpu"), precision)
    return CaptionTrainer(Captioner(experiment, 30, 0), experiment, data, 0, hardware)


def loss_and_gradients(trainer, chosen):
    objective = trainer.objective.train()
    torch.manual_seed(0)
    loaded = objective.load([Sample(clip, own) for clip, own in enumerate(chosen)])
    loss = objective(loaded, Draws(0, 0), 0.0)["loss"]
    return [loss, *torch.autograd.grad(loss, trainer.trained, materialize_grads=True)]


@pytest.mark.parametrize("chosen", [[(0, 1)] * 4, [(0,), (0, 1), (1,), (0,)]])
@pytest.mark.parametrize(
    "settings",
    [{}, {"fusion": "dual", "lambda": 0.5, "pooling": "max"}, {"augment.mixup": 0.4}],
    ids=str,
)
def test_without_dropout_it_has_the_padded_steps_loss_and_gradients(settings, chosen):
    padded, packed = (trainer_of(STILL | settings | {"train.packed": on}) for on in (False, True))
    assert list(packed.model.state_dict()) == list(padded.model.state_dict())
    found = (loss_and_gradients(each, chosen) for each in (packed, padded))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_activation_checkpointing_draws_the_same_masks_again(precision):
    plain, saving = (trainer_of(DROPPING, precision) for _ in range(2))
    saving.checkpoint_activations()
    found = (loss_and_gradients(each, [(0, 1)] * 4) for each in (plain, saving))
    torch.testing.assert_close(*found, atol=0, rtol=0)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    values = torch.ones(1001, 999, requires_grad=True)
    first, second = dropout(values, share), dropout(values, share)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-4)
    assert (first == 0).float().mean() == pytest.approx(share, abs=0.002)
    for other in (second, first.roll(1)):
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(share**2, abs=0.002)
    assert torch.autograd.grad(first.sum(), values)[0].equal(first)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_is_torchs_where_nothing_is_dropped(causal):
    parts = torch.randn(3, 2, 4, 5, 8, generator=torch.Generator().manual_seed(0))
    mask = None if causal else (torch.arange(5) < torch.tensor([[5], [2]]))[:, None, None]
    expected = torch.nn.functional.scaled_dot_product_attention(*parts, mask, is_causal=causal)
    torch.testing.assert_close(attend_quickly(*parts, mask, causal, 1e-9), expected)
