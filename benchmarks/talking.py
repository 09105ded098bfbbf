"""A decoder whose captions follow the audio and end at Clotho's lengths, as a trained one's do.

An untrained decoder would run to the limit on every clip, and that favours a cache.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from aac.config.settings import SPECTROGRAMS
from aac.data.batches import pad_tokens
from aac.data.vocabulary import PAD, Vocabulary
from aac.models.captioner import Captioner
from aac.models.encoders.panns import Cnn10
from aac.models.frames import Frames
from aac.training.objective import caption_loss
from benchmarks.product_side import decoder_only
from benchmarks.recipe_sides import FRAMES_PER_TENTH
from benchmarks.recipe_sides import decoder_only as recipe_decoder
from benchmarks.workload import WORDS, caption_lengths, texts

_SCENES, _STEPS = 32, 80
_VOCABULARY = Vocabulary.of([WORDS])


def talking_decoder(tenths: Sequence[int]) -> tuple[dict[str, Tensor], list[Tensor]]:
    """Its weights, and encoded audio of these lengths. Each clip is a scene that it has learnt."""
    front = SPECTROGRAMS["panns"]
    frames = np.array(tenths) * front.sample_rate // 10 // front.hop // 2**Cnn10.POOLINGS
    captions = [text for (text,) in texts(_SCENES, 1)]
    return _taught(decoder_only(len(_VOCABULARY)), captions, frames.tolist(), 2e-3, _STEPS)


def talking_recipe(tenths: Sequence[int]) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The same for the 2024 recipe's decoder, whose captions may repeat no word."""
    rng, frames = np.random.default_rng(0), [round(n * FRAMES_PER_TENTH) or 1 for n in tenths]
    captions = [" ".join(rng.choice(WORDS, n, False)) for n in caption_lengths(_SCENES, rng)]
    return _taught(recipe_decoder(len(_VOCABULARY)), captions, frames, 5e-4, _STEPS // 2)


def _taught(
    model: Captioner, captions: Sequence[str], frames: Sequence[int], rate: float, steps: int
) -> tuple[dict[str, Tensor], list[Tensor]]:
    tokens = torch.from_numpy(pad_tokens(list(map(_VOCABULARY.encode, captions))))
    width = model.audio_width
    scenes = torch.randn(_SCENES, 1, width)
    optimizer = torch.optim.Adam(model.eval().parameters(), rate)
    for _ in range(steps):
        audio = Frames(scenes + torch.randn(_SCENES, 4, width), torch.full((_SCENES,), 4))
        log_p, _ = model(tokens[:, :-1], model.start([audio]))
        optimizer.zero_grad()
        caption_loss(log_p, tokens[:, 1:], tokens[:, 1:] != PAD, 0.1).backward()
        optimizer.step()
    clips = [scenes[at % _SCENES] + torch.randn(n, width) for at, n in enumerate(frames)]
    return dict(model.state_dict()), clips
