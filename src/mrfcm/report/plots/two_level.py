"""A two-level model as a figure, in the manner of the paper's Figures 3 to 5."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrfcm.errors import SettingError
from mrfcm.model.model import Model
from mrfcm.report.associations import Associations
from mrfcm.report.outline import MOST_DIMENSIONS, Node, Outline
from mrfcm.report.palette import INK, LINE, MUTED, NEGATIVE, POSITIVE, WASH, colour_of
from mrfcm.report.placing import LETTER_WIDTH, LINE_HEIGHT, PADDING, curve_points
from mrfcm.report.plots.canvas import Box, Canvas, Key, Stroke
from mrfcm.report.text import wrapped

MARGIN, HEAD, FOOT = 14, 34, 56
GAP, BETWEEN_CONCEPTS, BETWEEN_DIMENSIONS, LEAST_BAND = 120, 6, 16, 64
THICKEST = 5


def plot_model(
    model: Model,
    ax: Axes | None = None,
    *,
    dimensions: int = MOST_DIMENSIONS,
    concepts: int = 4,
) -> Figure:
    """Draw the strongest `dimensions`, each fed by its leading fine `concepts`, and the target."""
    if dimensions < 1 or concepts < 1:
        raise SettingError("A figure needs at least one dimension and one concept.")
    outline = Outline.of(model)
    nodes = outline.shortened(dimensions, concepts, fewest=1)
    several = model.task == "multiclass"
    parts = [() if node.is_rest else node.parts for node in nodes]
    fine = _Column([_words(part, several) for each in parts for part in each], 46, MARGIN)
    coarse = _Column([_words(node, several) for node in nodes], 20, fine.right + GAP)
    target = _Column([outline.target], 18, coarse.right + GAP + 20)
    bottom = _stack(fine, coarse, [len(each) for each in parts])
    target.put(0, (HEAD + bottom) / 2)
    canvas = Canvas(target.right + MARGIN, bottom + FOOT, ax)

    for column, title in ((fine, "Fine concepts"), (coarse, "Dimensions"), (target, "Target")):
        canvas.text(column.x, 16, title, size=11, colour=MUTED)
    leaves = [part for each in parts for part in each]
    owners = [box for box, each in zip(coarse.boxes, parts, strict=True) for _ in each]
    largest = max((node.size for node in nodes), default=0.0) or 1.0
    _draw(canvas, fine, leaves, owners, largest if outline.additive else 1.0)
    _draw(
        canvas, coarse, nodes, target.boxes * len(nodes), largest if outline.additive else 1.0, WASH
    )
    canvas.box(target.boxes[0], INK, INK)
    canvas.text(target.x, target.boxes[0].y, target.labels[0], colour="white")

    pairs = [] if several else Associations.of(model, outline).pairs(min(dimensions, len(nodes)))
    for first, second, weight in pairs:
        _draw_association(canvas, coarse.boxes[first], coarse.boxes[second], second - first, weight)
    keys = [Key("raises", POSITIVE), Key("lowers", NEGATIVE)]
    keys += [Key("unstable", MUTED, "dashed")] * any(node.unstable for node in (*nodes, *leaves))
    canvas.legend(keys + [Key("association", MUTED, "dotted")] * bool(pairs), bottom + 22)
    shares = "share of all influence, by column and dimension"
    sizes = shares if outline.additive else "weight"
    canvas.text(canvas.width / 2, bottom + 42, f"Width and figure: {sizes}.", size=11, colour=MUTED)
    return canvas.figure


class _Column:
    """Boxes of one width, one above the other."""

    def __init__(self, names: Sequence[str], letters: int, left: float) -> None:
        self.labels = [wrapped(name, letters, 4) for name in names]
        lines = [label.split("\n") for label in self.labels]
        longest = max((len(line) for each in lines for line in each), default=0)
        self.width = max(longest, 10) * LETTER_WIDTH + PADDING
        self.heights = [len(each) * LINE_HEIGHT + PADDING for each in lines]
        self.x, self.right = left + self.width / 2, left + self.width
        self.boxes: list[Box] = []

    def put(self, at: int, y: float) -> None:
        self.boxes.append(Box(self.x, y, self.width, self.heights[at]))


def _words(node: Node, several: bool) -> str:
    return f"{node.name} \N{RIGHTWARDS ARROW} {node.moves}" if several and node.moves else node.name


def _stack(fine: _Column, coarse: _Column, counts: Sequence[int]) -> float:
    """Give each dimension a band that holds its concepts, and say where the last band ends."""
    top, first = float(HEAD), 0
    for at, count in enumerate(counts):
        heights = fine.heights[first : first + count]
        needed = sum(heights) + BETWEEN_CONCEPTS * (count - 1)
        band = max(needed, coarse.heights[at], LEAST_BAND)
        coarse.put(at, top + band / 2)
        y = top + (band - needed) / 2
        for each, height in enumerate(heights, first):
            fine.put(each, y + height / 2)
            y += height + BETWEEN_CONCEPTS
        top, first = top + band + BETWEEN_DIMENSIONS, first + count
    return max(top - BETWEEN_DIMENSIONS, HEAD + LEAST_BAND)


def _draw(
    canvas: Canvas,
    column: _Column,
    nodes: Sequence[Node],
    ends: Sequence[Box],
    largest: float,
    fill: str = "white",
) -> None:
    along = np.linspace(0, 1, 200)
    eased = np.clip((along - 0.3) / 0.58, 0, 1)
    eased = eased**2 * (3 - 2 * eased)
    for at, (node, box, end) in enumerate(zip(nodes, column.boxes, ends, strict=True)):
        canvas.box(box, fill, *((INK, 1.4) if node.rank else (LINE, 1)))
        canvas.text(box.x, box.y, column.labels[at], colour=MUTED if node.is_rest else INK)
        siblings = [each for each, other in enumerate(ends) if other is end]
        lane = (siblings.index(at) + 0.5) / len(siblings) - 0.5
        xs = column.right + along * (end.x - end.width / 2 - 1 - column.right)
        ys = box.y + eased * (end.y + lane * (end.height - 4) - box.y)
        thickness = 0.8 + THICKEST * min(node.size / largest, 1)
        stroke: Stroke = "dashed" if node.unstable else "solid"
        canvas.line(np.column_stack([xs, ys]), colour_of(node.sign), thickness, stroke, 0.9)
        colour = colour_of(node.sign)
        canvas.text(
            column.right + 4, box.y - 7 - thickness / 2, node.figure, "left", size=10, colour=colour
        )


def _draw_association(canvas: Canvas, upper: Box, lower: Box, apart: int, weight: float) -> None:
    bend = 0 if apart == 1 else upper.width + 30 + 14 * apart
    ends = (np.array([[box.x, box.y]]) for box in (upper, lower))
    points = curve_points(next(ends), next(ends), np.array([bend]), 100)[0]
    canvas.line(points, colour_of(weight), 1 + 1.5 * abs(weight), "dotted", 0.8)
