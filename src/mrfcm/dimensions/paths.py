"""Which foreign-key paths become dimensions."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Step, Steps
from mrfcm.errors import SchemaError
from mrfcm.tables.database import Database

DEPTH = 3
MOST_STEPS_UP = 4  # in a row
MOST_DIMENSIONS = 40
MOST_PATHS_TRIED = 400
# One dimension may have this many walks for each row of the largest table on its path.
WALKS_A_ROW = 8
WALKS_ALWAYS_ALLOWED = 300_000
MOST_WALKS = 2_000_000_000


class LeftOut(Struct, frozen=True):
    route: str
    reason: str


@dataclass(frozen=True)
class Paths:
    kept: tuple[Dimension, ...]
    left_out: tuple[LeftOut, ...]


@dataclass(frozen=True, eq=False)
class _Reach:
    """Where a path leads, counted without listing its walks."""

    steps: Steps
    depth: int
    walks: Floats  # how many end at each row, taking each anchor once
    anchor: str
    owners: Ints | None  # the anchor that reaches each row, while no row has two

    @property
    def has_descended(self) -> bool:
        return any(step.down for step in self.steps)


def find_dimensions(db: Database) -> Paths:
    """Choose the paths from the target table, nearest first, within a depth and a cost."""
    graph = Graph.of(db)
    named = db.schema.paths or None
    depth = DEPTH if db.schema.depth is None else db.schema.depth
    size = graph.target.size
    start = _Reach((), 0, np.ones(size), graph.target.name, np.arange(size))
    kept: list[Steps] = [()] if graph.target.columns else []
    left_out: list[LeftOut] = []
    queue: list[tuple[int, int, int, _Reach, Step]] = []
    queued = 0

    def branch(reach: _Reach) -> None:
        nonlocal queued
        for step in _next_steps(graph, reach):
            if named is None or any(_begins(path, (*reach.steps, step)) for path in named):
                queued += 1
                entry = reach.depth + _depth_of(step, reach.steps), len(reach.steps), queued
                heapq.heappush(queue, (*entry, reach, step))

    branch(start)
    for _ in range(MOST_PATHS_TRIED):
        if not queue:
            break
        deep, _, _, reach, step = heapq.heappop(queue)
        steps = (*reach.steps, step)
        if named is None and deep > depth:
            reason = f"deeper than {depth}"
        elif len(kept) >= MOST_DIMENSIONS:
            reason = f"past the {MOST_DIMENSIONS} nearest paths"
        elif (further := _advance(graph, reach, step, deep)) is None:
            continue
        elif (walks := further.walks.sum()) > (MOST_WALKS if named else _budget(graph, steps)):
            reason = f"too costly, at {walks:,.0f} walks"
        else:
            if step.down or (not reach.has_descended and graph.tables[step.table].columns):
                kept.append(steps)
            branch(further)
            continue
        left_out.append(LeftOut(route(graph, steps), reason))
    untried = f"past the {MOST_PATHS_TRIED} paths that are tried"
    left_out += (LeftOut(route(graph, (*each[3].steps, each[4])), untried) for each in queue)
    for path in named or ():
        _check_named(graph, path)
    return Paths(_name_all(graph, kept), tuple(left_out))


def route(graph: Graph, steps: Steps) -> str:
    """Spell out a path, with the key wherever two tables have several between them."""
    return " > ".join([graph.target.name, *(_step_name(graph, step) for step in steps)])


def _step_name(graph: Graph, step: Step) -> str:
    keys = sum((link.child, link.parent) == (step.child, step.parent) for link in graph.links)
    if step.child == step.parent:
        return f"{step.table} ({'by' if step.down else 'its'} {step.key_name})"
    return f"{step.table} ({step.key_name})" if keys > 1 and not step.twin else step.table


def _next_steps(graph: Graph, reach: _Reach) -> Iterator[Step]:
    last = reach.steps[-1] if reach.steps else None
    table = last.table if last else graph.target.name
    if last and last.down and not last.twin and _has_twin(graph, last):
        return  # the path from either end carries on for both directions
    if len(reach.steps) < MOST_STEPS_UP or any(s.down for s in reach.steps[-MOST_STEPS_UP:]):
        for step in graph.steps_up(table):
            if not (last and step.undoes(last)) and reach.steps.count(step) < 2:
                yield step
    for step in graph.steps_down(table):
        if not (last and step.undoes(last)) or _has_siblings(graph, step, reach):
            yield step


def _has_twin(graph: Graph, step: Step) -> bool:
    return any(each.twin and each.child == step.child for each in graph.steps_down(step.parent))


def _has_siblings(graph: Graph, step: Step, reach: _Reach) -> bool:
    """Whether going back down a link finds anything but the row that came up it."""
    table = graph.tables[step.child]
    # A table of cut-offs alone records when questions were asked, not what happened.
    if len(reach.steps) == 1 and table.time and len(table.columns) == 1:
        return False
    return bool(graph.children(step).sizes.max(initial=0) > 1)


def _depth_of(step: Step, before: Steps) -> int:
    """A step down counts 1, or 2 when it turns aside into rows that belong to others."""
    if not step.down:
        return 0
    straight = not before or before[-1].down or (len(before) == 1 and not step.undoes(before[0]))
    return 1 if straight else 2


def _budget(graph: Graph, steps: Steps) -> int:
    largest = max(graph.tables[step.table].size for step in steps)
    return max(WALKS_ALWAYS_ALLOWED, WALKS_A_ROW * largest)


def _advance(graph: Graph, reach: _Reach, step: Step, depth: int) -> _Reach | None:
    """Take a step. Gives None where it only leads back to the row that the walks set out from."""
    steps, owners = (*reach.steps, step), reach.owners
    if step.down:
        parents = graph.view(step).parents[step.key]
        walks = np.append(reach.walks, [0.0, 0.0])[parents]
        owners = None if owners is None else np.append(owners, [-1, -1])[parents]
        return _Reach(steps, depth, walks, reach.anchor, owners)
    parents = graph.view(reach.steps[-1] if reach.steps else None).parents[step.key]
    moving = np.flatnonzero((parents >= 0) & (reach.walks > 0))
    size = graph.tables[step.parent].size
    walks = np.bincount(parents[moving], reach.walks[moving], size)
    if not reach.has_descended:
        return _Reach(steps, depth, np.minimum(walks, 1), step.parent, np.arange(size))
    if owners is None:
        return _Reach(steps, depth, walks, reach.anchor, None)
    if step.parent == reach.anchor and np.array_equal(parents[moving], owners[moving]):
        return None
    above = np.full(size, -1)
    above[parents[moving]] = owners[moving]
    unshared = np.array_equal(above[parents[moving]], owners[moving])
    return _Reach(steps, depth, walks, reach.anchor, above if unshared else None)


def _begins(path: Sequence[str], steps: Steps) -> bool:
    """Whether a path named in the schema, by tables or by "table.key", begins with `steps`."""
    return len(steps) <= len(path) and all(
        name in (step.table, f"{step.child}.{step.key[0]}")
        for name, step in zip(path, steps, strict=False)
    )


def _check_named(graph: Graph, path: Sequence[str]) -> None:
    tables = {graph.target.name}
    for name in path:
        options = [s for t in sorted(tables) for s in (*graph.steps_up(t), *graph.steps_down(t))]
        tables = {step.table for step in options if _begins([name], (step,))}
        if not tables:
            known = ", ".join(sorted({repr(step.table) for step in options})) or "nothing"
            raise SchemaError(
                f"paths: no foreign key leads to {name!r} in {list(path)}. "
                f"A path lists the tables after {graph.target.name}; here it can go to {known}."
            )


def _name_all(graph: Graph, kept: Sequence[Steps]) -> tuple[Dimension, ...]:
    """Name a dimension for its table. Where that name is taken, add the tables before it."""
    taken: Counter[str] = Counter()
    dimensions = []
    for steps in kept:
        shown = steps + _passed_through(graph, steps)
        names = [_step_name(graph, step) for step in shown] or [graph.target.name]
        names = [graph.target.name, *names][-max(len(names), 2) :]
        options = [" of ".join(reversed(names[-n:])) for n in range(1, len(names) + 1)]
        name = next((option for option in options if option not in taken), options[-1])
        taken[name] += 1
        name += f" {taken[name]}" if taken[name] > 1 else ""
        table = steps[-1].table if steps else graph.target.name
        single = all(graph.is_one_to_one(step) for step in steps if step.down)
        spelled = route(graph, steps + _onward(graph, steps))
        dimensions.append(Dimension(name, spelled, table, steps, single))
    return tuple(dimensions)


def _onward(graph: Graph, steps: Steps) -> Steps:
    """The step to the far end, where a dimension's rows join two tables."""
    if not steps or not steps[-1].down:
        return ()
    onward = [step for step in graph.steps_up(steps[-1].table) if not step.undoes(steps[-1])]
    return tuple(onward) if len(onward) == 1 else ()


def _passed_through(graph: Graph, steps: Steps) -> Steps:
    """A table of keys alone is better known by the other table that it leads to."""
    return tuple(
        step
        for step in _onward(graph, steps)
        if not graph.tables[step.child].columns and step.parent != steps[-1].parent
    )
