"""The GPU check covers every component, and each kind of check fails when it should."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from aac.config.experiment import SPECS, effective, resolve
from aac.config.registry import REGISTERED, DecoderSpec
from aac.models import beam
from aac.training import activation_checkpointing, objective
from aac.training import trainer as caption_loop
from aac.training.losses import ge2e, proxy
from aac.training.trainer import CaptionTrainer
from benchmarks.gpu_check import benchmark, synchronisation
from benchmarks.gpu_check.agreement import largest_error
from benchmarks.gpu_check.cases import BASE, cases
from benchmarks.gpu_check.checks import all_checks
from benchmarks.gpu_check.workspace import Workspace


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("check"), gpu=False)


def test_every_component_that_the_models_register_is_checked():
    used = [effective(resolve("tiny", settings)) for settings in cases().values()]

    def values(path):
        return {each[path] for each in used if path in each}

    assert values("encoder.name") == {
        "cnn10",
        "cnn14",
        "resnet38",
        "convnext_tiny",
        *(
            f"hf:made-up:{name}"
            for name in ("whisper", "wav2vec2", "audio-spectrogram-transformer")
        ),
    }
    built_in = {"transformer", "gru", "attention_gru", "bert", "gpt2"}
    assert values("decoder.name") == {*built_in, "hf:made-up:llama"}
    assert values("proxy.loss") == set(proxy._DISTANCES)
    assert values("proxy.pooling") == {"mean", "max", "mean_max"}
    assert values("fusion.name") == {"high", "low", "fused", "dual"}
    assert values("fusion.alignment") == {"front", "behind", "upsample"}
    assert values("train.match_head") == values("encoder.stored") == {False, True}


def test_a_new_choice_gets_its_checks_by_itself(monkeypatch):
    monkeypatch.setitem(REGISTERED, "decoder lstm", DecoderSpec(name="lstm"))
    for path, new in {"decoder.name": "lstm", "train.precision": "fp8"}.items():
        monkeypatch.setitem(SPECS, path, replace(SPECS[path], choices=(*SPECS[path].choices, new)))
    expected = {"agreement/decoder=lstm/fp8", "no-sync/decoder=lstm/auto", "benchmark/decoder=lstm"}
    assert expected | {"resume/fp8"} <= all_checks().keys()


def test_a_choice_that_no_case_would_exercise_is_an_error(monkeypatch):
    monkeypatch.setitem(SPECS, "proxy.loss", replace(SPECS["proxy.loss"], when=lambda _: False))
    with pytest.raises(LookupError, match=r"proxy\.loss=cosine has no effect"):
        cases()


def test_an_error_is_relative_to_the_tensors_norm():
    expected = {"weight": torch.tensor([3.0, 4.0]), "bias": torch.zeros(1)}
    found = {"weight": torch.tensor([3.0, 4.5]), "bias": torch.tensor([1e-9])}
    assert largest_error("gradients", found, expected, 0.11) == pytest.approx(0.1)
    for wrong in (found, expected | {"bias": torch.tensor([torch.nan])}, {"bias": found["bias"]}):
        with pytest.raises(AssertionError, match="gradients"):
            largest_error("gradients", wrong, expected, 0.09)


def on_the_device(monkeypatch, owner, name, faulty):
    """The reference, which runs with oneDNN off, keeps the sound function."""
    sound = getattr(owner, name)

    def either(*args, **kwargs):
        if torch.backends.mkldnn.enabled:
            return faulty(sound, *args, **kwargs)
        return sound(*args, **kwargs)

    monkeypatch.setattr(owner, name, either)


def scaled(factor):
    return lambda sound, *args, **kwargs: sound(*args, **kwargs) * factor


def scaled_gradient(factor):
    def faulty(sound, *args, **kwargs):
        result = sound(*args, **kwargs)
        return result.detach() + factor * (result - result.detach())

    return faulty


def other_momentum(sound, *args):
    return sound(*args[:6], 0.11, *args[7:])


def doubled_rate(sound, optimizer, rate):
    sound(optimizer, 2 * rate)


def no_rate(sound, optimizer, rate):
    sound(optimizer, 0.0)


def other_words(sound, scores, log_p, width):
    return sound(scores, log_p.flip(2).nan_to_num(neginf=-99), width)


def reads_the_loss(sound, *args):
    loss = sound(*args)
    return loss if loss.isfinite() else 0


def reads_the_scores(sound, scores, log_p, width):
    return sound(scores, log_p, width + (log_p.max().item() > 1))


def forgets_adam(sound, trainer, tensors):
    sound(trainer, {name: t for name, t in tensors.items() if not name.startswith("adam")})


def ignored(sound, *args):
    pass


FAULTS = [
    ("agreement/base/fp32", objective, "caption_loss", scaled(1.001), "losses"),
    ("agreement/base/fp32", functional, "avg_pool2d", scaled_gradient(1.03), "gradients"),
    ("agreement/base/bf16", functional, "avg_pool2d", scaled_gradient(0), "gradients"),
    ("agreement/base/fp16", functional, "gelu", scaled_gradient(torch.nan), "losses"),
    ("agreement/base/fp32", caption_loop, "set_rate", doubled_rate, "update"),
    ("agreement/base/fp32", functional, "batch_norm", other_momentum, "statistics"),
    ("agreement/base/fp32", beam, "best_extensions", other_words, "captions differ"),
    ("agreement/proxies", ge2e, "centroid_cosines", scaled(1.1), "differ by more"),
    ("stored/base", functional, "avg_pool2d", scaled(1.01), "outputs"),
    ("resume/fp32", CaptionTrainer, "restore", forgets_adam, "not restored"),
    ("resume/fp32", caption_loop, "seed_torch", ignored, "the resumed run's loss"),
    ("stages/lhdff/fp32", caption_loop, "set_rate", no_rate, "the loss went from"),
    ("no-sync/base/auto", objective, "caption_loss", reads_the_loss, "synchronizing"),
    ("no-sync/base/auto", beam, "best_extensions", reads_the_scores, "synchronizing"),
    ("benchmark/encoder=cnn10", objective, "caption_loss", scaled(torch.nan), "the loss is nan"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "owner", "function", "faulty", "cause"),
    FAULTS,
    ids=[f"{each[0]}: {each[2]}" for each in FAULTS],
)
def test_a_fault_on_the_device_is_found(space, monkeypatch, name, owner, function, faulty, cause):
    space.trainer(BASE)  # what the checks share is made without the fault
    on_the_device(monkeypatch, owner, function, faulty)
    with pytest.raises((AssertionError, RuntimeError), match=cause):
        all_checks()[name](space)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stages/lhdff/fp32", "resume/other-device"])
def test_a_checkpoint_that_is_not_continued_is_found(space, monkeypatch, name):
    monkeypatch.setattr("aac.stages.resuming.save_epoch", lambda *args: None)
    with pytest.raises(AssertionError, match=r"trained again|trained the epochs"):
        all_checks()[name](space)


def test_a_run_that_fell_back_to_the_cpu_is_found(tmp_path, monkeypatch):
    claimed = Workspace(tmp_path, gpu=False).hardware()
    monkeypatch.setattr("benchmarks.gpu_check.workspace.claim_hardware", lambda *args: claimed)
    with pytest.raises(AssertionError, match="cpu"):
        Workspace(tmp_path, gpu=True).hardware()


def test_a_guard_that_misses_a_wait_is_found(space, monkeypatch):
    synchronisation.a_wait_is_noticed(space)
    monkeypatch.setattr(synchronisation, "_READS", set())
    with pytest.raises(AssertionError, match="went unnoticed"):
        synchronisation.a_wait_is_noticed(space)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "faulty", "cause"),
    [
        ("checkpoint", partial(checkpoint, preserve_rng_state=False), "gradients"),
        ("_as_before", lambda *args: nullcontext(), "statistics"),
    ],
)
def test_a_second_pass_that_differs_from_the_first_is_found(
    space, monkeypatch, name, faulty, cause
):
    monkeypatch.setattr(activation_checkpointing, name, faulty)
    with pytest.raises(AssertionError, match=cause):
        all_checks()["checkpointing/base"](space)


def test_a_model_that_does_not_fit_is_checkpointed_before_its_batch_is_halved(space, monkeypatch):
    def on_a_small_card(space, settings, workload, checkpointing):
        if workload.batch > settings["fits"] * (2 if checkpointing else 1):
            raise RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED")
        return f"{workload.batch} clips"

    monkeypatch.setattr(benchmark, "ON_CPU", benchmark.ON_GPU)
    monkeypatch.setattr(benchmark, "_measure", on_a_small_card)
    assert [benchmark.measure(space, {"fits": clips}) for clips in (32, 16, 5)] == [
        "32 clips",
        "it fits only with activation checkpointing; 32 clips",
        "a batch of 16 does not fit even checkpointed; 8 clips",
    ]
    with pytest.raises(RuntimeError, match="ALLOC_FAILED"):
        benchmark.measure(space, {"fits": 0})
