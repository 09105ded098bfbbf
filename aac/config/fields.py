"""What one setting accepts, and how a typed or written value becomes a checked one."""

import math
import numbers
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aac.common.errors import InputError, suggest

Value = str | int | float | bool
Condition = Callable[[Mapping[str, Any]], bool]

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


class Parent(str):
    """`train.init` as the settings in which a parent differs. Tables and plans get its text."""

    #: By dotted path, each with the key under which it is shown.
    settings: dict[str, Value]
    _keys: dict[str, str]

    @classmethod
    def of(cls, settings: Mapping[str, Value], key_of: Callable[[str], str]) -> "Parent":
        keys = {path: key_of(path) for path in sorted(settings)}
        parent = cls(_described(settings, keys) or "the same settings")
        parent.settings, parent._keys = dict(settings), keys
        return parent

    def described(self, without: Collection[str]) -> str:
        return _described(self.settings, {p: k for p, k in self._keys.items() if p not in without})


def _described(settings: Mapping[str, Value], keys: Mapping[str, str]) -> str:
    values = {key: settings[path] for path, key in keys.items()}
    return ", ".join(
        f"{key}=({value})" if isinstance(value, Parent) else f"{key}={show(value)}"
        for key, value in values.items()
    )


@dataclass(frozen=True)
class Spec:
    """A setting's `paper` value, which also gives its type, and its limits."""

    default: Value
    help: str
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    #: Whether the setting has any effect, given all the others. Without effect it is in no key.
    when: Condition | None = None
    #: At this value the setting is in no key, so work stored before it existed stays found.
    neutral: Value | None = None
    #: For a number: the short key of the setting whose value it has by default. It takes that key
    #: as a value too, and is neutral wherever the two are equal.
    follows: str = ""

    def check(self, key: str, value: object) -> Value:
        """`value` in this setting's type, so that `1`, `1.0` and `"1"` name the same run."""
        if isinstance(self.default, bool):
            if str(value).lower() not in _TRUTH:
                raise InputError(f"{key}={value} is not a boolean. Use true or false.")
            return _TRUTH[str(value).lower()]
        if isinstance(self.default, str):
            return self._text(key, value)
        if self.follows and value == self.follows:
            return self.follows
        return self._number(key, value)

    def _text(self, key: str, value: object) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if self.choices and text not in self.choices:
            raise InputError(f"{key}={value} is not known. {suggest(str(value), self.choices)}")
        if not isinstance(text, str) or not text:
            raise InputError(f"{key}={value!r} is not text. Try {key}={self.default}.")
        return text

    def _number(self, key: str, value: object) -> int | float:
        number = math.nan
        if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
            with suppress(ValueError):
                number = float(value) + 0.0  # adding zero turns -0.0 into 0.0
        if not math.isfinite(number):
            raise InputError(f"{key}={value} is not a number. Try {key}={show(self.default)}.")
        whole = isinstance(self.default, int)
        valid = float(round(number)) if whole else number
        valid = valid if self.low is None else max(valid, self.low)
        valid = valid if self.high is None else min(valid, self.high)
        if valid != number:
            raise InputError(
                f"{key}={value} is not possible: it takes {self.accepts()}. "
                f"The nearest valid choice is {key}={show(valid)}."
            )
        return int(number) if whole else number

    def accepts(self) -> str:
        """The valid values, in words."""
        if self.choices:
            return ", ".join(self.choices)
        if isinstance(self.default, bool | str):
            return "true or false" if isinstance(self.default, bool) else "text"
        kind = "a whole number" if isinstance(self.default, int) else "a number"
        kind += "" if self.low is None else f" from {show(self.low)}"
        kind += "" if self.high is None else f" to {show(self.high)}"
        return f"{kind}, or {self.follows}" if self.follows else kind


def setting(default: Value, help: str, **limits: Any) -> Any:
    """A dataclass field that carries its `Spec`."""
    return field(default=default, metadata={"spec": Spec(default, help, **limits)})


def show(value: Value) -> str:
    """A value as a user would type it. Different values never look the same."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
