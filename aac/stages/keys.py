"""The graph of jobs behind a run, each with the key that names its step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from aac.common.files import digest
from aac.config.chains import CORPUS, TEST_ON
from aac.config.experiment import (
    Experiment,
    after_training,
    effective,
    is_neutral,
    options_of,
    plugins_of,
)
from aac.config.fields import Value
from aac.config.registry import HUB_PREFIX, STAGES, AugmentSpec, Component
from aac.data.corpus import Corpus
from aac.data.pooling import Corpora, RunData
from aac.metrics.sbert import SentenceModel
from aac.stages.base import Job
from aac.stages.sources import Sources, Weights
from aac.store.code_identity import RootCode, in_key, labels_used
from aac.store.plugin_inputs import PluginWeights, keyed_inputs
from aac.store.plugin_source import plugin_digest
from aac.store.steps import BY_SEED, Step


class RunPlanner:
    """What a stage's `plan` is given. A shared step is keyed once, however many runs read it."""

    experiment: Experiment
    sources: Sources
    data: RunData
    seed: int
    #: The training that it starts from, if that is planned too.
    parent: Any
    #: The experiment's settings, as keys hash them.
    settings: dict[str, Value]
    #: Those of them that training can see.
    training_settings: dict[str, Value]
    #: By stage, the run's jobs so far.
    jobs: dict[str, list[Any]]

    def __init__(self, root: Path, code: RootCode | None = None) -> None:
        code = code or RootCode(root)
        self.root = root
        self._identities, self._kept = code.identities, code.kept
        self._stages = {name: stage.load() for name, stage in STAGES.items()}
        self._shared: dict[str, Step] = {}
        self._code: dict[str, dict[str, str]] = {}
        self._by_groups: dict[tuple[str, ...], dict[str, Value]] = {}

    def runs(
        self,
        experiment: Experiment,
        data: RunData,
        seeds: Sequence[int],
        sources: Sources,
        parents: Sequence[Any] = (),
    ) -> list[dict[str, list[Any]]]:
        """For each seed, the jobs by stage. `parents` has the parent's training at each seed."""
        self.experiment, self.data, runs = experiment, data, []
        self.settings = keyed_settings(experiment, _after(sources, parents[0] if parents else None))
        self.training_settings = {
            path: value
            for path, value in self.settings.items()
            if not after_training(path, experiment)
        }
        self._code.clear()
        self._by_groups.clear()
        for seed, parent in zip_longest(seeds, parents):
            self.seed, self.parent, self.jobs = seed, parent, {}
            self.sources = _after(sources, parent)
            for name, stage in self._stages.items():
                self.jobs[name] = list(stage.plan(self))
            runs.append(self.jobs)
        return runs

    def ensemble(self, runs: Sequence[Mapping[str, list[Any]]]) -> dict[str, list[Any]]:
        """The jobs that decode and score, as one model, the runs that were planned last."""
        runs = sorted(runs, key=lambda run: run["train"][0].seed)
        del self._code["decode"], self._code["score"]
        by_set = zip(*(run["decode"] for run in runs), strict=True)
        self.jobs = {"decode": [self._stages["decode"].ensemble(self, each) for each in by_set]}
        return self.jobs | {"score": list(self._stages["score"].plan(self))}

    def settings_of(self, *groups: str) -> dict[str, Value]:
        if groups not in self._by_groups:
            starts = tuple(f"{group}." for group in groups)
            own = {path: value for path, value in self.settings.items() if path.startswith(starts)}
            self._by_groups[groups] = own
        return dict(self._by_groups[groups])

    def step(
        self,
        stage: str,
        reads: Sequence[Job] = (),
        uses: Iterable[Component] = (),
        /,
        **inputs: Any,
    ) -> Step:
        """The step whose key hashes `inputs` and the code behind it.

        That is the code of the stage, of the components that it `uses`, and of all that it `reads`.
        """
        spec = STAGES[stage]
        if stage not in self._code:  # the same for all of an experiment's steps in this stage
            uses, settings = list(uses), dict(inputs.get("settings", {}))
            settings |= {f"{each.kind} plug-in": True for each in uses if each.cls}
            settings |= {f"{each.kind} component": True for each in uses}
            labels = labels_used(
                (c.label for c in (spec, *uses) if not vars(c).get("cls")), settings
            )
            code = {label: identity for job in reads for label, identity in job.step.code.items()}
            self._code[stage] = code | {label: self._identities[label] for label in labels}
        code = self._code[stage]
        inputs = {"version": spec.version, **inputs} | (
            {"code": own} if (own := in_key(code)) else {}
        )
        if spec.shared and (name := repr((stage, inputs, code))) in self._shared:
            return self._shared[name]
        home = next((job.step for job in reads if job.step.stage == spec.inside), self.root)
        kept = {label: edit for label, edit in self._kept.items() if label in code}
        step = Step.keyed(stage, home, inputs, code, kept)
        return self._shared.setdefault(name, step) if spec.shared else step


def _after(sources: Sources, parent: Any) -> Sources:
    """A planned parent has no weights yet, so identify them by its seed-independent inputs."""
    if parent is None:
        return sources
    recipe = {name: value for name, value in parent.step.inputs.items() if name not in BY_SEED}
    init = Weights(parent.step.folder, digest(recipe))
    return replace(sources, init=init, inherited=parent.lineage)


def run_jobs(
    root: Path, corpus: Corpus, experiment: Experiment, seed: int, sources: Sources | None = None
) -> Any:
    """The job that scores one run on the corpus's own test split. It leads to all that it needs."""
    data = Corpora({corpus.name: corpus}).run_data([corpus.name], experiment.train.merge_validation)
    return RunPlanner(root).runs(experiment, data, [seed], sources or Sources())[0]["score"][0]


def keyed_settings(experiment: Experiment, sources: Sources) -> dict[str, Value]:
    """The settings as keys hash them: files by their content, and plug-ins with their source.

    No key has a corpus's name, since each has the content of the splits that it reads.
    """
    settings = {
        path: value
        for path, value in effective(experiment).items()
        if not is_neutral(experiment, path) and path not in (CORPUS, TEST_ON)
    }
    files: dict[str, Weights | PluginWeights | None]
    files = {"decoder.weights": sources.decoder, "train.init": sources.init}
    files |= {f"{name}.weights": file for name, file in sources.plugins.items()}
    if not experiment.encoder.name.startswith(HUB_PREFIX):
        files["encoder.weights"] = sources.encoder
    elif not (wrappers := plugins_of(experiment, "encoder")):
        files["encoder.name"] = sources.encoder
    elif sources.encoder:
        settings[f"{wrappers[0].name}.base"] = f"{HUB_PREFIX}sha256:{sources.encoder.sha256}"
    settings |= {path: f"sha256:{file.sha256}" for path, file in files.items() if file}
    if sources.decoder and sources.decoder.name:
        settings["decoder.name"] = f"{HUB_PREFIX}sha256:{sources.decoder.sha256}"
    if isinstance(sources.sbert, SentenceModel):
        settings["score.sbert_model"] = f"sha256:{sources.sbert.sha256}"
    for own in plugins_of(experiment):
        settings[f"{own.name}.(source)"] = plugin_digest(own.cls)
        if isinstance(own, AugmentSpec):  # a variable may give it, which the source does not show
            settings[f"{own.name}.(on)"] = own.on
        settings |= keyed_inputs(own, options_of(experiment, own))
    return settings
