"""The categories and ranges of each field, from the rows that training entities can see."""

import math
from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions import kernels
from mrfcm.dimensions.measures import Facet
from mrfcm.dimensions.pooling import Pooler, Timeline
from mrfcm.dimensions.sharing import shared_labels
from mrfcm.dimensions.steps import Field
from mrfcm.tables.encoded import MIN_SHARING, Categories

MIN_ROWS = 3
RANGES = 5
LEVEL = 0.1  # a number whose middle values differ by less than this share hardly varies
MIN_RELATIVE_SPREAD, MIN_SPREAD = 1e-4, 1e-15
# A number with this few values more than there are ranges keeps each value apart.
SPARE_VALUES = 3


class Vocabulary:
    def __init__(self, pooler: Pooler) -> None:
        self.pooler = pooler
        self._seen: dict[Timeline, Bools] = {}
        self._levels: dict[Field, tuple[str, ...]] = {}
        self._closed: set[Field] = set()
        self._blurred: set[Field] = set()
        self._edges: dict[Field, tuple[float, ...]] = {}

    def is_numeric(self, field: Field) -> bool:
        return not isinstance(self.pooler.read(field), Categories)

    def needs_precision(self, field: Field) -> bool:
        """Whether a number's values are tiny, or lie close together far from zero."""
        edges = self._range_edges(field) if self.is_numeric(field) and field.part != "age" else ()
        if field in self._blurred or len(edges) < 2:
            return field in self._blurred
        return edges[-1] - edges[0] < max(MIN_RELATIVE_SPREAD * abs(edges[0]), MIN_SPREAD)

    def adds_up(self, field: Field) -> bool:
        """Whether a sum says more than a count. One of dates, or of years of birth, does not."""
        edges = () if field.part else self._range_edges(field)
        is_level = len(edges) > 1 and edges[-1] - edges[0] < LEVEL * abs(edges[0])
        return not (field.part or is_level)

    def facets(self, fields: Sequence[Field], levels: int) -> list[Facet]:
        """The facets of the fields that vary. An age has none, as it differs by entity."""
        found = (self.facet(field, levels) for field in fields if field.part != "age")
        return [facet for facet in found if facet]

    def facet(self, field: Field, levels: int) -> Facet | None:
        """Split a field by its commonest categories, or into ranges of about equal counts."""
        if self.is_numeric(field):
            edges = self._range_edges(field)
            return Facet(field, edges=edges) if edges else None
        common = self._common_levels(field)
        is_pair = len(common) == 2 and field in self._closed
        is_varied = len(common) > (field in self._closed)
        return Facet(field, common[:levels], is_pair=is_pair) if is_varied else None

    def common_cells(self, facets: Sequence[Facet], most: int) -> list[int]:
        """The combinations of the facets' parts that hold the most rows."""
        seen = self._seen_walks([facet.field for facet in facets])
        widths = [facet.width for facet in facets]
        counts = _tally(self.pooler.cells(facets), seen, math.prod(widths)).reshape(widths)
        for axis, facet in enumerate(facets):
            if facet.levels:
                counts.swapaxes(0, axis)[-1] = 0  # "all the rest" has no name to show
        dimension = self.pooler.bags.dimension
        # One row that many entities share, such as an airline's, is evidence enough.
        fewest = 1 if dimension.climb else MIN_ROWS
        frequent = np.flatnonzero(counts >= fewest)
        common: list[int] = frequent[np.argsort(-counts.flat[frequent], kind="stable")].tolist()
        return common[:most]

    def _seen_walks(self, fields: Sequence[Field]) -> Bools:
        timeline = self.pooler.timeline(fields)
        if timeline not in self._seen:
            seen = timeline.slices.coverage(len(self.pooler.bags.rows)) > 0
            if timeline.order is not None:
                seen[timeline.order] = seen.copy()
            self._seen[timeline] = seen
        return self._seen[timeline]

    def _common_levels(self, field: Field) -> tuple[str, ...]:
        if field not in self._levels:
            column = self.pooler.categories(field)
            seen = self._seen_walks([field])
            counts = _tally(column.codes, seen, len(column.labels))
            rare = (counts > 0) & ~self._shared(field, column, seen)
            counts[rare] = 0
            if not rare.any():
                self._closed.add(field)
            common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            self._levels[field] = tuple(column.labels[code] for code in common.tolist())
        return self._levels[field]

    def _shared(self, field: Field, column: Categories, seen: Bools) -> Bools:
        """Whether enough entities have each label. Rows from after a cut-off add none."""
        bags, size = self.pooler.bags, len(column.labels)
        own = shared_labels(bags.graph, bags.dimension.table_at(field.via), field.column)
        if bags.slices.times is None or not bags.dimension.descent:
            return own
        codes, firsts = np.where(seen, column.codes, -1), np.empty(len(seen), np.int32)
        kernels.mark_first_sightings(bags.starts, codes, np.full(size, -1), firsts)
        held = firsts >= 0
        entities = np.bincount(bags.anchors[bags.slices.sizes > 0], minlength=len(bags.starts) - 1)
        holders = np.bincount(codes[held], entities.repeat(np.diff(bags.starts))[held], size)
        return own & (holders >= MIN_SHARING)

    def _range_edges(self, field: Field) -> tuple[float, ...]:
        if field not in self._edges:
            values = np.sort(self.pooler.numbers(field)[self._seen_walks([field])])
            values = values[: np.searchsorted(values, np.nan)]
            if not field.part and _has_close_codes(values):
                self._blurred.add(field)
            self._edges[field] = _edges(values)
        return self._edges[field]


def _tally(codes: Ints, seen: Bools, size: int) -> Ints:
    counts = np.zeros(size, np.int64)
    kernels.count_codes(codes, seen, counts)
    return counts


def _has_close_codes(ranked: Floats) -> bool:
    """Whether single precision would merge two common values, such as 999999998 and 999999999."""
    large = ranked[(np.abs(ranked) > 2**24) & (np.abs(ranked) < 2**53)]
    values, counts = np.unique(large, return_counts=True)
    common = values[(counts >= MIN_SHARING) & (values % 1 == 0)]
    return len(np.unique(common.astype(np.float32))) < len(common)


def _edges(ranked: Floats) -> tuple[float, ...]:
    edges = ranked[:-1][ranked[:-1] < ranked[1:]]
    if len(edges) >= RANGES + SPARE_VALUES:
        # An edge at the highest value would split nothing off, so it moves to the value below.
        edges = np.unique(
            np.minimum(ranked[np.arange(1, RANGES) * len(ranked) // RANGES], edges[-1])
        )
    return tuple(edges.tolist())
