"""What is known about how uncertain a map's weights are: intervals, or a group's opinions."""

from typing import Literal

import msgspec
import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError

Average = Literal["mean", "median"]


class Interval(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The range in which one weight lies."""

    source: str
    target: str
    low: float
    high: float

    def __post_init__(self) -> None:
        if not -1 <= self.low <= self.high <= 1:
            raise DataError(
                f"The interval from {self.source!r} to {self.target!r} is {self.low} to "
                f"{self.high}. It must run from low to high, between -1 and 1."
            )


class Intervals(msgspec.Struct, frozen=True, tag="intervals", forbid_unknown_fields=True):
    """Interval weights. Edges that are not listed are certain."""

    edges: list[Interval]

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Weights for `count` maps, each uniform in its interval."""
        low, high = [edge.low for edge in self.edges], [edge.high for edge in self.edges]
        return random.uniform(low, high, (count, len(self.edges)))


class Opinions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each participant's weight for one edge, or None for one who had no opinion."""

    source: str
    target: str
    weights: list[float | None]


class Group(msgspec.Struct, frozen=True, tag="group", forbid_unknown_fields=True):
    """The opinions behind a combined map."""

    participants: list[str]
    credibility: list[float]
    edges: list[Opinions]
    average: Average = "mean"

    def __post_init__(self) -> None:
        lengths = {len(self.credibility), *(len(edge.weights) for edge in self.edges)}
        if lengths != {len(self.participants)} or (np.abs(self.opinions()) > 1).any():
            raise DataError("Each participant needs a credibility and weights from -1 to 1.")
        if not (all(0 <= each < np.inf for each in self.credibility) and any(self.credibility)):
            raise DataError("Each credibility must be 0 or more, and at least one above 0.")

    def opinions(self) -> Floats:
        """A row an edge and a column a participant, with NaN for no opinion."""
        rows = [edge.weights for edge in self.edges]
        return np.array(rows, dtype=float).reshape(len(rows), len(self.participants))

    def weights(self) -> Floats:
        """The group's weight for each edge."""
        return np.asarray(pooled(self.opinions(), np.array([self.credibility]), self.average)[0])

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Weights for `count` maps, in which each edge is one credible participant's opinion."""
        opinions = self.opinions()
        shares = np.cumsum(~np.isnan(opinions) * np.array(self.credibility), axis=1)
        totals, rows = shares[:, -1:], np.arange(len(opinions))[:, None]
        # Edge i owns the stretch from i to i + 1, so that one search serves every edge.
        bounds = rows + shares / np.where(totals > 0, totals, 1)
        points = rows + 0.999999999 * random.random((len(opinions), count))
        chosen = np.searchsorted(bounds.ravel(), points, side="right")
        return np.where(totals > 0, opinions.take(chosen, mode="clip"), 0.0).T

    def resample(self, random: np.random.Generator, count: int) -> Floats:
        """The combined weights of `count` groups drawn from this one with replacement."""
        opinions, credibility = self.opinions(), np.array(self.credibility)
        heard = credibility > 0
        seats = random.multinomial(heard.sum(), heard / heard.sum(), count)
        return pooled(opinions, credibility * seats, self.average)


Spread = Intervals | Group


def pooled(opinions: Floats, credibilities: Floats, average: Average) -> Floats:
    """For each row of credibilities, each edge's weighted average. With no opinion it is 0."""
    heard, values = ~np.isnan(opinions), np.nan_to_num(opinions)
    totals = credibilities @ heard.T
    if average == "mean":
        result = credibilities @ values.T / np.where(totals > 0, totals, 1)
    else:
        order = np.argsort(values, axis=1)
        values, heard = (np.take_along_axis(each, order, axis=1) for each in (values, heard))
        result = np.array([_medians(values, heard * row[order]) for row in credibilities])
    # Opinions that cancel leave no edge, not one of 1e-17.
    return np.where((totals > 0) & (np.abs(result) > 1e-14), np.clip(result, -1, 1), 0.0)


def _medians(rising: Floats, say: Floats) -> Floats:
    """Where the say splits evenly, the median lies halfway between the two sides."""
    below, rows = say.cumsum(axis=1), np.arange(len(rising))
    lower, upper = ((below > below[:, -1:] * (0.5 + tie)).argmax(axis=1) for tie in (-1e-12, 1e-12))
    return np.asarray((rising[rows, lower] + rising[rows, upper]) / 2)
