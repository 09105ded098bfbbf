"""Every setting that can change a result, with its `paper` value.

In a help text, "our choice" or "our addition" marks what no published paper specifies.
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
        "Sample rate and hop length of the log-mel spectrogram: 32 kHz and 320 (`panns`), 44.1 "
        "kHz and 512 (`lhdff`), or 32 kHz and 1280 (`coarse`). The 44.1 kHz and the 1280 are our "
        "choices.",
        choices=tuple(SPECTROGRAMS),
        when=_all(_HEARS, _reads_preset),
    )


@dataclass(frozen=True)
class Augment:
    time_stripes: int = setting(2, "SpecAugment time masks per clip.", low=0, when=_AUGMENTED)
    time_width: int = setting(
        64,
        "A time mask is shorter than this many frames.",
        low=1,
        when=_all(_AUGMENTED, _positive("augment.time_stripes")),
    )
    band_stripes: int = setting(2, "SpecAugment frequency masks per clip.", low=0, when=_AUGMENTED)
    band_width: int = setting(
        8,
        "A frequency mask covers fewer mel bands than this.",
        low=1,
        high=64,
        when=_all(_AUGMENTED, _positive("augment.band_stripes")),
    )
    fill: str = setting(
        "either",
        "What fills a mask: zeros, or the mean of this clip and another (`mixture`). `either` "
        "picks one at random per clip (our choice).",
        choices=("either", "zero", "mixture"),
        when=_all(_AUGMENTED, _positive("augment.time_stripes", "augment.band_stripes")),
    )
    mixup: float = setting(
        0.0,
        "α for mixup of the encoder outputs and the input word embeddings. The weight is drawn "
        "from Beta(α, α). 0 turns mixup off.",
        low=0,
        neutral=0.0,
    )
    frame_masks: int = setting(
        0,
        "Number of time masks, and also of channel masks, on the encoder outputs.",
        low=0,
        when=_HEARS,
        neutral=0,
    )
    frame_mask_share: float = setting(
        0.1,
        "The largest fraction of its axis that one such mask covers.",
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
        "The audio encoder. Also accepts `hf:NAME` (a `transformers` model or folder) or a "
        "plug-in.",
        choices=choices(EncoderSpec),
        when=_HEARS,
    )
    width: int = setting(
        64,
        "Channels in the first block. Later blocks have multiples of this. ConvNeXt has 1.5 "
        "times as many.",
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
        "Freeze the encoder's weights and normalisation statistics. Defaults to the value of "
        "`encoder.stored`.",
        when=_HEARS,
        neutral=False,
    )
    stored: bool = setting(
        False,
        "Compute a frozen encoder's outputs once, and train on them without SpecAugment. Setting "
        "`encoder.frozen=false` turns this off.",
        when=_HEARS,
        neutral=False,
    )
    lr: float = setting(
        5e-4,
        "The encoder's peak learning rate. Defaults to `lr`, or to a tenth of it (our choice) "
        "for `hf:` encoders, a pretrained ConvNeXt and plug-ins with `weights`.",
        low=1e-12,
        when=_all(_HEARS, _is("encoder.frozen", False)),
        follows="lr",
    )


@dataclass(frozen=True)
class Fusion:
    name: str = setting(
        "high",
        "The LHDFF features that the decoder reads: x_high (the encoder's last stage), x_low (an "
        "earlier stage), or their sum. `dual` has two decoders, for the sum and for x_high.",
        choices=("high", "low", "fused", "dual"),
        when=lambda settings: _HEARS(settings) or _DUAL(settings),
    )
    projection: str = setting(
        "mlp",
        "The layers between encoder and decoder: LHDFF's (`mlp`), one linear layer with dropout "
        "on both sides, or none. An `hf:` decoder defaults to `none`, unless it fuses two "
        "stages.",
        choices=("mlp", "linear", NONE),
        when=_HEARS,
        neutral="mlp",
    )
    hidden: int = setting(
        1024,
        "Width of the hidden layer between the encoder and x_high.",
        low=1,
        when=_all(_HEARS, _is_not("fusion.name", "low"), _is("fusion.projection", "mlp")),
    )
    dropout: float = setting(
        0.2, "Dropout after each layer of the projection.", low=0, high=0.95, when=_PROJECTED
    )
    tap: int = setting(
        3,
        "The encoder stage that gives x_low. Defaults to 4 on `cnn14`, 5 on `resnet38`, and 1 on "
        "`hf:` encoders and plug-ins (our choices).",
        low=1,
        when=_all(_HEARS, _is_not("fusion.name", "high")),
    )
    alignment: str = setting(
        "front",
        "How x_high is extended to the length of x_low: zeros in front, zeros behind, or "
        "repeated frames (our addition).",
        choices=("front", "behind", "upsample"),
        when=_all(_HEARS, _has_log_mel, _is("fusion.name", "fused", "dual")),
    )
    shared_decoders: bool = setting(False, "Share the weights of the two decoders.", when=_DUAL)
    renormalise: bool = setting(
        False,
        "Renormalise the sum of the two decoders' log-softmax outputs (our addition).",
        when=_DUAL,
    )


@dataclass(frozen=True)
class Decoder:
    name: str = setting(
        "transformer",
        "The caption decoder. Also accepts `hf:NAME` (a causal language model or its folder) or "
        "a plug-in.",
        choices=choices(DecoderSpec),
    )
    weights: str = setting(
        DEFAULT,
        f"For `bert` and `gpt2`: `{DEFAULT}` (their base models; our choice), a `transformers` "
        f"model or folder, or `{SCRATCH}` (random weights, with the sizes below).",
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
        4, "Attention heads. Their number must divide the width.", low=1, when=_of_decoder("heads")
    )
    feedforward: int = setting(
        2048, "Width of the feed-forward layers.", low=1, when=_of_decoder("feedforward")
    )
    state: int = setting(512, "Width of a GRU's hidden state.", low=1, when=_of_decoder("state"))
    teacher_forcing: float = setting(
        0.7,
        "Scheduled sampling for GRUs: the share of ground-truth input words falls from 1 to this "
        "value.",
        low=0,
        high=1,
        when=_of_decoder("teacher_forcing"),
    )
    dropout: float = setting(
        0.2, "Dropout in the decoder.", low=0, high=0.95, when=_of_decoder("dropout")
    )
    embedding: str = setting(
        "word2vec",
        "The word embedding: frozen word2vec vectors, frozen random vectors, or trained.",
        choices=("word2vec", "random", "trained"),
        when=lambda settings: not is_language_model(settings["decoder.name"]),
    )
    frozen: bool = setting(
        False,
        "Freeze a pretrained decoder, and train only its new layers. An `hf:` decoder is always "
        "frozen.",
        when=lambda settings: not reads_a_prefix(settings),
        neutral=False,
    )
    lr: float = setting(
        5e-4,
        "The decoder's peak learning rate, except for its new layers. Defaults to `lr`. For an "
        "`hf:` decoder, it applies to LoRA.",
        low=1e-12,
        when=lambda s: _HAS_LORA(s) if reads_a_prefix(s) else not s["decoder.frozen"],
        follows="lr",
    )
    lora_rank: int = setting(
        8,
        "For an `hf:` decoder: the rank of LoRA on the query and value projections. 0 trains "
        "only the projector.",
        low=0,
        when=reads_a_prefix,
    )
    lora_alpha: int = setting(
        32, "LoRA's α. The update is scaled by α / rank.", low=1, when=_HAS_LORA
    )
    lora_dropout: float = setting(0.05, "Dropout before LoRA.", low=0, high=0.95, when=_HAS_LORA)
    stacked_frames: int = setting(
        5,
        "For an `hf:` decoder: how many consecutive frames form one position of the audio prefix.",
        low=1,
        when=reads_a_prefix,
    )
    projector_width: int = setting(
        2048,
        "For an `hf:` decoder: the hidden width of the audio projector.",
        low=1,
        when=reads_a_prefix,
    )
    prompt: str = setting(
        "Describe the audio you hear.",
        "For an `hf:` decoder: the text between the audio and the caption (our choice).",
        when=reads_a_prefix,
    )


@dataclass(frozen=True)
class Proxy:
    """Stage 2 of proxy-space regularisation: the term added to the captioning loss."""

    weight: float = setting(0.0, "λ, the weight of the proxy loss. 0 turns that loss off.", low=0)
    loss: str = setting(
        "cosine",
        "The distance between the decoder's pooled hidden states and the proxy.",
        choices=("cosine", "mse", "mae"),
        when=_PROXIED,
    )
    pooling: str = setting(
        "mean",
        "How the proxy loss pools the decoder's hidden states.",
        choices=("mean", "max", "mean_max"),
        when=_PROXIED,
    )


@dataclass(frozen=True)
class Stage1:
    """Stage 1 of proxy-space regularisation: the caption encoder that gives the proxies."""

    m: int = setting(
        4,
        "M, the number of captions per clip in a batch of stage 1, which learns the proxies.",
        low=2,
        when=_PROXIED,
    )
    clips: int = setting(
        64, "N, the number of clips in a stage 1 batch (our choice).", low=2, when=_PROXIED
    )
    width: int = setting(512, "Width of the caption encoder and the proxies.", low=1, when=_PROXIED)
    dropout: float = setting(
        0.5, "Dropout after the caption encoder's pooling.", low=0, high=0.95, when=_PROXIED
    )
    epochs: int = setting(
        50,
        "Epochs of stage 1. The first tenth is warm-up. Both are our choices.",
        low=1,
        when=_PROXIED,
    )
    lr: float = setting(
        0.01,
        "Stage 1's peak learning rate, for SGD with momentum 0.9. Both values are our choices.",
        low=1e-12,
        when=_PROXIED,
    )


@dataclass(frozen=True)
class Train:
    recipe: str = setting(
        DEFAULT,
        f"The source of default values: the size alone, or the DCASE 2024 recipe (`{CONETTE}`).",
        choices=(DEFAULT, CONETTE),
    )
    objective: str = setting(
        CROSS_ENTROPY,
        f"`{SELF_CRITICAL}` optimises CIDEr-D with REINFORCE. It starts from the cross-entropy "
        "run with the same settings and seed, unless `train.init` names another run.",
        choices=(CROSS_ENTROPY, SELF_CRITICAL),
        neutral=CROSS_ENTROPY,
    )
    epochs: int = setting(
        30, "Training epochs. By default, an epoch visits every clip-caption pair.", low=1
    )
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
        f"Weight decay, for tensors with two or more dimensions. Defaults to {ADAMW_DECAY} with "
        "`adamw`.",
        low=0,
        neutral=0.0,
    )
    batch_size: int = setting(
        32, "Clip-caption pairs per batch, or clips with `train.all_captions`.", low=1
    )
    accumulation_steps: int = setting(
        1, "Gradient accumulation: batches per optimiser step.", low=1, neutral=1
    )
    all_captions: bool = setting(
        False, "Encode each clip once for all its captions.", when=_is("train.one_caption", False)
    )
    one_caption: bool = setting(
        False, "Visit each clip once per epoch, with one random caption.", neutral=False
    )
    packed: bool = setting(
        False,
        "Skip the captions' padding when training the Transformer. The loss is the same, but a "
        "seed gives different dropout masks.",
        when=_is("decoder.name", "transformer"),
        neutral=False,
    )
    warmup_epochs: int = setting(5, "Epochs of linear warm-up.", low=0)
    schedule: str = setting(
        "step",
        "The learning rate after warm-up: × 0.1 every `train.step_epochs`, cosine decay to 0 "
        "(our addition), cosine decay updated once per epoch, or constant.",
        choices=("step", "cosine", "epoch_cosine", "constant"),
    )
    step_epochs: int = setting(
        10,
        "Epochs between decays of the `step` schedule.",
        low=1,
        when=_is("train.schedule", "step"),
    )
    label_smoothing: float = setting(0.1, "Label smoothing.", low=0, high=0.95)
    gradient_norm: float = setting(2.0, "Gradients are clipped to this norm.", low=1e-12)
    select_by: str = setting(
        BY_CIDER,
        f"The criterion for the best epoch: `{BY_LOSS}`, or `val_METRIC` for any built-in or "
        "plug-in metric.",
        when=_is("train.merge_validation", False),
        neutral=BY_CIDER,
    )
    validation_beam: int = setting(
        3,
        "Beam width for choosing the epoch (our choice).",
        low=1,
        high=100,
        when=_is("train.merge_validation", False),
    )
    precision: str = setting(
        "auto",
        "Training precision. `auto` uses mixed precision if the hardware supports it.",
        choices=("auto", "fp32", "tf32", "bf16", "fp16"),
    )
    merge_validation: bool = setting(
        False, "Train on the validation split too, and keep the last epoch.", neutral=False
    )
    match_head: bool = setting(
        False,
        "Add CL4AC's loss, which distinguishes the clip's own caption from another clip's.",
        neutral=False,
    )
    blind: bool = setting(
        False,
        "Withhold the audio, to measure what a model scores from language alone.",
        neutral=False,
    )
    corpus: str = setting(
        NONE,
        "The corpus, by its name in `--data`. `A+B` trains on both, and validates and tests on A.",
        neutral=NONE,
    )
    balanced: bool = setting(
        False,
        "In each epoch, use all clips of the first corpus and an equal number from the others.",
        when=lambda settings: "+" in settings["train.corpus"],
        neutral=False,
    )
    init: str = setting(
        NONE,
        "A run to start from: a trained run's folder, or an `Experiment` with the settings in "
        "which that run differs. The latter is trained first, with the same seed.",
        neutral=NONE,
    )
    extra_loss: str = setting(
        NONE,
        "Plug-in loss terms. Write `A+B` for several.",
        choices=(NONE, *choices(LossSpec)),
        neutral=NONE,
    )
    extra_augment: str = setting(
        NONE,
        "Plug-in augmentations. Write `A+B` for several.",
        choices=(NONE, *choices(AugmentSpec)),
        neutral=NONE,
    )
    tokens: str = setting(
        "words",
        "The unit for training and scoring. Use `characters` for writing systems without spaces.",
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
        20,
        "Epochs of self-critical training (our choice). Each visits every clip.",
        low=1,
        when=_SELF_CRITICAL,
    )
    lr: float = setting(
        5e-5,
        "The constant learning rate of self-critical training.",
        low=1e-12,
        when=_SELF_CRITICAL,
    )
    samples: int = setting(
        5,
        "Captions sampled per clip. Each one's baseline is the mean reward of the others.",
        low=2,
        when=_SELF_CRITICAL,
    )


@dataclass(frozen=True)
class Decode:
    beam: int = setting(3, "Beam width. 1 is greedy decoding.", low=1, high=100)
    max_tokens: int = setting(
        30,
        "Maximum tokens per caption, including the end token. Defaults to 120 with "
        "`train.tokens=characters`.",
        low=1,
    )
    min_tokens: int = setting(0, "Minimum tokens before the end token.", low=0, neutral=0)
    no_repeat: bool = setting(
        False,
        "Forbid repeated words, except English stop words.",
        neutral=False,
    )


def check_decoding(settings: Decode, whole_words: bool) -> None:
    """`whole_words` says whether the decoder's tokens are words, not subwords or characters."""
    if settings.min_tokens >= settings.max_tokens:
        raise InputError(
            f"decode.min_tokens={settings.min_tokens} leaves no room for the end token in "
            f"decode.max_tokens={settings.max_tokens}. Lower the first, or raise the second."
        )
    if settings.no_repeat and not whole_words:
        raise InputError(
            "decode.no_repeat forbids repeated words, but this decoder's tokens are subwords or "
            "characters, which a caption must be able to repeat. Use decode.no_repeat=false, and "
            f"check that decode.max_tokens={settings.max_tokens} is enough for such tokens."
        )


@dataclass(frozen=True)
class Scoring:
    extra_metric: str = setting(
        NONE,
        "Metrics that need a neural model, or plug-in metrics. Write `A+B` for several.",
        choices=(NONE, *choices(MetricSpec)),
        neutral=NONE,
    )
    sbert_model: str = setting(
        SENTENCE_MODEL,
        "The Sentence Transformers model or folder for `sbert_sim`. The default is our choice.",
        when=lambda settings: "sbert_sim" in settings["score.extra_metric"].split("+"),
    )
    test_on: str = setting(
        NONE,
        "Other corpora whose test splits are also scored. Write `A+B` for several.",
        neutral=NONE,
    )
