"""`Sweep` and `Search`: the definitions that run as a command, or from Python."""

import sys
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import CO_NEWLOCALS
from typing import TYPE_CHECKING, Any, NoReturn

from aac.common.errors import exit_with
from aac.common.process_state import restored_afterwards
from aac.common.source import file_of
from aac.planning.definition import SweepDefinition
from aac.search.definition import SearchDefinition
from aac.store.plugin_source import forget_plugins

if TYPE_CHECKING:
    import pandas as pd

#: It stands for the file in the default name of a sweep that is defined in none.
_NO_FILE = "notebook"
#: Ray, the environment and torch's generators belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


class _Runnable:
    def __post_init__(self) -> None:
        vars(self)["_origin"] = _defining_file()

    def main(self: Any, argv: Sequence[str] | None = None) -> NoReturn:
        """Run as a command, with `argv` or the process's own flags, and exit.

        The status is 0 when all is done, 1 if a trial failed, and 2 for bad input.
        """
        from aac.cli.sweep import run_command

        forget_plugins()
        exit_with(lambda: run_command(self, argv))

    def run(self: Any, **flags: Any) -> "pd.DataFrame":
        """Run what is left to do, write the report, and return the table of `aac.results`.

        The keywords are the command's flags, as in `run(data="clotho", seeds=range(5),
        set={"epochs": 20}, local=True)`. Bad input raises `ValueError`. A trial that fails has its
        row, and a warning names it. After an interruption, the same call continues.
        """
        with _ONE_AT_A_TIME, restored_afterwards():
            from aac.cli.sweep_call import run_from_python

            forget_plugins()
            return run_from_python(self, self._origin, flags)


@dataclass(frozen=True, kw_only=True)
class Sweep(SweepDefinition, _Runnable):
    __doc__ = SweepDefinition.__doc__


@dataclass(frozen=True, kw_only=True)
class Search(SearchDefinition, _Runnable):
    __doc__ = SearchDefinition.__doc__


def _defining_file() -> str:
    """The stem of the file whose top level is running, so an imported sweep keeps its name."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    # A thread has no such frame.
    top = next((each.f_globals for each in frames if not each.f_code.co_flags & CO_NEWLOCALS), None)
    file = file_of(vars(sys.modules["__main__"]) if top is None else top)
    return file.stem if file else _NO_FILE
