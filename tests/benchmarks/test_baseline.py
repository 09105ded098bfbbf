"""The benchmark compares like with like: the plain script computes what aac-sweep computes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from aac.config.experiment import resolve, spectrogram_of
from aac.config.runtime import Runtime
from aac.data.synthetic import write_synthetic
from aac.data.vocabulary import PAD, Vocabulary
from aac.models.beam import beam_search
from aac.models.captioner import Captioner
from aac.models.frames import Frames, join
from aac.models.frontend import LogMel
from aac.training.hardware import claim_hardware
from aac.training.objective import caption_loss
from benchmarks import baseline, baseline_2024, projection, recipe_sides
from benchmarks.__main__ import FULL, measure
from benchmarks.comparisons import TARGETS
from benchmarks.printing import as_text
from benchmarks.same_weights import for_baseline
from benchmarks.workload import Scale, timed_steps, write_corpus
from tests.support import PROJECT


def twins(words):
    ours, plain = Captioner(resolve("paper"), words, seed=0), baseline.Model(words)
    weights = for_baseline(ours.state_dict())
    own = {name for name, _ in plain.named_parameters() if not name.startswith("projection")}
    assert own <= weights.keys()
    plain.load_state_dict(plain.state_dict() | weights)
    return ours, plain


def test_stock_layers_give_the_same_loss_and_gradients():
    ours, plain = twins(20)
    for module in (*ours.eval().modules(), *plain.eval().modules()):
        if isinstance(module, nn.BatchNorm2d):  # a batch's statistics, and nothing random
            module.track_running_stats, module.running_mean, module.running_var = False, None, None
    sounds, tokens = torch.randn(2, 16_000), torch.tensor([[1, 5, 6, 7, 2], [1, 8, 2, 0, 0]])
    logmel = torch.stack(list(map(LogMel(spectrogram_of(resolve("paper"))), sounds)))
    audio = ours.encode(Frames(logmel, torch.tensor([51, 51])))
    log_p, _ = ours(tokens[:, :-1], ours.start(audio))
    found = caption_loss(log_p, tokens[:, 1:], tokens[:, 1:] != PAD, 0.1)
    expected = baseline.loss_of(plain, (sounds, tokens, torch.zeros(2, 512)), 0)
    torch.testing.assert_close(found, expected)
    (found + expected).backward()
    filled = {
        name: torch.zeros(1) if w.grad is None else w.grad for name, w in ours.named_parameters()
    }
    gradients = for_baseline(filled)
    for name, weight in plain.named_parameters():
        if weight.grad is not None:
            torch.testing.assert_close(gradients[name], weight.grad, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("width", [1, 3])
def test_the_uncached_beam_on_stock_layers_gives_the_same_captions(width):
    ours, plain = (model.eval() for model in twins(70))
    for bias in (ours.decoders[0].output.bias, plain.output.bias):
        bias.data[Vocabulary.special.end] += 1
    clips = [3 * torch.randn(1, frames, 128) for frames in (3, 9, 5, 4, 2, 7)]
    expected = [baseline.beam(plain, clip, width) for clip in clips]
    audio = join([Frames(clip, torch.tensor([clip.shape[1]])) for clip in clips])
    assert beam_search(ours, [audio], Vocabulary.special, width, 30) == expected
    assert len(set(map(len, expected))) > 1


def test_a_small_batch_is_padded_as_its_batch_of_32():
    random, like = (timed_steps(FULL, sorting) for sorting in (False, True))
    assert {len(step) for step in (*random, *like)} == {FULL.batch}
    padded = [np.mean([max(s.clip for s in step) for step in steps]) for steps in (random, like)]
    # The longest of 32 even draws from 15 to 30 s is 15 + 15 · 32/33 s on average.
    assert padded[0] == pytest.approx(295.5, abs=1)
    assert 225 < padded[1] < 225 * 1.08


def test_the_vocabulary_has_clothos_size(tmp_path):
    assert len(Vocabulary.of(write_corpus(tmp_path, [2], [1]).train.captions)) == 4400


def test_the_projection_counts_each_stage_as_often_as_it_runs():
    costs = projection.Costs(1, 1, 1, 1, 1, 1, (1, 2, 3), 1)
    assert projection.baseline_stages(costs) == {
        "preparation": 5929 + 1 + 72,
        "stage 1": 60 * 50,
        "training": 72 * 30 * 2,
        "validation": 72 * 30 * 9,
        "test": 72 * 4,
    }
    assert projection.product_stages(costs) == {
        "preparation": 5929 + 63 + 1,
        "stage 1": 12 * 50,
        "training": 63 * 30 * 2,
        "validation": 63 * 30 * 4,
        "test": 63 * 2 * 4,
    }


@pytest.mark.slow
@pytest.mark.usefixtures("java")
def test_the_script_trains_a_cell_by_itself(tmp_path):
    write_synthetic(tmp_path / "corpus", seed=1, clips={"train": 2, "val": 2, "test": 2})
    flags = ["corpus", "--weight", "0.5", "--epochs", "1", "--stage1-epochs", "1"]
    command = [sys.executable, PROJECT / "benchmarks" / "baseline.py", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "epoch 1: loss" in done.stdout and "'cider_d'" in done.stdout, done.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("java")
def test_every_comparison_runs_and_both_sides_agree(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    scale = Scale(
        2, 1, 1, 2, beam_stride=3, stage1_clips=8, split_clips=24, recipe_batch=2, tenths=(3, 6)
    )
    results = json.loads(json.dumps(measure(scale, claim_hardware(Runtime()))))
    assert all(results[name]["ratio"] > 0 for name in TARGETS)
    assert results["beam"]["same_captions"] == 8 and 8 <= results["beam"]["mean_words"] <= 20
    batched = results["beam_batched"]
    assert batched["same_captions"] == batched["clips"] and 8 <= batched["mean_words"] <= 20
    assert results["score"]["largest_difference"] < 1e-9
    assert "(a projection)" in as_text(results)


def test_the_2024_script_has_the_recipes_loss():
    ours = Captioner(recipe_sides.recipe(), 40, 0).eval()
    script = baseline_2024.Model(40).eval()
    shared = {k: v for k, v in for_baseline(ours.state_dict()).items() if "encoder" not in k}
    script.load_state_dict(shared | {"places": script.places})
    clips = [torch.randn(length, baseline_2024.CHANNELS) for length in (7, 4)]
    frames, lengths, tokens = batch = baseline_2024.collate(clips, [[1, 9, 8, 7, 2], [1, 5, 2]])
    log_p, _ = ours(tokens[:, :-1], ours.start(ours.fused([Frames(frames, lengths)])))
    expected = caption_loss(log_p, tokens[:, 1:], tokens[:, 1:] != PAD, 0.2)
    torch.testing.assert_close(baseline_2024.loss_of(script, batch, augments=False), expected)
