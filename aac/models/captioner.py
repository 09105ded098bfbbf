"""The whole model: an encoder, LHDFF's fusion, and one or two decoders."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aac.config.experiment import Experiment
from aac.models.frames import Frames
from aac.models.fusion import FeatureFusion
from aac.models.panns import Augmenter, Cnn10
from aac.models.seeds import seed_torch
from aac.models.transformer import Cache, TransformerDecoder


class Captioner(nn.Module):
    """Each part starts from its own stream: at one seed, two models differ only where they must."""

    def __init__(self, experiment: Experiment, vocabulary_size: int, seed: int) -> None:
        super().__init__()
        fusion, decoder = experiment.fusion, experiment.decoder
        dual = fusion.name == "dual"
        self.renormalise = dual and fusion.renormalise
        seed_torch(seed, "init", "encoder")
        self.encoder = Cnn10(experiment.encoder, experiment.frontend.spectrogram.bands)
        seed_torch(seed, "init", "fusion")
        self.fusion = FeatureFusion(fusion, self.encoder.widths, decoder.width)
        seed_torch(seed, "init", "embedding")
        self.embedding = nn.Embedding(vocabulary_size, decoder.width)
        nn.init.normal_(self.embedding.weight, std=decoder.width**-0.5)
        self.embedding.requires_grad_(decoder.embedding == "trained")
        seed_torch(seed, "init", "decoders")
        count = 2 if dual and not fusion.shared_decoders else 1
        distinct = [TransformerDecoder(decoder, vocabulary_size) for _ in range(count)]
        self.decoders = nn.ModuleList(distinct)
        #: The decoder for each of `encode`'s outputs.
        self.readers = [distinct[0], distinct[-1]] if dual else distinct

    def encode(self, logmel: Frames, augment: Augmenter | None = None) -> list[Frames]:
        """What each decoder reads."""
        return list(self.fusion(self.encoder(logmel, self.fusion.blocks, augment)))

    def start(self, audio: Sequence[Frames]) -> list[Cache]:
        return [reader.start(frames) for reader, frames in zip(self.readers, audio, strict=True)]

    def forward(self, tokens: Tensor, caches: Sequence[Cache]) -> tuple[Tensor, list[Tensor]]:
        """P (B·K, L, V) for the word after each token, and each decoder's hidden states.

        `tokens` holds K captions for each of the B clips that `caches` were started on.
        """
        embedded = self.embedding(tokens)
        hidden = [
            reader(embedded, cache) for reader, cache in zip(self.readers, caches, strict=True)
        ]
        logits = [
            reader.output(states) for reader, states in zip(self.readers, hidden, strict=True)
        ]
        return sum_log_softmax(logits, self.renormalise), hidden


def sum_log_softmax(logits: Sequence[Tensor], renormalise: bool = False) -> Tensor:
    """LHDFF's P: the sum of the decoders' log-softmaxes, in fp32."""
    total = torch.log_softmax(logits[0], -1, dtype=torch.float32)
    for more in logits[1:]:
        total = total + torch.log_softmax(more, -1, dtype=torch.float32)
    return total.log_softmax(-1) if renormalise else total
