"""Find the pretrained files that a configuration names, and refuse those that do not fit it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from aac.common.digest_cache import cached_digests
from aac.common.errors import InputError, listed
from aac.common.hub import find_model, model_json
from aac.common.shared_disk import exists
from aac.config.chains import chain_name, parent_of
from aac.config.experiment import (
    Experiment,
    components_of,
    effective,
    key_of,
    options_of,
    plugins_of,
)
from aac.config.registry import (
    AUDIO_FAMILIES,
    FETCHABLE,
    HUB_PREFIX,
    LANGUAGE_MODELS,
    DecoderSpec,
    EncoderSpec,
)
from aac.config.settings import DEFAULT, NONE, PUBLISHED, SCRATCH
from aac.metrics.sbert import SentenceModel, find_sentence_model
from aac.metrics.score import Unavailable
from aac.planning.parents import lineage_of, weights_digest
from aac.stages.keys import keyed_settings
from aac.stages.sources import Lineage, Sources, Weights
from aac.store.plugin_inputs import PluginWeights, find_weights
from aac.store.steps import Record, Step

#: The settings that say what a trained run's weights mean.
_ARCHITECTURE = """frontend.preset encoder.name encoder.width fusion.name fusion.hidden fusion.tap
    fusion.alignment fusion.shared_decoders fusion.renormalise decoder.name decoder.weights
    decoder.layers decoder.width decoder.heads decoder.feedforward decoder.state decoder.embedding
    fusion.projection decoder.lora_rank decoder.lora_alpha decoder.stacked_frames
    decoder.projector_width decoder.prompt train.blind train.tokens""".split()


class SourceFinder:
    """Each file is looked up once, however many configurations name it."""

    def __init__(self) -> None:
        self._checkpoint, self._model, self._run = (
            cache(_checkpoint),
            cache(_hub_model),
            cache(_trained_run),
        )
        self._sbert = cache(_sentence_model)
        self._own: dict[str, PluginWeights] = {}

    def __call__(self, experiment: Experiment) -> Sources:
        used = effective(experiment)
        encoder = decoder = None
        if "encoder.weights" in used and used["encoder.weights"] != SCRATCH:
            encoder = self._checkpoint(experiment.encoder.name, experiment.encoder.weights)
        elif "encoder.name" in used and experiment.encoder.name.startswith(HUB_PREFIX):
            encoder = self._model(experiment.encoder.name.removeprefix(HUB_PREFIX))
            _check_audio_model(experiment, encoder)
        if experiment.decoder.name.startswith(HUB_PREFIX):
            name = experiment.decoder.name.removeprefix(HUB_PREFIX)
            decoder = replace(self._model(name), name=name)
            _check_language_model(experiment, decoder)
        elif used.get("decoder.weights", SCRATCH) != SCRATCH:
            name, named = experiment.decoder.name, experiment.decoder.weights
            decoder = self._model(LANGUAGE_MODELS[name].base_model if named == DEFAULT else named)
            if (family := decoder.config["model_type"]) != name:
                raise InputError(
                    f"decoder.weights={named} is a {family} model, and decoder={name} needs a "
                    f"{name} one, such as {LANGUAGE_MODELS[name].base_model}."
                )
        sbert = self._sbert(experiment.score.sbert_model) if "score.sbert_model" in used else None
        plugins = self._plugin_weights(experiment)
        if experiment.train.init == NONE:
            return Sources(encoder, decoder, sbert=sbert, plugins=plugins)
        ours = keyed_settings(experiment, Sources(encoder, decoder, plugins=plugins))
        if parent := parent_of(experiment):  # its weights are known only for each seed
            _check_same_model(experiment, ours, keyed_settings(parent, self(parent)))
            return Sources(encoder, decoder, sbert=sbert, plugins=plugins)
        init, record, lineage = self._run(experiment.train.init)
        _check_same_model(experiment, ours, record.inputs["settings"])
        return Sources(encoder, decoder, init, lineage, sbert, plugins)

    def _plugin_weights(self, experiment: Experiment) -> dict[str, PluginWeights]:
        found = {}
        for own in (each for each in plugins_of(experiment) if each.weights):
            if (named := str(options_of(experiment, own)["weights"])) not in self._own:
                self._own[named] = find_weights(own, named)
            found[own.name] = self._own[named]
        return found


def _checkpoint(encoder: str, named: str) -> Weights:
    if named in PUBLISHED:
        path = FETCHABLE[encoder].path
        problem = (
            f"The published weights for {encoder} are missing. Run `aac fetch {encoder}`, which "
            f"downloads {path.name} from {FETCHABLE[encoder].record} to {path.parent}, or name "
            "your copy with --set encoder.weights=FILE."
        )
    else:
        path = Path(named).expanduser().resolve()
        problem = (
            f"encoder.weights={named}: there is no file {path}. Name a checkpoint, or use "
            f"encoder.weights={FETCHABLE[encoder].published} for the published one."
        )
    if not path.is_file():
        raise InputError(
            f"{problem} To train the encoder from scratch on purpose: "
            f"--set encoder.weights={SCRATCH}"
        )
    return Weights(path, cached_digests([path])[0])


def _hub_model(name: str) -> Weights:
    found = find_model(name)
    extractor = model_json(found.folder / "preprocessor_config.json")
    return Weights(found.folder, found.sha256, found.config, extractor)


def _sentence_model(name: str) -> SentenceModel | str:
    try:
        return find_sentence_model(name)
    except Unavailable as reason:
        return str(reason)


def _check_audio_model(experiment: Experiment, model: Weights) -> None:
    name, family = experiment.encoder.name, model.config["model_type"]
    if family not in AUDIO_FAMILIES:
        raise InputError(
            f"encoder={name} is a {family} model. Name one of these families: "
            f"{', '.join(AUDIO_FAMILIES)}."
        )
    if not model.extractor:
        raise InputError(
            f"encoder={name} has no preprocessor_config.json, so its front end is not known. "
            "Save its feature extractor in the same folder."
        )
    layers = model.config.get("encoder_layers") or model.config["num_hidden_layers"]
    if "fusion.tap" in effective(experiment) and experiment.fusion.tap > layers:
        raise InputError(
            f"fusion.tap={experiment.fusion.tap} is not before the last stage of encoder={name}. "
            f"The nearest valid choice is fusion.tap={layers}."
        )


def _check_language_model(experiment: Experiment, model: Weights) -> None:
    """Check the configuration only. The model itself is tested when its weights are loaded."""
    classes = model.config.get("architectures") or ["ForCausalLM"]
    causal = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in classes)
    if not causal or "vocab_size" not in model.config:
        raise InputError(
            f"decoder={experiment.decoder.name} is a {classes[0]}, which is not a text-only "
            "causal language model. Name one such as hf:HuggingFaceTB/SmolLM2-135M-Instruct. For "
            "BERT, use decoder=bert and decoder.weights=NAME."
        )


def _trained_run(named: str) -> tuple[Weights, Record, Lineage]:
    folder = Path(named).expanduser().resolve()
    record = Step("train", folder).record() if exists(folder) and folder.is_dir() else None
    if record is None or record.stage != "train":
        raise InputError(
            f"train.init={named} is not the folder of a finished run. Name one from the run_dir "
            "column of a runs.csv, such as ROOT/runs/train/KEY."
        )
    return Weights(folder, weights_digest(record)), record, lineage_of(folder, record)


def _check_same_model(
    experiment: Experiment, ours: Mapping[str, Any], theirs: Mapping[str, Any]
) -> None:
    own = [
        each.name for kind in (EncoderSpec, DecoderSpec) for each in components_of(experiment, kind)
    ]
    paths = [*_ARCHITECTURE, *(path for path in ours if path.split(".")[0] in own)]
    paths = [path for path in paths if path in theirs or ".(" not in path]  # format 1 has no inputs
    differing = [
        f"{key_of(path)} is {theirs.get(path, 'unused')} there and {ours.get(path, 'unused')} here"
        for path in paths
        if ours.get(path) != theirs.get(path)
    ]
    if differing and parent_of(experiment):
        raise InputError(
            f"The parent in {chain_name(experiment, in_full=True)} has a different architecture "
            f"from its child: {listed(differing, 3)}. Remove that setting from the parent's "
            "Experiment, so that it inherits the child's value."
        )
    if differing:
        raise InputError(
            f"train.init={experiment.train.init} has a different architecture: "
            f"{listed(differing, 3)}. Use that run's settings, or start from a run that has these."
        )
