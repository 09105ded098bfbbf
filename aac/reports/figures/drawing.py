"""Matplotlib, set up for figures that go into a paper and come out the same every time."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps, rc_context, rcdefaults
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from aac.reports.layout.audience import for_paper
from aac.reports.render import plain

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "aac",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
#: The height of a line of text, and the width of a fairly wide character, in inches.
LINE, CHARACTER = 0.16, 0.07
#: Okabe and Ito's palette, without its yellow, which is faint on white, and a marker for each.
SERIES, MARKERS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"), "os^Dvp"
BASELINE, BASELINE_MARKER = "#000000", "h"
_HEAT = colormaps["Blues"]


@dataclass(frozen=True)
class Drawing:
    key: str
    caption: str
    pdf: bytes
    #: Empty if the HTML report shows a coloured table instead.
    svg: bytes = b""


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(), warnings.catch_warnings():
        rcdefaults()  # a user's matplotlibrc may ask for TeX, which would run names as code
        warnings.filterwarnings("ignore", "Glyph .* missing")
        with rc_context(_STYLE):
            yield


def canvas(title: str, width: float, height: float, foot: str = "") -> tuple[Figure, float]:
    """A figure with `height` inches free under its title, and that space's bottom edge."""
    above, below = (_wrapped(for_paper(text), width) for text in (title, foot))
    floor = len(below) * LINE + (0.05 if below else 0)
    figure = Figure((width, floor + height + len(above) * LINE + 0.1))
    inches = figure.dpi_scale_trans
    figure.text(0.05, floor + height + 0.05, "\n".join(above), transform=inches, va="bottom")
    figure.text(0.05, 0.03, "\n".join(below), transform=inches, va="bottom", fontsize=7)
    return figure, floor


def drawn(key: str, title: str, figure: Figure) -> Drawing:
    """The PDF stands alone, so its title has the rows' labels. The page gives those once."""
    pdf = saved(figure, "pdf")
    figure.texts[0].set_text("\n".join(_wrapped(title, figure.get_figwidth())))
    return Drawing(key, title, pdf, saved(figure, "svg"))


def _wrapped(text: str, inches: float) -> list[str]:
    return textwrap.wrap(plain(text), int(inches / 0.062))


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Any:
    """Add axes at a position in inches. Automatic layout would draw every figure twice."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def saved(figure: Figure, form: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=form, metadata={"CreationDate" if form == "pdf" else "Date": None})
    return file.getvalue()


def label(text: str, longest: int = 110) -> str:
    text = plain(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


def shade(heat: float) -> tuple[str, str]:
    """A heat map cell's background colour, and a text colour that is legible on it."""
    return to_hex(_HEAT(float(heat))), "#ffffff" if heat > 0.66 else "#000000"
