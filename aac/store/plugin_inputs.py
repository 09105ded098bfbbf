"""What a plug-in reads from outside its code: weights, files, and environment variables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aac.common.digest_cache import cached_digests
from aac.common.errors import InputError, listed
from aac.common.files import digest
from aac.common.hub import find_model
from aac.common.shared_disk import exists
from aac.config.fields import Value
from aac.config.registry import HUB_PREFIX, Component

#: The entry of a run's `transformers.json` that has each plug-in's `PluginWeights`.
PLUGIN_WEIGHTS = "plug-in weights"


class PluginWeights(NamedTuple):
    #: An absolute path. That of a hub model's folder has `hf:` before it.
    place: str
    sha256: str


def find_weights(own: Component, named: str) -> PluginWeights:
    """A file, a folder, or `hf:NAME`, which is downloaded if the hub's cache lacks it."""
    if named.startswith(HUB_PREFIX):
        model = find_model(named.removeprefix(HUB_PREFIX))
        return PluginWeights(f"{HUB_PREFIX}{model.folder}", model.sha256)
    path = Path(named).expanduser().absolute()  # a loader may go by a link's own extension
    if not exists(path) or not any(_files_in(path)):
        raise InputError(
            f"{own.name}.weights={named}: there is no such file, or folder with files, at {path}. "
            f"Name your copy with --set {own.name}.weights=PATH, or a model on the Hugging Face "
            f"hub as {HUB_PREFIX}NAME."
        )
    return PluginWeights(str(path), _content(path).removeprefix("sha256:"))


def locate_weights(own: Component, named: str, place: str, sha256: str) -> Path:
    """The weights in a run's key: where they were, or else where the setting or `@plugin` says."""
    for name in dict.fromkeys([place, named, own.weights]):
        folder = name.removeprefix(HUB_PREFIX)
        if name.startswith("sha256:") or (name == place and not exists(Path(folder))):
            continue
        with suppress(InputError):
            if (found := find_weights(own, name)).sha256 == sha256:
                return Path(found.place.removeprefix(HUB_PREFIX))
    raise InputError(
        f"The weights of the plug-in {own.name} were {place.removeprefix(HUB_PREFIX)} when this "
        "run was planned, and are missing or have changed. Put them back there, or name a copy "
        "in @plugin(..., weights=...). On a cluster, every node must see them."
    )


def keyed_inputs(own: Component, options: Mapping[str, Value]) -> dict[str, str]:
    """A digest of each input, under its name among a key's settings. Values may be secrets."""
    inputs = {
        f"{own.name}.(variable {name})": digest(os.environ.get(name)) for name in own.environment
    }
    for place, path in enumerate(own.files, start=1):
        if not exists(path):
            raise InputError(
                f"The plug-in {own.name} declares the file {path}, which does not exist. A "
                f"relative path is resolved from {Path.cwd()}."
            )
        inputs[f"{own.name}.(file {place})"] = _content(path)
    for argument, value in options.items():
        if argument in own.writes or (argument in ("base", "weights") and getattr(own, argument)):
            continue
        # Unlike Path.is_file, this is false for text that could not be a path, such as a prompt.
        if isinstance(value, str) and os.path.isfile(file := os.path.expanduser(value)):  # noqa: PTH111, PTH113
            inputs[f"{own.name}.(file {argument})"] = _content(Path(file))
    return inputs


def changed_inputs(
    own: Component, options: Mapping[str, Value], keyed: Mapping[str, Any]
) -> list[str]:
    """Those of the inputs in `keyed` that this process would find otherwise, in words."""
    if not any(name.startswith((f"{own.name}.(file", f"{own.name}.(var")) for name in keyed):
        return []
    now = keyed_inputs(own, options)
    names = {f"{own.name}.(file {n})": str(path) for n, path in enumerate(own.files, start=1)}
    names |= {f"{own.name}.(file {argument})": str(value) for argument, value in options.items()}
    names |= {f"{own.name}.(variable {name})": f"${name}" for name in own.environment}
    return [shown for name, shown in names.items() if keyed.get(name) not in (None, now.get(name))]


def check_inputs(own: Component, options: Mapping[str, Value], keyed: Mapping[str, Any]) -> None:
    """A result must be made from the inputs that its key names."""
    if changed := changed_inputs(own, options, keyed):
        raise InputError(
            f"The plug-in {own.name} reads {listed(changed)}, which has changed since the sweep "
            "began or is different on this node. Give it one absolute path that every node sees, "
            "and run the same command again. If the plug-in changes that file itself, name the "
            "argument in @plugin(..., writes=[...])."
        )


def _content(path: Path) -> str:
    files = sorted(_files_in(path.resolve()))
    names = [file.relative_to(path.resolve()).as_posix() for file in files]
    return f"sha256:{digest(list(zip(names, cached_digests(files), strict=True)))}"


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path, followlinks=True):
        yield from (Path(folder, name) for name in names if Path(folder, name).is_file())
