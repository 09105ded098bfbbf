"""Write the pages on settings and commands from the code: `python docs/generate.py`."""

import argparse
from pathlib import Path

from aac.cli.main import COMMANDS, make_parsers
from aac.config import flags
from aac.config.experiment import PRESET, SPECS, key_of
from aac.config.fields import show
from aac.config.presets import SIZES
from aac.reports import tables

_SETTINGS = """\
# Settings

<!-- Written by docs/generate.py. -->

This page lists every setting that can change a result. [Models](models.md) explains the methods.
Name a setting by its short key or its dotted path, as in `--set lambda=0.5`.

The `paper` and `tiny` columns give the defaults at each `--size`. An empty `tiny` cell means the
`paper` value. "Our choice" and "our addition" mark what no published paper specifies. Every `tiny`
value is also our choice.

| path | short key | `paper` | `tiny` | accepted values | meaning |
|---|---|---|---|---|---|
"""
_COMMANDS = """\
# Commands

<!-- Written by docs/generate.py. -->

Each takes `--help`. Bad input ends with one message and status 2.
`aac --version` prints the version.
"""


def settings_page() -> str:
    rows = []
    for path, spec in ({"preset": PRESET} | SPECS).items():
        short = f"`{key_of(path)}`" if key_of(path) != path else ""
        tiny = show(SIZES["tiny"].get(path, ""))
        rows.append(_row(f"`{path}`", short, show(spec.default), tiny, spec.accepts(), spec.help))
    return _SETTINGS + "".join(rows)


def parsers() -> dict[str, argparse.ArgumentParser]:
    sweep, own = flags.make_parser(), make_parsers(COMMANDS)
    sweep.prog, sweep.description = "sweeps/grid_m_lambda.py", "run a sweep or a search"
    first = {"python SWEEP.py": sweep, "python -m aac.reports.tables": tables.make_parser()}
    return {**first, **{f"aac {name}": own[name] for name in COMMANDS}}


def commands_page() -> str:
    return _COMMANDS + "".join(_command(name, parser) for name, parser in parsers().items())


def _command(name: str, parser: argparse.ArgumentParser) -> str:
    summary = (parser.description or "").rstrip(".")
    examples = (parser.epilog or "").rpartition(":\n")[2] % {"prog": parser.prog}
    lines = "".join(f"{line.strip()}\n" for line in examples.splitlines())
    rows = [
        _row(f"`{_usage(action)}`", action.help or "")
        for action in parser._actions
        if action.dest != "help"
    ]
    return (
        f"\n## `{name}`\n\n{summary[0].upper()}{summary[1:]}.\n\n```sh\n{lines}```\n\n"
        f"| argument | meaning |\n|---|---|\n{''.join(rows)}"
    )


def _usage(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper())
    forms: dict[object, str] = {0: "", "?": f"[{value}]", "*": f"[{value}…]", "+": f"{value}…"}
    return " ".join([*action.option_strings, forms.get(action.nargs, value)]).strip()


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


PAGES = {"settings.md": settings_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
