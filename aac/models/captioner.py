"""The whole model: an encoder, LHDFF's fusion, and one or two decoders."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from aac.config.experiment import Experiment, plugins_of
from aac.config.registry import is_language_model
from aac.models.decoders.base import DecoderState
from aac.models.decoders.build import make_decoder
from aac.models.encoders.base import Augmenter
from aac.models.encoders.build import make_encoder
from aac.models.frames import Frames
from aac.models.fusion import FeatureFusion
from aac.models.plugin_parts import Configs
from aac.models.seeds import seed_torch

Forbid = Callable[[Tensor], Tensor]


class Captioner(nn.Module):
    """Each part has its own random stream, so with one seed two models share initial weights."""

    def __init__(
        self,
        experiment: Experiment,
        vocabulary_size: int,
        seed: int,
        configs: Configs | None = None,
        pretrained: Mapping[str, Path] | None = None,
    ) -> None:
        """`pretrained` has the weights of the `encoder` and the `decoder`, for a plug-in's base."""
        super().__init__()
        paths = pretrained or {}
        fusion, decoder, configs = experiment.fusion, experiment.decoder, configs or {}
        dual = fusion.name == "dual"
        self._renormalise = dual and fusion.renormalise
        self._blind = experiment.train.blind
        #: The width of what the decoders read.
        self.audio_width = decoder.width
        self._frozen = experiment.encoder.frozen and not self._blind
        if not self._blind:
            self.encoder = make_encoder(experiment, seed, configs, paths.get("encoder"))
            for weight in self.encoder_weights() if self._frozen else ():
                weight.requires_grad_(False)
            self._frozen = self._frozen and not self.encoder.adds_weights
            seed_torch(seed, "init", "fusion")
            self.fusion = FeatureFusion(fusion, self.encoder.widths, decoder.width)
            self.audio_width = self.fusion.width
        self.embedding: nn.Embedding | nn.Identity = nn.Identity()
        if not is_language_model(decoder.name):
            seed_torch(seed, "init", "embedding")
            self.embedding = nn.Embedding(vocabulary_size, decoder.width)
            nn.init.normal_(self.embedding.weight, std=decoder.width**-0.5)
            self.embedding.requires_grad_(decoder.embedding == "trained")
        seed_torch(seed, "init", "decoders")
        count = 2 if dual and not fusion.shared_decoders else 1
        distinct = [
            make_decoder(
                experiment, vocabulary_size, self.audio_width, configs, paths.get("decoder")
            )
            for _ in range(count)
        ]
        self.decoders = nn.ModuleList(distinct)
        #: The decoder for each of `encode`'s outputs.
        self.readers = [distinct[0], distinct[-1]] if dual else distinct
        self._frozen_decoder = decoder.frozen
        #: A plug-in's pretrained weights cannot include the embedding of this corpus's words.
        self._new_embedding = any(not own.base for own in plugins_of(experiment, "decoder"))
        if decoder.frozen:
            for weight in self.decoder_weights():
                weight.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._frozen:
            self.encoder.eval()
        return self

    def fixed(self) -> dict[str, Tensor]:
        """The frozen parts of the state, which no checkpoint needs to hold."""
        fixed = dict(self.encoder.state_dict(prefix="encoder.")) if self._frozen else {}
        if self._frozen_decoder:
            frozen = set(self.decoder_weights())
            named = self.named_parameters(remove_duplicate=False)  # a tied weight has two names
            fixed |= {name: weight.detach() for name, weight in named if weight in frozen}
        return fixed

    def encoder_weights(self) -> list[nn.Parameter]:
        """The weights that `encoder.lr` and `encoder.frozen` apply to."""
        return [] if self._blind else self.encoder.base_weights()

    def decoder_weights(self) -> list[nn.Parameter]:
        """The weights that `decoder.lr` and `decoder.frozen` apply to."""
        weights = [] if self._new_embedding else list(self.embedding.parameters())
        for decoder in self.decoders:
            weights += getattr(decoder, "language_weights", decoder.parameters)()
        return weights

    def encode(self, features: Frames, augment: Augmenter | None = None) -> list[Frames]:
        """What each decoder reads."""
        return self.fused(self.stages(features, augment))

    def stages(self, features: Frames, augment: Augmenter | None = None) -> list[Frames]:
        """What the fusion reads. A blind model gets one empty frame: not even the length."""
        if self._blind:
            nothing = features.values.new_zeros(len(features.lengths), 1, self.audio_width)
            return [Frames(nothing, torch.ones_like(features.lengths))] * len(self.readers)
        learns = not self._frozen or features.values.requires_grad  # from a learnt augmentation
        with torch.set_grad_enabled(torch.is_grad_enabled() and learns):
            return list(self.encoder(features, self.fusion.blocks, augment))

    def fused(self, stages: list[Frames]) -> list[Frames]:
        return stages if self._blind else list(self.fusion(stages))

    def embed(self, tokens: Tensor) -> Tensor:
        """(S, L, width). The embeddings of two language models lie side by side."""
        if isinstance(self.embedding, nn.Embedding):
            return self.embedding(tokens)
        return torch.cat([each.embed(tokens) for each in self.readers], dim=2)

    def start(self, audio: Sequence[Frames]) -> list[DecoderState]:
        return [reader.start(frames) for reader, frames in zip(self.readers, audio, strict=True)]

    def read(self, tokens: Tensor, states: Sequence[DecoderState]) -> list[Tensor]:
        """Each decoder's hidden states (B·K, L, D), for K captions of each of B started clips.

        `tokens` may also be what `embed` gives.
        """
        if not tokens.is_floating_point():
            words: Sequence[Tensor] = [self.embedding(tokens)]
        else:
            shared = isinstance(self.embedding, nn.Embedding)
            words = tokens.chunk(1 if shared else len(self.readers), dim=2)
        pairs = zip(self.readers, states, strict=True)
        return [reader(words[n % len(words)], state) for n, (reader, state) in enumerate(pairs)]

    def forward(
        self, tokens: Tensor, states: Sequence[DecoderState], forbid: Forbid | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """P (B·K, L, V) for the word after each token, and each decoder's hidden states.

        `forbid` changes each decoder's logits before their softmax.
        """
        hidden = self.read(tokens, states)
        logits = [reader.logits(each) for reader, each in zip(self.readers, hidden, strict=True)]
        logits = logits if forbid is None else list(map(forbid, logits))
        return sum_log_softmax(logits, self._renormalise), hidden


def sum_log_softmax(logits: Sequence[Tensor], renormalise: bool = False) -> Tensor:
    """LHDFF's P: the sum of the decoders' log-softmaxes, in fp32."""
    total = torch.log_softmax(logits[0], -1, dtype=torch.float32)
    for more in logits[1:]:
        total = total + torch.log_softmax(more, -1, dtype=torch.float32)
    return total.log_softmax(-1) if renormalise else total
