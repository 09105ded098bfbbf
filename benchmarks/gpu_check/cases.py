"""The configurations that are checked. They come from the settings, so a new choice gets one."""

from collections.abc import Iterator
from importlib.util import find_spec

from aac.config.experiment import SPECS, effective, key_of, resolve
from aac.config.fields import Value, show
from aac.config.registry import AUDIO_FAMILIES, HUB_PREFIX, LANGUAGE_MODELS
from benchmarks.gpu_check.workspace import MADE_UP, Settings

#: The tiny size with SpecAugment and the proxy loss, and like it without dropout.
BASE: Settings = {"lambda": 1, "augment.time_stripes": 2, "augment.band_stripes": 2}
DROPOUT: Settings = {"encoder.dropout": 0.1, "fusion.dropout": 0.1, "decoder.dropout": 0.1}
#: A choice is checked in the first of these in which it has an effect.
_CONTEXTS: tuple[Settings, ...] = ({}, {"fusion": "dual"}, {"train.weight_decay": 0.1})
#: Without peft, the check goes without LoRA.
_PREFIX: Settings = {
    "decoder": f"{HUB_PREFIX}{MADE_UP}llama",
    "decoder.lora_rank": 8 if find_spec("peft") else 0,
    "decoder.lora_dropout": 0,
    "decoder.projector_width": 32,
}
#: The recipe's parts that draw on the host, and so alike for every device.
_AUGMENTED: Settings = {"augment.mixup": 0.4, "augment.frame_masks": 2, "decode.min_tokens": 2}
#: Settings, or single choices, that get no case.
_LEFT_OUT = {
    "train.precision": "each precision has checks of its own",
    "train.balanced": "it only chooses an epoch's clips, on the CPU",
    "train.recipe": "it only gives other settings their values",
    "train.schedule": "the learning rate is computed on the CPU",
    "fusion.projection=none": "an `hf:` decoder has it",
    "score.extra_metric": "scoring runs in the driver, on the CPU",
    "decoder.embedding=word2vec": "gensim fills it on the CPU, and after that it is as `random`",
}


def cases() -> dict[str, Settings]:
    """By name: the base, each other value of each choice and switch, and each pretrained family."""
    found = {"base": BASE}
    for path, value in _choices():
        if path not in _LEFT_OUT and f"{path}={show(value)}" not in _LEFT_OUT:
            name, settings = f"{key_of(path)}={show(value)}", _in_effect(path, value)
            if all(resolve("tiny", settings) != resolve("tiny", each) for each in found.values()):
                found[name] = settings
    for family in AUDIO_FAMILIES:
        # With `fused`, an inner stage of the encoder is read too.
        encoder = {"encoder": f"{HUB_PREFIX}{MADE_UP}{family}", "fusion": "fused"}
        found[f"encoder={HUB_PREFIX}{family}"] = {**BASE, **encoder}
    for family in LANGUAGE_MODELS:
        decoder = {"decoder": family, "decoder.weights": f"{MADE_UP}{family}"}
        found[f"decoder={family},pretrained"] = {**BASE, **decoder}
    found[f"decoder={HUB_PREFIX}llama"] = {**BASE, **_PREFIX}
    found["augment.mixup=0.4"] = {**BASE, **_AUGMENTED}
    return found


def is_network(name: str) -> bool:
    """Whether a case has an encoder or a decoder of its own, and so is run in every precision."""
    return name.startswith(("base", "encoder=", "decoder=")) and not name.endswith("pretrained")


def _choices() -> Iterator[tuple[str, Value]]:
    for path, spec in SPECS.items():
        values = (False, True) if isinstance(spec.default, bool) else spec.choices
        yield from ((path, value) for value in values)


def _in_effect(path: str, value: Value) -> Settings:
    for context in _CONTEXTS:
        settings = {**BASE, **context, path: value}
        if effective(resolve("tiny", settings)).get(path) == value:
            return settings
    raise LookupError(f"{path}={show(value)} has no effect in any of _CONTEXTS. Add one to them.")
