"""The colours of every figure and page. Blue and vermilion stay apart for colour-blind readers."""

POSITIVE, NEGATIVE = "#0072b2", "#d55e00"
INK, MUTED, LINE, WASH = "#1c2630", "#5a6673", "#c9d0d8", "#f2f4f7"

BY_NAME = {
    "positive": POSITIVE,
    "negative": NEGATIVE,
    "ink": INK,
    "muted": MUTED,
    "line": LINE,
    "wash": WASH,
}


def colour_of(sign: float) -> str:
    """Grey stands for an influence that has no one direction."""
    return POSITIVE if sign > 0 else NEGATIVE if sign < 0 else MUTED


def shade_of(weight: float) -> float:
    """How opaque a weight's cell is. Dark text must be easy to read on the deepest."""
    return 0.08 + 0.55 * abs(weight)
