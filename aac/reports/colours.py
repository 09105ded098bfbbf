"""Colours that stay apart under each kind of colour blindness, and in grey."""

from itertools import pairwise

#: Okabe and Ito's palette, without its yellow, which is faint on white. Black is the baseline's.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
BASELINE = "#000000"
#: One per colour, so that colour is never the only clue.
MARKERS = "os^Dvp"
BASELINE_MARKER = "h"
# One hue, from light to dark.
_BLUES = ((247, 251, 255), (158, 202, 225), (49, 130, 189), (8, 48, 107))


def shade(heat: float) -> tuple[str, str]:
    """A heat map cell's background, and the colour of text that reads on it."""
    place = min(max(heat, 0), 1) * (len(_BLUES) - 1)
    step = min(int(place), len(_BLUES) - 2)
    light, dark = list(pairwise(_BLUES))[step]
    parts = (round(a + (b - a) * (place - step)) for a, b in zip(light, dark, strict=True))
    return "#" + "".join(f"{part:02x}" for part in parts), "#ffffff" if heat > 0.66 else "#000000"
