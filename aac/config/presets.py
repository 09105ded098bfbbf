"""The systems of the LHDFF paper's Table I (arXiv 2210.05037), and a control without audio."""

from collections.abc import Mapping

from aac.config.fields import Value

_BASELINE: dict[str, Value] = {
    "encoder.name": "cnn10",
    "decoder.name": "transformer",
    "fusion.name": "high",
    "train.match_head": False,
    "train.blind": False,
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
