"""The identity of a plug-in that is defined in a notebook or at a prompt.

Cells run in any order and are overwritten, so no text says how a value was made. The live values
are all there is, and each counts in full: with its order, and with the inner state of a library's
objects, as pickling would send them to a worker.
"""

import copyreg
import dis
import enum
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from aac.config.plugins import plugin_named
from aac.store.plugin_code import instructions, source_anywhere
from aac.store.plugin_state import ValueDescriber

_LITERALS = (type(None), bool, int, float, complex, str, bytes, range)
#: Of a plug-in's spec, these are in the key as settings or by their content, or are only labels.
_KEYED_ELSEWHERE = "cls options files environment writes base weights pretrained_on".split()


def declared(cls: type) -> object:
    """What its `@plugin(...)` says, such as an encoder's input. A file has that in its source."""
    if (spec := plugin_named(cls.__name__)) is None:
        return None
    given = (each for each in fields(spec) if getattr(spec, each.name) != each.default)
    names = [each.name for each in given if each.name not in _KEYED_ELSEWHERE]
    return [spec.kind, {name: repr(getattr(spec, name)) for name in names}]


class CellDescriber(ValueDescriber):
    """`imported` gives the user's modules that an import inside a function would load."""

    def __init__(
        self,
        is_users: Callable[[str], bool],
        imported: Callable[[str, tuple[str, ...], str | None], list[ModuleType]],
    ) -> None:
        super().__init__(is_users)
        self._imported = imported

    def _is_plain(self, value: object) -> bool:
        return type(value) in _LITERALS

    def _describe(self, value: Any) -> object:
        found = super()._describe(value)
        if isinstance(value, type):
            return [self._library_of(value), value.__qualname__, found]
        return found

    def _content(self, value: Any) -> object:
        if value is os.environ:
            return None
        if type(value) in (list, tuple):
            return list(map(self, value))
        if type(value) is dict:
            return [[self(key), self(item)] for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, enum.Enum):
            return [value.name, self(value.value)]
        if (numbers := _numbers(value)) is not None:
            return numbers
        if hasattr(value, "__wrapped__"):
            return self(value.__wrapped__)
        if isinstance(value, FunctionType):
            return [value.__module__, value.__qualname__, self(self._closure(value))]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # such as a lock or a property
            return super()._content(value)
        if isinstance(parts, str):
            return [getattr(value, "__module__", None), parts]
        return self([*parts[:3], *(list(items or ()) for items in parts[3:5])])

    def _function(self, function: FunctionType) -> object:
        package, late = function.__globals__.get("__package__"), []
        steps = [s for s in instructions(function.__code__) if s.opcode != dis.EXTENDED_ARG]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                origin = "." * level.argval + step.argval
                late += self._imported(origin, names.argval or (), package)
        return [super()._function(function), self(late)]

    def _source(self, function: FunctionType) -> object:
        return source_anywhere(function.__code__)

    def _counts(self, name: str, member: object) -> bool:
        return super()._counts(name, member) or (
            name != "__wrapped__" and (callable(member) or isinstance(member, classmethod))
        )

    def _library_of(self, cls: type) -> str:
        return "" if self._is_users(cls.__module__) else cls.__module__


def _numbers(value: Any) -> object:
    """Describe an array or tensor by content, because a tensor's pickle includes its address."""
    if isinstance(value, np.ndarray):
        array = None if value.dtype.hasobject or np.ma.isMaskedArray(value) else value
        return None if array is None else [str(array.dtype), array.shape, _hashed(array.tobytes())]
    if not hasattr(type(value), "requires_grad_") or not hasattr(type(value), "to_dense"):
        return None
    facts = [str(value.dtype), tuple(value.shape), value.requires_grad]
    with suppress(TypeError):  # NumPy lacks some of torch's types
        return [*facts, _hashed(value.to_dense().numpy(force=True).tobytes())]
    return [*facts, None if value.is_meta else _numbers(value.detach().double())]


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
