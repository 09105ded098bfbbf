"""Any text as ASCII LaTeX that prints it, and obeys nothing in it."""

import re
import unicodedata

from aac.reports.render import plain

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma"
)
_GREEK += " sigma tau upsilon phi chi psi omega"
_MATH = {chr(0x3B1 + i): f"\\{name}" for i, name in enumerate(_GREEK.split())} | {"ο": "o"}
_MATH |= {c.upper(): _MATH[c].title() for c in "γδθλξπσυφψω"}
_MATH |= {"±": r"\pm", "×": r"\times", "−": "-", "·": r"\cdot", "µ": r"\mu", "†": r"^\dagger"}
_MATH |= {"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "→": r"\to", "∞": r"\infty"}
_MATH |= {"²": "^2", "³": "^3", "°": r"^\circ", "<": "<", ">": ">", "|": "|", "$": r"\$"}
_MATH |= {"\\": r"\backslash", "{": r"\{", "}": r"\}", "~": r"\sim"}
_TEXT = {c: f"${math}$" for c, math in _MATH.items()} | {c: f"\\{c}" for c in "#%&_"}
# After a row's end, a bracket or a star would be read as an option of it.
_TEXT |= {c: f"{{{c}}}" for c in "[]*"}
_TEXT |= {"^": r"\^{}", '"': r"{\ttfamily\char34}", "`": r"\`{}", "–": "--{}", "—": "---{}"}
_TEXT |= {"‘": "{}`{}", "’": "'{}", "“": "{}``", "”": "''", "…": r"\ldots{}", "ı": r"{\i}"}
_TEXT |= {
    c: f"{{\\{name}}}"
    for c, name in zip("ßæÆœŒøØłŁ", "ss ae AE oe OE o O l L".split(), strict=True)
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# Two of these in a row would be set as one other sign.
_LIGATURE = re.compile(r"([-,'])(?=\1)")


def latex_text(text: str) -> str:
    """A character that TeX's basic fonts lack is written as its code point, such as [U+732B]."""
    pieces = _LIGATURE.sub("\\1\0", plain(unicodedata.normalize("NFC", text)))
    return "".join(map(_character, pieces))


def _character(character: str) -> str:
    if character in _TEXT or character.isascii():
        return "{}" if character == "\0" else _TEXT.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
