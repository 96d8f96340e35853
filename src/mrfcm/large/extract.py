"""Which rows a shard needs, and the joins that fetch them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
from msgspec.structs import replace

from mrfcm.dimensions.graph import MAX_INHERITING_STEPS
from mrfcm.dimensions.paths import MAX_STEPS_UP
from mrfcm.dimensions.steps import Dimension, Field, Step, Steps
from mrfcm.large.engine import dealt, equal, listing, values
from mrfcm.large.hops import Hop, is_to_group
from mrfcm.large.keys import Join, Keyed, joins_of
from mrfcm.large.layout import Layout
from mrfcm.levels.levels import LowLevelMap
from mrfcm.tables.database import Database
from mrfcm.tables.schema import ROLES, Names, Schema, TableSchema

Tree = dict[Step, "Tree"]

# A table that takes less than this share of a shard goes to every shard whole, with no join.
SMALL_SHARE = 1 / 50
MAX_EXCEPTIONS = 1 / 2  # as a share of the keys


def tree_of(paths: Iterable[Steps]) -> Tree:
    """Merge paths that begin alike."""
    tree: Tree = {}
    for path in paths:
        node = tree
        for step in path:
            node = node.setdefault(step, {})
    return tree


def paths_of(dimension: Dimension, fields: Iterable[Field]) -> list[Steps]:
    """The paths whose rows must all be present: the dimension's, and those that it counts."""
    counted = ((*dimension.steps, *each.via, each.counted) for each in fields if each.counted)
    return [dimension.steps, *dict.fromkeys(counted)] if dimension.descent else []


def own_columns(dimension: Dimension, own_fields: Iterable[Field]) -> list[str]:
    """The entity's columns that bear on a dimension's measures, beside its keys and its time."""
    read = [name for each in own_fields for name in (each.column, each.since, each.over)]
    return [name for name in (*read, dimension.match and dimension.match.own) if name]


@dataclass
class Reach:
    """What pooling needs: whole bags along `paths`, and each row's parent by the keys in `ups`."""

    schema: Schema
    joins: Sequence[Join]
    entities: str
    paths: list[Steps] = field(default_factory=list)
    ups: set[Join] = field(default_factory=set)
    used: set[Join] = field(default_factory=set)
    inputs: set[tuple[str, str]] = field(default_factory=set)

    def add(
        self, dimension: Dimension, fields: Sequence[Field], own_fields: Sequence[Field]
    ) -> None:
        paths = paths_of(dimension, fields)
        self.paths += paths
        for step in {step for path in paths for step in path}:
            self._walk(step)
        self.ups |= {self._join(step) for step in dimension.steps if not dimension.descent}
        for each in fields:
            self.ups |= {self._join(step) for step in each.via}
            self.inputs |= {(dimension.table_at(each.via), c) for c in (each.column, each.over)}
            self.inputs.add((dimension.table, each.since))
        self.inputs |= {(self.entities, each) for each in own_columns(dimension, own_fields)}
        if (match := dimension.match) is not None:
            self.inputs.add((dimension.table, match.column))
            if match.kind == "key":
                ends = (dimension.table, match.column), (self.entities, match.own)
                self.ups |= {self._join(Step(table, (key,), "")) for table, key in ends}
        self.used |= self.ups

    @property
    def reads_outcomes(self) -> bool:
        return self.schema.target_ref in self.inputs

    def narrowed(self) -> Schema:
        """The schema without the tables, links and columns that are not read."""
        schema = self.schema
        names = {self.entities, *(end for each in self.used for end in (each.child, each.parent))}
        tables = {n: self._section(n, t) for n, t in self.schema.tables.items() if n in names}
        return Schema(schema.target, schema.task, schema.horizon, schema.cutoff, tables=tables)

    def columns(self) -> dict[str, set[str]]:
        tables = self.narrowed().tables
        found = {name: {*table.inputs, *table.known_dates} for name, table in tables.items()}
        if self.reads_outcomes:
            found[self.entities].add(self.schema.target_ref.column)
        for each in self.used:
            found[each.child].update(each.columns)
            found[each.parent].update(each.to)
        return found

    def _section(self, name: str, table: TableSchema) -> TableSchema:
        kept = {column for owner, column in self.inputs if owner == name} | {table.time_column}
        roles = {role: tuple(c for c in getattr(table, role) or () if c in kept) for role in ROLES}
        linked = {each.columns for each in self.used if each.child == name}
        keys = tuple(key for key in table.foreign_keys or () if key.columns in linked)
        kept |= {column for key in linked for column in key}
        outcome = self.schema.target_ref.column
        if name == self.entities and (table.known or {}).get(outcome) in kept:
            kept.add(outcome)  # The date of an outcome is not seen before the outcome is.
        known = {column: when for column, when in (table.known or {}).items() if column in kept}
        return replace(table, primary_key=(), foreign_keys=keys, known=known, ignore=(), **roles)

    def _join(self, step: Step) -> Join:
        return next(each for each in self._above(step.child) if each.columns == step.key)

    def _above(self, table: str) -> list[Join]:
        return [each for each in self.joins if each.child == table]

    def _walk(self, step: Step) -> None:
        if step.by_value:
            self.inputs |= {(step.child, each) for each in step.key}
        else:
            self.used.add(self._join(step))
        if step.twin:  # A mirror image is known by all that its row holds and points at.
            self.ups.update(self._above(step.child))
            self.inputs |= {(step.child, each) for each in self.schema.tables[step.child].inputs}
        if step.down and self.schema.has_cutoffs:
            self.ups.update(self._dating(step.child, step.key, MAX_INHERITING_STEPS))

    def _dating(self, table: str, came_by: Names, steps: int) -> Iterator[Join]:
        """The keys by which rows with no time of their own take their parents'."""
        for join in self._above(table) if steps and not self.schema.tables[table].time else ():
            further = list(self._dating(join.parent, (), steps - 1))
            if join.columns != came_by and (further or self.schema.tables[join.parent].time):
                yield from (join, *further)


def own_inputs(db: Database, maps: Iterable[LowLevelMap]) -> set[str]:
    """The columns of the entities' table that some measure reads, in their own rows or others."""
    names = {name: db.column_names(name) for name in db.schema.tables}
    reach = Reach(db.schema, list(joins_of(db.schema, names)), db.target_table)
    for each in maps:
        reach.add(each.dimension, each.fields, each.own_fields)
    return {column for table, column in reach.inputs if table == db.target_table}


@dataclass(frozen=True)
class Blank:
    """All that is needed to make a database of the rows that a shard receives."""

    schema: Schema
    layouts: Mapping[str, Layout]

    def filled(self, parts: Sequence[pa.Table]) -> Database:
        pairs = zip(self.layouts.items(), parts, strict=True)
        raw = {name: layout.table(rows) for (name, layout), rows in pairs}
        return Database(raw, self.schema, Schema(), is_resolved=True)


class Cut:
    """Gathers the rows of each shard. Its queries give `shard`, then a table's columns and keys.

    A spare row does no harm, because pooling follows the keys again.
    """

    def __init__(self, keyed: Keyed, shards: int, size: int, is_small: bool = False) -> None:
        """Shards take `size` bytes each. If `is_small`, each join's result is worth keeping."""
        self.keyed, self.shards, self.size, self.is_small = keyed, shards, size, is_small
        self._rows: dict[str, list[str]] = defaultdict(list)
        self._unclosed: dict[str, list[str]] = defaultdict(list)
        self._whole: set[str] = set()
        # For a step that leaves rows which were mostly `dealt` by its key: among how many shards.
        self.dealt: dict[Step, int] = {}

    def add(self, table: str, query: str) -> str:
        query = f"SELECT * FROM {self.keyed.engine.keep(query)}" if self.is_small else query
        if table not in self._whole and query not in self._rows[table]:
            self._rows[table].append(query)
            self._unclosed[table].append(query)
        return query

    def add_whole(self, table: str) -> None:
        if table not in self._whole:
            shards = values(([shard] for shard in range(self.shards)), "shard")
            query = (
                f"SELECT s.shard, t.* FROM {self.keyed.view(table)} AS t CROSS JOIN ({shards}) AS s"
            )
            self._rows[table], self._unclosed[table] = [query], [query]
            self._whole.add(table)

    def fits_whole(self, table: str) -> bool:
        return self.keyed.layouts[table].bytes <= self.size * SMALL_SHARE

    def rows(self, table: str) -> str | None:
        """All that has been gathered of a table, with repeats."""
        return " UNION ALL ".join(self._rows[table]) or None

    def joined(self, source: str, join: Join, down: bool) -> str:
        """The children of some rows, or their parents."""
        step = Step(join.child, join.columns, join.parent, down)
        return self._reached(source, Hop(self.keyed, step, step.key))

    def _reached(self, source: str, hop: Hop) -> str:
        wanted = self.keyed.engine.keep(
            f"SELECT DISTINCT shard, {listing(hop.ends[0])} FROM {hop.leaving(f'({source})')} AS s"
        )
        if hop.step in self.dealt and (query := self._dealt_alike(wanted, hop)):
            return query
        columns = ["r"] if is_to_group(hop.step) else self.keyed.columns(hop.step.table)
        return (
            f"SELECT s.shard, {listing(columns, 't')} FROM {hop.arrival} AS t "
            f"JOIN {wanted} AS s ON {hop.on('s', 't')}"
        )

    def _dealt_alike(self, wanted: str, hop: Hop) -> str | None:
        """Children tell their shard by their own key. Only the exceptions, if few, are joined."""
        keyed, far, shards = self.keyed, hop.ends[1], self.dealt[hop.step]
        counts = keyed.counts(keyed.join(hop.step.child, hop.key))
        rule = dealt((f"t.{key}" for key in far), shards)
        odd = keyed.engine.keep(
            f"SELECT DISTINCT {listing(far, 't')} FROM {counts} AS t LEFT JOIN {wanted} AS s "
            f"ON {hop.on('s', 't')} WHERE s.shard IS DISTINCT FROM {rule}"
        )
        sizes = (keyed.engine.fetch(f"SELECT count(*) FROM {each}") for each in (odd, wanted))
        exceptions, keys = (each[0][0].as_py() for each in sizes)
        if exceptions > keys * MAX_EXCEPTIONS:
            return None
        rows, shard = f"{hop.arrival} AS t", rule
        if exceptions:
            placed = keyed.engine.keep(
                f"SELECT t.*, s.shard FROM {odd} AS t LEFT JOIN {wanted} AS s ON {hop.on('s', 't')}"
            )
            rows += f" LEFT JOIN {placed} AS x ON {equal('x', far, 't', far)}"
            shard = f"CASE WHEN x.{far[0]} IS NULL THEN {rule} ELSE x.shard END"
        is_keyed = " AND ".join(f"t.{key} IS NOT NULL" for key in far)
        is_placed = f" AND (x.{far[0]} IS NULL OR x.shard IS NOT NULL)" if exceptions else ""
        columns = listing(keyed.columns(hop.step.table), "t")
        return f"SELECT {shard} AS shard, {columns} FROM {rows} WHERE {is_keyed}{is_placed}"

    def step(self, source: str, step: Step, previous: Step | None, condition: str = "") -> str:
        """Add the rows that one step reaches, and give them."""
        hops = Hop.all_of(self.keyed, step, previous)
        found = [self._reached(source, hop) + condition for hop in hops]
        if is_to_group(step):
            return found[0]
        return " UNION ALL ".join(self.add(step.table, query) for query in found)

    def follow(self, source: str, tree: Tree, previous: Step | None = None) -> None:
        """Add the rows along every path of a tree."""
        for step, rest in tree.items():
            if all(map(self.fits_whole, tables := _tables({step: rest}))):
                for table in tables:
                    self.add_whole(table)
            else:
                self.follow(self.step(source, step, previous), rest, step)

    def close(self, joins: Collection[Join]) -> None:
        """Add the parents of all the rows so far, their parents, and so on."""
        ordered = [each for each in self.keyed.joins if each in joins]
        for table in _children_first(ordered) * MAX_STEPS_UP:
            source = " UNION ALL ".join(self._unclosed.pop(table, []))
            for join in ordered if source else ():
                if join.child == table and self.fits_whole(join.parent):
                    self.add_whole(join.parent)
                elif join.child == table and join.parent not in self._whole:
                    self.add(join.parent, self.joined(source, join, down=False))

    def queries(self, once: bool = False) -> list[str]:
        """For each table in turn, each shard's rows. Unless asked for `once`, some may repeat."""
        found = []
        for table in self.keyed.layouts:
            cells = listing(self.keyed.cells(table))
            view = self.keyed.view(table)
            none = f"SELECT CAST(0 AS BIGINT) AS shard, * FROM {view} AS t WHERE false"
            parts = (
                f"SELECT shard, {cells} FROM ({each}) AS p" for each in self._rows[table] or [none]
            )
            found.append((" UNION " if once else " UNION ALL ").join(parts))
        return found

    def fetch(self, schema: Schema) -> Database:
        """Bring the one shard into this process."""
        parts = [
            self.keyed.engine.fetch(query).drop_columns("shard")
            for query in self.queries(once=True)
        ]
        return Blank(schema, self.keyed.layouts).filled(parts)


def _tables(tree: Tree) -> set[str]:
    own = {step.table for step in tree if not is_to_group(step)}
    return own.union(*map(_tables, tree.values()))


def _children_first(joins: Sequence[Join]) -> list[str]:
    """Order the tables so that one pass closes every chain of keys that is no circle."""
    order: dict[str, None] = {}

    def visit(table: str, below: set[str]) -> None:
        for each in joins:
            if each.parent == table and each.child not in order and each.child not in below:
                visit(each.child, below | {each.child})
        order[table] = None

    for each in joins:
        visit(each.child, {each.child})
    return list(order)
