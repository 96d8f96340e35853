"""The bytes that each row leads to, and how much of that the memory can hold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.steps import Dimension, Step, Steps, depth_of
from mrfcm.large.draw import LEVELS, Draw
from mrfcm.large.engine import listing
from mrfcm.large.extract import Tree, tree_of
from mrfcm.large.hops import Hop, anchor_rows
from mrfcm.large.keys import Keyed

# The sample shrinks so many levels, to a quarter, before any dimension is given up for it.
FREE_LEVELS = 6
SLIM, MIN_ENTITIES_AFFORDED = 5_000, 100
# A hub's rows are needed by however few entities: halving the sample leaves more than this share.
HUB_RETAINED_SHARE, HALVING = 0.8, 3
# An entity that alone takes this share of the memory is passed over, if so few do.
GIANT_SHARE, MAX_GIANTS = 0.05, 0.02

Needs = Mapping[Dimension, Sequence[Steps]]


def loaded(
    keyed: Keyed,
    rows: str,
    tree: Tree,
    own: int = 0,
    previous: Step | None = None,
    ends_only: bool = False,
) -> str:
    """A query of `rows` with `load`: `own`, and a row's bytes for each walk along `tree`.

    With `ends_only`, rows on the way count for nothing.
    """
    terms = [f"CAST({own} AS DOUBLE)"]
    joins: list[str] = []
    for step, rest in tree.items():
        for hop in Hop.all_of(keyed, step, previous):
            name = f"j{len(joins)}"
            terms.append(f"coalesce({name}.load, 0)")
            by_key = _by_key(hop, rest, ends_only)
            joins.append(f"LEFT JOIN ({by_key}) AS {name} ON {hop.on('t', name)}")
    return f"SELECT t.*, {' + '.join(terms)} AS load FROM {rows} AS t {' '.join(joins)}"


def _by_key(hop: Hop, rest: Tree, ends_only: bool) -> str:
    keyed, step, size, listed = hop.keyed, hop.step, hop.row_bytes, listing(hop.ends[1])
    if step.down and not (rest or step.by_value):
        counts = keyed.counts(keyed.join(step.child, hop.key))
        return f"SELECT {listed}, n * {size} AS load FROM {counts}"
    rows = loaded(keyed, hop.arrival, rest, 0 if ends_only and rest else size, step, ends_only)
    sums = f"SELECT {listed}, sum(load) AS load FROM ({rows}) AS l GROUP BY {listed}"
    return f"SELECT * FROM {keyed.engine.keep(sums)}"


def anchored(
    keyed: Keyed, entities: str, table: str, climb: Steps, own: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Add to some entities `a`, their anchor's row or -1, and the cells that decide their bags.

    Those, which are named, are the times and categories on the way and the columns in `own`.
    Entities that agree in all of these have the same measures.
    """
    hops = [Hop(keyed, step, step.key) for step in climb]
    rows = [entities, *(hop.arrival for hop in hops)]
    rows = [*(hop.leaving(each) for hop, each in zip(hops, rows, strict=False)), rows[-1]]
    joins = [
        f"LEFT JOIN {rows[at + 1]} AS u{at + 1} ON {hop.on(f'u{at}', f'u{at + 1}')}"
        for at, hop in enumerate(hops)
    ]
    cells = [f"u0.{keyed.layouts[table].sql(column)}" for column in own]
    for at, name in enumerate([table, *(step.parent for step in climb if not step.by_value)]):
        section = keyed.schema.tables[name]
        times = (section.time_column, *section.known_dates) if keyed.schema.has_cutoffs else ()
        values = (column for step in climb[at : at + 1] if step.by_value for column in step.key)
        cells += (f"u{at}.{keyed.layouts[name].sql(each)}" for each in (*times, *values) if each)
    named = {f"w{at}": f"{cell} AS w{at}" for at, cell in enumerate(dict.fromkeys(cells))}
    columns = ["u0.*", f"coalesce(u{len(climb)}.r, -1) AS a", *named.values()]
    return f"SELECT {listing(columns)} FROM {rows[0]} AS u0 {' '.join(joins)}", list(named)


def without_giants(draw: Draw, needs: Needs, budget: int) -> tuple[Draw, int]:
    """A few entities with a great many rows must not cost the sample a dimension. Count them."""
    if _all_fits(draw.keyed, budget):
        return draw, 0
    giants = []
    for path in _paths(needs):
        query = f"SELECT r FROM {_loads(draw, path)} WHERE load > {int(budget * GIANT_SHARE)}"
        count = draw.keyed.engine.fetch(f"SELECT count(*) FROM ({query}) AS g")[0][0].as_py()
        if 0 < count <= MAX_GIANTS * draw.size(0):
            giants.append(query)
    if not giants:
        return draw, 0
    gone = draw.keyed.engine.keep(f"SELECT DISTINCT r FROM ({' UNION ALL '.join(giants)}) AS g")
    count = draw.keyed.engine.fetch(f"SELECT count(*) FROM {gone}")[0][0].as_py()
    return replace(draw, wanted=f"r NOT IN (SELECT r FROM {gone})"), count


def affordable(draw: Draw, needs: Needs, budget: int) -> tuple[int, list[Dimension]]:
    """Give a level of the draw, and the dimensions to keep."""
    kept, layouts = list(needs), draw.keyed.layouts
    if _all_fits(draw.keyed, budget):
        return 0, kept
    costs = {path: _by_level(draw, path) for path in _paths(needs)}
    last = max(
        [0, *(at for at in range(LEVELS - HALVING) if draw.size(at) >= MIN_ENTITIES_AFFORDED)]
    )
    start = min(FREE_LEVELS, last)

    def cost(dimensions: Sequence[Dimension]) -> Floats:
        by_table: dict[str, Floats] = defaultdict(lambda: np.zeros(LEVELS))
        for path in _paths({each: needs[each] for each in dimensions}):
            by_table[path[-1].table] += costs[path]
        capped = (np.minimum(each, layouts[name].bytes) for name, each in by_table.items())
        return sum(capped, np.zeros(LEVELS))

    while True:
        fitting = np.flatnonzero(cost(kept)[: last + 1] <= budget)
        if len(fitting) and fitting[0] <= start:
            break
        alone = {each: cost([each])[start:] for each in kept if needs[each]}
        is_slim = not len(fitting) or draw.size(fitting[0]) < SLIM
        spare = [d for d, c in alone.items() if c[0] > budget / 10 and _is_spare(d, c, is_slim)]
        if len(fitting) and not spare:
            break
        # Of two that cost the same, the remoter goes.
        kept.remove(max(reversed(spare or list(alone)), key=lambda each: alone[each][0]))
    # Some that went early may fit now, beside the rest.
    for each in sorted(needs, key=lambda each: cost([each])[start]):
        if each not in kept and cost([*kept, each])[max(start, fitting[0])] <= budget:
            kept.append(each)
    return int(np.argmax(cost(kept) <= budget)), kept


def _is_spare(dimension: Dimension, costs: Floats, is_slim: bool) -> bool:
    """Whether to give up a costly dimension sooner than more of the sample."""
    is_hub = bool(costs[HALVING] > HUB_RETAINED_SHARE * costs[0])
    return is_hub or (is_slim and depth_of(dimension.steps) > 1)


def _all_fits(keyed: Keyed, budget: int) -> bool:
    return sum(each.bytes for each in keyed.layouts.values()) <= budget


def _paths(needs: Needs) -> list[Steps]:
    return list(dict.fromkeys(path for paths in needs.values() for path in paths))


def _loads(draw: Draw, path: Steps) -> str:
    """A view of the entities, with the bytes of the rows at which their anchors' walks end."""
    climb = path[: next(at for at, step in enumerate(path) if step.down)]
    entities, _ = anchored(draw.keyed, draw.view, draw.table, climb)
    anchors = anchor_rows(draw.keyed, draw.table, climb)
    loads = loaded(draw.keyed, anchors, tree_of([path[len(climb) :]]), ends_only=True)
    return draw.keyed.engine.keep(
        f"SELECT e.r, e.a, e.level, l.load FROM ({entities}) AS e JOIN ({loads}) AS l ON l.r = e.a"
    )


def _by_level(draw: Draw, path: Steps) -> Floats:
    anchors = (
        f"SELECT max(level) AS level, max(load) AS load FROM {_loads(draw, path)} "
        f"WHERE {draw.wanted} GROUP BY a"
    )
    found = draw.keyed.engine.fetch(f"SELECT level, sum(load) FROM ({anchors}) AS x GROUP BY 1")
    return np.bincount(found[0].to_numpy(), found[1].to_numpy(), LEVELS)[::-1].cumsum()[::-1]
