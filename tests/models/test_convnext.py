"""ConvNeXt-Tiny against `transformers`' ConvNeXt and the published counts and shapes."""

import pickle

import numpy as np
import pytest
import torch
import torchaudio
import transformers

from aac.common.errors import InputError
from aac.config.experiment import effective, resolve, spectrogram_of
from aac.config.settings import Encoder
from aac.models.encoders.convnext import ConvNeXtTiny
from aac.models.frames import Frames
from aac.models.frontend import LogMel

RENAMED = {
    "embeddings.patch_embeddings": "downsample_layers.0.0",
    "embeddings.layernorm": "downsample_layers.0.1",
    **{f"encoder.stages.{n}.downsampling_layer": f"downsample_layers.{n}" for n in range(4)},
    **{f"encoder.stages.{n}.layers": f"stages.{n}" for n in range(4)},
    "layer_scale_parameter": "gamma",
    ".layernorm": ".norm",
    "layernorm": "norm",
}


def theirs(widths):
    """With made-up weights that make every block count, and the audio stem's padding."""
    torch.manual_seed(0)
    config = transformers.ConvNextConfig(num_channels=1, hidden_sizes=widths, depths=[3, 3, 9, 3])
    model = transformers.ConvNextModel(config).eval().requires_grad_(False)
    model.embeddings.patch_embeddings.padding = (4, 0)
    for weight in model.parameters():
        weight.normal_(std=weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.5)
    return model


def as_published(model):
    """Its tensors under the names that the audio checkpoints have, with their other parts."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        tensors[name] = tensor
    norm = torch.nn.BatchNorm2d(224)
    norm.running_mean.uniform_(-40, -20), norm.running_var.uniform_(200, 400)
    return tensors | {
        **norm.state_dict(prefix="bn0."),
        "head_audioset.weight": torch.ones(527, model.config.hidden_sizes[-1]),
        "spectrogram_extractor.stft.conv_real.weight": torch.ones(513, 1, 1024),
        "logmel_extractor.melW": torch.ones(513, 224),
    }


def small():
    return ConvNeXtTiny(Encoder(width=4), bands=224).eval()


@pytest.mark.parametrize("width", [4, pytest.param(64, marks=pytest.mark.slow)])
def test_every_stage_of_a_padded_batch_equals_transformers_on_each_clip(tmp_path, width):
    ours = ConvNeXtTiny(Encoder(width=width), bands=224).eval().requires_grad_(False)
    reference = theirs(ours.widths)
    torch.save({"model": (tensors := as_published(reference))}, tmp_path / "file.pth")
    ours.load(tmp_path / "file.pth")
    values, lengths = 20 * torch.randn(4, 131, 224) - 30, torch.tensor([131, 24, 70, 93])
    stages = ours(Frames(values, lengths), [1, 2, 3, 4])
    for clip, length in enumerate(lengths):
        mean, variance = tensors["bn0.running_mean"], tensors["bn0.running_var"]
        normalised = (values[clip, :length] - mean) / (variance + 1e-5).sqrt()
        maps = reference.embeddings(normalised[None, None])
        for stage, found in zip(reference.encoder.stages, stages, strict=True):
            maps = stage(maps)
            own = found.values[clip, : found.lengths[clip]]
            torch.testing.assert_close(own, maps[0].mean(2).T, atol=2e-4, rtol=1e-4)


def test_it_has_the_published_parameter_count_and_output_shapes():
    with torch.device("meta"):
        encoder = ConvNeXtTiny(Encoder(), bands=224).eval()
    head = 2 * 768 + 768 * 527 + 527  # the final norm and the tagging layer
    assert sum(weight.numel() for weight in encoder.parameters()) + head == 28_222_767
    for seconds, frames in {10: 31, 30: 94}.items():
        values = torch.empty(1, 100 * seconds + 1, 224, device="meta")
        (output,) = encoder(Frames(values, torch.tensor([values.shape[1]])), [4])
        assert output.values.shape == (1, frames, 768) and output.lengths.tolist() == [frames]


def test_a_clip_too_short_for_its_strides_gives_one_frame():
    (output,) = small()(Frames(torch.randn(2, 5, 224), torch.tensor([5, 1])), [4])
    assert output.lengths.tolist() == [1, 1] and output.values.isfinite().all()


@pytest.mark.filterwarnings("ignore:At least one mel filterbank")
def test_its_front_end_is_that_of_panns_with_224_bands():
    samples = torch.randn(16_000, generator=torch.Generator().manual_seed(0))
    slaney = {"n_mels": 224, "norm": "slaney", "mel_scale": "slaney"}
    power = torchaudio.transforms.MelSpectrogram(32_000, 1024, 1024, 320, 50, 14_000, **slaney)
    found = LogMel(spectrogram_of(resolve("paper", {"encoder": "convnext_tiny"})))(samples)
    torch.testing.assert_close(found, 10 * power(samples).clamp(min=1e-10).log10().T)


def with_scale_layers(tensors):
    return {name.replace(".gamma", ".scale_layer"): each for name, each in tensors.items()}


def with_sampler(tensors):
    sampler = {"indexes_per_class": [np.arange(3)], "queue": [np.int64(2)], "mean": np.ones(2)}
    return {"iteration": 70_000, "model": tensors, "sampler": sampler}


@pytest.mark.parametrize("saved", [dict, with_scale_layers, with_sampler])
def test_each_published_form_loads(tmp_path, saved):
    ours = small()
    torch.save(saved(tensors := as_published(theirs(ours.widths))), tmp_path / "file.pth")
    ours.load(tmp_path / "file.pth")
    assert all(each.equal(tensors[name]) for name, each in ours.state_dict().items())


def test_arrays_that_numpy_1_saved_load_and_other_objects_do_not(tmp_path):
    ours, path = small(), tmp_path / "file.pth"
    legacy = {"_use_new_zipfile_serialization": False}
    torch.save(with_sampler(ours.state_dict()), path, **legacy)
    assert b"numpy._core" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    ours.load(path)
    torch.save({"model": ours.state_dict(), "other": pickle.PickleError()}, path)
    with pytest.raises(InputError, match="is not a checkpoint"):
        ours.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("stages.2.8.gamma"), "lacks stages.2.8.gamma"),
        (lambda tensors: tensors.update({"stages.2.9.gamma": torch.ones(24)}), "also has stages"),
        (lambda tensors: tensors.update({"fc1.bias": torch.ones(8)}), "also has fc1.bias"),
        (lambda tensors: tensors.update({"bn0.bias": torch.ones(64)}), "a different shape for bn0"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, message):
    change(tensors := small().state_dict())
    torch.save({"model": tensors}, tmp_path / "wrong.pth")
    with pytest.raises(InputError, match=message):
        small().load(tmp_path / "wrong.pth")


def test_its_published_weights_have_one_name_and_are_fine_tuned_gently():
    spellings = [{}, {"encoder.weights": "panns"}, {"encoder.weights": "published"}]
    for encoder, name, rate in [("convnext_tiny", "published", 5e-5), ("cnn14", "panns", 5e-4)]:
        for settings in spellings:
            experiment = resolve("paper", {"encoder": encoder}, settings)
            assert effective(experiment)["encoder.weights"] == name
            assert experiment.encoder.lr == rate
    scratch = resolve("paper", {"encoder": "convnext_tiny", "encoder.weights": "scratch"})
    assert scratch.encoder.lr == 5e-4
