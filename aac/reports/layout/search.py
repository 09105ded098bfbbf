"""What a search tried, and which settings mattered. Every score here is of the validation split."""

import math
from collections.abc import Callable

from aac.common.errors import count
from aac.common.progress import duration
from aac.config.experiment import SHORT_KEYS, SPECS
from aac.config.fields import Value, show
from aac.config.self_critical import epochs_in
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.audience import with_hint
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import symbol
from aac.reports.rows import heading
from aac.reports.stats.importance import LEAST_PER_PART, MOST_PARTS, Importance
from aac.reports.stats.rungs import LEAST_TRIALS, Prediction, predictions
from aac.store.study import Dimension, SearchTrial, Study

_LEADING = 10
#: The share of a range of real numbers that counts as its end.
_NEAR_END = 0.1


def metric_of(study: Study) -> str:
    return study.terms.metric.removeprefix("val_")


def objective(study: Study) -> str:
    return f"validation {heading(metric_of(study))}"


def summary(study: Study) -> str:
    kind = "screening" if study.terms.screen else "search"
    states = [study.state(trial) for trial in study.trials]
    tally = ", ".join(f"{states.count(state):,} {state}" for state in sorted(set(states)))
    whole = sum(trial.rungs[-1] for trial in study.trials)
    so_far = "" if study.over else " is not over. So far it"
    parents = {
        key: epochs_in(settings)
        for trial in study.trials
        if trial.scores
        for key, settings in zip(trial.parent_keys, trial.parents.values(), strict=True)
    }
    more = f" Training {count(len(parents), 'parent run')} took "
    more += f"{count(sum(parents.values()), 'epoch')} more."
    return (
        f"The {kind}{so_far} has {count(len(states), 'trial')}{tally and f' ({tally})'}, which "
        f"cost {count(study.epochs, 'epoch')} of the {whole:,} that training them all in full "
        f"would, in {duration(study.seconds)}.{more if parents else ''}"
    )


def search_tables(analysis: Analysis, study: Study, found: list[Importance]) -> list[Table]:
    if not study.ranking:
        return []
    tables = [_trials_table(analysis, study), _importance_table(analysis, study, found)]
    return tables + ([_rungs_table(analysis, rungs)] if (rungs := predictions(study)) else [])


def edge_notes(analysis: Analysis, study: Study) -> list[str]:
    """On the settings whose best value may lie beyond those that were searched."""
    if not study.finalists:
        return []
    finalists = [study.trials[number] for number in study.finalists]
    rows = (analysis.runs[index][0].axes for index in analysis.ranking)
    confirmed = (
        trial
        for axes in rows
        for trial in finalists
        if all(axes.get(key, show(v)) == show(v) for key, v in trial.settings.items())
    )
    winner = next(confirmed, finalists[0])
    return [
        f"The best finalist has {key}={show(value)}, at the {end} end of what was searched "
        f"({study.terms.space[key]}). A better value may lie beyond it."
        for key, value in winner.settings.items()
        if (end := _end_of(key, study.terms.space[key], value))
    ]


def _end_of(key: str, dimension: Dimension, value: Value) -> str | None:
    """None too where the setting takes nothing beyond that end."""
    choices = [c for c in dimension.choices if not isinstance(c, str | bool)]
    if isinstance(value, str | bool) or (dimension.choices and len(choices) < 2):
        return None
    low, high = (min(choices), max(choices)) if choices else (dimension.low, dimension.high)
    scale: Callable[[float], float] = math.log if dimension.log else float
    share = (scale(value) - scale(low)) / (scale(high) - scale(low))
    margin, spec = (
        0 if choices or dimension.whole else _NEAR_END,
        SPECS.get(SHORT_KEYS.get(key, key)),
    )
    if share <= margin and not (spec and low == spec.low):
        return "low"
    return "high" if share >= 1 - margin and not (spec and high == spec.high) else None


def _rungs_table(analysis: Analysis, found: list[Prediction]) -> Table:
    def row(each: Prediction) -> list[Cell]:
        first, last = each.epochs[0], each.epochs[-1]
        known = not math.isnan(each.correlation)
        return [
            Cell(f"{first} to {last}" if first < last else str(first), value=first),
            Cell(f"{each.trials:,}", value=each.trials),
            Cell(f"{each.correlation:+.2f}" if known else "n/a", value=each.correlation),
            Cell(f"{each.kept:,} of {each.pairs:,}" if each.pairs else "–"),
        ]

    return Table(
        key="search-rungs",
        title=wording.titled(analysis, "How well each rung predicted the final score"),
        header=["epoch", "finished trials", "rank correlation", "rivals that kept their order"],
        rows=list(map(row, found)),
        notes=[
            f"The correlation is Spearman's over all paces, and needs {LEAST_TRIALS} trials whose "
            "scores differ. Rivals are pairs of trials with the same pace, and only they were "
            "compared at a rung. Stopped trials have no final score, so neither figure covers them."
        ],
    )


def _trials_table(analysis: Analysis, study: Study) -> Table:
    shown = study.ranking[: max(_LEADING, len(study.finalists))]
    keys, metric = list(study.terms.space), metric_of(study)

    def row(place: int, trial: SearchTrial) -> list[Cell]:
        score, epochs = trial.scores[-1], len(trial.scores)
        state = "finalist" if trial.number in study.finalists else study.state(trial)
        return [
            Cell(str(trial.number), value=trial.number),
            *(_setting(trial.settings.get(key)) for key in keys),
            Cell(state, value=place),
            Cell(f"{epochs}/{trial.rungs[-1]}", value=epochs),
            Cell(wording.number(analysis, metric, score), value=score),
        ]

    notes: list[str] = [
        with_hint(
            f"These are {len(shown)} of {count(len(study.trials), 'trial')}, by how far they came "
            "and then by score.",
            "search.csv has them all.",
        ),
        with_hint(
            f"Each is one run, on seed {study.terms.seed}, at its best epoch so far. The best of "
            "many is partly luck.",
            "Quote the test scores of the confirmed runs, not these.",
        ),
    ]
    return Table(
        key="search-trials",
        title=wording.titled(analysis, "The search's leading trials", [metric]),
        header=["trial", *map(symbol, keys), "state", "epochs", objective(study)],
        rows=[row(place, trial) for place, trial in enumerate(shown)],
        text_columns=len(keys) + 2,
        notes=notes,
    )


def _setting(value: Value | None) -> Cell:
    if value is None:
        return Cell("–")
    return Cell(show(value), value=math.nan if isinstance(value, str | bool) else value)


def importance_title(analysis: Analysis, study: Study) -> str:
    return wording.titled(analysis, f"Importance of each setting for {objective(study)}")


def importance_notes(study: Study) -> list[str]:
    notes = [
        "Importance is the share of the variance in the trials' ranks that a setting accounts for "
        "alone, less what chance would give (Kruskal–Wallis η²), among the trials where it has an "
        f"effect. A range is cut into at most {MOST_PARTS} parts. Shares do not add up to 1.",
        "Finished trials rank by score, and the others by how far they came. A setting that "
        "changes the pace of learning is judged on finished trials alone.",
    ]
    if not study.terms.screen:
        notes.append(
            "Later proposals follow earlier successes in all settings at once, so one that does "
            "not matter can borrow importance, and p is only a guide."
        )
    return notes


def _importance_table(analysis: Analysis, study: Study, found: list[Importance]) -> Table:
    def row(each: Importance) -> list[Cell]:
        numbers = [Cell(f"{each.share:.2f}", value=each.share)]
        numbers.append(Cell(wording.p_text(each.p), value=each.p))
        start = [Cell(symbol(each.key)), Cell(f"{each.trials:,}", value=each.trials)]
        return start + ([Cell("n/a")] * 2 if math.isnan(each.share) else numbers)

    notes = importance_notes(study)
    if any(math.isnan(each.share) for each in found):
        needed = f"two values, {LEAST_PER_PART} trials per value on average, and ranks that differ"
        notes.append(f"n/a: it needs {needed}.")
    return Table(
        key="search-importance",
        title=importance_title(analysis, study),
        header=["setting", "trials", "importance", "p, not adjusted"],
        rows=list(map(row, found)),
        notes=notes,
    )
