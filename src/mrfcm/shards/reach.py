"""Which rows and columns some dimensions read. It follows from the schema alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from mrfcm.dimensions.graph import MOST_INHERITING_STEPS
from mrfcm.dimensions.steps import Dimension, Field, Step, Steps
from mrfcm.tables.large.keyed import Join
from mrfcm.tables.schema import ROLES, Names, Schema, TableSchema

Tree = dict[Step, "Tree"]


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


def keys_of(step: Step, previous: Step | None) -> list[Names]:
    """The foreign keys that a step may go by. A row that is seen from either end has two."""
    if step.twin:
        return [step.key, step.twin]
    is_end = previous and not step.down and step.key in (previous.key, previous.twin)
    return [previous.key, previous.twin] if previous and previous.twin and is_end else [step.key]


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

    def add(self, dimension: Dimension, fields: Sequence[Field]) -> None:
        paths = paths_of(dimension, fields)
        self.paths += paths
        for step in {step for path in paths for step in path}:
            self._walk(step)
        self.ups |= {self._join(step) for step in dimension.steps if not dimension.descent}
        for each in fields:
            self.ups |= {self._join(step) for step in each.via}
            self.inputs.add((dimension.table_at(each.via), each.column))
            self.inputs |= {(dimension.table, each.since)} if each.since else set()
        self.used |= self.ups

    def narrowed(self) -> Schema:
        """The schema without the tables, links and columns that are not read."""
        names = {self.entities, *(end for each in self.used for end in (each.child, each.parent))}
        tables = {n: self._section(n, t) for n, t in self.schema.tables.items() if n in names}
        return Schema(self.schema.target, self.schema.task, tables=tables)

    def columns(self) -> dict[str, set[str]]:
        found = {name: set(table.inputs) for name, table in self.narrowed().tables.items()}
        for each in self.used:
            found[each.child].update(each.columns)
            found[each.parent].update(each.to)
        return found

    def _section(self, name: str, table: TableSchema) -> TableSchema:
        kept = {column for owner, column in self.inputs if owner == name} | {table.time_column}
        roles = {role: tuple(c for c in getattr(table, role) or () if c in kept) for role in ROLES}
        linked = {each.columns for each in self.used if each.child == name}
        keys = tuple(key for key in table.foreign_keys or () if key.columns in linked)
        return replace(table, primary_key=(), foreign_keys=keys, ignore=(), **roles)

    def _join(self, step: Step) -> Join:
        return next(each for each in self._above(step.child) if each.columns == step.key)

    def _above(self, table: str) -> list[Join]:
        return [each for each in self.joins if each.child == table]

    def _walk(self, step: Step) -> None:
        self.used.add(self._join(step))
        if step.twin:  # A mirror image is known by all that its row holds and points at.
            self.ups.update(self._above(step.child))
            self.inputs |= {(step.child, each) for each in self.schema.tables[step.child].inputs}
        if step.down and self.schema.tables[self.entities].time:
            self.ups.update(self._dating(step.child, step.key, MOST_INHERITING_STEPS))

    def _dating(self, table: str, came_by: Names, steps: int) -> Iterator[Join]:
        """The keys by which rows with no time of their own take their parents'."""
        for join in self._above(table) if steps and not self.schema.tables[table].time else ():
            further = list(self._dating(join.parent, (), steps - 1))
            if join.columns != came_by and (further or self.schema.tables[join.parent].time):
                yield from (join, *further)
