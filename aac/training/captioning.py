"""Caption every clip of a split."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch

from aac.config.experiment import Experiment
from aac.config.settings import Decode
from aac.data.features import Encoded, Features
from aac.data.vocabulary import Vocabulary
from aac.models.beam import Searched, SpecialTokens, beam_search
from aac.models.captioner import Captioner
from aac.models.decoding_rules import Rules
from aac.models.ensemble import Ensemble
from aac.models.frames import Frames, join
from aac.store import watchdog
from aac.training.audio_inputs import AudioInputs
from aac.training.hardware import cuda_modes
from aac.training.loading import batches_in_order, prefetched

# Fixed, so that the `decode` settings never decide which epoch is kept.
_VALIDATION_TOKENS, _VALIDATION_LETTERS = 30, 120

_OnBatch = Callable[[list[int], list[Frames]], None]


def validation_tokens(experiment: Experiment) -> int:
    return _VALIDATION_LETTERS if experiment.train.characters else _VALIDATION_TOKENS


def rules_of(settings: Decode, vocabulary: Vocabulary) -> Rules | None:
    return Rules.of(settings, vocabulary.tokens, vocabulary.learnt)


def caption_clips(
    model: Captioner,
    vocabulary: Vocabulary,
    audio: Features | Encoded,
    width: int,
    max_tokens: int,
    on_batch: _OnBatch = lambda clips, heard: None,
) -> list[str]:
    """With one model and no rules. `on_batch` gets each batch's clips and its decoders' audio."""
    return caption_together([model], vocabulary, [audio], Decode(width, max_tokens), on_batch)


@torch.no_grad()
def caption_together(
    models: Sequence[Captioner],
    vocabulary: Vocabulary,
    audio: Sequence[Features | Encoded],
    settings: Decode,
    on_batch: _OnBatch = lambda clips, heard: None,
) -> list[str]:
    """Caption the clips in order. Always in fp32: lower precisions round differently by batch.

    Several models are an ensemble. Each has its own `audio`, of the same clips.
    """
    device = next(models[0].parameters()).device
    inputs = [AudioInputs(m.eval(), own, device) for m, own in zip(models, audio, strict=True)]
    batches = batches_in_order(audio[0], device)

    def heard() -> Iterator[list[Frames]]:
        ready = prefetched(lambda clips: [hear.load(clips) for hear in inputs], batches, device)
        for loaded, clips in zip(ready, batches, strict=True):
            frames = [each for hear, own in zip(inputs, loaded, strict=True) for each in hear(own)]
            on_batch(clips, frames)
            yield frames

    captions, model = [""] * len(audio[0]), Ensemble(models) if models[1:] else models[0]
    limits = settings.beam, settings.max_tokens, rules_of(settings, vocabulary)
    with cuda_modes(tf32=False):
        found = search_batches(model, heard(), vocabulary.special, *limits)
        for clip, tokens in zip((clip for each in batches for clip in each), found, strict=True):
            captions[clip] = vocabulary.decode(tokens)
    return captions


def search_batches(
    model: Searched,
    heard: Iterable[Sequence[Frames]],
    special: SpecialTokens,
    width: int,
    max_tokens: int,
    rules: Rules | None = None,
) -> Iterator[list[int]]:
    """Each clip's tokens. The beam takes several of the encoder's batches at once."""
    for group in _groups(heard, model.readers[0].at_once):
        audio = [join(batches) for batches in zip(*group, strict=True)]
        watchdog.milestone()  # a search may take far longer than a batch
        yield from beam_search(model, audio, special, width, max_tokens, rules)
        watchdog.milestone()


def _groups(heard: Iterable[Sequence[Frames]], most: int) -> Iterator[list[Sequence[Frames]]]:
    group: list[Sequence[Frames]] = []
    for batch in heard:
        if group and sum(len(each[0].lengths) for each in (*group, batch)) > most:
            yield group
            group = []
        group.append(batch)
    if group:
        yield group
