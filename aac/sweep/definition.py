"""`Sweep`: what a sweep file says."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import TracebackType
from typing import NoReturn

from aac.config.errors import InputError, exit_with
from aac.config.experiment import Experiment

Product = Mapping[str, object]

#: What a search maximises, and how many settings it confirms, unless it is told.
OBJECTIVE, CONFIRMED = "val_cider_d", 3


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The cells of `grid`, laid over `base`, at each seed.

    A mapping from settings to lists is every combination of them; a single value needs no list.
    A list of such mappings is their sum. A cell that fits a mapping in `exclude` is left out.
    Keys are short keys such as `"lambda"`, or dotted paths such as `"decoder.layers"`.

    `baseline` holds enough settings to pick the configuration that the others are compared with;
    without it, that is the first. At `--size tiny`, the axes in `tiny_grid` replace `grid`'s, or
    the whole grid if it is a list.

    `published` rows stand under the main table, marked as quoted. Each maps `system`, `source` and
    metrics to values. One that also has a `corpus` is shown only where the sweep runs on that.
    """

    base: Experiment = field(default_factory=Experiment)
    grid: Product | Sequence[Product] = field(default_factory=dict)
    exclude: Sequence[Product] = ()
    baseline: Mapping[str, object] = field(default_factory=dict)
    tiny_grid: Product | Sequence[Product] = field(default_factory=dict)
    published: Sequence[Mapping[str, object]] = ()

    def main(self, argv: Sequence[str] | None = None) -> NoReturn:
        """Run as a command, with `argv` or the process's own flags, and exit.

        The status is 0 when all is done, 1 if a trial failed, and 2 for bad input.
        """
        from aac.sweep.command import run_command

        exit_with(lambda: run_command(self, argv))


def _explain_bad_input(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """A sweep file builds its `Experiment` before `main` runs, and gets the same one message."""
    frames = traceback.extract_tb(trace)
    if isinstance(error, InputError) and frames and not hasattr(sys, "ps1"):
        print(f"error: {frames[0].filename}, line {frames[0].lineno}: {error}", file=sys.stderr)
        sys.exit(2)
    _usual_hook(kind, error, trace)


_usual_hook, sys.excepthook = sys.excepthook, _explain_bad_input
