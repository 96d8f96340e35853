"""What is to be worked out in each shard. These objects travel to Spark's executors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple, replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import Bags, collect_bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph, Groups
from mrfcm.dimensions.steps import Dimension, Field, Step
from mrfcm.shards.cut import Blank
from mrfcm.tables.database import Database


class Gathering(Protocol):
    """Takes the bags of the same entities a piece at a time."""

    def add(self, bags: Bags) -> None: ...

    def result(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Job:
    """One dimension's work: a row for each of `columns`, and a column for each entity."""

    dimension: Dimension
    fields: Sequence[Field]
    columns: Sequence[str]
    width: int  # the numbers held for one entity
    work: Callable[[Bags], Floats]
    gathering: Callable[[], Gathering]  # for the same result from a bag that no shard can hold
    held: int  # the bytes that this holds for one entity


@dataclass(frozen=True)
class Hooks:
    prepare: Callable[[Database], Database] | None  # is applied to every shard
    # Gives notes on one shard, from the dimensions that it serves and its entities.
    review: Callable[[Database, Sequence[Dimension], Ints], list[str]] | None


@dataclass(frozen=True, eq=False)
class Batch:
    """Jobs that share shards. A shard's parts are its entities, its tables, and any pieces."""

    jobs: Sequence[Job]
    blank: Blank
    hooks: Hooks

    @property
    def columns(self) -> list[str]:
        return [name for job in self.jobs for name in job.columns]

    @property
    def gives(self) -> pa.Schema:
        columns = ((name, pa.float64()) for name in self.columns)
        return pa.schema([("r", pa.int64()), *columns, ("notes", pa.string())])

    @property
    def first_steps(self) -> list[Step]:
        return list(dict.fromkeys(step for job in self.jobs for step in job.dimension.descent[:1]))

    def whole(self, shards: Iterator[Sequence[pa.Table]]) -> pa.Table:
        """Run on one shard, which holds its entities' whole bags."""
        ((listed, *tables),) = shards
        db, places, rows = self._opened(listed, tables)
        graph = Graph.of(db)
        found = [by_blocks(graph, job.dimension, rows, job.width, job.work) for job in self.jobs]
        review = self.hooks.review if listed["is_reviewed"][0].as_py() else None
        remarks = review(db, [job.dimension for job in self.jobs], rows) if review else []
        return self._table(places, found, "\n".join(remarks) or None)

    def pieced(self, shards: Iterator[Sequence[pa.Table]]) -> pa.Table:
        """Run on shards that hold the same entities of one hub, and each a piece of its rows."""
        gatherings = [job.gathering() if job.dimension.descent else _Once(job) for job in self.jobs]
        places = [self._gather(parts, gatherings) for parts in shards][-1]
        return self._table(places, [each.result() for each in gatherings])

    def _opened(self, listed: pa.Table, tables: Sequence[pa.Table]) -> tuple[Database, Ints, Ints]:
        """A shard, with its entities' places in the whole table and in its own."""
        db = self.blank.filled(tables)
        db = self.hooks.prepare(db) if self.hooks.prepare else db
        places = np.sort(listed["r"].to_numpy())
        return db, places, np.searchsorted(db.origin(db.target_table), places)

    def _gather(self, parts: Sequence[pa.Table], gatherings: Sequence[Gathering]) -> Ints:
        count = len(self.blank.layouts)
        db, places, rows = self._opened(parts[0], parts[1 : 1 + count])
        marks = {
            step: np.isin(db.origin(step.child), piece["r"].to_numpy())
            for step, piece in zip(self.first_steps, parts[1 + count :], strict=True)
        }
        for job, gathering in zip(self.jobs, gatherings, strict=True):
            gathering.add(_bags_in_piece(Graph.of(db), job.dimension, rows, marks))
        return places

    def _table(self, places: Ints, found: Sequence[Floats], notes: str | None = None) -> pa.Table:
        columns = [np.ascontiguousarray(row, np.float64) for part in found for row in part]
        rest = pa.nulls(len(places) - 1, pa.string())
        on_first_row = pa.concat_arrays([pa.array([notes], pa.string()), rest])
        return pa.table([places, *columns, on_first_row], schema=self.gives)


class _Once:
    """An entity's own row and its parents are whole in every piece."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def add(self, bags: Bags) -> None:
        self.found = self.job.work(bags)

    def result(self) -> Floats:
        return self.found


class _FirstStep(Step, frozen=True):
    """A step that equals no other, so that only a path's first step down is held to the piece."""


class _Piece(Graph):
    """A shard's table may hold more than the piece: its entities, and other rows' relatives."""

    def __init__(self, graph: Graph, step: Step, marks: Bools) -> None:
        self.__dict__.update(graph.__dict__)
        view = self.view(step)
        parents = view.parents[step.key]
        inside = marks[view.table_rows(np.arange(len(parents)))]
        self._inside = Groups.of(np.where(inside, parents, -1), self.tables[step.parent].size)

    def children(self, step: Step) -> Groups:
        return self._inside if isinstance(step, _FirstStep) else super().children(step)


def _bags_in_piece(
    graph: Graph, dimension: Dimension, entities: Ints, marks: Mapping[Step, Bools]
) -> Bags:
    if not dimension.descent:
        return collect_bags(graph, dimension, entities)
    first, *rest = dimension.descent
    marked = replace(dimension, steps=(*dimension.climb, _FirstStep(*astuple(first)), *rest))
    return collect_bags(_Piece(graph, first, marks[first]), marked, entities)
