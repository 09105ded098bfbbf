"""The adapters around a plug-in decoder, which check what it returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from aac.common.errors import InputError
from aac.models.decoders.base import CaptionDecoder, DecoderState
from aac.models.frames import Frames, to_device
from aac.models.plugin_parts import described, names_of_weights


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


class PluginDecoder(CaptionDecoder):
    """`module` maps whole embedded captions and their audio to hidden states, with no cache."""

    wraps_plugin = True

    def __init__(self, module: nn.Module, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.module, self._scale = module, width**0.5
        audio = Frames(torch.randn(2, 4, width), torch.tensor([4, 3]))
        words = torch.randn(2, 3, width)
        with torch.no_grad():
            hidden = _checked(module, self.eval().module(words, audio), words)
            changed = module(torch.cat([words[:, :2], -words[:, 2:]], dim=1), audio)
        self.train()
        if not torch.allclose(hidden[:, :2], changed[:, :2], atol=1e-4):
            raise _sees_later_words(module)
        self.width = hidden.shape[2]
        self.output = nn.Linear(self.width, vocabulary_size)

    def language_weights(self) -> list[nn.Parameter]:
        """All but the vocabulary layer, which is new."""
        return list(self.module.parameters())

    def start(self, audio: Frames) -> Prefix:
        return Prefix(audio)

    def forward(self, words: Tensor, state: Prefix) -> Tensor:
        state.audio = state.audio.repeated_to(len(words))
        state.words = words if state.words is None else torch.cat([state.words, words], dim=1)
        hidden = self.module(state.words * self._scale, state.audio)
        return _checked(self.module, hidden, state.words, self.width)[:, -words.shape[1] :]


def _checked(module: nn.Module, hidden: Any, words: Tensor, width: int | None = None) -> Tensor:
    shaped = isinstance(hidden, Tensor) and hidden.dim() == 3
    if not shaped or hidden.shape != (*words.shape[:2], width or hidden.shape[2]):
        raise InputError(
            f"{type(module).__name__} returned {described(hidden)} for words of shape "
            f"{tuple(words.shape)}. It must return hidden states of shape "
            f"(captions, words, {width or 'width'})."
        )
    return hidden


def _sees_later_words(module: nn.Module) -> InputError:
    return InputError(
        f"{type(module).__name__} is not causal: its output for a word depends on later words, so "
        "it would see its targets in training. Use a causal mask, and make it deterministic in "
        "evaluation mode."
    )


@dataclass
class _Call:
    """What one of a plug-in's calls to its base has computed of the captions so far."""

    state: DecoderState
    hidden: Tensor


@dataclass
class CachedPrefix:
    audio: Frames
    words: Tensor | None = None
    calls: list[_Call] = field(default_factory=list)
    #: How many of them the present pass through the plug-in has made.
    made: int = 0

    def reorder(self, rows: Tensor) -> None:
        self._select(rows)
        for call in self.calls:
            call.state.reorder(rows)

    def keep(self, clips: Tensor, rows: Tensor) -> None:
        self._select(to_device(rows, self.audio.values.device))
        self.audio = self.audio.select(clips)
        for call in self.calls:
            call.state.keep(clips, rows)

    def _select(self, rows: Tensor) -> None:
        self.words = None if self.words is None else self.words[rows]
        for call in self.calls:
            call.hidden = call.hidden[rows]


class BuiltInDecoder(nn.Module):
    """A built-in decoder with its starting weights, for a plug-in that builds on it.

    Call it with embedded words (S, L, `word_width`) and `Frames` of width `audio_width`. It returns
    hidden states (S, L, `width`), and in a beam search computes only those of the newest word.
    """

    holds_built_in = True

    def __init__(self, built_in: CaptionDecoder, word_width: int, audio_width: int) -> None:
        super().__init__()
        self.built_in = built_in
        self.width, self.word_width, self.audio_width = built_in.width, word_width, audio_width
        self._prefix: CachedPrefix | None = None

    def forward(self, words: Tensor, audio: Frames) -> Tensor:
        if (prefix := self._prefix) is None or prefix.words is None:
            return self.built_in(words, self.built_in.start(audio))
        self._check(words, audio, len(prefix.words), len(prefix.audio.lengths))
        if prefix.made == len(prefix.calls):
            state = self.built_in.start(audio)
            prefix.calls.append(call := _Call(state, self.built_in(words, state)))
        else:
            call = prefix.calls[prefix.made]
            newest = self.built_in(words[:, call.hidden.shape[1] :], call.state)
            call.hidden = torch.cat([call.hidden, newest], dim=1)
        prefix.made += 1
        return call.hidden.clone()  # the plug-in may change it in place

    def _check(self, words: Any, audio: Any, captions: int, clips: int) -> None:
        values = audio.values if isinstance(audio, Frames) else None
        shapes = [tuple(getattr(each, "shape", ())) for each in (words, values)]
        fitting = [(rows, self.audio_width) for rows in (clips, captions)]
        if shapes[0][::2] != (captions, self.word_width) or shapes[1][::2] not in fitting:
            raise InputError(
                f"A plug-in called its base with {described(words)} as the words, and "
                f"{described(audio if values is None else values)} as the audio. The base takes "
                f"words of shape ({captions}, words, {self.word_width}), and aac.Frames with "
                f"values of shape ({clips}, frames, {self.audio_width})."
            )


class WrappingDecoder(CaptionDecoder):
    """`own` builds on a built-in decoder, whose embedding and vocabulary layer stay in use."""

    wraps_plugin = True

    def __init__(
        self,
        own: type,
        options: dict[str, Any],
        built_in: CaptionDecoder,
        word_width: int,
        audio_width: int,
    ) -> None:
        super().__init__()
        base = BuiltInDecoder(built_in, word_width, audio_width)
        weights = list(getattr(built_in, "language_weights", built_in.parameters)())
        self.module: nn.Module = own(base, **options)
        self._held = (base,)  # not as a submodule, which would store its weights twice
        self._base_names = names_of_weights(self.module, base, weights)
        self.width, self.at_once = built_in.width, built_in.at_once
        self.eval()._check_passes(word_width, audio_width)
        self.train()

    @torch.no_grad()
    def _check_passes(self, word_width: int, audio_width: int) -> None:
        """Two captions for each of two clips: whole, with another last word, and word by word."""
        name = type(self.module).__name__
        audio = Frames(torch.randn(2, 5, audio_width), torch.tensor([5, 3]))
        words = torch.randn(4, 3, word_width) * word_width**-0.5
        self(words[:2], self.start(audio))
        try:
            whole = self(words, self.start(audio))
        except RuntimeError as error:
            raise InputError(
                f"{name} fails when a clip has several captions ({error}). Its audio argument has "
                "one row per clip. Use audio.repeated_to(len(words)) to get one row per caption."
            ) from error
        changed = self(torch.cat([words[:, :2], -words[:, 2:]], dim=1), self.start(audio))
        margin = 1e-4 * max(1.0, float(whole.abs().max()))
        if not torch.allclose(whole[:, :2], changed[:, :2], atol=margin):
            raise _sees_later_words(self.module)
        state = self.start(audio)
        stepwise = torch.cat([self(word, state) for word in words.split(1, dim=1)], dim=1)
        if not torch.allclose(whole, stepwise, atol=10 * margin):
            raise InputError(
                f"{name} gives different hidden states when it decodes word by word than when it "
                "reads a whole caption, so beam search would be wrong. When a word is added, the "
                "earlier positions of the sequence that it passes to its base must not change."
            )

    def language_weights(self) -> list[nn.Parameter]:
        """The base's weights, without those that the plug-in adds."""
        return [w for name, w in self.module.named_parameters() if name in self._base_names]

    def load(self, folder: Path) -> None:
        """Do nothing: the base's weights were loaded when it was built."""

    def start(self, audio: Frames) -> CachedPrefix:
        return CachedPrefix(audio)

    def forward(self, words: Tensor, state: CachedPrefix) -> Tensor:
        words, base = words if words.is_floating_point() else self.embed(words), self._held[0]
        state.words = words if state.words is None else torch.cat([state.words, words], dim=1)
        base._prefix, state.made = state, 0
        try:
            # A copy, since the plug-in may change it in place.
            hidden = self.module(state.words.clone(), state.audio)
        finally:
            base._prefix = None
        hidden = _checked(self.module, hidden, state.words, self.width)
        return hidden[:, -words.shape[1] :].contiguous()

    def embed(self, tokens: Tensor) -> Tensor:
        return self._held[0].built_in.embed(tokens)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._held[0].built_in.logits(hidden)
