"""`--seed-stages`: how many seeds each configuration has earned, by the scores that are stored.

Nothing is remembered between plans. The same scores give the same decisions, so a sweep resumes.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from aac.common.errors import InputError, count, suggest
from aac.common.files import read_json
from aac.config.flags import Flags, read_stages
from aac.metrics.names import METRICS, headline
from aac.metrics.signature import comparable
from aac.planning.chains import ChainPlanner
from aac.planning.definition import SweepDefinition
from aac.planning.grid import Grid
from aac.planning.plan import Plan, distinct_score_jobs
from aac.reports.rows import heading
from aac.reports.sources.columns import metric_named
from aac.store.cancellations import cancelled_in
from aac.store.layout import SCORES
from aac.store.looks import with_looks
from aac.store.manifest import Manifest, stored_manifest
from aac.store.staging import Staging


def with_stages(flags: Flags, sweep: SweepDefinition) -> Flags:
    """The file's stages unless the flags have their own, and all the seeds that they can use."""
    stages = flags.seed_stages
    stages = read_stages("seed_stages", sweep.seed_stages or []) if stages is None else stages
    if not stages:
        if flags.stage_metric and flags.seed_stages is None:
            raise InputError(
                "--stage-metric applies only when seeds are added in stages. Add --seed-stages 3 "
                "6 9."
            )
        return flags
    if flags.ensemble is not None:
        raise InputError(
            "With seeds in stages, the rows' ensembles would differ in size. Leave --ensemble "
            "out, or use it in a sweep with another --name and no stages, which reuses the same "
            "runs."
        )
    if len(flags.seeds) > stages[-1]:
        raise InputError(
            f"--seeds names {len(flags.seeds)} seeds, and the last stage has {stages[-1]}. "
            "Name fewer, or add a stage."
        )
    following = itertools.count(max(flags.seeds) + 1)
    seeds = list(itertools.islice(itertools.chain(sorted(flags.seeds), following), stages[-1]))
    metric = flags.stage_metric or sweep.stage_metric
    return replace(flags, seed_stages=stages, seeds=seeds, stage_metric=metric)


def design_of(first: Plan, flags: Flags) -> Staging:
    """`first` is the plan of the first stage."""
    stages, manifest = flags.seed_stages or [], first.manifest
    if not any(block.configurations[1:] for block in manifest.blocks):
        raise InputError(
            "--seed-stages adds seeds where a comparison with the baseline is open, and this sweep "
            "has no comparison. Give it a second configuration, or use --seeds."
        )
    jobs = distinct_score_jobs(first.trials)
    built_in = set.intersection(*(job.computable() for job in jobs))
    offered = [*(metric for metric in METRICS if metric in built_in), *manifest.extra_metrics]
    # A sweep keeps its metric, also once SPICE has been installed.
    stored = stored_manifest(first.root, manifest.name)
    kept = stored.staging.metric if stored and stored.staging else None
    named = str(flags.stage_metric or kept or headline(offered))
    metric = named if named in offered else metric_named(named) or named
    if metric not in offered:
        lacks = (why for job in jobs if (why := job.lacking().get(metric)))
        raise InputError(
            f"The stages cannot be decided by {heading(metric)}: "
            f"{next(lacks, 'not every run has that score')}. Name another with --stage-metric. "
            f"{suggest(metric, offered)}"
        )
    return Staging(stages, flags.seeds, metric)


def earned_seeds(
    first: Manifest,
    staging: Staging,
    chains: ChainPlanner,
    grid: Grid,
    at_most: bool,
    queued: Mapping[str, int],
) -> tuple[dict[str, int], Staging]:
    """By configuration, its number of seeds; and the design with the reasons of those that stop.

    `at_most` takes every comparison that is not yet decided to the last stage. `queued` has the
    numbers of seeds that this command has planned so far.
    """
    # Other plans need not load SciPy.
    from aac.reports.stats.stages import decide, student_p, threshold
    from aac.reports.stats.t_tests import level_at

    experiments = {cell.name: cell.experiment for cell in grid.cells}

    @cache
    def scored(name: str, seeds: int) -> list[tuple[float, str]] | None:
        """Each seed's score and its signature."""
        steps = [r["score"][0].step for r in chains.runs(experiments[name], staging.seeds[:seeds])]
        if not all(step.record() for step in steps):
            return None
        found = [read_json(step.folder / SCORES) for step in steps]
        if not all(staging.metric in each["scores"]["test"] for each in found):
            return None
        return [(x["scores"]["test"][staging.metric], x["signatures"]["test"]) for x in found]

    def p_at(block: Manifest, name: str, seeds: int) -> float | None:
        if not ((own := scored(name, seeds)) and (other := scored(block.baseline, seeds))):
            return None
        signatures = itertools.combinations({signature for _, signature in own + other}, 2)
        alike = all(comparable(a, b, staging.metric) for a, b in signatures)
        if not alike or block.lost_seeds.keys() & {name, block.baseline}:
            return math.nan
        return student_p([x for x, _ in own], [x for x, _ in other], staging.metric)

    def baseline_seeds(baseline: str, name: str, reached: int) -> int:
        """The baseline begins no stage for a cancelled row that will not finish that stage."""
        before = max((n for n in staging.stages if n < reached), default=reached)
        if name not in cancelled or scored(name, reached) or queued.get(baseline, 0) >= reached:
            return reached
        runs = chains.runs(experiments[baseline], staging.seeds[:reached])[before:]
        return reached if any(run["train"][0].step.record() for run in runs) else before

    counts, stops = dict.fromkeys(experiments, staging.stages[0]), dict[str, str]()
    cancelled = cancelled_in(chains.root, first)
    for block in with_looks(chains.root, replace(first, staging=staging)).blocks:
        level = level_at(len(block.earlier_looks) + 1)
        comparisons = max(1, len(block.configurations) - 1 + block.dropped)
        bound = threshold(staging.stages, level / comparisons)
        for name in _decided_on(block):
            reached, reason = decide(partial(p_at, block, name), staging.stages, bound)
            if at_most and not reason and name not in cancelled:
                reached = staging.stages[-1]
            counts[name] = max(counts[name], reached)
            needed = baseline_seeds(block.baseline, name, reached)
            counts[block.baseline] = max(counts[block.baseline], needed)
            stops |= {name: reason} if reason else {}
    return counts, replace(staging, stops=stops)


def _decided_on(block: Manifest) -> Iterator[str]:
    """A row's own corpus decides, and not one that it is scored on through `test_on`."""
    own = (each for each in block.configurations if each.corpus in ("", block.corpus))
    return (each.name for each in own if each.name != block.baseline)


def cost_line(least: Plan, most: Plan, metric: str) -> str:
    low, high = (
        f"{count(len(plan.unfinished), 'trial')} "
        f"({count(sum(job.epochs_left() for job in plan.trainings), 'epoch')})"
        for plan in (least, most)
    )
    return (
        f"Stages: test {heading(metric)} decides. At least {low} to run, if no comparison stays "
        f"open, and at most {high}, if all do"
    )


def stage_lines(root: Path, before: Manifest, after: Manifest) -> Iterator[str]:
    """What has been decided between two plans of one sweep."""
    had = {each.name: len(each.runs) for each in before.configurations}
    stopped, stops = (each.staging.stops if each.staging else {} for each in (before, after))
    cancelled = cancelled_in(root, after)
    for each in after.configurations:
        if each.name in stops.keys() - stopped.keys():
            yield f"  {each.name} stops at {count(len(each.runs), 'seed')}: {stops[each.name]}"
        elif len(each.runs) > had[each.name] and each.name not in cancelled:
            yield f"  {each.name} goes on to {count(len(each.runs), 'seed')}"
