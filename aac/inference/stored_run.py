"""A trained model, from its run's folder alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from aac.common.errors import InputError, listed
from aac.common.hub import BASE_MODEL, find_model
from aac.common.shared_disk import exists
from aac.config.experiment import SPECS, Experiment, options_of
from aac.config.registry import HUB_PREFIX, DecoderSpec, EncoderSpec, find
from aac.config.settings import Decode
from aac.data.vocabulary import Vocabulary
from aac.inference.random_state import callers_generators
from aac.models.captioner import Captioner
from aac.stages.assembly import stored_configs, trained_model
from aac.stages.decode import decodings_of
from aac.stages.features import Frontend, frontend_of
from aac.stages.weights_check import refuse_unchecked_edits
from aac.store.plugin_copy import with_plugin_copies
from aac.store.plugin_inputs import changed_inputs
from aac.store.steps import Step
from aac.training.hardware import Hardware

Named = str | os.PathLike[str]

#: These may name plug-ins, which a trained model no longer needs.
_TRAINING_ONLY = (
    "train.extra_loss",
    "train.extra_augment",
    "train.select_by",
    "score.extra_metric",
)


@dataclass(frozen=True)
class StoredRun:
    model: Captioner
    vocabulary: Vocabulary
    frontend: Frontend
    decode: Decode
    notes: list[str]


@callers_generators()
def open_run(
    folder: Path, device: torch.device | None = None, base_model: Named | None = None
) -> StoredRun:
    """Load a run, by default on the GPU, with the settings that it was first decoded with."""
    step = Step("train", folder)
    record = step.record() if exists(folder) and folder.is_dir() else None
    if record is None or record.stage != "train":
        damaged = folder.is_dir() and step.damaged()
        cause = "has a file that was changed or lost" if damaged else "is not a trained run"
        raise InputError(
            f"{folder} {cause}. Name a complete copy of a run_dir of runs.csv, such as "
            "ROOT/runs/train/KEY."
        )
    experiment = _experiment(record.inputs["settings"], folder)
    configs = stored_configs(folder)
    refuse_unchecked_edits(folder, experiment)
    device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model, vocabulary = trained_model(
        with_plugin_copies(experiment),
        folder,
        Hardware(device, "fp32"),
        None if base_model is None else _base_folder(base_model, configs),
    )
    frontend, notes = frontend_of(experiment, configs), []
    if experiment.train.blind:
        notes.append("this run was trained with the audio withheld, and ignores it")
    decode = next(iter(decodings_of(step)), experiment.decode)
    return StoredRun(model, vocabulary, frontend, decode, notes)


def _base_folder(named: Named, configs: Mapping[str, Any]) -> Path:
    if BASE_MODEL not in configs:
        raise InputError(
            "A base model is needed only for a run with an hf: decoder, and this run stores all "
            "its weights. Leave the base model out."
        )
    found, wanted = find_model(os.fspath(named)), configs[BASE_MODEL]
    if found.sha256 != wanted["sha256"]:
        raise InputError(
            f"{named} is not the language model that the run was trained with: its digest is "
            f"{found.sha256}, and that of {wanted['name']} was {wanted['sha256']}. Name a copy of "
            "the original model that includes its tokenizer's files."
        )
    return found.folder


def _experiment(keyed: Mapping[str, Any], folder: Path) -> Experiment:
    """Rebuild the experiment from the settings in a run's key, which names files by digest."""
    named = {kind: keyed.get(kind.setting, "") for kind in (EncoderSpec, DecoderSpec)}
    if unknown := [n for kind, n in named.items() if n[:1].isupper() and not find(kind, n)]:
        raise InputError(
            f"{folder} was trained with the plug-in {' and '.join(unknown)}, whose code is not "
            "stored with the run. Name its file with --plugins. In Python, first import that file, "
            "or run the notebook's cell that defines it."
        )
    parts = [found for kind, name in named.items() if (found := find(kind, name))]
    settings = {path: keyed[path] for path in SPECS if path in keyed and path not in _TRAINING_ONLY}
    bases = [find(type(each), keyed.get(f"{each.name}.base")) for each in parts if each.base]
    own = [path for each in (*parts, *bases) if each for path in each.specs]
    settings |= {path: keyed[path] for path in own if path in keyed}
    if settings.get("encoder.name", "").startswith("sha256:"):
        settings["encoder.name"] = HUB_PREFIX + settings["encoder.name"]
    experiment = Experiment(settings)
    for used in parts:
        if changed := changed_inputs(used, options_of(experiment, used), keyed):
            raise InputError(
                f"{folder} was trained with the plug-in {used.name}, and these inputs of the "
                f"plug-in have changed since: {listed(changed)}. Restore them, or train the run "
                "again."
            )
    return experiment
