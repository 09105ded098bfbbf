"""Searches whose trainings are made up: real keys and run folders, and no model or Ray."""

import math
from collections import Counter, deque

from aac import Experiment, Range, Search
from aac.common.files import write_json
from aac.config.flags import parse_flags
from aac.execution.work import Failure
from aac.planning.sources import SourceFinder
from aac.search.request import SEED, request_of
from aac.search.searcher import Searcher
from aac.stages.keys import run_jobs
from aac.store.layout import HISTORY, PAUSE
from aac.store.results import read_history
from aac.store.study import Study, load_study

NAME = "study"
#: Its rungs are after 1, 3 and 9 epochs.
NINE_EPOCHS = Experiment({"train.warmup_epochs": 1}, epochs=9)
#: A number that does not change the pace, so that its values compete at every rung.
NORM = "train.gradient_norm"
RATES = Range(1e-5, 1e-1, log=True)


def search_of(space=None, **more):
    return Search(**{"base": NINE_EPOCHS, "space": space or {NORM: RATES}, "trials": 9} | more)


def hill(experiment, epoch):
    """It rises with the epochs, and is highest where the learning rate and the norm are 0.001."""
    train = experiment.train
    values = [train.lr] + [train.gradient_norm] * (train.gradient_norm != 2)
    return math.exp(-sum((math.log10(each) + 3) ** 2 for each in values)) * epoch / (epoch + 1)


class Killed(BaseException):
    pass


class Bench:
    """Each `run` is one start of the command. `score(experiment, epoch)` may raise."""

    def __init__(self, root, corpus, score=hill):
        self.root, self.corpus, self.score = root, corpus, score
        #: How often each epoch of each run was trained, by key and epoch.
        self.trained = Counter()
        #: Called at each point where a kill could come.
        self.moment = lambda: None
        self.on_save, self.on_change = lambda study: None, lambda study, trial: None
        self._asked = self.loss = None

    def run(self, definition, *argv, at_once=1):
        flags = parse_flags(list(map(str, argv)), searches=isinstance(definition, Search))
        if self._asked != (definition, argv):  # checking a space takes longer than a start here
            self._asked, self._request = (definition, argv), request_of(definition, flags)
        request = self._request
        self.study = load_study(self.root, NAME) or Study(request.terms(flags.size, self.corpus))
        request.grant(self.study)
        # An epoch takes a minute.
        searcher = Searcher(
            self.study, request.field, self.job, self.root, lambda: 60.0 * self.epochs
        )
        searcher.callback, searcher.at_once = self, lambda: at_once
        running = deque()
        while True:
            running.extend(iter(searcher.more, None))
            if not running:
                break
            work = running.popleft()
            searcher.ended(work, self.train(work, searcher))
        searcher.finish()
        return load_study(self.root, NAME)

    @property
    def epochs(self):
        return self.trained.total()

    def job(self, experiment):
        sources = SourceFinder()(experiment)
        return run_jobs(self.root, self.corpus, experiment, SEED, sources).decoding.training

    def train(self, work, searcher):
        step, experiment = work.job.step, work.job.experiment
        checkpoint = step.work / "checkpoint.safetensors"
        history = read_history(step, work=True) if checkpoint.exists() else []
        for epoch in range(len(history) + 1, work.until + 1):
            try:
                score = self.score(experiment, epoch)
            except (FloatingPointError, OSError) as error:
                return Failure.of(step, f"{type(error).__name__}: {error}")
            history.append({"epoch": epoch, "val_cider_d": score, "seconds": 60.0})
            history[-1] |= {"val_loss": self.loss(experiment)} if self.loss else {}
            write_json(step.work / HISTORY, history)
            checkpoint.touch()
            self.trained[step.key, epoch] += 1
            self.moment()
            searcher.epoch_ended(work, history[-1])
        if len(history) < experiment.train.epochs:
            write_json(step.work / PAUSE, {})
        else:
            with step.claim() as claim:
                write_json(claim.draft / HISTORY, history)
                claim.publish([HISTORY], [], 0.0)
        return None

    def save(self):
        self.moment()
        self.study.save(self.root, NAME)
        self.on_save(self.study)
        self.moment()

    def save_change(self, trial):
        self.moment()
        self.study.save_change(self.root, NAME, trial)
        self.on_change(self.study, trial)
        self.moment()

    def trial_moved(self, trial, reused):
        pass

    def epoch_ended(self, trial):
        pass

    def say(self, line):
        pass


def decisions(study):
    trials = [(t.number, t.settings, t.scores, study.state(t)) for t in study.trials]
    return trials, [(s.trial, s.reached, s.epochs) for s in study.stints], study.finalists
