"""What a what-if may ask for, and the rows that its names stand for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mrfcm.arrays import Bools, Ints
from mrfcm.cells.read import is_frame, to_arrow
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Match, Steps
from mrfcm.errors import SettingError, UnknownNameError, setting
from mrfcm.tables.conditions import Condition, parse_conditions, unquoted
from mrfcm.tables.database import Database
from mrfcm.tables.names import find, match, split_name

Changes = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Action = Literal["set", "times", "plus", "add", "remove"]

COLUMN_ACTIONS: tuple[Action, ...] = ("set", "times", "plus")


@dataclass(frozen=True)
class Place:
    """The rows of a table that are reached by any of some routes."""

    name: str
    table: str
    routes: tuple[Steps, ...]
    match: Match | None = None

    def reached(self, graph: Graph, entities: Ints) -> Bools:
        """Mark the rows that some of the entities can see as of their cut-offs."""
        found = np.zeros(graph.tables[self.table].size, bool)
        for steps in self.routes:
            dimension = Dimension("", "", self.table, steps, False, match=self.match)
            bags = collect_bags(graph, dimension, entities)
            found[bags.view.table_rows(bags.rows[bags.seen])] = True
        return found


class Places:
    """A table's name means its nearest rows: a loan's own account, not its district's accounts.

    The name of a dimension, such as "account of district", means that dimension's rows. No entity
    reads its own outcome, so the target column means the earlier outcomes that the model reads.
    """

    def __init__(self, db: Database, dimensions: Sequence[Dimension]) -> None:
        graph = Graph.of(db)
        routes = nearest_routes(graph)
        self._own = db.target_table
        self._outcome = None if graph.outcome_times is None else db.target_ref.column
        peers = (each.steps for each in dimensions if each.descent and each.table == self._own)
        self._peers = Place(self._own, self._own, tuple(dict.fromkeys(peers)))
        self._places = {
            each.name: Place(each.name, each.table, (each.steps,), each.match)
            for each in dimensions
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
            return self._holding(self._own, own), own
        if self.has(text) and not self.has_column(text):
            raise SettingError(
                f"{text!r} is a table. Name one of its columns as table.column, "
                "or add or remove some of its rows."
            )
        name, column = split_name(
            text, self._columns if "." in text and not self.has_column(text) else self._tables
        )
        return self._holding(name, column), column

    def _holding(self, name: str, column: str) -> Place:
        is_outcome = (name, column) == (self._own, self._outcome)
        return self._peers if is_outcome and self._peers.routes else self._places[name]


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


@dataclass(frozen=True)
class Change:
    place: Place
    action: Action
    column: str = ""
    value: Any = None  # for "add", a list of {column: value}
    where: tuple[Condition, ...] = ()


def read_changes(changes: Changes, places: Places) -> list[Change]:
    """A list of dicts is carried out in order, and so are each dict's entries."""
    listed = list(changes) if isinstance(changes, list | tuple) else [changes]
    if not all(isinstance(each, Mapping) for each in listed):
        raise SettingError(f"Give the changes as a dict like {{'amount': 5000}}, not {changes!r}.")
    return [
        change
        for each in listed
        for name, asked in each.items()  # type: ignore[union-attr]
        for change in _entry(str(name), asked, places)
    ]


def _entry(name: str, asked: Any, places: Places) -> Iterator[Change]:
    if not isinstance(asked, Mapping):
        asked = {"set": asked}
    where = parse_conditions(asked.get("where", ()))
    wishes = {word: value for word, value in asked.items() if word != "where"}
    if not wishes:
        raise SettingError(f"Say what to do with {name!r}: set, times, plus, add or remove.")
    for word, value in wishes.items():
        if word in COLUMN_ACTIONS:
            place, column = places.column(name)
            yield Change(place, word, column, value, where)
        elif not places.has(name) and word in ("add", "remove"):
            places.column(name) if "." in name or places.has_column(name) else places.named(name)
            raise SettingError(
                f"{word!r} is for a table's rows, and {name!r} is a column. "
                "Use 'plus' to raise or lower it, or None to empty it."
            )
        elif not places.has(name):
            raise UnknownNameError.among("action", word, [*COLUMN_ACTIONS, "where"])
        elif word == "add":
            yield Change(places.named(name), "add", value=_new_rows(value, name))
        elif word == "remove":
            some = () if isinstance(value, bool) else parse_conditions(value)
            if some or value is True:  # An empty list picks no row.
                yield Change(places.named(name), "remove", where=where + some)
        else:
            inner = value if isinstance(value, Mapping) else {"set": value}
            yield from _entry(f"{name}.{word}", {"where": where, **inner}, places)


def _new_rows(rows: Any, name: str) -> list[Mapping[str, object]]:
    listed = to_arrow(rows).to_pylist() if is_frame(rows) else rows
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if not all(isinstance(row, Mapping) for row in listed):
        raise SettingError(f"Give the rows to add to {name} as dicts or a frame, not {rows!r}.")
    return listed


def from_options(
    options: Mapping[str, list[str] | None], where: list[str]
) -> list[Mapping[str, Any]]:
    """From the command line's "amount=5000", "trans" and "trans:amount=5,type=credit"."""
    if where and not any(texts for action, texts in options.items() if action != "add"):
        narrowed = ", ".join(map(setting, COLUMN_ACTIONS))
        raise SettingError(
            f"{setting('where')} narrows {narrowed} or {setting('remove')}. Give one of them."
        )
    changes: list[Mapping[str, Any]] = []
    for action, texts in options.items():
        for text in texts or ():
            if action == "remove":
                changes.append({text: {"remove": where or True}})
            elif action == "add":
                table, _, row = text.partition(":")
                cells = re.split(r",(?=[^,=]+=)", row) if row.strip() else []
                changes.append({table.strip(): {"add": dict(map(_assignment, cells))}})
            else:
                name, value = _assignment(text)
                changes.append({name: {action: value, "where": where}})
    return changes


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingError(f"Write {text!r} as column=value.")
    return name.strip(), unquoted(value.strip())
