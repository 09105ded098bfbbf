"""`aac.load`: a trained run as an object that captions audio and scores captions."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from aac.common.errors import InputError, as_value_errors, listed
from aac.config.experiment import SPECS
from aac.config.fields import Spec
from aac.data.features import Features
from aac.data.io.audio import Samples
from aac.data.vocabulary import words
from aac.inference.stored_run import Named, StoredRun, open_run
from aac.inference.waveforms import Audio, in_groups, is_one_clip, listed_clips, samples_of
from aac.models.beam import Hypothesis, n_best_search
from aac.models.frames import Frames
from aac.models.seeds import preserved_generators
from aac.stages.features import make_frontend
from aac.training.audio_inputs import AudioInputs
from aac.training.captioning import rules_of
from aac.training.hardware import cuda_modes
from aac.training.loading import batches_in_order, load_frames, moved

_UNKNOWN = Spec("error", "", choices=("error", "unk"))
#: How many captions of a clip are read at once. Each has a row of log-probabilities per token.
_CAPTIONS_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class ScoredCaption:
    text: str
    #: What the beam ranks by: the log-probability per token.
    score: float
    #: The natural logarithm of the probability of `tokens`.
    log_prob: float
    #: With the end token, unless the caption was cut off at `decode.max_tokens`.
    tokens: tuple[str, ...]


def load(
    run_dir: Named, *, device: str | torch.device | None = None, base_model: Named | None = None
) -> "Model":
    """The model in a `run_dir` of `aac.results`, by default on the GPU if there is one.

    A plug-in encoder or decoder must have been defined first. `base_model` is a copy of an `hf:`
    decoder's language model, for where that is no longer found by its name.
    """
    if not isinstance(run_dir, str | os.PathLike):
        raise InputError(
            f"aac.load takes the folder of one run, and was given a {type(run_dir).__name__}. "
            "From a table of results, take one cell, as in runs['run_dir'].iloc[0]."
        )
    folder = Path(run_dir).expanduser()
    with as_value_errors():
        run = open_run(folder, None if device is None else _usable(device), base_model)
    for note in run.notes:
        warnings.warn(note, stacklevel=2)
    return Model(folder, run)


class Model:
    """A trained run, as `aac.load` gives it.

    In each method, `audio` is one clip or a list of clips, and the result is then one value or a
    list. A clip is an audio file's path, or a mono waveform, which needs its `sample_rate`.
    """

    def __init__(self, folder: Path, run: StoredRun) -> None:
        self._folder, self._run, self._frontend = folder, run, make_frontend(run.frontend)

    def __repr__(self) -> str:
        return f"aac.load({str(self._folder)!r})"

    @property
    def module(self) -> nn.Module:
        """The network that every method uses, so a change to it changes their results."""
        return self._run.model

    @property
    def vocabulary(self) -> list[str]:
        """The tokens, in the order of the module's outputs."""
        return list(self._run.vocabulary.tokens)

    @property
    def sample_rate(self) -> int:
        """The sample rate to which all audio is resampled."""
        return self._frontend.sample_rate

    @overload
    def caption(  # type: ignore[overload-overlap]
        self, audio: Audio, *, sample_rate: int | None = None, beam: int | None = None
    ) -> str: ...
    @overload
    def caption(
        self, audio: Iterable[Audio], *, sample_rate: int | None = None, beam: int | None = None
    ) -> list[str]: ...
    def caption(
        self, audio: Any, *, sample_rate: int | None = None, beam: int | None = None
    ) -> Any:
        """The best caption. `beam` is by default the width that the run was first decoded with."""
        clips, width = listed_clips(audio, sample_rate), self._width(beam, self._run.decode.beam)
        texts = [""] * len(clips)
        with self._evaluating():
            for index, _, found in self._searched(clips, sample_rate, width):
                texts[index] = self._text(found[0])
        return texts[0] if is_one_clip(audio) else texts

    @overload
    def n_best(  # type: ignore[overload-overlap]
        self,
        audio: Audio,
        n: int | None = None,
        *,
        sample_rate: int | None = None,
        beam: int | None = None,
    ) -> list[ScoredCaption]: ...
    @overload
    def n_best(
        self,
        audio: Iterable[Audio],
        n: int | None = None,
        *,
        sample_rate: int | None = None,
        beam: int | None = None,
    ) -> list[list[ScoredCaption]]: ...
    def n_best(
        self,
        audio: Any,
        n: int | None = None,
        *,
        sample_rate: int | None = None,
        beam: int | None = None,
    ) -> Any:
        """The beam's different captions, the best first, and at most `n` of them.

        `beam` is by default the run's own width, or `n` if that is larger.
        """
        most = None if n is None else int(SPECS["decode.beam"].check("n", n))
        width = self._width(beam, max(self._run.decode.beam, most or 1))
        if most and most > width:
            raise InputError(
                f"A beam of {width} cannot give n={most} captions. Leave beam out, or set it to at "
                "least n."
            )
        clips = listed_clips(audio, sample_rate)
        lists: list[list[ScoredCaption]] = [[] for _ in clips]
        with self._evaluating():
            for index, encoded, found in self._searched(clips, sample_rate, width):
                lists[index] = self._scored(encoded, found)[:most]
        return lists[0] if is_one_clip(audio) else lists

    @overload
    def log_prob(  # type: ignore[overload-overlap]
        self, audio: Audio, caption: str, *, sample_rate: int | None = None, unknown: str = "error"
    ) -> float: ...
    @overload
    def log_prob(
        self,
        audio: Audio | Iterable[Audio],
        caption: str | Iterable[str],
        *,
        sample_rate: int | None = None,
        unknown: str = "error",
    ) -> list[float]: ...
    def log_prob(
        self, audio: Any, caption: Any, *, sample_rate: int | None = None, unknown: str = "error"
    ) -> Any:
        """log P(caption | audio), summed over the tokens that `tokenize` gives.

        Two lists are taken pair by pair, and a single clip or caption goes with each of the other
        list. A word outside the vocabulary is an error, unless `unknown` is `"unk"`.
        """
        _UNKNOWN.check("unknown", unknown)
        clips, one_clip = listed_clips(audio, sample_rate), is_one_clip(audio)
        one_text = isinstance(caption, str) or not isinstance(caption, Iterable)
        texts = [caption] * len(clips) if one_text else list(caption)
        if not one_clip and len(texts) != len(clips):
            raise InputError(
                f"The lists of clips and of captions have {len(clips)} and {len(texts)} items. "
                "Give a caption for each clip, or a single clip or caption in place of its list."
            )
        tokens = [self._numbers(text, refuse_unknown=unknown == "error") for text in texts]
        if (longest := max(map(len, tokens), default=0)) > (limit := self._most_tokens()):
            raise InputError(
                f"A caption has {longest} tokens, but this decoder accepts at most {limit}. "
                "Shorten the caption."
            )
        found = [0.0] * len(tokens)
        with self._evaluating():
            for indices, batch in self._encoded(clips, sample_rate):
                for row, index in enumerate(indices):
                    own = slice(None) if one_clip else slice(index, index + 1)
                    found[own] = self._log_probs(_clip_of(batch, row), tokens[own])
        return found[0] if one_clip and one_text else found

    def tokenize(self, caption: str) -> list[str]:
        """The caption as in training: in lower case, without punctuation, and with an end token."""
        return [self._run.vocabulary.tokens[number] for number in self._numbers(caption)]

    def features(self, audio: Audio | Iterable[Audio], *, sample_rate: int | None = None) -> Frames:
        """The clips as one batch on the module's device, which `module.encode` takes."""
        if not (clips := listed_clips(audio, sample_rate)):
            raise InputError("No audio was given. A batch needs at least one clip.")
        features = self._features(samples_of(c, sample_rate, self.sample_rate) for c in clips)
        return moved(load_frames(features, range(len(clips)), self._device), self._device)

    @property
    def _device(self) -> torch.device:
        return next(self.module.parameters()).device

    def _most_tokens(self) -> float:
        """The longest sequence that the decoder's position embeddings allow."""
        configs = (getattr(part, "config", None) for part in self._run.model.decoders.modules())
        return min(getattr(each, "max_position_embeddings", math.inf) for each in configs)

    @staticmethod
    def _width(beam: int | None, default: int) -> int:
        return default if beam is None else int(SPECS["decode.beam"].check("beam", beam))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """The user may be training the module further, and gets it back in the mode that it had."""
        modes = [(part, part.training) for part in self.module.modules()]
        self.module.eval()
        try:
            with torch.no_grad(), preserved_generators(), cuda_modes(tf32=False):
                yield
        finally:
            for part, training in modes:
                part.training = training

    def _features(self, waveforms: Iterable[Samples]) -> Features:
        return Features(held=[self._frontend(torch.from_numpy(each)).numpy() for each in waveforms])

    def _encoded(
        self, clips: Sequence[Path | Samples], sample_rate: int | None
    ) -> Iterator[tuple[list[int], list[Frames]]]:
        """Batches of similar length: the clips' places in `clips`, and what each decoder reads."""
        waveforms = (samples_of(clip, sample_rate, self.sample_rate) for clip in clips)
        for group in in_groups(enumerate(waveforms), self.sample_rate):
            features = self._features(samples for _, samples in group)
            inputs = AudioInputs(self._run.model, features, self._device)
            for batch in batches_in_order(features, self._device):
                yield [group[row][0] for row in batch], inputs(inputs.load(batch))

    def _searched(
        self, clips: Sequence[Path | Samples], sample_rate: int | None, width: int
    ) -> Iterator[tuple[int, list[Frames], list[Hypothesis]]]:
        run = self._run
        limits = width, run.decode.max_tokens, rules_of(run.decode, run.vocabulary)
        for indices, batch in self._encoded(clips, sample_rate):
            found = n_best_search(run.model, batch, run.vocabulary.special, *limits)
            for row, index in enumerate(indices):
                yield index, _clip_of(batch, row), found[row]

    def _text(self, hypothesis: Hypothesis) -> str:
        end = self._run.vocabulary.special.end
        return self._run.vocabulary.decode(token for token in hypothesis.tokens if token != end)

    def _scored(self, clip: list[Frames], found: Sequence[Hypothesis]) -> list[ScoredCaption]:
        """Subwords can spell one text in several ways, of which the best is kept."""
        by_text: dict[str, ScoredCaption] = {}
        log_probs = self._log_probs(clip, [each.tokens for each in found])
        for each, log_prob in zip(found, log_probs, strict=True):
            text, tokens = self._text(each), [self._run.vocabulary.tokens[n] for n in each.tokens]
            scored = ScoredCaption(
                text=text, score=each.score, log_prob=log_prob, tokens=tuple(tokens)
            )
            by_text.setdefault(text, scored)
        return list(by_text.values())

    def _log_probs(self, clip: list[Frames], captions: Sequence[list[int]]) -> list[float]:
        """The log-probability of each caption of one clip. Captions have no start token."""
        model, special, found = self._run.model, self._run.vocabulary.special, []
        for first in range(0, len(captions), _CAPTIONS_AT_ONCE):
            part = captions[first : first + _CAPTIONS_AT_ONCE]
            rows = [torch.tensor([special.start, *caption]) for caption in part]
            tokens = pad_sequence(rows, True, special.end).to(self._device)  # (K, 1 + L)
            # The sum of two decoders' log-probabilities is no distribution until it is normalised.
            log_p = model(tokens[:, :-1], model.start(clip))[0].log_softmax(-1)  # (K, L, V)
            terms = log_p.gather(2, tokens[:, 1:, None])[:, :, 0].tolist()  # (K, L)
            found += [sum(own[: len(caption)]) for own, caption in zip(terms, part, strict=True)]
        return found

    def _numbers(self, caption: object, refuse_unknown: bool = False) -> list[int]:
        """The caption's tokens, without the start token."""
        if not isinstance(caption, str):
            raise InputError(f"A caption must be a string, but {caption!r} was given.")
        vocabulary = self._run.vocabulary
        numbers, banned = vocabulary.encode(caption)[1:], set(vocabulary.special.banned)
        if refuse_unknown and not banned.isdisjoint(numbers):
            lacking = [w for w in words(caption) if banned.intersection(vocabulary.encode(w)[1:])]
            raise InputError(
                f"The model's vocabulary lacks {listed(list(map(repr, dict.fromkeys(lacking))))}, "
                f"so it cannot write {caption!r}. Pass unknown='unk' to score the unknown token "
                "there, which the model was never trained to predict."
            )
        return numbers


def _clip_of(batch: Sequence[Frames], row: int) -> list[Frames]:
    return [Frames(each.values[row : row + 1], each.lengths[row : row + 1]) for each in batch]


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"device={device!r} cannot be used: {cause}. Try 'cpu'.") from None
