"""A search from its flags to its confirmed runs: check, search, confirm."""

import shlex
import socket
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import partial

from aac.common.errors import InputError, and_list
from aac.config.experiment import Experiment
from aac.config.flags import Flags
from aac.execution.backend import ExecutionBackend, Needs
from aac.execution.ray.cluster import wind_down_on_sigterm
from aac.execution.runner import recompute_plugin_metrics, run_plan
from aac.execution.scheduler import Scheduler
from aac.execution.stalls import StallMonitor
from aac.planning import announce as sweep_lines
from aac.planning.cancelled import without_cancelled
from aac.planning.checks import check_weights_load
from aac.planning.data_checks import check_data
from aac.planning.definition import SweepDefinition
from aac.planning.forcing import Forcing
from aac.planning.forecast import disk_lines, gpu_memory_lines, gpu_needs
from aac.planning.parents import check_parent
from aac.planning.plan import Plan
from aac.planning.planner import Planner
from aac.planning.resources import runtime_for, trials_at_once
from aac.reports.layout.search import summary
from aac.search import announce
from aac.search.definition import SearchDefinition
from aac.search.request import SEED, check_unchanged, request_of
from aac.search.searcher import Searcher
from aac.stages.criterion import check_criteria
from aac.stages.train import TrainJob
from aac.store.drivers import driving
from aac.store.lease import SILENCE, Held, Lease, owner_of
from aac.store.study import Study, journal_file, load_study, study_file
from aac.tracking.health import uri_warnings


def run_search(
    definition: SweepDefinition | SearchDefinition, flags: Flags, backend: ExecutionBackend
) -> tuple[Plan, list[str]] | None:
    """The confirmation's plan, and lines on what went wrong. None after a dry run."""
    command = _Command(definition, flags, backend)
    command.announce()
    return None if flags.dry_run else command.run()


class _Command:
    def __init__(
        self,
        definition: SweepDefinition | SearchDefinition,
        flags: Flags,
        backend: ExecutionBackend,
    ) -> None:
        self._flags, self._backend = flags, backend
        self._request = request = request_of(definition, flags)
        baseline = [cell.experiment for cell in request.field.confirmation([]).cells]
        experiments = [*request.field.probes, *baseline]
        self._planner = planner = Planner(
            flags, experiments, definition.published, backend, definition.labels
        )
        self._folder = study_file(flags.root, planner.name).parent
        self._notes = check_data(planner.chains, request.field.probes)
        self._code_notes = planner.apply_code_flags()
        self._probes = list(map(self._job, request.field.probes))
        for job in self._probes:
            check_parent(planner.chains.data(job.experiment).corpus, job)
        check_criteria(self._probes)
        check_weights_load(self._probes, planner.test_seconds)
        self._nodes = backend.nodes()
        self._runtime = runtime_for(flags, self._nodes)
        self._at_once = trials_at_once(self._nodes, self._runtime)

    def announce(self) -> None:
        flags, field, study = self._flags, self._request.field, self._study()
        plan = without_cancelled(Forcing(self._plan(study), flags.force).preview())
        lines = sweep_lines.heading(plan, self._planner.corpora, self._nodes, self._runtime)
        lines += announce.heading(study, plan, field)
        notes = dict.fromkeys([*field.notes, *self._notes, *plan.manifest.notes])
        noted = replace(plan, manifest=replace(plan.manifest, notes=list(notes)))
        rehearsal = self._searcher(deepcopy(study))
        searching = rehearsal.has_work()
        lines += sweep_lines.warnings(noted) + self._code_notes + uri_warnings(flags.root)
        if searching:
            if study.trials:
                lines.append(summary(study))
            lines += announce.forecast(study, field, self._probes[0], always=flags.dry_run)
            if flags.dry_run:
                lines += gpu_memory_lines(self._probes, gpu_needs(self._probes))
        elif flags.dry_run:
            lines += [summary(study), *sweep_lines.listing(plan)]
        lines += disk_lines(plan, self._runtime, self._at_once, always=False)
        print(*lines, announce.tally(rehearsal.study, plan, searching), sep="\n")

    def run(self) -> tuple[Plan, list[str]]:
        root, name = self._flags.root, self._planner.name
        self._planner.settle()
        lease = self._lease()
        self._backend.enter_context(driving(root, name, self._at_once))
        study = self._study()  # again: another process may have had it until now
        earlier = list(study.finalists)
        stopped = self._search(study, lease)
        troubles = announce.failures(study, root, stopped)
        plan = self._saved_plan(study)
        print(summary(study))
        print("To explore it:", shlex.join(["optuna-dashboard", str(journal_file(root, name))]))
        if stopped or not study.finalists:
            return plan, troubles
        if gone := [str(number) for number in earlier if number not in study.finalists]:
            print(f"note: no longer finalists, and so not in the tables: trial {', '.join(gone)}.")
        if Forcing(plan, self._flags.force).apply():
            plan = self._saved_plan(study)
        plan = without_cancelled(plan)
        recompute_plugin_metrics(plan, print)
        rows = and_list([*(study.trials[n].label for n in study.finalists), "the baseline"])
        print(f"\nConfirming {rows}. {sweep_lines.tally(plan)}")
        check_criteria(plan.trainings)
        check_weights_load(plan.trainings, self._planner.test_seconds)
        plan_again = partial(self._saved_plan, study)
        execution = run_plan(plan, plan_again, self._runtime, self._at_once, self._backend)
        return plan, troubles + sweep_lines.failures(plan, execution.failures, execution.stopped)

    def _search(self, study: Study, lease: Lease) -> str | None:
        """Returns why it stopped before its budget was spent, if it did."""
        from aac.search.recorder import Recorder  # loads Optuna, which grids never need

        root, manifest = self._flags.root, self._saved_plan(study).manifest
        wind_down_on_sigterm()
        recorder = Recorder(study, root, manifest, lease, self._at_once, self._backend.in_process)
        with closing(recorder):
            searcher = self._searcher(study)
            searcher.callback = recorder
            scheduler = Scheduler(searcher)
            if study.ranking:  # or the retries of its failures would pass for the first trials
                scheduler.breaker.succeeded()
            if first := searcher.more():
                scheduler.add(first)
                self._carry_out(searcher, scheduler)
            if not scheduler.stopped:
                searcher.finish()
            if searcher.exhausted:
                print(f"note: the space holds no more than these {len(study.trials)} settings.")
        return scheduler.stopped

    def _carry_out(self, searcher: Searcher, scheduler: Scheduler) -> None:
        root, callback = self._flags.root, searcher.callback
        self._backend.prepare(Needs(self._runtime, root, self._probes), print)
        searcher.at_once = self._backend.limit
        with StallMonitor(root, self._planner.name, callback.say, callback.show) as stalls:
            self._backend.carry_out(scheduler, stalls)

    def _lease(self) -> Lease:
        """Held until the command ends. An owner on another machine may have just been killed."""
        owner, patience = owner_of(self._folder), 0.0
        if owner and owner.host != socket.gethostname():
            print(f"Waiting to see whether {owner} is still running this search")
            patience = 1.25 * SILENCE
        try:
            return self._backend.enter_context(Lease(self._folder, patience))
        except Held:
            raise InputError(
                f"{self._planner.name} is being run by {owner or owner_of(self._folder)}. Only "
                "one process can run a search at a time. Wait for it, or use another --name."
            ) from None

    def _study(self) -> Study:
        request, field = self._request, self._request.field
        terms = request.terms(self._flags.size, self._planner.named_after.corpora[0])
        study = load_study(self._flags.root, self._planner.name)
        if study is None or not study.trials:
            study = Study(terms)
        check_unchanged(
            study, terms, lambda t: self._job(field.experiment(t)).step.key, self._folder
        )
        study.terms = replace(study.terms, fixed=terms.fixed)
        request.grant(study)
        return study

    def _searcher(self, study: Study) -> Searcher:
        return Searcher(study, self._request.field, self._job, self._flags.root)

    def _job(self, experiment: Experiment) -> TrainJob:
        return self._planner.training(experiment, SEED)

    def _plan(self, study: Study) -> Plan:
        finalists = [study.trials[number] for number in study.finalists]
        plan = self._planner.plan(self._request.field.confirmation(finalists))
        return replace(plan, manifest=replace(plan.manifest, searched=True, study=study))

    def _saved_plan(self, study: Study) -> Plan:
        plan = self._plan(study)
        notes = [*announce.table_notes(study, plan), *plan.manifest.notes]
        plan = replace(plan, manifest=replace(plan.manifest, notes=notes))
        study.save(plan.root, plan.manifest.name)
        plan.manifest.save(plan.root)
        return plan
