import json
import math

import numpy as np
import pytest
import torch

from aac.common.errors import InputError
from aac.config.registry import FETCHABLE
from aac.config.settings import SPECTROGRAMS, Encoder
from aac.data.io.audio import read_audio
from aac.models.encoders.panns import Cnn10, ConvBlock
from aac.models.frames import Frames
from aac.models.frontend import LogMel

STFT = "spectrogram_extractor.stft.conv_real.weight"


def reference_weights(shapes):
    """The weights that the reference outputs were computed with, by the rule in their SOURCE.md."""
    tensors = {}
    for k, (key, shape) in enumerate(sorted(shapes.items())):
        i = np.arange(math.prod(shape), dtype=np.int64)
        u = np.sin(i * i % 1_000_003 + k).reshape(shape)
        if key.endswith("num_batches_tracked"):
            value = 0 * u
        elif len(shape) > 1:
            value = 2 * u / math.sqrt(math.prod(shape[1:]))
        elif key.startswith("bn0.running"):
            value = -30 + 5 * u if key.endswith("mean") else 400 + 100 * u
        elif key.startswith("resnet.") and key.endswith("bn2.weight"):
            value = 0.25 + 0.05 * u
        else:
            value = 1 + 0.2 * u if key.endswith(("running_var", "weight")) else 0.1 * u
        tensors[key] = torch.tensor(value, dtype=torch.float32)
    return tensors


def logmel_of(path):
    return LogMel(SPECTROGRAMS["panns"])(torch.from_numpy(read_audio(path, 32_000)))


def test_the_log_mel_equals_panns(reference_data):
    panns = reference_data("panns")
    np.testing.assert_allclose(
        logmel_of(panns / "clip.wav"), np.load(panns / "logmel.npy"), atol=1e-3
    )


@pytest.mark.parametrize("name", ["cnn10", "cnn14", "resnet38"])
def test_a_trunk_equals_panns_from_a_checkpoint_of_the_published_form(
    reference_data, tmp_path, name
):
    panns = reference_data("panns")
    shapes = json.loads((panns / "keys.json").read_text())[FETCHABLE[name].load().__name__]
    torch.save({"iteration": 1, "model": reference_weights(shapes)}, tmp_path / "file.pth")
    trunk = FETCHABLE[name].load()(Encoder(), bands=64).eval()
    trunk.load(tmp_path / "file.pth")
    with torch.no_grad():
        (output,) = trunk(
            Frames(logmel_of(panns / "clip.wav")[None], torch.tensor([101])),
            [FETCHABLE[name].stages],
        )
    np.testing.assert_allclose(output.values[0].T, np.load(panns / f"{name}_trunk.npy"), atol=1e-3)


def test_a_tone_peaks_in_the_band_of_its_frequency_and_silence_is_minus_100_db():
    # Slaney's scale puts 50 Hz at 0.75, 1 kHz at 15 and 14 kHz at 15 + 27·ln 14 / ln 6.4 = 53.39.
    # The 64 centres divide that range into 65, so 1 kHz is 17.6 steps up: between bands 16 and 17.
    logmel = LogMel(SPECTROGRAMS["panns"])
    tone = logmel(torch.sin(2 * math.pi * 1000 * torch.arange(32_000) / 32_000))
    assert tone.shape == (101, 64)
    assert tone[50].topk(2).indices.tolist() == [17, 16]
    assert logmel(torch.zeros(10)).unique().tolist() == [-100]


def test_the_bands_statistics_leave_out_padding():
    trunk = Cnn10(Encoder(width=2), bands=64).train()
    values = torch.full((2, 40, 64), -30.0)
    values[1, 20:] = 0
    trunk(Frames(values, torch.tensor([40, 20])), [1])
    assert trunk.bn0.running_mean.tolist() == pytest.approx([-3] * 64)  # momentum is 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.pop("conv_block4.bn2.bias"), "lacks conv_block4.bn2.bias"),
        (
            lambda model: model.update({"conv_block5.bn1.bias": torch.ones(1)}),
            "also has conv_block5",
        ),
        (lambda model: model.update({"bn0.bias": torch.ones(3)}), "a different shape for bn0.bias"),
        (lambda model: model.update({STFT: torch.ones(257, 1, 512)}), "is a 16 kHz checkpoint"),
        (lambda model: model["bn0.bias"].fill_(math.nan), "NaN or infinite values in bn0.bias"),
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, message, plain):
    trunk = Cnn10(Encoder(width=2), bands=64)
    model = trunk.state_dict()
    change(model)
    torch.save(model if plain else {"model": model}, tmp_path / "wrong.pth")
    with pytest.raises(InputError, match=message):
        trunk.load(tmp_path / "wrong.pth")


@pytest.mark.parametrize(
    "saved",
    [
        lambda tensors: tensors,
        lambda tensors: tensors | {STFT: torch.ones(513, 1, 1024), "fc1.bias": torch.ones(8)},
        lambda tensors: {"state_dict": tensors, "epoch": 3},
        lambda tensors: {f"module.{name}": tensor for name, tensor in tensors.items()},
    ],
    ids=["the trunk", "the whole tagger", "under state_dict", "from DataParallel"],
)
def test_a_plain_state_dict_loads(tmp_path, saved):
    theirs, ours = (Cnn10(Encoder(width=2), bands=64) for _ in range(2))
    torch.save(saved(theirs.state_dict()), tmp_path / "plain.pth")
    ours.load(tmp_path / "plain.pth")
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_a_file_that_is_no_checkpoint_is_refused(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Too many requests</html>")
    with pytest.raises(InputError, match="not a checkpoint"):
        Cnn10(Encoder(width=2), bands=64).load(tmp_path / "page.pth")


@pytest.mark.parametrize("name", FETCHABLE)
def test_the_default_tap_is_twice_as_long_as_the_last_stage(name):
    trunk = FETCHABLE[name].load()(Encoder(width=2), bands=64)
    wanted = [FETCHABLE[name].tap, FETCHABLE[name].stages]
    low, high = trunk(Frames(torch.randn(2, 256, 64), torch.tensor([256, 256])), wanted)
    assert low.values.shape[1] == 2 * high.values.shape[1] and len(trunk.widths) == wanted[1]


def test_zeroing_padding_in_place_gives_the_gradients_of_masking_before_each_convolution():
    torch.manual_seed(0)
    first, second, lengths = ConvBlock(1, 3), ConvBlock(3, 4), torch.tensor([13, 7, 10])
    maps = torch.randn(3, 1, 13, 8) * (torch.arange(13) < lengths[:, None])[:, None, :, None]

    def masked(maps, lengths):
        return maps * (torch.arange(maps.shape[2]) < lengths[:, None])[:, None, :, None]

    plain = maps
    for block, own in ((first, lengths), (second, lengths // 2)):
        plain = block.bn1(block.conv1(masked(plain, own))).relu()
        plain = torch.nn.functional.avg_pool2d(block.bn2(block.conv2(masked(plain, own))).relu(), 2)
    weights = [*first.parameters(), *second.parameters()]
    outputs = masked(plain, lengths // 4), second(*first(maps, lengths))[0]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(o.square().sum(), weights) for o in outputs))
