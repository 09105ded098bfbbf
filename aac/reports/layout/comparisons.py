"""Each configuration against the baseline, the p-value of every pair, and the verdict."""

import math
from collections.abc import Iterator

import numpy as np

from aac.common.errors import and_list, count
from aac.reports.analysis import Analysis
from aac.reports.bootstrap import Bootstrap
from aac.reports.layout import wording
from aac.reports.layout.audience import with_hint
from aac.reports.layout.caveats import reminder
from aac.reports.layout.scores import abridged_note
from aac.reports.layout.search import edge_notes, summary
from aac.reports.layout.stages import stages_note, stop_of, stops_note, suggestion
from aac.reports.layout.table import Cell, Table, table_key
from aac.reports.layout.wording import number, p_text
from aac.reports.rows import heading
from aac.reports.stats.t_tests import ALPHA

_MOST_SEEDS = 1000
_SHADES = ((0.001, 1.0), (0.01, 0.5), (ALPHA, 0.25), (math.inf, 0.0))
_OTHER_CLIPS = (
    "n/c is not comparable: the two have different code, "
    "or were not scored on the same clips in the same way."
)
_NAMED = 3
_LOWER_IS_BETTER = {"higher": ", and so worse,", "lower": ", and so better,"}


def baseline_table(analysis: Analysis) -> Table | None:
    metric = analysis.lead
    family, power = analysis.against_baseline[metric], analysis.power(metric)
    if np.isnan(family.difference).all():
        return None
    rows, counts, staged = [], analysis.summaries[metric].n, bool(analysis.sweep.staging)
    for place, index, name in _against(analysis):
        seeds = wording.seeds_cell(analysis, index, int(counts[index]))
        gap, p, adjusted = (float(column[place]) for column in family.columns)
        difference = Cell("–" if math.isnan(gap) else number(analysis, metric, gap, "+"), value=gap)
        if not analysis.comparable(metric)[index, analysis.baseline]:
            rows.append([name, seeds, Cell("n/c"), *[Cell("–")] * 5])
        elif math.isnan(p):
            rows.append([name, seeds, difference, Cell("–"), *[Cell("n/t")] * 2, *[Cell("–")] * 2])
        else:
            least, needed = power.detectable[place], power.seeds_needed[place]
            tests = [
                _interval(analysis, metric, power.low[place], power.high[place]),
                Cell(p_text(p), value=p),
                Cell(p_text(adjusted), "*" if adjusted < ALPHA else "", adjusted),
                Cell(number(analysis, metric, least), value=least),
                _needed(needed),
            ]
            rows.append([name, seeds, difference, *tests])
        rows[-1] += [Cell(stop_of(analysis, index))] * staged
    base = f"{analysis.names[analysis.baseline]}, with n = {counts[analysis.baseline]}"
    notes = [f"The baseline is {base}.", *abridged_note(analysis, "baseline.csv has them all.")]
    if family.size:
        level = wording.level_text(power.alpha)
        over = wording.correction(analysis, count(family.covered, "comparison"))
        notes += [
            f"The p-values are from a {wording.test_name(analysis)}. Adjusted p is {over}, and * "
            f"marks an adjusted p < {ALPHA:g}. The interval is "
            f"{'adjusted in the same way' if staged else 'not adjusted'}.",
            *stages_note(analysis),
            *stops_note(analysis),
            with_hint(
                "Detectable is the smallest true difference that these seeds would detect with 80% "
                f"power, at the p < {level} that a single difference needs for a star. Seeds "
                "needed is about how many seeds per row would detect the observed difference at "
                "that level. Both are rough, as they rest on a variance estimated from few seeds.",
                "Adding seeds to these runs is a further look, which is held to a stricter level.",
            ),
            *wording.looks_note(analysis),
            *wording.constant_note(analysis, [metric]),
        ]
    if analysis.options.test == "paired":
        notes.append("A paired difference is over the seeds that both sides have.")
    return Table(
        key="baseline",
        title=wording.titled(analysis, f"{heading(metric)} against the baseline", [metric]),
        header=[
            *("configuration", "n", "difference", f"{wording.coverage(analysis)} interval"),
            *("p", "adjusted p", "detectable", "seeds needed"),
            *["stopped"] * staged,
        ],
        rows=rows,
        notes=notes + _gap_notes(analysis, rows) + reminder(analysis),
    )


def bootstrap_table(analysis: Analysis, found: Bootstrap) -> Table:
    rows = [
        [name, *(_interval(analysis, m, *ends[:, place]) for m, ends in found.intervals.items())]
        for place, _, name in _against(analysis)
    ]
    drawn = "in pairs" if analysis.options.test == "paired" else "for each side apart"
    notes = [
        f"Percentiles over {count(found.resamples, 'resample')} (random seed {found.seed}). Each "
        f"draws the {found.clips:,} test clips with replacement, recomputes every run's corpus "
        f"score on them, and draws the seeds with replacement, {drawn}.",
        "Resampling a few seeds understates their noise, and the intervals are not adjusted for "
        f"the number of comparisons{' or the stages' * bool(analysis.sweep.staging)}, so they earn "
        "no stars. Each side needs every planned seed, "
        "and two that differ.",
    ]
    for why in wording.distinct(found.unavailable.values()):
        names = [heading(metric) for metric, reason in found.unavailable.items() if reason == why]
        notes.append(f"n/a for {and_list(names)}: {why}.")
    title = "Difference from the baseline, 95% bootstrap intervals"
    return Table(
        key="bootstrap",
        title=wording.titled(analysis, title, list(found.intervals)),
        header=["configuration", *map(heading, found.intervals)],
        rows=rows if found.intervals else [],
        notes=abridged_note(analysis, "baseline.csv has them all.") + notes + reminder(analysis),
    )


def matrix_table(analysis: Analysis, metric: str) -> Table:
    """Raw p below the diagonal, and adjusted p above it."""
    family, shown, size = analysis.pairs(metric), analysis.featured, len(analysis.names)
    key = table_key("p-values", metric)
    title = f"p-values of the {wording.test_name(analysis)} on {heading(metric)}"
    title, alike = wording.titled(analysis, title), analysis.comparable(metric)
    if not family.size:
        why = f"{wording.requirements(analysis)}, on the same clips"
        return Table(key=key, title=title, notes=[f"Not testable, in any pair: {why}."])

    def cell(row: int, column: int) -> Cell:
        a, b = sorted((row, column))
        if a == b or not alike[a, b]:
            return Cell("·" if a == b else "n/c")
        place = a * (2 * size - a - 1) // 2 + b - a - 1  # in the upper triangle, row by row
        p = float((family.p_adjusted if row == a else family.p)[place])
        heat = next((shade for bound, shade in _SHADES if p < bound), math.nan)
        return Cell(p_text(p), "*" if row == a and p < ALPHA else "", heat=heat)

    counts = analysis.summaries[metric].n
    rows = [
        [
            wording.name_cell(analysis, index, f"[{place + 1}] {analysis.names[index]}"),
            wording.seeds_cell(analysis, index, int(counts[index])),
            *(cell(index, other) for other in shown),
        ]
        for place, index in enumerate(shown)
    ]
    above = wording.correction(analysis, count(family.covered, "pair"))
    notes = [f"Below the diagonal: raw p. Above it: p {above}; * marks p < {ALPHA:g} there."]
    notes += abridged_note(analysis, "ttest.csv has every pair.")
    notes += wording.constant_note(analysis, [metric])
    return Table(
        key=key,
        title=title,
        header=["configuration", "n", *(f"[{place + 1}]" for place in range(len(shown)))],
        rows=rows,
        notes=notes + _gap_notes(analysis, rows) + reminder(analysis),
        legend=f"Blue deepens at p < {ALPHA:g}, 0.01 and 0.001.",
    )


def _against(analysis: Analysis) -> Iterator[tuple[int, int, Cell]]:
    """For each featured configuration: its place in `analysis.others`, its index and its name."""
    for name in wording.name_cells(analysis, analysis.featured):
        if (index := int(name.value)) != analysis.baseline:
            yield analysis.place(index), index, name


def _needed(seeds: float) -> Cell:
    if math.isnan(seeds):
        return Cell("–")
    text = f"{seeds:.0f}" if seeds <= _MOST_SEEDS else f">{_MOST_SEEDS}"
    return Cell(text, value=min(seeds, 1e12))


def _interval(analysis: Analysis, metric: str, low: float, high: float) -> Cell:
    if math.isnan(low):
        return Cell("–")
    ends = (number(analysis, metric, end, "+") for end in (low, high))
    return Cell(f"[{', '.join(ends)}]", value=float(low))


def _gap_notes(analysis: Analysis, rows: list[list[Cell]]) -> list[str]:
    texts = {cell.text for row in rows for cell in row[1:]}
    notes = {"n/t": f"n/t is not testable: {wording.requirements(analysis)}.", "n/c": _OTHER_CLIPS}
    return [note for mark, note in notes.items() if mark in texts]


def verdict(analysis: Analysis) -> list[str]:
    rows, done = analysis.sweep.rows, len(analysis.sweep.done)
    size = count(len(analysis.names), "configuration")
    study = analysis.sweep.study
    lines = [summary(study), *edge_notes(analysis, study)] if study else []
    lines.append(f"{size}, {done:,} of {count(len(rows), 'run')} done.")
    if analysis.sweep.split != "test":
        lines.append(f"These are {wording.split_name(analysis).lower()} scores.")
    if not done or not len(analysis.others):
        return lines
    metric = analysis.lead
    family = analysis.against_baseline[metric]
    if not family.size:
        return [
            *lines,
            f"No difference in {heading(metric)} is shown: the gaps to "
            f"{wording.the_baseline(analysis)} are not testable: "
            f"{wording.requirements(analysis)}, on the same clips.",
            *_incomplete(analysis),
        ]
    starred, against = family.p_adjusted < ALPHA, wording.the_baseline(analysis)
    lines += significant_differences(analysis)
    if (open_ := ~starred & ~np.isnan(family.p)).any():
        gaps, scale = analysis.power(metric).detectable[open_], wording.scale(analysis, metric)
        least, most = (
            np.format_float_positional(gap * scale, 2, fractional=False, trim="-")
            for gap in (gaps.min(), gaps.max())
        )
        about = least if least == most else f"{least} to {most}"
        which = count(int(open_.sum()), "other configuration" if starred.any() else "configuration")
        lines.append(
            f"No difference in {heading(metric)} from {against} is shown for {which}. That is no "
            f"evidence of equality: with these seeds, differences smaller than about {about}"
            f"{' (×100)' if scale > 1 else ''} would probably go undetected."
        )
    lines += suggestion(analysis) + stages_note(analysis)
    lines += wording.looks_note(analysis) + wording.constant_note(analysis, [metric])
    lines += wording.paired_note(analysis) + _incomplete(analysis)
    named = analysis.incomplete(metric)[analysis.others]
    if untested := int((np.isnan(family.p) & ~named).sum()):
        lines.append(f"Not testable against the baseline: {count(untested, 'configuration')}.")
    return lines


def significant_differences(analysis: Analysis) -> list[str]:
    """A sentence on the rows above the baseline in the lead metric, and one on those below it."""
    metric, lines = analysis.lead, []
    family, against = analysis.against_baseline[metric], wording.the_baseline(analysis)
    starred = family.p_adjusted < ALPHA
    for word, side in (("higher", family.difference > 0), ("lower", family.difference < 0)):
        if names := [analysis.names[index] for index in analysis.others[starred & side]]:
            which = wording.first_names(names, _NAMED)
            meaning = _LOWER_IS_BETTER[word] if analysis.sweep.sense(metric) < 0 else ""
            lines.append(
                f"{heading(metric)} is significantly {word}{meaning} than {against} in: {which}."
            )
    return lines


def _incomplete(analysis: Analysis) -> list[str]:
    counts = analysis.summaries[analysis.lead].n
    has_tests = analysis.against_baseline[analysis.lead].size
    names = [
        f"{analysis.names[index]} ({wording.seeds_cell(analysis, index, int(counts[index]))})"
        for index in np.flatnonzero(analysis.incomplete(analysis.lead)).tolist()
        if index not in analysis.cancelled and not (index == analysis.baseline and has_tests)
    ]
    cancelled = [analysis.names[index] for index in analysis.cancelled]
    reasons = {"seeds failed or have no score yet": names, "it was cancelled": cancelled}
    return [
        f"Not tested, because {why}: {wording.first_names(which, _NAMED)}."
        for why, which in reasons.items()
        if which
    ]
