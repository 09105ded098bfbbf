"""Every setting that can change a result, with its `paper` value.

A dagger (†) marks a value that is this project's choice and no paper's.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aac.common.errors import InputError
from aac.config.corpora import NONE as NONE
from aac.config.fields import Condition, Value, setting
from aac.config.frontends import Spectrogram
from aac.config.registry import (
    HUB_PREFIX,
    LANGUAGE_MODELS,
    AugmentSpec,
    DecoderSpec,
    EncoderSpec,
    LossSpec,
    MetricSpec,
    choices,
    find,
    is_language_model,
)

SCRATCH = "scratch"
#: Each names an encoder's published checkpoint.
PUBLISHED = ("panns", "published")
DEFAULT = "default"
CROSS_ENTROPY, SELF_CRITICAL = "cross_entropy", "self_critical"
CONETTE = "conette"
BY_CIDER, BY_LOSS = "val_cider_d", "val_loss"
#: AdamW's weight decay unless one is given, as in torch.
ADAMW_DECAY = 0.01
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


SPECTROGRAMS = {
    "panns": Spectrogram(32_000, 320),
    "lhdff": Spectrogram(44_100, 512),
    "coarse": Spectrogram(32_000, 1280),
}


def _is(path: str, *values: Value) -> Condition:
    return lambda settings: settings[path] in values


def _is_not(path: str, *values: Value) -> Condition:
    return lambda settings: settings[path] not in values


def _positive(*paths: str) -> Condition:
    return lambda settings: any(settings[path] > 0 for path in paths)


def _all(*conditions: Condition) -> Condition:
    return lambda settings: all(condition(settings) for condition in conditions)


def _has_log_mel(settings: Mapping[str, Any]) -> bool:
    return not settings["encoder.name"].startswith(HUB_PREFIX)


def _reads_preset(settings: Mapping[str, Any]) -> bool:
    spec = find(EncoderSpec, settings["encoder.name"])
    return spec is not None and spec.input is None


def _takes_masks(settings: Mapping[str, Any]) -> bool:
    spec = find(EncoderSpec, settings["encoder.name"])
    return spec is None or spec.masks


def _of_encoder(name: str) -> Condition:
    def applies(settings: Mapping[str, Any]) -> bool:
        spec = find(EncoderSpec, settings["encoder.name"])
        return _HEARS(settings) and spec is not None and name in spec.settings

    return applies


def _of_decoder(name: str) -> Condition:
    """A pretrained language model brings its own shape."""

    def applies(settings: Mapping[str, Any]) -> bool:
        spec = find(DecoderSpec, settings["decoder.name"])
        pretrained = spec and spec.base_model and settings["decoder.weights"] != SCRATCH
        return spec is not None and name in spec.settings and not pretrained

    return applies


def reads_a_prefix(settings: Mapping[str, Any]) -> bool:
    """Whether the decoder is an `hf:` language model, which reads the audio as a prefix."""
    return bool(settings["decoder.name"].startswith(HUB_PREFIX))


_PROXIED = _positive("proxy.weight")
_HEARS = _is("train.blind", False)
_AUGMENTED = _all(_HEARS, _is("encoder.stored", False), _takes_masks)
_DUAL = _is("fusion.name", "dual")
_PROJECTED = _all(_HEARS, _is_not("fusion.projection", NONE))
_HAS_LORA = _all(reads_a_prefix, _positive("decoder.lora_rank"))
_SELF_CRITICAL = _is("train.objective", SELF_CRITICAL)


def encoder_takes_a_tenth(settings: Mapping[str, Any]) -> bool:
    """Whether `encoder.lr` is by default a tenth of `lr`. PANNs keep the papers' recipe."""
    name = settings["encoder.name"]
    if (spec := find(EncoderSpec, name)) is None:
        return bool(name.startswith(HUB_PREFIX))
    if spec.checkpoint:
        return spec.published != PUBLISHED[0] and settings["encoder.weights"] != SCRATCH
    return bool(spec.weights) and settings.get(f"{name}.pretrained") is not False


@dataclass(frozen=True)
class Frontend:
    preset: str = setting(
        "panns",
        "Log-mel rate and hop: 32 kHz and 320, 44.1 kHz† and 512, or 32 kHz and 1280†.",
        choices=tuple(SPECTROGRAMS),
        when=_all(_HEARS, _reads_preset),
    )


@dataclass(frozen=True)
class Augment:
    time_stripes: int = setting(
        2, "SpecAugment stripes across time, per clip.", low=0, when=_AUGMENTED
    )
    time_width: int = setting(
        64,
        "A time stripe is under this many frames.",
        low=1,
        when=_all(_AUGMENTED, _positive("augment.time_stripes")),
    )
    band_stripes: int = setting(
        2, "SpecAugment stripes across frequency, per clip.", low=0, when=_AUGMENTED
    )
    band_width: int = setting(
        8,
        "A frequency stripe is under this many bands.",
        low=1,
        high=64,
        when=_all(_AUGMENTED, _positive("augment.band_stripes")),
    )
    fill: str = setting(
        "either",
        "What a stripe holds: zeros, the mean of this clip and another, or one of the two, "
        "drawn per clip†.",
        choices=("either", "zero", "mixture"),
        when=_all(_AUGMENTED, _positive("augment.time_stripes", "augment.band_stripes")),
    )
    mixup: float = setting(
        0.0,
        "Mixup of the encoder's outputs and the input words, with a weight from Beta(α, α). This "
        "is α, and 0 turns it off.",
        low=0,
        neutral=0.0,
    )
    frame_masks: int = setting(
        0,
        "Masks on the encoder's outputs: this many over time, and as many over channels.",
        low=0,
        when=_HEARS,
        neutral=0,
    )
    frame_mask_share: float = setting(
        0.1,
        "The largest share of its axis that such a mask covers.",
        low=0.001,
        high=1,
        when=_all(_HEARS, _positive("augment.frame_masks")),
    )

    @property
    def striped(self) -> bool:
        return bool(self.time_stripes or self.band_stripes)


@dataclass(frozen=True)
class Encoder:
    name: str = setting(
        "cnn10",
        "The audio encoder; also `hf:NAME` for a `transformers` model or folder, or a plug-in.",
        choices=choices(EncoderSpec),
        when=_HEARS,
    )
    width: int = setting(
        64,
        "Channels of the first block, of which ConvNeXt has 1.5 times as many; later blocks are "
        "multiples.",
        low=1,
        when=_of_encoder("width"),
    )
    dropout: float = setting(
        0.2,
        "Dropout after each block.",
        low=0,
        high=0.95,
        when=_all(_of_encoder("dropout"), _is("encoder.frozen", False)),
    )
    weights: str = setting(
        PUBLISHED[0],
        f"`{'` or `'.join(PUBLISHED)}` (the encoder's published checkpoint, from `aac fetch`), "
        f"`{SCRATCH}`, or a checkpoint's path.",
        when=_all(_of_encoder("weights"), _is("train.init", NONE)),
    )
    frozen: bool = setting(
        False,
        "Keep the encoder's weights and statistics fixed; by default as `encoder.stored`.",
        when=_HEARS,
        neutral=False,
    )
    stored: bool = setting(
        False,
        "Compute a frozen encoder's outputs once, and train on them without SpecAugment. "
        "False wherever `encoder.frozen` is set to false.",
        when=_HEARS,
        neutral=False,
    )
    lr: float = setting(
        5e-4,
        "The encoder's peak learning rate; by default `lr`, or a tenth† of it for `hf:` encoders, "
        "a pretrained ConvNeXt and plug-ins with `weights`.",
        low=1e-12,
        when=_all(_HEARS, _is("encoder.frozen", False)),
        follows="lr",
    )


@dataclass(frozen=True)
class Fusion:
    name: str = setting(
        "high",
        "Which LHDFF features the decoders read.",
        choices=("high", "low", "fused", "dual"),
        when=lambda settings: _HEARS(settings) or _DUAL(settings),
    )
    projection: str = setting(
        "mlp",
        "From the encoder to the decoder: LHDFF's layers, one linear layer with dropout on both "
        "sides, or none, which is the default of an `hf:` decoder unless it fuses two stages.",
        choices=("mlp", "linear", NONE),
        when=_HEARS,
        neutral="mlp",
    )
    hidden: int = setting(
        1024,
        "Width of the layer between the last block and x_high.",
        low=1,
        when=_all(_HEARS, _is_not("fusion.name", "low"), _is("fusion.projection", "mlp")),
    )
    dropout: float = setting(
        0.2, "Dropout after each layer of the projection.", low=0, high=0.95, when=_PROJECTED
    )
    tap: int = setting(
        3,
        "The encoder's stage that gives x_low; by default 4 on `cnn14`†, 5 on `resnet38`†, and 1 "
        "on `hf:` encoders and plug-ins†.",
        low=1,
        when=_all(_HEARS, _is_not("fusion.name", "high")),
    )
    alignment: str = setting(
        "front",
        "How x_high reaches x_low's length: zeros in front, zeros behind, or repeated frames†.",
        choices=("front", "behind", "upsample"),
        when=_all(_HEARS, _has_log_mel, _is("fusion.name", "fused", "dual")),
    )
    shared_decoders: bool = setting(False, "One set of weights for both decoders.", when=_DUAL)
    renormalise: bool = setting(False, "Renormalise the sum of the two log-softmaxes†.", when=_DUAL)


@dataclass(frozen=True)
class Decoder:
    name: str = setting(
        "transformer",
        "The caption decoder; also `hf:NAME` for a causal language model or its folder, or a "
        "plug-in.",
        choices=choices(DecoderSpec),
    )
    weights: str = setting(
        DEFAULT,
        f"For `bert` and `gpt2`: `{DEFAULT}` (their base models†), a `transformers` model or "
        f"folder, or `{SCRATCH}` for a random one of the sizes below.",
        when=_is("decoder.name", *LANGUAGE_MODELS),
    )
    layers: int = setting(2, "Decoder layers.", low=1, when=_of_decoder("layers"))
    width: int = setting(
        128,
        "Width of the decoder, its embedding and its audio input.",
        low=2,
        when=lambda settings: _PROJECTED(settings) or not _HEARS(settings),
    )
    heads: int = setting(
        4, "Attention heads; they must divide the width.", low=1, when=_of_decoder("heads")
    )
    feedforward: int = setting(
        2048, "Width of the feed-forward layers.", low=1, when=_of_decoder("feedforward")
    )
    state: int = setting(512, "Width of a GRU's state.", low=1, when=_of_decoder("state"))
    teacher_forcing: float = setting(
        0.7,
        "Scheduled sampling: the share of true words that a GRU reads falls from 1 to this.",
        low=0,
        high=1,
        when=_of_decoder("teacher_forcing"),
    )
    dropout: float = setting(
        0.2, "Dropout in the decoder.", low=0, high=0.95, when=_of_decoder("dropout")
    )
    embedding: str = setting(
        "word2vec",
        "Word embedding: word2vec and frozen, random and frozen, or trained.",
        choices=("word2vec", "random", "trained"),
        when=lambda settings: not is_language_model(settings["decoder.name"]),
    )
    frozen: bool = setting(
        False,
        "Keep a pretrained decoder's weights fixed, and train only its new layers. An `hf:` "
        "decoder always does.",
        when=lambda settings: not reads_a_prefix(settings),
        neutral=False,
    )
    lr: float = setting(
        5e-4,
        "The decoder's peak learning rate, except for its new layers; by default `lr`. For an "
        "`hf:` decoder it is LoRA's.",
        low=1e-12,
        when=lambda s: _HAS_LORA(s) if reads_a_prefix(s) else not s["decoder.frozen"],
        follows="lr",
    )
    lora_rank: int = setting(
        8,
        "For an `hf:` decoder: the rank of LoRA on its queries and values. At 0 only the "
        "projector is trained.",
        low=0,
        when=reads_a_prefix,
    )
    lora_alpha: int = setting(
        32, "LoRA's update is scaled by this over its rank.", low=1, when=_HAS_LORA
    )
    lora_dropout: float = setting(0.05, "Dropout before LoRA.", low=0, high=0.95, when=_HAS_LORA)
    stacked_frames: int = setting(
        5,
        "For an `hf:` decoder: the consecutive frames that become one position of its prefix.",
        low=1,
        when=reads_a_prefix,
    )
    projector_width: int = setting(
        2048,
        "For an `hf:` decoder: the hidden width of the projector from those frames to the model.",
        low=1,
        when=reads_a_prefix,
    )
    prompt: str = setting(
        "Describe the audio you hear.",
        "For an `hf:` decoder: the line† between the audio and the caption.",
        when=reads_a_prefix,
    )


@dataclass(frozen=True)
class Proxy:
    """Stage 2 of proxy-space regularisation: the term added to the captioning loss."""

    weight: float = setting(0.0, "λ, the weight of the proxy loss. 0 is the baseline.", low=0)
    loss: str = setting(
        "cosine", "Distance to the proxy.", choices=("cosine", "mse", "mae"), when=_PROXIED
    )
    pooling: str = setting(
        "mean",
        "Pooling of the decoder's hidden states.",
        choices=("mean", "max", "mean_max"),
        when=_PROXIED,
    )


@dataclass(frozen=True)
class Stage1:
    """Stage 1 of proxy-space regularisation: the caption encoder that gives the proxies."""

    m: int = setting(4, "M, the captions per clip in a batch.", low=2, when=_PROXIED)
    clips: int = setting(64, "N, the clips in a batch†.", low=2, when=_PROXIED)
    width: int = setting(512, "Width of the caption encoder and the proxies.", low=1, when=_PROXIED)
    dropout: float = setting(0.5, "Dropout after pooling.", low=0, high=0.95, when=_PROXIED)
    epochs: int = setting(50, "Epochs†; the first tenth warms up†.", low=1, when=_PROXIED)
    lr: float = setting(0.01, "SGD's peak rate†, with momentum 0.9†.", low=1e-12, when=_PROXIED)


@dataclass(frozen=True)
class Train:
    recipe: str = setting(
        DEFAULT,
        f"Where the settings that you do not give come from: the size, or the 2024 recipe "
        f"(`{CONETTE}`).",
        choices=(DEFAULT, CONETTE),
    )
    objective: str = setting(
        CROSS_ENTROPY,
        f"`{SELF_CRITICAL}` raises CIDEr-D by REINFORCE, and starts from a cross-entropy run: that "
        "of the same settings and seed, unless `train.init` names another.",
        choices=(CROSS_ENTROPY, SELF_CRITICAL),
        neutral=CROSS_ENTROPY,
    )
    epochs: int = setting(30, "Epochs; by default each visits every clip and caption pair.", low=1)
    lr: float = setting(5e-4, "The peak learning rate.", low=1e-12)
    optimizer: str = setting(
        "adam",
        "`adam` adds the weight decay to the gradient (L2), and `adamw` decouples it.",
        choices=("adam", "adamw"),
        when=_positive("train.weight_decay"),
        neutral="adam",
    )
    weight_decay: float = setting(
        0.0,
        f"Weight decay of all but one-dimensional tensors; by default {ADAMW_DECAY} with `adamw`.",
        low=0,
        neutral=0.0,
    )
    batch_size: int = setting(32, "Pairs in a batch, or clips with `train.all_captions`.", low=1)
    accumulation_steps: int = setting(
        1, "Gradient accumulation: the batches in one step of the optimiser.", low=1, neutral=1
    )
    all_captions: bool = setting(
        False, "Encode each clip once for all its captions.", when=_is("train.one_caption", False)
    )
    one_caption: bool = setting(
        False, "An epoch visits each clip once, with one random caption.", neutral=False
    )
    packed: bool = setting(
        False,
        "Skip the captions' padding in the Transformer's training steps. The loss is the same, and "
        "a seed draws other dropout masks.",
        when=_is("decoder.name", "transformer"),
        neutral=False,
    )
    warmup_epochs: int = setting(5, "Epochs of linear warm-up.", low=0)
    schedule: str = setting(
        "step",
        "After the warm-up: steps of × 0.1, a cosine to 0†, a cosine that changes once an epoch, "
        "or no decay.",
        choices=("step", "cosine", "epoch_cosine", "constant"),
    )
    step_epochs: int = setting(
        10, "Epochs between steps.", low=1, when=_is("train.schedule", "step")
    )
    label_smoothing: float = setting(0.1, "Label smoothing.", low=0, high=0.95)
    gradient_norm: float = setting(2.0, "Gradients are clipped to this norm.", low=1e-12)
    select_by: str = setting(
        BY_CIDER,
        f"What chooses the epoch: `{BY_LOSS}`, or `val_METRIC` for any metric or plug-in metric.",
        when=_is("train.merge_validation", False),
        neutral=BY_CIDER,
    )
    validation_beam: int = setting(
        3,
        "Beam width when choosing the epoch†.",
        low=1,
        high=100,
        when=_is("train.merge_validation", False),
    )
    precision: str = setting(
        "auto",
        "Precision of the training steps; `auto` is mixed only where the hardware has it.",
        choices=("auto", "fp32", "tf32", "bf16", "fp16"),
    )
    merge_validation: bool = setting(
        False, "Train on the validation split too, and keep the last epoch.", neutral=False
    )
    match_head: bool = setting(
        False, "CL4AC's loss: tell the clip's own caption from another clip's.", neutral=False
    )
    blind: bool = setting(
        False, "Withhold the audio, to see what language alone scores.", neutral=False
    )
    corpus: str = setting(
        NONE,
        "The corpus, by its name in `--data`; `A+B` trains on both, and validates and tests on A.",
        neutral=NONE,
    )
    balanced: bool = setting(
        False,
        "An epoch has all of the first corpus, and as many clips again drawn from the others.",
        when=lambda settings: "+" in settings["train.corpus"],
        neutral=False,
    )
    init: str = setting(
        NONE,
        "The folder of a trained run to start from; or an `Experiment` with the settings in which "
        "a parent differs, which is then trained first, at the same seed.",
        neutral=NONE,
    )
    extra_loss: str = setting(
        NONE,
        "Plug-in loss terms; `A+B` for several.",
        choices=(NONE, *choices(LossSpec)),
        neutral=NONE,
    )
    extra_augment: str = setting(
        NONE,
        "Plug-in augmentations; `A+B` for several.",
        choices=(NONE, *choices(AugmentSpec)),
        neutral=NONE,
    )
    tokens: str = setting(
        "words",
        "What captions are learnt and scored by; `characters` is for scripts without spaces.",
        choices=("words", "characters"),
        neutral="words",
    )

    @property
    def characters(self) -> bool:
        return self.tokens == "characters"


@dataclass(frozen=True)
class SelfCritical:
    """The second stage. `epochs` and `lr` are those of its cross-entropy parent."""

    epochs: int = setting(
        20, "Epochs† of self-critical training; each visits every clip.", low=1, when=_SELF_CRITICAL
    )
    lr: float = setting(5e-5, "Its constant learning rate.", low=1e-12, when=_SELF_CRITICAL)
    samples: int = setting(
        5,
        "Captions drawn for each clip. The others' mean reward is each one's baseline.",
        low=2,
        when=_SELF_CRITICAL,
    )


@dataclass(frozen=True)
class Decode:
    beam: int = setting(3, "Beam width; 1 is greedy.", low=1, high=100)
    max_tokens: int = setting(
        30, "Most tokens in a caption, the end token included; by default 120 by characters.", low=1
    )
    min_tokens: int = setting(0, "Fewest tokens before the end token.", low=0, neutral=0)
    no_repeat: bool = setting(
        False,
        "Forbid a word that the caption has, unless it is an English stop word.",
        neutral=False,
    )


def check_decoding(settings: Decode, whole_words: bool) -> None:
    """`whole_words` is whether the decoder's tokens are."""
    if settings.min_tokens >= settings.max_tokens:
        raise InputError(
            f"decode.min_tokens={settings.min_tokens} leaves no room for the end token in "
            f"decode.max_tokens={settings.max_tokens}. Lower the first, or raise the second."
        )
    if settings.no_repeat and not whole_words:
        raise InputError(
            "decode.no_repeat forbids words, and this decoder writes parts of words or characters, "
            "which captions need more than once. Use decode.no_repeat=false, and see that "
            f"decode.max_tokens={settings.max_tokens} is enough for such tokens."
        )


@dataclass(frozen=True)
class Scoring:
    extra_metric: str = setting(
        NONE,
        "Metrics that need a neural model, or plug-in metrics; `A+B` for several.",
        choices=(NONE, *choices(MetricSpec)),
        neutral=NONE,
    )
    sbert_model: str = setting(
        SENTENCE_MODEL,
        "The Sentence Transformers model or folder behind `sbert_sim`†.",
        when=lambda settings: "sbert_sim" in settings["score.extra_metric"].split("+"),
    )
    test_on: str = setting(
        NONE, "Further corpora whose test splits are scored; `A+B` for several.", neutral=NONE
    )
