"""Write the names of a command's corpora into its sweep file's settings."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from aac.common.errors import InputError, count
from aac.config.chains import CORPUS, INIT, TEST_ON
from aac.config.corpora import PLACE
from aac.config.experiment import Experiment, given, path_of
from aac.config.fields import Parent
from aac.config.flags import Flags
from aac.config.presets import RECIPE, with_preset
from aac.config.self_critical import OBJECTIVE
from aac.config.settings import CONETTE, SELF_CRITICAL

#: The corpora of a command without `--data`. It has the second only if a setting names that.
BUILT_IN = ("synthetic", "synthetic2")
_WITH_SETTINGS = ("base", "grid", "tiny_grid", "space", "exclude", "baseline")

_Definition = TypeVar("_Definition")


def _depends_on_corpus(path: str, given: Any) -> bool:
    """The 2024 recipe has values for each corpus, and a self-critical run has a parent."""
    several = isinstance(given, Collection) and not isinstance(given, str)
    meant = [with_preset({path: str(value)}) for value in (given if several else [given])]
    return any(s.get(RECIPE) == CONETTE or s.get(OBJECTIVE) == SELF_CRITICAL for s in meant)


def with_corpus_names(definition: _Definition, flags: Flags) -> tuple[_Definition, Flags]:
    """`#1` and `#2` become names. Where a setting needs it, a lone corpus is named in the base."""
    rename = _Renamer([each.name for each in flags.data] or list(BUILT_IN), bool(flags.data))
    parts = {name: rename(own) for name, own in vars(definition).items() if name in _WITH_SETTINGS}
    flags = replace(flags, set=rename(flags.set))
    renamed: Any = definition
    if isinstance(renamed.labels, Mapping) and renamed.labels:
        # With a renamer of their own, so that a label never changes what is trained.
        own = _Renamer(rename.names, bool(flags.data))
        renamed = replace(renamed, labels={name: own(at) for name, at in renamed.labels.items()})
    if not rename.was_needed:
        return renamed, flags
    if len(flags.data) < 2 and isinstance(base := parts["base"], Experiment):
        parts["base"] = Experiment({CORPUS: rename.names[0]} | given(base))
    return replace(renamed, **parts), flags


class _Renamer:
    """What is malformed passes through, and is refused where the grid is expanded."""

    def __init__(self, names: list[str], were_given: bool) -> None:
        self.names, self._were_given = names, were_given
        #: Whether any setting is about corpora or parents.
        self.was_needed = False

    def __call__(self, part: Any) -> Any:
        if isinstance(part, Experiment):
            return Experiment(self(given(part)))
        if isinstance(part, Mapping):
            return {key: self._value(path_of(key), value) for key, value in part.items()}
        return list(map(self, part)) if isinstance(part, list | tuple) else part

    def _value(self, path: str, value: Any) -> Any:
        if path in ("preset", RECIPE, OBJECTIVE):
            self.was_needed |= _depends_on_corpus(path, value)
        if path not in (CORPUS, TEST_ON, INIT) or isinstance(value, Mapping):
            return value
        if isinstance(value, Iterable) and not isinstance(value, str):
            ordered = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [self._value(path, each) for each in ordered]
        if isinstance(value, Parent | Experiment):
            self.was_needed = True
            return self(Experiment(value.settings) if isinstance(value, Parent) else value)
        if path == INIT or not isinstance(value, str):
            return value
        self.was_needed = True
        return PLACE.sub(lambda place: self._name(place[0]), value)

    def _name(self, place: str) -> str:
        if (number := int(place[1:])) <= len(self.names):
            return self.names[number - 1]
        there = "--data gives" if self._were_given else "without --data there are"
        raise InputError(
            f"The sweep names corpus {place}, and {there} only {len(self.names)}. "
            f"Give {count(number, 'folder')}, as in --data DIR --data DIR."
        )
