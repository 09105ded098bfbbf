"""The DCASE 2024 baseline's way with stored outputs, in stock layers. It uses none of `aac`.

Batches are random and padded to their longest clip and caption. The beam takes a batch of clips at
once, drops the hypotheses that have ended, and has no cache.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

CHANNELS, WIDTH, LAYERS, HEADS = 768, 256, 6, 8
WIDE, MIN_TOKENS, MAX_TOKENS = 3, 3, 20
PAD, START, END, UNKNOWN = range(4)

#: Encoder outputs, their lengths, and captions.
Batch = tuple[Tensor, Tensor, Tensor]


class Model(nn.Module):
    places: Tensor

    def __init__(self, words: int) -> None:
        super().__init__()
        linear = nn.Linear(CHANNELS, WIDTH)
        self.high = nn.Sequential(nn.Dropout(0.5), linear, nn.ReLU(inplace=True), nn.Dropout(0.5))
        self.embedding = nn.Embedding(words, WIDTH, padding_idx=PAD)
        angles = torch.arange(100)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("places", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.drop = nn.Dropout(0.2)
        layer = nn.TransformerDecoderLayer(WIDTH, HEADS, 2048, 0.2, "gelu", batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, LAYERS)
        self.output = nn.Linear(WIDTH, words)

    def decode(self, words: Tensor, audio: Tensor, lengths: Tensor) -> Tensor:
        length = words.shape[1]
        return self.decoder(
            self.drop(words * math.sqrt(WIDTH) + self.places[:length]),
            audio,
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(length, words.device),
            tgt_is_causal=True,
            memory_key_padding_mask=_padding(lengths, audio),
        )


def _padding(lengths: Tensor, audio: Tensor) -> Tensor:
    return torch.arange(audio.shape[1], device=audio.device) >= lengths[:, None]


def collate(clips: Sequence[Tensor], captions: Sequence[Sequence[int]]) -> Batch:
    tokens = pad_sequence([torch.tensor(caption) for caption in captions], batch_first=True)
    return pad_sequence(list(clips), batch_first=True), torch.tensor(list(map(len, clips))), tokens


def masked(frames: Tensor, lengths: Tensor) -> Tensor:
    """Two spans of time and two of channels in each clip, of up to a tenth of the axis."""
    frames = frames.clone()
    for clip, length in zip(frames, lengths.tolist(), strict=True):
        for axis, size in ((0, length), (0, length), (1, CHANNELS), (1, CHANNELS)):
            width = int(torch.randint(size // 10 + 1, ()))
            clip.narrow(axis, int(torch.randint(size - width + 1, ())), width).zero_()
    return frames


def loss_of(model: Model, batch: Batch, augments: bool = True) -> Tensor:
    frames, lengths, tokens = (part.to(model.places.device) for part in batch)
    words = model.embedding(tokens[:, :-1])
    if augments:
        frames, others = masked(frames, batch[1]), torch.randperm(len(frames))
        drawn = float(torch.distributions.Beta(0.4, 0.4).sample())
        frames, words = (x.lerp(x[others], min(drawn, 1 - drawn)) for x in (frames, words))
        lengths = torch.maximum(lengths, lengths[others])
    logits = model.output(model.decode(words, model.high(frames), lengths))
    return functional.cross_entropy(
        logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=PAD, label_smoothing=0.2
    )


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [w for w in model.parameters() if (w.dim() > 1) == decays],
            "weight_decay": decay,
        }
        for decays, decay in ((True, 2.0), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, 5e-4)


def train_step(
    model: Model,
    optimizer: torch.optim.Optimizer,
    batches: Iterable[Batch],
    half: torch.dtype | None,
) -> None:
    """One step of the optimiser, over the batches that it accumulates."""
    model.train()
    optimizer.zero_grad()
    for batch in (batches := list(batches)):
        with torch.autocast(model.places.device.type, half, enabled=half is not None):
            loss = loss_of(model, batch)
        (loss / len(batches)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


@torch.no_grad()
def beam(model: Model, audio: Tensor, lengths: Tensor, only_once: Tensor) -> list[list[int]]:
    """`audio` is projected already. A hypothesis that ends leaves its clip's beam one narrower."""
    device, count = audio.device, len(audio)
    owner = torch.arange(count, device=device)
    tokens, scores = torch.full((count, 1), START, device=device), torch.zeros(count, device=device)
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in audio]
    for length in range(1, MAX_TOKENS + 1):
        hidden = model.decode(model.embedding(tokens), audio[owner], lengths[owner])
        logits = model.output(hidden[:, -1])
        used = torch.zeros_like(logits, dtype=torch.bool).scatter_(1, tokens[:, 1:], True)
        logits[used & only_once] = -torch.inf
        if length <= MIN_TOKENS:
            logits[:, END] = -torch.inf
        totals = scores[:, None] + logits.log_softmax(1)
        totals[:, [PAD, START, UNKNOWN]] = -torch.inf
        going_on = []
        for clip in owner.unique().tolist():
            rows = (owner == clip).nonzero()[:, 0]
            best = totals[rows].flatten().topk(WIDE - len(finished[clip]))
            for total, place in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                row, word = divmod(place, totals.shape[1])
                so_far = [*tokens[rows[row]].tolist(), word]
                if word == END or length == MAX_TOKENS:
                    finished[clip].append((total / length, so_far[1 : length + (word != END)]))
                else:
                    going_on.append((clip, so_far, total))
        if not going_on:
            break
        owner, tokens, scores = (
            torch.tensor(x, device=device) for x in zip(*going_on, strict=True)
        )
    return [max(own, key=lambda each: each[0])[1] for own in finished]
