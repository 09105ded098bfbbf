"""Try an `hf:` decoder, for families whose architecture would give plausible but wrong captions."""

from contextlib import suppress

import torch

from aac.common.errors import InputError
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.models.decoders.audio_prefix import AudioPrefixDecoder, too_long
from aac.models.frames import Frames
from aac.stages import estimates
from aac.stages.train import TrainJob
from aac.training.captioning import validation_tokens

#: Of log-probabilities, relative and absolute. Far above the rounding of fp32.
_TOLERANCE = 2e-3


def check_language_model(
    job: TrainJob, model: Captioner, vocabulary: Vocabulary, test_seconds: float
) -> None:
    decoder = model.eval().readers[0]
    assert isinstance(decoder, AudioPrefixDecoder)
    with suppress(estimates.NotKnown):  # the decoder then refuses such a clip when it meets one
        tokens = max(job.experiment.decode.max_tokens, validation_tokens(job.experiment))
        needed = decoder.prefix_length(estimates.longest_audio(job, test_seconds)) + tokens
        if needed > decoder.most_positions:
            raise InputError(too_long(needed, decoder.most_positions))
    try:
        cause = (
            "" if _agrees(job, model, decoder, vocabulary) else "it gives different probabilities"
        )
    except Exception as error:  # each family fails in a way of its own
        cause = f"it fails with {type(error).__name__}"
    if cause:
        raise InputError(
            f"decoder={job.experiment.decoder.name} is not supported: {cause} when several "
            "captions share one cached audio prefix. The model must have no recurrent layers, "
            "accept position ids, and leave its logits unscaled, as the Llama, Qwen2, Mistral and "
            "GPT-2 families do."
        )


@torch.no_grad()
def _agrees(
    job: TrainJob, model: Captioner, decoder: AudioPrefixDecoder, vocabulary: Vocabulary
) -> bool:
    """Two captions of each of two clips, word by word, against the model's own pass over each."""
    stack, draws = job.experiment.decoder.stacked_frames, torch.Generator().manual_seed(0)
    values = torch.randn(2, 3 * stack, model.audio_width, generator=draws)
    audio = Frames(values, torch.tensor([3 * stack, stack]))
    tokens = torch.randint(len(vocabulary), (4, 3), generator=draws)
    state = decoder.start(audio)
    assert state.unread is not None
    prefixes = [row[-length:] for row, length in zip(state.unread, state.lengths, strict=True)]
    hidden = torch.cat([decoder(column, state) for column in tokens.split(1, dim=1)], dim=1)
    for row, found in enumerate(decoder.logits(hidden).log_softmax(2)):
        inputs = torch.cat([prefixes[row // 2], decoder.embed(tokens[row])])
        plain = decoder.model(inputs_embeds=inputs[None]).logits[0, -len(found) :].log_softmax(1)
        if not torch.allclose(found, plain, _TOLERANCE, _TOLERANCE):
            return False
    return True
