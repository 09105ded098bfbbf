"""Try a model's own and frozen parts, for faults that would give plausible but wrong numbers."""

import numpy as np
import torch
from torch import Tensor

from aac.common.errors import InputError, count, listed
from aac.config.experiment import plugins_of
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.models.decoders.build import make_decoder
from aac.models.decoders.plugins import PluginDecoder
from aac.models.encoders.base import AudioEncoder
from aac.models.encoders.build import make_encoder
from aac.models.frames import Frames, join
from aac.models.seeds import seed_torch
from aac.stages.assembly import new_vocabulary, stored_vocabulary
from aac.stages.features import make_frontend
from aac.stages.sources import starts_pretrained
from aac.stages.train import TrainJob

_SECONDS = (2, 3)
#: As a share of the largest output. It is far above the rounding of fp32.
_TOLERANCE = 1e-3


def check_plugin_encoder(job: TrainJob, encoder: AudioEncoder) -> list[str]:
    """Refuse it, or return warnings."""
    experiment, sources = job.experiment, job.sources
    (own,), frontend = plugins_of(experiment, "encoder"), make_frontend(job.train[0].frontend)
    noise = np.random.RandomState(0).uniform(-0.3, 0.3, max(_SECONDS) * frontend.sample_rate)
    samples = torch.from_numpy(noise).float()
    clips = [frontend(samples[: seconds * frontend.sample_rate]) for seconds in _SECONDS]
    alone = _first_output(encoder, clips[:1])
    if not alone.isfinite().all():
        raise InputError(
            f"{own.name} returns NaN or infinite values for white noise as input. Check its "
            "weights and how it normalises its input."
        )
    # All seeds share such an encoder's stored outputs, and no label would say what is untrained.
    frozen = experiment.encoder.frozen and not encoder.adds_weights
    if frozen and not sources.init and starts_pretrained(experiment, sources):
        weights = sources.paths.get("encoder")
        other = make_encoder(experiment, job.seed + 1, sources.configs, weights)
        if not _agree(alone, _first_output(other, clips[:1]), _TOLERANCE / 100):
            raise InputError(
                f"The outputs of {own.name} depend on the seed, so a part of it is randomly "
                "initialised or is random in evaluation mode. In a frozen encoder, that part would "
                "never be trained. Load or remove that part. To train it, leave out encoder.frozen "
                "and encoder.stored, and freeze the rest in __init__ with requires_grad_(False)."
            )
    if _agree(alone, _first_output(encoder, clips), _TOLERANCE):
        return []
    return [
        f"{own.name} gives different outputs for a clip when it is batched with a longer clip, so "
        "its captions will depend on the batch. Mask the padding, or encode clip by clip."
    ]


def check_frozen_decoder(job: TrainJob, model: Captioner, vocabulary: Vocabulary) -> None:
    """Refuse a frozen decoder if any part of it would keep its random initial weights."""
    decoder, sources = model.decoders[0], job.sources
    if sources.init and not isinstance(decoder, PluginDecoder):
        known = new_vocabulary(job.parent) if job.parent else stored_vocabulary(sources.init.path)
        if new := sorted({*vocabulary.tokens} - {*known.tokens}):
            raise InputError(
                f"The run in train.init lacks {count(len(new), 'token')} of these captions "
                f"({listed(new)}), and with decoder.frozen=true they would never be learnt. Use a "
                "low decoder.lr instead, or a decoder with its own tokenizer, such as gpt2."
            )
    elif not sources.init and isinstance(decoder, PluginDecoder):
        seed_torch(job.seed + 1, "init", "decoders")
        other = make_decoder(job.experiment, len(vocabulary), model.audio_width, sources.configs)
        again = dict(other.named_parameters())
        for name, weight in decoder.module.named_parameters():
            if not torch.equal(weight, again[f"module.{name}"]):
                raise InputError(
                    f"{type(decoder.module).__name__}.{name} depends on the seed, and with "
                    "decoder.frozen=true it would stay random. To train it, leave out "
                    "decoder.frozen, and freeze the rest in __init__ with requires_grad_(False)."
                )


@torch.no_grad()
def _first_output(encoder: AudioEncoder, clips: list[Tensor]) -> Tensor:
    """The first clip's real frames in every stage, as one vector."""
    batch = join([Frames(clip[None], torch.tensor([len(clip)])) for clip in clips])
    stages = encoder.eval()(batch, list(range(1, len(encoder.widths) + 1)))
    return torch.cat([each.values[0, : each.lengths[0]].flatten() for each in stages])


def _agree(ours: Tensor, theirs: Tensor, tolerance: float) -> bool:
    margin = tolerance * float(ours.abs().max())
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=0, atol=margin)
