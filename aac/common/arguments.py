"""A command-line parser whose errors are one message with the nearest valid flag."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from aac.common.errors import InputError, nearest

ROOT_HELP = (
    "the folder that holds runs/, reports/ and mlflow.db (default: $AAC_ROOT, else aac.toml's "
    "root, else the current folder)"
)
#: A command's default of this name is the advice for an argument too many.
SURPLUS_HINT = "_surplus_hint"
_GIVEN = "_given"


class _Once(argparse.Action):
    """Stores a flag's value. argparse's own action lets a second one replace the first."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        earlier = vars(namespace).setdefault(_GIVEN, {}).get(self.dest)
        if earlier is not None and self.nargs in ("+", "*"):
            values = [*earlier, *values]
        elif earlier not in (None, values):
            raise InputError(
                f"{flag} is given twice, as '{earlier}' and '{values}', and takes one value. "
                "Keep one, or run the command once for each."
            )
        vars(namespace)[_GIVEN][self.dest] = values
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **options: Any) -> None:
        # An abbreviation would stop working as soon as a later flag began the same way.
        options |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(*args, **options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        known, unknown = self.parse_known_args(argv)
        if unknown:
            flag = nearest(unknown[0].partition("=")[0], self._option_string_actions)
            surplus = getattr(known, SURPLUS_HINT, "")
            hint = f"Did you mean {flag}? " if unknown[0].startswith("-") else surplus
            raise InputError(f"'{unknown[0]}' is not understood here. {hint}See --help.")
        vars(known).pop(_GIVEN, None)
        return known


def add_root_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", help=ROOT_HELP)
