"""What a run scores on the validation split after each epoch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from aac.config.settings import BY_LOSS
from aac.data.vocabulary import Vocabulary, spelled_out
from aac.metrics.names import EACH_EPOCH
from aac.metrics.score import Candidates, References
from aac.metrics.tokenizer import split_in_process
from aac.models.captioner import Captioner
from aac.stages.criterion import CriterionScorer
from aac.stages.features import AudioJob
from aac.store.results import Epoch
from aac.training.captioning import caption_clips, validation_tokens
from aac.training.validation_loss import ValidationLoss

if TYPE_CHECKING:
    from aac.stages.train import TrainJob

#: What every run logs. Any other criterion is logged by the runs that it chooses for.
_USUAL = (BY_LOSS, *(f"val_{name}" for name in EACH_EPOCH))


class Validator:
    """It holds no reference to the model, so that can be freed after an out-of-memory error."""

    def __init__(self, job: TrainJob, audio: AudioJob | None) -> None:
        """Without `audio` it scores nothing."""
        self._experiment, self._audio = job.experiment, audio
        settings, captions = job.experiment.train, audio.split.captions if audio else []
        # Never Java's tokenizer: the chosen epoch must not depend on what a node has installed.
        self._split = spelled_out if settings.characters else split_in_process
        self._references = References([list(map(self._split, clip)) for clip in captions])
        usual = audio is None or settings.select_by in _USUAL
        self._criterion = None if usual else CriterionScorer(job, captions)

    def __call__(self, model: Captioner, vocabulary: Vocabulary) -> Epoch:
        if (audio := self._audio) is None:
            return {}
        settings, tokens = self._experiment.train, vocabulary.encode_clips(audio.split.captions)
        loss = ValidationLoss(model, vocabulary, tokens, settings.batch_size)
        beam = settings.validation_beam, validation_tokens(self._experiment)
        raw = caption_clips(model, vocabulary, audio.open(), *beam, on_batch=loss.add)
        outside = self._criterion.outside if self._criterion else None
        candidates = Candidates(list(map(self._split, raw)), self._references, raw, outside)
        scores = {f"val_{name}": candidates.score(name).corpus for name in EACH_EPOCH}
        if math.isfinite(mean := loss.mean()):  # JSON holds no other, and no such epoch is best
            scores[BY_LOSS] = mean
        if self._criterion:
            scores[settings.select_by] = self._criterion(candidates)
        return scores

    def close(self) -> None:
        if self._criterion:
            self._criterion.close()
