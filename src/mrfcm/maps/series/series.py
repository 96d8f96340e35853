"""Time series as arrays, and the steps in them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.maps.scaling import Scaling


@dataclass(frozen=True)
class Series:
    """Runs of evenly spaced observations, end to end, with NaN for a missing value."""

    concepts: tuple[str, ...]
    values: Floats  # row, concept
    first: Bools  # marks the first row of each run

    @cached_property
    def low(self) -> Floats:
        return np.asarray(np.fmin.reduce(self.values))

    @cached_property
    def high(self) -> Floats:
        return np.asarray(np.fmax.reduce(self.values))

    @property
    def constant(self) -> Bools:
        return np.asarray(self.low == self.high)

    @cached_property
    def is_step(self) -> Bools:
        """Mark the rows that start a usable step: mostly known, and followed by a known value."""
        known = ~np.isnan(self.values)
        followed = np.append(~self.first[1:] & known[1:].any(axis=1), False)
        return np.asarray(followed & (known.mean(axis=1) >= 0.5))

    def scaled(self, scaling: Scaling | None) -> "Series":
        return self if scaling is None else replace(self, values=scaling.to_states(self.values))

    @cached_property
    def filled(self) -> Floats:
        """The values, with each missing one on the line between its neighbours in its run."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        run = np.cumsum(self.first)
        # Runs are set far apart, so that a value at the end of one takes nothing from the next.
        position = np.arange(len(run)) + run * 1e9
        filled = self.values.copy()
        for column, gaps in zip(filled.T, missing.T, strict=True):
            seen = column[~gaps]
            column[gaps] = np.interp(position[gaps], position[~gaps], seen)
            column[~np.isin(run, run[~gaps])] = seen.mean()
        return filled

    @cached_property
    def steps(self) -> "Steps":
        rows = np.flatnonzero(self.is_step)
        return Steps(self.filled[rows], self.values[rows + 1], np.isnan(self.values[rows]))

    def runs(self) -> tuple[Floats, Floats]:
        """Each run's first usable state, and what follows it: run, step, concept."""
        starts, rests = [], []
        for rows in np.split(np.arange(len(self.first)), np.flatnonzero(self.first)[1:]):
            usable = rows[self.is_step[rows]]
            if len(usable):
                starts.append(self.filled[usable[0]])
                rests.append(self.values[usable[0] + 1 : rows[-1] + 1])
        actual = np.full((len(rests), max(map(len, rests)), len(self.concepts)), np.nan)
        for padded, rest in zip(actual, rests, strict=True):
            padded[: len(rest)] = rest
        return np.array(starts), actual


@dataclass(frozen=True)
class Steps:
    """A row a step: the state before it, and the state after it, which may have gaps."""

    before: Floats
    after: Floats
    guessed: Bools  # where `before` was missing and has been filled in
