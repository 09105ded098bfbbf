"""The pretrained files and trained runs that a run starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aac.common.hub import BASE_MODEL
from aac.config.experiment import Experiment, components_of, options_of, plugins_of
from aac.config.registry import AUDIO_FAMILIES, EncoderSpec
from aac.store.plugin_inputs import PLUGIN_WEIGHTS, PluginWeights

if TYPE_CHECKING:  # so that an edit to this metric leaves the other stages alone
    from aac.metrics.sbert import SentenceModel


@dataclass(frozen=True)
class Weights:
    """A pretrained file or folder. Its content is in the key; its path is not."""

    path: Path
    sha256: str
    #: A `transformers` model's `config.json` and `preprocessor_config.json`.
    config: Mapping[str, Any] = field(default_factory=dict, compare=False)
    extractor: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: For a model of which a run stores no copy: the name by which it can be found again.
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class Lineage:
    """What a run's weights have been through, in the runs that it started from too."""

    encoder_from_scratch: bool = False
    #: The caption digest of each split that they were trained on.
    splits: Sequence[str] = ()
    #: The run's files of fingerprints, by name, each with the folder where that audio was.
    fingerprints: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: For each split that has no such file, its caption digest and the folder of its features.
    #: The folder is "" where it is not known.
    unrecorded: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Sources:
    """The pretrained files that a run reads."""

    encoder: Weights | None = None
    decoder: Weights | None = None
    #: A trained run, which replaces the others' weights.
    init: Weights | None = None
    inherited: Lineage = Lineage()
    #: Where `sbert_sim` is asked for: its model, or why that cannot be had.
    sbert: "SentenceModel | str | None" = None
    #: By name, for each plug-in that declares `weights`.
    plugins: Mapping[str, PluginWeights] = field(default_factory=dict, hash=False)

    @property
    def paths(self) -> dict[str, Path]:
        """Of the built-in parts' pretrained weights."""
        parts = {"encoder": self.encoder, "decoder": self.decoder}
        return {name: part.path for name, part in parts.items() if part}

    @property
    def configs(self) -> dict[str, Mapping[str, Any]]:
        parts = {"encoder": self.encoder, "decoder": self.decoder}
        configs = {name: part.config for name, part in parts.items() if part and part.config}
        if self.encoder and self.encoder.extractor:
            configs["extractor"] = self.encoder.extractor
        if (base := self.decoder) and base.name:
            configs[BASE_MODEL] = {
                "name": base.name,
                "place": str(base.path),
                "sha256": base.sha256,
            }
        if self.plugins:
            configs[PLUGIN_WEIGHTS] = {name: own._asdict() for name, own in self.plugins.items()}
        return configs


def encoders_of(experiment: Experiment, configs: Mapping[str, Any]) -> list[EncoderSpec]:
    """None for a run without audio, and a plug-in after its base.

    `configs` tell the family of an `hf:` encoder.
    """
    family = [AUDIO_FAMILIES[configs["encoder"]["model_type"]]] if "encoder" in configs else []
    return [*family, *components_of(experiment, EncoderSpec)]


def plugin_is_pretrained(experiment: Experiment, kind: str) -> bool | None:
    """None if that part is built in, or builds on one. A setting `pretrained` overrides the class.

    A parent has the same plug-in, source and settings as its child, so this holds for it too.
    """
    for own in plugins_of(experiment, kind):
        if not own.base:
            declared = bool(own.weights) or getattr(own.cls, "pretrained", False) is True
            setting = options_of(experiment, own).get("pretrained")
            return setting if isinstance(setting, bool) else declared
    return None


def starts_pretrained(experiment: Experiment, sources: Sources) -> bool:
    """Whether the encoder's weights come from a file in the key, and so are those of every seed."""
    declared = any(own.weights for own in plugins_of(experiment, "encoder"))
    return bool(sources.encoder or (declared and plugin_is_pretrained(experiment, "encoder")))
