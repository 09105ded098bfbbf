"""What a configuration needs of its settings and its weights, checked first."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from aac.common.errors import InputError
from aac.config.chains import chain_name, chain_of
from aac.config.experiment import (
    Experiment,
    components_of,
    effective,
    options_of,
    plugins_of,
)
from aac.config.registry import AugmentSpec, EncoderSpec
from aac.config.self_critical import USUAL_PARENT
from aac.config.settings import PUBLISHED, SCRATCH, Encoder
from aac.planning.recipe_checks import check_recipe
from aac.reports.sources.columns import is_refused
from aac.stages.sources import plugin_is_pretrained
from aac.stages.train import TrainJob


def check_weights_load(
    trainings: Iterable[TrainJob], test_seconds: Callable[[TrainJob], float] = lambda _: 0
) -> None:
    """Load each pretrained part once in the driver, so that a wrong one fails no trial.

    Nothing is written, and torch is loaded only if there is such a part. `test_seconds` gives
    the length of a run's longest test clip.
    """
    seen: set[object] = set()
    for job in trainings:
        if not (parts := _pretrained_parts(job)) <= seen:
            from aac.stages.weights_check import check_weights

            for warning in check_weights(job, test_seconds(job)):
                if warning not in seen:
                    print(f"warning: {warning}", file=sys.stderr)
                seen.add(warning)
            seen |= parts


def _pretrained_parts(job: TrainJob) -> set[object]:
    """The job's pretrained parts, each with the settings that decide whether it loads."""
    experiment, sources = job.experiment, job.sources
    init = sources.init and sources.init.sha256
    parts: set[object] = {
        sources.encoder and (sources.encoder, experiment.encoder.name, experiment.encoder.width),
        sources.decoder,
        None if job.parent else sources.init,
    }
    if sources.decoder and sources.decoder.name:  # these decide the length of its prefix
        shape = experiment.decoder.prompt, experiment.decoder.stacked_frames, experiment.fusion
        heard = *job.step.inputs["features"], experiment.encoder.name, experiment.decode.max_tokens
        heard += (experiment.score.test_on,)
        parts.add((sources.decoder, bool(experiment.decoder.lora_rank), *shape, *heard))
    if init and experiment.decoder.frozen:
        parts.add((init, *job.step.inputs["captions"]))
    for own in plugins_of(experiment, "encoder", "decoder"):
        declares = own.base or own.weights or getattr(own, "input", None)
        if declares or plugin_is_pretrained(experiment, own.kind):
            group = getattr(experiment, own.kind)
            built = replace(group, lr=0), experiment.decoder.width, init
            parts.add((own.name, *built, *options_of(experiment, own).items()))
    return parts - {None}


def check_pairings(experiment: Experiment) -> None:
    """Its planned ancestors are checked too."""
    *ancestors, _ = chain_of(experiment)
    _check_pairings(experiment)
    for ancestor in ancestors:
        try:
            _check_pairings(ancestor)
        except InputError as error:
            if experiment.train.init is USUAL_PARENT:  # its settings are those that the user gave
                raise
            raise InputError(
                f"A parent in {chain_name(experiment)} cannot be trained. {error} A parent has its "
                "child's settings, except for those in its Experiment."
            ) from None


def _check_pairings(experiment: Experiment) -> None:
    used, decoder, encoder = effective(experiment), experiment.decoder, experiment.encoder
    if "decoder.heads" in used and decoder.width % decoder.heads:
        divisors = [n for n in range(1, decoder.width + 1) if decoder.width % n == 0]
        heads = min(divisors, key=lambda n: abs(n - decoder.heads))
        raise InputError(
            f"decoder.heads={decoder.heads} does not divide decoder.width={decoder.width}. "
            f"The nearest valid choice is decoder.heads={heads}."
        )
    if used.get("encoder.weights") in PUBLISHED and encoder.width != Encoder.width:
        raise InputError(
            f"The published weights need encoder.width={Encoder.width}, not {encoder.width}. "
            f"Use that width, or encoder.weights={SCRATCH}."
        )
    if experiment.train.blind and experiment.train.match_head:
        raise InputError(
            "train.match_head asks whether a caption fits the audio, and blind=true withholds it. "
            "Turn one off, or leave this cell out with the sweep's exclude."
        )
    for spec in components_of(experiment, AugmentSpec):
        if spec.on == "features" and used.get("encoder.stored"):
            raise InputError(
                f"{spec.name} augments the features, and encoder.stored=true trains on the "
                "encoder's stored outputs without them. Use encoder.frozen=true instead, augment "
                "the outputs, or leave this cell out with the sweep's exclude."
            )
    if "fusion.tap" in used:
        _check_tap(experiment)
    for own in plugins_of(experiment, "metric"):
        if is_refused(own.column, experiment.score.extra_metric):
            raise InputError(
                f"The metric {own.name} would be the column {own.column}, which means something "
                "else in the tables. Rename it."
            )
    check_recipe(experiment)


def _check_tap(experiment: Experiment) -> None:
    name, fusion = effective(experiment)["encoder.name"], experiment.fusion
    encoders = components_of(experiment, EncoderSpec)[::-1]  # a plug-in before its base
    stages = next((each.stages for each in encoders if each.stages), None)
    if stages == 1:
        raise InputError(
            f"fusion={fusion.name} needs an earlier stage for x_low, and encoder={name} has one "
            "stage. Use fusion=high, or leave this cell out with the sweep's exclude."
        )
    if stages is not None and fusion.tap >= stages:
        raise InputError(
            f"fusion.tap={fusion.tap} is not before the last stage of encoder={name}. "
            f"The nearest valid choice is fusion.tap={stages - 1}."
        )
