"""Each measure cut into a few bins of about equal counts, between which terms can step."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel

STEPS = 24
MOST_STEPS = 64
ENTITIES_SORTED = 4_096
FEWEST_IN_A_BIN = 3


@dataclass(frozen=True, eq=False)
class Bins:
    """Code 0 is a missing value. Step j of a measure lies between its codes j + 1 and j + 2."""

    ranked: Floats  # measure, entity: a sample in rising order, with missing values last
    codes: Ints  # measure, entity
    counts: Ints  # of each measure's steps
    below: Floats  # measure, step: the nearest value on either side of it
    above: Floats

    @classmethod
    def of(cls, measures: Floats) -> "Bins":
        """The entities must be shuffled already: the steps come from the first ones."""
        size, entities = measures.shape
        ranked = np.sort(measures[:, :ENTITIES_SORTED], axis=1)
        steps = STEPS if entities <= ENTITIES_SORTED else MOST_STEPS
        below, above = np.zeros((2, size, steps + 2), np.float32)
        codes, counts = np.empty(measures.shape, np.uint8), np.zeros(size, np.int64)
        _find_steps(ranked, steps, counts, below, above)
        _encode(measures, counts, below, codes)
        return cls(ranked, codes, counts, below, above)

    def take(self, chosen: Ints) -> "Bins":
        parts = self.ranked, self.codes, self.counts, self.below, self.above
        return Bins(*(part[chosen] for part in parts))  # type: ignore[arg-type]

    def informative(self) -> Ints:
        """The measures that split the entities, and do so unlike any earlier measure."""
        prints = np.empty(len(self.codes), np.uint64)
        _fingerprint(self.codes, prints)
        first = np.sort(np.unique(prints, return_index=True)[1])
        partly_missing = np.isnan(self.ranked[:, -1]) & ~np.isnan(self.ranked[:, 0])
        return first[((self.counts > 0) | partly_missing)[first]]


@kernel
def _find_steps(ranked: Floats, steps: int, counts: Ints, below: Floats, above: Floats) -> None:
    for m in range(len(ranked)):
        values = ranked[m]
        known = len(values)
        while known and values[known - 1] != values[known - 1]:
            known -= 1
        fewest = max(1, min(FEWEST_IN_A_BIN, known // 8))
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
        for i in range(len(values)):
            out[i] = values[i] == values[i]
        for step in range(counts[m]):
            edge = below[m, step]
            for i in range(len(values)):
                out[i] += values[i] > edge


@kernel
def _fingerprint(codes: Ints, prints: Ints) -> None:
    for m in range(len(codes)):
        total = np.uint64(0)
        for i in range(codes.shape[1]):
            place = np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
            total += (place ^ (place >> np.uint64(29))) * place * np.uint64(codes[m, i])
        prints[m] = total
