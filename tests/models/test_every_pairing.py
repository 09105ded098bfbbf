"""Every encoder with every decoder, at the tiny size."""

import math

import pytest
import torch

from aac.training.captioning import caption_clips
from aac.training.loading import load_frames
from tests.models.test_beam import plain_beam
from tests.support import quick_job, trainer_for

ENCODERS = ["cnn10", "cnn14", "resnet38", "convnext_tiny", "whisper", "wav2vec2", "ast"]
DECODERS = ["transformer", "gru", "attention_gru", "bert", "gpt2", "llama"]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def build(tmp_path_factory, three_clips, small_models):
    root = tmp_path_factory.mktemp("pairings")

    def trainer(encoder, decoder, precision="fp32", **settings):
        name = f"hf:{small_models / encoder}" if (small_models / encoder).exists() else encoder
        if decoder == "llama":
            decoder, settings["decoder.stacked_frames"] = f"hf:{small_models / decoder}", 2
        settings |= {"encoder": name, "decoder": decoder, "encoder.width": 4, "m": 2}
        return trainer_for(quick_job(root, three_clips, settings), precision)

    return trainer


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_it_overfits_and_neither_padding_nor_the_cache_changes_a_caption(
    build, three_clips, encoder, decoder
):
    # The language model spells each letter, and only its projector and its LoRA weights learn.
    epochs, rates = (100, {"decoder.lr": 0.01}) if decoder == "llama" else (60, {})
    trainer, vocabulary = build(encoder, decoder, epochs=epochs, lr=0.004, **rates)
    model, features = trainer.model, trainer.data.features
    for epoch in range(epochs):
        trainer.run_epoch(epoch)
    expected = [captions[0] for captions in three_clips.train.captions]
    longest = max(len(vocabulary.encode(caption)) for caption in expected) + 3
    assert caption_clips(model, vocabulary, features, 3, longest) == expected

    tokens = torch.tensor([vocabulary.encode("a dog barks")])
    with torch.no_grad():
        batch = model.encode(load_frames(features, [0, 1, 2], CPU))
        together = model(tokens.expand(3, -1), model.start(batch))[0]
        for clip in range(3):
            audio = model.encode(load_frames(features, [clip], CPU))
            assert (
                vocabulary.decode(plain_beam(model, audio, 3, longest, vocabulary.special))
                == expected[clip]
            )
            state = model.start(audio)
            stepwise = torch.cat([model(token[:, None], state)[0] for token in tokens.T], dim=1)
            torch.testing.assert_close(stepwise[0], together[clip], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_fusion_trains_with_every_decoder_and_the_proxy_loss(build, encoder):
    losses = set()
    for fusion in ("high", "low", "fused", "dual"):
        for decoder in DECODERS:
            trainer, vocabulary = build(encoder, decoder, fusion=fusion, lambda_=1)
            means = trainer.run_epoch(0)
            assert math.isfinite(means["loss"]) and means["proxy_loss"] > 0
            assert len(caption_clips(trainer.model, vocabulary, trainer.data.features, 2, 2)) == 3
            losses.add((decoder, means["loss"]))
    assert len(losses) == 4 * len(DECODERS)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_frozen_encoder_keeps_its_weights_and_statistics(build, encoder):
    changed = {}
    for frozen in (True, False):
        trainer, _ = build(encoder, "gru", **{"encoder.frozen": frozen})
        before = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
        trainer.run_epoch(0)
        after = trainer.model.state_dict()
        changed[frozen] = {
            name.split(".")[0] for name in after if not after[name].equal(before[name])
        }
    assert changed[True] == {"fusion", "embedding", "decoders"} == changed[False] - {"encoder"}
    assert "encoder" in changed[False]


@pytest.mark.parametrize(
    ("encoder", "decoder"), list(zip(ENCODERS, [*DECODERS, "gru"], strict=True))
)
def test_bf16_takes_a_step_close_to_fp32s(build, encoder, decoder):
    settings = {"fusion": "dual", "lambda": 1, "train.match_head": True, "augment.band_stripes": 1}
    exact, mixed = (
        build(encoder, decoder, kind, **settings)[0].run_epoch(0)["loss"]
        for kind in ("fp32", "bf16")
    )
    assert mixed != exact and mixed == pytest.approx(exact, rel=0.03)
