"""Write docs/settings.md from the settings' own definitions: `python docs/generate_settings.py`."""

from pathlib import Path

from aac.config.experiment import PRESET, SPECS, key_of
from aac.config.fields import show
from aac.config.sizes import SIZES

PAGE = Path(__file__).with_name("settings.md")

_HEAD = """\
# Settings

<!-- Written by docs/generate_settings.py. -->

Name a setting by its short key or its dotted path. An empty `tiny` cell means the `paper` value.
† marks a choice of this project's and no paper's, as is every `tiny` value.

| path | short key | `paper` | `tiny` | takes | meaning |
|---|---|---|---|---|---|
"""


def page() -> str:
    rows = []
    for path, spec in ({"preset": PRESET} | SPECS).items():
        short = f"`{key_of(path)}`" if key_of(path) != path else ""
        tiny = show(SIZES["tiny"].get(path, ""))
        cells = [f"`{path}`", short, show(spec.default), tiny, spec.accepts(), spec.help]
        rows.append(f"| {' | '.join(cells)} |\n")
    return _HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
