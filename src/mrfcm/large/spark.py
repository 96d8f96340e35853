"""A cluster: Spark runs the joins, and its tasks run our functions on Arrow batches."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from mrfcm.errors import DataError, InputError, SettingError
from mrfcm.large.engine import Engine, Pieces, Stored, Task, Work, values
from mrfcm.memory import Memory

LARGEST_SHARD = 256 * 10**6  # An executor runs one Python process for each of its cores.
ROW_BITS = 33  # of Spark's row ids, under the number of the partition

Batches = Iterator[pa.RecordBatch]

_VIEW = re.compile(r"\bt\d+\b")
_MISTAKE = re.compile(r"RuntimeError: Mistake in the input: (.*)")


class SparkStore:
    """Spark data frames, each with its rows numbered once."""

    is_spark = True

    def __init__(self, session: Any) -> None:
        self.session = session
        self._frames: dict[str, Any] = {}

    def add(self, frame: Any) -> Stored:
        if frame.isStreaming:
            raise SettingError("A streaming data frame has no end. Give a table or a batch of it.")
        schema, names = (
            to_arrow_schema(frame.schema),
            [f"c{at}" for at in range(len(frame.columns))],
        )
        # Rows keep their numbers only if the frame is never worked out a second time.
        frame = _settled(
            frame.toDF(*names).withColumn("r", functions.monotonically_increasing_id())
        )
        part = functions.shiftright("r", ROW_BITS)
        sizes = dict(frame.groupBy(part).count().collect())
        parts = range(max(sizes, default=0) + 1)
        *firsts, size = accumulate((sizes.get(at, 0) for at in parts), initial=0)
        first = functions.lit(firsts)[part.cast("int")]
        view = f"t{len(self._frames)}"
        self._frames[view] = frame.withColumn("r", first + functions.col("r") % 2**ROW_BITS)
        return Stored(view, schema, size)

    def add_rows(self, rows: pa.Table) -> Stored:
        return self.add(self.session.createDataFrame(rows))

    def add_delivered(self, rows: Any) -> Stored:
        return self.add(rows)

    @contextmanager
    def engine(self, memory: Memory) -> Iterator[Engine]:
        engine = _Spark(self.session, self._frames, memory)
        try:
            yield engine
        except PySparkException as error:
            if mistake := _MISTAKE.search(str(error)):
                raise DataError(mistake[1]) from None
            raise
        finally:
            for view in engine.views:
                self.session.catalog.dropTempView(view)


class _Spark:
    def __init__(self, session: Any, frames: dict[str, Any], memory: Memory) -> None:
        self.session, self.memory = session, memory
        self.shard_bytes = min(memory.for_shard, LARGEST_SHARD)
        self.views: list[str] = []
        self._stored = {name: self._view(frame) for name, frame in frames.items()}
        self._kept: dict[str, str] = {}

    def fetch(self, query: str) -> pa.Table:
        return self._frame(query).toArrow()

    def keep(self, query: str) -> str:
        if query not in self._kept:
            self._kept[query] = self._view(_settled(self._frame(query)))
        return self._kept[query]

    def mapped(self, query: str, work: Work, gives: pa.Schema) -> str:
        return self._view(_settled(_through(self._frame(query), partial(_run_work, work), gives)))

    def by_shard(
        self,
        queries: Sequence[str],
        task: Task,
        gives: pa.Schema,
        tasks: int,
        pieces: Pieces | None = None,
    ) -> str:
        frames, together = list(map(self._frame, queries)), pieces.count if pieces else 1
        if pieces:
            # Executors share no disk, so each task is sent its own copy of the pieces.
            each = self._frame(values(([at] for at in range(together)), "piece"))
            hubs = self._frame(values(enumerate(pieces.hubs), "task", "hub"))
            shard, hub = functions.col("shard"), functions.expr(f"shard DIV {together}")
            frames = [
                frame.crossJoin(each).select(
                    (shard * together + functions.col("piece")).alias("shard"), *frame.columns[1:]
                )
                for frame in frames
            ]
            frames += [
                frame.join(hubs, hub == functions.col("hub")).select(
                    (functions.col("task") * together + shard % together).alias("shard"),
                    *frame.columns[1:],
                )
                for frame in map(self._frame, pieces.queries)
            ]
        rows = _together(frames).repartition(tasks, functions.expr(f"shard DIV {together}"))
        run = partial(_run_tasks, task, together)
        return self._view(_settled(_through(rows.sortWithinPartitions("shard"), run, gives)))

    def deliver_by_shard(
        self, queries: Sequence[str], task: Task, gives: pa.Schema, tasks: int
    ) -> Any:
        rows = _together([*map(self._frame, queries)]).repartitionByRange(tasks, "shard")
        rows = _settled(rows.sortWithinPartitions("shard"))
        return _through(rows, partial(_run_tasks, task, 1), gives)

    def deliver(self, query: str, work: Work, gives: pa.Schema) -> Any:
        # Spark Connect looks views up when a frame is used, by when ours are gone.
        return _through(_settled(self._frame(query)), partial(_run_work, work), gives)

    def _frame(self, query: str) -> Any:
        # The session is the user's, and may have a t0 of its own.
        return self.session.sql(_VIEW.sub(lambda name: self._stored[name[0]], query))

    def _view(self, frame: Any) -> str:
        self.views.append(f"mrfcm_{uuid.uuid4().hex}")
        frame.createTempView(self.views[-1])
        return self.views[-1]


def _together(frames: Sequence[Any]) -> Any:
    parts = [
        frame.select("shard", functions.struct(*frame.columns[1:]).alias(f"p{at}"))
        for at, frame in enumerate(frames)
    ]
    return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), parts)


def _settled(frame: Any) -> Any:
    """Store a frame: in the checkpoint folder, which outlives an executor, if there is one."""
    context = getattr(frame.sparkSession, "_sc", None)  # A Spark Connect session has none.
    return frame.checkpoint() if context and context.getCheckpointDir() else frame.localCheckpoint()


def _through(frame: Any, run: Callable[[Batches], Iterator[pa.Table]], gives: pa.Schema) -> Any:
    declared = from_arrow_schema(gives, prefer_timestamp_ntz=True)
    return frame.mapInArrow(partial(_as_declared, run, to_arrow_schema(declared)), declared)


def _as_declared(
    run: Callable[[Batches], Iterator[pa.Table]], schema: pa.Schema, batches: Batches
) -> Batches:
    try:
        for table in run(batches):
            yield from table.cast(schema).to_batches()
    except InputError as error:
        raise RuntimeError(f"Mistake in the input: {error}") from None


def _run_work(work: Work, batches: Batches) -> Iterator[pa.Table]:
    return (work(pa.Table.from_batches([batch])) for batch in batches if len(batch))


def _run_tasks(task: Task, together: int, batches: Batches) -> Iterator[pa.Table]:
    shards = ((shard, _parts(runs)) for shard, runs in groupby(_runs(batches), lambda run: run[0]))
    # The first query decides which shards there are.
    wanted = ((shard, parts) for shard, parts in shards if len(parts[0]))
    for _, own in groupby(wanted, lambda each: each[0] // together):
        yield task(parts for _, parts in own)


def _runs(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Cut batches, whose rows come in the order of their shards, where the shard changes."""
    for batch in batches:
        shards, starts = np.unique(batch["shard"].to_numpy(), return_index=True)
        for shard, start, end in zip(shards, starts, [*starts[1:], len(batch)], strict=False):
            yield int(shard), batch[start:end]


def _parts(runs: Iterator[tuple[int, pa.RecordBatch]]) -> list[pa.Table]:
    """A row holds one query's columns in one struct, and nothing in the others."""
    found = [[each.drop_null() for each in batch.columns[1:]] for _, batch in runs]
    return [
        pa.Table.from_batches([pa.RecordBatch.from_struct_array(each) for each in column])
        for column in zip(*found, strict=True)
    ]
