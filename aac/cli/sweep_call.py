"""`sweep.run()`: a sweep's command as a function of a user's program."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields
from os import PathLike
from typing import Any

import pandas as pd

from aac.cli.sweep import run_sweep
from aac.common.errors import InputError, as_value_errors, suggest
from aac.common.process_state import line_buffered_output
from aac.config.experiment import SHORT_KEYS, SPECS
from aac.config.flags import Flags, checked_flags
from aac.execution.ray.isolation import restore_home
from aac.inference.random_state import callers_generators
from aac.planning.definition import SweepDefinition
from aac.reports.data_frames import no_results, plan_results
from aac.search.definition import SearchDefinition

_OPTIONS = {each.name: each.metadata["argparse"] for each in fields(Flags) if each.metadata}
_INTERRUPTED = (
    "\nInterrupted. The same call continues from here, and aac.results() returns the finished runs."
)


def run_from_python(
    definition: SweepDefinition | SearchDefinition, origin: str, keywords: Mapping[str, Any]
) -> pd.DataFrame:
    """`origin` stands for the sweep file in the default name."""
    typed = {name: _as_typed(name, value) for name, value in keywords.items()}
    try:
        with as_value_errors(), line_buffered_output(), callers_generators():
            restore_home()
            flags = checked_flags(typed, isinstance(definition, SearchDefinition), origin)
            ending = run_sweep(definition, flags)
    except KeyboardInterrupt:
        print(_INTERRUPTED, file=sys.stderr)
        raise KeyboardInterrupt from None
    if ending is None:
        return no_results()
    return plan_results(ending.plan.root, ending.plan.manifest, ending.troubles)


def _as_typed(name: str, value: Any) -> Any:
    """A keyword's value in the form in which argparse would give the flag's."""
    if name not in _OPTIONS:
        is_setting = name.rstrip("_") in (*SHORT_KEYS, *SPECS)
        hint = f"It is a setting: write set={{'{name}': {value!r}}}." if is_setting else ""
        raise InputError(f"run() has no flag '{name}'. {hint or suggest(name, _OPTIONS)}")
    options = _OPTIONS[name]
    if value is None or options.get("action") == "store_const":
        return value
    if (name == "data" and isinstance(value, Mapping)) or (
        name == "ensemble" and isinstance(value, bool)
    ):
        return value
    if name == "set" and isinstance(value, Mapping):
        return _settings(value)
    if options.get("action") == "append" or "nargs" in options:
        return _listed(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(f"run() takes one value for {name}, and was given {value!r}.")
    return value.__fspath__() if isinstance(value, PathLike) else str(value)


def _settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _settings(value) if isinstance(value, Mapping) else _listed(value)
        for key, value in given.items()
    }


def _listed(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
