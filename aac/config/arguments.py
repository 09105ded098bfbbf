"""A command-line parser whose errors are one message with the nearest valid flag."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from aac.config.errors import InputError, nearest


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **options: Any) -> None:
        # An abbreviation would stop working as soon as a later flag began the same way.
        options |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(*args, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        known, unknown = self.parse_known_args(argv)
        if unknown:
            flag = nearest(unknown[0].partition("=")[0], self._option_string_actions)
            hint = f"Did you mean {flag}? " if unknown[0].startswith("-") else ""
            raise InputError(f"'{unknown[0]}' is not understood here. {hint}See --help.")
        return known


def add_root_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root",
        metavar="DIR",
        help="the folder that holds runs/, reports/ and mlflow.db (default: $AAC_ROOT, "
        "else aac.toml's root, else the current folder)",
    )
