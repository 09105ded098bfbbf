"""Beam search over a batch of clips, with cached keys and values."""

from collections.abc import Sequence
from typing import Protocol

import torch

from aac.models.captioner import Captioner
from aac.models.frames import Frames


class SpecialTokens(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def banned(self) -> tuple[int, ...]: ...


@torch.no_grad()
def beam_search(
    model: Captioner, audio: Sequence[Frames], special: SpecialTokens, width: int, max_tokens: int
) -> list[list[int]]:
    """Each clip's best tokens, without the start and end tokens.

    A hypothesis that ends leaves the beam, which is then one narrower, so width 1 is greedy.
    The winner has the highest log-probability per token, its end token counted.
    """
    clips, device = len(audio[0].lengths), audio[0].values.device
    states = model.start(audio)
    banned = torch.tensor(special.banned, dtype=torch.long, device=device)
    slots, clip_rows = torch.arange(width, device=device), torch.arange(clips, device=device)

    tokens = torch.full((clips * width, 1), special.start, device=device)  # (B·K, so far)
    scores = torch.full((clips, width), -torch.inf, device=device)  # -inf marks an empty slot
    scores[:, 0] = 0
    room = torch.full((clips, 1), width, device=device)
    best = torch.full((clips, max_tokens), special.end, device=device)
    best_score = torch.full((clips,), -torch.inf, device=device)

    for length in range(1, max_tokens + 1):
        next_word = model(tokens[:, -1:], states)[0][:, 0].index_fill(1, banned, -torch.inf)
        words = next_word.shape[1]
        candidates = scores[:, :, None] + next_word.view(clips, width, words)  # (B, K, V)
        scores, chosen = candidates.flatten(1).topk(width)  # (B, K), best first
        scores = scores.masked_fill(slots >= room, -torch.inf)
        rows = (chosen // words + clip_rows[:, None] * width).flatten()
        tokens = torch.cat([tokens[rows], (chosen % words).view(-1, 1)], dim=1)

        ended = ((chosen % words == special.end) | (length == max_tokens)) & (scores > -torch.inf)
        top, slot = (scores / length).masked_fill(~ended, -torch.inf).max(dim=1)  # (B,)
        better = top > best_score
        best_score = torch.where(better, top, best_score)
        finished = tokens[clip_rows * width + slot, 1:]  # (B, length)
        best[:, :length] = torch.where(better[:, None], finished, best[:, :length])

        room = room - ended.sum(dim=1, keepdim=True)
        scores = scores.masked_fill(ended, -torch.inf)
        if not (scores > -torch.inf).any():
            break
        for state in states:
            state.reorder(rows)

    if not best_score.isfinite().all():
        raise FloatingPointError("the model's word probabilities are not numbers; try a lower lr")
    return [row[: row.index(special.end)] if special.end in row else row for row in best.tolist()]
