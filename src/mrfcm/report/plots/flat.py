"""A flat map as a figure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrfcm.arrays import Floats
from mrfcm.maps.map import Map
from mrfcm.report.palette import INK, LINE, MUTED, NEGATIVE, POSITIVE, WASH, colour_of
from mrfcm.report.placing import Sketch, curve_points, place
from mrfcm.report.plots.canvas import Box, Canvas, Key, Stroke
from mrfcm.report.text import signed

MARGIN, FOOT, LEAST_WIDTH = 30, 44, 420
MOST_EDGES_LABELLED, MOST_EDGES_IN_FULL = 24, 60
KEYS = (Key("raises", POSITIVE), Key("lowers", NEGATIVE))


def plot_map(m: Map, ax: Axes | None = None) -> Figure:
    """Draw a map: colour and arrowhead give an edge's sign, and width its strength."""
    sketch = Sketch.of(m)
    placed, edges = place(sketch), sketch.edges
    span = placed.centres.max(axis=0)
    width = max(span[0] + placed.width + 2 * MARGIN, LEAST_WIDTH)
    top = MARGIN + placed.heights.max() / 2
    centres = placed.centres + np.array([(width - span[0]) / 2, top])
    canvas = Canvas(width, span[1] + 2 * top + FOOT, ax)

    boxes = [Box(x, y, placed.width, h) for (x, y), h in zip(centres, placed.heights, strict=True)]
    for at, (box, label) in enumerate(zip(boxes, placed.labels, strict=True)):
        canvas.box(box, *((WASH, INK, 1.8) if at in sketch.leaders else ("white", LINE, 1)))
        canvas.text(box.x, box.y, label)

    curves = curve_points(centres[edges.sources], centres[edges.targets], placed.bends, 300)
    strongest, taken = np.abs(edges.weights).max(initial=0), list(boxes)
    for at in np.argsort(np.abs(edges.weights), kind="stable"):
        source, target, weight = (
            boxes[edges.sources[at]],
            boxes[edges.targets[at]],
            edges.weights[at],
        )
        points = _loop(source) if source is target else curves[at]
        points = points[~(source.holds(points) | target.holds(points, 2))]
        faint = len(edges) > MOST_EDGES_IN_FULL and edges.sources[at] not in sketch.leaders
        thickness = 0.6 + (2 if faint else 3) * abs(weight) / strongest
        stroke: Stroke = "dashed" if sketch.unstable[at] else "solid"
        canvas.arrow(points, weight, thickness, stroke, 0.3 if faint else 0.9)
        if len(edges) <= MOST_EDGES_LABELLED:
            _label(canvas, points, weight, taken)

    unsure = [Key("sign unsure", MUTED, "dashed")] * bool(sketch.unstable.any())
    canvas.legend([*KEYS, *unsure], canvas.height - FOOT + 4)
    outlined = "Outlined: the most influence on others." if sketch.leaders else ""
    if len(edges) > MOST_EDGES_IN_FULL:
        outlined += " Other concepts' edges are pale."
    note = f"Wider is stronger. {outlined}\n{sketch.omission}".strip()
    canvas.text(width / 2, canvas.height - 18, note, size=11, colour=MUTED)
    return canvas.figure


def _loop(box: Box) -> Floats:
    angles = np.linspace(np.pi * 0.75, np.pi * 2.75, 80)
    corner = np.array([box.x + box.width / 2, box.y - box.height / 2])
    loop: Floats = corner + 12 * np.column_stack([np.cos(angles), np.sin(angles)])
    return loop


def _label(canvas: Canvas, points: Floats, weight: float, taken: list[Box]) -> None:
    """Write a weight as near the middle of its edge as is free, or not at all."""
    middle_first = points[np.argsort(np.abs(np.arange(len(points)) - 0.45 * len(points)))]
    grown = (Box(box.x, box.y, box.width + 36, box.height + 14) for box in taken)
    free = middle_first[~np.any([box.holds(middle_first) for box in grown], axis=0)]
    if len(free):
        x, y = free[0]
        canvas.text(x, y, signed(weight), size=10, colour=colour_of(weight), backed=True)
        taken.append(Box(x, y, 36, 14))
