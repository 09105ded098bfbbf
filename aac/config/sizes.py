"""Sizes: the values that a setting takes when the user gives none."""

from collections.abc import Mapping

from aac.config.fields import Value
from aac.config.settings import SCRATCH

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
    },
}
