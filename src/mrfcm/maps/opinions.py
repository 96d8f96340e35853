"""The opinions behind a combined map, kept in room that grows with the edges that were drawn."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError

# Opinions are laid out as a full table only this many cells at a time.
BLOCK_CELLS = 250_000

Average = Literal["mean", "median"]
Missing = Literal["zero", "zero-if-known", "skip"]


class Opinions(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Participants' weights for one edge. None is no opinion."""

    source: str
    target: str
    weights: list[float | None]
    by: list[int] | None = None
    """The participant who gave each weight. Without it, each participant has one in turn."""


class Group(
    msgspec.Struct,
    frozen=True,
    dict=True,
    omit_defaults=True,
    tag="group",
    forbid_unknown_fields=True,
):
    """The participants of a combined map, and what each said."""

    participants: list[str]
    credibility: list[float]
    edges: list[Opinions]
    average: Average = "mean"
    missing: Missing = "skip"
    """What stands for a participant whom an edge does not list."""
    known_to: dict[str, list[int]] = {}
    """For "zero-if-known", the participants whose maps have each concept."""

    def __post_init__(self) -> None:
        size = len(self.participants)
        listed = [*(edge.by or () for edge in self.edges), *self.known_to.values()]
        if (
            len(self.credibility) != size
            or any(len(e.weights) != (size if e.by is None else len(e.by)) for e in self.edges)
            or any(not 0 <= at < size for each in listed for at in each)
            or (np.abs(self._given[2]) > 1).any()
        ):
            raise DataError("Each participant needs a credibility and weights from -1 to 1.")
        if not (all(0 <= each < np.inf for each in self.credibility) and any(self.credibility)):
            raise DataError("Each credibility must be 0 or more, and at least one above 0.")

    @cached_property
    def _given(self) -> tuple[Ints, Ints, Floats]:
        """The edge, the participant and the weight of each opinion that is listed."""
        everyone = range(len(self.participants))
        rows = np.repeat(np.arange(len(self.edges)), [len(edge.weights) for edge in self.edges])
        who = [at for edge in self.edges for at in (everyone if edge.by is None else edge.by)]
        weights = [weight for edge in self.edges for weight in edge.weights]
        return rows, np.array(who, np.int64), np.array(weights, float)

    @cached_property
    def _known(self) -> tuple[Bools, Ints]:
        """Who knows each concept, and the rows of that table for the two ends of each edge."""
        rows = {name: at for at, name in enumerate(self.known_to)}
        knows = np.zeros((len(rows) + 1, len(self.participants)), bool)
        for row, who in zip(knows, self.known_to.values(), strict=False):
            row[who] = True
        ends = [[rows.get(edge.source, -1), rows.get(edge.target, -1)] for edge in self.edges]
        return knows, np.array(ends, np.int64).reshape(-1, 2)

    def blocks(self) -> Iterator[Floats]:
        """A row an edge and a column a participant, some rows at a time. NaN is no opinion."""
        rows, who, weights = self._given
        size, count = len(self.participants), len(self.edges)
        step = max(BLOCK_CELLS // size, 1)
        for first in range(0, max(count, 1), step):
            last = min(first + step, count)
            block = np.full((last - first, size), 0.0 if self.missing == "zero" else np.nan)
            if self.missing == "zero-if-known":
                knows, ends = self._known
                block[knows[ends[first:last]].all(axis=1)] = 0
            part = slice(*np.searchsorted(rows, [first, last]))
            block[rows[part] - first, who[part]] = weights[part]
            yield block

    def weights(self) -> Floats:
        """The group's weight for each edge."""
        return self._pooled(np.array([self.credibility])).ravel()

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """The maps of `count` participants, drawn in proportion to their credibility.

        Each is taken whole: mixing people's edges would make paths that nobody drew. Where one
        had no opinion, the group's weight stands in.
        """
        say = np.array(self.credibility)
        chosen = random.choice(len(say), count, p=say / say.sum())
        drawn = np.vstack([block[:, chosen] for block in self.blocks()]).T
        return np.where(np.isnan(drawn), self.weights(), drawn) if np.isnan(drawn).any() else drawn

    def resample(self, random: np.random.Generator, count: int) -> Floats:
        """The combined weights of `count` groups drawn from this one with replacement."""
        credibility = np.array(self.credibility)
        heard = credibility > 0
        seats = random.multinomial(heard.sum(), heard / heard.sum(), count)
        return self._pooled(credibility * seats)

    def _pooled(self, credibilities: Floats) -> Floats:
        return np.hstack([pooled(block, credibilities, self.average) for block in self.blocks()])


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
