"""BERT and GPT-2, run left to right with new cross-attention layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import BertLMHeadModel, GPT2LMHeadModel

from aac.config.registry import DecoderSpec
from aac.config.settings import Decoder
from aac.models.decoders.base import CaptionDecoder
from aac.models.frames import Frames, to_device
from aac.models.hub import cache_argument, configuration, load_hub_weights

#: In the names of the layers that a published language model lacks.
_NEW = ("crossattention", "cross_attn")


@dataclass
class Past:
    audio: Frames
    cache: Any = None

    def reorder(self, rows: Tensor) -> None:
        # The audio's keys and values are the same in all the rows of a clip.
        as_many = len(rows) == len(self.audio.lengths)
        (self.cache.self_attention_cache if as_many else self.cache).reorder_cache(rows)
        self.audio = self.audio.repeated_to(len(rows))

    def keep(self, clips: Tensor, rows: Tensor) -> None:
        self.audio = self.audio.select(rows)
        self.cache.reorder_cache(to_device(rows, self.audio.values.device))


class LanguageModelDecoder(CaptionDecoder):
    #: The `transformers` class, and the name of its vocabulary layer.
    model_class: Any
    head: str

    def __init__(
        self, settings: Decoder, vocabulary_size: int, stored: Mapping[str, Any] | None
    ) -> None:
        """With no `stored` configuration, the model has the settings' sizes."""
        super().__init__()
        stored = stored or {
            "model_type": settings.name,
            "vocab_size": vocabulary_size,
            # Their usual 0.02 is meant for a width of 768.
            "initializer_range": 0.02 * (768 / settings.width) ** 0.5,
            **self.shape(settings),
        }
        self.model = self.model_class(
            configuration(stored, is_decoder=True, add_cross_attention=True)
        )
        self.width = self.model.config.hidden_size
        self._cache_name = cache_argument(self.model)
        same = settings.width == self.width
        self.bridge = nn.Identity() if same else nn.Linear(settings.width, self.width)

    def load(self, folder: Path) -> None:
        load_hub_weights(self.model, type(self.model), folder, new=_NEW)

    def language_weights(self) -> list[nn.Parameter]:
        """All but the cross-attention layers and the bridge, which are new."""
        named = self.model.named_parameters()
        return [weight for name, weight in named if not any(mark in name for mark in _NEW)]

    def start(self, audio: Frames) -> Past:
        return Past(Frames(self.bridge(audio.values), audio.lengths))

    def forward(self, words: Tensor, state: Past) -> Tensor:
        state.audio = state.audio.repeated_to(len(words))
        found = self.model.base_model(
            **{"inputs_embeds" if words.is_floating_point() else "input_ids": words},
            encoder_hidden_states=state.audio.values,
            # Given (rows, frames), `transformers` would wait for the GPU to see if any is false.
            encoder_attention_mask=state.audio.valid[:, None, None],
            use_cache=True,
            **{self._cache_name: state.cache},
        )
        state.cache = found[self._cache_name]
        return found.last_hidden_state

    def embed(self, tokens: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(tokens)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.model.get_submodule(self.head)(hidden)

    def shape(self, settings: Decoder) -> dict[str, Any]:
        """The configuration of a model that has the settings' sizes."""
        raise NotImplementedError


@DecoderSpec(
    name="bert",
    settings=("layers", "heads", "feedforward", "dropout"),
    base_model="google-bert/bert-base-uncased",
)
class Bert(LanguageModelDecoder):
    model_class, head = BertLMHeadModel, "cls"

    def shape(self, settings: Decoder) -> dict[str, Any]:
        drops = ("hidden_dropout_prob", "attention_probs_dropout_prob")
        shape = {"hidden_size": settings.width, "num_hidden_layers": settings.layers}
        shape |= {"num_attention_heads": settings.heads, "intermediate_size": settings.feedforward}
        return {**dict.fromkeys(drops, settings.dropout), **shape}


@DecoderSpec(
    name="gpt2",
    settings=("layers", "heads", "feedforward", "dropout"),
    base_model="openai-community/gpt2",
)
class Gpt2(LanguageModelDecoder):
    model_class, head = GPT2LMHeadModel, "lm_head"

    def shape(self, settings: Decoder) -> dict[str, Any]:
        drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), settings.dropout)
        shape = {"n_embd": settings.width, "n_layer": settings.layers, "n_head": settings.heads}
        ends = {"bos_token_id": None, "eos_token_id": None}
        return {**drops, **shape, **ends, "n_inner": settings.feedforward}
