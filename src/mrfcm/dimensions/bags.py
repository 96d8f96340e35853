"""The rows that entities reach in one dimension as of their cut-offs, a block at a time."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions import kernels
from mrfcm.dimensions.graph import Graph, Groups, View, own_times, round_down
from mrfcm.dimensions.steps import Dimension, Field, Steps
from mrfcm.lazy import lazy
from mrfcm.parallel import in_threads, serial_blas
from mrfcm.tables.gather import take, take_floats

Result = TypeVar("Result", bound=NDArray[Any])

CELLS_A_BLOCK = 4_000_000
MAX_ENTITIES_A_BLOCK = 2_048
PARTS_OF_A_HUB = 2


@dataclass(frozen=True, eq=False)
class Slices:
    """Entity e's bag is `walks[firsts[e]:ends[e]]`. Entities with one anchor share a first."""

    firsts: Ints
    ends: Ints
    times: Floats | None = None  # of each walk, rising within an anchor
    by_horizon: Ints | None = None  # the entities by anchor, and then by how far they see

    @lazy
    def sizes(self) -> Ints:
        return self.ends - self.firsts

    @lazy
    def order(self) -> Ints:
        """The entities, in an order that lets each carry on from the one before."""
        return np.lexsort((self.ends, self.firsts)) if self.by_horizon is None else self.by_horizon

    def coverage(self, walks: int) -> Ints:
        """How many of the bags hold each walk."""
        opened = np.bincount(self.firsts, minlength=walks + 1)
        return np.cumsum(opened - np.bincount(self.ends, minlength=walks + 1))[:-1]


@dataclass(frozen=True, eq=False)
class Bags:
    """Walks are listed once for each anchor, however many entities share it."""

    graph: Graph
    dimension: Dimension
    rows: Ints  # of `view`, where each walk ends
    starts: Ints  # of each anchor's walks, and one past the last
    anchors: Ints  # of each entity
    cutoffs: Floats | None
    slices: Slices
    entities: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rows of their table

    @property
    def view(self) -> View:
        return self.graph.view(self.dimension.steps[-1] if self.dimension.steps else None)

    @lazy
    def seen(self) -> Bools:
        """The walks that are in some bag. Nothing may be learned from the others."""
        return self.slices.coverage(len(self.rows)) > 0

    @lazy
    def horizons(self) -> Floats:
        """The earliest time that each entity cannot see. Its own row and its parents may tie."""
        assert self.cutoffs is not None
        if not self.dimension.descent:
            return np.nextafter(self.cutoffs, np.inf)
        horizons = round_down(self.cutoffs, self.dimension.grain)
        return self._until_own_outcome(horizons) if self.dimension.is_peer_group else horizons

    def horizons_of(self, fields: Sequence[Field]) -> Floats:
        is_outcome = any(each.part == "outcome" for each in fields)
        return self._until_own_outcome(self.horizons) if is_outcome else self.horizons

    def _until_own_outcome(self, horizons: Floats) -> Floats:
        """An entity may be asked about when its outcome is known, and must not read it then."""
        known = self.graph.outcome_times
        return horizons if known is None else np.minimum(horizons, known[self.entities])

    def walks_of(self, entity: int) -> slice:
        return slice(self.slices.firsts[entity], self.slices.ends[entity])

    def by_time(self, times: Floats, horizons: Floats) -> tuple[Ints, Slices]:
        """Reorder each anchor's walks by `times`, and cut every bag at its entity's horizon."""
        owners = np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))
        order: Ints = np.arange(len(times))
        if np.any((times[1:] < times[:-1]) & (owners[1:] == owners[:-1])):
            order = np.argsort(times)
            order = order[Groups.of(owners[order], len(self.starts) - 1).members]
        firsts, ends, times = self.starts[self.anchors], self.starts[self.anchors + 1], times[order]
        entities = self.slices.by_horizon
        if entities is None or not np.array_equal(horizons, self.horizons):
            entities = np.argsort(horizons)
            entities = entities[Groups.of(self.anchors[entities], len(self.starts) - 1).members]
        kernels.cut_bags(times, entities, firsts, ends, horizons)
        return order, Slices(firsts, ends, times, entities)


def find_anchors(graph: Graph, climb: Steps, entities: Ints) -> Ints:
    """The row that each entity climbs to, or -1 where there is none as of its cut-off."""
    rows, view = entities, graph.view(None)
    for step in climb:
        if graph.cutoffs is not None and (linked := graph.key_times(step)) is not None:
            rows = np.where(take_floats(linked, rows) > graph.cutoffs[entities], -1, rows)
        rows, view = np.maximum(take(graph.parent_rows(view, step), rows), -1), graph.view(step)
        times = own_times(view.table)
        if graph.cutoffs is not None and times is not None:
            rows[take_floats(times, rows) > graph.cutoffs[entities]] = -1
    return rows


def collect_bags(graph: Graph, dimension: Dimension, entities: Ints) -> Bags:
    """List the walks of `entities`, which are rows of the target table."""
    found, places = np.unique(find_anchors(graph, dimension.climb, entities), return_inverse=True)
    anchors: Ints = places
    starts: Ints = np.concatenate([[0], np.cumsum(found >= 0)])
    rows: Ints = found[found >= 0].astype(np.int32)
    times: Floats | None = None
    for i, step in enumerate(dimension.descent, len(dimension.climb)):
        if step.down:
            children = graph.children(step)
            rows = graph.view(dimension.steps[i - 1] if i else None).table_rows(rows)
            counts = take(children.sizes, rows)
            parents, rows = rows, np.empty(counts.sum(), np.int32)
            kernels.spread_down(parents, children.starts, children.members, rows)
        else:
            view = graph.view(dimension.steps[i - 1])
            if graph.cutoffs is not None and (linked := graph.key_times(step)) is not None:
                linked = take_floats(linked, view.table_rows(rows))
                times = linked if times is None else np.maximum(times, linked)
            rows = take(view.parents[step.key], rows)
            counts = (rows >= 0).astype(np.int64)
            rows = rows[rows >= 0]
        starts = np.concatenate([[0], np.cumsum(counts)])[starts]
        times = None if times is None else np.repeat(times, counts)
        if graph.cutoffs is not None and (arrivals := graph.arrival_times(step)) is not None:
            arrivals = take_floats(arrivals, rows)
            times = arrivals if times is None else np.maximum(times, arrivals)
    cutoffs = None if graph.cutoffs is None else graph.cutoffs[entities]
    if dimension.match is not None:
        kept, starts, anchors = _matching(graph, dimension, entities, rows, starts, anchors)
        rows, times = rows[kept], None if times is None else times[kept]
    uncut = Slices(starts[anchors], starts[anchors + 1])
    bags = Bags(graph, dimension, rows, starts, anchors, cutoffs, uncut, entities)
    if times is None:
        return bags
    order, slices = bags.by_time(times, bags.horizons)
    return replace(bags, rows=rows[order], slices=slices)


def _matching(
    graph: Graph, dimension: Dimension, entities: Ints, rows: Ints, starts: Ints, anchors: Ints
) -> tuple[Ints, Ints, Ints]:
    """Split each anchor by what its entities ask for: the walks kept, their starts, the anchors."""
    assert dimension.match is not None
    own, theirs = graph.match_codes(dimension.match, dimension.table)
    codes = take(theirs, graph.view(dimension.steps[-1]).table_rows(rows))
    asked, anchors = np.unique((anchors << 32) + np.maximum(own[entities], -1), return_inverse=True)
    offered = (np.repeat(np.arange(len(starts) - 1), np.diff(starts)) << 32) + codes
    places = np.searchsorted(asked, offered)
    is_asked = (np.append(asked, -2)[places] == offered) & (codes >= 0)
    groups = Groups.of(np.where(is_asked, places, -1), len(asked))
    return groups.members, groups.starts, anchors


def by_blocks(
    graph: Graph,
    dimension: Dimension,
    entities: Ints,
    width: int,
    work: Callable[[Bags], Result],
    out: Result | None = None,
) -> Result:
    """Join what `work` gives for the bags of each block: a column for each entity.

    `width` is how many numbers `work` holds at once for one entity.
    """
    blocks = _blocks(graph, dimension, entities, width)

    def run(block: Ints | slice) -> Result:
        part = work(collect_bags(graph, dimension, entities[block]))
        if out is not None:
            out[:, block] = part
        return part if out is None else out

    with serial_blas if len(blocks) > 1 else nullcontext():
        parts = in_threads(run, blocks)
    if out is not None or len(parts) == 1:
        return parts[0]
    joined: Any = np.empty((len(parts[0]), len(entities)), parts[0].dtype)
    for block, part in zip(blocks, parts, strict=True):
        joined[:, block] = part
    return cast(Result, joined)


def _blocks(
    graph: Graph, dimension: Dimension, entities: Ints, width: int
) -> Sequence[Ints | slice]:
    size = max(1, min(MAX_ENTITIES_A_BLOCK, CELLS_A_BLOCK // max(width, 1)))
    if len(entities) <= size or not dimension.climb:
        return [slice(first, first + size) for first in range(0, len(entities) or 1, size)]
    # Entities that share an anchor share a block, so that its walks are listed once. A block with
    # a hub's many entities grows, or each of its parts would go through the hub's walks again.
    anchors = find_anchors(graph, dimension.climb, entities)
    order = np.argsort(anchors, kind="stable")
    cuts = np.arange(size, len(order), size)
    if dimension.descent:
        ranked = anchors[order]
        firsts, ends = (np.searchsorted(ranked, ranked[cuts], side) for side in ("left", "right"))
        stride = np.maximum(ends - firsts, size) // PARTS_OF_A_HUB + size
        cuts = np.unique(firsts + (cuts - firsts) // stride * stride)
    return np.split(order, cuts[cuts > 0])
