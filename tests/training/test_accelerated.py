"""The code for GPUs, as far as it can be shown without one.

Tensors on the `meta` device have no values, so whatever would wait for a GPU's is an error there.
"""

import shutil
import threading
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from aac.config.runtime import Runtime
from aac.config.settings import Stage1
from aac.data.batches import usual_length
from aac.data.vocabulary import Vocabulary
from aac.models.beam import Beam
from aac.models.caption_encoder import CaptionEncoder
from aac.models.encoders.panns import ConvBlock
from aac.stages.assembly import make_trainer, new_vocabulary
from aac.training.audio_inputs import AudioInputs
from aac.training.hardware import Hardware, claim_hardware
from aac.training.loading import prefetched
from aac.training.losses.ge2e import GE2ELoss
from aac.training.proxy_loop import _encode
from tests.support import prepare, quick_job, trainer_for

META, CPU = torch.device("meta"), torch.device("cpu")
RANDOM = {"augment.time_stripes": 2, "augment.band_stripes": 2, "lambda": 1, "decoder.dropout": 0.1}
RECIPES = [
    {"preset": "lhdff", "train.all_captions": False},
    {"preset": "cl4ac", "encoder": "resnet38", "pooling": "mean_max"},
    {"preset": "at_cnn10", "encoder.stored": True},
    {"preset": "lhdff_fused", "decoder": "gru", "encoder": "cnn14"},
    {"preset": "pre_bert"},
    {"decoder": "gpt2", "fusion": "low"},
]


class Elsewhere(Hardware):
    def autocast(self):
        return nullcontext()


class NoWaiting(TorchDispatchMode):
    """Refuses a blocking copy to the device, and a CPU tensor among a device operation's inputs."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [
            t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.dim()
        ]
        assert len({t.device for t in tensors}) <= 1, f"{operation} mixes devices"
        if operation is torch.ops.aten._to_copy.default and args[0].device == CPU:
            assert kwargs.get("device") != META or kwargs.get("non_blocking"), "a blocking copy"
        return operation(*args, **kwargs)


def trainer_on(hardware, job):
    training = prepare(job)
    return make_trainer(training, new_vocabulary(training), hardware)


@pytest.mark.parametrize("wait", [lambda t: t.to(META), lambda t: t.to(META, non_blocking=True)[t]])
def test_the_guard_notices_a_wait(wait):
    with pytest.raises(AssertionError), NoWaiting():
        wait(torch.tensor([0, 1]))


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_neither_a_training_step_nor_a_beam_step_waits_for_the_device(tmp_path, corpus, recipe):
    trainer = trainer_on(Elsewhere(META, "fp32"), quick_job(tmp_path, corpus, RANDOM | recipe))
    trainer.optimizer = torch.optim.SGD(trainer.trained)  # fused Adam does not take `meta`
    hear = AudioInputs(trainer.model, trainer.data.features, META)
    with NoWaiting():
        totals, _ = trainer.run_steps(0, trainer.batches(0)[:1])
        with torch.no_grad():
            beam = Beam(trainer.model.eval(), hear(hear.load([0, 1])), Vocabulary.special, 3, 30)
            for length in (1, 2):
                beam.step(length)
    assert totals["loss"].device == beam.best.device == META


def test_a_step_of_stage_one_does_not_wait_for_the_device():
    encoder, criterion = CaptionEncoder(Stage1(width=8), 9).to(META), GE2ELoss().to(META)
    with NoWaiting():
        criterion(_encode(encoder, [[1, 4, 2], [1, 4, 5, 2]] * 2).view(2, 2, -1)).backward()
    assert encoder.embedding.weight.grad.device == META


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_padding_to_a_usual_shape_changes_no_step_behind_the_trunks_batch_norms(
    tmp_path, corpus, monkeypatch, recipe
):
    """In training those do count padded frames, so here the trunk is frozen."""
    settings = {"lambda": 1, "encoder.frozen": True, "frontend.preset": "panns"}
    settings["augment.time_stripes"] = 2
    job, found, shapes = quick_job(tmp_path, corpus, recipe | settings), [], []
    monkeypatch.setattr("aac.training.loading.usual_length", lambda length: length + 19)
    for accelerated in (False, True):
        monkeypatch.setattr(Hardware, "accelerated", accelerated)
        trainer, _ = trainer_for(job)
        loaded = list(map(trainer.objective.load, trainer.batches(0)))
        shapes.append([batch.frames[0].values.shape[1] for batch in loaded])
        found.append(trainer.run_epoch(2))
    assert shapes[0] != shapes[1] and max(shapes[0]) == max(shapes[1])
    assert found[0] == pytest.approx(found[1], rel=1e-4)


@given(st.integers(1, 10**6))
def test_a_usual_length_is_at_most_a_sixteenth_longer(length):
    assert length <= usual_length(length) <= length * 17 / 16


def test_clothos_batches_have_seventeen_lengths():
    # 1536 to 2048 in steps of 64, and from there to 3072 in steps of 128.
    assert len({usual_length(frames) for frames in range(1501, 3002)}) == 9 + 8


def test_batches_are_loaded_ahead_in_order_and_an_error_arrives():
    begun = [threading.Event() for _ in range(6)]

    def load(item):
        begun[item].set()
        return 60 // (5 - item)

    loaded = prefetched(load, range(6), META)
    assert next(loaded) == 12 and begun[2].wait(60) and not begun[3].is_set()
    assert [next(loaded) for _ in range(4)] == [15, 20, 30, 60]
    with pytest.raises(ZeroDivisionError):
        next(loaded)


@pytest.mark.parametrize(("precision", "tf32"), [("fp32", False), ("tf32", True), ("bf16", True)])
def test_tf32_and_tuning_hold_for_the_steps_alone(precision, tf32):
    def modes():
        cudnn = torch.backends.cudnn
        return torch.backends.cuda.matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark

    before = modes()
    with Hardware(CPU, precision).stepping():
        assert modes() == (tf32, tf32, True)
    assert modes() == before


@pytest.mark.parametrize(
    ("cpu", "width", "last"), [("AVX2", 64, False), ("AVX2", 8, True), ("AVX512", 64, True)]
)
def test_the_layout_follows_the_cpu_and_the_width(monkeypatch, cpu, width, last):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: cpu)
    block = ConvBlock(1, width)
    Hardware(CPU, "fp32").place(block, trains=True)
    assert block.conv2.weight.is_contiguous(memory_format=torch.channels_last) == last


def test_a_cpu_does_not_claim_tf32():
    assert claim_hardware(Runtime(), "tf32").precision == "fp32"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs g++")
@pytest.mark.parametrize("packed", [False, True])
def test_compiled_steps_give_the_same_gradients_and_dropout(tmp_path, three_clips, packed):
    from torch._dynamo.utils import counters

    # Each block takes some seconds to compile, so only the first one runs.
    settings = {"decoder.dropout": 0.1, "fusion": "low", "fusion.tap": 1, "train.packed": packed}
    job = quick_job(tmp_path, three_clips, settings)
    plain, compiled = (trainer_on(Hardware(CPU, "fp32", each), job) for each in (False, True))
    assert plain.run_epoch(0) == pytest.approx(compiled.run_epoch(0), rel=1e-5)
    assert counters["stats"]["unique_graphs"] >= 2  # a block and a layer
    for a, b in zip(plain.trained, compiled.trained, strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-4, rtol=1e-3)
    assert plain.state().keys() == compiled.state().keys()
