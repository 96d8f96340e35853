"""The one product that the ridge repeats, for dense and sparse terms."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import adder, unsigned, vector_kernel
from mrfcm.levels.supervised.sparse import MAX_SHARE, exceptions_of

FEW_DIRECTIONS = 12
SPARSE_SHARE_A_DIRECTION = 0.006  # The more directions, the more a list of exceptions saves.
LANES = 16

_add_times = adder(LANES)


class Covariance:
    """Each fit's prior covariance of the entities' scores: `values.T * priors @ values`."""

    def __init__(self, values: Floats, priors: Floats, width: int) -> None:
        count = len(priors) * width
        found = exceptions_of(values, min(count * SPARSE_SHARE_A_DIRECTION, MAX_SHARE))
        is_sparse, usual, starts, entities = found
        self._values, self._priors = values, priors.repeat(width, axis=0)
        self._dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
        owners = sparse.repeat(np.diff(starts)[sparse])
        self._lanes = -count // LANES * -LANES
        self._sparse = (
            usual[sparse],
            np.append(starts[sparse], starts[-1]),
            entities,
            values[owners, entities[:-1]] - usual[owners],
            self._across(self._priors[:, sparse]),
        )
        self._for_blas = values[self._dense] if count > FEW_DIRECTIONS else None

    def _across(self, rows: Floats) -> Floats:
        """Transposed, and padded to whole vectors."""
        found = np.zeros((rows.shape[1], self._lanes), np.float32)
        found[:, : len(rows)] = rows.T
        return found

    def times(self, directions: Floats) -> Floats:
        """By (fit, output, entity), as they are."""
        flat = directions.reshape(len(self._priors), -1)
        if self._for_blas is None:
            _add_dense(self._values, self._dense, self._priors, flat, out := np.zeros_like(flat))
        else:
            out = (flat @ self._for_blas.T * self._priors[:, self._dense]) @ self._for_blas
        if len(self._dense) < len(self._values):
            across, room = self._across(flat), np.zeros((3, self._lanes), np.float32)
            room[0, : len(flat)], sparse = flat.sum(axis=1), np.zeros_like(across)
            _add_sparse(*self._sparse, across, room[0], room[1], room[2], sparse)
            out += (sparse + room[2]).T[: len(flat)]
        return out.reshape(directions.shape)


@vector_kernel
def _add_dense(
    values: Floats, terms: Ints, priors: Floats, directions: Floats, out: Floats
) -> None:
    """Four terms at a time, each read only once. BLAS is far slower with so few directions."""
    last, zero = len(terms) - 1, np.float32(0)
    for at in range(0, len(terms), 4):
        t0, t1 = terms[at], terms[min(at + 1, last)]
        t2, t3 = terms[min(at + 2, last)], terms[min(at + 3, last)]
        v0, v1, v2, v3 = values[t0], values[t1], values[t2], values[t3]
        for k in range(len(directions)):
            a = b = c = d = zero
            for e in range(len(v0)):
                a, b = a + v0[e] * directions[k, e], b + v1[e] * directions[k, e]
                c, d = c + v2[e] * directions[k, e], d + v3[e] * directions[k, e]
            a, b = a * priors[k, t0], b * priors[k, t1] if t0 < t1 else zero
            c, d = c * priors[k, t2] if t1 < t2 else zero, d * priors[k, t3] if t2 < t3 else zero
            for e in range(len(v0)):
                out[k, e] += a * v0[e] + b * v1[e] + c * v2[e] + d * v3[e]


@vector_kernel
def _add_sparse(
    usual: Floats,
    starts: Ints,
    entities: Ints,
    offsets: Floats,
    priors: Floats,
    directions: Floats,
    totals: Floats,
    weights: Floats,
    everyone: Floats,
    out: Floats,
) -> None:
    """A term is its `usual` value, plus `offsets` for some entities. Directions are columns.

    What all entities get alike goes to `everyone`, and the rest to `out`.
    """
    lanes = len(totals)
    for t in range(len(usual)):
        for k in range(lanes):
            weights[k] = usual[t] * totals[k]
        for at in range(starts[t], starts[t + 1]):
            row = entities[unsigned(at)] * lanes
            for first in range(0, lanes, LANES):
                _add_times(weights, first, directions, row + first, offsets[unsigned(at)])
        for k in range(lanes):
            weights[k] *= priors[t, k]
            everyone[k] += usual[t] * weights[k]
        for at in range(starts[t], starts[t + 1]):
            row = entities[unsigned(at)] * lanes
            for first in range(0, lanes, LANES):
                _add_times(out, row + first, weights, first, offsets[unsigned(at)])
