"""The models at their real sizes, and with published weights where those can be had."""

import dataclasses
import math
import re

import pytest
import soundfile
import torch

from aac.common.errors import InputError
from aac.config.experiment import resolve
from aac.data.corpus import Corpus, Split
from aac.data.loading import read_corpus
from aac.planning.sources import SourceFinder
from aac.stages.keys import run_jobs
from aac.training.captioning import caption_clips
from tests.support import PROJECT, quick_job, trainer_for

pytestmark = pytest.mark.slow


def needing_the_hub(make):
    try:
        return make()
    except InputError as error:
        if "the hub did not give it" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "hf:openai/whisper-tiny", "encoder.frozen": True, "lr": 0.004, "epochs": 20},
        {"decoder": "gpt2", "decoder.weights": "distilbert/distilgpt2", "lr": 3e-4, "epochs": 60},
    ],
    ids=["whisper-tiny", "distilgpt2"],
)
def test_real_weights_train_and_caption(tmp_path, three_clips, settings):
    trainer, vocabulary = trainer_for(
        needing_the_hub(lambda: quick_job(tmp_path, three_clips, settings))
    )
    expected, captions = [clip[0] for clip in three_clips.train.captions], None
    for epoch in range(settings["epochs"]):
        trainer.run_epoch(epoch)
        if epoch % 10 == 9:
            captions = caption_clips(trainer.model, vocabulary, trainer.data.features, 3, 10)
        if captions == expected:
            break
    assert captions == expected


@pytest.fixture(scope="module")
def real_clips(reference_data):
    """Two corpora of two clips: of five seconds, and the longest that Clotho has."""
    corpus = read_corpus(reference_data("captioned"))
    clips = [clip for split in corpus.splits for clip in split.clips]
    clips.sort(key=lambda clip: soundfile.info(clip.path).duration)
    assert soundfile.info(clips[-1].path).duration > 29

    def of(clips):
        pair = tuple(dataclasses.replace(clip, captions=clip.captions[:2]) for clip in clips)
        return Corpus("captioned", False, *(Split(name, pair) for name in ("train", "val", "test")))

    return of(read_corpus(reference_data("esc10")).train.clips[:2]), of(clips[-2:])


def documented_millions(name):
    page = (PROJECT / "docs" / "models.md").read_text(encoding="utf-8")
    return re.search(rf"^\| `{re.escape(name)}` \| ([\d.]+) M", page, re.MULTILINE)[1]


@pytest.mark.parametrize(
    ("key", "name"),
    [
        *(("encoder", name) for name in ("cnn10", "cnn14", "resnet38", "convnext_tiny")),
        *(("encoder", f"hf:{n}") for n in ("openai/whisper-tiny", "facebook/wav2vec2-base-960h")),
        *(("decoder", name) for name in ("transformer", "gru", "attention_gru", "bert", "gpt2")),
        *(("preset", name) for name in ("cl4ac", "lhdff_fused", "lhdff")),
    ],
)
def test_paper_size_takes_a_step_on_real_clips(tmp_path, real_clips, key, name):
    settings = {key: name, "encoder.weights": "scratch", "train.all_captions": True, "epochs": 1}
    settings |= {"lambda": 0.5, "m": 2, "stage1.epochs": 1, "train.precision": "fp32"}
    experiment = resolve("paper", settings)
    sources = needing_the_hub(lambda: SourceFinder()(experiment))
    corpus = real_clips[name in ("cnn10", "hf:openai/whisper-tiny", "lhdff")]
    trainer, vocabulary = trainer_for(run_jobs(tmp_path, corpus, experiment, 0, sources))
    assert math.isfinite(trainer.run_epoch(0)["loss"])
    for part in (trainer.model.encoder, trainer.model.decoders):
        gradients = [weight.grad for weight in part.parameters() if weight.grad is not None]
        assert 0 < torch.nn.utils.get_total_norm(gradients) < math.inf

    if key != "preset":
        part = trainer.model.encoder if key == "encoder" else trainer.model.decoders[0]
        count = sum(weight.numel() for weight in part.parameters())
        if key == "decoder" and sources.decoder is None:  # the page counts 4,400 words
            count += (4400 - len(vocabulary)) * (part.width + 1) + 4400 * experiment.decoder.width
        assert f"{count / 1e6:.1f}" == documented_millions(name)
