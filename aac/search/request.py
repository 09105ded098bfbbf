"""What a search file, or a grid with `--screen`, asks for once its flags are laid over it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from aac.common.errors import InputError, suggest
from aac.common.files import digest
from aac.config.chains import own_corpus
from aac.config.fields import Value, show
from aac.config.flags import COUNT, HOURS, Flags
from aac.data.corpus import Corpus
from aac.metrics.names import EACH_EPOCH, METRICS
from aac.planning.definition import CONFIRMED, OBJECTIVE, SweepDefinition
from aac.search.definition import SearchDefinition
from aac.search.field import Screen, SearchField
from aac.search.space import Space
from aac.store.study import Dimension, SearchTrial, Study, Terms

#: Every proposal trains on this seed. It is far from those that anyone gives to `--seeds`.
SEED = 1_000_003
OBJECTIVES = tuple(f"val_{name}" for name in EACH_EPOCH)


@dataclass(frozen=True)
class SearchRequest:
    field: SearchField
    metric: str
    trials: int | None
    hours: float | None
    confirm: int

    def terms(self, size: str, corpus: Corpus) -> Terms:
        splits = [[s.audio_digest, s.caption_digest] for s in (corpus.train, corpus.val)]
        field = self.field
        return Terms(
            isinstance(field, Screen),
            field.space,
            field.fixed,
            field.cells,
            size,
            digest(splits),
            self.metric,
            SEED,
        )

    def grant(self, study: Study) -> None:
        """Give a study this budget."""
        study.most_trials = len(self.field.listed()) or self.trials
        study.most_hours, study.keep = self.hours, self.confirm


def request_of(definition: SweepDefinition | SearchDefinition, flags: Flags) -> SearchRequest:
    """All that can be refused without the corpus is refused here."""
    if SEED in flags.seeds:
        raise InputError(
            f"--seeds has {SEED}, the seed on which the search chooses its finalists. Their "
            "scores on it are optimistically biased, so confirm them on other seeds."
        )
    if isinstance(definition, SearchDefinition):
        request = _of_search(definition, flags)
    else:
        screen = Screen(definition, flags.size, flags.set)
        request = SearchRequest(screen, OBJECTIVE, None, None, flags.confirm or CONFIRMED)
    recipes = [experiment.train for experiment in request.field.probes]
    if any(recipe.merge_validation for recipe in recipes):
        raise InputError(
            "train.merge_validation=true trains on the validation split, so a search has no "
            "validation score to compare. Search with --set train.merge_validation=false, then "
            "run the winner as a grid."
        )
    if len(set(map(own_corpus, request.field.probes))) > 1:
        raise InputError(
            "Validation scores on different corpora cannot be compared, so a search must validate "
            "on one corpus. Choose it, as with --set corpus=NAME."
        )
    if len({recipe.tokens for recipe in recipes}) > 1:
        raise InputError(
            "Scores by words and by characters cannot be compared, so a search cannot choose "
            "train.tokens. Fix it, as with --set train.tokens=words."
        )
    return request


def _of_search(search: SearchDefinition, flags: Flags) -> SearchRequest:
    metric = check_objective(search.metric)
    trials = None if search.trials is None else int(COUNT.check("trials", search.trials))
    hours = None if search.hours is None else float(HOURS.check("hours", search.hours))
    if flags.trials or flags.hours:
        trials, hours = flags.trials, flags.hours
    if not trials and not hours:
        raise InputError(
            "The search has no budget. Give it trials=30 or hours=2, or add --trials or --hours."
        )
    confirm = flags.confirm or int(COUNT.check("confirm", search.confirm))
    return SearchRequest(Space(search, flags.size, flags.set), metric, trials, hours, confirm)


def check_objective(metric: object) -> str:
    if metric in OBJECTIVES:
        return str(metric)
    text = str(metric)
    bare = text.removeprefix("test_").removeprefix("val_")
    instead = f"val_{bare}" if bare in EACH_EPOCH else "val_cider_d"
    if text.startswith("test") or text in METRICS:
        raise InputError(
            f"metric={text} names a score on the test split, and tuning on it would inflate the "
            f"reported scores. Use a validation score, such as metric='{instead}'."
        )
    if bare in METRICS:
        raise InputError(
            f"metric={text} needs Java or a model of its own, so it is not computed after each "
            f"epoch, where trials are judged. Use one of {', '.join(OBJECTIVES)}; the confirmed "
            "runs get every metric."
        )
    raise InputError(f"metric={text} is not known. {suggest(text, OBJECTIVES)}")


def check_unchanged(
    study: Study, now: Terms, key_of: Callable[[SearchTrial], str], folder: Path
) -> None:
    """`key_of` gives the key that a trial's training would have today."""
    # A fixed setting counts only by its effect on the runs: a pretrained file may have moved.
    alike = not any(_differences(replace(study.terms, fixed=now.fixed), now))
    if alike and all(key_of(trial) == trial.keys["train"][0] for trial in study.trials):
        return
    changes = list(_differences(study.terms, now)) or [
        "the same settings now name other runs: a plug-in's source, a pretrained file, one of "
        "aac's defaults or aac's source has changed (--keep-results covers a harmless edit to that)"
    ]
    listing = "".join(f"\n  - {change}" for change in changes)
    raise InputError(
        f"{folder.name} has changed since its first trial, and old and new trials could not be "
        f"compared:{listing}\nUndo that to continue it. To start a new study, give it another "
        f"--name, or delete {folder}; runs that are in the store are reused."
    )


def _differences(was: Terms, now: Terms) -> Iterator[str]:
    if was.screen != now.screen:
        yield "it was a screened grid" if was.screen else "it was a search, not a screened grid"
        return
    before, after = _settings(was), _settings(now)
    moved = [key for key in before | after if before.get(key) != after.get(key)]
    for key in moved:
        yield f"{key} was {before.get(key, 'not set')}, and is now {after.get(key, 'not set')}"
    if was.cells != now.cells and not was.screen:
        yield f"exclude was {was.cells or 'empty'}, and is now {now.cells or 'empty'}"
    if was.cells != now.cells and was.screen and not moved:
        yield "the grid has other cells, or has them in another order"
    for what in ("size", "metric", "seed"):
        if getattr(was, what) != getattr(now, what):
            yield f"the {what} was {getattr(was, what)}, and is now {getattr(now, what)}"
    if was.data != now.data:
        yield "the training or validation split has other clips or captions"


def _settings(terms: Terms) -> dict[str, str]:
    fixed = {key: f"fixed at {show(value)}" for key, value in terms.fixed.items()}
    return fixed | {key: _searched(each) for key, each in terms.space.items()}


def _searched(dimension: Dimension) -> str:
    """The order of choices does not matter."""
    choices: list[Value] = sorted(dimension.choices, key=lambda v: (isinstance(v, str), v))
    return f"one of {Dimension(choices)}" if choices else f"from {dimension}"
