"""A frozen causal language model that reads the audio as a prefix, with LoRA, as in SLAM-AAC.

A clip is one row of the model's batch: its audio, the prompt, and then the tokens of all its
captions or hypotheses. A mask lets each token see the prefix and its own caption only. So the
prefix is computed and cached once, and a beam search reorders that mask and never the cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from aac.common.errors import InputError
from aac.common.hub import prompt_tokens
from aac.config.registry import DecoderSpec
from aac.config.settings import Decoder
from aac.models.decoders.base import CaptionDecoder
from aac.models.frames import Frames, to_device
from aac.models.hub import cache_argument, configuration, read_hub_model

_QUERY_AND_VALUE = ["q_proj", "v_proj"]


@dataclass
class Rows:
    """B clips with K captions each. A row has N places so far, the prefix's included."""

    #: The prefix (B, P, D), padded in front, until the first pass has read it.
    unread: Tensor | None
    #: The real length of each clip's prefix, on the CPU.
    lengths: Tensor  # (B,)
    #: The places that each caption may attend to.
    visible: Tensor  # (B·K, N)
    cache: Any
    #: How many tokens each caption has.
    tokens: int = 0

    def reorder(self, rows: Tensor) -> None:
        self.visible = self.visible[rows]

    def keep(self, clips: Tensor, rows: Tensor) -> None:
        self.lengths = self.lengths[clips]
        self.cache.batch_select_indices(to_device(clips, self.visible.device))
        self.reorder(to_device(rows, self.visible.device))


@DecoderSpec(name="audio_prefix", from_hub=True)
class AudioPrefixDecoder(CaptionDecoder):
    """Its state dict has the projector and LoRA only. The model itself is read from `folder`."""

    prompt: Tensor

    def __init__(
        self, settings: Decoder, audio_width: int, stored: Mapping[str, Any], folder: Path
    ) -> None:
        super().__init__()
        config, self._stack = configuration(stored), settings.stacked_frames
        self.width = config.hidden_size
        self.projector = nn.Sequential(
            nn.Linear(self._stack * audio_width, settings.projector_width),
            nn.ReLU(),
            nn.Linear(settings.projector_width, self.width),
        )
        tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        # The prompt's last token is the vocabulary's start token, so captions bring it along.
        prompt = torch.tensor(prompt_tokens(tokenizer, settings.prompt)[:-1], dtype=torch.long)
        self.register_buffer("prompt", prompt, persistent=False)
        if prompt.is_meta:  # an estimate of memory
            self.model: Any = AutoModelForCausalLM.from_config(config)
        else:
            self.model = read_hub_model(AutoModelForCausalLM, config, folder)[0]
        self.model.requires_grad_(False)
        if settings.lora_rank:
            _add_lora(self.model, settings)
        trained = {name for name, weight in self.named_parameters() if weight.requires_grad}
        self._not_stored = self.state_dict().keys() - trained
        self.register_state_dict_post_hook(_leave_out_base)
        self.register_load_state_dict_pre_hook(_put_back_base)
        self.most_positions, self._cache_name = _most_positions(config), cache_argument(self.model)
        self.train()

    def load(self, folder: Path) -> None:
        """It has had its weights since it was built."""

    def language_weights(self) -> list[nn.Parameter]:
        return [weight for name, weight in self.model.named_parameters() if "lora_" in name]

    def prefix_length(self, frames: Any) -> Any:
        return -(-frames // self._stack) + len(self.prompt)

    def start(self, audio: Frames) -> Rows:
        values = audio.values.masked_fill(~audio.valid[:, :, None], 0)  # (B, T, D)
        values = nn.functional.pad(values, (0, 0, 0, -values.shape[1] % self._stack))
        heard = self.projector(values.reshape(len(values), -1, self._stack * values.shape[2]))
        prompt = self.embed(self.prompt).expand(len(heard), -1, -1)
        lengths = self.prefix_length(audio.lengths)
        # The padding goes in front, so that the prompt follows each clip's last frame.
        source = torch.arange(heard.shape[1]) - (lengths.max() - lengths)[:, None]
        source = source[:, : int(lengths.max()) - len(self.prompt)].clamp(min=0)
        source = to_device(source, heard.device)[:, :, None].expand(-1, -1, self.width)
        prefix = torch.cat([heard.gather(1, source).to(prompt.dtype), prompt], dim=1)  # (B, P, D)
        real = to_device(_prefix_positions(lengths) >= 0, prefix.device)
        return Rows(prefix, lengths, real, DynamicCache())

    def forward(self, words: Tensor, state: Rows) -> Tensor:
        words = words if words.is_floating_point() else self.embed(words)
        (captions, length, _), clips, device = words.shape, len(state.lengths), words.device
        each, earlier = captions // clips, state.visible.shape[1]
        if (needed := int(state.lengths.max()) + state.tokens + length) > self.most_positions:
            raise InputError(too_long(needed, self.most_positions))
        # (B, K, L, N + K·L): the places so far, and the new ones of the same caption up to here
        past = state.visible.view(clips, -1, 1, earlier).expand(clips, each, length, earlier)
        place = torch.arange(each * length, device=device)
        own = (place[:, None] // length == place // length) & (place[:, None] >= place)
        sees = torch.cat([past, own.view(each, length, -1).expand(clips, -1, -1, -1)], dim=3)
        mask, inputs = sees.flatten(1, 2), words.reshape(clips, each * length, -1)
        positions = state.lengths[:, None] + state.tokens + torch.arange(length).repeat(each)
        if state.unread is not None:
            mask = torch.cat([_prefix_mask(state.visible, mask.shape[2]), mask], dim=1)
            inputs = torch.cat([state.unread, inputs], dim=1)
            positions = torch.cat([_prefix_positions(state.lengths).clamp(min=0), positions], dim=1)
        hidden = self.model.base_model(
            inputs_embeds=inputs,
            # Given (rows, places), `transformers` would wait for the GPU to see if any is false.
            attention_mask=torch.where(mask[:, None], 0.0, -torch.inf),
            position_ids=to_device(positions, device),
            use_cache=True,
            **{self._cache_name: state.cache},
        ).last_hidden_state
        state.unread, state.visible = None, sees[:, :, -1].flatten(0, 1)
        state.tokens += length
        return hidden[:, -each * length :].reshape(captions, length, -1)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(tokens)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.model.get_output_embeddings()(hidden)


def too_long(needed: int, most: float) -> str:
    return (
        f"A clip's audio, the prompt and a caption take {needed} positions, and the language model "
        f"reads {most:g}. Raise decoder.stacked_frames, or use shorter clips."
    )


def _most_positions(config: Any) -> float:
    """The mask here has no sliding window, so a sequence must fit in the model's."""
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "sliding_window"))
    return min(filter(None, limits), default=torch.inf)


def _prefix_positions(lengths: Tensor) -> Tensor:
    """(B, P): from 0 at each clip's first frame, and negative in the padding before it."""
    return torch.arange(int(lengths.max())) - (lengths.max() - lengths)[:, None]


def _prefix_mask(real: Tensor, places: int) -> Tensor:
    """(B, P, places). Padding sees itself, since attention over nothing is not a number."""
    place = torch.arange(real.shape[1], device=real.device)
    sees = (place[:, None] >= place) & real[:, None] | (place[:, None] == place)
    return nn.functional.pad(sees, (0, places - len(place)))


def _add_lora(model: Any, settings: Decoder) -> None:
    """On the query and value projections, or on the one layer that also computes the keys."""
    try:
        from peft import LoraConfig, inject_adapter_in_model
    except ModuleNotFoundError as error:
        raise InputError(
            "LoRA needs the peft package, which is aac-sweep's extra `lora`. Install it with "
            "`pip install peft`, or use decoder.lora_rank=0."
        ) from error
    from transformers.pytorch_utils import Conv1D

    layers = {name.rpartition(".")[2]: layer for name, layer in model.named_modules()}
    fused = [name for name in ("qkv_proj", "query_key_value", "c_attn") if name in layers]
    if not (targets := _QUERY_AND_VALUE if layers.keys() >= {*_QUERY_AND_VALUE} else fused):
        raise InputError(
            f"The {model.config.model_type} model has no query and value projections that LoRA "
            "could adapt. Name another model, or use decoder.lora_rank=0."
        )
    lora = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=targets,
        fan_in_fan_out=isinstance(layers[targets[0]], Conv1D),
    )
    inject_adapter_in_model(lora, model)


def _leave_out_base(decoder: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name in decoder._not_stored:
        del state[prefix + name]


def _put_back_base(decoder: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """So that loading stays strict about all that is stored."""
    own = decoder.model.state_dict(prefix="model.")
    state.update({prefix + name: own[name] for name in decoder._not_stored})
