"""One setting's range or choices: checked, and turned into values."""

import math
import random
from collections.abc import Mapping, Sequence

from aac.common.errors import InputError
from aac.config.experiment import check, key_of, path_of, spec_of
from aac.config.fields import Value, show
from aac.planning.axes import checked_axes
from aac.search.definition import Range
from aac.store.study import Dimension

_SPREAD = 5


def checked_dimensions(space: object) -> dict[str, Dimension]:
    """By dotted path. A fixed setting is a single choice."""
    if not isinstance(space, Mapping):
        raise InputError(
            "A search's space maps settings to ranges or lists, as in "
            "space={'lr': Range(1e-4, 1e-2, log=True), 'm': [2, 3]}."
        )
    dimensions: dict[str, Dimension] = {}
    for key, given in space.items():
        path = path_of(key)
        if path in dimensions:
            raise InputError(f"The space names {key_of(path)} twice. Keep one.")
        dimensions[path] = _range(path, given) if isinstance(given, Range) else _choices(key, given)
    return dimensions


def _choices(key: str, given: object) -> Dimension:
    if isinstance(given, list | tuple | set) and any(isinstance(each, Range) for each in given):
        raise InputError(f"{key} has a Range inside a list. Give it one Range, or only values.")
    (choices,) = checked_axes({key: given}).values()
    if isinstance(given, tuple) and len(given) == 2 and not isinstance(choices[0], str | bool):
        ends = ", ".join(map(str, given))
        raise InputError(
            f"{key}=({ends}) could be a range or two choices. Write Range({ends}) or [{ends}]."
        )
    return Dimension(choices)


def _range(path: str, given: Range) -> Dimension:
    key, spec = key_of(path), spec_of(path)
    if isinstance(spec.default, str | bool):
        raise InputError(
            f"{key} takes {spec.accepts()}, so it has no Range. Give it a list of choices."
        )
    written = f"{key}: Range({given.low}, {given.high}{', log=True' * bool(given.log)})"
    numbers = isinstance(given.low, int | float) and isinstance(given.high, int | float)
    if given.log and numbers and min(given.low, given.high) <= 0:
        raise InputError(
            f"{written} reaches zero or below, which a log scale cannot include. Start it above "
            "zero, drop log=True, or give a list of choices."
        )
    try:
        low, high = (float(check(path, end)) for end in (given.low, given.high))
    except InputError as error:
        raise InputError(f"{written}: {error}") from None
    if low > high:
        raise InputError(f"{written} is reversed. Put the lower end first.")
    if low == high:
        raise InputError(f"{written} is empty. Widen it, or fix {key} at {show(low)}.")
    if given.log and low <= 0:
        raise InputError(f"{written} has a bound that is not a number. Give it numbers above zero.")
    return Dimension(low=low, high=high, log=bool(given.log), whole=isinstance(spec.default, int))


def rounded(dimension: Dimension, value: Value) -> Value:
    """Three digits, or more in a narrow range, so that a name says exactly what was trained."""
    if dimension.choices:
        return value
    if dimension.whole:
        return round(float(value))
    low, high = dimension.low, dimension.high
    digits = 3 + int(math.log10(max(1, max(abs(low), abs(high)) / (high - low))))
    return min(max(float(f"{float(value):.{digits}g}"), low), high)


def at(dimension: Dimension, share: float) -> Value:
    """The value that lies `share` of the way through a range."""
    low, high = dimension.low, dimension.high
    value = low * (high / low) ** share if dimension.log else low + (high - low) * share
    return rounded(dimension, value)


def drawn(dimension: Dimension, chance: random.Random) -> Value:
    return chance.choice(dimension.choices) if dimension.choices else at(dimension, chance.random())


def spread(dimension: Dimension) -> list[Value]:
    """Every choice, or a few evenly spaced values of a range, with its ends."""
    shares = [step / (_SPREAD - 1) for step in range(_SPREAD)]
    return dimension.choices or list(dict.fromkeys(at(dimension, share) for share in shares))


def every_value(dimension: Dimension) -> Sequence[Value] | None:
    """None for a range of real numbers."""
    if dimension.whole:
        return range(int(dimension.low), int(dimension.high) + 1)
    return dimension.choices or None
