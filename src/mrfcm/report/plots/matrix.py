"""The association matrix as a figure (the paper's Figure 7)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrfcm.model.link import Label
from mrfcm.model.model import Model
from mrfcm.report.associations import Associations
from mrfcm.report.outline import Outline
from mrfcm.report.palette import MUTED, WASH, colour_of, shade_of
from mrfcm.report.placing import LETTER_WIDTH
from mrfcm.report.plots.canvas import Canvas
from mrfcm.report.text import counted, signed, wrapped

MARGIN, FOOT, ROW, LEAST_WIDTH = 14, 48, 34, 380
MOST_UPRIGHT = 5


def plot_associations(
    model: Model, ax: Axes | None = None, *, label: Label | None = None
) -> Figure:
    """Draw the high-level map's weights, with a row a source.

    Among several classes, this is the matrix of `label`, or else of the commonest.
    """
    matrix = Associations.of(model, Outline.of(model), label)
    upright = len(matrix.names) <= MOST_UPRIGHT
    rows = [wrapped(name, 28, 2) for name in matrix.names]
    columns = [
        wrapped(name, *((12, 3) if upright else (28, 1))) for name in (*matrix.names, matrix.target)
    ]
    cell, slant = (112, 0.0) if upright else (54, 0.72 * LETTER_WIDTH * max(map(len, columns)))
    left = MARGIN + LETTER_WIDTH * max(
        (len(line) for row in rows for line in row.split("\n")), default=0
    )
    top = MARGIN + (8 + (slant or 14 * max(column.count("\n") + 1 for column in columns)))
    width = left + 8 + cell * len(columns) + max(slant - cell / 2, 0) + MARGIN
    left += 8 + max(LEAST_WIDTH - width, 0) / 2
    canvas = Canvas(max(width, LEAST_WIDTH), top + ROW * len(rows) + FOOT, ax)

    for j, name in enumerate(columns):
        x, is_target = left + cell * (j + 0.5), j == len(rows)
        if upright:
            canvas.text(x, (MARGIN + top - 4) / 2, name, bold=is_target)
        else:
            canvas.text(x, top - 8, name, "left", bold=is_target, turn=45)
    for i, name in enumerate(rows):
        canvas.text(left - 8, top + ROW * (i + 0.5), name, "right")
    for i, j in np.ndindex(matrix.weights.shape):
        weight = float(matrix.weights[i, j])
        x, y, shaded = left + cell * j, top + ROW * (i + 0.5), weight and not matrix.unstable[i, j]
        shade = (colour_of(weight), shade_of(weight)) if shaded else (WASH, 1.0)
        canvas.bar(x + 1, x + cell - 1, y, ROW - 2, *shade)
        if shaded:
            canvas.text(x + cell / 2, y, signed(weight))
        elif weight:
            canvas.text(x + cell / 2, y, f"({signed(weight)})", size=11, colour=MUTED)

    notes = ["In brackets: unstable."] * bool(matrix.unstable.any())
    notes += [f"{counted(matrix.omitted, 'weaker dimension')} not shown."] * bool(matrix.omitted)
    note = "The weight from each row to each column.\n" + " ".join(notes)
    canvas.text(canvas.width / 2, canvas.height - FOOT / 2, note, size=11, colour=MUTED)
    return canvas.figure
