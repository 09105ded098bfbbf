"""Make all rows of a sweep's tables come from the same version of each plug-in metric."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from aac.stages.plugin_scores import refresh_plugin_scores
from aac.store.lease import Held, Lost
from aac.sweep.plan import Trial


def refresh_plugin_metrics(trials: Iterable[Trial], say: Callable[[str], None]) -> None:
    """Run them on each trial that is scored. One that another sweep is scoring is left to it."""
    changed: Counter[str] = Counter()
    probed: dict[str, str] = {}
    for trial in trials:
        with suppress(Held, Lost):
            changed.update(refresh_plugin_scores(trial.job, probed))
    for metric, runs in changed.items():
        say(
            f"note: the metric {metric} now gives other scores than it did, so those of {runs} "
            f"finished run{'s' * (runs != 1)} are replaced."
        )
