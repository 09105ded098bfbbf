"""A sweep file as a command: check, plan, run, report."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from aac.cli.report_cache import ReportCache
from aac.common.debugging import script_as_main
from aac.common.errors import InputError
from aac.common.process_state import collect_garbage_rarely
from aac.common.source import importing_from, snapshot
from aac.config.flags import Flags, parse_flags
from aac.config.settings import NONE
from aac.execution.backend import ExecutionBackend
from aac.execution.local.backend import LocalBackend
from aac.execution.ray.backend import RayBackend
from aac.execution.ray.isolation import restore_home
from aac.execution.runner import recompute_plugin_metrics, run_plan
from aac.planning import announce, forecast
from aac.planning.announce import caption_hint
from aac.planning.cancelled import without_cancelled
from aac.planning.checks import check_weights_load
from aac.planning.corpus_names import with_corpus_names
from aac.planning.definition import SweepDefinition
from aac.planning.ensembles import of_ensembles
from aac.planning.forcing import Forcing
from aac.planning.grid import Grid, expand
from aac.planning.plan import Plan
from aac.planning.planner import Planner
from aac.planning.resources import runtime_for, trials_at_once
from aac.planning.seed_stages import cost_line, with_stages
from aac.search.definition import SearchDefinition
from aac.stages.criterion import check_criteria
from aac.store.drivers import driving
from aac.store.layout import check_lasting, check_root, plan_label, report_folder
from aac.store.looks import record_look
from aac.store.manifest import stored_manifest
from aac.store.upgrade import upgrade_root
from aac.tracking.follower import attach_report
from aac.tracking.health import uri_warnings


class SweepEnding(NamedTuple):
    plan: Plan
    #: Lines on what went wrong.
    troubles: list[str]
    #: Whether MLflow is known to have every run.
    mirrored: bool = False
    #: If the report's files and MLflow are as they would be written: the link to MLflow's page.
    unchanged: str | None = None


def run_command(definition: SweepDefinition | SearchDefinition, argv: Sequence[str] | None) -> int:
    restore_home()
    flags = parse_flags(argv, searches=isinstance(definition, SearchDefinition))
    ending = run_sweep(definition, flags)
    return 1 if ending and ending.troubles else 0


def run_sweep(definition: SweepDefinition | SearchDefinition, flags: Flags) -> SweepEnding | None:
    """None after a dry run."""
    with importing_from(snapshot()), script_as_main():
        return _run(definition, flags)


def _run(definition: SweepDefinition | SearchDefinition, flags: Flags) -> SweepEnding | None:
    collect_garbage_rarely()
    check_lasting(flags.root)
    check_root(flags.root)
    if not flags.dry_run:
        upgrade_root(flags.root)
    definition, flags = with_corpus_names(definition, flags)
    with LocalBackend() if flags.local else RayBackend() as backend:
        if isinstance(definition, SearchDefinition) or flags.screen:
            from aac.search.command import run_search

            searched = run_search(definition, flags, backend)
            ending = searched and SweepEnding(*searched)
        else:
            ending = _run_grid(definition, flags, backend)
    if ending is None:
        return None
    troubles = ending.troubles
    try:
        _report(ending)
    except InputError as error:
        if not troubles:
            raise
        troubles.append(str(error))  # a disk too full for the trials may be so for the report
    finally:
        if troubles:
            print("", *troubles, sep="\n", file=sys.stderr)
    return ending


def _run_grid(
    sweep: SweepDefinition, flags: Flags, backend: ExecutionBackend
) -> SweepEnding | None:
    """None after a dry run."""
    flags = with_stages(flags, sweep)
    grid = expand(sweep, flags.size, flags.set, [each.name for each in flags.data])
    experiments = [cell.experiment for cell in grid.cells]
    planner = Planner(flags, experiments, sweep.published, backend, sweep.labels)
    notes = planner.apply_code_flags()
    if NONE in flags.force and not flags.dry_run:  # first, so that the plan is announced as it is
        Forcing(planner.plan(grid), [NONE]).apply()
    forcing = Forcing(planner.plan(grid), flags.force)
    plan, nodes = without_cancelled(forcing.preview()), backend.nodes()
    check_criteria(plan.trainings)
    check_weights_load(plan.trainings, planner.test_seconds)
    runtime = runtime_for(flags, nodes)
    at_once = trials_at_once(nodes, runtime)
    lines = announce.heading(plan, planner.corpora, nodes, runtime)
    lines += announce.warnings(plan) + notes + uri_warnings(flags.root)
    lines += announce.listing(plan) if flags.dry_run else []
    if staging := plan.manifest.staging:
        most = without_cancelled(Forcing(planner.plan(grid, at_most=True), flags.force).preview())
        lines += forecast.disk_lines(most, runtime, at_once, always=flags.dry_run)
        lines += [cost_line(plan, most, staging.metric)] if most.unfinished else []
        bounds = {"Time at least": plan, "Time at most": most}
    else:
        lines += forecast.disk_lines(plan, runtime, at_once, always=flags.dry_run)
        bounds = {"Time": plan}
    times = (forecast.time_lines(each, runtime, at_once, label) for label, each in bounds.items())
    lines += dict.fromkeys(line for own in times for line in own) if flags.dry_run else []
    print(*lines, announce.tally(plan), sep="\n")
    if flags.dry_run:
        return None
    planner.settle()
    if forcing.apply() or not flags.data:
        plan = without_cancelled(planner.plan(grid))
    plan.manifest.save(flags.root)
    recompute_plugin_metrics(plan, print)
    if staging and staging.metric in plan.manifest.extra_metrics:  # it may decide otherwise now
        plan = without_cancelled(planner.plan(grid))
        plan.manifest.save(flags.root)
    finished = not plan.unfinished and not any(each.pending for each in plan.ensembles)
    if finished and (link := ReportCache(plan).link()):
        return SweepEnding(plan, [], unchanged=link)
    with driving(flags.root, plan.manifest.name, at_once):
        execution = run_plan(plan, lambda: planner.plan(grid), runtime, at_once, backend)
        plan, failures = execution.plan, execution.failures
        if plan.ensembles and not execution.stopped:
            ensembles = partial(_ensembles, planner, grid)
            execution = run_plan(ensembles(), ensembles, runtime, at_once, backend)
            failures += execution.failures
    troubles = announce.failures(plan, failures, execution.stopped)
    return SweepEnding(plan, troubles, mirrored=execution.mirrored)


def _ensembles(planner: Planner, grid: Grid) -> Plan:
    return of_ensembles(planner.plan(grid))


def _report(ending: SweepEnding) -> None:
    # A dry run need not load SciPy.
    from aac.reports.analysis import Options
    from aac.reports.publish import prepare_report, publish_report
    from aac.reports.sources.runs import read_blocks
    from aac.reports.tables import update_paper

    print()
    plan = ending.plan
    receipt = ReportCache(plan) if ending.mirrored and not ending.troubles else None
    # Another command may have given the sweep a new plan while this one ran.
    displaced = stored_manifest(plan.root, plan_label(plan.manifest.name, plan.manifest.plan))
    manifest = displaced or plan.manifest
    report = prepare_report(read_blocks(plan.root, manifest), Options())
    record_look(plan.root, [manifest])
    folder = report_folder(plan.root, manifest.label)
    publish_report(report, folder, not ending.unchanged, keeps_earlier=True)
    if not (ending.unchanged or update_paper(plan.root, manifest.label)):
        receipt = None  # so that the next command tries again
    link = None if ending.unchanged or displaced else attach_report(plan.root, manifest, print)
    if receipt and link:
        receipt.leave(link)
    for line in [*filter(None, [link or ending.unchanged]), *caption_hint(plan)]:
        print(line)
