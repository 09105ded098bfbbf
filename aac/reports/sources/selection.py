"""Narrow a report to some of its rows, or put several sweeps in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from aac.common.errors import InputError, listed, suggest
from aac.common.files import digest
from aac.reports.names import SWEEP
from aac.reports.rows import RunRow, SweepRows, by_config
from aac.reports.sources.columns import TEST_SET, is_number
from aac.store.blocks import by_test_set
from aac.store.staging import Staging

_LONGEST_NAME = 120
_MIXED = (
    "the runs were scored by different versions of it; run each sweep's command again, which "
    "scores them all with the present one"
)


def filtered(blocks: Sequence[SweepRows], conditions: Sequence[str]) -> list[SweepRows]:
    """The rows that meet every `AXIS=V[,V…]`, and the baseline of each block that has such a row.

    A configuration on which an axis has no effect meets any condition on it. An axis that is
    named twice keeps the values of both.
    """
    if not conditions:
        return list(blocks)
    points = [_points(block) for block in blocks]
    every = [point for own in points for point in own.values()]
    wanted: dict[str, set[str]] = {}
    for axis, values in (_condition(blocks, every, text) for text in conditions):
        wanted.setdefault(axis, set()).update(values)

    def meets(point: dict[str, str]) -> bool:
        return all(point[axis] in values for axis, values in wanted.items() if axis in point)

    asked = " and ".join(conditions)
    kept = [{name for name, point in own.items() if meets(point)} for own in points]
    if not any(kept):
        raise InputError(f"No configuration of {blocks[0].name} has {asked}. Widen --where.")
    pairs = list(zip(blocks, kept, strict=True))
    gone = [block.test_set for block, names in pairs if not names]
    notes = [f"Not reported, as no row there has {asked}: {listed(gone)}."] if gone else []
    return [_narrowed(block, names, asked, notes) for block, names in pairs if names]


def _narrowed(sweep: SweepRows, names: set[str], asked: str, notes: list[str]) -> SweepRows:
    rows = [row for row in sweep.rows if row.config in names or row.config == sweep.baseline]
    shown, total = len(by_config(rows)), len(by_config(sweep.rows))
    if shown < total or not sweep.is_block:
        whole = "block" if sweep.is_block else "sweep"
        notes = [
            f"Only {shown} of the {whole}'s {total} configurations are reported: the baseline, and "
            f"those with {asked}. Tests are still corrected for all {total}.",
            *notes,
        ]
    hidden = sweep.hidden + total - shown
    ensembles = [each for each in sweep.ensembles if each.config in {*names, sweep.baseline}]
    return replace(
        sweep, rows=rows, ensembles=ensembles, notes=[*sweep.notes, *notes], hidden=hidden
    )


def _points(sweep: SweepRows) -> dict[str, dict[str, str]]:
    """Each configuration's axes. In a block it has a corpus, even if that was no axis."""
    points = {row.config: row.axes for row in sweep.rows}
    if not sweep.is_block:
        return points
    return {
        name: {"corpus": sweep.other_corpus.get(name, sweep.test_set), TEST_SET: sweep.test_set}
        | axes
        for name, axes in points.items()
    }


def _condition(
    blocks: Sequence[SweepRows], points: Sequence[dict[str, str]], text: str
) -> tuple[str, set[str]]:
    sweep = blocks[0]
    declared = (axis for block in blocks for axis in block.axes)
    axes = dict.fromkeys([*declared, *(axis for point in points for axis in point)])
    axis, _, written = (part.strip() for part in text.partition("="))
    axis = {"λ": "lambda", "M": "m"}.get(axis, axis) if axis not in axes else axis
    values = [value.strip() for value in written.split(",")]
    if not all(values):
        raise InputError(f"--where {text} is not AXIS=V[,V...]. Write it as in --where m=2,4.")
    if axis not in axes:
        hint = suggest(axis, axes) if axes else "It has none: leave --where out."
        raise InputError(f"--where {text}: {sweep.name} has no axis '{axis}'. {hint}")
    levels = list(dict.fromkeys(point[axis] for point in points if axis in point))
    if written in levels:  # a parent's settings have commas
        return axis, {written}
    found = set()
    for value in values:
        if not (same := {level for level in levels if same_value(level, value)}):
            hint = suggest(value, levels) if levels else "Leave --where out."
            raise InputError(f"--where {text}: {sweep.name} has no {axis}={value}. {hint}")
        found |= same
    return axis, found


def same_value(a: str, b: str) -> bool:
    return a == b or (is_number(a) and is_number(b) and float(a) == float(b))


def joined(sweeps: Sequence[Sequence[SweepRows]]) -> list[SweepRows]:
    """One report from each sweep's blocks. Sweeps on the same test clips share a block."""
    if len(sweeps) == 1:
        return list(sweeps[0])
    firsts, groups = [blocks[0] for blocks in sweeps], by_test_set(sweeps)
    for group in groups:  # a baseline that was trained on the block's corpus comes first
        group.sort(key=lambda block: block.baseline in block.other_corpus)
    name = "+".join(sweep.name for sweep in firsts)
    whole = SweepRows(
        name=name if len(name) <= _LONGEST_NAME else f"{name[:100]}+{len(sweeps)}-sweeps",
        is_block=len(groups) > 1,
        setup="; ".join(f"{sweep.name}: {sweep.setup}" for sweep in firsts),
        axes=list(dict.fromkeys([SWEEP, *(axis for sweep in firsts for axis in sweep.axes)])),
        baseline="",
        rows=[],
        extra_metrics=list(dict.fromkeys(m for sweep in firsts for m in sweep.extra_metrics)),
        plan=digest([sweep.plan for sweep in firsts])[:8],
    )
    blocks = [_joined(whole, group) for group in groups]
    # Two different corpora may have one name.
    uses = Counter(block.test_set for block in blocks)
    return [
        replace(block, test_set=f"{block.test_set} ({group[0].name})")
        if uses[block.test_set] > 1
        else block
        for block, group in zip(blocks, groups, strict=True)
    ]


def _joined(whole: SweepRows, sweeps: Sequence[SweepRows]) -> SweepRows:
    """The first sweep's baseline is the block's. Runs that sweeps share appear once."""
    rows: list[RunRow] = []
    notes = [f"{sweep.name}: {note}" for sweep in sweeps for note in sweep.notes]
    shown: dict[str, tuple[str, set[str]]] = {}  # by a run's key: its row, and all that row's keys
    repeated, overlapping = [], []
    ensembles: dict[str, RunRow] = {}
    for sweep in sweeps:
        own_ensembles = {each.config: each for each in sweep.ensembles}
        for config, runs in by_config(sweep.rows).items():
            name, keys = f"{sweep.name}: {config}", {run.key for run in runs}
            owner, owned = next((shown[run.key] for run in runs if run.key in shown), ("", set()))
            if ensemble := own_ensembles.get(config):
                ensembles[ensemble.key] = replace(ensemble, config=owner if keys == owned else name)
            if keys == owned:
                repeated.append(f"{name} is {owner}")
                continue
            if owner:
                overlapping.append(f"{name} with {owner}")
            shown |= dict.fromkeys(keys - shown.keys(), (name, keys))
            rows += [replace(r, config=name, axes={SWEEP: sweep.name} | r.axes) for r in runs]
    if repeated:
        notes.append(f"The same runs are shown once: {listed(repeated)}.")
    if overlapping:
        notes.append(f"One configuration is in two rows, which share runs: {listed(overlapping)}.")
    if whole.is_block and len(sweeps) == 1:  # its name is then not shown in each row
        notes.append(f"The rows are those of the sweep {sweeps[0].name}.")
    corpora = {sweep.known_corpus for sweep in sweeps}
    published = [row for sweep in sweeps for row in sweep.published]
    every = drop_mixed_versions([*rows, *ensembles.values()], whole.extra_metrics)
    return replace(
        whole,
        test_set=sweeps[0].test_set,
        clips=sweeps[0].clips,
        other_corpus={
            f"{sweep.name}: {config}": corpus
            for sweep in sweeps
            for config, corpus in sweep.other_corpus.items()
        },
        baseline=f"{sweeps[0].name}: {sweeps[0].baseline}",
        notes=notes,
        rows=every[: len(rows)],
        ensembles=every[len(rows) :],
        published=[row for index, row in enumerate(published) if row not in published[:index]],
        known_corpus=sweeps[0].known_corpus if len(corpora) == 1 or whole.is_block else "",
        earlier_looks=max((sweep.earlier_looks for sweep in sweeps), key=len),
        staging=_joined_staging(sweeps),
        hidden=sum(sweep.hidden for sweep in sweeps),
        called={f"{s.name}: {config}": own for s in sweeps for config, own in s.called.items()},
        better={metric: better for sweep in sweeps for metric, better in sweep.better.items()},
        searched=any(sweep.searched for sweep in sweeps),
    )


def _joined_staging(sweeps: Sequence[SweepRows]) -> Staging | None:
    """A pair may then be tested at the stages of any sweep, or at all the seeds of one without."""
    if not (staged := {sweep.name: sweep.staging for sweep in sweeps if sweep.staging}):
        return None
    first = next(iter(staged.values()))
    fixed = (s for s in sweeps if not s.staging)
    counts = {len(runs) for sweep in fixed for runs in by_config(sweep.rows).values()} - {1}
    designs = {(*each.stages, *each.seeds) for each in staged.values()}
    return replace(
        first,
        stages=sorted(counts.union(*(each.stages for each in staged.values()))),
        stops={f"{s}: {row}": why for s, own in staged.items() for row, why in own.stops.items()},
        mixed=len(staged) < len(sweeps) or len(designs) > 1,
    )


def drop_mixed_versions(rows: list[RunRow], metrics: Iterable[str]) -> list[RunRow]:
    """A metric with several versions among the rows is n/a in all of them."""
    for metric in metrics:
        # Format 1 recorded no version, so its scores are never mixed with newer ones.
        seen = {row.metric_versions.get(metric, "") for row in rows if metric in row.test}
        terms = {version.partition(":")[0] for version in seen}
        if len(terms) < len(seen) or ("" in seen and len(seen) > 1):
            rows = [_without(row, metric) if metric in row.test else row for row in rows]
    return rows


def _without(row: RunRow, metric: str) -> RunRow:
    row = map_scores(row, lambda scores: {m: v for m, v in scores.items() if m != metric})
    return replace(row, unavailable=row.unavailable | {metric: _MIXED})


def map_scores(row: RunRow, change: Callable[[dict[str, float]], dict[str, float]]) -> RunRow:
    """Apply `change` to the run's scores on every evaluation set."""
    others = {name: change(scores) for name, scores in row.other_tests.items()}
    return replace(row, test=change(row.test), val=change(row.val), other_tests=others)
