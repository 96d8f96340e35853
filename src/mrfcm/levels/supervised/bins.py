"""Each measure cut into a few bins of about equal counts, between which terms can step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel, vector_kernel
from mrfcm.dimensions.hashing import Hashes, scramble
from mrfcm.levels.supervised.sparse import exceptions_of
from mrfcm.parallel import in_threads

STEPS = 24
MAX_STEPS = 64
ENTITIES_SORTED = 4_096
MIN_IN_A_BIN = 3
CELLS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Bins:
    """Code 0 is a missing value. Step j of a measure lies between its codes j + 1 and j + 2."""

    codes: Ints  # measure, entity
    counts: Ints  # of each measure's steps
    below: Floats  # measure, step: the nearest value on either side of it
    above: Floats

    @classmethod
    def of(cls, measures: Floats, steps: int | None = None) -> "Bins":
        """The entities must be shuffled already: the steps come from the first ones."""
        size, entities = measures.shape
        steps = steps or (STEPS if entities <= ENTITIES_SORTED else MAX_STEPS)
        below, above = np.zeros((2, size, steps + 2), measures.dtype)
        codes, counts = np.empty(measures.shape, np.uint8), np.zeros(size, np.int64)

        def fill(rows: slice) -> None:
            ranked = np.sort(measures[rows, :ENTITIES_SORTED], axis=1)
            _find_steps(ranked, steps, counts[rows], below[rows], above[rows])
            _encode(measures[rows], counts[rows], below[rows], codes[rows])

        stride = max(1, CELLS_AT_ONCE // entities)
        in_threads(fill, [slice(first, first + stride) for first in range(0, size, stride)])
        return cls(codes, counts, below, above)

    @classmethod
    def joined(cls, parts: Sequence["Bins"], kept: Sequence[Bools]) -> "Bins":
        fields = zip(*((p.codes, p.counts, p.below, p.above) for p in parts), strict=True)
        return cls(*(stacked(list(each), kept, np.result_type(*each)) for each in fields))

    def take(self, chosen: Ints) -> "Bins":
        return Bins(self.codes[chosen], self.counts[chosen], self.below[chosen], self.above[chosen])

    @cached_property
    def exceptions(self) -> tuple[Ints, Ints, Ints]:
        """For measures on which nearly all entities agree: their code, and lists of the others.

        The lists come as starts and entities. Any other measure has the code -1 and no list.
        """
        is_sparse, usual, starts, entities = exceptions_of(self.codes)
        return np.where(is_sparse, usual.astype(np.int64), -1), starts, entities

    def correlations(self, values: Floats) -> Floats:
        """The share of the variance in `values` that a line in each measure's codes explains.

        `values` has a row for each of the first entities.
        """
        centred = (values - values.mean(axis=0)).astype(np.float32)
        out = np.empty(len(self.codes))
        _correlate(self.codes, np.ascontiguousarray(centred.T), out)
        return out / (float((centred**2).sum()) or np.inf)


def informative(parts: Sequence[Bins]) -> list[Bools]:
    """Whether each measure splits the entities, and does so unlike any earlier measure."""
    factors = scramble(np.arange(1, parts[0].codes.shape[1] + 1, dtype=np.uint64))
    prints = [np.empty(len(each.codes), np.uint64) for each in parts]
    for each, own in zip(parts, prints, strict=True):
        _fingerprint(each.codes, factors, own)
    every = np.concatenate(prints)
    first = np.zeros(len(every), np.bool_)
    first[np.unique(every, return_index=True)[1]] = True
    return np.split(first & (every != 0), np.cumsum([len(each) for each in prints])[:-1])


def stacked(parts: list[NDArray[Any]], kept: Sequence[Bools], kind: DTypeLike) -> NDArray[Any]:
    """The `kept` rows of some arrays. The list is emptied on the way, to give their memory back."""
    end = sum(int(np.count_nonzero(each)) for each in kept)
    found = np.empty((end, *parts[0].shape[1:]), kind)
    for rows in map(np.flatnonzero, reversed(kept)):
        parts.pop().astype(kind, copy=False).take(rows, 0, found[end - len(rows) : end], "clip")
        end -= len(rows)
    return found


@kernel
def _find_steps(ranked: Floats, steps: int, counts: Ints, below: Floats, above: Floats) -> None:
    for m in range(len(ranked)):
        values = ranked[m]
        known = len(values)
        while known and values[known - 1] != values[known - 1]:
            known -= 1
        fewest = max(1, min(MIN_IN_A_BIN, known // 8))
        stride = -(-known // steps)
        last = 0
        for i in range(fewest, known - fewest + 1):
            if values[i] == values[i - 1] or counts[m] == below.shape[1]:
                continue
            # A value that many entities share gets a bin of its own, however few come before it.
            crowded = i + stride <= known and values[i] == values[i + stride - 1]
            if i - last >= stride or crowded:
                below[m, counts[m]], above[m, counts[m]] = values[i - 1], values[i]
                counts[m] += 1
                last = i


@kernel
def _encode(measures: Floats, counts: Ints, below: Floats, codes: Ints) -> None:
    for m in range(len(measures)):
        values, out = measures[m], codes[m]
        for first in range(0, len(values), 4_096):  # a stretch that stays in the cache
            some, into = values[first : first + 4_096], out[first : first + 4_096]
            for i in range(len(some)):
                into[i] = some[i] == some[i]
            for step in range(counts[m]):
                edge = below[m, step]
                for i in range(len(some)):
                    into[i] += some[i] > edge


@kernel
def _fingerprint(codes: Ints, factors: Hashes, prints: Hashes) -> None:
    """Zero for a measure on which all entities agree."""
    for m in range(len(codes)):
        total, differences = np.uint64(0), 0
        for i in range(codes.shape[1]):
            total += factors[i] * np.uint64(codes[m, i])
            differences |= codes[m, i] ^ codes[m, 0]
        prints[m] = total if differences else 0


@vector_kernel
def _correlate(codes: Ints, centred: Floats, out: Floats) -> None:
    size = centred.shape[1]
    row = np.empty(size, np.float32)
    for m in range(len(codes)):
        usual, total, squares = np.int32(codes[m, 0]), np.float32(0), np.float32(0)
        for i in range(size):
            row[i] = np.int32(codes[m, i]) - usual
            total, squares = total + row[i], squares + row[i] * row[i]
        explained = 0.0
        for output in range(len(centred)):
            covariance = np.float32(0)
            for i in range(size):
                covariance += row[i] * centred[output, i]
            explained += float(covariance) ** 2
        variance = np.float64(squares) - np.float64(total) ** 2 / size
        out[m] = explained / variance if variance > 0.25 else 0.0
