"""Which foreign-key paths become dimensions, and their names."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.graph import Graph, round_down
from mrfcm.dimensions.peers import with_peers
from mrfcm.dimensions.steps import Dimension, Step, Steps, TimeResolution, depth_of
from mrfcm.errors import SchemaError
from mrfcm.tables.database import Database
from mrfcm.tables.gather import take

GRAINS: tuple[TimeResolution, ...] = ("", "D", "M", "Y")
DATES_READ = 2_000
# Fewer dates than this could all fall on the first of a month by chance.
MIN_DATES = 4

DEPTH = 3
PEER_DEPTH = 2  # that of the other entities under a parent
MAX_STEPS_UP = 4  # in a row
MAX_PEERS = 16  # for each parent, on average
MAX_DIMENSIONS = 40
MAX_PATHS_TRIED = 400
# One dimension may have this many walks for each row of the largest table on its path.
WALKS_A_ROW = 8
WALKS_ALWAYS_ALLOWED = 300_000
MAX_WALKS = 2_000_000_000


def grain_of(graph: Graph, steps: Steps) -> TimeResolution:
    """The coarsest unit on whose starts all the dates of some table on the path fall."""
    downs = [at for at, step in enumerate(steps) if step.down]
    dated = (graph.arrival_times(step) for step in steps[min(downs, default=len(steps)) :])
    found = [] if graph.cutoffs is None else [_grain(each) for each in dated if each is not None]
    return max(found, key=GRAINS.index, default="")


def _grain(times: Floats) -> TimeResolution:
    times = times[:: 1 + len(times) // DATES_READ]
    dates = np.unique(times[np.isfinite(times)])
    units = GRAINS if len(dates) >= MIN_DATES else GRAINS[:2]
    return [unit for unit in units if np.array_equal(round_down(dates, unit), dates)][-1]


def route(graph: Graph, steps: Steps) -> str:
    """Spell out a path, with the key wherever two tables have several between them."""
    return " > ".join([graph.target.name, *_step_names(graph, steps)])


def name_dimensions(graph: Graph, paths: Sequence[Steps]) -> tuple[Dimension, ...]:
    """Name each path for its table, and for the way there if it is roundabout or not the first."""
    taken: Counter[str] = Counter()
    dimensions, labels = [], graph.schema.labels
    for steps in paths:
        options = _names(graph, steps)
        name = next((option for option in options if option not in taken), options[-1])
        taken[name] += 1
        dimensions.append(
            Dimension(
                name if taken[name] == 1 else f"{name} {taken[name]}",
                route(graph, steps + _onward(graph, steps)),
                steps[-1].table if steps else graph.target.name,
                steps,
                single=all(graph.is_one_to_one(step) for step in steps if step.down),
                grain=grain_of(graph, steps),
                labels=labels,
            )
        )
    return tuple(dimensions)


def _names(graph: Graph, steps: Steps) -> list[str]:
    """Ever longer names for one path."""
    if not steps:
        return [graph.target.name]
    *before, name = _step_names(graph, steps)
    for step in _onward(graph, steps):
        # A table of keys alone is better known by the other table that it leads to.
        if not graph.tables[step.child].columns and step.parent != steps[-1].parent:
            name = step.parent
    # The far end of a link between rows of one table says less than the link does.
    ways = [
        way
        for i, way in enumerate(before)
        if not (i and steps[i - 1].down and steps[i].table == steps[i - 1].parent)
    ]
    longer = [f"{name} via {', '.join(ways[-n:])}" for n in range(1, len(ways) + 1)]
    roundabout = depth_of(steps) > sum(step.down for step in steps)
    return longer if roundabout and longer else [name, *longer]


def _step_names(graph: Graph, steps: Steps) -> list[str]:
    names = []
    for i, step in enumerate(steps):
        keys = sum((link.child, link.parent) == (step.child, step.parent) for link in graph.links)
        # One name of a key is enough for a pair of steps through one table.
        told = step.twin or (i and steps[i - 1].down and steps[i - 1].parent == step.parent)
        if step.child == step.parent:
            names.append(f"{step.table} ({'by' if step.down else 'its'} {step.key_name})")
        else:
            names.append(f"{step.table} ({step.key_name})" if keys > 1 and not told else step.table)
    return names


def _onward(graph: Graph, steps: Steps) -> Steps:
    """The step to the far end, where a dimension's rows join two tables."""
    if not steps or not steps[-1].down:
        return ()
    onward = [step for step in graph.steps_up(steps[-1].table) if not step.undoes(steps[-1])]
    return tuple(onward) if len(onward) == 1 else ()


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
    walks: Floats  # how many end at each row, taking each anchor once
    anchor: str
    owners: Ints | None  # the anchor that reaches each row, while no row has two

    @property
    def has_descended(self) -> bool:
        return any(step.down for step in self.steps)


def find_dimensions(db: Database) -> Paths:
    """Choose the paths from the target table, nearest first, within a depth and a cost."""
    graph, named = Graph.of(db), db.schema.paths
    for path in named or ():
        _check_named(graph, path)
    search = _Search(graph, DEPTH if db.schema.depth is None else db.schema.depth, named)
    search.run()
    kept: Sequence[Dimension] = name_dimensions(graph, search.kept)
    if named is None and search.depth >= PEER_DEPTH:
        kept = with_peers(graph, kept)
    return Paths(tuple(kept), tuple(search.left_out))


class _Search:
    def __init__(self, graph: Graph, depth: int, named: Sequence[Sequence[str]] | None) -> None:
        self.graph, self.depth, self.named = graph, depth, named
        self.kept: list[Steps] = [()] if graph.target.columns else []
        self.left_out: list[LeftOut] = []
        self._queue: list[tuple[int, int, int, _Reach, Step]] = []
        self._tickets = count()
        self._owned: set[tuple[str, str]] = set()  # an anchor, and a table whose rows it owns

    def run(self) -> None:
        target = self.graph.target
        self._branch(_Reach((), np.ones(target.size, np.float32), target.name, _each(target.size)))
        tried = 0
        while self._queue:
            depth, _, _, reach, step = heapq.heappop(self._queue)
            tried += 1
            if self.named is None and depth > self.depth:
                reason = f"deeper than {self.depth}"
            # The entities' own tables are all tried, for the learner to choose by their signal.
            elif (len(self.kept) >= MAX_DIMENSIONS and reach.steps) or tried > MAX_PATHS_TRIED:
                reason = "too many nearer paths"
            else:
                reason = self._follow(reach, step)
            if reason:
                self.left_out.append(LeftOut(route(self.graph, (*reach.steps, step)), reason))

    def _follow(self, reach: _Reach, step: Step) -> str:
        """Take a step and queue those after it, or say why not."""
        if not (step.down or self.named) and reach.has_descended and self._is_last(reach):
            # Nothing beyond can be kept, so spare the count and only list what lies there.
            passed = {each.table for each in reach.steps} | {self.graph.target.name}
            for onward in self.graph.steps_down(step.table):
                if onward.child not in passed and step.table != reach.anchor:
                    self._queue_step(replace(reach, steps=(*reach.steps, step)), onward)
            return ""
        if not self.named and _has_too_many_siblings(self.graph, reach, step):
            return "without a cut-off, it would depend on which other entities are given"
        further = _advance(self.graph, reach, step)
        if further is None:
            return ""
        walks = further.walks.sum(dtype=float)
        if walks == 0:
            return "no row is reached"
        if walks > (MAX_WALKS if self.named else _budget(self.graph, further.steps)):
            return f"the join would have {walks:,.0f} rows"
        if step.down or (not reach.has_descended and self.graph.tables[step.table].columns):
            self.kept.append(further.steps)
        if further.owners is not None and further.has_descended and not self.named:
            if not step.down and (further.anchor, step.table) in self._owned:
                return ""  # a shorter path carries on from these same rows
            self._owned.add((further.anchor, step.table))
        self._branch(further)
        return ""

    def _branch(self, reach: _Reach) -> None:
        for step in _next_steps(self.graph, reach):
            self._queue_step(reach, step)

    def _queue_step(self, reach: _Reach, step: Step) -> None:
        steps = (*reach.steps, step)
        if self.named is None or any(_begins(path, steps) for path in self.named):
            rank = depth_of(steps), len(steps), next(self._tickets)
            heapq.heappush(self._queue, (*rank, reach, step))

    def _is_last(self, reach: _Reach) -> bool:
        """Whether a turn and a step down would be too deep."""
        return depth_of(reach.steps) + 2 > self.depth


def _next_steps(graph: Graph, reach: _Reach) -> Iterator[Step]:
    last = reach.steps[-1] if reach.steps else None
    table = last.table if last else graph.target.name
    if last and graph.is_one_way(last):
        return  # the path from either end carries on for both directions
    if len(reach.steps) < MAX_STEPS_UP or any(s.down for s in reach.steps[-MAX_STEPS_UP:]):
        for step in graph.steps_up(table):
            if not (last and step.undoes(last)) and reach.steps.count(step) < 2:
                yield step
    inner: set[str] = set()
    for step in graph.steps_down(table):
        if step.twin and _stays_inside(graph, step, reach):
            inner.add(step.child)
        elif step.child in inner:
            continue
        if not (last and step.undoes(last)) or _has_siblings(graph, step, reach):
            yield step


def _stays_inside(graph: Graph, either: Step, reach: _Reach) -> bool:
    """Whether both ends of each row have one anchor, so that either key finds the same rows."""
    if reach.owners is None or not reach.has_descended:
        return False
    parents = graph.view(Step(either.child, either.key, either.parent, down=True)).parents
    near, far = (take(reach.owners, parents[key]) for key in (either.key, either.twin))
    return bool(np.all((near == far) | (near < 0) | (far < 0)))


def _has_siblings(graph: Graph, step: Step, reach: _Reach) -> bool:
    """Whether going back down a link finds anything but the row that came up it."""
    table = graph.tables[step.child]
    # A table of cut-offs alone records when questions were asked, not what happened.
    if len(reach.steps) == 1 and table.time and len(table.columns) == 1:
        return False
    return bool(graph.children(step).sizes.max(initial=0) > 1)


def _has_too_many_siblings(graph: Graph, reach: _Reach, step: Step) -> bool:
    """Whether a step comes back down to very many undated entities that share a parent.

    A household comes whole. A shop's customers are whichever ones a file happens to hold.
    """
    back = step.down and step.child == graph.target.name and step.parent != step.child
    if not back or graph.cutoffs is not None or reach.has_descended:
        return False
    sizes = graph.children(step).sizes
    return bool(sizes.sum() > MAX_PEERS * np.count_nonzero(sizes))


def _budget(graph: Graph, steps: Steps) -> int:
    largest = max(graph.tables[step.table].size for step in steps)
    return max(WALKS_ALWAYS_ALLOWED, WALKS_A_ROW * largest)


def _advance(graph: Graph, reach: _Reach, step: Step) -> _Reach | None:
    """Take a step. Gives None where it only leads back to the row that the walks set out from."""
    steps, owners = (*reach.steps, step), reach.owners
    view = graph.view(reach.steps[-1] if reach.steps else None)
    if step.down:
        parents, walks = graph.view(step).parents[step.key], reach.walks
        if view.source is not None:  # a row that is reached from both ends has two owners
            walks, owners = _add_up(view.source, walks, view.table.size), None
        walks = np.pad(walks, (0, 2))[parents]  # the two negative row numbers get none
        owners = None if owners is None else take(owners, parents)
        return _Reach(steps, walks, reach.anchor, owners)
    parents = view.parents[step.key]
    moving = np.flatnonzero((parents >= 0) & (reach.walks > 0))
    size = graph.tables[step.parent].size
    walks = _add_up(parents[moving], reach.walks[moving], size)
    if not reach.has_descended:
        return _Reach(steps, np.minimum(walks, 1), step.parent, _each(size))
    if owners is None:
        return _Reach(steps, walks, reach.anchor, None)
    if step.parent == reach.anchor and np.array_equal(parents[moving], owners[moving]):
        return None
    above = np.full(size, -1, np.int32)
    above[parents[moving]] = owners[moving]
    unshared = np.array_equal(above[parents[moving]], owners[moving])
    return _Reach(steps, walks, reach.anchor, above if unshared else None)


def _add_up(rows: Ints, walks: Floats, size: int) -> Floats:
    return np.bincount(rows, walks, size).astype(np.float32)


def _each(size: int) -> Ints:
    return np.arange(size, dtype=np.int32)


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
