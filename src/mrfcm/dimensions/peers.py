"""Dimensions that only a cut-off makes possible: earlier entities, and history that matches."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from mrfcm.cells.dates import DAY
from mrfcm.dimensions.bags import collect_bags, find_anchors
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Match, Step, Steps
from mrfcm.tables.durations import Span
from mrfcm.tables.encoded import Categories, Table, Times

MAX_PARENT_GROUPS, MAX_CATEGORY_GROUPS, MAX_MATCHES = 6, 4, 8
MAX_CLIMB = 2
# A group has at least so many entities on average. A category with few values is read well enough
# from the entity's own row.
MIN_PARENT_ENTITIES, MIN_CATEGORY_ENTITIES, MIN_CATEGORIES = 1.05, 10, 5
MIN_DAYS_FOR_WEEKDAYS = 14  # on which one anchor is asked about
ENTITIES_TRIED, MIN_MATCHED_SHARE = 300, 0.2


def with_peers(graph: Graph, dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Add the groups whose earlier outcomes may tell, and the bags that match the entity."""
    if graph.cutoffs is None:
        return list(dimensions)
    found = {each.steps: each for each in dimensions}
    for group in _peer_groups(graph) if graph.outcome_times is not None else ():
        found.setdefault(group.steps, group)
    matched = [match for each in found.values() for match in _matched(graph, each)]
    matched.sort(key=lambda each: (each.table != graph.target.name, len(each.steps)))
    named: dict[str, Dimension] = {}
    for each in *found.values(), *matched[:MAX_MATCHES]:
        named.setdefault(each.name, each)
    return list(named.values())


def _peer_groups(graph: Graph) -> Iterator[Dimension]:
    """All earlier entities, and those that share a parent or a category with the entity."""
    name = graph.target.name
    climbs: list[Steps] = [()]
    by_category: list[Steps] = []
    for climb in climbs:
        table = graph.tables[climb[-1].table if climb else name]
        climbs += ((*climb, up) for up in graph.steps_up(table.name) if len(climb) < MAX_CLIMB)
        by_category += (
            (*climb, Step(table.name, (column,), f"{table.name}.{column}", by_value=True))
            for column, cells in table.columns.items()
            if isinstance(cells, Categories) and table.known_from(column) is None
        )
    seen: set[tuple[int, int]] = set()
    parents = _distinct_groups(graph, climbs[1:], MIN_PARENT_ENTITIES, 2, seen)
    categories = _distinct_groups(graph, by_category, MIN_CATEGORY_ENTITIES, MIN_CATEGORIES, seen)
    yield _peer_group(graph, (Step(name, (), "everything", by_value=True),), f"earlier {name}")
    for climb in parents[:MAX_PARENT_GROUPS] + categories[:MAX_CATEGORY_GROUPS]:
        yield _peer_group(graph, climb, f"{name} of the same {climb[-1].key_name}")


def _distinct_groups(
    graph: Graph, climbs: Sequence[Steps], size: float, count: int, seen: set[tuple[int, int]]
) -> list[Steps]:
    """The climbs that lead to `count` groups of `size` entities, other than those `seen`."""
    found = []
    for climb in climbs:
        anchors = find_anchors(graph, climb, np.arange(graph.target.size))
        sizes = np.bincount(anchors[anchors >= 0])
        groups = int(np.count_nonzero(sizes))
        shape = groups, int(sizes @ sizes)
        if groups >= count and sizes.sum() >= size * groups and shape not in seen:
            seen.add(shape)
            found.append(climb)
    return found


def _peer_group(graph: Graph, climb: Steps, name: str) -> Dimension:
    steps = (*climb, *(replace(step, down=True) for step in reversed(climb)))
    route = " > ".join([graph.target.name, *(step.table for step in steps)])
    table, labels = graph.target.name, graph.schema.labels
    return Dimension(name, route, table, steps, single=False, is_peer_group=True, labels=labels)


def _matched(graph: Graph, dimension: Dimension) -> Iterator[Dimension]:
    """The rows that hang straight under the entity or its parents, split by what they share."""
    table, descent = graph.tables[dimension.table], dimension.descent
    if len(descent) != 1 or dimension.single or descent[0].by_value or descent[0].twin:
        return
    for match, words in _matches(graph, dimension, table) if table.time else ():
        name, route = (f"{each} {words}" for each in (dimension.name, dimension.route))
        yield replace(dimension, name=name, route=route, match=match)


def _matches(graph: Graph, dimension: Dimension, table: Table) -> Iterator[tuple[Match, str]]:
    target = graph.target
    if table.time and _is_asked_daily(graph, dimension):
        yield Match("weekday", table.time), "on the same weekday"
        yield Match("weekend", table.time), "on the same kind of day"
    for name, column in table.columns.items():
        if table.known_from(name) is not None:
            continue
        if isinstance(column, Times) and table is not target:
            yield Match("day", name), f"with {name} on that day"
        are_categories = {type(each.columns.get(name)) for each in (table, target)} == {Categories}
        is_shared, match = (
            are_categories and target.known_from(name) is None,
            Match("value", name, name),
        )
        if is_shared and _often_holds(graph, dimension, match):
            yield match, f"with the same {name}"
    used = {(step.child, step.key) for step in dimension.steps}
    for theirs, own in product(graph.steps_up(table.name), graph.steps_up(target.name)):
        is_free = used.isdisjoint({(own.child, own.key), (theirs.child, theirs.key)})
        is_plain = len(own.key) == 1 and graph.key_times(own) is graph.key_times(theirs) is None
        is_alike = own.parent == theirs.parent and (table is not target or own == theirs)
        match = Match("key", theirs.key[0], own.key[0])
        if is_alike and is_free and is_plain and _often_holds(graph, dimension, match):
            yield match, f"with the same {own.key[0]}"


def _often_holds(graph: Graph, dimension: Dimension, match: Match) -> bool:
    """Whether a bag often has rows that match, and rows that do not."""
    some = np.linspace(0, graph.target.size - 1, min(graph.target.size, ENTITIES_TRIED), dtype=int)
    matched = replace(dimension, match=match)
    sizes, every = (collect_bags(graph, each, some).slices.sizes for each in (matched, dimension))
    return bool(((sizes > 0) & (sizes < every)).mean() > MIN_MATCHED_SHARE)


def _is_asked_daily(graph: Graph, dimension: Dimension) -> bool:
    """Whether one anchor is asked about on most days, for less than a week ahead."""
    assert graph.cutoffs is not None
    horizon = graph.schema.horizon
    if not dimension.climb or (horizon and Span.of(horizon, "horizon").length >= 7 * DAY):
        return False
    anchors = find_anchors(graph, dimension.climb, np.arange(graph.target.size))
    days = np.maximum(graph.cutoffs // DAY, 0).astype(np.int64)
    asked = np.unique((anchors.astype(np.int64) << 32) + days)
    is_often = len(asked) >= MIN_DAYS_FOR_WEEKDAYS * np.count_nonzero(np.bincount(anchors + 1))
    return bool(is_often and np.median(np.diff(asked)) < 3)
