"""Caption every clip of a split."""

from collections.abc import Sequence

import torch

from aac.data.batches import sorted_batches
from aac.data.features import Features
from aac.data.vocabulary import Vocabulary
from aac.models.beam import beam_search
from aac.models.captioner import Captioner
from aac.models.frames import Frames

_BATCH = 32


def load_frames(features: Features, clips: Sequence[int], device: torch.device) -> Frames:
    values, lengths = features.padded(clips)
    return Frames(torch.from_numpy(values).to(device, non_blocking=True), torch.from_numpy(lengths))


@torch.no_grad()
def caption_clips(
    model: Captioner, vocabulary: Vocabulary, features: Features, width: int, max_tokens: int
) -> list[str]:
    """Captions in the clips' order. Always in fp32: a half type's rounding varies by batch."""
    model.eval()
    device = next(model.parameters()).device
    captions = [""] * len(features)
    for clips in sorted_batches(features.lengths, _BATCH):
        audio = model.encode(load_frames(features, clips, device))
        found = beam_search(model, audio, vocabulary.special, width, max_tokens)
        for clip, tokens in zip(clips, found, strict=True):
            captions[clip] = vocabulary.decode(tokens)
    return captions
