"""A seeded sample of the entities with their whole bags, small enough for the ordinary learner."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats
from mrfcm.dimensions.fields import counted_fields, list_fields, near_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import LeftOut, Paths, find_dimensions
from mrfcm.dimensions.steps import Dimension, Steps
from mrfcm.errors import SettingError, setting
from mrfcm.large.budget import affordable, without_giants
from mrfcm.large.database import LargeDatabase
from mrfcm.large.draw import Draw
from mrfcm.large.engine import mix
from mrfcm.large.extract import Cut, paths_of, tree_of
from mrfcm.large.keys import Keyed, joins_of
from mrfcm.large.layout import Layout
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.links import check_unique
from mrfcm.tables.names import fold
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import named_columns
from mrfcm.tables.time.dates import ignored_dates

TOO_LARGE = "too large for the memory"
MAX_ENTITIES = 250_000
MIN_SAMPLED_ENTITIES = 1_000  # that are asked for, whatever the memory
ENTITY_BYTES = 6_000  # in the learner
# On few entities the learner weighs more measures. It needs so much, and so much for each.
LEARNER_BASE, FEW_ENTITY_BYTES = 800 * 10**6, 14_000
SHARE_FOR_ROWS = 0.55  # of the memory for data; the learner has the rest
MIN_ROOM = 200 * 10**6  # Less would cost accuracy, and save little beside the interpreter.
MAX_PILOT_ROWS = 200_000  # for each link


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of the entities' table that were not drawn weigh nothing.

    They are there as relatives: they lack their own bags, but their labels are earlier outcomes.
    """

    db: Database
    weights: Floats  # for each row of their table: under 1 where a rare class was favoured
    whole_paths: Collection[Steps] | None  # None if nothing was left behind
    given_up: Sequence[Dimension] = ()

    def weighted(self, weights: ArrayLike | None, are_own: bool) -> Floats:
        """Combine the user's weights, for the sample's own rows or the whole table's, with its."""
        if weights is None:
            return self.weights
        rows = slice(None) if are_own else self.db.origin(self.db.target_table)
        combined: Floats = np.asarray(weights, float)[rows] * self.weights
        return combined

    def covered(self, db: Database, paths: Paths) -> Paths:
        """Leave out the dimensions whose bags the sample does not hold whole."""
        if self.whole_paths is None:
            return paths
        graph = Graph.of(db)
        kept = [d for d in paths.kept if all(p in self.whole_paths for p in _paths(graph, d))]
        gone = dict.fromkeys(d.route for d in (*self.given_up, *paths.kept))
        for each in kept:
            del gone[each.route]
        if gone and not kept:
            raise SettingError(
                f"No sample's related rows fit the memory limit. Raise {setting('memory')}."
            )
        others = (each for each in paths.left_out if each.route not in gone)
        return Paths(tuple(kept), (*(LeftOut(route, TOO_LARGE) for route in gone), *others))


def draw_sample(
    db: LargeDatabase, seed: int, settle: Callable[[Database], Database], times: Sequence[str]
) -> Sample:
    """`settle` applies the settings that bear on the paths. They may name columns in `times`."""
    name, schema = db.target_table, db.schema
    column = db.target_column
    room = max(db.memory.for_data, MIN_ROOM)
    budget = int(room * SHARE_FOR_ROWS)
    each_entity = ENTITY_BYTES + db.layouts[name].row_bytes
    few = max(db.memory.total - LEARNER_BASE, MIN_ROOM) // FEW_ENTITY_BYTES
    most = int(
        np.clip(min((room - budget) // each_entity, few), MIN_SAMPLED_ENTITIES, MAX_ENTITIES)
    )
    keyless = {n: t if n == name else replace(t, primary_key=()) for n, t in schema.tables.items()}
    with db.keyed(replace(schema, tables=keyless), _layouts(db, times)) as keyed:
        keyed.check(strict=not db.is_resolved)
        cut = Cut(keyed, 1, budget, is_small=True)
        if (
            sum(each.bytes for each in keyed.layouts.values()) <= budget
            and keyed.layouts[name].size <= most
        ):
            for table in keyed.layouts:
                cut.add_whole(table)
            return Sample(_checked(cut.fetch(schema)), np.ones(keyed.layouts[name].size), None)
        draw = Draw.of(keyed, name, column, seed, most)
        pilot = settle(_pilot(keyed, name, draw, budget).fetch(schema))
        needs = {each: _paths(Graph.of(pilot), each) for each in find_dimensions(pilot).kept}
        draw, giants = without_giants(draw, needs, budget)
        level, kept = affordable(draw, needs, budget)
        whole_paths = {path for each in kept for path in needs[each]}
        cut.follow(cut.add(name, draw.entities(level)), tree_of(p for d in kept for p in needs[d]))
        cut.close(keyed.joins)
        sample, drawn = cut.fetch(_undecided(pilot.schema, schema)), draw.weights(level)
    gone = [each for each in needs if each not in kept]
    _note(db, draw, len(drawn), seed, gone)
    if giants:
        notes.warning(
            f"Rows of {name} that are skipped, because their related rows exceed the memory limit: "
            f"{giants}."
        )
    weights, rows = np.zeros(sample.raw(name).size), drawn["r"].to_numpy()
    weights[np.searchsorted(sample.origin(name), rows)] = drawn["weight"].to_numpy()
    return Sample(_checked(sample), weights, whole_paths, gone)


def _layouts(db: LargeDatabase, times: Sequence[str]) -> Mapping[str, Layout]:
    """Free text and ignored columns stay behind, but for the entities', which may mark folds."""
    columns = {name: each.columns for name, each in db.layouts.items()}
    joins = list(joins_of(db.schema, columns))
    # An ignored date may say when rows or values became known, which must be noticed.
    may_hide_time = any(each.ignore for each in db.schema.tables.values())
    layouts, preview = {}, db.preview() if may_hide_time else None
    for name, table in db.schema.tables.items():
        read = {*named_columns(replace(table, text=(), ignore=()))}
        read.update(table.types or ())
        read.update(ignored_dates(preview, name) if preview else ())
        read |= {column for join in joins if join.parent == name for column in join.to}
        read |= {c for c in columns[name] if any(fold(each).endswith(fold(c)) for each in times)}
        layouts[name] = db.layouts[name].reading(columns[name] if name == db.target_table else read)
    return layouts


def _undecided(settled: Schema, stated: Schema) -> Schema:
    """A pilot's few rows settle the times. Columns are judged anew, on the sample's whole bags."""
    for name, table in stated.tables.items():
        section = replace(settled.tables[name], known=table.known, because=table.because)
        settled = settled.with_table(name, section)
    return settled


def _paths(graph: Graph, dimension: Dimension) -> list[Steps]:
    if not dimension.descent:
        return []
    readers = () if dimension.is_peer_group else (list_fields, counted_fields, near_fields)
    fields = (each(graph, dimension) for each in readers)
    paths = paths_of(dimension, [field for some in fields for field in some])
    return [path[: at + 1] for path in paths for at, step in enumerate(path) if step.down]


def _pilot(keyed: Keyed, name: str, draw: Draw, budget: int) -> Cut:
    """Some rows along every link: enough to show the cut-offs, and which paths lead anywhere."""
    cut = Cut(keyed, 1, budget, is_small=True)
    cut.add(name, draw.entities(0))
    cut.close(keyed.joins)
    waiting = list(keyed.joins)
    while join := next((each for each in waiting if cut.rows(each.parent)), None):
        waiting.remove(join)
        if cut.fits_whole(join.child):
            cut.add_whole(join.child)
        else:
            room = budget // (2 * len(keyed.joins) * keyed.layouts[join.child].row_bytes)
            limit = int(np.clip(room, MIN_SAMPLED_ENTITIES, MAX_PILOT_ROWS))
            children = cut.joined(cut.rows(join.parent) or "", join, down=True)
            # By parent, so that bags are whole, and within a hub's at random.
            order = (
                f"{mix('t.' + keyed.keys(join.child, join.columns)[0], 4)}, {mix('t.r', 5)}, t.r"
            )
            # Rows are ranked without their cells, which are slow to sort.
            first = keyed.engine.keep(
                f"SELECT r FROM ({children}) AS t ORDER BY {order} LIMIT {limit}"
            )
            cut.add(join.child, f"{children} WHERE t.r IN (SELECT r FROM {first})")
        cut.close(keyed.joins)
    return cut


def _checked(db: Database) -> Database:
    """Rows that were loaded twice fall in one bag, so a sample shows them."""
    for name, table in db.schema.tables.items():
        if table.key:
            check_unique(name, table.key, db.raw(name))
    return db


def _note(db: LargeDatabase, draw: Draw, size: int, seed: int, gone: Sequence[Dimension]) -> None:
    if size < draw.labelled:
        notes.warning(
            f"Learning from a sample of {size:,} of the {draw.labelled:,} labelled rows of "
            f"{db.target_table} (seed {seed}), each with all its related rows."
        )
    if gone:
        notes.warning(
            f"These dimensions are left out, because their rows do not fit {db.memory} of memory "
            f"even for a sample: {', '.join(each.name for each in gone)}. "
            f"Raise {setting('memory')}."
        )
