"""The systems of the LHDFF paper's Table I (arXiv 2210.05037), and a control without audio."""

from collections.abc import Mapping

from aac.config.fields import Value

# The encoder is left to the sweep, so that the same systems can be compared on another.
_BASELINE: dict[str, Value] = {
    "decoder.name": "transformer",
    "fusion.name": "high",
    "train.match_head": False,
}

PRESETS: Mapping[str, Mapping[str, Value]] = {
    "baseline": _BASELINE,
    "cl4ac": _BASELINE | {"train.match_head": True},
    "at_cnn10": _BASELINE | {"decoder.name": "attention_gru"},
    "pre_bert": _BASELINE | {"decoder.name": "bert"},
    "lhdff_fused": _BASELINE | {"fusion.name": "fused"},
    "lhdff": _BASELINE | {"fusion.name": "dual"},
    "blind": {"train.blind": True},
}


def with_preset(settings: Mapping[str, Value]) -> dict[str, Value]:
    """A setting that is spelled out beside a preset wins over it."""
    return {**PRESETS.get(str(settings.get("preset")), {}), **settings}
