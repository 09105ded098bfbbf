"""Beam search over a batch of clips, with cached keys and values."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from aac.models.captioner import Captioner
from aac.models.decoding_rules import Rules
from aac.models.ensemble import Ensemble
from aac.models.frames import Frames, to_device

#: Off the CPU, asking which clips have ended waits for the device, so it is asked only this often.
_STEPS_UNSEEN = 4
#: Dropping ended clips has a cost of its own, and pays when at most this share is left.
_WORTH_DROPPING = 0.97
_CHUNK = 64

Searched = Captioner | Ensemble


class SpecialTokens(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def banned(self) -> tuple[int, ...]: ...


@torch.no_grad()
def beam_search(
    model: Searched,
    audio: Sequence[Frames],
    special: SpecialTokens,
    width: int,
    max_tokens: int,
    rules: Rules | None = None,
) -> list[list[int]]:
    """Each clip's best tokens, without the start and end tokens.

    A hypothesis that ends leaves the beam, which is then one narrower, so width 1 is greedy.
    The winner has the highest log-probability per token, its end token counted.
    """
    beam = Beam(model, audio, special, width, max_tokens, rules)
    beam.search()
    rows = beam.best.tolist()
    return [row[: row.index(special.end)] if special.end in row else row for row in rows]


class Hypothesis(NamedTuple):
    #: With the end token, unless the limit on tokens came first.
    tokens: list[int]
    #: Its log-probability per token.
    score: float


@torch.no_grad()
def n_best_search(
    model: Searched,
    audio: Sequence[Frames],
    special: SpecialTokens,
    width: int,
    max_tokens: int,
    rules: Rules | None = None,
) -> list[list[Hypothesis]]:
    """Each clip's finished hypotheses, at most `width`. The first is that of `beam_search`."""
    beam = _RecordingBeam(model, audio, special, width, max_tokens, rules)
    beam.search()
    return [sorted(found, key=lambda each: -each.score) for found in beam.finished]


class Beam:
    """B clips are still searched, with K hypotheses each: one at first, and then `width`."""

    def __init__(
        self,
        model: Searched,
        audio: Sequence[Frames],
        special: SpecialTokens,
        width: int,
        max_tokens: int,
        rules: Rules | None = None,
    ) -> None:
        count, device = len(audio[0].lengths), audio[0].values.device
        self._model, self._states, self._width = model, model.start(audio), width
        self._end, self._rules = special.end, rules and rules.to(device)
        self._banned = to_device(torch.tensor(special.banned, dtype=torch.long), device)
        self._clips = torch.arange(count, device=device)  # (B,), as rows of `best`
        self._tokens = torch.full((count, 1), special.start, device=device)  # (B·K, so far)
        self._scores = torch.zeros(count, 1, device=device)  # (B, K); -inf marks an empty slot
        self._room = torch.full((count, 1), width, device=device)
        self.best = torch.full((count, max_tokens), special.end, device=device)
        self.best_score = torch.full((count,), -torch.inf, device=device)

    def search(self) -> None:
        unseen = 1 if self.best.device.type == "cpu" else _STEPS_UNSEEN
        for length in range(1, self.best.shape[1] + 1):
            self.step(length)
            if length % unseen == 0 and not self.drop_ended():
                break
        if not self.best_score.isfinite().all():
            raise FloatingPointError(
                "the model's word probabilities are not numbers; try a lower lr"
            )

    def step(self, length: int) -> None:
        """Add each hypothesis's token number `length`. Nothing here waits for the device."""
        (count, held), device = self._scores.shape, self._scores.device
        forbid = self._rules and partial(
            self._rules.forbid, so_far=self._tokens[:, 1:], end=self._end
        )
        log_p = self._model(self._tokens[:, -1:], self._states, forbid)[0][:, 0]
        log_p = log_p.index_fill_(1, self._banned, -torch.inf).view(count, held, -1)
        scores, parents, words = best_extensions(self._scores, log_p, self._width)  # (B, K) each
        slots, first = (
            torch.arange(scores.shape[1], device=device),
            torch.arange(count, device=device),
        )
        scores = scores.masked_fill(slots >= self._room, -torch.inf)
        rows = (parents + first[:, None] * held).flatten()
        self._tokens = torch.cat([self._tokens[rows], words.reshape(-1, 1)], dim=1)
        for state in self._states:
            state.reorder(rows)

        ended = ((words == self._end) | (length == self.best.shape[1])) & (scores > -torch.inf)
        self._finish((scores / length).masked_fill(~ended, -torch.inf), length)
        self._room = self._room - ended.sum(dim=1, keepdim=True)
        self._scores = scores.masked_fill(ended, -torch.inf)

    def _finish(self, scores: Tensor, length: int) -> None:
        """`scores` (B, K) is per token for each hypothesis that has just ended, and else -inf."""
        top, slot = scores.max(dim=1)  # (B,)
        first = torch.arange(len(scores), device=scores.device) * scores.shape[1]
        better = top > self.best_score[self._clips]
        self.best_score[self._clips] = torch.where(better, top, self.best_score[self._clips])
        finished = self._tokens[first + slot, 1:]  # (B, length)
        so_far = self.best[self._clips, :length]
        self.best[self._clips, :length] = torch.where(better[:, None], finished, so_far)

    def drop_ended(self) -> int:
        """Stop computing for clips whose result can no longer change, and count the others."""
        count, held = self._scores.shape
        lives = self._still_matter().any(dim=1).cpu()
        # The last live clips take the ended ones' places, so that the others need not move.
        alive = torch.arange(int(lives.sum()))
        alive[~lives[: len(alive)]] = lives[len(alive) :].nonzero()[:, 0] + len(alive)
        if 0 < len(alive) <= _WORTH_DROPPING * count:
            rows = (alive[:, None] * held + torch.arange(held)).flatten()
            for state in self._states:
                state.keep(alive, rows)
            kept, rows = (to_device(each, self._scores.device) for each in (alive, rows))
            self._clips, self._room = self._clips[kept], self._room[kept]
            self._scores, self._tokens = self._scores[kept], self._tokens[rows]
        return len(alive)

    def _still_matter(self) -> Tensor:
        """(B, K), true for each hypothesis that could yet beat its clip's best finished one.

        A token never raises a log-probability. So at best a hypothesis keeps the one that it has,
        and spreads it over the most tokens allowed.
        """
        return self._scores / self.best.shape[1] > self.best_score[self._clips, None]


class _RecordingBeam(Beam):
    """It keeps every hypothesis that ends, and so waits for the device at each step."""

    def search(self) -> None:
        self.finished: list[list[Hypothesis]] = [[] for _ in self.best]
        super().search()

    def _still_matter(self) -> Tensor:
        return self._scores > -torch.inf

    def _finish(self, scores: Tensor, length: int) -> None:
        super()._finish(scores, length)
        ended = scores > -torch.inf
        clips = self._clips[ended.nonzero()[:, 0]].tolist()
        tokens = self._tokens[ended.flatten(), 1:].tolist()
        for clip, own, score in zip(clips, tokens, scores[ended].tolist(), strict=True):
            self.finished[clip].append(Hypothesis(own, score))


def best_extensions(scores: Tensor, log_p: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `width` highest of `scores` (B, K) plus `log_p` (B, K, V): value, hypothesis and word.

    They lie in the `width` chunks of words with the highest maxima, and a maximum costs far less
    than `topk` does.
    """
    (count, held, words), whole = log_p.shape, log_p.shape[2] // _CHUNK * _CHUNK
    parts = [log_p[:, :, :whole].unflatten(2, (-1, _CHUNK))] if whole else []
    parts += [log_p[:, :, None, whole:]] * (whole < words)
    maxima = torch.cat([part.amax(3) for part in parts], dim=2) + scores[:, :, None]  # (B, K, C)
    per_row = maxima.shape[2]
    chunks = maxima.flatten(1).topk(min(width, held * per_row)).indices[:, :, None]
    word = chunks % per_row * _CHUNK + torch.arange(min(_CHUNK, words), device=log_p.device)
    place = (chunks // per_row * words + word.clamp(max=words - 1)).view(count, -1)
    values = log_p.flatten(1).gather(1, place) + scores.gather(1, place // words)
    values = values.masked_fill(word.view(count, -1) >= words, -torch.inf)
    values, chosen = values.topk(min(width, values.shape[1]))
    place = place.gather(1, chosen)
    return values, place // words, place % words
