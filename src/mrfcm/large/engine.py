"""What DuckDB and Spark are asked to do. Both run the same SQL.

That SQL holds no text of the user's: tables are called t0, t1, ..., their columns c0, c1, ... by
position, and `r` counts each table's rows from 0.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from mrfcm.memory import Memory

Work = Callable[[pa.Table], pa.Table]
# For each shard of a task in turn: the rows that each query gave it.
Task = Callable[[Iterator[Sequence[pa.Table]]], pa.Table]

PRIME = 2**31 - 1


@dataclass(frozen=True)
class Stored:
    """One table, as far as it is known without reading it."""

    view: str
    schema: pa.Schema
    size: int
    can_skip: bool = False  # whether a range of `r` is found without reading the rest


@dataclass(frozen=True)
class Pieces:
    """Rows that several tasks need. Piece p of hub h is their `shard` h * `count` + p."""

    queries: Sequence[str]
    count: int
    hubs: Sequence[int]  # of each task


class Engine(Protocol):
    """Runs queries over the stored tables. A method that gives a name gives that of a view."""

    memory: Memory
    shard_bytes: int

    def fetch(self, query: str) -> pa.Table:
        """Bring a small result into this process."""

    def keep(self, query: str) -> str:
        """Run a query once, for several others to use."""

    def mapped(self, query: str, work: Work, gives: pa.Schema) -> str:
        """Pass a result through a function, a batch at a time."""

    def by_shard(
        self,
        queries: Sequence[str],
        task: Task,
        gives: pa.Schema,
        tasks: int,
        pieces: Pieces | None = None,
    ) -> str:
        """Split results by their column `shard`, and give each task one.

        With `pieces` it gets that again and again, followed each time by a piece of its hub.
        """

    def deliver(self, query: str, work: Work, gives: pa.Schema) -> Any:
        """As `mapped`, for the caller: Arrow tables one by one, or a Spark data frame."""

    def deliver_by_shard(
        self, queries: Sequence[str], task: Task, gives: pa.Schema, tasks: int
    ) -> Any:
        """As `by_shard`, for the caller, and in the order of the shards."""


class Store(Protocol):
    """Where the tables are."""

    is_spark: bool

    def engine(self, memory: Memory) -> AbstractContextManager[Engine]:
        """An engine whose temporary files and views are gone when the block ends."""

    def add_rows(self, rows: pa.Table) -> Stored:
        """Store another table."""

    def add_delivered(self, rows: Any) -> Stored:
        """Store as another table what an engine's `deliver` gives."""


def mix(number: str, salt: int) -> str:
    """SQL for a number from 0 up to PRIME that looks random, and is the same on every engine."""
    first, second = ((salt + 1) * each % PRIME for each in (1_103_515_245, 2_654_435_761))
    line = f"((abs({number} % {PRIME}) * 1583458089 + {first}) % {PRIME})"
    return f"({line} * (({line} * 784588716 + {second}) % {PRIME}) % {PRIME})"


def dealt(keys: Iterable[str], shards: int) -> str:
    """SQL for the shard that a key falls to. It is empty if a part of the key is."""
    return f"({' + '.join(mix(key, 2 + at) for at, key in enumerate(keys))}) % {shards}"


def values(rows: Iterable[Sequence[int]], *columns: str) -> str:
    """A query that gives these whole numbers."""
    listed = ", ".join(f"({', '.join(map(str, row))})" for row in rows)
    typed = ", ".join(f"CAST({column} AS BIGINT) AS {column}" for column in columns)
    return f"SELECT {typed} FROM (VALUES {listed}) AS v({', '.join(columns)})"


def equal(left: str, ours: Sequence[str], right: str, theirs: Sequence[str]) -> str:
    pairs = zip(ours, theirs, strict=True)
    return " AND ".join(f"{left}.{one} = {right}.{other}" for one, other in pairs)


def listing(columns: Iterable[str], alias: str = "") -> str:
    return ", ".join(f"{alias}.{column}" if alias else column for column in columns)
