"""What is measured of a bag. Measures that one pass over the walks can give form a family."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Struct, structs

from mrfcm.arrays import Ints
from mrfcm.dimensions.aggregates import AGGREGATES, CODES, Aggregate
from mrfcm.dimensions.steps import Field
from mrfcm.lazy import lazy


class Facet(Struct, frozen=True, omit_defaults=True, cache_hash=True, dict=True):
    """A field split into parts: listed categories and the rest, or ranges between edges."""

    field: Field
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    is_pair: bool = False  # Training saw two categories alone, so a third counts as missing.

    @property
    def width(self) -> int:
        return len(self.levels or self.edges) + 1

    @lazy
    def parts(self) -> dict[str, int]:
        return {level: part for part, level in enumerate(self.levels)}


class Window(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """The rows that became known in so many `days`, which end `delay` days before the cut-off."""

    days: float
    delay: float = 0.0


class Contrast(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Sets an aggregate against something else.

    With a field of the entity's `own` row, the measure is that over the aggregate, or less it.
    Without one, it is the aggregate over the same of the whole bag: recent against usual.
    """

    own: Field | None = None
    is_difference: bool = False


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
    window: Window | None = None
    contrast: Contrast | None = None

    @property
    def fields(self) -> list[Field]:
        used = [self.field, self.times, *(condition.field for condition in self.where)]
        return [field for field in used if field is not None]


class Family(Struct, frozen=True, omit_defaults=True, dict=True):
    """Measure m is `aggregates[m]` of the rows in `cells[m]`: one part of each facet."""

    aggregates: tuple[str, ...]  # names in the table of aggregates
    cells: tuple[int, ...]
    facets: tuple[Facet, ...] = ()
    field: Field | None = None
    times: Field | None = None
    half_life: float | None = None
    precise: bool = False  # whether single precision would blur or overflow its values
    window: Window | None = None  # not together with facets or a half-life
    contrast: Contrast | None = None
    # Its measures are read as one: each category has its points, and a bag earns those of its rows.
    is_lookup: bool = False

    def __post_init__(self) -> None:
        if unknown := set(self.aggregates) - AGGREGATES.keys():
            raise ValueError(f"there is no aggregate {unknown.pop()!r}")
        if self.window and (self.facets or self.half_life is not None or self.window.days <= 0):
            raise ValueError("a window has a length, and neither conditions nor a half-life")

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def takes_categories(self) -> bool:
        return bool(self.aggregates) and AGGREGATES[self.aggregates[0]].takes == "categories"

    @lazy
    def fields(self) -> tuple[Field, ...]:
        used = [self.field, self.times, *(facet.field for facet in self.facets)]
        return tuple(field for field in used if field is not None)

    @property
    def own_fields(self) -> tuple[Field, ...]:
        return (self.contrast.own,) if self.contrast and self.contrast.own else ()

    @lazy
    def layout(self) -> tuple[Ints, Ints, Ints]:
        """For the pooling kernel: each cell's slot, then each measure's slot and aggregate."""
        # Slot 0 takes the cells that no measure asks for.
        slot_of_cell = np.zeros(math.prod(facet.width for facet in self.facets), np.int32)
        wanted = list(dict.fromkeys(self.cells))
        slot_of_cell[wanted] = np.arange(len(wanted)) + bool(self.facets)
        aggregates = np.array([CODES[name] for name in self.aggregates])
        return slot_of_cell, slot_of_cell[list(self.cells)], aggregates

    @lazy
    def usual(self) -> "Family | None":
        """The same measures of the whole bag, where those are what it is set against."""
        if self.contrast is None or self.contrast.own is not None:
            return None
        return structs.replace(self, window=None, half_life=None, contrast=None)

    @property
    def is_join(self) -> bool:
        """Whether it reads several columns, or two periods."""
        return len(self.fields) > 1 or bool(self.contrast or (self.field and self.field.over))

    @lazy
    def slot_count(self) -> int:
        return len(set(self.cells)) + bool(self.facets)

    def measure(self, m: int) -> Measure:
        cell, where = self.cells[m], []
        for facet in reversed(self.facets):
            cell, part = divmod(cell, facet.width)
            if facet.levels:
                where.append(Condition(facet.field, facet.levels[part]))
            else:
                bounds = (None, *facet.edges, None)
                where.append(Condition(facet.field, None, bounds[part], bounds[part + 1]))
        return Measure(
            AGGREGATES[self.aggregates[m]],
            self.field,
            tuple(where[::-1]),
            self.half_life,
            self.times,
            self.window,
            self.contrast,
        )


def measure_type(families: Iterable[Family]) -> type[np.floating[Any]]:
    """Single precision halves the memory, and hides the rounding that row order brings to sums."""
    return np.float64 if any(family.precise for family in families) else np.float32


def list_measures(families: Sequence[Family]) -> list[Measure]:
    return [family.measure(m) for family in families for m in range(len(family))]


def keep_measures(families: Sequence[Family], wanted: Sequence[bool]) -> tuple[Family, ...]:
    """The families cut down to the measures marked in `wanted`, which runs over them all."""
    kept, first = [], 0
    for family in families:
        marks = wanted[first : first + len(family)]
        first += len(family)
        if cells := tuple(compress(family.cells, marks)):
            aggregates = tuple(compress(family.aggregates, marks))
            kept.append(structs.replace(family, aggregates=aggregates, cells=cells))
    return tuple(kept)
