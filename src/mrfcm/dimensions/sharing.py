"""Which categories enough entities share to be written down. A rarer one could name a person."""

from weakref import WeakKeyDictionary

import numpy as np

from mrfcm.arrays import Bools, Ints
from mrfcm.compiled import kernel, read_only
from mrfcm.dimensions.graph import Graph
from mrfcm.tables.encoded import MIN_SHARING, Categories
from mrfcm.tables.gather import take

# For each row of a table, the row of an array that lists the first entities to reach it one way.
Sharers = tuple[Ints, Ints]

MAX_WAYS = 4  # that are kept apart

_SHARED: "WeakKeyDictionary[Graph, dict[str, dict[str, Bools]]]" = WeakKeyDictionary()


def shared_labels(graph: Graph, table: str, column: str) -> Bools:
    """For each label of a column, whether enough entities reach it by the shortest paths.

    One subject at several cut-offs is one entity.
    """
    known = _SHARED.setdefault(graph, {})
    if table not in known:
        sharers = _sharers(graph, table)
        known[table] = {
            name: _gathered([(way, each.codes) for way in sharers], len(each.labels))[:, -1] >= 0
            for name, each in graph.tables[table].columns.items()
            if isinstance(each, Categories)
        }
    return known[table][column]


def most_repeats(graph: Graph, entities: Ints) -> int:
    """The most of some entities that are one subject at several cut-offs."""
    subjects = _own(graph)[0][entities]
    return int(np.unique(subjects[subjects >= 0], return_counts=True)[1].max(initial=1))


def _sharers(graph: Graph, table: str) -> list[Sharers]:
    steps, frontier = {graph.target.name: 0}, {graph.target.name}
    while frontier and table not in steps:
        ends = ((link.child, link.parent) for link in graph.links)
        frontier = {end for pair in ends if frontier.intersection(pair) for end in pair}
        frontier -= steps.keys()
        steps |= dict.fromkeys(frontier, max(steps.values()) + 1)
    found = {graph.target.name: [_own(graph)]}

    def reach(name: str) -> list[Sharers]:
        if name not in found:
            nearer = {each for each, count in steps.items() if count == steps.get(name, 0) - 1}
            inherited: list[Sharers] = []
            below: list[tuple[Sharers, Ints]] = []
            for link in graph.links:
                if link.child == name and link.parent in nearer:
                    above = reach(link.parent)
                    inherited += ((listed, take(rows, link.parent_rows)) for listed, rows in above)
                elif link.parent == name and link.child in nearer:
                    below += ((way, link.parent_rows) for way in reach(link.child))
            found[name] = inherited
            if below or len(inherited) > MAX_WAYS:
                own = np.arange(graph.tables[name].size, dtype=np.int32)
                below += ((way, own) for way in inherited)
                found[name] = [(_gathered(below, len(own)), own)]
        return found[name]

    return reach(table)


def _own(graph: Graph) -> Sharers:
    rows = np.arange(graph.target.size, dtype=np.int32)
    key = graph.schema.tables[graph.target.name].subject_key
    subjects = graph.view(None).parents.get(key.columns, rows) if key else rows
    return subjects[:, None], rows


def _gathered(ways: list[tuple[Sharers, Ints]], size: int) -> Ints:
    """List the first entities that reach each of `size` places, to which each way leads rows."""
    gathered = np.full((size, MIN_SHARING), -1, np.int32)
    for (listed, rows), places in ways:
        listed, rows, places = (read_only(each, np.int32) for each in (listed, rows, places))
        _add_sharers(listed, rows, places, gathered)
    return gathered


@kernel
def _add_sharers(listed: Ints, rows: Ints, places: Ints, gathered: Ints) -> None:
    for at in range(len(rows)):
        row, place = rows[at], places[at]
        if row >= 0 and place >= 0 and gathered[place, -1] < 0:
            for each in range(listed.shape[1]):
                entity = listed[row, each]
                for slot in range(gathered.shape[1] if entity >= 0 else 0):
                    if gathered[place, slot] < 0 or gathered[place, slot] == entity:
                        gathered[place, slot] = entity
                        break
