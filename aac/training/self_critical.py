"""Self-critical training, with the other samples as the baseline (Luo, arXiv 2003.09971)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from aac.config.registry import only_with
from aac.data.vocabulary import Special, Vocabulary, spelled_out
from aac.metrics.cider import CiderD
from aac.metrics.ngrams import ReferenceNgrams
from aac.metrics.tokenizer import split_in_process
from aac.models.captioner import Captioner
from aac.models.frames import Frames, length_mask, to_device
from aac.training.captioning import validation_tokens
from aac.training.losses.base import Draws
from aac.training.objective import Loaded, Objective

#: No tokenized caption has this word.
_END = "<END>"
#: For a token that is never drawn. Unlike -inf, it leaves the padding's gradient a number.
_NEVER = -1e4


class Reward:
    """CIDEr-D against a training clip's references, with the end token counted as a word.

    Without that word, a caption could stop after "a" or "with" at no cost.
    """

    def __init__(
        self, references: Sequence[Sequence[str]], vocabulary: Vocabulary, characters: bool
    ) -> None:
        self._vocabulary, self._split = vocabulary, spelled_out if characters else split_in_process
        ended = [[f"{self._split(text)} {_END}" for text in clip] for clip in references]
        self._cider = CiderD(ReferenceNgrams(ended))

    def __call__(self, captions: Sequence[list[int]], clips: Sequence[int]) -> NDArray[np.float64]:
        """A caption's tokens include the end token, unless it was cut off."""
        end, texts = self._vocabulary.special.end, []
        for tokens in captions:
            text = self._split(self._vocabulary.decode(t for t in tokens if t != end))
            texts.append(f"{text} {_END}" if end in tokens else text)
        return self._cider.of_clips(texts, np.asarray(clips))


@only_with("train.objective")
class SelfCriticalObjective(Objective):
    """It draws captions without gradients, and then reads them in one pass with gradients."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        texts, vocabulary = self.data.texts, self.data.vocabulary
        assert texts is not None and vocabulary is not None
        self._special = vocabulary.special
        self.reward = Reward(texts, vocabulary, self.experiment.train.characters)

    def train(self, mode: bool = True) -> Self:
        """Keep dropout off, so that captions are sampled from the same policy that is updated."""
        super().train(mode)
        self.model.eval()
        for layer in self.model.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN has no backward pass for one in evaluation
                layer.train(mode).dropout = 0.0
        return self

    def forward(
        self, loaded: Loaded, draws: Draws, progress: float, step: int = 0
    ) -> dict[str, Tensor]:
        clips = [sample.clip for sample in loaded.samples]
        count, special = self.experiment.self_critical.samples, self._special
        # The references stand in for the words that an augmentation is called with.
        inputs, _, valid = self._tokens([self.data.captions[clip][0] for clip in clips])
        frames, _ = self._heard(
            loaded, inputs, valid, torch.arange(len(clips)), draws, progress, step
        )
        chances = draws.own("self-critical").random(
            (len(clips) * count, validation_tokens(self.experiment)), np.float32
        )
        with self.hardware.autocast():
            audio = self.model.fused(frames)
        # A context of its own, because autocast would cache the weights without their gradients.
        with self.hardware.autocast():
            drawn = draw_captions(self.model, audio, special, torch.from_numpy(1 - chances))
        captions = on_host(drawn, special.end)
        rewards = self.reward(captions, np.repeat(clips, count).tolist()).reshape(len(clips), count)
        with self.hardware.autocast():
            log_p = caption_log_probs(self.model, audio, special, captions)
        rewarded = to_device(torch.from_numpy(rewards).float(), log_p.device)
        loss = policy_gradient_loss(log_p.view_as(rewarded), rewarded)
        return {"loss": loss, "reward": rewarded.mean()}


def policy_gradient_loss(log_p: Tensor, rewards: Tensor) -> Tensor:
    """Both are (B, K), for K captions of each clip. A caption's baseline is the others' mean."""
    baselines = (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return -((rewards - baselines) * log_p).mean()


@torch.no_grad()
def draw_captions(
    model: Captioner, audio: Sequence[Frames], special: Special, chances: Tensor
) -> Tensor:
    """(B·K, at most L) tokens at temperature 1, from `chances` (B·K, L) that are uniform in (0, 1].

    What follows a caption's end token means nothing.
    """
    device, states = audio[0].values.device, model.start(audio)
    chances = to_device(chances.T.contiguous(), device)
    tokens = [torch.full((chances.shape[1], 1), special.start, device=device)]
    ended = torch.zeros_like(tokens[0], dtype=torch.bool)
    for chance in chances:
        totals = _policy(model(tokens[-1], states)[0], special)[:, 0].exp().cumsum(1)  # (B·K, V)
        tokens.append((totals < chance[:, None] * totals[:, -1:]).sum(1, keepdim=True))
        ended |= tokens[-1] == special.end
        if device.type == "cpu" and ended.numpy().all():  # a GPU is not asked, which would wait
            break
    return torch.cat(tokens[1:], dim=1)


def caption_log_probs(
    model: Captioner, audio: Sequence[Frames], special: Special, captions: Sequence[list[int]]
) -> Tensor:
    """(B·K,): the log-probability with which `draw_captions` gives each."""
    device, lengths = audio[0].values.device, torch.tensor(list(map(len, captions)))
    rows = [torch.tensor([special.start, *caption]) for caption in captions]
    tokens = to_device(nn.utils.rnn.pad_sequence(rows, True, special.end), device)  # (B·K, 1 + L)
    log_p = _policy(model(tokens[:, :-1], model.start(audio))[0], special)
    of_tokens = log_p.gather(2, tokens[:, 1:, None])[:, :, 0]
    return (of_tokens * length_mask(lengths, of_tokens.shape[1], device)).sum(1)


def _policy(log_p: Tensor, special: Special) -> Tensor:
    """A distribution over the tokens that a caption may have, for the sum of two decoders too."""
    banned = to_device(torch.tensor(special.banned, dtype=torch.long), log_p.device)
    return log_p.index_fill(2, banned, _NEVER).log_softmax(2)


def on_host(drawn: Tensor, end: int) -> list[list[int]]:
    """Each caption up to its end token. This is a step's one wait for the device."""
    return [row[: row.index(end) + 1] if end in row else row for row in drawn.tolist()]
