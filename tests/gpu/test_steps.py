import pytest
import torch

from aac.config.runtime import Runtime
from aac.models.beam import Beam
from aac.stages.assembly import make_trainer, new_vocabulary
from aac.training.captioning import caption_clips
from aac.training.hardware import claim_hardware
from aac.training.hearing import Hearing
from tests.support import losses_of, prepare, quick_job

pytestmark = pytest.mark.gpu

GPU = Runtime(gpus=1)


def trainer_on(runtime, job, precision="fp32"):
    training = prepare(job)
    vocabulary = new_vocabulary(training)
    return make_trainer(training, vocabulary, claim_hardware(runtime, precision)), vocabulary


@pytest.mark.parametrize("precision", ["auto", "tf32", "fp16"])
@pytest.mark.parametrize("preset", ["lhdff", "cl4ac", "at_cnn10", "pre_bert"])
def test_no_step_waits_for_the_gpu(tmp_path, corpus, preset, precision):
    job = quick_job(tmp_path, corpus, {"preset": preset, "lambda": 1, "augment.time_stripes": 2})
    trainer, vocabulary = trainer_on(GPU, job, precision)
    trainer.run_epoch(0)  # cuDNN's tuning does wait
    hear = Hearing(trainer.model, trainer.data.features, trainer.hardware.device)
    loaded = hear.load([0, 1])
    assert loaded[0].values.is_pinned()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.run_steps(0, trainer.batches(0))
        with torch.no_grad():
            beam = Beam(trainer.model.eval(), hear(loaded), vocabulary.special, 3, 30)
            for length in (1, 2, 3):
                beam.step(length)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_same_weights_give_the_cpus_loss_and_captions(tmp_path, corpus):
    job = quick_job(tmp_path, corpus, {"preset": "lhdff", "epochs": 30})
    (here, vocabulary), (there, _) = (trainer_on(each, job) for each in (Runtime(), GPU))
    for epoch in range(30):
        here.run_epoch(epoch)
    there.objective.load_state_dict(here.objective.state_dict())
    captions = [caption_clips(t.model, vocabulary, t.data.features, 3, 30) for t in (here, there)]
    assert captions[0] == captions[1]
    with there.hardware.stepping():
        found = [losses_of(t.objective.eval(), here.batches(0)[0])["loss"] for t in (here, there)]
    torch.testing.assert_close(found[0], found[1].cpu(), atol=1e-4, rtol=1e-4)


def test_compiled_steps_give_the_same_loss(tmp_path, corpus):
    job = quick_job(tmp_path, corpus)
    plain, compiled = (trainer_on(Runtime(gpus=1, compile=each), job)[0] for each in (False, True))
    assert compiled.run_epoch(0) == pytest.approx(plain.run_epoch(0), rel=1e-2)
