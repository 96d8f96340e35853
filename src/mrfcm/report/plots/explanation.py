"""One prediction as a figure."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrfcm.model.explaining.explanation import REASONS, Explanation
from mrfcm.report.palette import INK, LINE, MUTED, colour_of
from mrfcm.report.placing import LINE_HEIGHT
from mrfcm.report.plots.canvas import Canvas
from mrfcm.report.text import fixed, signed, wrapped
from mrfcm.report.waterfall import Waterfall

WIDTH, MARGIN, HEAD, ROW, BAR = 720, 14, 58, 34, 16
BARS_LEFT, BARS_RIGHT, LETTERS = 400, 630, 56


def plot_explanation(
    explanation: Explanation, ax: Axes | None = None, *, top: int = REASONS
) -> Figure:
    """Draw the steps from the average entity's score to this one's, the `top` largest first."""
    fall = Waterfall.of(explanation, top)
    xs = [BARS_LEFT + place * (BARS_RIGHT - BARS_LEFT) for place in fall.places]
    labels = [f"{step.words} ({step.value})" if step.value else step.words for step in fall.steps]
    lines = max((wrapped(label, LETTERS, 4).count("\n") + 1 for label in labels), default=1)
    height = max(ROW, LINE_HEIGHT * lines + 6)
    ys = [HEAD + height * (row + 0.5) for row in range(len(labels) + 2)]
    canvas = Canvas(WIDTH, ys[-1] + height / 2 + MARGIN, ax)
    canvas.text(MARGIN, 20, wrapped(fall.title, 70, 1), "left", size=15, bold=True)
    canvas.text(MARGIN, 41, wrapped(fall.verdict, 100, 1), "left", colour=MUTED)

    def row(y: float, words: str, figure: str, colour: str, bold: bool = False) -> None:
        canvas.text(MARGIN, y, wrapped(words, LETTERS - 8 * bold, max(lines, 2)), "left", bold=bold)
        canvas.text(WIDTH - MARGIN, y, figure, "right", colour=colour, bold=bold)
        canvas.line([(MARGIN, y - height / 2), (WIDTH - MARGIN, y - height / 2)], LINE, 0.5)

    ends = (0, "the average entity", fall.base), (-1, fall.meaning, fall.totals[-1])
    for at, words, score in ends:
        row(ys[at], words, fixed(score, fall.decimals), INK, bold=True)
        canvas.bar(xs[at] - 1.5, xs[at] + 1.5, ys[at], BAR + 4, INK)
    for at, step in enumerate(fall.steps):
        row(ys[at + 1], labels[at], signed(step.points, fall.decimals), colour_of(step.sign))
        canvas.bar(xs[at], xs[at + 1], ys[at + 1], BAR, colour_of(step.sign))
    for at, x in enumerate(xs):
        canvas.line([(x, ys[at] + BAR / 2), (x, ys[at + 1] - BAR / 2)], MUTED, 0.7)
    return canvas.figure
