"""The decoder that an experiment's settings name."""

from pathlib import Path

import torch

from aac.common.hub import BASE_MODEL, locate_model
from aac.config.experiment import Experiment, components_of, options_of, plugins_of
from aac.config.registry import DecoderSpec, only_with
from aac.models.decoders.base import CaptionDecoder
from aac.models.decoders.plugins import PluginDecoder, WrappingDecoder
from aac.models.plugin_parts import Configs, keyword_arguments, own_stream
from aac.models.seeds import preserved_generators


def make_decoder(
    experiment: Experiment,
    vocabulary_size: int,
    audio_width: int,
    configs: Configs,
    weights: Path | None = None,
) -> CaptionDecoder:
    """`weights` are loaded here only for a plug-in's base, which the plug-in may then change."""
    if plugins_of(experiment, "decoder"):
        return plugin_decoder(experiment, vocabulary_size, configs, weights)
    if (spec := components_of(experiment, DecoderSpec)[0]).from_hub:
        folder = locate_model(**configs[BASE_MODEL])
        return spec.load()(experiment.decoder, audio_width, configs["decoder"], folder)
    return _built_in(experiment, vocabulary_size, configs)


def _built_in(experiment: Experiment, vocabulary_size: int, configs: Configs) -> CaptionDecoder:
    spec = components_of(experiment, DecoderSpec)[0]
    stored = [configs.get("decoder")] if spec.base_model else []
    return spec.load()(experiment.decoder, vocabulary_size, *stored, **options_of(experiment, spec))


@only_with("decoder plug-in")
def plugin_decoder(
    experiment: Experiment, vocabulary_size: int, configs: Configs, weights: Path | None
) -> CaptionDecoder:
    specs, width = components_of(experiment, DecoderSpec), experiment.decoder.width
    own, options = specs[-1], keyword_arguments(experiment, specs[-1], configs)
    with torch.device("cpu"):  # also for an estimate on `meta`: a plug-in may read values
        if not own.base:
            return PluginDecoder(own.cls(width, **options), width, vocabulary_size)
        built_in = _built_in(experiment, vocabulary_size, configs)
        if weights is not None:
            with preserved_generators():
                built_in.load(weights)
        word_width = built_in.width if specs[0].base_model else width
        with own_stream():
            return WrappingDecoder(own.cls, options, built_in, word_width, width)
