"""A post-norm Transformer decoder that can also run a token at a time from a cache."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from aac.config.registry import DecoderSpec
from aac.config.settings import Decoder
from aac.models.decoders.base import CaptionDecoder
from aac.models.frames import Frames, to_device
from aac.models.kernels import WideLinear, attend, extend
from aac.models.packing import Packing, attend_quickly

KeysValues = tuple[Tensor, Tensor]  # each (rows, heads, positions, width / heads)


class Attention(nn.Module):
    def __init__(self, settings: Decoder) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, settings.dropout
        self.query = WideLinear(settings.width, settings.width)
        self.key_value = WideLinear(settings.width, 2 * settings.width)
        self.output = WideLinear(settings.width, settings.width)
        # The start that torch.nn.MultiheadAttention takes: Xavier over the three projections.
        bound = math.sqrt(6 / (4 * settings.width))
        for projection in (self.query, self.key_value):
            nn.init.uniform_(projection.weight, -bound, bound)
        for projection in (self.query, self.key_value, self.output):
            nn.init.zeros_(projection.bias)

    def keys_values(self, source: Tensor, packing: Packing | None = None) -> KeysValues:
        both = self.key_value(source)
        keys, values = (packing.unpack(both) if packing else both).chunk(2, dim=-1)
        return self._by_head(keys), self._by_head(values)

    def forward(
        self,
        hidden: Tensor,
        source: KeysValues,
        mask: Tensor | None = None,
        causal: bool = False,
        packing: Packing | None = None,
    ) -> Tensor:
        queries, dropout = self.query(hidden), self.dropout * self.training
        queries = packing.unpack(queries) if packing else queries
        # A clip's K captions query its audio together, so the audio is never copied.
        by_head = self._by_head(queries.view(len(source[0]), -1, queries.shape[2]))
        attended = (attend_quickly if packing else attend)(by_head, *source, mask, causal, dropout)
        attended = attended.transpose(1, 2).reshape(queries.shape)
        return self.output(packing.pack(attended) if packing else attended)

    def _by_head(self, values: Tensor) -> Tensor:
        return values.view(*values.shape[:2], self.heads, -1).transpose(1, 2)


class Layer(nn.Module):
    region = "forward"

    def __init__(self, settings: Decoder) -> None:
        super().__init__()
        self.self_attention = Attention(settings)
        self.cross_attention = Attention(settings)
        self.feedforward = nn.Sequential(
            WideLinear(settings.width, settings.feedforward),
            nn.GELU(),
            nn.Dropout(settings.dropout),
            WideLinear(settings.feedforward, settings.width),
        )
        self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(3))
        self.drop = nn.Dropout(settings.dropout)

    def forward(
        self,
        hidden: Tensor,
        audio: KeysValues,
        mask: Tensor,
        past: KeysValues | None,
        packing: Packing | None = None,
        rows: Tensor | None = None,
    ) -> tuple[Tensor, KeysValues]:
        # hidden: (B·K, L, D), K captions for each of the B clips in `audio`; L is 1 after a `past`
        # rows: (B·K,), the row of `past` that each caption continues, where that is not its own
        keys, values = self.self_attention.keys_values(hidden, packing)
        if past is not None:
            keys, values = extend(past[0], rows, keys), extend(past[1], rows, values)
        attended = self.self_attention(hidden, (keys, values), None, past is None, packing)
        hidden = self.norms[0](hidden + self.drop(attended))
        heard = self.cross_attention(hidden, audio, mask, packing=packing)
        hidden = self.norms[1](hidden + self.drop(heard))
        return self.norms[2](hidden + self.drop(self.feedforward(hidden))), (keys, values)


@dataclass
class Cache:
    """Each layer's keys and values: of the audio by clip, and of the words so far by caption."""

    audio: list[KeysValues]
    mask: Tensor  # (B, 1, 1, T)
    words: list[KeysValues | None]
    position: int = 0
    #: The rows of `words` that go on. They are picked when they are next read, and so only once.
    rows: Tensor | None = None
    #: For one pass over whole captions, whose hidden states are then (1, N, width).
    packing: Packing | None = None

    def reorder(self, rows: Tensor) -> None:
        self.rows = rows if self.rows is None else self.rows[rows]

    def keep(self, clips: Tensor, rows: Tensor) -> None:
        device = self.mask.device
        moved = (clips != torch.arange(len(clips))).nonzero()[:, 0]
        places, origins = to_device(moved, device), to_device(clips[moved], device)

        def kept(source: Tensor) -> Tensor:
            """In place, since most clips keep their row."""
            return source.index_copy_(0, places, source.index_select(0, origins))[: len(clips)]

        self.audio, self.mask = [(kept(k), kept(v)) for k, v in self.audio], kept(self.mask)
        self.reorder(to_device(rows, device))


@DecoderSpec(name="transformer", order=1, settings=("layers", "heads", "feedforward", "dropout"))
class TransformerDecoder(CaptionDecoder):
    at_once = 128

    def __init__(self, settings: Decoder, vocabulary_size: int) -> None:
        super().__init__()
        self.width = settings.width
        self.drop = nn.Dropout(settings.dropout)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.output = WideLinear(settings.width, vocabulary_size)

    def start(self, audio: Frames) -> Cache:
        sources = [layer.cross_attention.keys_values(audio.values) for layer in self._layers()]
        if not self.training:  # a beam reads them at every step
            sources = [(keys.contiguous(), values.contiguous()) for keys, values in sources]
        return Cache(sources, audio.valid[:, None, None, :], [None] * len(sources))

    def forward(self, words: Tensor, state: Cache) -> Tensor:
        places = sinusoids(state.position, words.shape[1], self.width, words.device)
        hidden = words * math.sqrt(self.width) + places
        hidden = self.drop(state.packing.pack(hidden) if state.packing else hidden)
        for index, layer in enumerate(self.layers):
            hidden, state.words[index] = layer(
                hidden,
                state.audio[index],
                state.mask,
                state.words[index],
                state.packing,
                state.rows,
            )
        state.position, state.rows = state.position + words.shape[1], None
        return hidden

    def _layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]


def sinusoids(first: int, count: int, width: int, device: torch.device) -> Tensor:
    """(count, width): sines in the even columns and cosines in the odd ones."""
    positions = torch.arange(first, first + count, device=device)[:, None]
    angles = positions * 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]
