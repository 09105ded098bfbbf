"""Named groups of settings: the sizes, published systems, and the 2024 recipe."""

import re
from collections.abc import Mapping

from aac.config.fields import Value
from aac.config.registry import FETCHABLE
from aac.config.settings import BY_LOSS, CONETTE, SCRATCH, Encoder

RECIPE = "train.recipe"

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
    "cnn14_trans": _BASELINE | {"encoder.name": "cnn14", RECIPE: CONETTE},
    "cnext_trans": _BASELINE | {"encoder.name": "convnext_tiny", RECIPE: CONETTE},
    "blind": {"train.blind": True},
}
#: What the tables call each preset.
PUBLISHED_NAMES = {
    "baseline": "Baseline",
    "cl4ac": "CL4AC",
    "at_cnn10": "AT-CNN10",
    "pre_bert": "Pre-Bert",
    "lhdff_fused": "LHDFF-fused",
    "lhdff": "LHDFF",
    "cnn14_trans": "CNN14-trans",
    "cnext_trans": "CNext-trans",
    "blind": "No audio",
}
SIZES: Mapping[str, Mapping[str, Value]] = {
    "paper": {},
    # Chosen on validation scores of ESC-10's folds 1 to 4; see docs/measurements.md.
    "tiny": {
        "frontend.preset": "coarse",
        "augment.time_stripes": 0,
        "augment.band_stripes": 0,
        "encoder.width": 8,
        "encoder.dropout": 0.0,
        "encoder.weights": SCRATCH,
        "fusion.hidden": 64,
        "fusion.dropout": 0.0,
        "decoder.weights": SCRATCH,
        "decoder.layers": 1,
        "decoder.state": 96,
        "decoder.width": 64,
        "decoder.feedforward": 128,
        "decoder.dropout": 0.0,
        "decoder.embedding": "trained",
        "stage1.clips": 32,
        "stage1.width": 32,
        "stage1.dropout": 0.1,
        "stage1.epochs": 20,
        "stage1.lr": 0.1,
        "train.epochs": 25,
        "train.lr": 1.5e-3,
        "train.batch_size": 16,
        "train.all_captions": True,
        "train.warmup_epochs": 4,
        "train.label_smoothing": 0.2,
        "train.schedule": "cosine",
        "train.precision": "fp32",
        "self_critical.epochs": 10,
        "self_critical.lr": 2e-4,
    },
}

#: Labbé et al., arXiv 2309.00454, with the DCASE 2024 baseline's batches and choice of epoch.
_CONETTE: dict[str, Value] = {
    "encoder.stored": True,
    "augment.mixup": 0.4,
    "augment.frame_masks": 2,
    "fusion.projection": "linear",
    "fusion.dropout": 0.5,
    "decoder.layers": 6,
    "decoder.width": 256,
    "decoder.heads": 8,
    "decoder.feedforward": 2048,
    "decoder.dropout": 0.2,
    "decoder.embedding": "trained",
    "train.epochs": 400,
    "train.lr": 5e-4,
    "train.optimizer": "adamw",
    "train.weight_decay": 2.0,
    "train.batch_size": 64,
    "train.accumulation_steps": 8,
    "train.one_caption": True,
    "train.packed": True,
    "train.warmup_epochs": 0,
    "train.schedule": "epoch_cosine",
    "train.label_smoothing": 0.2,
    "train.gradient_norm": 1.0,
    "train.select_by": BY_LOSS,
    "decode.beam": 3,
    "decode.max_tokens": 20,
    "decode.min_tokens": 3,
    "decode.no_repeat": True,
}
_ABOUT_WORDS = ("decode.max_tokens", "decode.min_tokens", "decode.no_repeat")
CONETTE_RECIPES: Mapping[str, Mapping[str, Value]] = {
    "clotho": _CONETTE,
    "audiocaps": _CONETTE
    | {
        "train.epochs": 100,
        "train.label_smoothing": 0.1,
        "train.gradient_norm": 10.0,
        "decode.beam": 2,
        "decode.max_tokens": 30,
    },
    # The tiny size's own model, batches and epochs. The rest was chosen as the size was.
    "tiny": {path: value for path, value in _CONETTE.items() if path not in SIZES["tiny"]}
    | {
        "decoder.heads": 4,
        "train.weight_decay": 0.1,
        "train.accumulation_steps": 1,
        "train.one_caption": False,
        "train.warmup_epochs": 3,
        "train.schedule": "epoch_cosine",
    },
}


def is_named_audiocaps(corpus: str) -> bool:
    """Settings are fixed before any corpus is read, so only the name can say it."""
    return "".join(filter(str.isalnum, corpus.partition("+")[0])).lower().startswith("audiocaps")


def recipe_values(given: Mapping[str, Value], size: str) -> Mapping[str, Value]:
    """What the recipe in `given` lays over the size."""
    if given.get(RECIPE) != CONETTE:
        return {}
    corpus = "audiocaps" if is_named_audiocaps(str(given.get("train.corpus"))) else "clotho"
    values = CONETTE_RECIPES[size if size == "tiny" else corpus]
    if given.get("train.tokens") == "characters":  # its limits and rules are about words
        values = {path: v for path, v in values.items() if path not in _ABOUT_WORDS}
    weights = {**SIZES[size], **given}.get("encoder.weights")
    if weights == SCRATCH and given.get("encoder.name", Encoder.name) in FETCHABLE:
        return {**values, "encoder.stored": False}  # frozen, it would stay random
    return values


def with_preset(settings: Mapping[str, Value]) -> dict[str, Value]:
    """A setting that is spelled out beside a preset wins over it."""
    return {**PRESETS.get(str(settings.get("preset")), {}), **settings}


def with_published_name(row: str) -> str:
    """The row `preset=lhdff,encoder=cnn14` is `LHDFF, encoder=cnn14`."""

    def published(found: re.Match[str]) -> str:
        before, preset, after = found.groups()
        return f"{', ' if before == ',' else before}{PUBLISHED_NAMES[preset]}{after and ', '}"

    return re.sub(rf"(^|,|: )preset=({'|'.join(PUBLISHED_NAMES)})(,|$)", published, row, count=1)
