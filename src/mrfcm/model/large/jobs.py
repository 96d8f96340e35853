"""Each low-level map as a job that shards can run."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, Slices
from mrfcm.model.explaining.bulk import reasons_of_bags
from mrfcm.model.explaining.parts import Part, has_terms, parts_of
from mrfcm.model.hebbian_unit import HebbianUnit
from mrfcm.model.levels import Levels
from mrfcm.model.term_map import TermMap
from mrfcm.shards.jobs import Job
from mrfcm.shards.totals import Totals, bytes_held


def jobs_of(levels: Levels, reasons: int) -> list[Job]:
    """A job gives its dimension's states and then, for each score, its part and its reasons."""
    if has_terms(levels):
        return [_of_terms(at, part, reasons) for at, part in enumerate(parts_of(levels))]
    return [_of_unit(at, low) for at, low in enumerate(levels.low) if isinstance(low, HebbianUnit)]


def _of_terms(at: int, part: Part, reasons: int) -> Job:
    low = part.low
    count = len(low.gains) * (2 + 2 * reasons if reasons else 1)
    return Job(
        low.dimension,
        list(dict.fromkeys(field for family in low.families for field in family.fields)),
        [f"s{at}_{each}" for each in range(count)],
        low.width,
        partial(_results, part, reasons),
        partial(_TermPieces, part, reasons),
        bytes_held(low.families),
    )


def _results(part: Part, reasons: int, bags: Bags) -> Floats:
    if not reasons:
        return part.low.states(bags)
    return _of_measures(part, reasons, part.low.pool(bags), bags.slices.sizes)


def _of_measures(part: Part, reasons: int, measures: Floats, sizes: Ints) -> Floats:
    part = replace(part, low=_Pooled(*structs.astuple(part.low)))
    bags: Any = _Measured(measures, Slices(np.zeros_like(sizes), sizes))
    explained = (reasons_of_bags(part, each, reasons, bags) for each in part.points.T if reasons)
    return np.vstack([part.low.states(bags), *explained])


@dataclass(frozen=True, eq=False)
class _Measured:
    """Stands in for bags that have been pooled already."""

    measures: Floats
    slices: Slices


class _Pooled(TermMap, frozen=True):
    def pool(self, bags: Any) -> Floats:
        measures: Floats = bags.measures
        return measures


class _TermPieces:
    def __init__(self, part: Part, reasons: int) -> None:
        self.part, self.reasons, self.totals = part, reasons, Totals(part.low.families)

    def add(self, bags: Bags) -> None:
        self.totals.add(bags)

    def result(self) -> Floats:
        return _of_measures(self.part, self.reasons, self.totals.measures(), self.totals.sizes)


def _of_unit(at: int, unit: HebbianUnit) -> Job:
    fields = [each.field for each in unit.inputs]
    return Job(unit.dimension, fields, [f"s{at}_0"], 1, unit.states, partial(_UnitPieces, unit), 16)


class _UnitPieces:
    def __init__(self, unit: HebbianUnit) -> None:
        self.unit = unit
        self.sums: Floats = np.zeros(1)
        self.sizes: Ints = np.zeros(1, np.int64)

    def add(self, bags: Bags) -> None:
        self.sums = self.sums + structs.replace(self.unit, pooling="sum").pool(bags)
        self.sizes = self.sizes + bags.slices.sizes

    def result(self) -> Floats:
        is_sum = self.unit.pooling == "sum"
        return self.unit.squash(self.sums if is_sum else self.sums / np.maximum(self.sizes, 1))
