"""What a plug-in's names stand for when the sweep is planned.

Source alone misses a value that was set from elsewhere, as by `ideas.SCALE = 5` or a decorator
that fills a table.
"""

import argparse
import ast
import dis
import enum
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from aac.store.files import digest
from aac.store.fingerprint import parse_without_docstrings

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum)
#: Library objects that only hold other values, with the attributes that they hold them in.
_HOLDERS: dict[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    MethodType: ("__func__", "__self__"),
    SimpleNamespace: ("__dict__",),
    argparse.Namespace: ("__dict__",),
}


class State:
    """Digests of live values. `is_users` says by a module's name whether to look inside."""

    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self._is_users = is_users
        # The value is kept so that its id is not given to another.
        self._seen: dict[int, tuple[object, str]] = {}
        #: The user's modules that were met on the way.
        self.modules: set[str] = set()

    def __call__(self, value: object) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, digest(self._describe(value))
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            return self._members(value) if self._enters(value.__name__) else value.__name__
        if isinstance(value, type) and self._enters(value.__module__):
            return [self._members(value), self(value.__bases__)]
        if isinstance(value, FunctionType) and self._enters(value.__globals__.get("__name__", "")):
            return self._function(value)
        if isinstance(value, type):
            return value.__name__
        kind = type(value)
        own = self._members(value) if self._enters(kind.__module__) else None
        return [self(kind), own, self._content(value)]

    def _content(self, value: Any) -> object:
        if isinstance(value, Mapping):
            return [[self(key), self(item)] for key, item in value.items()]
        if isinstance(value, list | tuple):
            return list(map(self, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, PurePath):
            return value.name  # the folder differs between machines
        if type(value) in _HOLDERS:
            return [self(getattr(value, name)) for name in _HOLDERS[type(value)]]
        if hasattr(type(value), "tolist"):  # arrays and tensors
            return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        if hasattr(value, "__wrapped__"):
            return self(value.__wrapped__)
        return str(getattr(value, "__name__", ""))

    def _function(self, function: FunctionType) -> object:
        code, scope = function.__code__, function.__globals__
        used = {name: scope[name] for name in sorted(set(_global_names(code))) if name in scope}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                used[name] = cell.cell_contents
        return [_source(code), self([used, function.__defaults__, function.__kwdefaults__])]

    def _members(self, holder: object) -> dict[str, str]:
        return {
            name: self(member)
            for name, member in list(getattr(holder, "__dict__", {}).items())
            if not name.startswith("__") or isinstance(member, FunctionType)
        }

    def _enters(self, module: str) -> bool:
        if users := self._is_users(module):
            self.modules.add(module)
        return users


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _source(code: CodeType) -> list[str]:
    """Not its bytecode, which differs between versions of Python."""
    file = Path(code.co_filename)
    return [
        ast.unparse(node)
        for node in (ast.walk(parse_without_docstrings(file)) if file.is_file() else ())
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
