"""A sheet to draw boxes, arrows and text on, measured in pixels with y growing downward."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Polygon, Rectangle

from mrfcm.arrays import Bools, Floats
from mrfcm.report.style import INK, LINE, MUTED, colour_of

PIXELS_AN_INCH, POINTS_AN_INCH = 96, 72
TEXT_SIZE = 12
# DejaVu Sans, which Matplotlib always has, is wider than the fonts of a page.
FONT_SHRINK = 0.92

Stroke = Literal["solid", "dashed", "dotted"]
DASHES = {"solid": "-", "dashed": (0, (3, 2)), "dotted": (0, (0.8, 1.2))}


class ShownOnce(Figure):
    def _repr_html_(self) -> None:
        # A notebook shows a cell's value, and then every figure that is still open.
        plt.close(self)


@dataclass(frozen=True)
class Box:
    x: float  # of the centre
    y: float
    width: float
    height: float

    def holds(self, points: Floats, margin: float = 0) -> Bools:
        reach = np.array([self.width, self.height]) / 2 + margin
        return np.asarray((np.abs(points - [self.x, self.y]) <= reach).all(axis=1))


@dataclass(frozen=True)
class Key:
    """One entry of a legend."""

    label: str
    colour: str
    stroke: Stroke = "solid"


class Canvas:
    """A new figure of the drawing's own size, or the drawing scaled to fit the axes given."""

    def __init__(self, width: float, height: float, ax: Axes | None = None) -> None:
        if ax is None:
            inches = width / PIXELS_AN_INCH, height / PIXELS_AN_INCH
            ax = plt.figure(figsize=inches, dpi=144, FigureClass=ShownOnce).add_axes((0, 0, 1, 1))
        figure = ax.figure.figure  # Axes may lie in a subfigure.
        self.ax, self.figure, self.width, self.height = ax, figure, width, height
        room = ax.get_window_extent()
        self.points = min(room.width / width, room.height / height) * POINTS_AN_INCH / figure.dpi
        ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
        ax.set_axis_off()

    def text(
        self,
        x: float,
        y: float,
        words: str,
        align: str = "center",
        *,
        size: float = TEXT_SIZE,
        colour: str = INK,
        bold: bool = False,
        backed: bool = False,
        turn: float = 0,
    ) -> None:
        backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0}
        self.ax.text(
            x,
            y,
            words,
            fontsize=size * FONT_SHRINK * self.points,
            color=colour,
            fontweight="bold" if bold else "normal",
            ha=align,
            va="center",
            rotation=turn,
            rotation_mode="anchor",
            bbox=backing if backed else None,
            zorder=5,
            # Names are users' text: "$5 to $10" is no formula.
            parse_math=False,
            usetex=False,
        )

    def box(self, box: Box, fill: str = "white", outline: str = LINE, line: float = 1) -> None:
        corner = box.x - box.width / 2, box.y - box.height / 2
        shape = FancyBboxPatch(corner, box.width, box.height, "round,pad=0,rounding_size=5")
        shape.set(facecolor=fill, edgecolor=outline, linewidth=line * self.points, zorder=4)
        self.ax.add_artist(shape)

    def bar(
        self, left: float, right: float, y: float, height: float, colour: str, alpha: float = 1
    ) -> None:
        shape = Rectangle((left, y - height / 2), right - left, height)
        shape.set(facecolor=colour, alpha=alpha, linewidth=0)
        self.ax.add_artist(shape)

    def line(
        self,
        points: Floats | Sequence[tuple[float, float]],
        colour: str,
        width: float = 1,
        stroke: Stroke = "solid",
        alpha: float = 1,
    ) -> None:
        line = Line2D(*np.transpose(points), color=colour, alpha=alpha, solid_capstyle="butt")
        line.set(linewidth=width * self.points, linestyle=DASHES[stroke], zorder=2)
        self.ax.add_artist(line)

    def arrow(
        self, points: Floats, sign: float, width: float, stroke: Stroke = "solid", alpha: float = 1
    ) -> None:
        """Follow closely spaced points. A negative edge ends in a bar, for grey print."""
        tip, size = points[-1], 5 + 1.3 * width
        shaft = points[np.hypot(*(points - tip).T) >= size]
        if not len(shaft):
            return
        along = (tip - shaft[-1]) / np.hypot(*(tip - shaft[-1]))
        across = np.array([-along[1], along[0]]) * size * 0.55
        base = tip - along * (1.5 + width / 3 if sign < 0 else size)
        front = [tip - across, tip + across] if sign < 0 else [tip]
        head = Polygon([base + across, base - across, *front])
        head.set(facecolor=colour_of(sign), alpha=alpha, linewidth=0, zorder=3)
        self.ax.add_artist(head)
        self.line(np.vstack([shaft, base]), colour_of(sign), width, stroke, alpha)

    def legend(self, keys: Sequence[Key], y: float) -> None:
        """A centred row of keys."""
        widths = [44 + 6 * len(key.label) for key in keys]
        x = (self.width - sum(widths) + 14) / 2
        for key, width in zip(keys, widths, strict=True):
            self.line([(x, y), (x + 22, y)], key.colour, 2.5, key.stroke)
            self.text(x + 28, y, key.label, "left", size=11, colour=MUTED)
            x += width
