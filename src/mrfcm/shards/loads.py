"""How many bytes each row draws into its shard, added up from the far end of each path."""

from collections.abc import Sequence

from mrfcm.dimensions.steps import Step, Steps
from mrfcm.shards.reach import Tree, keys_of
from mrfcm.tables.large.engine import equal, listing
from mrfcm.tables.large.keyed import Join, Keyed


def loaded(
    keyed: Keyed,
    table: str,
    tree: Tree,
    own: int = 0,
    previous: Step | None = None,
    ends_only: bool = False,
) -> str:
    """A query of a table's rows with `load`: `own`, and a row's bytes for each walk along `tree`.

    With `ends_only`, rows on the way count for nothing.
    """
    terms = [f"CAST({own} AS DOUBLE)"]
    joins: list[str] = []
    for step, rest in tree.items():
        for key in keys_of(step, previous):
            join = keyed.join(step.child, key)
            near, far = keyed.ends(join, step.down)
            name = f"j{len(joins)}"
            terms.append(f"coalesce({name}.load, 0)")
            by_key = _by_key(keyed, join, step, rest, far, ends_only)
            joins.append(f"LEFT JOIN ({by_key}) AS {name} ON {equal('t', near, name, far)}")
    return (
        f"SELECT t.*, {' + '.join(terms)} AS load FROM {keyed.view(table)} AS t {' '.join(joins)}"
    )


def _by_key(
    keyed: Keyed, join: Join, step: Step, rest: Tree, keys: Sequence[str], ends_only: bool
) -> str:
    size, listed = keyed.layouts[step.table].row_bytes, listing(keys)
    if step.down and not rest:
        return f"SELECT {listed}, n * {size} AS load FROM {keyed.counts(join)}"
    rows = loaded(keyed, step.table, rest, 0 if ends_only else size, step, ends_only)
    sums = f"SELECT {listed}, sum(load) AS load FROM ({rows}) AS l GROUP BY {listed}"
    return f"SELECT * FROM {keyed.engine.keep(sums)}"


def anchored(keyed: Keyed, entities: str, table: str, climb: Steps) -> tuple[str, list[str]]:
    """Add to some entities `a`, their anchor's row or -1, and the times on the way. Name those.

    Entities that agree in all of these have the same bags.
    """
    tables, joins = [table, *(step.parent for step in climb)], []
    for at, step in enumerate(climb):
        near, far = keyed.ends(keyed.join(step.child, step.key), down=False)
        on = equal(f"u{at}", near, f"u{at + 1}", far)
        joins.append(f"LEFT JOIN {keyed.view(step.parent)} AS u{at + 1} ON {on}")
    times = {
        f"w{at}": f"u{at}.{keyed.layouts[name].sql(column)} AS w{at}"
        for at, name in enumerate(tables)
        if keyed.schema.tables[table].time and (column := keyed.schema.tables[name].time_column)
    }
    columns = ["u0.*", f"coalesce(u{len(climb)}.r, -1) AS a", *times.values()]
    return f"SELECT {listing(columns)} FROM {entities} AS u0 {' '.join(joins)}", list(times)
