"""The error for bad input, and the words that go with it."""

import difflib
import errno
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

_BAD_PATH = (errno.ENAMETOOLONG, errno.EACCES, errno.ELOOP)


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the remedy."""


def nearest(given: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `given`."""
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


def exit_with(command: Callable[[], int]) -> NoReturn:
    """Exit with a command's status; bad input is one message and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace", line_buffering=True)
    try:
        status = command()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except (OSError, RuntimeError) as error:
        # Any path can fail so, wherever it is first looked at.
        if getattr(error, "errno", None) in _BAD_PATH:
            print(f"error: {error}. Check that path.", file=sys.stderr)
        elif "home directory" in str(error):
            print(f"error: {error} Check the path that begins with ~.", file=sys.stderr)
        else:
            raise
        status = 2
    except KeyboardInterrupt:
        print("\nInterrupted. The same command continues from here.", file=sys.stderr)
        status = 130
    sys.exit(status)
