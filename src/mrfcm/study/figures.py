"""A study's figures, sized for a journal's page and readable in grey."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mrfcm.errors import SettingError
from mrfcm.report.canvas import ShownOnce
from mrfcm.report.style import INK, LINE, MUTED, wrapped

WIDTH = 6.5  # inches
# Okabe and Ito's colours, ordered so that neighbours differ in lightness too.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#f0e442", "#d55e00", "#56b4e9", "#cc79a7", "#555555")
HATCHES = ("", "", "////", "", "....", "\\\\\\\\", "xxxx", "")
MARKERS, DASHES = "os^Dv<>P", ("-", "--", "-.", ":")
MAX_GROUPS = len(COLOURS)
PANELS_A_ROW = 3

STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.axisbelow": True,
    "grid.color": LINE,
    "grid.linewidth": 0.5,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    # Names are users' text: "$5 to $10" is no formula.
    "text.parse_math": False,
    "text.usetex": False,
}

Groups = Mapping[str, Sequence[str]]


@contextmanager
def _figure(height: float, title: str = "") -> Iterator[Figure]:
    with plt.rc_context(STYLE):
        size = WIDTH, height
        figure = plt.figure(figsize=size, dpi=144, layout="constrained", FigureClass=ShownOnce)
        if title:
            figure.suptitle(wrapped(title, 80, 2))
        yield figure


def _check(groups: Groups) -> None:
    if len(groups) > MAX_GROUPS:
        raise SettingError(f"A figure shows up to {MAX_GROUPS} groups, not {len(groups)}.")


def _legend(figure: Figure, handles: list[Any], groups: Groups) -> None:
    labels = [f"{wrapped(name, 24, 2)} (n = {len(each)})" for name, each in groups.items()]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 3))


def _nothing_changes(title: str) -> Figure:
    with _figure(1.2, title) as figure:
        figure.text(0.5, 0.4, "No other concept changes in any map.", ha="center")
    return figure


def bars(table: pd.DataFrame, value: str, groups: Groups, label: str, title: str = "") -> Figure:
    """A bar for each concept and group, with a line from `low` to `high`."""
    _check(groups)
    concepts = list(dict.fromkeys(table["concept"]))
    if not concepts:
        return _nothing_changes(title)
    rows, thickness = np.arange(len(concepts)), 0.8 / len(groups)
    with _figure(1.3 + len(concepts) * max(0.3, 0.08 + 0.11 * len(groups)), title) as figure:
        ax, handles = figure.add_subplot(), []
        for at, name in enumerate(groups):
            own = table[table["group"] == name].set_index("concept").reindex(concepts)
            places = rows - 0.4 + thickness * (at + 0.5)
            look: Any = {"color": COLOURS[at], "hatch": HATCHES[at], "edgecolor": "white"}
            handles.append(ax.barh(places, own[value].fillna(0), thickness, lw=0.4, **look))
            ax.hlines(places, own["low"], own["high"], INK, linewidth=0.9)
        ax.set_yticks(rows, [wrapped(name, 30, 2) for name in concepts], parse_math=False)
        ax.set(ylim=(len(concepts) - 0.4, -0.6), xlabel=label)
        ax.axvline(0, color=INK, linewidth=0.7)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        ax.grid(axis="x")
        _legend(figure, handles, groups)
    return figure


def trajectories(paths: pd.DataFrame, groups: Groups, title: str) -> Figure:
    """A panel a concept and a line a group, up to the step from which nothing visibly moves."""
    _check(groups)
    if paths.columns.empty:
        return _nothing_changes(title)
    moves = paths.groupby(level="group").diff().abs().max(axis=1).groupby(level="step").max()
    last = max(moves.index[moves > 0.005 * paths.abs().max(axis=None)], default=1) + 2
    columns = min(PANELS_A_ROW, len(paths.columns))
    rows = -(-len(paths.columns) // columns)
    with _figure(0.9 + 1.7 * rows, title) as figure:
        axes = figure.subplots(rows, columns, sharey="row", squeeze=False).ravel()
        for at, (ax, concept) in enumerate(zip(axes, paths.columns, strict=False)):
            handles = []
            for name, colour, marker, dash in zip(groups, COLOURS, MARKERS, cycle(DASHES)):
                line = paths.loc[name, concept].loc[:last]
                handles += ax.plot(line, color=colour, marker=marker, ms=2.5, ls=dash, lw=1.2)
            ax.axhline(0, color=LINE, linewidth=0.8, zorder=0)
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            ax.set_title(wrapped(concept, 26, 2))
            ax.set_xlabel("Step" if at + columns >= len(paths.columns) else "")
            ax.set_ylabel("" if at % columns else "Mean change")
        for ax in axes[len(paths.columns) :]:
            ax.remove()
        _legend(figure, handles, groups)
    return figure


def accumulation(curves: pd.DataFrame) -> Figure:
    """Distinct concepts and edges against the number of maps."""
    with _figure(2.8) as figure:
        for ax, kind in zip(figure.subplots(1, 2), ("concepts", "edges"), strict=True):
            low, high = curves[f"{kind}_low"], curves[f"{kind}_high"]
            band = ax.fill_between(curves.index, low, high, color=COLOURS[0], alpha=0.2, lw=0)
            (line,) = ax.plot(curves[kind], color=COLOURS[0], marker="o" * (len(curves) < 15), ms=3)
            ax.set(xlabel="Number of maps", ylabel=f"Distinct {kind}", xlim=0, ylim=0)
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
            ax.grid(axis="y")
        labels = ["Mean over all orders of the maps", "95% of orders"]
        figure.legend([line, band], labels, loc="outside lower center", ncols=2)
    return figure
