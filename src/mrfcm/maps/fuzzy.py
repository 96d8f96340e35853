"""The fuzzy inference that turns experts' linguistic votes into weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, SettingError, UnknownNameError, check_between
from mrfcm.maps.concepts import listed
from mrfcm.maps.edges import Pair
from mrfcm.maps.groups import Credibility, credibilities
from mrfcm.maps.map import Map
from mrfcm.maps.opinions import Group, Opinions
from mrfcm.progress import notes

# The corners of a triangle or a trapezoid, or the mean and deviation of a bell.
Shape = Sequence[float]
# {expert: {(source, target): term}}. An edge left out, or None, is no vote.
Votes = Mapping[str, Mapping[Pair, str | None]]

TERMS: dict[str, Shape] = {
    "-VH": (-1, -1, -0.75),
    "-H": (-1, -0.75, -0.5),
    "-M": (-0.75, -0.5, -0.25),
    "-L": (-0.5, -0.25, 0),
    "-VL": (-0.25, 0, 0),
    "NA": (-0.001, 0, 0.001),
    "+VL": (0, 0, 0.25),
    "+L": (0, 0.25, 0.5),
    "+M": (0.25, 0.5, 0.75),
    "+H": (0.5, 0.75, 1),
    "+VH": (0.75, 1, 1),
}


def membership(shape: Shape, x: Floats) -> Floats:
    """How far each x belongs to a term."""
    if len(shape) == 2:
        return np.asarray(np.exp(-0.5 * ((x - shape[0]) / shape[1]) ** 2))
    left, rise, fall, right = shape[0], shape[1], shape[-2], shape[-1]
    rising = (x - left) / (rise - left) if rise > left else x >= left
    falling = (right - x) / (right - fall) if right > fall else x <= right
    return np.clip(np.minimum(rising, falling), 0.0, 1.0)


def _hamacher(a: Floats, b: Floats) -> Floats:
    both = a * b
    return np.where(both == 1, 1.0, (a + b - 2 * both) / np.where(both == 1, 1, 1 - both))


def _areas(x: Floats, y: Floats) -> Floats:
    return np.diff(x) * (y[:-1] + y[1:]) / 2


def _centroid(x: Floats, y: Floats) -> float:
    """Exact for a curve that is straight between its points."""
    moments = np.diff(x) * (x[:-1] * (2 * y[:-1] + y[1:]) + x[1:] * (y[:-1] + 2 * y[1:])) / 6
    return float(moments.sum() / _areas(x, y).sum())


def _bisector(x: Floats, y: Floats) -> float:
    """The point that halves the area; the middle of the gap, if the halves do not touch."""
    return (_half_area_from_left(x, y) - _half_area_from_left(-x[::-1], y[::-1])) / 2


def _half_area_from_left(x: Floats, y: Floats) -> float:
    areas = _areas(x, y)
    half = areas.sum() / 2
    at = int(np.searchsorted(areas.cumsum(), half * (1 - 1e-12)))
    rest, slope = half - areas[:at].sum(), (y[at + 1] - y[at]) / (x[at + 1] - x[at])
    return float(x[at] + 2 * rest / (y[at] + np.sqrt(max(y[at] ** 2 + 2 * slope * rest, 0))))


def _maxima(x: Floats, y: Floats) -> Floats:
    return np.asarray(x[y >= y.max() - 1e-12])


IMPLICATIONS: dict[str, Callable[[Floats, float], Floats]] = {
    "mamdani": np.minimum,
    "larsen": np.multiply,
}
AGGREGATIONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "max": np.maximum,
    "algebraic": lambda a, b: a + b - a * b,
    "einstein": lambda a, b: (a + b) / (1 + a * b),
    "hamacher": _hamacher,
}
DEFUZZIFICATIONS: dict[str, Callable[[Floats, Floats], float]] = {
    "centroid": _centroid,
    "bisector": _bisector,
    "mom": lambda x, y: float(_maxima(x, y).mean()),
    "som": lambda x, y: float(_maxima(x, y).min()),
    "lom": lambda x, y: float(_maxima(x, y).max()),
}


@dataclass(frozen=True)
class Fuzzy:
    """A way of turning votes into a weight, worked out on a grid from -1 to 1."""

    terms: Mapping[str, Shape]
    implication: str = "mamdani"
    aggregation: str = "max"
    defuzzification: str = "centroid"
    resolution: float = 0.001

    def __post_init__(self) -> None:
        for kind, known in [
            ("implication", list(IMPLICATIONS)),
            ("aggregation", list(AGGREGATIONS)),
            ("defuzzification", list(DEFUZZIFICATIONS)),
        ]:
            if getattr(self, kind) not in known:
                raise UnknownNameError.among(kind, getattr(self, kind), known)
        check_between("resolution", self.resolution, 1e-5, 0.5)
        for term, shape in self.terms.items():
            bell = len(shape) == 2 and shape[1] > 0
            corners = len(shape) in (3, 4) and list(shape) == sorted(shape)
            if not (bell or corners) or not membership(shape, self._grid).max() > 0:
                raise SettingError(
                    f"The term {term!r} must be 3 or 4 rising corners, or a mean and a deviation, "
                    f"and cover a point of the grid from -1 to 1. It is {list(shape)}."
                )

    @cached_property
    def _grid(self) -> Floats:
        # Whole numbers divided once: 0 is on the grid, and the two signs are mirror images.
        points = round(1 / self.resolution)
        return np.arange(-points, points + 1) / points

    @cached_property
    def _curves(self) -> dict[str, Floats]:
        return {term: membership(shape, self._grid) for term, shape in self.terms.items()}

    def weight(self, shares: Mapping[str, float]) -> float:
        """Cut or scale each term by its share of the votes, join them, and take one value."""
        imply = IMPLICATIONS[self.implication]
        curves = [imply(self._curves[term], share) for term, share in shares.items() if share]
        if not curves:
            return 0.0
        joined = reduce(AGGREGATIONS[self.aggregation], curves)
        # Rounded so that votes that cancel leave no edge.
        return round(DEFUZZIFICATIONS[self.defuzzification](self._grid, joined), 12) + 0.0

    def group_map(self, votes: Votes, credibility: Credibility = None) -> Map:
        """One map of all the votes. Its spread holds the weight that each would give alone."""
        cast, alone = ballots(votes), self._weights_alone
        say = dict(zip(votes, credibilities(credibility, list(votes)), strict=True))
        experts = [name for name, own in votes.items() if any(own.values())]
        if blank := [name for name in votes if name not in experts]:
            notes.warning("Left out as blank, with no vote: %s.", listed(blank))
        opinions = [
            Opinions(*pair, [alone[ballot[name]] if name in ballot else None for name in experts])
            for pair, ballot in cast.items()
        ]
        group = Group(experts, [say[name] for name in experts], opinions)
        weights = {}
        for pair, ballot in cast.items():
            shares = dict.fromkeys(self.terms, 0.0)
            for expert, term in ballot.items():
                shares[term] += say[expert] / sum(group.credibility)
            weights[pair] = self.weight(shares)
        return Map.from_edges(weights, concepts_in(votes)).replace(spread=group)

    def own_maps(self, votes: Votes) -> dict[str, Map]:
        """A map for each expert."""
        ballots(votes)  # refuses a table without a vote
        alone, concepts = {None: 0.0} | self._weights_alone, concepts_in(votes)
        return {
            expert: Map.from_edges({pair: alone[term] for pair, term in own.items()}, concepts)
            for expert, own in votes.items()
        }

    @cached_property
    def _weights_alone(self) -> dict[str, float]:
        return {term: self.weight({term: 1.0}) for term in self.terms}


def ballots(votes: Votes) -> dict[Pair, dict[str, str]]:
    """For each edge that has any votes, each expert's term."""
    found: dict[Pair, dict[str, str]] = {}
    for expert, own in votes.items():
        for pair, term in own.items():
            if term is not None:
                found.setdefault(pair, {})[expert] = term
    if not found:
        raise DataError("No expert has rated any edge.")
    return found


def concepts_in(votes: Votes) -> list[str]:
    return list(dict.fromkeys(end for own in votes.values() for pair in own for end in pair))
