"""The paper's Figures 3 to 7, drawn from our own run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from mrfcm.atomic import replacing
from mrfcm.paper.experiment import Experiment, Stop
from mrfcm.report.figures import plot_associations, plot_model
from mrfcm.report.palette import INK, MUTED, NEGATIVE, POSITIVE

STYLES = ((INK, "o"), (POSITIVE, "s"), (NEGATIVE, "^"))


def write_pictures(experiment: Experiment, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a PNG file for each figure, and give their paths."""
    written = []
    for name, figure in _figures(experiment):
        written.append(Path(folder, f"{name}.png"))
        try:
            with replacing(written[-1]) as draft:
                figure.savefig(draft)
        finally:
            plt.close(figure)
    return written


def plot_stops(stops: Mapping[str, Sequence[Stop]]) -> Figure:
    """Draw the time of a fit against its fitness threshold (Figure 6)."""
    figure = Figure(figsize=(6.4, 4), dpi=144, layout="constrained")
    ax = figure.subplots()
    for (name, each), (colour, marker) in zip(stops.items(), STYLES, strict=True):
        thresholds, times = [s.threshold for s in each], [1000 * s.seconds for s in each]
        fills = [colour if s.fitness >= s.threshold else "white" for s in each]
        ax.plot(thresholds, times, color=colour, marker=marker, markersize=4, label=name)
        ax.scatter(thresholds, times, 36, fills, marker=marker, edgecolors=colour, zorder=3)
    ax.set(xlabel="fitness threshold (mean error, a = 1)", ylabel="time of one fit (ms)")
    ax.set_ylim(bottom=0)
    ax.set_title("Hollow: not reached, so the search ended on a stall.", size=9, color=MUTED)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="upper left")
    return figure


def _figures(experiment: Experiment) -> Iterator[tuple[str, Figure]]:
    for number, (name, model) in enumerate(experiment.models.items(), 3):
        yield f"figure-{number}-structure-{name}", plot_model(model)
    yield "figure-6-time", plot_stops(experiment.stops)
    yield "figure-7-matrix-BK2", plot_associations(experiment.models["BK2"])
