"""What the driver refuses about pretrained weights before it trains anything."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from aac.common.errors import InputError
from aac.common.files import file_digest
from aac.config.settings import Encoder
from aac.models.encoders.panns import Cnn10
from aac.planning.checks import check_weights_load
from tests.support import PROJECT, quick_job, run_in_process


@pytest.fixture
def check(tmp_path, corpus):
    def checked(*settings):
        root = tmp_path / "root"
        check_weights_load([quick_job(root, corpus, each).decoding.training for each in settings])
        assert not root.exists()

    return checked


def test_one_checkpoint_is_tried_in_each_model_that_names_it(check, tmp_path):
    torch.save(Cnn10(Encoder(width=2), bands=64).state_dict(), tmp_path / "plain.pth")
    fits = {"encoder.weights": tmp_path / "plain.pth", "encoder.width": 2}
    check(fits)
    with pytest.raises(InputError, match="has a different shape"):
        check(fits, fits | {"encoder.width": 4})


def test_a_feature_extractor_of_another_model_is_refused(check, tmp_path, small_models):
    folder = shutil.copytree(small_models / "whisper", tmp_path / "whisper")
    check({"encoder": f"hf:{folder}"})
    extractor = folder / "preprocessor_config.json"
    extractor.write_text(json.dumps(json.loads(extractor.read_text()) | {"feature_size": 20}))
    with pytest.raises(InputError, match="gives 20 mel bands, but the model expects 24"):
        check({"encoder": f"hf:{folder}"})


@pytest.mark.parametrize("decoder", ["bert", "gpt2"])
@pytest.mark.parametrize("harm", ["removed", "cut off"])
def test_a_decoder_without_its_tokenizer_is_refused(check, tmp_path, small_models, decoder, harm):
    folder = shutil.copytree(small_models / decoder, tmp_path / decoder)
    settings = {"decoder": decoder, "decoder.weights": folder}
    check(settings)
    if harm == "removed":
        (folder / "tokenizer.json").unlink()
    else:
        (folder / "tokenizer.json").write_text('{"version": ')
    with pytest.raises(InputError, match="The tokenizer"):
        check(settings)


def test_a_parent_whose_weights_do_not_fit_is_refused(check, tmp_path, corpus):
    """As when another version of the source built the model."""
    run_in_process(job := quick_job(tmp_path, corpus, {"epochs": 1}))
    parent = job.decoding.training.step.folder
    check({"train.init": parent})
    weights, marker = parent / "weights.safetensors", parent / "step.json"
    before, tensors = file_digest(weights), load_file(weights)
    del tensors["encoder.bn0.bias"]
    save_file({name: t.clone() for name, t in tensors.items()}, weights, {"notes": "null"})
    marker.write_text(marker.read_text().replace(before, file_digest(weights)))
    with pytest.raises(InputError, match=r"train\.init=.* do not fit the model: .*bn0\.bias"):
        check({"train.init": parent})


def test_without_pretrained_weights_no_torch_is_loaded(corpus_folder, tmp_path):
    code = f"""
import sys
from pathlib import Path
sys.modules["torch"] = None
from aac.data.loading import read_corpus
from aac.planning.checks import check_weights_load
from tests.support import quick_plan
corpus = read_corpus(Path({str(corpus_folder)!r}))
check_weights_load(quick_plan(Path({str(tmp_path)!r}), corpus, {{"decoder": "bert"}}).trainings)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
