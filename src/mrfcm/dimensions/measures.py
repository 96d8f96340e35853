"""What is measured of a bag. Measures that one pass over the walks can give form a family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, structs

from mrfcm.dimensions.steps import Field

Aggregate = Literal[
    "count", "share", "filled", "sum", "mean", "lowest", "highest", "spread", "distinct"
]


class Facet(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A field split into parts: listed categories and the rest, or ranges between edges."""

    field: Field
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels or self.edges) + 1


@dataclass(frozen=True)
class Condition:
    """A row's field is one category, or lies in `(above, up_to]`."""

    field: Field
    level: str | None = None
    above: float | None = None
    up_to: float | None = None


@dataclass(frozen=True)
class Measure:
    """One number made from a bag: an aggregate of a field over the rows that meet `where`."""

    aggregate: Aggregate
    field: Field | None = None
    where: tuple[Condition, ...] = ()
    # In days. A row's weight halves with each half-life of age; 0 keeps the latest rows alone.
    half_life: float | None = None
    times: Field | None = None  # a second field, by which the first is multiplied

    @property
    def fields(self) -> list[Field]:
        used = [self.field, self.times, *(condition.field for condition in self.where)]
        return [field for field in used if field is not None]


class Family(Struct, frozen=True, omit_defaults=True):
    """Measure m is `aggregates[m]` of the rows in `cells[m]`, a combination of the facets' parts."""

    aggregates: tuple[Aggregate, ...]
    cells: tuple[int, ...]
    facets: tuple[Facet, ...] = ()
    field: Field | None = None
    times: Field | None = None
    half_life: float | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def fields(self) -> list[Field]:
        used = [self.field, self.times, *(facet.field for facet in self.facets)]
        return [field for field in used if field is not None]

    def measure(self, m: int) -> Measure:
        cell, where = self.cells[m], []
        for facet in reversed(self.facets if self.aggregates[m] != "filled" else ()):
            cell, part = divmod(cell, facet.width)
            if facet.levels:
                where.append(Condition(facet.field, facet.levels[part]))
            else:
                bounds = (None, *facet.edges, None)
                where.append(Condition(facet.field, None, bounds[part], bounds[part + 1]))
        field = self.field or (None if where or not self.facets else self.facets[0].field)
        return Measure(self.aggregates[m], field, tuple(where[::-1]), self.half_life, self.times)


def list_measures(families: Sequence[Family]) -> list[Measure]:
    return [family.measure(m) for family in families for m in range(len(family))]


def keep_measures(families: Sequence[Family], wanted: Sequence[bool]) -> tuple[Family, ...]:
    """The families cut down to the measures marked in `wanted`, which runs over them all."""
    kept, first = [], 0
    for family in families:
        chosen = [m for m in range(len(family)) if wanted[first + m]]
        first += len(family)
        if chosen:
            aggregates = tuple(family.aggregates[m] for m in chosen)
            cells = tuple(family.cells[m] for m in chosen)
            kept.append(structs.replace(family, aggregates=aggregates, cells=cells))
    return tuple(kept)
