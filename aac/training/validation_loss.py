"""The captioning loss on the validation split."""

from collections.abc import Sequence

import torch
from torch import Tensor

from aac.data.batches import pad_tokens
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.models.frames import Frames, length_mask, to_device
from aac.models.seeds import preserved_generators
from aac.store import watchdog


class ValidationLoss:
    """Cross-entropy per token over all the references, with no label smoothing.

    A word outside the vocabulary is no target: a model learns never to predict the unknown token,
    so it would make the loss rise with training.
    """

    def __init__(
        self,
        model: Captioner,
        vocabulary: Vocabulary,
        captions: Sequence[Sequence[Sequence[int]]],
        at_once: int,
    ) -> None:
        """`captions` has the tokens by clip and caption. The decoders read `at_once` of them."""
        self._model, self._captions, self._at_once = model, captions, at_once
        self._banned = torch.tensor(vocabulary.special.banned, dtype=torch.long)
        self._sums: list[Tensor] = []
        self._tokens = 0

    @preserved_generators()  # a plug-in may draw from them, and must caption as it would otherwise
    def add(self, clips: Sequence[int], audio: Sequence[Frames]) -> None:
        """`audio` is what the decoders read of these clips."""
        pairs = [(row, each) for row, clip in enumerate(clips) for each in self._captions[clip]]
        device, counts = audio[0].values.device, {len(self._captions[clip]) for clip in clips}
        # With equal counts, a clip's captions share its audio.
        sharing = min(counts) if len(counts) == 1 and min(counts) <= self._at_once else 1
        at_once = self._at_once // sharing * sharing
        for start in range(0, len(pairs), at_once):
            rows, captions = zip(*pairs[start : start + at_once], strict=True)
            tokens = torch.from_numpy(pad_tokens(captions))  # (S, L + 1)
            lengths = torch.tensor([len(caption) - 1 for caption in captions])
            counted = length_mask(lengths, tokens.shape[1] - 1, tokens.device)  # (S, L)
            counted &= ~torch.isin(tokens[:, 1:], self._banned)
            self._tokens += int(counted.sum())
            tokens, counted = to_device(tokens, device), to_device(counted, device)
            heard = [frames.select(torch.tensor(rows[::sharing])) for frames in audio]
            states = self._model.start(heard)
            of_target = self._model(tokens[:, :-1], states)[0].gather(2, tokens[:, 1:, None])
            self._sums.append(of_target[:, :, 0].masked_fill(~counted, 0).sum(dtype=torch.float64))
            watchdog.milestone()

    def mean(self) -> float:
        return -float(torch.stack(self._sums).sum()) / self._tokens
