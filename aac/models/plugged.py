"""Give a researcher's plain module the interface of an encoder or a decoder."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from aac.models.decoder import CaptionDecoder
from aac.models.frames import Frames, to_device
from aac.models.trunk import Augmenter, Trunk, normalise_bands


class PluggedEncoder(Trunk):
    """`module` maps normalised log-mel `Frames` to `Frames`, or to one for each of its `stages`."""

    def __init__(self, module: nn.Module, bands: int) -> None:
        super().__init__()
        self.bn0, self.module = nn.BatchNorm2d(bands), module
        with torch.no_grad():
            probe = self.eval()._outputs(
                Frames(torch.zeros(2, 256, bands), torch.tensor([256, 200]))
            )
        self.train()
        self.widths = [frames.values.shape[2] for frames in probe]

    def forward(
        self, features: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        normalised = normalise_bands(self.bn0, features)
        outputs = self._outputs(augment(normalised) if augment else normalised)
        return [outputs[number - 1] for number in wanted]

    def _outputs(self, logmel: Frames) -> list[Frames]:
        found: Any = self.module(logmel)
        outputs = [found] if isinstance(found, Frames) else found
        name, stages = type(self.module).__name__, getattr(self.module, "stages", 1)
        listed = isinstance(outputs, list | tuple) and len(outputs) == stages
        if not listed or not all(isinstance(frames, Frames) for frames in outputs):
            raise TypeError(f"{name} must return aac.Frames for each of its {stages} stage(s)")
        for values, lengths in outputs:
            if values.dim() != 3 or lengths.min() < 1 or lengths.max() > values.shape[1]:
                raise ValueError(
                    f"{name} returned values of shape {tuple(values.shape)} with lengths from "
                    f"{lengths.min()} to {lengths.max()}; they must be (clips, frames, width) and "
                    "from 1 to frames"
                )
        return [Frames(values, lengths.cpu()) for values, lengths in outputs]


@dataclass
class Prefix:
    audio: Frames
    words: Tensor | None = None

    def reorder(self, rows: Tensor) -> None:
        self.words = None if self.words is None else self.words[rows]
        self.audio = self.audio.repeated_to(len(rows))

    def keep(self, clips: Tensor, rows: Tensor) -> None:
        self.audio = self.audio.select(rows)
        self.reorder(to_device(rows, self.audio.values.device))


class PluggedDecoder(CaptionDecoder):
    """`module` maps whole embedded captions and their audio to hidden states, with no cache."""

    def __init__(self, module: nn.Module, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.module, self._scale = module, width**0.5
        audio = Frames(torch.randn(2, 4, width), torch.tensor([4, 3]))
        words = torch.randn(2, 3, width)
        with torch.no_grad():
            hidden = self.eval().module(words, audio)
            changed = module(torch.cat([words[:, :2], -words[:, 2:]], dim=1), audio)
        self.train()
        name = type(module).__name__
        if not isinstance(hidden, Tensor) or hidden.dim() != 3 or hidden.shape[:2] != (2, 3):
            raise TypeError(f"{name} must return hidden states of shape (captions, words, width)")
        if not torch.allclose(hidden[:, :2], changed[:, :2], atol=1e-4):
            raise ValueError(f"{name} lets a word see later ones, so it would train on the answer")
        self.width = hidden.shape[2]
        self.output = nn.Linear(self.width, vocabulary_size)

    def start(self, audio: Frames) -> Prefix:
        return Prefix(audio)

    def forward(self, words: Tensor, state: Prefix) -> Tensor:
        state.audio = state.audio.repeated_to(len(words))
        state.words = words if state.words is None else torch.cat([state.words, words], dim=1)
        return self.module(state.words * self._scale, state.audio)[:, -words.shape[1] :]
