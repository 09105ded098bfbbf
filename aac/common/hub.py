"""Find a `transformers` model: a folder, the Hugging Face cache's copy, or a download."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aac import __version__
from aac.common.digest_cache import cached_digests
from aac.common.download import PROGRAM, DownloadError, Fault
from aac.common.errors import InputError
from aac.common.files import creating_folder, digest, read_json, replacing
from aac.common.process_state import NO_REPORTING, environment
from aac.common.rate_limits import RETRY_STATUSES, Backoff, GaveUpWaiting, ServerBusy

#: All that is downloaded or hashed of a model. Pickled weights are never read.
_FILES = (
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "vocab.*",
    "merges.txt",
)

#: The entry of a run's `transformers.json` that has the arguments of `locate_model`.
BASE_MODEL = "base model"


class HubModel(NamedTuple):
    folder: Path
    sha256: str
    config: dict[str, Any]


def find_model(name: str, also: Sequence[str] = (), revision: str | None = None) -> HubModel:
    """`also` names further files that the model should have."""
    folder = Path(name).expanduser()
    folder = folder.resolve() if folder.is_dir() else _snapshot(name, also, revision)
    files = _model_files(folder, also)
    config = model_json(folder / "config.json")
    if "model_type" not in config or not any(file.suffix == ".safetensors" for file in files):
        raise InputError(
            f"{name} is missing config.json or model.safetensors. Name a transformers model, or "
            "save yours with save_pretrained()."
        )
    names = [file.relative_to(folder).as_posix() for file in files]
    return HubModel(folder, digest(dict(zip(names, cached_digests(files), strict=True))), config)


def locate_model(name: str, place: str, sha256: str) -> Path:
    """The folder of the model with this digest: `place`, where it was, or else `name`.

    A folder in the hub's cache is called after its commit, so the hub is asked for that one.
    """
    was = Path(place)
    candidates = [(each, None) for each in (place, name) if Path(each).expanduser().is_dir()]
    commits = [(name, was.name)] if was.parent.name == "snapshots" and name != place else []
    cause = "is missing or has changed"
    for candidate, revision in [*candidates, *commits]:
        try:
            if (found := find_model(candidate, revision=revision)).sha256 == sha256:
                return found.folder
        except InputError:
            cause = (
                "is missing or has changed, and could not be downloaded from the hub"
                if revision
                else cause
            )
    raise InputError(
        f"The run stores only the weights that were trained, and needs the language model {name} "
        f"with the digest {sha256}. The one in {place} {cause}. Put it back there, or name a copy "
        "of it with --base-model (in Python, base_model=). On a cluster, every node must see it."
    )


def copy_model(name: str, folder: Path, also: Sequence[str] = ()) -> None:
    """Atomically make `folder` a copy of a model on the hub."""
    try:
        snapshot = _snapshot(name, also)
    except InputError as error:
        cause = _cause(error.__cause__)
        raise DownloadError(
            f"{name} could not be downloaded from the Hugging Face hub ({cause})"
        ) from error
    if not _is_complete(snapshot, also):
        raise DownloadError(f"the download of {name} from the Hugging Face hub is incomplete")
    with creating_folder(folder) as draft:
        for file in _model_files(snapshot, also):
            with replacing(draft / file.relative_to(snapshot)) as temporary:
                shutil.copyfile(file, temporary)


def _model_files(folder: Path, also: Sequence[str]) -> list[Path]:
    return sorted({file for pattern in (*_FILES, *also) for file in folder.glob(pattern)})


@environment(NO_REPORTING)
def copy_file(name: str, path: Path, fault: Fault) -> None:
    """Make `path` a copy of the hub model's file of that name, if it passes the check."""
    from huggingface_hub import hf_hub_download

    try:
        file = _download(hf_hub_download, name, path.name)
    except Exception as error:  # the hub's errors share no type with its HTTP library's
        raise DownloadError(
            f"{name}'s {path.name} could not be downloaded from the Hugging Face hub "
            f"({_cause(error)})"
        ) from error
    if found := fault(file):
        raise DownloadError(f"{name}'s {path.name} is not the published file: {found}")
    with replacing(path) as temporary:
        shutil.copyfile(file, temporary)


def prompt_tokens(tokenizer: Any, prompt: str) -> list[int]:
    """The prompt as a line of its own, so that a caption starts like any text."""
    return list(tokenizer.encode(f"{prompt.strip()}\n", add_special_tokens=False))


def model_json(path: Path) -> Any:
    try:
        return read_json(path) if path.exists() else {}
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}). Save or download the model again."
        ) from error


@environment(NO_REPORTING)
def _snapshot(name: str, also: Sequence[str], revision: str | None = None) -> Path:
    """The hub cache's copy if it is complete, so that a sweep never changes model half-way."""
    from huggingface_hub import snapshot_download

    wanted: dict[str, Any] = {"allow_patterns": [*_FILES, *also], "revision": revision}
    try:
        cached = Path(snapshot_download(name, local_files_only=True, **wanted))
        if _is_complete(cached, also):
            return cached
    except OSError:
        pass  # not cached
    except ValueError as error:
        raise InputError(
            f"{name} is neither a folder nor a model's name. Check the path."
        ) from error
    print(f"Downloading {name} from the Hugging Face hub", file=sys.stderr)
    try:
        return _download(snapshot_download, name, **wanted)
    except GaveUpWaiting as error:
        raise InputError(f"{name} could not be downloaded: {error}.") from error
    except Exception as error:  # the hub's errors share no type with its HTTP library's
        raise InputError(
            f"{name} is not a folder, and the hub did not give it ({type(error).__name__}). Check "
            "the name, or download the model on a machine with a network and name its folder."
        ) from error


def _download(function: Callable[..., Any], name: str, *arguments: str, **options: Any) -> Path:
    """Call one of the hub's download functions under this program's name and rate-limit rules.

    The hub's own retries skip some requests, ignore HTTP dates and wait without limit. A hook
    raises past them, and the repeated call finds the finished files in the cache.
    """
    from huggingface_hub import get_session
    from huggingface_hub.utils.tqdm import disable_progress_bars

    options |= {"library_name": PROGRAM, "library_version": __version__}
    backoff = Backoff(name)
    while True:
        hooks = get_session().event_hooks["response"]
        hooks.append(_raise_if_busy)
        try:
            with disable_progress_bars():
                return Path(function(name, *arguments, **options))
        except ServerBusy as busy:
            backoff.wait(busy)
        finally:
            hooks.remove(_raise_if_busy)


def _raise_if_busy(response: Any) -> None:
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    if response.status_code in RETRY_STATUSES:
        busy = ServerBusy(response.request.url.host, response.status_code, response.headers.get)
        # The hub itself names the time in a RateLimit header.
        limit = parse_ratelimit_headers(response.headers)
        if busy.retry_after is None and limit and not limit.remaining:
            busy.retry_after = limit.reset_in_seconds + 1  # in case it was rounded down
        raise busy


def _cause(error: BaseException | None) -> str:
    return str(error) if isinstance(error, GaveUpWaiting) else type(error).__name__


def _is_complete(folder: Path, also: Sequence[str]) -> bool:
    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    shards = model_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    needed = ["config.json", *(set(shards) or ["model.safetensors"]), *also]
    reader = has("preprocessor_config.json", "tokenizer.json", "vocab.txt", "merges.txt")
    return all(map(has, needed)) and reader


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide `transformers`' progress bars and missing-key warnings. The caller checks the keys."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
