"""The measures as people read them: one with a curve, or the categories of a look-up table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Literal

import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel, unsigned
from mrfcm.dimensions import wording
from mrfcm.dimensions.graph import Groups
from mrfcm.dimensions.kernels import bin_numbers
from mrfcm.dimensions.measures import Family, Measure
from mrfcm.dimensions.steps import Dimension
from mrfcm.lazy import lazy
from mrfcm.levels.term_map import Tally, TermMap
from mrfcm.tables.encoded import MIN_SHARING

# A "category" is that of one row. A bag earns the "average" or the "total" of its rows' points.
Kind = Literal["curve", "category", "average", "total"]
OTHER = -1  # the value of a category that has no points of its own
MAX_DENIED = 3  # categories, in words that say which an entity does not have


@dataclass(frozen=True, eq=False)
class Shown:
    """One measure of a low-level map, or several that are read as one.

    The value of a look-up table is a category's place in its family's facet, or `OTHER`.
    """

    low: TermMap
    family: Family
    members: Ints  # of the map's measures
    cells: Ints  # of each member in its family
    concepts: Ints  # those that read a member
    stored: tuple[Tally, ...]

    @property
    def dimension(self) -> Dimension:
        return self.low.dimension

    @property
    def measure(self) -> Measure:
        return self.low.measures[int(self.members[0])]

    @lazy
    def kind(self) -> Kind:
        if self.dimension.single and self.family.facets and self.family.facets[0].levels:
            return "category"
        if len(self.members) == 1:
            return "curve"
        return "total" if self.measure.aggregate.unit == "count" else "average"

    @lazy
    def name(self) -> str:
        named = wording.measure_name if self.kind == "curve" else wording.lookup_name
        return named(self.measure, self.dimension)

    @lazy
    def code(self) -> str:
        return wording.measure_code(self.measure, self.dimension, self.kind != "curve")

    @lazy
    def unit(self) -> str:
        return wording.unit_of(self.measure, self.dimension) if self.kind == "curve" else "category"

    @lazy
    def column(self) -> str:
        return " & ".join(wording.main_columns(self.measure, self.dimension))

    @property
    def missing(self) -> float:
        return float(self.low.missing[self.members[0]])

    @lazy
    def knots(self) -> Floats:
        """The values at which its terms bend."""
        terms = self.low.terms
        own = (terms.measures == self.members[0]) & (terms.zeros != terms.ones)
        return np.array(sorted({*terms.zeros[own].tolist(), *terms.ones[own].tolist()}))

    @lazy
    def rows(self) -> Floats:
        """The value that each row of its scorecard stands for. The last is a missing one."""
        if self.kind != "curve":
            return np.array([*self.cells, OTHER, np.nan])
        knots = self.knots if len(self.knots) else np.zeros(1)
        lowest = self.low.quantiles[self.members[0], 0]
        is_passed = len(knots) > 1 and lowest < knots[0] - 1e-6 * abs(knots[0])
        return np.concatenate([knots[: int(is_passed)], knots, [np.nan]])

    @property
    def reach(self) -> Floats:
        """The outer deciles, and the knots that training entities lie on both sides of."""
        found = self.low.quantiles[self.members[0], [0, -1]]
        if found[0] == found[1] and len(self.knots):  # Only a few have any other value.
            return self.knots
        held = np.array([bool(self.stored) and each.entities != 0 for each in self.tallies[:-1]])
        return np.append(found, self.rows[1:-1][held[:-1] & held[1:]])

    @lazy
    def row_names(self) -> list[str]:
        """A knot's row reaches up to the next knot, and the first row reaches all the way down."""
        if self.kind == "curve":
            return [*self._ranges(), "missing"]
        last = {"category": "missing", "average": "no rows", "total": "to start with"}[self.kind]
        return [*map(self.value_text, self.rows[:-1]), last]

    @lazy
    def are_wide(self) -> list[bool]:
        """Whether each row of a curve, but for the last two, holds more values than its knot."""
        widths = np.diff(self.rows[:-1])
        is_one = wording.is_whole(self.unit) & (widths == 1) & (self.rows[:-2] % 1 == 0)
        return list((widths > 0) & ~is_one)

    def _ranges(self) -> list[str]:
        first, edges = self.rows[0], self.rows[1:-1]
        if not len(edges):
            return ["on file"]
        write = wording.writer(self.measure, self.dimension, 7)
        below, above = wording.comparisons(self.unit)
        is_whole = wording.is_whole(self.unit) and self.unit != "date"
        edges = np.ceil(edges) if is_whole else edges

        def between(low: float, high: float) -> str:
            if is_whole and high - low == 1:
                return write(low)
            if is_whole and high > low and self.unit != "hour":
                return f"{write(low)} to {write(high - 1)}"
            return f"{write(low)} to {below.format(write(high))}"

        starts_at_zero = first == 0 < edges[0] and self.unit in ("count", "level", "hour")
        lowest = between(0, edges[0]) if starts_at_zero else below.format(write(edges[0]))
        middle = [between(*each) for each in pairwise(edges.tolist())]
        return [lowest, *middle, above.format(write(edges[-1]))]

    @property
    def tallies(self) -> tuple[Tally, ...]:
        """For each of `rows`. They are blank in a model that was saved without them."""
        return (
            self.stored if len(self.stored) == len(self.rows) else (Tally(None),) * len(self.rows)
        )

    def values(self, pooled: Floats) -> Floats:
        """Each entity's value, from a row for each of the map's measures. For no bag's table."""
        own = pooled[self.members]
        if self.kind == "curve":
            return np.asarray(own[0])
        found = np.where(own.max(axis=0) > 0, self.cells[own.argmax(axis=0)], OTHER)
        return np.where(np.isnan(own[0]), np.nan, found)

    def rounded(self, values: Floats) -> Floats:
        """With no more digits than are written, so that fewer need to be."""
        if self.unit == "date":
            return np.floor(values)
        if wording.is_whole(self.unit):
            return values
        size = np.abs(values).clip(1e-200, 1e200)
        digits = wording.DIGITS + (self.unit != "number")  # Shares and spans change their unit.
        scale = 10 ** np.maximum(digits - 1 - np.floor(np.log10(size)), 0)
        found: Floats = np.round(values * scale) / scale
        return found

    def value_text(self, value: float) -> str:
        return self.value_texts([value])[0]

    def value_texts(self, values: Sequence[float]) -> list[str]:
        if self.kind == "curve":
            return list(map(wording.writer(self.measure, self.dimension), values))
        return ["missing" if np.isnan(each) else self._category(int(each)) for each in values]

    def _category(self, cell: int) -> str:
        facet = self.family.facets[0]
        if cell == OTHER and facet.is_pair and len(self.cells) == 1:
            cell = 1 - int(self.cells[0])
        return "any other" if cell == OTHER else facet.levels[cell]

    def statements(self, values: Sequence[float]) -> list[str]:
        """What is true of an entity with each of these values."""
        texts = zip(values, self.value_texts(values), strict=True)
        if self.kind in ("average", "total"):
            return [self._of_bag(*each) for each in texts]
        special = self._special
        return [special.get(text) or f"{self.name} is {text}" for _, text in texts]

    @lazy
    def _special(self) -> dict[str, str]:
        """The statements that are not "name is value", by the value's text."""
        measure, dimension = self.measure, self.dimension
        if self.kind == "category":
            if self.family.facets[0].is_pair and not self.missing:
                return {"missing": f"{self.name} is missing or new"}
            # Where some have none, the points may be for having any category at all.
            if self.missing or len(self.cells) > MAX_DENIED:
                return {"any other": f"{self.name} is on file, in an unlisted category"}
            return {"any other": f"{self.name} is not {' or '.join(self.row_names[:-2])}"}
        if wording.counts_rows(measure, dimension):
            return {"0": wording.claim(measure, dimension, 1, wording.BELOW)}
        cause = wording.why_missing(measure, dimension)
        return {"missing": f"{self.name} is missing, as {cause}"} if cause else {}

    def _of_bag(self, value: float, text: str) -> str:
        if np.isnan(value):
            return f"{self.name} is missing"
        return f"{self.name}, as a whole" if value == OTHER else f"{self.name}, led by {text}"

    @lazy
    def is_joined(self) -> bool:
        """Whether a concept of two terms reads it."""
        return bool(np.diff(self.low.pairs[self.concepts]).any())

    def points_at(self, points: Floats, values: Floats, alone: bool = False) -> Floats:
        """A row for each value, from the `points` of the map's concepts: a column for each score.

        Where a concept joins it with another measure, that one is held at its average. With
        `alone`, concepts of two terms are left out. In a "total", a category's points are for each
        row, and those of a missing value are where the bag starts.
        """
        low, concepts = self.low, self.concepts
        if alone:
            concepts = concepts[np.diff(low.pairs[concepts])[:, 0] == 0]
        terms = low.pairs[concepts]
        measures = low.terms.measures[terms]
        read = np.where(np.isin(measures[:, 0], self.members), measures[:, 0], measures[:, 1])
        mine, single = measures == read[:, None], terms[:, 0] == terms[:, 1]
        own = replace(low.terms.take(terms.ravel()), measures=np.zeros(terms.size, np.int64))
        tried = np.asarray(values if self.kind == "curve" else [0, 1, np.nan], float)
        degrees = own.values(tried[None]).reshape(*terms.shape, len(tried)).astype(float)
        centres = low.means[concepts]
        if not mine.all():
            averages = low.average_degrees[terms]
            degrees = np.where(mine[..., None], degrees, averages[..., None])
            centres = np.where(mine.all(axis=1), centres, averages.prod(axis=1))
        degrees[single, 1] = 1
        centred = degrees.prod(axis=1) - centres[:, None]
        found: Floats = centred.T @ points[concepts]
        if self.kind == "curve":
            return found
        # The last row stays zero, for `OTHER`.
        rises = np.zeros((self.family.facets[0].width, points.shape[1]))
        cells = self.cells[np.searchsorted(self.members, read)]
        np.add.at(rises, cells, (centred[:, 1] - centred[:, 0])[:, None] * points[concepts])
        start, absent = (0, found[0]) if self.kind == "total" else (found[0], found[2])
        known = start + rises[np.nan_to_num(values).astype(int)]
        return np.asarray(np.where(np.isnan(values)[:, None], absent, known))

    def tallied(self, pooled: Floats, addends: Floats) -> tuple[Tally, ...]:
        """Count the entities in each row. In a bag's table, those that have such a row.

        Each entity's `addends` are 1, its weight, and its weighted outputs.
        """
        is_bag = self.kind in ("average", "total")
        if is_bag:
            sums = np.array([each @ addends for each in self._holders(pooled)])
        else:
            sums = np.zeros((len(self.rows), addends.shape[1]))
            _add_up(self.places(self.values(pooled)), addends, sums)
        counts = sums[:, 0].tolist()
        are_few = [0 < count < MIN_SHARING for count in counts]
        # A blank alone would not do: the other rows and the total would give it away.
        large = [] if is_bag else [at for at, count in enumerate(counts) if count >= MIN_SHARING]
        for few in compress(range(len(sums)), are_few) if large else ():
            is_ordered = self.kind == "curve" and few < len(sums) - 1
            distances = [abs(at - few) if is_ordered else -sums[at, 0] for at in large]
            sums[large[distances.index(min(distances))]] += sums[few]
        rows = zip(are_few, _as_means(sums).tolist(), strict=True)
        return tuple(
            Tally(None) if is_few else Tally(int(row[0]), tuple(row[2:]) if row[1] > 0 else ())
            for is_few, row in rows
        )

    def _holders(self, pooled: Floats) -> list[Bools]:
        first = pooled[self.members[0]]
        last = np.isnan(first) | (self.kind == "total")
        others = np.asarray(sum(pooled[m] for m in self.members) < 1 - 1e-4)
        return [*(pooled[m] > 0 for m in self.members), others & (self.kind != "total"), last]

    def places(self, values: Floats) -> Ints:
        """The one of `rows` that each value falls in."""
        if self.kind == "curve":
            places = np.empty(values.shape, np.int32)
            # A row starts at its knot, so the values above the number before the knot are in it.
            edges = np.nextafter(self.rows[1:-1].astype(values.dtype), -np.inf).astype(float)
            bin_numbers(values.astype(float).ravel(), edges, places.ravel())
        else:
            by_cell = np.full(self.family.facets[0].width, len(self.cells), np.int32)
            by_cell[self.cells] = np.arange(len(self.cells))
            places = by_cell[np.nan_to_num(values).astype(int)]
        places[np.isnan(values)] = len(self.rows) - 1
        return places


@kernel
def _add_up(places: Ints, addends: Floats, sums: Floats) -> None:
    for entity, place in enumerate(places):
        for k in range(addends.shape[1]):
            sums[unsigned(place), k] += addends[entity, k]


@kernel
def _as_means(sums: Floats) -> Floats:
    """Divide each row's outputs by its weight, to six significant digits or more."""
    for row in sums:
        for k in range(2, len(row) if row[1] > 0 else 0):
            mean = row[k] / row[1]
            scale = 10.0 ** min(max(5 - np.floor(np.log10(abs(mean))), 0), 300)
            row[k] = np.rint(mean * scale) / scale
    return sums


def shown_measures(low: TermMap, places: Ints | None = None) -> list[Shown]:
    """One for each of the map's `leaders`, or for those at some `places` among them."""
    families = np.arange(len(low.families)).repeat([len(family) for family in low.families])
    cells = np.concatenate([np.arange(0), *(family.cells for family in low.families)])
    owners = low.shown_as[low.terms.measures[low.pairs]]
    owners[owners[:, 0] == owners[:, 1], 1] = -1
    members, readers = (Groups.of(each, low.width) for each in (low.shown_as, owners.ravel()))
    concepts, found = readers.members.astype(np.int64) // 2, []
    for at in range(len(low.leaders)) if places is None else places.tolist():
        first = low.leaders[at]
        own = members.members[members.starts[first] : members.starts[first + 1]].astype(np.int64)
        reading = concepts[readers.starts[first] : readers.starts[first + 1]]
        tallies = low.tallies[at] if low.tallies else ()
        found.append(Shown(low, low.families[families[first]], own, cells[own], reading, tallies))
    return found
