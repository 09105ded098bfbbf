"""The adapters around a plug-in encoder, which check what it returns."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from aac.common.errors import InputError, count
from aac.config.frontends import Spectrogram, Waveform, feature_size
from aac.config.settings import Encoder
from aac.models.encoders.base import AudioEncoder, Augmenter, normalise_bands
from aac.models.frames import Frames, length_mask
from aac.models.plugin_parts import described, names_of_weights

#: The lengths of the clips that show a plug-in's widths: log-mel frames, samples and seconds.
_FRAMES, _SAMPLES, _SECONDS = (256, 200), (16_000, 12_000), (2.5, 2.0)


class _Adapter(AudioEncoder):
    wraps_plugin = True
    module: nn.Module

    def forward(
        self, features: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        outputs = self._checked(self._call(features, augment), len(features.lengths))
        if (widths := [each.values.shape[2] for each in outputs]) != self.widths:
            raise InputError(
                f"{type(self.module).__name__} returned the widths {widths} for this batch, but "
                f"{self.widths} for an earlier one. Its values must be (clips, frames, width), "
                "with a fixed width."
            )
        return [outputs[number - 1] for number in wanted]

    def load(self, path: Path) -> None:
        """Do nothing: the weights were loaded when the encoder was built."""

    def _call(self, features: Frames, augment: Augmenter | None) -> Any:
        raise NotImplementedError

    def _find_widths(self, lengths: tuple[int, ...], bands: int, stages: int = 1) -> None:
        declared = getattr(self.module, "stages", None)  # it may be a submodule's name
        self._stages = declared if isinstance(declared, int) else stages
        noise = torch.Generator().manual_seed(0)
        values = 0.1 * torch.randn(len(lengths), max(lengths), bands, generator=noise)
        values *= length_mask(torch.tensor(lengths), max(lengths), values.device)[:, :, None]
        with torch.no_grad():
            found = self.eval()._call(Frames(values, torch.tensor(lengths)), None)
        self.widths = [each.values.shape[2] for each in self._checked(found, len(lengths))]
        self.train()

    def _checked(self, found: Any, clips: int) -> list[Frames]:
        name, outputs = type(self.module).__name__, [found] if isinstance(found, Frames) else found
        if not isinstance(outputs, list | tuple) or not all(isinstance(f, Frames) for f in outputs):
            raise InputError(
                f"{name} returned {described(found)}. It must return aac.Frames(values, lengths), "
                "or a list with one for each stage."
            )
        if len(outputs) != self._stages:
            raise InputError(
                f"{name} returned {count(len(outputs), 'stage')}, but is expected to have "
                f"{self._stages}. Return that many, or set `stages = {len(outputs)}` on its class."
            )
        return [_checked_frames(name, frames, clips) for frames in outputs]


def _checked_frames(name: str, frames: Frames, clips: int) -> Frames:
    values = frames.values
    shaped = isinstance(values, Tensor) and values.dim() == 3 and len(values) == clips
    if not shaped or not values.is_floating_point():
        raise InputError(
            f"{name} returned {described(values)} as the values of {count(clips, 'clip')}. They "
            "must be a floating-point tensor of shape (clips, frames, width)."
        )
    lengths = torch.as_tensor([] if frames.lengths is None else frames.lengths, device="cpu")
    whole = lengths.shape == (clips,) and not (lengths != lengths.long()).any()
    if not whole or lengths.min() < 1 or lengths.max() > values.shape[1]:
        raise InputError(
            f"{name} returned values of shape {tuple(values.shape)} with the lengths "
            f"{lengths.flatten().tolist()[:32]}. The values must be (clips, frames, width), and "
            "each clip's length a whole number from 1 to frames."
        )
    return Frames(values, lengths.long())


class PluginEncoder(_Adapter):
    """`module` reads the sweep's log-mel frames, normalised and augmented."""

    def __init__(self, module: nn.Module, bands: int) -> None:
        super().__init__()
        self.bn0, self.module = nn.BatchNorm2d(bands), module
        self._find_widths(_FRAMES, bands)

    def _call(self, features: Frames, augment: Augmenter | None) -> Any:
        normalised = normalise_bands(self.bn0, features)
        return self.module(augment(normalised) if augment else normalised)


class OwnInputEncoder(_Adapter):
    """`module` reads the input that it declares, as it was computed. It may apply the `masks`."""

    def __init__(self, module: nn.Module, reads: Spectrogram | Waveform, masks: bool) -> None:
        super().__init__()
        self.module, self._masks = module, masks
        lengths, bands = zip(*(feature_size(reads, each) for each in _SECONDS), strict=True)
        self._find_widths(lengths, bands[0])

    def _call(self, features: Frames, augment: Augmenter | None) -> Any:
        if not self._masks:
            return self.module(features)
        return self.module(features, augment=augment or (lambda frames: frames))


class BuiltInEncoder(nn.Module):
    """A built-in encoder with its starting weights, for a plug-in that builds on it.

    Call it with the plug-in's input. It returns `Frames` for each stage, with SpecAugment in
    training.
    """

    holds_built_in = True

    def __init__(self, built_in: AudioEncoder) -> None:
        super().__init__()
        self.built_in = built_in
        #: The width of each stage.
        self.widths = list(built_in.widths)
        self._augment: Augmenter | None = None

    def forward(self, features: Frames) -> list[Frames]:
        return self.built_in(features, list(range(1, len(self.widths) + 1)), self._augment)


class WrappingEncoder(_Adapter):
    """`own` builds on a built-in encoder. The weights that it adds are never frozen."""

    def __init__(
        self,
        own: type,
        options: dict[str, Any],
        built_in: AudioEncoder,
        bands: int,
        settings: Encoder,
    ) -> None:
        super().__init__()
        base, weights = BuiltInEncoder(built_in), list(built_in.parameters())
        self.module, self._frozen = own(base, **options), settings.frozen
        self._held = (base,)  # not as a submodule, which would store its weights twice
        self._base_names = names_of_weights(self.module, base, weights)
        named = self.module.named_parameters()
        added = [name for name, w in named if w.requires_grad and name not in self._base_names]
        if added and settings.stored:
            raise InputError(
                f"{own.__name__} adds weights to its base, such as {added[0]}, and "
                "encoder.stored=true would never train them. Use encoder.frozen=true, which "
                "freezes only the base, or remove this configuration with the sweep's exclude."
            )
        self.adds_weights = bool(added)
        self._find_widths(_SAMPLES if bands == 1 else _FRAMES, bands, len(base.widths))

    def base_weights(self) -> list[nn.Parameter]:
        return [w for name, w in self.module.named_parameters() if name in self._base_names]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._frozen:
            self._held[0].eval()
        return self

    def _call(self, features: Frames, augment: Augmenter | None) -> Any:
        self._held[0]._augment = augment
        try:
            return self.module(features)
        finally:
            self._held[0]._augment = None
