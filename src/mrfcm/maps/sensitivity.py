"""How much one concept's last state depends on each other concept and on each edge."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mrfcm.errors import SettingError
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.engine import batches
from mrfcm.maps.scenarios import single_start, state_ranges, warn_if_moving
from mrfcm.maps.simulation import run
from mrfcm.maps.states import Values
from mrfcm.progress import progress

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

# Every concept or edge takes a few runs of the whole map.
MOST_CONCEPTS, MOST_EDGES = 5_000, 20_000
SLOPE_STEP = 1e-4


def sensitivity(m: "Map", outcome: str, start: Values = None) -> "pd.DataFrame":
    """A row for each other concept, the most influential first.

    `at_low` and `at_high` are the changes in `outcome` when the concept is clamped to either end
    of its range, `swing` is their difference, and `slope` is the change for each unit of a small
    move from its baseline. `settled` is false if any of these runs reached no fixed point.
    """
    import pandas as pd

    size, column = len(m.concepts), m.position(outcome)
    _refuse_above(MOST_CONCEPTS, size, "concepts")
    conventions, states = _precise(m), single_start(m, start)
    baseline = run(m, conventions, states)
    warn_if_moving("baseline", baseline)
    rest = baseline.final
    levels = [*state_ranges(m).T, rest - SLOPE_STEP, rest + SLOPE_STEP]
    beginnings = [rest if conventions.resume else states] * 2 + [rest] * 2
    ends, settled = np.empty((len(levels), size)), np.full(size, baseline.period == 1)
    for part in batches(size, size):
        chosen = np.arange(size) == np.arange(size)[part, None]
        for end, level, beginning in zip(ends, levels, beginnings, strict=True):
            runs = m.engine.run(conventions, beginning, np.where(chosen, level, np.nan))
            end[part] = runs.final[:, column] - rest[column]
            settled[part] &= runs.periods == 1
    low, high, below, above = ends
    slope = (above - below) / (2 * SLOPE_STEP)
    frame = pd.DataFrame(
        {"at_low": low, "at_high": high, "swing": high - low, "slope": slope, "settled": settled},
        pd.Index(m.concepts, name="concept"),
    )
    return frame.drop(m.concepts[column]).sort_values(
        "swing", key=abs, ascending=False, kind="stable"
    )


def edge_sensitivity(m: "Map", outcome: str, start: Values = None) -> "pd.DataFrame":
    """A row an edge, the most influential first.

    `without` is the change in `outcome` when the edge's weight is set to zero, and `slope` is the
    change for each unit of a small change of the weight.
    """
    import pandas as pd

    edges, column = m.edge_arrays, m.position(outcome)
    _refuse_above(MOST_EDGES, len(edges), "edges")
    conventions = _precise(m)
    baseline = run(m, conventions, single_start(m, start))
    warn_if_moving("baseline", baseline)
    levels = [np.zeros(len(edges)), edges.weights - SLOPE_STEP, edges.weights + SLOPE_STEP]
    ends, settled = np.empty((len(levels), len(edges))), np.full(len(edges), baseline.period == 1)
    with progress("Varying edges", len(edges)) as report:
        for part in batches(len(edges), len(edges) + edges.size):
            chosen = np.arange(len(edges)) == np.arange(len(edges))[part, None]
            for end, level in zip(ends, levels, strict=True):
                engine = m.engine.reweighted(edges, np.where(chosen, level, edges.weights))
                runs = engine.run(conventions, baseline.final)
                end[part] = runs.final[:, column] - baseline.final[column]
                settled[part] &= runs.periods == 1
            report(part.stop)
    without, below, above = ends
    names = np.array(m.concepts, dtype=object)
    frame = pd.DataFrame(
        {
            "source": names[edges.sources],
            "target": names[edges.targets],
            "weight": edges.weights,
            "without": without,
            "slope": (above - below) / (2 * SLOPE_STEP),
            "settled": settled,
        }
    )
    return frame.sort_values("without", key=abs, ascending=False, kind="stable", ignore_index=True)


def _precise(m: "Map") -> Conventions:
    """The map's conventions, with runs long enough that a slope is not lost in the tolerance."""
    steps = max(m.conventions.steps, 2000)
    return msgspec.structs.replace(m.conventions, steps=steps, tolerance=1e-11, stop="settled")


def _refuse_above(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise SettingError(
            f"Sensitivity takes maps of up to {limit:,} {things}, and this one has {count:,}. "
            "Simulate the scenarios that interest you instead."
        )
