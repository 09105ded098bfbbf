import json

import pytest
import torch

from aac.config.runtime import Runtime
from aac.stages.decode import run_decode
from aac.stages.encode import run_encode
from aac.stages.features import run_features
from aac.stages.proxy import run_proxy
from aac.stages.train import run_train
from tests.support import quick_job, read_csv, run_in_process

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", ["auto", "fp32", "fp16"])
@pytest.mark.parametrize("preset", ["lhdff", "cl4ac", "at_cnn10", "pre_bert"])
def test_every_stage_runs_and_resumes_on_a_gpu(tmp_path, corpus, preset, precision):
    settings = {"lambda": 1, "preset": preset, "augment.band_stripes": 2, "epochs": 10}
    decoding = quick_job(tmp_path, corpus, settings | {"train.precision": precision}).decoding
    training, gpu = decoding.training, Runtime(gpus=1)
    for features in (*training.train, *decoding.splits):
        run_features(features)
    run_proxy(training.proxy, gpu)
    with pytest.raises(ZeroDivisionError):
        run_train(training, gpu, on_epoch=lambda entry: 1 / 0)
    run_train(training, gpu)
    run_decode(decoding, gpu)
    history = json.loads((training.step.folder / "history.json").read_text())
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]
    assert training.step.require().device == torch.cuda.get_device_name()
    assert all(
        row["caption_predicted"] for row in read_csv(decoding.step.folder / "captions_test.csv")
    )


def test_outputs_stored_on_a_gpu_train_as_those_from_a_cpu(tmp_path, corpus, small_models):
    settings = {"encoder": f"hf:{small_models / 'whisper'}", "encoder.stored": True}
    jobs = [quick_job(tmp_path / name, corpus, settings | {"fusion": "dual"}) for name in "ab"]
    (encode,) = jobs[0].decoding.training.train
    run_features(encode.features)
    run_encode(encode, Runtime(gpus=1))
    assert encode.step.require().device == torch.cuda.get_device_name()
    losses = []
    for job in jobs:
        run_in_process(job)
        history = job.decoding.training.step.folder / "history.json"
        losses.append(json.loads(history.read_text())[0]["loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
