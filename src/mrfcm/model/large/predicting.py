"""Predictions from shards. Each gives its dimensions' states, and the high-level map joins them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension
from mrfcm.limits import check_count
from mrfcm.model.as_of import AsOf, with_cutoff
from mrfcm.model.checks.drift import Profile, drift_notes
from mrfcm.model.explaining.bulk import beside_keys, reasons_from_parts
from mrfcm.model.explaining.parts import has_terms
from mrfcm.model.large.asked import Asked
from mrfcm.model.large.jobs import jobs_of
from mrfcm.model.levels import Levels
from mrfcm.model.model import Model
from mrfcm.progress import notes
from mrfcm.shards.jobs import Hooks, Job
from mrfcm.shards.reach import Reach
from mrfcm.shards.sharding import run_jobs
from mrfcm.tables.database import Database
from mrfcm.tables.entities import ROW
from mrfcm.tables.large.database import LargeDatabase
from mrfcm.tables.large.engine import listing
from mrfcm.tables.large.keyed import HASHES_UNDER, Keyed, joins_of
from mrfcm.tables.large.layout import Layout

Columns = Callable[[Floats], dict[str, object]]  # from scores


@contextmanager
def in_shards(
    model: Model,
    db: Database,
    as_of: AsOf | None,
    unlabelled: bool,
    columns: Columns,
    reasons: int,
) -> Iterator[Any]:
    """Give a Spark data frame, or Arrow tables in turn, which last as long as the block."""
    assert isinstance(db, LargeDatabase)
    check_count("reasons", reasons, 0)
    asked = Asked.of(model.schema, db, as_of, unlabelled)
    jobs, name = jobs_of(model.levels, reasons), asked.table
    hooks = Hooks(
        None if as_of is None else partial(with_cutoff, model.dimensions, as_of.moment),
        None if model.profile is None else partial(_drift, model.dimensions, model.profile),
    )
    with _keyed(db, asked, jobs) as keyed:
        keyed.check(strict=False)
        states, remarks = run_jobs(keyed, name, jobs, hooks)
        for remark in remarks:
            notes.warning("%s", remark)
        own = keyed.layouts[name].only({*asked.key, *asked.filters})
        finish = _Finish(
            model.levels, jobs, asked, own, _whole_keys(keyed, asked), columns, reasons
        )
        wanted = [*map(own.sql, own.readable), *keyed.keys(name, asked.key)]
        query = (
            f"SELECT {listing(['s.*', *(f'e.{each}' for each in dict.fromkeys(wanted))])} "
            f"FROM ({states}) AS s JOIN {keyed.view(name)} AS e ON e.r = s.r"
        )
        gives = finish(keyed.engine.fetch(f"{query} LIMIT 0")).schema
        yield keyed.engine.deliver(f"{query} ORDER BY s.r", finish, gives)


def _keyed(db: LargeDatabase, asked: Asked, jobs: Sequence[Job]) -> Any:
    """Read no table, link or column that the model does not use."""
    names = {name: layout.columns for name, layout in asked.layouts.items()}
    reach = Reach(asked.schema, list(joins_of(asked.schema, names)), asked.table)
    for job in jobs:
        reach.add(job.dimension, job.fields)
    schema, columns = reach.narrowed(), reach.columns()
    columns[asked.table].update(asked.key, asked.filters)
    entities = replace(schema.tables[asked.table], primary_key=asked.key)
    layouts = {name: asked.layouts[name].only(each) for name, each in columns.items()}
    return db.keyed(schema.with_table(asked.table, entities), layouts)


def _whole_keys(keyed: Keyed, asked: Asked) -> dict[str, str]:
    """Keys that are text or floats come back as whole numbers, if every one of them is."""
    found: dict[str, str] = {}
    for column, key in zip(asked.key, keyed.keys(asked.table, asked.key), strict=True):
        kind = keyed.layouts[asked.table].columns[column][1]
        if not (
            pa.types.is_integer(kind)
            or pa.types.is_temporal(kind)
            or keyed.holds_times(asked.table, column)
        ):
            query = f"SELECT coalesce(min({key}), 0) FROM {keyed.view(asked.table)} AS e"
            found |= (
                {column: key} if keyed.engine.fetch(query)[0][0].as_py() >= HASHES_UNDER else {}
            )
    return found


def _drift(
    dimensions: Sequence[Dimension],
    profile: Profile,
    db: Database,
    present: Sequence[Dimension],
    entities: Ints,
) -> list[str]:
    spreads = tuple(each for each in profile.spreads if dimensions[each.dimension] in present)
    vocabularies = tuple(
        each
        for each in profile.vocabularies
        if each.table in db.tables and each.column in db.tables[each.table].columns
    )
    part = Profile(profile.sampled, spreads, vocabularies)
    return drift_notes(Graph.of(db), dimensions, part, entities)


@dataclass(frozen=True, eq=False)
class _Finish:
    """From a batch of entities with their jobs' columns to their predictions."""

    levels: Levels
    jobs: Sequence[Job]
    asked: Asked
    layout: Layout
    whole_keys: Mapping[str, str]
    columns: Columns
    reasons: int

    def __call__(self, rows: pa.Table) -> pa.Table:
        for keep in self.asked.filters.values():
            rows = rows.filter(keep(self.layout.table(rows))) if len(rows) else rows
        found = [np.array([rows[name].to_numpy() for name in job.columns]) for job in self.jobs]
        count = self.levels.outputs if has_terms(self.levels) else 1
        states = np.vstack([np.empty((0, len(rows))), *(each[:count] for each in found)]).T
        scores = self.levels.scores(states)
        columns = self.columns(scores)
        if self.reasons:
            parts = [each[count:] for each in found]
            columns |= reasons_from_parts(self.levels, states, parts, self.reasons)
        return beside_keys(self._keys(rows), columns)

    def _keys(self, rows: pa.Table) -> pa.Table:
        cells = self.layout.table(rows).columns
        keys = {
            name: rows[self.whole_keys[name]] if name in self.whole_keys else cells[name].plain
            for name in self.asked.key
        }
        more = {name: pa.repeat(cell, len(rows)) for name, cell in self.asked.more_keys.items()}
        return pa.table(keys | more or {ROW: rows["r"]})
