"""What runs in Ray's workers.

A stage that fails leaves its cause in its folder and returns, so the worker lives on for the next
trial, and Ray retries only what it cannot know would fail again: a worker that died.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from ray import tune

from aac.config.errors import InputError
from aac.config.runtime import Runtime
from aac.stages.jobs import DecodeJob, FeaturesJob, FeaturesPart, ProxyJob
from aac.store.fingerprint import fingerprint
from aac.store.layout import STAGES
from aac.sweep.isolation import restore_home


def _settle() -> None:
    restore_home()
    # Read the source as it is imported, not as it may have been edited by the end of a trial.
    for stage in STAGES:
        fingerprint(stage)


def features_part_task(part: FeaturesPart) -> int:
    """Returns its number of clips. `features_task` meets any fault again, and reports it."""
    _settle()
    from aac.stages.features import run_part

    with suppress(Exception):
        run_part(part)
    return len(part.clips)


def features_task(job: FeaturesJob, redo: Collection[str]) -> str | None:
    """Returns the message, where the corpus is at fault."""
    _settle()
    from aac.stages.features import run_features

    try:
        run_features(job, redo)
    except InputError as error:
        return str(error)
    return None


def proxy_task(job: ProxyJob, runtime: Runtime, redo: Collection[str]) -> None:
    _settle()
    from aac.stages.proxy import run_proxy

    run_proxy(job, runtime, redo)


def trial(
    config: Mapping[str, int],
    groups: Sequence[Sequence[DecodeJob]],
    runtime: Runtime,
    redo: Collection[str],
) -> None:
    """Train once, then decode for each configuration that differs only in how it decodes."""
    _settle()
    from aac.stages.decode import run_decode
    from aac.stages.train import run_train

    decodings = groups[config["group"]]
    with suppress(Exception):
        run_train(decodings[0].training, runtime, redo, on_epoch=tune.report)
        for decoding in decodings:
            with suppress(Exception):
                run_decode(decoding, runtime, redo)
