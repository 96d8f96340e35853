"""Matplotlib figures of a model, an explanation, a flat map and its matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.explain.explanation import REASONS, Explanation
from mrfcm.levels.losses import Label
from mrfcm.maps.map import Map
from mrfcm.model.model import Model
from mrfcm.report.canvas import Box, Canvas, Key, Stroke
from mrfcm.report.examples import Waterfall
from mrfcm.report.layout import LETTER_WIDTH, LINE_HEIGHT, PADDING, Sketch, curve_points, place
from mrfcm.report.overview import MAX_DIMENSIONS, Associations, Node, Outline
from mrfcm.report.style import (
    INK,
    LINE,
    MUTED,
    NEGATIVE,
    POSITIVE,
    WASH,
    colour_of,
    counted,
    shade_of,
    signed,
    wrapped,
)

WIDTH, WATERFALL_MARGIN, WATERFALL_HEAD, WATERFALL_ROW, BAR = 720, 14, 58, 34, 16
BARS_LEFT, BARS_RIGHT, LETTERS = 400, 630, 56

FLAT_MARGIN, FLAT_FOOT, MIN_FLAT_WIDTH = 30, 44, 420
MAX_EDGES_LABELLED, MAX_EDGES_IN_FULL = 24, 60
KEYS = (Key("raises", POSITIVE), Key("lowers", NEGATIVE))

MEASURE_KEYS = (
    Key("more raises", POSITIVE),
    Key("more lowers", NEGATIVE),
    Key("no one direction", MUTED),
)

MATRIX_MARGIN, MATRIX_FOOT, MATRIX_ROW, MIN_MATRIX_WIDTH = 14, 48, 34, 380
MAX_UPRIGHT = 5

MARGIN, HEAD, WARNING_ROW, FOOT = 14, 34, 24, 56
GAP, BETWEEN_CONCEPTS, BETWEEN_DIMENSIONS, MIN_BAND = 120, 6, 16, 64
THICKEST = 5
# The paper's learner needs room for arrows between dimensions, and for two columns of directions.
ARROW_BAND, DIRECTION = 104, 84


def plot_explanation(
    explanation: Explanation, ax: Axes | None = None, *, top: int = REASONS
) -> Figure:
    """Draw the steps from the average entity's score to this one's, the `top` largest first."""
    fall = Waterfall.of(explanation, top)
    xs = [BARS_LEFT + place * (BARS_RIGHT - BARS_LEFT) for place in fall.places]
    labels = [f"{step.words} ({step.value})" if step.value else step.words for step in fall.steps]
    lines = max((wrapped(label, LETTERS, 4).count("\n") + 1 for label in labels), default=1)
    height = max(WATERFALL_ROW, LINE_HEIGHT * lines + 6)
    ys = [WATERFALL_HEAD + height * (row + 0.5) for row in range(len(labels) + 2)]
    canvas = Canvas(WIDTH, ys[-1] + height / 2 + WATERFALL_MARGIN, ax)
    canvas.text(WATERFALL_MARGIN, 20, wrapped(fall.title, 70, 1), "left", size=15, bold=True)
    canvas.text(WATERFALL_MARGIN, 41, wrapped(fall.verdict, 100, 1), "left", colour=MUTED)

    def row(y: float, words: str, figure: str, colour: str, bold: bool = False) -> None:
        canvas.text(
            WATERFALL_MARGIN,
            y,
            wrapped(words, LETTERS - 8 * bold, max(lines, 2)),
            "left",
            bold=bold,
        )
        canvas.text(WIDTH - WATERFALL_MARGIN, y, figure, "right", colour=colour, bold=bold)
        canvas.line(
            [(WATERFALL_MARGIN, y - height / 2), (WIDTH - WATERFALL_MARGIN, y - height / 2)],
            LINE,
            0.5,
        )

    ends = (0, "the average entity", fall.written_base), (-1, fall.meaning, fall.written_total)
    for at, words, score in ends:
        row(ys[at], words, score, INK, bold=True)
        canvas.bar(xs[at] - 1.5, xs[at] + 1.5, ys[at], BAR + 4, INK)
    for at, step in enumerate(fall.steps):
        row(ys[at + 1], labels[at], fall.written(step), colour_of(step.sign))
        canvas.bar(xs[at], xs[at + 1], ys[at + 1], BAR, colour_of(step.sign))
    for at, x in enumerate(xs):
        canvas.line([(x, ys[at] + BAR / 2), (x, ys[at + 1] - BAR / 2)], MUTED, 0.7)
    return canvas.figure


def plot_map(m: Map, ax: Axes | None = None) -> Figure:
    """Draw a map: colour and arrowhead give an edge's sign, and width its strength."""
    sketch = Sketch.of(m)
    placed, edges = place(sketch), sketch.edges
    span = placed.centres.max(axis=0)
    width = max(span[0] + placed.width + 2 * FLAT_MARGIN, MIN_FLAT_WIDTH)
    top = FLAT_MARGIN + placed.heights.max() / 2
    centres = placed.centres + np.array([(width - span[0]) / 2, top])
    canvas = Canvas(width, span[1] + 2 * top + FLAT_FOOT, ax)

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
        faint = len(edges) > MAX_EDGES_IN_FULL and edges.sources[at] not in sketch.leaders
        thickness = 0.6 + (2 if faint else 3) * abs(weight) / strongest
        stroke: Stroke = "dashed" if sketch.unstable[at] else "solid"
        canvas.arrow(points, weight, thickness, stroke, 0.3 if faint else 0.9)
        if len(edges) <= MAX_EDGES_LABELLED:
            _label(canvas, points, weight, taken)

    unsure = [Key("sign unsure", MUTED, "dashed")] * bool(sketch.unstable.any())
    canvas.legend([*KEYS, *unsure], canvas.height - FLAT_FOOT + 4)
    outlined = "Outlined: the most influence on others." if sketch.leaders else ""
    if len(edges) > MAX_EDGES_IN_FULL:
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


def plot_associations(
    model: Model, ax: Axes | None = None, *, label: Label | None = None
) -> Figure:
    """Draw the high-level map's weights, with a row a source.

    Among several classes, this is the matrix of `label`, or else of the commonest.
    """
    matrix = Associations.of(model, Outline.of(model), label)
    upright = len(matrix.names) <= MAX_UPRIGHT
    rows = [wrapped(name, 28, 2) for name in matrix.names]
    columns = [
        wrapped(name, *((12, 3) if upright else (28, 1))) for name in (*matrix.names, matrix.target)
    ]
    cell, slant = (112, 0.0) if upright else (54, 0.72 * LETTER_WIDTH * max(map(len, columns)))
    left = MATRIX_MARGIN + LETTER_WIDTH * max(
        (len(line) for row in rows for line in row.split("\n")), default=0
    )
    top = MATRIX_MARGIN + (8 + (slant or 14 * max(column.count("\n") + 1 for column in columns)))
    width = left + 8 + cell * len(columns) + max(slant - cell / 2, 0) + MATRIX_MARGIN
    left += 8 + max(MIN_MATRIX_WIDTH - width, 0) / 2
    canvas = Canvas(max(width, MIN_MATRIX_WIDTH), top + MATRIX_ROW * len(rows) + MATRIX_FOOT, ax)

    for j, name in enumerate(columns):
        x, is_target = left + cell * (j + 0.5), j == len(rows)
        if upright:
            canvas.text(x, (MATRIX_MARGIN + top - 4) / 2, name, bold=is_target)
        else:
            canvas.text(x, top - 8, name, "left", bold=is_target, turn=45)
    for i, name in enumerate(rows):
        canvas.text(left - 8, top + MATRIX_ROW * (i + 0.5), name, "right")
    for i, j in np.ndindex(matrix.weights.shape):
        weight = float(matrix.weights[i, j])
        x, y, shaded = (
            left + cell * j,
            top + MATRIX_ROW * (i + 0.5),
            weight and not matrix.unstable[i, j],
        )
        shade = (colour_of(weight), shade_of(weight)) if shaded else (WASH, 1.0)
        canvas.bar(x + 1, x + cell - 1, y, MATRIX_ROW - 2, *shade)
        if shaded:
            canvas.text(x + cell / 2, y, signed(weight))
        elif weight:
            canvas.text(x + cell / 2, y, f"({signed(weight)})", size=11, colour=MUTED)

    notes = ["In brackets: unstable."] * bool(matrix.unstable.any())
    notes += [f"{counted(matrix.omitted, 'weaker dimension')} not shown."] * bool(matrix.omitted)
    note = "The weight from each row to each column.\n" + " ".join(notes)
    canvas.text(canvas.width / 2, canvas.height - MATRIX_FOOT / 2, note, size=11, colour=MUTED)
    return canvas.figure


def plot_model(
    model: Model,
    ax: Axes | None = None,
    *,
    dimensions: int = MAX_DIMENSIONS,
    concepts: int = 4,
) -> Figure:
    """Draw the strongest `dimensions`, each fed by its leading `concepts`, and the target.

    Under the default learner, each of those concepts is a measure.
    """
    if dimensions < 1 or concepts < 1:
        raise SettingError("A figure needs at least one dimension and one concept.")
    outline = Outline.of(model)
    nodes = outline.shortened(dimensions, concepts, fewest=1)
    several = model.task == "multiclass"
    parts = [() if node.is_rest else node.parts for node in nodes]
    left = MARGIN if outline.additive else MARGIN + 2 * DIRECTION
    fine = _Column([_words(part, several) for each in parts for part in each], 46, left)
    coarse = _Column([_words(node, several) for node in nodes], 20, fine.right + GAP)
    letters = 24 if _label_stands_for_table(model, outline) else 18
    target = _Column([_target_words(model, outline)], letters, coarse.right + GAP + 20)
    band = MIN_BAND if outline.additive else ARROW_BAND
    head = HEAD + WARNING_ROW * outline.is_guessing
    bottom = _stack(fine, coarse, [len(each) for each in parts], band, head)
    notes = _notes(model, outline)
    target.put(0, (head + bottom) / 2)
    canvas = Canvas(target.right + MARGIN, bottom + FOOT + LINE_HEIGHT * (len(notes) - 1), ax)

    first = "Measures" if outline.additive else "Fine concepts"
    for column, title in ((fine, first), (coarse, "Dimensions"), (target, "Target")):
        canvas.text(column.x, head - 18, title, size=11, colour=MUTED)
    if outline.is_guessing:
        canvas.text(canvas.width / 2, 16, outline.warning, bold=True)
    leaves = [part for each in parts for part in each]
    owners = [box for box, each in zip(coarse.boxes, parts, strict=True) for _ in each]
    largest = max((node.size for node in nodes), default=0.0) or 1.0
    _draw(canvas, fine, leaves, owners, largest if outline.additive else 1.0)
    edges = _draw(
        canvas, coarse, nodes, target.boxes * len(nodes), largest if outline.additive else 1.0, WASH
    )
    for at, (scaler, scaled) in enumerate(outline.products_among(nodes)):
        _draw_product(canvas, edges[scaler], edges[scaled], at)
    canvas.box(target.boxes[0], INK, INK)
    canvas.text(target.x, target.boxes[0].y, target.labels[0], colour="white")

    matrix, among = Associations.of(model, outline), sum(not node.is_rest for node in nodes)
    among, keys = min(among, dimensions), list(MEASURE_KEYS if outline.additive else KEYS)
    keys += [Key("unstable", MUTED, "dashed")] * any(node.unstable for node in (*nodes, *leaves))
    if outline.additive:
        pairs = [] if several else matrix.pairs(among)
        for i, j, weight in pairs:
            _draw_association(canvas, coarse.boxes[i], coarse.boxes[j], j - i, weight)
        keys += [Key("association", MUTED, "dotted")] * bool(pairs)
    else:
        arrows = matrix.arrows(among)
        _draw_arrows(canvas, coarse.boxes, arrows)
        _draw_directions(canvas, leaves, fine.boxes, head - 18)
        keys += [
            Key("loading", MUTED),
            *[Key("between dimensions", MUTED, "dotted")] * bool(arrows),
        ]
    canvas.legend(keys, bottom + 22)
    for at, note in enumerate(notes):
        canvas.text(canvas.width / 2, bottom + 42 + LINE_HEIGHT * at, note, size=11, colour=MUTED)
    return canvas.figure


def _label_stands_for_table(model: Model, outline: Outline) -> bool:
    """The paper gives the target table a coarse concept even where it holds only the label."""
    paths = [dimension.steps for dimension in model.dimensions]
    return not outline.additive and bool(paths) and all(paths)


def _target_words(model: Model, outline: Outline) -> str:
    if not _label_stands_for_table(model, outline):
        return outline.target
    return f"{model.schema.target_ref.table}: {outline.target}"


def _notes(model: Model, outline: Outline) -> list[str]:
    if outline.additive:
        products = (f"\N{MULTIPLICATION SIGN} {each.summary}." for each in outline.products)
        lines = (line for each in products for line in wrapped(each, 90, 3).split("\n"))
        return ["Width and figure: share of all influence.", *lines]
    steps = model.levels.steps
    notes = [
        "Width and figure: weight"
        + f" (on the target, over all {steps} steps)" * (steps > 1)
        + ". Loadings are learned without the target, and say nothing of it.",
        "In the data: correlation with the target, grey if within noise. "
        "Bold: the model goes against the data.",
    ]
    if _label_stands_for_table(model, outline):
        notes.append(
            f"{model.schema.target_ref.table} has no fine concepts: its concept is the target."
        )
    return notes


def _draw_directions(canvas: Canvas, nodes: Sequence[Node], boxes: Sequence[Box], y: float) -> None:
    """Beside each fine concept: how it goes with the label, and how it moves the score."""
    data, score = MARGIN + DIRECTION / 2, MARGIN + 1.5 * DIRECTION - 6
    for x, title in ((data, "In the data"), (score, "On the score")):
        canvas.text(x, y, title, size=11, colour=MUTED)
    for node, box in zip(nodes, boxes, strict=True):
        if (loading := node.loading) is None:
            continue
        figure = "n/a" if loading.correlation is None else signed(loading.correlation)
        effect, bold = ("none", "raises", "lowers")[loading.effect], loading.against_data
        canvas.text(data, box.y, figure, colour=colour_of(loading.tendency), bold=bold)
        canvas.text(score, box.y, effect, colour=colour_of(loading.effect), bold=bold)


def _draw_arrows(
    canvas: Canvas, boxes: Sequence[Box], arrows: Sequence[tuple[int, int, float]]
) -> None:
    """Edges go down on the left and up on the right, round any dimension that lies between."""
    taken = list(boxes)
    for i, j, weight in sorted(arrows, key=lambda arrow: abs(arrow[0] - arrow[1])):
        source, target, apart = boxes[i], boxes[j], abs(i - j)
        shift = np.sign(i - j) * (20 if apart == 1 else source.width / 2 - 8)
        starts, ends = (np.array([[box.x + shift, box.y]]) for box in (source, target))
        points = curve_points(starts, ends, np.array([0 if apart == 1 else 40 + 16 * apart]), 300)[
            0
        ]
        points = points[~(source.holds(points) | target.holds(points, 2))]
        canvas.arrow(points, weight, 1 + 1.5 * abs(weight), "dotted", 0.9)
        _label(canvas, points if apart == 1 else points[: len(points) // 2], weight, taken)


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


def _stack(fine: _Column, coarse: _Column, counts: Sequence[int], least: float, head: int) -> float:
    """Give each dimension a band that holds its concepts, and say where the last band ends."""
    top, first = float(head), 0
    for at, count in enumerate(counts):
        heights = fine.heights[first : first + count]
        needed = sum(heights) + BETWEEN_CONCEPTS * (count - 1)
        band = max(needed, coarse.heights[at], least)
        coarse.put(at, top + band / 2)
        y = top + (band - needed) / 2
        for each, height in enumerate(heights, first):
            fine.put(each, y + height / 2)
            y += height + BETWEEN_CONCEPTS
        top, first = top + band + BETWEEN_DIMENSIONS, first + count
    return max(top - BETWEEN_DIMENSIONS, head + MIN_BAND)


def _draw(
    canvas: Canvas,
    column: _Column,
    nodes: Sequence[Node],
    ends: Sequence[Box],
    largest: float,
    fill: str = "white",
) -> list[Floats]:
    """Draw each node with its edge, and give the edges' points."""
    edges: list[Floats] = []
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
        edges.append(np.column_stack([xs, ys]))
        canvas.line(edges[-1], colour_of(node.sign), thickness, stroke, 0.9)
        colour = colour_of(node.sign)
        canvas.text(
            column.right + 4, box.y - 7 - thickness / 2, node.figure, "left", size=10, colour=colour
        )
    return edges


def _draw_product(canvas: Canvas, scaler: Floats, scaled: Floats, at: int) -> None:
    """From one concept's edge to a mark on that of the other, whose effect it scales."""
    start, end = (edge[int(len(edge) * (0.32 + 0.12 * at))] for edge in (scaler, scaled))
    canvas.line(np.array([start, end]), INK, 1.3)
    canvas.box(Box(start[0], start[1], 8, 8), INK, INK)
    canvas.box(Box(end[0], end[1], 15, 15), INK, INK)
    canvas.text(end[0], end[1], "\N{MULTIPLICATION SIGN}", colour="white", bold=True)


def _draw_association(canvas: Canvas, upper: Box, lower: Box, apart: int, weight: float) -> None:
    bend = 0 if apart == 1 else upper.width + 30 + 14 * apart
    ends = (np.array([[box.x, box.y]]) for box in (upper, lower))
    points = curve_points(next(ends), next(ends), np.array([bend]), 100)[0]
    canvas.line(points, colour_of(weight), 1 + 1.5 * abs(weight), "dotted", 0.8)
