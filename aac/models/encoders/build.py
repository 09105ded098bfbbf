"""The encoder that an experiment's settings name."""

from pathlib import Path

import torch

from aac.config.experiment import Experiment, components_of, options_of, plugins_of, spectrogram_of
from aac.config.registry import AUDIO_FAMILIES, EncoderSpec, only_with
from aac.models.encoders.base import AudioEncoder
from aac.models.encoders.plugins import OwnInputEncoder, PluginEncoder, WrappingEncoder
from aac.models.plugin_parts import Configs, keyword_arguments, own_stream
from aac.models.seeds import preserved_generators, seed_torch


def make_encoder(
    experiment: Experiment, seed: int, configs: Configs, weights: Path | None = None
) -> AudioEncoder:
    """`weights` are loaded here only for a plug-in's base, which the plug-in may then change."""
    seed_torch(seed, "init", "encoder")
    if plugins_of(experiment, "encoder"):
        return plugin_encoder(experiment, configs, weights)
    return _built_in(experiment, configs)


def _built_in(experiment: Experiment, configs: Configs) -> AudioEncoder:
    if (stored := configs.get("encoder")) is not None:
        return AUDIO_FAMILIES[stored["model_type"]].load()(stored)
    spec, bands = components_of(experiment, EncoderSpec)[0], spectrogram_of(experiment).bands
    return spec.load()(experiment.encoder, bands, **options_of(experiment, spec))


@only_with("encoder plug-in")
def plugin_encoder(experiment: Experiment, configs: Configs, weights: Path | None) -> AudioEncoder:
    own, preset = components_of(experiment, EncoderSpec)[-1], spectrogram_of(experiment)
    options = keyword_arguments(experiment, own, configs)
    with torch.device("cpu"):  # also for an estimate on `meta`: a plug-in may read values
        if own.input is not None:
            module = own.cls(getattr(own.input, "bands", 1), **options)
            return OwnInputEncoder(module, own.input, own.masks)
        if not own.base:
            return PluginEncoder(own.cls(preset.bands, **options), preset.bands)
        built_in, stored = _built_in(experiment, configs), configs.get("encoder")
        if weights is not None:
            with preserved_generators():
                built_in.load(weights)
        bands = stored.get("num_mel_bins", 1) if stored else preset.bands
        with own_stream():
            return WrappingEncoder(own.cls, options, built_in, bands, experiment.encoder)
