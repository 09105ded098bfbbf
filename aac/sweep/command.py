"""A sweep file as a command: check, plan, run, report."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from aac.config.meter import Meter
from aac.data import synthetic
from aac.data.clotho import SYNTHETIC_MARK
from aac.data.corpus import Corpus
from aac.data.loading import read_corpus
from aac.reports.analysis import Options
from aac.reports.publish import prepare_report, publish_report
from aac.reports.rows import read_rows
from aac.reports.sources.clips import clips_key, keep_clips
from aac.reports.sources.public_corpora import known_corpus
from aac.reports.sources.published import for_corpus, quoted_rows
from aac.store.drivers import driving
from aac.store.layout import report_folder, runs_folder
from aac.store.root import check_lasting, check_root, prepare_root
from aac.sweep import announce, forecast
from aac.sweep.best_run import caption_hint
from aac.sweep.checks import check_corpus, check_weights_load
from aac.sweep.cluster import Cluster
from aac.sweep.definition import Sweep
from aac.sweep.execution import Execution
from aac.sweep.flags import Flags, folder_name, parse_flags
from aac.sweep.grid import expand
from aac.sweep.isolation import restore_home
from aac.sweep.plan import Plan, make_plan
from aac.sweep.resources import choose_runtime, trials_at_once
from aac.sweep.sources import SourceFinder
from aac.tracking.follower import attach_report


def run_command(sweep: Sweep, argv: Sequence[str] | None) -> int:
    restore_home()
    flags = parse_flags(argv)
    check_lasting(flags.root)
    check_root(flags.root)
    with Cluster() as cluster:
        plan, corpus = _plan(sweep, flags, cluster)
        nodes = cluster.nodes()
        runtime = choose_runtime(nodes, flags.cpus_per_trial, flags.gpus_per_trial)
        runtime = replace(
            runtime, most_at_once=flags.max_concurrent, keep_checkpoint=flags.keep_checkpoint
        )
        at_once = trials_at_once(nodes, runtime)
        lines = announce.heading(plan, corpus, flags.data, nodes, runtime) + announce.warnings(plan)
        lines += announce.listing(plan) if flags.dry_run else []
        lines += forecast.disk_lines(plan, runtime, at_once, always=flags.dry_run)
        lines += forecast.time_lines(plan, runtime, at_once) if flags.dry_run else []
        print(*lines, announce.tally(plan), sep="\n")
        if flags.dry_run:
            return 0
        check_weights_load(plan.trainings)
        prepare_root(flags.root)
        if flags.data is None:
            synthetic.write_synthetic(_synthetic_folder(flags.root))
            plan, corpus = _plan(sweep, flags, cluster)
        keep_clips(flags.root, corpus.test)
        plan.manifest.save(flags.root)
        execution = Execution(plan, runtime, at_once)
        with driving(flags.root, plan.manifest.name, at_once):
            execution.run(cluster)

    try:
        _report(plan)
    finally:  # a disk that was too full for the trials may be so for the report
        if lines := announce.failures(plan, execution.failures, execution.stopped):
            print("", *lines, sep="\n", file=sys.stderr)
    return 1 if lines else 0


def _report(plan: Plan) -> None:
    print()
    document = prepare_report(read_rows(plan.root, plan.manifest), Options())
    publish_report(document, report_folder(plan.root, plan.manifest.name))
    attach_report(plan.root, plan.manifest, warn=print)
    for line in caption_hint(plan) + announce.stale_warning(plan):
        print(line)


def _plan(sweep: Sweep, flags: Flags, lifetime: ExitStack) -> tuple[Plan, Corpus]:
    grid = expand(sweep, flags.size, flags.overrides)
    data = flags.data or _synthetic_to_plan_with(flags.root, lifetime)
    corpus = read_corpus(data, flags.skip_bad, Meter("Checking sound"))
    notes = check_corpus(corpus, [cell.experiment for cell in grid.cells])
    find = SourceFinder()
    sources = {cell.name: find(cell.experiment) for cell in grid.cells}
    name = flags.name or folder_name(f"{Path(sys.argv[0]).stem}-{corpus.name}-{flags.size}")
    plan = make_plan(
        name, flags.root, corpus, flags.size, grid, flags.seeds, sources, flags.redo, notes
    )
    return _for_the_report(plan, sweep, corpus), corpus


def _for_the_report(plan: Plan, sweep: Sweep, corpus: Corpus) -> Plan:
    known, offered = known_corpus(corpus), quoted_rows(sweep.published)
    published, notes = for_corpus(offered, known), plan.manifest.notes
    if offered and not published:
        theirs = " or ".join(dict.fromkeys(row.corpus for row in offered))
        notes = [*notes, f"Published rows are left out: the test clips are not those of {theirs}."]
    clips = clips_key(corpus.test)
    manifest = replace(
        plan.manifest, published=published, known_corpus=known, clips=clips, notes=notes
    )
    return replace(plan, manifest=manifest)


def _synthetic_folder(root: Path) -> Path:
    return runs_folder(root) / "corpora" / f"synthetic-{synthetic.VERSION}"


def _synthetic_to_plan_with(root: Path, lifetime: ExitStack) -> Path:
    """The root's copy, or a passing one: a dry run or a refusal leaves the root as it was."""
    folder = _synthetic_folder(root)
    if not (folder / SYNTHETIC_MARK).exists():
        folder = Path(lifetime.enter_context(tempfile.TemporaryDirectory())) / folder.name
        synthetic.write_synthetic(folder)
    return folder
