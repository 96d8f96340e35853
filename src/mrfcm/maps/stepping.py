"""The compiled loop that steps a block of scenarios until each has ended."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.maps.conventions import STOPS
from mrfcm.maps.transfer import ROUNDING, TRANSFERS

LOGISTIC, TANH, BIPOLAR, BIVALENT, TRIVALENT, SIGN, LINEAR, IDENTITY = range(len(TRANSFERS))
SETTLED, FIXED_POINT, NEVER, HORIZON = range(len(STOPS))

# A cycle returns to an earlier state far more closely than one step moves. Judging by this ratio
# keeps an oscillation that is slowly dying away from passing for one.
RETURNED = 1e-9
# A run that spirals into a cycle may first return closely after two laps, so the period is
# taken from the first time that it came this near.
NEARLY_RETURNED = 1e-6
EXPLODED = 1e100


@kernel
def _transfer(code: int, x: float) -> float:
    if code == LOGISTIC:
        return 1.0 / (1.0 + float(np.exp(-x)))
    if code <= BIPOLAR:
        return 2.0 / (1.0 + float(np.exp(-2.0 * x if code == TANH else -x))) - 1.0
    if code == IDENTITY:
        return x
    if code == LINEAR:
        return -1.0 if x < -1.0 else 1.0 if x > 1.0 else x
    threshold = 0.5 - ROUNDING if code == TRIVALENT else ROUNDING
    if x > threshold:
        return 1.0
    return -1.0 if x < -threshold and code != BIVALENT else 0.0


@kernel
def settle(
    states: Floats,
    clamps: Floats,
    offsets: Floats,
    scales: Floats,
    memory: Floats,
    transfers: Ints,
    matrix: Floats,
    first_edges: Ints,
    sources: Ints,
    weights: Floats,
    limit: int,
    tolerance: float,
    stop: int,
    path: Floats,
    steps: Ints,
    periods: Ints,
) -> None:
    """Replace each row of `states` by its last state, and fill in its `steps` and `periods`.

    A concept becomes `transfer(scale * (weighted sum + memory * state) + offset)`, or its clamp
    where that is not NaN. The sum uses `matrix` unless that is empty, and otherwise the edges
    `first_edges[j]:first_edges[j + 1]` into concept j. `clamps`, `offsets` and `weights` have one
    row, or one a scenario. `path`, unless empty, receives the state after each step.
    A period is 1 at a fixed point and 0 for a run that did not settle.
    """
    live, size = states.shape
    # Scenarios still running are packed at the top of `current`; `rows` says which they are.
    current, sums, anchors = states.copy(), states.copy(), states.copy()
    rows, laps = np.empty(live, np.int64), np.empty(live, np.int64)
    for row in range(live):
        rows[row], laps[row], steps[row], periods[row] = row, 0, limit, 0
    anchored = 0
    for step in range(1, limit + 1):
        if live == 0:
            break
        if len(matrix):
            np.dot(current[:live], matrix, sums[:live])
        # Brent's method: compare with one saved state, which is renewed ever more rarely.
        renew = step > 2 * anchored
        for slot in range(live - 1, -1, -1):
            row = rows[slot]
            if not len(matrix):
                own = row if len(weights) > 1 else 0
                for j in range(size):
                    total = 0.0
                    for edge in range(first_edges[j], first_edges[j + 1]):
                        total += weights[own, edge] * current[slot, sources[edge]]
                    sums[slot, j] = total

            clamp_row, offset_row = row if len(clamps) > 1 else 0, row if len(offsets) > 1 else 0
            change = distance = 0.0
            for j in range(size):
                value = clamps[clamp_row, j]
                if value != value:
                    total = sums[slot, j] + memory[j] * current[slot, j]
                    value = _transfer(transfers[j], scales[j] * total + offsets[offset_row, j])
                change = max(change, abs(value - current[slot, j]))
                distance = max(distance, abs(value - anchors[row, j]))
                current[slot, j] = value
            if step < len(path):
                for j in range(size):
                    path[step, row, j] = current[slot, j]

            if change <= tolerance:
                periods[row] = 1
                if stop < NEVER:
                    steps[row] = step
            elif change > EXPLODED:
                periods[row], steps[row] = 0, step
            elif periods[row] <= 1:
                periods[row] = 0
                if laps[row] == 0 and distance <= NEARLY_RETURNED * change:
                    laps[row] = step - anchored
                if distance <= RETURNED * change:
                    periods[row] = laps[row]
                    if stop == SETTLED:
                        # Go on to the point of the cycle that the full run would end on.
                        steps[row] = step + (limit - step) % laps[row]

            if step == steps[row]:
                live -= 1
                rows[slot] = rows[live]
                for j in range(size):
                    states[row, j] = current[slot, j]
                    current[slot, j] = current[live, j]
            elif renew:
                laps[row] = 0
                for j in range(size):
                    anchors[row, j] = current[slot, j]
        if renew:
            anchored = step
