"""Find the pretrained files that a configuration names, and refuse those that do not fit it."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from aac.config.errors import InputError, listed
from aac.config.experiment import Experiment, effective, key_of, plugins_of
from aac.config.offline import NO_REPORTING
from aac.config.published import AUDIO_FAMILIES, HUB_PREFIX, LANGUAGE_MODELS, PANNS, ZENODO
from aac.config.settings import DEFAULT, NONE, PUBLISHED, SCRATCH
from aac.stages.jobs import Lineage, Sources, Weights, keyed_settings
from aac.store.digest_cache import cached_digests
from aac.store.files import digest, read_json
from aac.store.layout import VOCABULARY, WEIGHTS
from aac.store.steps import Record, Step

#: All that is downloaded or hashed of a `transformers` model. Pickled weights are never read.
_MODEL_FILES = [
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "vocab.*",
    "merges.txt",
]
#: The settings that say what a trained run's weights mean.
_ARCHITECTURE = """frontend.preset encoder.name encoder.width fusion.name fusion.hidden fusion.tap
    fusion.alignment fusion.shared_decoders fusion.renormalise decoder.name decoder.weights
    decoder.layers decoder.width decoder.heads decoder.feedforward decoder.state decoder.embedding
    train.blind""".split()


class SourceFinder:
    """Each file is looked up once, however many configurations name it."""

    def __init__(self) -> None:
        self._panns, self._model, self._run = cache(_panns), cache(_hub_model), cache(_trained_run)

    def __call__(self, experiment: Experiment) -> Sources:
        used = effective(experiment)
        encoder = decoder = None
        if "encoder.weights" in used and used["encoder.weights"] != SCRATCH:
            encoder = self._panns(experiment.encoder.name, experiment.encoder.weights)
        elif str(used.get("encoder.name")).startswith(HUB_PREFIX):
            encoder = self._model(experiment.encoder.name.removeprefix(HUB_PREFIX))
            _check_audio_model(experiment, encoder)
        if used.get("decoder.weights", SCRATCH) != SCRATCH:
            name, named = experiment.decoder.name, experiment.decoder.weights
            decoder = self._model(LANGUAGE_MODELS[name] if named == DEFAULT else named)
            if (family := decoder.config["model_type"]) != name:
                raise InputError(
                    f"decoder.weights={named} is a {family} model, and decoder={name} needs a "
                    f"{name} one, such as {LANGUAGE_MODELS[name]}."
                )
        if experiment.train.init == NONE:
            return Sources(encoder, decoder)
        init, record = self._run(experiment.train.init)
        ours = keyed_settings(experiment, Sources(encoder, decoder))
        _check_same_model(experiment, ours, record.inputs["settings"])
        return Sources(encoder, decoder, init, Lineage(**record.details["lineage"]))


def _panns(encoder: str, named: str) -> Weights:
    if named == PUBLISHED:
        path = PANNS[encoder].path
        problem = (
            f"The PANNs weights for {encoder} are missing. Run `aac fetch {encoder}`, which "
            f"downloads {path.name} from {ZENODO} to {path.parent}, or name your copy with "
            "--set encoder.weights=FILE."
        )
    else:
        path = Path(named).expanduser().resolve()
        problem = (
            f"encoder.weights={named}: there is no file {path}. Name a checkpoint, or use "
            f"encoder.weights={PUBLISHED} for the published one."
        )
    if not path.is_file():
        raise InputError(
            f"{problem} To train the encoder from scratch on purpose: "
            f"--set encoder.weights={SCRATCH}"
        )
    return Weights(path, cached_digests([path])[0])


def _hub_model(name: str) -> Weights:
    folder = Path(name).expanduser()
    folder = folder.resolve() if folder.is_dir() else _snapshot(name)
    files = sorted({file for pattern in _MODEL_FILES for file in folder.glob(pattern)})
    config = _model_json(folder / "config.json")
    if "model_type" not in config or not any(file.suffix == ".safetensors" for file in files):
        raise InputError(
            f"{name} lacks config.json or model.safetensors. Name a transformers model, or save "
            "yours with save_pretrained()."
        )
    contents = digest(dict(zip((file.name for file in files), cached_digests(files), strict=True)))
    return Weights(folder, contents, config, _model_json(folder / "preprocessor_config.json"))


def _model_json(path: Path) -> dict[str, Any]:
    try:
        return dict(read_json(path)) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Save or download the model again."
        ) from error


def _snapshot(name: str) -> Path:
    """The hub cache's copy if it is whole, so that a sweep never changes model half-way."""
    os.environ.update(NO_REPORTING)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        cached = Path(snapshot_download(name, allow_patterns=_MODEL_FILES, local_files_only=True))
        if _is_whole(cached):
            return cached
    except OSError:
        pass  # not cached
    except ValueError as error:
        raise InputError(
            f"{name} is neither a folder nor a model's name. Check the path."
        ) from error
    print(f"Downloading {name} from the Hugging Face hub")
    try:
        return Path(snapshot_download(name, allow_patterns=_MODEL_FILES))
    except Exception as error:  # the hub's errors share no type with its HTTP library's
        raise InputError(
            f"{name} is not a folder, and the hub did not give it ({type(error).__name__}). Check "
            "the name, or download the model on a machine with a network and name its folder."
        ) from error


def _is_whole(folder: Path) -> bool:
    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    shards = _model_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    weights = all(has(file) for file in set(shards) or ["model.safetensors"])
    reader = has("preprocessor_config.json", "tokenizer.json", "vocab.txt", "merges.txt")
    return has("config.json") and weights and reader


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


def _trained_run(named: str) -> tuple[Weights, Record]:
    folder = Path(named).expanduser().resolve()
    record = Step("train", folder).record() if folder.is_dir() else None
    if record is None or record.stage != "train":
        raise InputError(
            f"train.init={named} is not a whole, trained run. Name a run_dir of a runs.csv, such "
            "as ROOT/runs/train/KEY."
        )
    content = digest([record.outputs[name]["sha256"] for name in (WEIGHTS, VOCABULARY)])
    return Weights(folder, content), record


def _check_same_model(
    experiment: Experiment, ours: Mapping[str, Any], theirs: Mapping[str, Any]
) -> None:
    own = [used.name for kind in ("encoder", "decoder") for used in plugins_of(experiment, kind)]
    paths: Sequence[str] = [*_ARCHITECTURE, *(path for path in ours if path.split(".")[0] in own)]
    differing = [
        f"{key_of(path)} is {theirs.get(path, 'unused')} there and {ours.get(path, 'unused')} here"
        for path in paths
        if ours.get(path) != theirs.get(path)
    ]
    if differing:
        raise InputError(
            f"train.init={experiment.train.init} is another model: {listed(differing, 3)}. "
            "Use that run's settings, or start from a run that has these."
        )
