"""Draw labelled entities by a seeded hash of their keys, so that every engine draws the same."""

import math
from dataclasses import dataclass

import pyarrow as pa

from mrfcm.large.engine import PRIME, listing, mix
from mrfcm.large.keys import Keyed

# Each level of a draw holds this share of the one before.
SHRINK, LEVELS = 0.8, 40
# Rare classes are drawn more often, until together they could make this share, and weigh less.
RARE_SHARE = 0.05
MIN_SUBJECTS = 5_000


@dataclass(frozen=True)
class Draw:
    """Level 0 is the largest sample, and each level holds those after it."""

    keyed: Keyed
    table: str
    view: str  # the entities of level 0, each with the last `level` that it is in
    labelled: int
    share: float
    wanted: str = "true"  # a condition on `r`

    @classmethod
    def of(cls, keyed: Keyed, table: str, column: str, seed: int, most: int) -> "Draw":
        label, kind = keyed.layouts[table].columns[column]
        filled = f"NOT isnan({label})" if pa.types.is_floating(kind) else f"{label} IS NOT NULL"
        rows = f"(SELECT * FROM {keyed.view(table)} AS v WHERE {filled} AND {label} IS NOT NULL)"
        by = "true" if keyed.schema.task == "regression" else label
        classes = keyed.engine.keep(
            f"SELECT {by} AS label, count(*) AS n FROM {rows} AS e GROUP BY 1"
        )
        counts = keyed.engine.fetch(f"SELECT n FROM {classes}")["n"].to_pylist()
        labelled = sum(counts)
        share = min(1.0, most / max(labelled, 1))
        rare = RARE_SHARE * labelled / max(len(counts) - 1, 1)
        favour = f"greatest(1E0, {rare:.17E} / c.n)"
        luck = f"({_hash(keyed, table, seed)} + 1) / ({share * PRIME:.17E} * {favour})"
        level = f"least({LEVELS - 1}, floor(ln({luck}) / {math.log(SHRINK):.17E}))"
        view = keyed.engine.keep(
            f"SELECT e.*, {favour} AS favour, CAST({level} AS BIGINT) AS level FROM {rows} AS e "
            f"JOIN {classes} AS c ON c.label = {by} WHERE {luck} <= 1"
        )
        return cls(keyed, table, view, labelled, share)

    def size(self, level: int) -> float:
        return self.labelled * self.share * SHRINK**level

    def entities(self, level: int) -> str:
        columns = listing(self.keyed.columns(self.table))
        return (
            f"SELECT CAST(0 AS BIGINT) AS shard, {columns} FROM {self.view} WHERE {self._at(level)}"
        )

    def weights(self, level: int) -> pa.Table:
        """Each entity's `r`, and the `weight` that undoes any favour shown to its class."""
        weight = f"greatest({self.share * SHRINK**level:.17E}, 1 / favour)"
        query = f"SELECT r, {weight} AS weight FROM {self.view} WHERE {self._at(level)}"
        return self.keyed.engine.fetch(query)

    def _at(self, level: int) -> str:
        return f"level >= {level} AND {self.wanted}"


def _hash(keyed: Keyed, table: str, seed: int) -> str:
    """Questions about one subject share its rows, so they are drawn together."""
    section = keyed.schema.tables[table]
    columns = section.key
    for join in keyed.joins:
        is_subject = join.child == table and (
            section.subject_key or {*join.columns} < {*section.key}
        )
        if is_subject and keyed.layouts[join.parent].size >= MIN_SUBJECTS:
            columns = join.columns
    keys = keyed.keys(table, columns) or ["r"]
    parts = (mix(f"coalesce(e.{key}, e.r)", 8 * (seed + 1) + at) for at, key in enumerate(keys))
    return f"({' + '.join(parts)}) % {PRIME}"
