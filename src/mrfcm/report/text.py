"""Names and numbers as they are written in figures and pages."""

import textwrap
from math import isfinite

MINUS, ELLIPSIS = "\N{MINUS SIGN}", "\N{HORIZONTAL ELLIPSIS}"
OVERRUN = 2


def wrapped(name: str, width: int, most_lines: int) -> str:
    """Break a name into lines, and cut it short if there would be too many."""
    # A word may overrun a little, which reads better than a word cut in two.
    pieces = (textwrap.wrap(word.replace("_", "_ "), width + OVERRUN) for word in name.split())
    words = [part.replace(" ", "") for parts in pieces for part in parts]
    lines = textwrap.wrap(" ".join(words), width, break_long_words=False)
    if len(lines) > most_lines:
        last = " ".join(lines[most_lines - 1 :])[: width - 1].rstrip()
        lines[most_lines - 1 :] = [last + ELLIPSIS]
    return "\n".join(lines)


def fixed(value: float | None, decimals: int = 2) -> str:
    if value is None or not isfinite(value):
        return "n/a"
    return f"{value:z,.{decimals}f}".replace("-", MINUS)


def signed(value: float, decimals: int = 2) -> str:
    return ("+" if round(value, decimals) > 0 else "") + fixed(value, decimals)


def percent(share: float) -> str:
    """A whole percentage that never rounds to nothing or to certainty."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
