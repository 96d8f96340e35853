"""The colours and the text of pages and figures."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, floor, isfinite, log10

POSITIVE, NEGATIVE = "#0072b2", "#d55e00"
INK, MUTED, LINE, WASH = "#1c2630", "#5a6673", "#c9d0d8", "#f2f4f7"

BY_NAME = {
    "positive": POSITIVE,
    "negative": NEGATIVE,
    "ink": INK,
    "muted": MUTED,
    "line": LINE,
    "wash": WASH,
    "paper": "#ffffff",
}
IN_THE_DARK = {
    "positive": "#56b4e9",
    "negative": "#f59a5b",
    "ink": "#e6eaef",
    "muted": "#a3aebb",
    "line": "#46515d",
    "wash": "#212932",
    "paper": "#14191f",
}

MINUS, ELLIPSIS = "\N{MINUS SIGN}", "\N{HORIZONTAL ELLIPSIS}"
OVERRUN = 2


def colour_of(sign: float) -> str:
    """Grey stands for an influence that has no one direction."""
    return POSITIVE if sign > 0 else NEGATIVE if sign < 0 else MUTED


def shade_of(weight: float) -> float:
    """How opaque a weight's cell is. Dark text must be easy to read on the deepest."""
    return 0.08 + 0.55 * abs(weight)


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


def share(part: float) -> str:
    """Of the influence, of which every measure has some."""
    return percent(part) if part else "<1%"


def sentence(words: str) -> str:
    """With one full stop, though it may end in a name such as "Acme Inc."."""
    return words.removesuffix(".") + "."


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def decimals_for(values: Iterable[float]) -> int:
    """Enough for three digits of the largest value, or for two of one under 1."""
    largest = max(map(abs, values), default=0.0) or 1.0
    return min(max(2 - floor(log10(largest)) - (largest < 1), 0), 12)


@dataclass(frozen=True)
class Scale:
    """How points are written: as they add up or, under a log link, as the factors that they are."""

    multiplies: bool = False

    @property
    def unit(self) -> str:
        return "factor" if self.multiplies else "points"

    def effect(self, points: float, decimals: int) -> str:
        if not self.multiplies:
            return signed(points, decimals)
        factor = exp(points)
        digits = decimals_for([factor]) if abs(points) > 2 else max(decimals, 2)
        return f"\N{MULTIPLICATION SIGN}{fixed(factor, digits)}"

    def level(self, score: float, decimals: int | None = None) -> str:
        """A whole score, or the number that it stands for."""
        value = exp(score) if self.multiplies else score
        is_free = decimals is None or self.multiplies
        return fixed(value, decimals_for([value]) if is_free else decimals or 0)
