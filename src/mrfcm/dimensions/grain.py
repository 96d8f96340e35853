"""Rows that are dated more coarsely than the cut-offs."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Grain, Steps

GRAINS: tuple[Grain, ...] = ("", "D", "M", "Y")
DATES_READ = 2_000
# Fewer dates than this could all fall on the first of a month by chance.
FEWEST_DATES = 4


def grain_of(graph: Graph, steps: Steps) -> Grain:
    """The coarsest unit on whose starts all the dates of some table on the path fall."""
    downs = [at for at, step in enumerate(steps) if step.down]
    dated = (graph.arrival_times(step) for step in steps[min(downs, default=len(steps)) :])
    found = [] if graph.cutoffs is None else [_grain(each) for each in dated if each is not None]
    return max(found, key=GRAINS.index, default="")


def round_down(seconds: Floats, grain: Grain) -> Floats:
    """The start of the day, month or year in which each time lies."""
    if not grain:
        return seconds
    starts = np.floor(seconds).astype("datetime64[s]").astype(f"datetime64[{grain}]")
    return starts.astype("datetime64[s]").astype(float)


def _grain(times: Floats) -> Grain:
    times = times[:: 1 + len(times) // DATES_READ]
    dates = np.unique(times[np.isfinite(times)])
    units = GRAINS if len(dates) >= FEWEST_DATES else GRAINS[:2]
    return [unit for unit in units if np.array_equal(round_down(dates, unit), dates)][-1]
