"""From a sweep's results table to its summaries and significance tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aac.common.errors import InputError, suggest
from aac.metrics.names import METRICS, headline
from aac.metrics.signature import comparable
from aac.reports.code_versions import code_of, same_code
from aac.reports.memory import check_memory
from aac.reports.names import shown_names
from aac.reports.rows import SweepRows, by_config, heading
from aac.reports.sources.columns import metric_named
from aac.reports.sources.published import is_times_100
from aac.reports.stats.stages import staged_contrast, threshold, zero_of
from aac.reports.stats.t_tests import (
    ALPHA,
    Contrasts,
    Floats,
    Indices,
    contrast,
    detectable_gap,
    holm,
    is_constant,
    level_at,
    seeds_needed,
    summarise,
)

if TYPE_CHECKING:
    import pandas as pd

#: A table of more configurations shows the baseline and `FEATURED` others.
MOST_ROWS, FEATURED = 30, 12


@dataclass(frozen=True, kw_only=True)
class Options:
    #: The metric of the pivots and the printed matrix, by which a configuration is also chosen.
    metric: str | None = None
    #: The columns; by default all that have a value.
    metrics: tuple[str, ...] = ()
    test: str = "student"
    correction: str = "holm"
    digits: int | None = None
    x100: bool = False
    #: `std`, `n` or both: what the tables of scores leave out.
    hide: tuple[str, ...] = ()
    #: The number of resamples.
    bootstrap: int = 0


class Comparisons(NamedTuple):
    """Comparisons that are corrected together. p is NaN where a pair cannot be tested."""

    difference: Floats
    p: Floats
    #: Corrected for multiple comparisons and earlier looks. Significant if below `ALPHA`.
    p_adjusted: Floats
    #: How many comparisons the correction covers. Rows that lack seeds, or are hidden, count.
    covered: int

    @property
    def columns(self) -> tuple[Floats, Floats, Floats]:
        return self.difference, self.p, self.p_adjusted

    @property
    def size(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.p)))


class Power(NamedTuple):
    low: Floats
    high: Floats
    #: The significance level for a single true difference. The next two fields assume it.
    alpha: float
    detectable: Floats
    seeds_needed: Floats


class Analysis:
    """Arrays follow the grid's order of configurations. Scores are of the reported split."""

    def __init__(self, sweep: SweepRows, options: Options, other_pairs: int = 0) -> None:
        self.sweep, self.options = sweep, options
        self.configs = by_config(sweep.rows)
        #: As the tables show them. The CSV files have the whole names, which key `configs`.
        self.names = list(shown_names(sweep).values())
        self.runs = list(self.configs.values())
        #: Whether each configuration's own corpus is that of this test set.
        self.own_corpus = np.array([name not in sweep.other_corpus for name in self.configs])
        self.seeds = sorted({row.seed for row in sweep.rows})
        self.baseline = list(self.configs).index(sweep.baseline)
        #: The configurations that are compared with the baseline.
        self.others = np.delete(np.arange(len(self.names)), self.baseline)
        self.asked, self.metrics, self.lead = choose_metrics(sweep, options.metric, options.metrics)
        check_memory(
            sweep.title,
            len(self.names),
            len(self.seeds),
            len(self.metrics),
            options.test == "paired",
            other_pairs,
        )
        #: The family-wise significance level, given the earlier looks at these results.
        self.level = level_at(len(sweep.earlier_looks) + 1)
        self._planned = np.array([len(runs) for runs in self.runs])
        self._unfinished = np.array([any(r.state != "done" for r in runs) for runs in self.runs])
        #: The configurations that the user stopped before all their seeds had finished.
        self.cancelled = [
            index
            for index, runs in enumerate(self.runs)
            if any(run.state == "cancelled" for run in runs)
        ]
        self._pairs: dict[str, Comparisons] = {}
        self._alike: dict[tuple[str, str], NDArray[np.bool_]] = {}
        self.scores = {
            metric: self._by_seed(sweep.reported_scores, metric) for metric in self.metrics
        }
        self.summaries = {metric: summarise(scores) for metric, scores in self.scores.items()}
        sides = self.others, np.full_like(self.others, self.baseline)
        self._baseline_contrasts = {m: self._contrast(m, *sides) for m in self.metrics}
        self.against_baseline = {
            metric: self._family(metric, *sides, contrasts, sweep.hidden)
            for metric, contrasts in self._baseline_contrasts.items()
        }

    @cached_property
    def pair_indices(self) -> tuple[Indices, Indices]:
        a, b = np.triu_indices(len(self.names), k=1)
        return a, b

    def pairs(self, metric: str) -> Comparisons:
        """Every pair once, in the order of `pair_indices`."""
        if metric not in self._pairs:
            a, b = self.pair_indices
            hidden = math.comb(len(self.names) + self.sweep.hidden, 2) - len(a)
            self._pairs[metric] = self._family(metric, a, b, self._contrast(metric, a, b), hidden)
        return self._pairs[metric]

    def power(self, metric: str) -> Power:
        contrasts, size = self._baseline_contrasts[metric], self.against_baseline[metric].covered
        alpha = self.lone_level(size)
        reach = detectable_gap(contrasts, alpha), seeds_needed(contrasts, alpha)
        return Power(*contrasts.interval(alpha if self.sweep.staging else ALPHA), alpha, *reach)

    def lone_level(self, comparisons: int) -> float:
        """The p that a lone gap needs for a star. With seeds in stages, every gap needs it."""
        level = self.level / (max(1, comparisons) if self.options.correction == "holm" else 1)
        if not (staging := self.sweep.staging):
            return level
        return threshold(
            staging.stages, level, self.options.test == "student" and not staging.mixed
        )

    def starred(self, metric: str) -> set[int]:
        return set(self.others[self.against_baseline[metric].p_adjusted < ALPHA].tolist())

    def incomplete(self, metric: str) -> NDArray[np.bool_]:
        """Whether each configuration lacks the metric at some seed, and so is in no test.

        Seeds that survive a failure are a biased sample, and testing early is an extra look.
        A configuration that finished every seed without this metric is not incomplete.
        """
        n = self.summaries[metric].n
        return (n < self._planned) & ((n > 0) | self._unfinished)

    def constant(self, metric: str) -> NDArray[np.bool_]:
        """Whether each configuration has all its seeds, and they all gave one score."""
        return is_constant(self.scores[metric], zero_of(metric)) & ~self.incomplete(metric)

    def comparable(self, metric: str, field: str = "signature") -> NDArray[np.bool_]:
        """(configurations, configurations): whether both have the same code and the same clips."""
        if (metric, field) not in self._alike:
            self._alike[metric, field] = self.same_clips(metric, field) & self._same_code
        return self._alike[metric, field]

    @cached_property
    def _same_code(self) -> NDArray[np.bool_]:
        return same_code(list(map(code_of, self.configs.values())))

    def same_clips(self, metric: str, field: str = "signature") -> NDArray[np.bool_]:
        each = [frozenset(getattr(row, field) for row in rows) for rows in self.configs.values()]
        kinds = {kind: index for index, kind in enumerate(dict.fromkeys(each))}
        alike = [
            [all(comparable(x, y, metric) for x, y in product(a | b, repeat=2)) for b in kinds]
            for a in kinds
        ]
        where = [kinds[kind] for kind in each]
        return np.array(alike, dtype=bool)[np.ix_(where, where)]

    @cached_property
    def validation(self) -> Floats:
        """The lead metric's mean, for each configuration that can be ranked by it; else NaN."""
        n, mean, _ = summarise(self._by_seed(self.sweep.scores("val"), self.lead))
        own, others, done = self.own_corpus, self.sweep.other_corpus, self.sweep.done
        whole = (n == self._planned) & own
        has_score = self.sweep.has_score("val").any(axis=1)
        # A plug-in metric does not say which way is better, and merged splits have no validation.
        # Scores that are reported never choose a configuration as well.
        ranked = (
            self.lead in METRICS
            and self.sweep.split == "test"
            and all(has or row.config in others for row, has in zip(done, has_score, strict=True))
            and self.comparable(self.lead, "val_signature")[np.ix_(own, own)].all()
        )
        return np.where(whole & ranked, mean, np.nan)

    @cached_property
    def ranking(self) -> list[int]:
        """The configurations with every seed done, best on validation first."""
        order = np.argsort(-self.sweep.sense(self.lead) * self.validation, kind="stable")
        return order[: np.count_nonzero(~np.isnan(self.validation))].tolist()

    @property
    def chosen(self) -> int | None:
        return self.ranking[0] if len(self.ranking) > 1 else None

    @property
    def contender(self) -> int | None:
        """The row to set against the baseline, if one can be named without a test score."""
        if self.chosen is not None:
            return next(index for index in self.ranking if index != self.baseline)
        return int(self.others[0]) if len(self.others) == 1 else None

    def place(self, index: int) -> int:
        """Where a configuration is in `others`."""
        return index - (index > self.baseline)

    def leading(self, count: int) -> list[int]:
        """The baseline and `count` others, in the grid's order. Test scores are not used."""
        begun = np.flatnonzero(self.summaries[self.lead].n).tolist()
        rest = sorted([*begun, *range(len(self.names))], key=lambda i: not self.own_corpus[i])
        order = dict.fromkeys([self.baseline, *self.ranking, *rest])
        return sorted(list(order)[: count + 1])

    @cached_property
    def featured(self) -> list[int]:
        """The configurations that a table shows."""
        if self.sweep.shown:
            places = {config: index for index, config in enumerate(self.configs)}
            chosen = (places[row] for row in self.sweep.shown if isinstance(row, str))
            return list(dict.fromkeys(chosen)) or [self.baseline]
        return self.leading(FEATURED if len(self.names) > MOST_ROWS else MOST_ROWS)

    def _by_seed(self, scores: "pd.DataFrame", metric: str) -> Floats:
        """(configurations, seeds), with NaN where a run has no score."""
        table = scores.reindex(columns=[metric])[metric].unstack()
        # Sums depend on the memory order in their last digit.
        return np.ascontiguousarray(table.reindex(index=list(self.configs), columns=self.seeds))

    def _contrast(self, metric: str, a: Indices, b: Indices) -> Contrasts:
        scores, terms = self.scores[metric], (a, b, self.options.test, zero_of(metric))
        missing = self.incomplete(metric)
        if staging := self.sweep.staging:
            planned = np.array([np.isin(self.seeds, [r.seed for r in runs]) for runs in self.runs])
            found = staged_contrast(scores, planned, *terms)
            # A stage's seeds count only in the pairs that have reached it.
            missing &= staging.mixed | planned[:, ~np.isin(self.seeds, staging.seeds)].any(axis=1)
            missing[self.cancelled] = True  # even if the baseline never began the row's last stage
        else:
            found = contrast(scores, *terms)
        tested = self.comparable(metric)[a, b] & ~(missing[a] | missing[b])
        return found._replace(error=np.where(tested, found.error, np.nan))

    def _family(
        self, metric: str, a: Indices, b: Indices, contrasts: Contrasts, hidden: int
    ) -> Comparisons:
        p, missing = contrasts.p(), self.incomplete(metric)
        if self.sweep.staging:  # the comparisons were fixed beforehand, testable or not
            size = hidden + len(p)
            adjusted = np.minimum(1, p * (ALPHA / self.lone_level(size)))
            return Comparisons(contrasts.difference, p, adjusted, size)
        untested = hidden + int(np.count_nonzero(missing[a] | missing[b]))
        adjusted = holm(p, untested) if self.options.correction == "holm" else p
        adjusted = np.minimum(1, adjusted * (ALPHA / self.level))
        return Comparisons(contrasts.difference, p, adjusted, untested + int((~np.isnan(p)).sum()))


def analyse(sweep: SweepRows, options: Options, other_pairs: int = 0) -> Analysis:
    """`other_pairs` counts those of the report's other blocks, which need memory too."""
    if (options.x100 or sweep.published) and (large := times_100(sweep)):
        flag = "--x100" if options.x100 else "--published"
        raise InputError(
            f"{heading(large[0])} in {sweep.name} seems multiplied by 100 already. Leave "
            f"{flag} out, or put the scores on the scale where BLEU runs from 0 to 1."
        )
    return Analysis(sweep, options, other_pairs)


def times_100(sweep: SweepRows) -> list[str]:
    """The metrics with a value that is impossible on their usual scale."""
    largest = sweep.reported_scores.max()
    return [metric for metric in sweep.metrics if is_times_100(metric, largest.get(metric, 0))]


def choose_metrics(
    sweep: SweepRows, first: str | None, columns: Sequence[str]
) -> tuple[list[str], list[str], str]:
    """The metrics that were asked for, those of them that have a value, and the lead metric."""
    done, offered, has_score = sweep.done, sweep.metrics, sweep.has_score()
    scored = {metric for metric in has_score if has_score[metric].any()}

    def named(text: str) -> str:
        metric = text if text in offered else metric_named(text)
        if metric is None or (done and metric not in offered):
            hint = suggest(text, offered or METRICS)
            raise InputError(f"{sweep.title} has no metric '{text}'. {hint}")
        return metric

    lead = first and named(first)
    asked = list(dict.fromkeys([*(map(named, columns)), *filter(None, [lead])]))
    asked = asked if columns else offered
    metrics = [metric for metric in asked if metric in scored]
    needed = lead or (asked[0] if asked and not metrics else None)
    if scored and needed and needed not in scored:
        why = next((r.unavailable[needed] for r in done if needed in r.unavailable), "it is empty")
        raise InputError(
            f"{heading(needed)} is n/a in {sweep.title}: {why.rstrip('.')}. "
            f"Choose from {', '.join(metric for metric in offered if metric in scored)}."
        )
    # A metric that only some runs have would leave the others out of the comparison.
    usable = [m for m in metrics if has_score[m].all()] or metrics
    if not lead:
        decided = sweep.staging.metric if sweep.staging else None
        usual = decided if decided in usable else headline(usable)
        lead = usual if usual in usable or not usable else usable[0]
    return asked, metrics or [lead], lead
