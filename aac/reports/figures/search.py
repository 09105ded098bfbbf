"""A search's best score against its cost, its scores against each setting, and their importance."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from aac.common.errors import count
from aac.config.fields import show
from aac.reports.analysis import Analysis
from aac.reports.figures.drawing import (
    BASELINE,
    CHARACTER,
    MARKERS,
    SERIES,
    Drawing,
    canvas,
    drawn,
    label,
    place,
)
from aac.reports.layout import wording
from aac.reports.layout.search import importance_notes, importance_title, metric_of, objective
from aac.reports.stats.importance import Importance
from aac.store.study import Dimension, SearchTrial, Study

_ACROSS, _PANEL, _BAR = 3, 2.0, 0.24
_RING = {"ls": "", "marker": "o", "ms": 9, "mew": 0.8, "fillstyle": "none", "color": BASELINE}


def search_figures(analysis: Analysis, study: Study, found: list[Importance]) -> list[Drawing]:
    if not study.ranking:
        return []
    figures = [_progress(analysis, study), _settings(analysis, study)]
    if any(not math.isnan(each.share) for each in found):
        figures.append(_importance(analysis, study, found))
    return figures


def best_so_far(study: Study) -> list[tuple[int, float]]:
    """Each time a trial reached a rung: the epochs spent, and the best score so far."""
    points = ((spent, trial.scores[epoch - 1]) for spent, trial, epoch in _rung_results(study))
    return list(accumulate(points, lambda best, new: (new[0], max(best[1], new[1]))))


def _rung_results(study: Study) -> Iterator[tuple[int, SearchTrial, int]]:
    """Each time a trial reached a rung: the epochs spent by then, the trial, and its epoch."""
    for spent, stint in zip(accumulate(s.epochs for s in study.stints), study.stints, strict=True):
        if stint.reached:
            yield spent, study.trials[stint.trial], stint.reached


def _progress(analysis: Analysis, study: Study) -> Drawing:
    metric = metric_of(study)
    factor = wording.scale(analysis, metric)
    title = wording.titled(analysis, f"Best {objective(study)} so far, against cost", [metric])
    foot = "A point is a trial at a rung, on one seed. The cost includes epochs that the store "
    foot += "had already, and leaves out stage 1 and the confirmation."
    figure, floor = canvas(title, 6.4, 2.9, foot)
    axes = place(figure, 0.7, floor + 0.45, 4.0, 2.4)
    by_level: dict[int, list[tuple[int, float]]] = {}
    for spent, trial, epoch in _rung_results(study):
        level = sum(rung <= epoch for rung in trial.rungs)
        by_level.setdefault(level, []).append((spent, trial.scores[epoch - 1] * factor))
    for level, points in sorted(by_level.items()):
        axes.plot(*zip(*points, strict=True), label=_rung_name(study, level), **_style(level))
    costs, scores = zip(*best_so_far(study), strict=True)
    best = [score * factor for score in scores]
    axes.step(costs, best, where="post", color=BASELINE, lw=1.2, zorder=1, label="best so far")
    axes.set(xlabel="epochs spent by the search", ylabel=objective(study), xlim=(0, None))
    axes.locator_params("x", integer=True)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return drawn("search-progress", title, figure)


def _settings(analysis: Analysis, study: Study) -> Drawing:
    metric, trials = metric_of(study), study.ranking
    factor = wording.scale(analysis, metric)
    keys = [key for key in study.terms.space if any(key in trial.settings for trial in trials)]
    title = wording.titled(analysis, f"Each trial's {objective(study)} by setting", [metric])
    foot = "A point is a trial, on one seed, where it ended: compare points of one shape. A trial "
    foot += "is left out where the setting has no effect on it."
    if failed := sum(bool(trial.failure) for trial in study.trials):
        foot += f" Not drawn: {count(failed, 'trial')} that diverged or failed."
    height = _PANEL * math.ceil(len(keys) / _ACROSS) + 0.3
    figure, floor = canvas(title, 7, height, foot)
    scores = [trial.scores[-1] * factor for trial in trials]
    margin = 0.08 * (max(scores) - min(scores)) or 0.05
    handles = {}
    for index, key in enumerate(keys):
        down, across = divmod(index, _ACROSS)
        bottom = floor + height - _PANEL * (down + 1) + 0.55
        axes = place(figure, 0.65 + 2.15 * across, bottom, 1.9, _PANEL - 0.6)
        dimension, has = study.terms.space[key], [t for t in trials if key in t.settings]
        groups = {
            _rung_name(study, level): ([t for t in has if t.level == level], _style(level))
            for level in sorted({trial.level for trial in trials})
        }
        if study.finalists:
            groups["finalist"] = [t for t in has if t.number in study.finalists], _RING
        for name, (group, look) in groups.items():
            spots = [_x_position(dimension, key, trial) for trial in group]
            handles[name] = axes.plot(spots, [t.scores[-1] * factor for t in group], **look)[0]
        _ticks(axes, dimension)
        axes.set(xlabel=label(wording.symbol(key), 32), ylabel="" if across else objective(study))
        axes.set_ylim(min(scores) - margin, max(scores) + margin)
        axes.tick_params(labelleft=not across)
    spot = 0, floor / figure.get_size_inches()[1]
    figure.legend(list(handles.values()), handles, loc="lower left", bbox_to_anchor=spot, ncols=4)
    return drawn("search-settings", title, figure)


def _choices(dimension: Dimension) -> list[Any]:
    return dimension.choices if isinstance(dimension.choices[0], str) else sorted(dimension.choices)


def _x_position(dimension: Dimension, key: str, trial: SearchTrial) -> float:
    """A trial's x position, with a fixed jitter that separates trials with the same value."""
    value, apart = trial.settings[key], 0.4 * (trial.number * 0.618 % 1 - 0.5)
    if dimension.choices:
        return _choices(dimension).index(value) + apart
    return float(value) + (apart if dimension.whole and not dimension.log else 0)


def _ticks(axes: Any, dimension: Dimension) -> None:
    if dimension.choices:
        names = [label(show(value), 14) for value in _choices(dimension)]
        crowded = CHARACTER * max(map(len, names)) * len(names) > 2
        slanted = {"rotation": 25, "ha": "right", "fontsize": 6} if crowded else {}
        axes.set_xticks(range(len(names)), names, **slanted)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return
    low, high = dimension.low, dimension.high
    if dimension.log:
        axes.set_xscale("log")
        room = (high / low) ** 0.05
        axes.set_xlim(low / room, high * room)
        if high / low < 100:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high / low > 10 else (1, 2, 5)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        room = max(0.05 * (high - low), 0.5 if dimension.whole else 0)
        axes.set_xlim(low - room, high + room)
        axes.locator_params("x", nbins=4, integer=dimension.whole)


def _importance(analysis: Analysis, study: Study, found: list[Importance]) -> Drawing:
    title = importance_title(analysis, study)
    names = [label(wording.symbol(each.key), 32) for each in found]
    left, height = CHARACTER * max(map(len, names)) + 0.25, _BAR * len(found)
    figure, floor = canvas(title, 6.4, height + 0.5, " ".join(importance_notes(study)))
    axes = place(figure, left, floor + 0.45, 4.6 - left, height)
    for down, each in enumerate(found):
        known = not math.isnan(each.share)
        axes.barh(down, each.share if known else 0, 0.65, color=SERIES[0])
        p = wording.p_text(each.p)
        p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
        text = f"{each.share:.2f} ({p}, " if known else "n/a ("
        text += f"{count(each.trials, 'trial')})"
        axes.text((each.share if known else 0) + 0.015, down, text, va="center", fontsize=7)
    axes.set_yticks(range(len(found)), names)
    axes.set(xlim=(0, 1), ylim=(len(found) - 0.5, -0.5), xlabel="importance")
    return drawn("search-importance-bars", title, figure)


def _style(level: int) -> dict[str, Any]:
    return {"ls": "", "marker": MARKERS[level - 1], "color": SERIES[level - 1], "ms": 4, "mew": 0}


def _rung_name(study: Study, level: int) -> str:
    if level == len(study.trials[0].rungs):
        return "trained in full"
    epochs = {trial.rungs[level - 1] for trial in study.trials}
    return f"after {count(epochs.pop(), 'epoch')}" if len(epochs) == 1 else f"rung {level}"
