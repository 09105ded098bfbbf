"""Separate random streams from one seed, so that no use of randomness shifts another."""

import hashlib
import random

import numpy as np
import torch


def stream(seed: int, *purpose: str | int) -> int:
    name = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big")


def numpy_stream(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(stream(seed, *purpose))


def seed_torch(seed: int, *purpose: str | int) -> None:
    """Point torch's global generators, which layers and dropout draw from, at a stream.

    Python's and NumPy's follow, for the plug-ins that use them.
    """
    random.seed(stream(seed, *purpose))
    np.random.seed(stream(seed, *purpose))
    torch.manual_seed(stream(seed, *purpose))
