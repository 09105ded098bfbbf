"""The error for bad input, helpers for error messages, and the exit status of a command."""

import difflib
import errno
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from aac.common.debugging import USE_LOCAL
from aac.common.process_state import (
    collect_garbage_rarely,
    line_buffered_output,
    restored_afterwards,
    skip_collection_at_exit,
)

_BAD_PATH = (errno.ENAMETOOLONG, errno.EACCES, errno.ELOOP)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_OURS = ("aac", "contextlib")

DISK_FULL = "the disk is full or over its quota; free some space, as with `aac clean`"
_LAST_RESORT = "A smaller train.batch_size also helps, but changes the recipe"
OUT_OF_MEMORY = (
    "out of memory; run fewer trials at once (--max-concurrent) or, if they train on the CPU, add "
    f"--activation-checkpointing on. {_LAST_RESORT}"
)
OUT_OF_GPU_MEMORY = (
    "out of GPU memory; leave --activation-checkpointing at auto or on, raise --gpus-per-trial, "
    f"free the card, or use a larger one; --dry-run estimates the need. {_LAST_RESORT}"
)
#: From torch's allocator, the runtime, the driver or Triton, and from cuBLAS, cuDNN or cuFFT.
_GPU_MEMORY = re.compile(r"CUDA[^\n]{0,20}out of memory|\bCU[A-Z]+_\w*ALLOC(ATION)?_FAILED")
#: cuBLAS and cuDNN say these when no workspace fits, and for other causes too.
_PERHAPS_GPU_MEMORY = re.compile(
    "CUBLAS_STATUS_NOT_INITIALIZED|CUDNN_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)"
    "|Unable to find a valid cuDNN algorithm|unable to find an engine to execute"
)


_ONLY_IN_THE_FULL_INSTALL = ("torch", "transformers", "huggingface_hub", "ray", "mlflow", "optuna")


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the remedy."""


class _ScriptInputError(InputError, SystemExit):
    """If nothing catches it, Python reads its `code` and exits without a traceback."""

    #: The file and line of the user's call. At exit, `__traceback__` does not reach that far.
    place: str

    @property
    def code(self) -> int:  # type: ignore[override]
        print(f"error: {self.place}: {self}", file=sys.stderr)
        return 2


@contextmanager
def as_one_message() -> Iterator[None]:
    """For what a sweep file calls before `main`: bad input ends it as it would end a command."""
    try:
        yield
    except InputError as error:
        if hasattr(sys, "ps1") or threading.current_thread() is not threading.main_thread():
            raise
        fatal, frame = _ScriptInputError(*error.args), users_frame()
        fatal.place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        raise fatal from None


@contextmanager
def as_value_errors() -> Iterator[None]:
    """For a function of the Python API: what a command calls bad input is an `InputError`.

    Nothing in the block ends the interpreter.
    """
    try:
        yield
    except InputError as error:
        if isinstance(error, SystemExit):
            raise InputError(*error.args) from None
        raise
    except SystemExit as error:
        raise RuntimeError(f"A plug-in or a library called sys.exit({error.code!r}).") from error
    except (OSError, RuntimeError) as error:
        if message := _bad_path(error):
            raise InputError(message) from error
        raise


def users_frame() -> FrameType:
    """The innermost caller outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame = frame.f_back
    return frame


def _bad_path(error: Exception) -> str | None:
    """Any path can raise these errors, wherever it is first used."""
    if getattr(error, "errno", None) in _BAD_PATH:
        return f"{error}. Check that path."
    if "home directory" in str(error):
        return f"{error} Check the path that begins with ~."
    return None


def nearest(given: str, choices: Iterable[str]) -> str:
    """The choice whose spelling is most similar to `given`."""
    return max(
        choices, key=lambda c: difflib.SequenceMatcher(None, given.lower(), c.lower()).ratio()
    )


def suggest(given: str, choices: Iterable[str]) -> str:
    """Two sentences for an error message: the nearest choice, then the others."""
    options = list(choices)
    return f"Did you mean '{nearest(given, options)}'? The choices are: {listed(options, 12)}."


def listed(items: Sequence[str], most: int = 5) -> str:
    """A comma-separated list that stays short."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def and_list(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def is_disk_full(error: BaseException) -> bool:
    """It checks the message too, since safetensors and SQLite raise errors of their own."""
    words = [*map(os.strerror, _NO_ROOM), "database or disk is full"]
    return getattr(error, "errno", None) in _NO_ROOM or any(each in str(error) for each in words)


def may_be_gpu_memory(error: BaseException) -> bool:
    """Whether a full GPU can have raised this error, or one that it was raised from."""
    text = "".join(traceback.format_exception(error, limit=0))
    return bool(_GPU_MEMORY.search(text) or _PERHAPS_GPU_MEMORY.search(text))


def cause_of(error: BaseException) -> str:
    """An error as a step's cause of failure, with the remedy where one is known."""
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, SystemExit) and not isinstance(error, InputError):
        return f"its code called sys.exit({error.code!r})"
    if type(error).__name__ == "BdbQuit":
        return f"its code started a debugger, which has no terminal there. {USE_LOCAL}"
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    if _GPU_MEMORY.search(cause):
        return f"{OUT_OF_GPU_MEMORY} ({cause})"
    if may_be_gpu_memory(error):
        return f"{cause} (perhaps {OUT_OF_GPU_MEMORY})"
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", cause):
        return f"{OUT_OF_MEMORY} ({cause})"
    return cause


@line_buffered_output()
def exit_with(command: Callable[[], int]) -> NoReturn:
    """Exit with a command's status; bad input is one message and status 2."""
    skip_collection_at_exit()
    try:
        with restored_afterwards():
            collect_garbage_rarely()
            status = command()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except ModuleNotFoundError as error:
        if error.name not in _ONLY_IN_THE_FULL_INSTALL:
            raise
        print(
            f"error: this needs {error.name}, which is not installed. The light install only "
            "scores captions and reports results; docs/installing.md has the full one.",
            file=sys.stderr,
        )
        status = 2
    except (OSError, RuntimeError) as error:
        if is_disk_full(error):
            print(f"error: {DISK_FULL}. Then run this again. ({error})", file=sys.stderr)
            sys.exit(1)
        if not (message := _bad_path(error)):
            raise
        print(f"error: {message}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("\nInterrupted. The same command continues from here.", file=sys.stderr)
        status = 130
    sys.exit(status)
