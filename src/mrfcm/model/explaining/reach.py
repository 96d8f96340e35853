"""Which rows a name such as "trans" or "trans.balance" stands for, seen from some entities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Ints
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Steps
from mrfcm.errors import SettingError
from mrfcm.tables.database import Database
from mrfcm.tables.names import find, match, split_name


@dataclass(frozen=True)
class Place:
    """The rows of a table that are reached by any of some routes."""

    name: str
    table: str
    routes: tuple[Steps, ...]

    def reached(self, graph: Graph, entities: Ints) -> Bools:
        """Mark the rows that some of the entities can see as of their cut-offs."""
        found = np.zeros(graph.tables[self.table].size, bool)
        for steps in self.routes:
            bags = collect_bags(graph, Dimension("", "", self.table, steps, False), entities)
            found[bags.view.table_rows(bags.rows[bags.seen])] = True
        return found


class Places:
    """A table's name means its nearest rows: a loan's own account, not its district's accounts.

    The name of a dimension, such as "account of district", means that dimension's rows.
    """

    def __init__(self, db: Database, dimensions: Sequence[Dimension]) -> None:
        routes = nearest_routes(Graph.of(db))
        self._own = db.target_table
        self._places = {
            each.name: Place(each.name, each.table, (each.steps,)) for each in dimensions
        }
        self._places |= {name: Place(name, name, routes.get(name, ())) for name in db.tables}
        self._columns = {
            name: db.frames[place.table].column_names for name, place in self._places.items()
        }
        self._tables = {name: self._columns[name] for name in db.tables}

    def has(self, name: str) -> bool:
        return match(name, self._places) is not None

    def has_column(self, name: str) -> bool:
        return any(match(name, columns) for columns in self._tables.values())

    def named(self, name: str) -> Place:
        return self._places[find("table", name, self._places)]

    def column(self, text: str) -> tuple[Place, str]:
        """A column that is named alone is the entity's own, or else the only one of that name."""
        if own := match(text, self._columns[self._own]):
            return self._places[self._own], own
        if self.has(text) and not self.has_column(text):
            raise SettingError(
                f"{text!r} is a table. Name one of its columns as table.column, "
                "or add or remove some of its rows."
            )
        name, column = split_name(
            text, self._columns if "." in text and not self.has_column(text) else self._tables
        )
        return self._places[name], column


def nearest_routes(graph: Graph) -> dict[str, tuple[Steps, ...]]:
    """For each table, the routes to it that turn aside least and, among those, are shortest."""
    routes: dict[str, list[Steps]] = {graph.target.name: [()]}
    frontier: list[Steps] = [()]
    for steps in frontier:
        table = steps[-1].table if steps else graph.target.name
        for step in (*graph.steps_up(table), *graph.steps_down(table)):
            longer, known = (*steps, step), routes.setdefault(step.table, [])
            if known and _cost(longer) < _cost(known[0]):
                known.clear()
            if not known or _cost(longer) == _cost(known[0]):
                known.append(longer)
                frontier.append(longer)
    return {table: tuple(found) for table, found in routes.items()}


def _cost(steps: Steps) -> tuple[int, int]:
    """A step up that a step down follows leads among rows that belong to others too."""
    last_down = max((at for at, step in enumerate(steps) if step.down), default=0)
    return sum(not step.down for step in steps[:last_down]), len(steps)
