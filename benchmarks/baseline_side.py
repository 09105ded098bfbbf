"""The parts of `baseline.py` that are timed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from aac.data.corpus import Corpus
from aac.data.vocabulary import Vocabulary
from benchmarks import baseline
from benchmarks.workload import Steps

_WEIGHT = 0.5


class Training:
    def __init__(
        self, corpus: Corpus, steps: Steps, longest: Steps, device: str, frozen: bool
    ) -> None:
        self._corpus, self._device = corpus, device
        vocabulary = Vocabulary.of(corpus.train.captions)
        self._model = baseline.Model(len(vocabulary), frozen).to(device)
        self._optimizer = torch.optim.Adam(self._model.parameters(), 5e-4)
        clips = {clip.name: clip for clip in corpus.train.clips}

        def collated(step: Sequence[tuple[int, Sequence[int]]]) -> baseline.Batch:
            """Ahead of the timing: a DataLoader's workers would do this beside the steps."""
            found = [(clips[str(length)], number) for length, (number,) in step]
            sounds, tokens, proxies = baseline.collate(
                [
                    (
                        baseline.read_sound(clip.path),
                        vocabulary.encode(clip.captions[number]),
                        torch.randn(baseline.PROXY_WIDTH),
                    )
                    for clip, number in found
                ]
            )
            return sounds.pin_memory() if device == "cuda" else sounds, tokens, proxies

        self._steps, self._longest = list(map(collated, steps)), list(map(collated, longest))
        self._sounds: list[Tensor] = []

    def warm_up(self) -> None:
        baseline.train_epoch(self._model, self._optimizer, self._longest, _WEIGHT)
        self.steps()

    def steps(self) -> None:
        baseline.train_epoch(self._model, self._optimizer, self._steps, _WEIGHT)

    def read_sounds(self) -> None:
        self._sounds = [baseline.read_sound(clip.path) for clip in self._corpus.val.clips]

    def validate(self) -> None:
        """The encoder's share. The beam's is timed on a decoder that knows when to stop."""
        for sound in self._sounds:
            baseline.encode_clip(self._model, sound)

    def save(self, folder: Path) -> None:
        torch.save(self._model.state_dict(), folder / "best.pt")


class Text:
    """What runs on captions alone."""

    def __init__(self, references: list[list[str]], device: str) -> None:
        self._references, self._device = references, device
        vocabulary = Vocabulary.of(references)
        self._tokens, self._words = vocabulary.encode_clips(references), len(vocabulary)

    def score(self, captions: Sequence[str]) -> dict[str, float]:
        with _java_silenced():
            return baseline.score(captions, self._references)

    def stage1(self, train: int, val: int, epochs: int) -> None:
        clips = self._tokens[:train], self._tokens[:val]
        baseline.train_proxies(*clips, self._words, 4, epochs, self._device)

    def word2vec(self, clips: int) -> None:
        baseline.word2vec([each for clip in self._tokens[:clips] for each in clip], self._words)


class Beam:
    def __init__(self, given: Path, device: str) -> None:
        stored, clips = torch.load(given, weights_only=True)
        self._model = baseline.Model(len(stored["embedding.weight"]))
        self._model.load_state_dict(self._model.state_dict() | stored)
        self._model.to(device).eval()
        self._clips = [clip[None].to(device) for clip in clips]

    def search(self, width: int = 3) -> list[list[int]]:
        return [baseline.beam(self._model, clip, width) for clip in self._clips]


@contextmanager
def _java_silenced() -> Iterator[None]:
    errors = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(errors, 2)
        os.close(errors)
