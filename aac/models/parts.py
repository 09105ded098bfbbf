"""The encoder and the decoder that an experiment's settings name.

`transformers` takes seconds to import, so its modules load only where they are used.
"""

from collections.abc import Mapping
from typing import Any

from aac.config.experiment import Experiment, options_of, plugins_of
from aac.config.published import LANGUAGE_MODELS
from aac.models.decoder import CaptionDecoder
from aac.models.panns import TRUNKS
from aac.models.plugged import PluggedDecoder, PluggedEncoder
from aac.models.recurrent import AttentionGruDecoder, GruDecoder
from aac.models.transformer import TransformerDecoder
from aac.models.trunk import Trunk

#: For the `encoder` and the `decoder`, where they are pretrained: their `config.json`.
Configs = Mapping[str, Mapping[str, Any]]

_DECODERS: dict[str, Any] = {
    "transformer": TransformerDecoder,
    "gru": GruDecoder,
    "attention_gru": AttentionGruDecoder,
}


def make_encoder(experiment: Experiment, configs: Configs) -> Trunk:
    bands = experiment.frontend.spectrogram.bands
    for own in plugins_of(experiment, "encoder"):
        return PluggedEncoder(own.cls(bands, **options_of(experiment, own)), bands)
    if experiment.encoder.name in TRUNKS:
        return TRUNKS[experiment.encoder.name](experiment.encoder, bands)
    from aac.models.hub_encoders import FAMILIES

    return FAMILIES[configs["encoder"]["model_type"]](configs["encoder"])


def make_decoder(experiment: Experiment, vocabulary_size: int, configs: Configs) -> CaptionDecoder:
    settings = experiment.decoder
    for own in plugins_of(experiment, "decoder"):
        module = own.cls(settings.width, **options_of(experiment, own))
        return PluggedDecoder(module, settings.width, vocabulary_size)
    if settings.name not in LANGUAGE_MODELS:
        return _DECODERS[settings.name](settings, vocabulary_size)
    from aac.models.language_model import LanguageModelDecoder

    return LanguageModelDecoder(settings, vocabulary_size, configs.get("decoder"))
