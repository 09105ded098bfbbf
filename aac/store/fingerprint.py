"""A hash of the source that a stage runs, blind to comments, docstrings and layout."""

import ast
from functools import cache
from pathlib import Path

from aac.store.files import digest

PACKAGE = Path(__file__).resolve().parents[1]

# Settings are in the key and the store only moves bytes, so editing them makes nothing stale.
_NEUTRAL = ("aac.config", "aac.store", "aac.stages.jobs")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@cache
def fingerprint(stage: str, package: Path = PACKAGE) -> str:
    """Hash `aac.stages.<stage>` and every module of the package that it imports, at any depth."""
    sources: dict[str, str] = {}
    waiting = [f"aac.stages.{stage}"]
    while waiting:
        module = waiting.pop()
        path = package.joinpath(*module.split(".")[1:]).with_suffix(".py")
        if module not in sources and not module.startswith(_NEUTRAL) and path.is_file():
            sources[module], imported = _read(path)
            waiting += imported
    return digest(sources)


@cache
def _read(path: Path) -> tuple[str, list[str]]:
    tree = ast.parse(path.read_bytes())
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        elif isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), [name for name in imported if name.startswith("aac.")]
