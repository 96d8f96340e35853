"""Share the entities out among shards that fit the memory, and run jobs on each.

Dimensions that climb to the same anchor share shards. Light anchors are dealt out by a hash. An
anchor with many entities is copied to several shards, and one with too many rows is cut in pieces.
Jobs and batches travel to Spark's executors.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple, replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import Bags, by_blocks, collect_bags
from mrfcm.dimensions.graph import Graph, Groups
from mrfcm.dimensions.pieces import Accumulator
from mrfcm.dimensions.steps import Dimension, Field, Step, Steps
from mrfcm.errors import SettingError, setting
from mrfcm.large.budget import anchored, loaded
from mrfcm.large.engine import Pieces, dealt, listing, mix, values
from mrfcm.large.extract import Blank, Cut, Reach, own_columns, tree_of
from mrfcm.large.hops import Hop, anchor_rows
from mrfcm.large.keys import Keyed
from mrfcm.large.review import merged
from mrfcm.memory import INTERPRETER, in_words
from mrfcm.progress import collected_notes
from mrfcm.tables.database import Database

# An anchor that would fill more than this share of a shard is not left to chance.
HEAVY_SHARE = 1 / 4
ALWAYS_FITS = 200 * 10**6  # bytes, whatever the limit
# Each group of a hub's entities goes through all of its rows, so a low limit must not make many.
MIN_ROOM_FOR_TOTALS = 20 * 10**6
# With fewer anchors than this in a shard, its entities are no fair sample of them all.
MIN_REVIEWED = 500
# Shards smaller than the memory allows are quicker, because they stay in the processor's cache.
QUICK_SHARD, MIN_QUICK_ANCHORS = 100 * 10**6, 4 * MIN_REVIEWED
MOSTLY_UNLIKE = 0.75  # Beyond this share, to pool for all costs less than to hand results on.
_LIGHT = -2


@dataclass(frozen=True, eq=False)
class Job:
    """One dimension's work: a row for each of `columns`, and a column for each entity."""

    dimension: Dimension
    fields: Sequence[Field]
    columns: Sequence[str]
    width: int  # the numbers held for one entity
    pool: Callable[[Bags], Floats]
    accumulator: Callable[[], Accumulator]  # pools a bag that no shard can hold
    finish: Callable[[Floats, Ints], Floats]  # from what was pooled, and the bags' sizes
    own_fields: Sequence[Field] = ()  # of the entity's row

    def work(self, bags: Bags) -> Floats:
        return self.finish(self.pool(bags), bags.slices.sizes)


class _Gathering:
    """A job on bags that come in pieces. An entity's own row and its parents are whole in each."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._begin()

    def _begin(self) -> None:
        self.accumulator = self.job.accumulator()
        self.sizes: Ints = np.zeros(1, np.int64)

    def add(self, bags: Bags) -> None:
        if not self.job.dimension.descent:
            self._begin()
        self.accumulator.add(bags)
        self.sizes = self.sizes + bags.slices.sizes

    def result(self) -> Floats:
        return self.job.finish(self.accumulator.result(), self.sizes)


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
        with collected_notes() as remarks:
            db, places, rows = self._opened(listed, tables)
            graph = Graph.of(db)
        found = [by_blocks(graph, job.dimension, rows, job.width, job.work) for job in self.jobs]
        review = self.hooks.review if listed["is_reviewed"][0].as_py() else None
        remarks += review(db, [job.dimension for job in self.jobs], rows) if review else []
        return self._table(places, found, "\n".join(remarks) or None)

    def pieced(self, shards: Iterator[Sequence[pa.Table]]) -> pa.Table:
        """Run on shards that hold the same entities of one hub, and each a piece of its rows."""
        gatherings = [_Gathering(job) for job in self.jobs]
        places = [self._gather(parts, gatherings) for parts in shards][-1]
        return self._table(places, [each.result() for each in gatherings])

    def _opened(self, listed: pa.Table, tables: Sequence[pa.Table]) -> tuple[Database, Ints, Ints]:
        """A shard, with its entities' places in the whole table and in its own."""
        db = self.blank.filled(tables)
        db = self.hooks.prepare(db) if self.hooks.prepare else db
        places = np.sort(listed["r"].to_numpy())
        return db, places, np.searchsorted(db.origin(db.target_table), places)

    def _gather(self, parts: Sequence[pa.Table], gatherings: Sequence[_Gathering]) -> Ints:
        count = len(self.blank.layouts)
        listed, *rest = parts
        own, piece, marked = rest[:count], rest[count : 2 * count], rest[2 * count :]
        tables = [pa.concat_tables(pair) for pair in zip(own, piece, strict=True)]
        db, places, rows = self._opened(listed, tables)
        marks = {
            step: np.isin(db.origin(step.child), each["r"].to_numpy())
            for step, each in zip(self.first_steps, marked, strict=True)
        }
        for job, gathering in zip(self.jobs, gatherings, strict=True):
            gathering.add(_bags_in_piece(Graph.of(db), job.dimension, rows, marks))
        return places

    def _table(self, places: Ints, found: Sequence[Floats], notes: str | None = None) -> pa.Table:
        columns = [np.ascontiguousarray(row, np.float64) for part in found for row in part]
        rest = pa.nulls(len(places) - 1, pa.string())
        on_first_row = pa.concat_arrays([pa.array([notes], pa.string()), rest])
        return pa.table([places, *columns, on_first_row], schema=self.gives)


class _FirstStep(Step, frozen=True):
    """A step that equals no other, so that only a path's first step down is held to the piece."""


class _Piece(Graph):
    """A shard's table may hold more than the piece: its entities, and other rows' relatives."""

    def __init__(self, graph: Graph, step: Step, marks: Bools) -> None:
        self.__dict__.update(graph.__dict__)
        view = self.view(step)
        parents = self.parent_rows(view, step)
        inside = marks[view.table_rows(np.arange(len(parents)))]
        self._inside = Groups.of(np.where(inside, parents, -1), self._parent_count(step))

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


@dataclass(frozen=True)
class _Anchor:
    row: int
    entities: int
    load: float
    anchors: int = 1


def run_groups(
    keyed: Keyed, table: str, jobs: Sequence[Job], hooks: Hooks, first: int = 0
) -> tuple[list[str], list[str]]:
    """Give queries that share out the jobs' columns, and the reviews' notes.

    Each has a row, with its `r`, for every entity: the rows of `table` from `first` on.
    """
    by_climb: dict[Steps, list[Job]] = {}
    for job in jobs:
        by_climb.setdefault(job.dimension.climb if job.dimension.descent else (), []).append(job)
    groups = [_Group(keyed, table, *each, hooks, first) for each in by_climb.items()]
    queries = [group.run() for group in groups]
    return queries, list(dict.fromkeys(note for each in groups for note in each.notes))


def run_jobs(keyed: Keyed, table: str, jobs: Sequence[Job], hooks: Hooks) -> tuple[str, list[str]]:
    """As `run_groups`, with the queries joined."""
    parts, remarks = run_groups(keyed, table, jobs, hooks)
    query = f"SELECT r FROM {keyed.view(table)} AS e"
    for part in parts:
        # One join at a time: an engine may run out of memory with many large ones in a query.
        both = f"SELECT * FROM ({query}) AS e JOIN ({part}) AS g USING (r)"
        query = f"SELECT * FROM {keyed.engine.keep(both)} AS e"
    return query, remarks


class _Group:
    def __init__(
        self, keyed: Keyed, table: str, climb: Steps, jobs: Sequence[Job], hooks: Hooks, first: int
    ) -> None:
        self.table, self.climb, self.engine = table, climb, keyed.engine
        self.reach = Reach(keyed.schema, keyed.joins, table)
        for job in jobs:
            self.reach.add(job.dimension, job.fields, job.own_fields)
        self.keyed = keyed.narrowed(self.reach.narrowed(), self.reach.columns())
        self.batch = Batch(jobs, Blank(self.keyed.schema, self.keyed.layouts), hooks)
        self.notes: list[str] = []
        self.below = tree_of(path[len(climb) :] for path in self.reach.paths)
        asked = f"(SELECT * FROM {self.keyed.view(table)} AS v WHERE r >= {first})"
        self.anchors = anchor_rows(self.keyed, table, climb) if climb else asked
        own = [name for job in jobs for name in own_columns(job.dimension, job.own_fields)]
        self.entities, self.alike = anchored(self.keyed, asked, table, climb, own)
        self.size = self.engine.shard_bytes
        self.entity_bytes = self.keyed.layouts[table].row_bytes + 16 * len(self.batch.gives)

    def run(self) -> str:
        light, *heavy = self._anchors()
        hubs = [each for each in heavy if each.load > self.size]
        found = self._run_whole(light, heavy)
        noted = self.engine.fetch(f"SELECT notes FROM {found} WHERE notes IS NOT NULL")
        self.notes = merged(n for each in noted["notes"].to_pylist() for n in each.split("\n"))
        results = [f"SELECT {listing(['r', *self.batch.columns])} FROM {found}"]
        return " UNION ALL ".join(results + ([self._run_hubs(hubs)] if hubs else []))

    def _anchors(self) -> list[_Anchor]:
        """The light anchors as one, and then each heavy one."""
        anchors = loaded(self.keyed, self.anchors, self.below, self._climb_bytes)
        if self.climb:
            counts = f"SELECT a, count(*) AS n FROM ({self.entities}) AS e GROUP BY a"
            each = (
                f"SELECT a, n, coalesce(load, 0) AS load FROM ({counts}) AS c "
                f"LEFT JOIN ({anchors}) AS l ON l.r = c.a"
            )
        else:
            each = f"SELECT r AS a, 1 AS n, load FROM ({anchors}) AS l"
        is_heavy = (
            f"CAST(n AS DOUBLE) * {self.entity_bytes} + load > {int(self.size * HEAVY_SHARE)}"
        )
        found = self.engine.fetch(
            f"SELECT CASE WHEN {is_heavy} THEN a ELSE {_LIGHT} END, CAST(sum(n) AS BIGINT), "
            f"sum(load), count(*) FROM ({each}) AS x GROUP BY 1 ORDER BY 1"
        )
        listed = [_Anchor(*row) for row in zip(*(c.to_pylist() for c in found), strict=True)]
        return listed if listed and listed[0].row == _LIGHT else [_Anchor(_LIGHT, 0, 0), *listed]

    @property
    def _climb_bytes(self) -> int:
        return sum(Hop(self.keyed, step, step.key).row_bytes for step in self.climb)

    @property
    def _costliest_step(self) -> Step | None:
        """Of those down from the anchors. They are dealt by its key, which spares its join."""
        steps = (step for step in self.below if step.down and not step.by_value)
        return max(steps, key=lambda step: self.keyed.layouts[step.child].size, default=None)

    def _shards_for(self, anchor: _Anchor) -> int:
        total = anchor.entities * self.entity_bytes + anchor.load
        return max(1, math.ceil(total / self.size))

    def _run_whole(self, light: _Anchor, heavy: Sequence[_Anchor]) -> str:
        quick = min(light.load // QUICK_SHARD, light.anchors // MIN_QUICK_ANCHORS)
        total = shared = max(self._shards_for(light), int(quick))
        places = [(_LIGHT, 0, 1)]
        for each in heavy:
            is_hub = each.load > self.size
            count = 1 if is_hub else min(each.entities, self._shards_for(each))
            places.append((each.row, -1 if is_hub else total, count))
            total += 0 if is_hub else count
        cut, rows, keys = Cut(self.keyed, total, self.size), f"({self.entities}) AS e", ["e.a"]
        if step := self._costliest_step:
            cut.dealt[step] = shared
            rows += f" LEFT JOIN {self.anchors} AS p ON p.r = e.a" if self.climb else ""
            ends = Hop(self.keyed, step, step.key).ends[0]
            keys = [f"coalesce({'p' if self.climb else 'e'}.{key}, e.a)" for key in ends]
        shard = f"coalesce(h.base + {mix('e.r', 1)} % h.n, {dealt(keys, shared)})"
        entities = (
            f"SELECT {shard} AS shard, {listing(self.keyed.columns(self.table), 'e')} "
            f"FROM {rows} LEFT JOIN ({values(places, 'a', 'base', 'n')}) AS h "
            "ON h.a = e.a WHERE h.a IS NULL OR h.base >= 0"
        )
        entities = cut.add(self.table, f"SELECT * FROM {self.engine.keep(entities)}")
        cut.follow(entities, tree_of(self.reach.paths))
        cut.close(self.reach.ups)
        is_fair = total == 1 or not self.climb or light.anchors >= MIN_REVIEWED * shared
        listed = f"SELECT shard, r, shard = 0 AND {is_fair} AS is_reviewed FROM ({entities}) AS e"
        queries = [listed, *cut.queries()]
        return self.engine.by_shard(queries, self.batch.whole, self.batch.gives, total)

    def _run_hubs(self, hubs: Sequence[_Anchor]) -> str:
        """Pool for one of a hub's entities that are alike, and give its results to the others."""
        self._check_divisible(hubs)
        alike = ["a", *self.alike]
        everyone = f"SELECT * FROM ({self.entities}) AS e WHERE a IN ({_rows(hubs)})"
        asked = self.engine.keep(
            f"SELECT min(r) AS r, {listing(alike)} FROM ({everyone}) AS e GROUP BY {listing(alike)}"
        )
        listed = self.engine.fetch(f"SELECT a, count(*) AS n FROM {asked} GROUP BY a ORDER BY a")
        counts = dict(zip(*listed.to_pydict().values(), strict=True))
        if sum(counts.values()) > MOSTLY_UNLIKE * sum(each.entities for each in hubs):
            asked = self.engine.keep(f"SELECT r, a FROM ({everyone}) AS e")
            found = self._run_pieces(asked, dict(sorted((h.row, h.entities) for h in hubs)), hubs)
            return f"SELECT {listing(['r', *self.batch.columns])} FROM {found}"
        found = self._run_pieces(asked, counts, hubs)
        same = " AND ".join(
            ["e.a = q.a", *(f"e.{w} IS NOT DISTINCT FROM q.{w}" for w in self.alike)]
        )
        return (
            f"SELECT e.r, {listing(self.batch.columns, 'f')} FROM ({everyone}) AS e "
            f"JOIN {asked} AS q ON {same} JOIN {found} AS f ON f.r = q.r"
        )

    def _run_pieces(self, asked: str, counts: Mapping[int, int], hubs: Sequence[_Anchor]) -> str:
        pieces = math.ceil(max(each.load for each in hubs) / self.size)
        held = self.entity_bytes + sum(job.accumulator().bytes_held for job in self.batch.jobs)
        places, hub_of_task = [], list[int]()
        for hub, (row, count) in enumerate(counts.items()):
            tasks = math.ceil(count * held / max(self.size, MIN_ROOM_FOR_TOTALS))
            places.append((row, hub, len(hub_of_task), tasks))
            hub_of_task += [hub] * tasks
        view, placed = self.keyed.view(self.table), values(places, "a", "hub", "base", "n")
        entities = self.engine.keep(
            f"SELECT h.base + {mix('e.r', 1)} % h.n AS shard, e.* FROM {view} AS e "
            f"JOIN {asked} AS q ON q.r = e.r JOIN ({placed}) AS h ON h.a = q.a"
        )
        own, _ = self._climbed(entities, len(hub_of_task))
        own.close(self.reach.ups)
        # One of a hub's entities leads to its rows, which are cut once for all of its tasks.
        leaders = self.engine.keep(
            f"SELECT h.hub * {pieces} + p.piece AS shard, e.* FROM {view} AS e "
            f"JOIN (SELECT a, min(r) AS r FROM {asked} GROUP BY a) AS q ON q.r = e.r "
            f"JOIN ({placed}) AS h ON h.a = q.a "
            f"CROSS JOIN ({values(([each] for each in range(pieces)), 'piece')}) AS p"
        )
        cut, anchors = self._climbed(leaders, len(places) * pieces)
        marks = []
        for step in self.batch.first_steps:
            # A row and its mirror image must meet, so they are dealt by their two ends.
            ends = [key for hop in Hop.all_of(self.keyed, step) for key in hop.ends[1]]
            by = " + ".join(
                mix(f"coalesce(t.{each}, 0)", 3) for each in (ends if step.twin else ["r"])
            )
            rows = cut.step(anchors, step, None, f" AND ({by}) % {pieces} = s.shard % {pieces}")
            cut.follow(rows, self.below[step], step)
            marks.append(f"SELECT shard, r FROM ({rows}) AS m")
        cut.close(self.reach.ups)
        queries = [f"SELECT shard, r FROM {entities}", *own.queries()]
        shared = Pieces([*cut.queries(), *marks], pieces, hub_of_task)
        batch = self.batch
        return self.engine.by_shard(queries, batch.pieced, batch.gives, len(hub_of_task), shared)

    def _climbed(self, entities: str, shards: int) -> tuple[Cut, str]:
        """A cut with some entities and their way up, and a query of their anchors."""
        cut = Cut(self.keyed, shards, self.size)
        anchors = cut.add(self.table, f"SELECT * FROM {entities}")
        for step in self.climb:
            anchors = cut.step(anchors, step, None)
        return cut, anchors

    def _check_divisible(self, hubs: Sequence[_Anchor]) -> None:
        """A hub is cut between its own children. What lies under one of them must fit."""
        rows = f"SELECT * FROM {self.anchors} AS p WHERE r IN ({_rows(hubs)})"
        room = max(self.engine.memory.for_data, ALWAYS_FITS)
        for step, rest in self.below.items() if max(hub.load for hub in hubs) > room else ():
            hop = Hop(self.keyed, step, step.key)
            under = loaded(self.keyed, hop.arrival, rest, 0, step)
            most = self.engine.fetch(
                f"SELECT coalesce(max(load), 0) FROM ({under}) AS l "
                f"JOIN ({rows}) AS p ON {hop.on('p', 'l')}"
            )[0][0].as_py()
            if most > room:
                raise SettingError(
                    f"One row of {step.child} leads to about {in_words(most)} of rows, which "
                    f"cannot be split. Raise {setting('memory')} above "
                    f"{in_words(most + INTERPRETER)}, or fit with a lower {setting('depth')}."
                )


def _rows(anchors: Sequence[_Anchor]) -> str:
    return listing(str(each.row) for each in anchors)
