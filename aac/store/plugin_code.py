"""The source of a live function, and whether its file still holds the code that was imported.

A notebook outlives many edits. A key that named the file's new code, for a run made by the old code
in memory, would later pass that run off as the new code's.
"""

import ast
import dis
import linecache
import os
import time
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from inspect import CO_VARARGS, CO_VARKEYWORDS
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from aac.common.errors import InputError
from aac.common.source import parse_without_docstrings, source_at_import

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
#: These depend on a function's layout, or on what was compiled together with it.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR"}
_STARRED = CO_VARARGS | CO_VARKEYWORDS


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The code's instructions, including those of nested functions."""
    for each in _with_inner(code):
        yield from dis.get_instructions(each)


def source_in_file(code: CodeType) -> list[str]:
    """The function's source. Its bytecode would differ between versions of Python."""
    if not (file := Path(code.co_filename)).is_file():
        return []
    tree, line = parse_without_docstrings(file), code.co_firstlineno
    if (edited := _if_edited(file, tree)) is not None:
        if (found := _line_in(edited, code)) is None:
            raise _outdated(file)
        line = found
    return _functions_at(tree, line)


def source_anywhere(code: CodeType) -> object:
    """From a cell or a file. A function that has no source, as at a prompt, gives its bytecode."""
    if (file := Path(code.co_filename)).is_file():
        source_in_file(code)
        text = file.read_bytes()
    else:
        text = "".join(linecache.getlines(code.co_filename)).encode()
    if (line := _line_in(text, code)) is not None:
        found = _functions_at(parse_without_docstrings(text), line)
        if len(found) == 1:
            return found
    return _bytecode(code)


def file_statements(module: ModuleType) -> list[ast.stmt]:
    file = Path(str(module.__file__))
    tree = parse_without_docstrings(file)
    _if_edited(file, tree)
    return tree.body


def check_was_run(statement: ast.stmt, module: ModuleType) -> None:
    """Refuse what the file has gained since its import. `%autoreload` swaps functions in place."""
    if not isinstance(statement, _FUNCTIONS):
        file = Path(str(module.__file__))
        if _without_functions(statement) not in _outline(source_at_import(module)):
            raise _outdated(file)


def _outdated(file: Path) -> InputError:
    return InputError(
        f"{file} has been edited since it was imported, so a plug-in would run with the old code. "
        "Reload that module with importlib.reload and import its names again, or restart Python."
    )


@cache
def _outline(source: bytes) -> set[str]:
    return set(map(_without_functions, parse_without_docstrings(source).body))


def _without_functions(statement: ast.stmt) -> str:
    for node in ast.walk(statement := deepcopy(statement)):
        if isinstance(node, ast.ClassDef):
            node.body = [each for each in node.body if not isinstance(each, _FUNCTIONS)]
    return ast.dump(statement)


@cache
def _if_edited(file: Path, tree: ast.Module) -> bytes | None:
    """Its content as `tree` has it, if it was written while this process ran."""
    return file.read_bytes() if file.stat().st_mtime > _process_start() else None


@cache
def _process_start() -> float:
    """When this process started, or 0 if there is no /proc."""
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    except OSError:
        return 0.0
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def _line_in(source: bytes, code: CodeType) -> int | None:
    """Where `source` defines a function that compiles to `code`."""
    lines = [
        each.co_firstlineno
        for each in _compiled(source)
        if each.co_name == code.co_name and _bytecode(each) == _bytecode(code)
    ]
    return min(lines, key=lambda line: abs(line - code.co_firstlineno), default=None)


@cache
def _compiled(source: bytes) -> list[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            return list(_with_inner(compile(source, "", "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return []


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _functions_at(tree: ast.Module, line: int) -> list[str]:
    return [
        ast.unparse(node)
        for node in ast.walk(tree)
        if isinstance(node, (*_FUNCTIONS, ast.Lambda))
        and [*getattr(node, "decorator_list", ()), node][0].lineno == line
    ]


def _bytecode(code: CodeType) -> list[object]:
    """What it does, without its lines and its docstring."""
    listing: Any = dis.Bytecode(code)
    steps = [step for step in listing if step.opname not in _INCIDENTAL]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> object:
        if step.opcode in dis.hasconst:
            return _constant(code.co_consts[step.arg or 0])
        if step.opcode in dis.hasjrel:
            return bisect_left(offsets, step.argval)
        return repr(step.argval)

    handlers = [[bisect_left(offsets, at) for at in each[:3]] for each in listing.exception_entries]
    signature = [code.co_argcount, code.co_kwonlyargcount, code.co_flags & _STARRED]
    body = [[_SAME_AS.get(step.opname, step.opname), argument(step)] for step in steps]
    return [signature, code.co_varnames, body, handlers]


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _bytecode(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
