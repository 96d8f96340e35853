"""What a backtest reads of tables that are too large for the memory."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.evaluation.population import parts_of, readings, scored, watched_in, width_of
from mrfcm.evaluation.segments import SegmentColumn
from mrfcm.large.database import LargeDatabase
from mrfcm.large.engine import Engine, equal, listing, mix
from mrfcm.large.inference import all_of
from mrfcm.large.predict import ScoringSet, keyed_for, read_hours
from mrfcm.large.shards import Hooks, Job, run_jobs
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels, LowLevelMap
from mrfcm.progress import notes
from mrfcm.tables.encoded import Categories
from mrfcm.tables.raw import RawTable
from mrfcm.tables.time.feeds import Hours

ENTITY_BYTES = 600  # for its key, outcome and scores, and for ranking them
MIN_ENTITIES = 100_000  # that are held, whatever the memory


@dataclass(frozen=True, eq=False)
class LargeEntities:
    """Every entity is scored in shards. If even their scores do not fit, a random part is kept."""

    db: LargeDatabase

    @property
    def one_in(self) -> int:
        """Joins and shards need the other half of the memory."""
        most = max(self.db.memory.for_data // 2 // ENTITY_BYTES, MIN_ENTITIES)
        return max(ceil(self.db.layouts[self.db.target_table].size / most), 1)

    @property
    def _is_kept(self) -> str:
        return f"{mix('e.r', 7)} % {self.one_in} = 0"

    def cells(self, columns: Collection[str]) -> RawTable:
        layout = self.db.layouts[self.db.target_table].only(columns)
        with self.db.store.engine(self.db.memory) as engine:
            query = f"{all_of(layout)} AS e WHERE {self._is_kept}"
            return layout.table(engine.fetch(query))

    def hours(self, table: str, column: str) -> Hours:
        with self.db.store.engine(self.db.memory) as engine:
            return read_hours(engine, self.db, table, column)

    def segments(self, by: SegmentColumn) -> Categories:
        (table, column), db = by.ref, self.db
        with db.keyed(db.schema, db.layouts) as keyed:
            joined, alias = f"{keyed.view(db.target_table)} AS e", "e"
            for at, step in enumerate(by.climb):
                join = keyed.join(*step)
                own, to = keyed.ends(join, down=False)
                on = equal(alias, own, alias := f"p{at}", to)
                joined += f" LEFT JOIN {keyed.view(join.parent)} AS {alias} ON {on}"
            layout = db.layouts[table].only({column})
            wanted = listing(["e.r", *(f"{alias}.{layout.sql(c)}" for c in layout.readable)])
            rows = keyed.engine.fetch(f"SELECT {wanted} FROM {joined} WHERE {self._is_kept}")
        raw = layout.table(rows)
        return by.parts(raw, db.schema.tables[table], np.arange(raw.size))

    def read(self, levels: Levels, places: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        """In batches: positions among `places`, which are in order, and what `scored` gives."""
        asked = ScoringSet.of(self.db.schema, self.db, None, False)
        jobs = [
            _job(at, *each)
            for at, each in enumerate(zip(levels.low, parts_of(levels), strict=True))
        ]
        if self.one_in > 1 and not any(
            s.table == asked.table for d in levels.dimensions for s in d.steps
        ):
            asked = self._only_among(asked, places)
        with keyed_for(self.db, asked, jobs) as keyed:
            keyed.use_numbers([self.db.target_ref])
            keyed.check(strict=False)
            found, remarks = run_jobs(keyed, asked.table, jobs, Hooks(None, None))
            for remark in remarks:
                notes.warning("%s", remark)
            query = f"SELECT * FROM ({found}) AS e WHERE {self._is_kept}"
            for batch in self._batches(keyed.engine, query):
                rows = batch["r"].to_numpy()
                at = np.minimum(np.searchsorted(places, rows), len(places) - 1)
                if (kept := places[at] == rows).any():
                    own = [np.array([batch[c].to_numpy()[kept] for c in j.columns]) for j in jobs]
                    yield at[kept], *scored(levels, own, int(kept.sum()))

    def _only_among(self, asked: ScoringSet, places: Ints) -> ScoringSet:
        """Entities that are neither kept nor anyone's relatives need not be read."""
        layout, span = asked.layouts[asked.table], f"r BETWEEN {places[0]} AND {places[-1]}"
        view = f"(SELECT * FROM {layout.view} AS e WHERE {self._is_kept} AND {span})"
        size = layout.size // self.one_in
        fewer = replace(layout, view=view, size=size, dropped=layout.span - size)
        return replace(asked, layouts={**asked.layouts, asked.table: fewer})

    def _batches(self, engine: Engine, query: str) -> Iterator[pa.Table]:
        gives = engine.fetch(f"{query} LIMIT 0").schema
        if not self.db.is_on_spark:
            yield from engine.deliver(query, lambda rows: rows, gives)
            return
        rows = self.db.row_count(self.db.target_table) / self.one_in
        count = ceil(rows * len(gives) * 8 / engine.shard_bytes)
        yield from (engine.fetch(f"{query} AND r % {count} = {at}") for at in range(count))


def _job(at: int, low: LowLevelMap, part: DimensionContributions | None) -> Job:
    columns = [f"s{at}_{i}" for i in range(low.state_count + len(watched_in(low, part)))]
    finish = partial(_readings, low, part)
    pooling = width_of(low), low.pool, low.accumulator
    return Job(low.dimension, low.fields, columns, *pooling, finish, low.own_fields)


def _readings(
    low: LowLevelMap, part: DimensionContributions | None, pooled: Floats, sizes: Ints
) -> Floats:
    return readings(low, part, pooled)
