"""Refuse a way of training or of choosing the epoch that cannot work with the other settings."""

from aac.common.errors import InputError
from aac.config.experiment import (
    Experiment,
    effective,
    plugins_of,
    selecting_metric,
    selection_direction,
)
from aac.config.registry import LANGUAGE_MODELS, MetricSpec, registered
from aac.config.settings import BY_LOSS, NONE, SCRATCH, check_decoding, reads_a_prefix
from aac.stages.sources import plugin_is_pretrained


def check_recipe(experiment: Experiment) -> None:
    if effective(experiment).get("train.select_by", BY_LOSS) != BY_LOSS:
        _check_criterion(experiment)
    if experiment.decoder.frozen and experiment.decoder.name not in LANGUAGE_MODELS:
        _check_frozen_decoder(experiment)
    if effective(experiment).get("encoder.frozen") and experiment.train.init == NONE:
        _check_frozen_encoder(experiment)
    _check_projection(experiment)
    used = effective(experiment)
    subwords = reads_a_prefix(used) or used.get("decoder.weights", SCRATCH) != SCRATCH
    check_decoding(experiment.decode, not (subwords or experiment.train.characters))


def _check_projection(experiment: Experiment) -> None:
    used = effective(experiment)
    if used.get("fusion.projection") != NONE:
        return
    if not reads_a_prefix(used):
        raise InputError(
            f"fusion.projection=none leaves the encoder's width as it is, and decoder="
            f"{used['decoder.name']} reads decoder.width. Use fusion.projection=linear or mlp."
        )
    if experiment.fusion.name in ("fused", "dual"):
        raise InputError(
            f"fusion={experiment.fusion.name} adds two stages, which fusion.projection=none leaves "
            "at different widths. Use fusion.projection=linear or mlp."
        )


def _check_criterion(experiment: Experiment) -> None:
    criterion = experiment.train.select_by
    if (metric := selecting_metric(experiment)) is None:
        name = next(n for n, m in registered(MetricSpec).items() if f"val_{m.column}" == criterion)
        wanted = f"{experiment.score.extra_metric}+{name}".removeprefix(f"{NONE}+")
        raise InputError(
            f"train.select_by={criterion} needs a metric that is computed only on request. "
            f"Add extra_metric={wanted}."
        )
    if selection_direction(experiment) not in ("higher", "lower"):
        raise InputError(
            f"train.select_by={criterion} needs to know which scores of {metric.name} are better. "
            'Give its class the attribute better = "higher" or better = "lower".'
        )
    if metric.english and experiment.train.characters:
        raise InputError(
            f"train.select_by={criterion} is a metric for English words, and "
            "train.tokens=characters has none. Choose the epoch by val_cider_d or val_loss."
        )


def _check_frozen_encoder(experiment: Experiment) -> None:
    """Without its own input, a plug-in reads a new batch norm, which must learn its statistics."""
    for own in plugins_of(experiment, "encoder"):
        if plugin_is_pretrained(experiment, "encoder") and not getattr(own, "input", None):
            raise InputError(
                f"{own.name} is pretrained and frozen, so the layer that normalises its input "
                "would never be trained, and it would read raw decibels. Declare the input that "
                'it was trained on, as in @plugin("encoder", input=Spectrogram(32_000, 320)), '
                "and normalise that in its forward."
            )


def _check_frozen_decoder(experiment: Experiment) -> None:
    name, otherwise = experiment.decoder.name, "leave this cell out with the sweep's exclude"
    if experiment.train.init == NONE and not plugin_is_pretrained(experiment, "decoder"):
        raise InputError(
            f"decoder.frozen=true would keep decoder={name} at its random initial weights. Use a "
            f"pretrained decoder such as gpt2, start from a run with train.init, or {otherwise}."
        )
    if experiment.train.blind and not plugins_of(experiment, "decoder"):
        raise InputError(
            f"With decoder.frozen=true and blind=true, decoder={name} leaves nothing to train. "
            f"Turn one off, or {otherwise}."
        )
