"""The engine for files on one machine: DuckDB, and the files that shards spill to.

DuckDB's partitioned writer slows down as the shards grow in number, so a query's rows go to one
file, from which any shard's can be read by themselves.
"""

import gc
import glob
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, count
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from mrfcm.errors import NO_ROOM, FileError, SettingError, setting
from mrfcm.large.engine import Engine, Pieces, Stored, Task, Work
from mrfcm.large.layout import EXACT_TEXT, storable
from mrfcm.memory import CELL_BYTES, Memory
from mrfcm.parallel import overlapped, thread_count
from mrfcm.progress import progress
from mrfcm.scratch import folder_for, no_room, unwinding
from mrfcm.tables.keys import EXACT
from mrfcm.tables.sources.spool import regrouped

# The bytes that are sorted at once: few enough for the processor's cache, but some for each shard.
SMALLEST_RUN, RUN_A_SHARD = 16 * 10**6, 128 * 10**3
BATCH_ROWS, ROW_GROUP_BYTES = 250_000, 16 * 10**6
MIN_BATCH_ROWS, BATCHES_IN_JOINS = 2_048, 16
JOIN_BYTES_A_THREAD = 200 * 10**6
WORTH_COLLECTING = 20 * 10**6
_PARQUET = "FORMAT parquet, COMPRESSION lz4, DICTIONARY_SIZE_LIMIT 2048, WRITE_BLOOM_FILTER false"


class Runs:
    """Rows are sorted by shard a run at a time, and each shard's stretch is stored as a batch."""

    def __init__(self, rows: pa.RecordBatchReader, path: Path, run_bytes: int) -> None:
        self._path, self._schema = path, rows.schema.remove(0)
        self._batches: dict[int, list[int]] = defaultdict(list)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(str(path), self._schema, options=options) as writer:
            batches = (pa.Table.from_batches([batch]) for batch in rows)
            runs = regrouped(batches, run_bytes)
            deque(overlapped(partial(self._store, writer=writer), runs), 0)

    @property
    def shards(self) -> list[int]:
        return sorted(self._batches)

    def read(self, shard: int) -> pa.Table:
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file)
            batches = [reader.get_batch(at) for at in self._batches.get(shard, ())]
        return pa.Table.from_batches(batches, self._schema)

    def _store(self, run: pa.Table, writer: pa.ipc.RecordBatchFileWriter) -> None:
        rows = pa.concat_batches(run.to_batches())
        shards = rows.column(0).to_numpy()
        counts = np.bincount(shards)
        # NumPy sorts narrow integers by counting.
        order = np.argsort(shards.astype(np.min_scalar_type(len(counts))), kind="stable")
        rows, ends = rows.remove_column(0).take(order), counts.cumsum()
        for shard in np.flatnonzero(counts).tolist():
            self._batches[shard].append(writer.stats.num_record_batches)
            writer.write_batch(rows[ends[shard] - counts[shard] : ends[shard]])


@dataclass(frozen=True)
class _Files:
    paths: list[str]
    offsets: list[int]  # the number of each file's first row
    columns: list[list[Any] | None]  # for one that folders' names give, its value in each file


class FileStore:
    """Parquet files. Tables of any other kind are copied to a folder that lives as long as this."""

    is_spark = False

    def __init__(self) -> None:
        self._tables: dict[str, _Files] = {}
        self._copies: Path | None = None

    def add_parquet(
        self, files: Sequence[Path], schema: pa.Schema, partitions: pa.Table | None = None
    ) -> Stored:
        """The files share `schema`. `partitions` has a row for each, with further columns."""
        *offsets, size = accumulate((parquet.read_metadata(f).num_rows for f in files), initial=0)
        columns: list[list[Any] | None] = [None] * len(schema)
        inside = {name.casefold() for name in schema.names}
        more = pa.table({}) if partitions is None else partitions
        for field, values in zip(more.schema, more.columns, strict=True):
            if field.name.casefold() not in inside:
                schema = schema.append(field)
                columns.append(values.to_pylist())
        view = f"t{len(self._tables)}"
        paths = [glob.escape(str(file.resolve())) for file in files]
        self._tables[view] = _Files(paths, offsets, columns)
        return Stored(view, schema, size, can_skip=len(files) == 1)

    def add_pieces(self, pieces: Iterator[pa.Table]) -> Stored:
        first = next(pieces)
        fields = (f.with_type(EXACT_TEXT) if f.metadata == EXACT else f for f in first.schema)
        with _explained(), unwinding():
            self._copies = self._copies or folder_for(self)
            path = self._copies / f"{len(self._tables)}.parquet"
            rows = map(_storable, chain([first], pieces))
            _write(path, _storable(first).schema, regrouped(rows, ROW_GROUP_BYTES))
        return self.add_parquet([path], pa.schema(fields, first.schema.metadata))

    def add_rows(self, rows: pa.Table) -> Stored:
        return self.add_pieces(iter([rows]))

    def add_delivered(self, rows: Any) -> Stored:
        return self.add_pieces(rows)

    @contextmanager
    def engine(self, memory: Memory) -> Iterator[Engine]:
        with _explained(), unwinding(), tempfile.TemporaryDirectory(prefix="mrfcm-") as folder:
            config: dict[str, Any] = {
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "enable_external_file_cache": False,
                "allocator_background_threads": True,
                # Freed memory goes back at once, for the shards to use.
                "allocator_flush_threshold": f"{memory.for_joins // 8}B",
                "allocator_bulk_deallocation_flush_threshold": f"{memory.for_joins // 8}B",
                "preserve_insertion_order": False,
                "memory_limit": f"{memory.for_joins}B",
                "temp_directory": str(Path(folder, "spilled")),
                "threads": min(thread_count(), memory.for_joins // JOIN_BYTES_A_THREAD),
            }
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                # Without room to run ahead, DuckDB would wait while its rows are worked on.
                connection.execute(f"SET streaming_buffer_size = '{memory.for_joins // 64}B'")
                for view, files in self._tables.items():
                    _define(connection, view, files)
                yield _Duck(connection, Path(folder), memory)


def _define(connection: Any, view: str, files: _Files) -> None:
    def variable(name: str, items: list[Any]) -> str:
        connection.execute(f"SET VARIABLE {view}_{name} = ?", [items])
        return f"getvariable('{view}_{name}')"

    file = "CAST(file_index AS BIGINT) + 1"
    columns = [
        f"#{at + 1} AS c{at}"
        if by_file is None
        else f"{variable(str(at), by_file)}[{file}] AS c{at}"
        for at, by_file in enumerate(files.columns)
    ]
    first = f"{variable('offsets', files.offsets)}[{file}]" if len(files.paths) > 1 else "0"
    connection.execute(
        f"CREATE VIEW {view} AS SELECT {first} + file_row_number AS r, {', '.join(columns)} "
        f"FROM read_parquet({variable('paths', files.paths)}, hive_partitioning = false)"
    )


class _Duck:
    def __init__(self, connection: Any, folder: Path, memory: Memory) -> None:
        self.connection, self.folder, self.memory = connection, folder, memory
        self.shard_bytes = memory.for_shard
        self._names = (f"v{number}" for number in count())
        self._kept: dict[str, str] = {}

    def fetch(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table()

    def keep(self, query: str) -> str:
        if query not in self._kept:
            path = self.folder / next(self._names)
            options = f"{_PARQUET}, ROW_GROUP_SIZE {self._batch_rows(self.connection.sql(query))}"
            self.connection.execute(f"COPY ({query}) TO ? ({options})", [str(path)])
            self._kept[query] = self._view(path)
        return self._kept[query]

    def mapped(self, query: str, work: Work, gives: pa.Schema) -> str:
        path = self.folder / next(self._names)
        _write(path, gives, self.deliver(query, work, gives))
        return self._view(path)

    def by_shard(
        self,
        queries: Sequence[str],
        task: Task,
        gives: pa.Schema,
        tasks: int,
        pieces: Pieces | None = None,
    ) -> str:
        path = self.folder / next(self._names)
        _write(path, gives, self._by_shard(queries, task, tasks, pieces))
        return self._view(path)

    def deliver_by_shard(
        self, queries: Sequence[str], task: Task, gives: pa.Schema, tasks: int
    ) -> Iterator[pa.Table]:
        yield from (each.cast(gives) for each in self._by_shard(queries, task, tasks, None))
        yield gives.empty_table()

    def _by_shard(
        self, queries: Sequence[str], task: Task, tasks: int, pieces: Pieces | None
    ) -> Iterator[pa.Table]:
        own, queries = len(queries), [*queries, *(pieces.queries if pieces else ())]
        paths = [self.folder / next(self._names) for _ in queries]
        wanted = max(SMALLEST_RUN, RUN_A_SHARD * tasks * (pieces.count if pieces else 1))
        run_bytes = min(wanted, self.shard_bytes // 8)
        pairs = zip(queries, paths, strict=True)
        parts = [Runs(self._batches(query), path, run_bytes) for query, path in pairs]
        shards = parts[0].shards  # The first query decides which there are.

        def read(shard: int) -> tuple[int, list[pa.Table]]:
            return shard, [each.read(shard) for each in parts[:own]]

        def with_pieces(shard: int, found: list[pa.Table]) -> Iterator[list[pa.Table]]:
            first = pieces.hubs[shard] * pieces.count if pieces else 0
            for piece in range(first, first + (pieces.count if pieces else 1)):
                yield [*found, *(each.read(piece) for each in parts[own:])]

        held, room = pa.total_allocated_bytes(), max(self.shard_bytes // 4, WORTH_COLLECTING)
        with progress("Shards", tasks) as report:
            for number, found in overlapped(read, shards):
                yield task(with_pieces(number, found))
                if pa.total_allocated_bytes() > held + room:
                    gc.collect()
                self._give_back()
                report(number + 1)
        for each in paths:
            each.unlink()
        self._give_back()

    def deliver(self, query: str, work: Work, gives: pa.Schema) -> Iterator[pa.Table]:
        for batch in self._batches(query):
            yield work(pa.Table.from_batches([batch])).cast(gives)
        yield gives.empty_table()

    def _give_back(self) -> None:
        """Allocators keep what is freed. That saves time, as long as the limit is far."""
        import psutil

        if psutil.Process().memory_info().rss > self.memory.total / 2 > WORTH_COLLECTING:
            pa.default_memory_pool().release_unused()
            pa.system_memory_pool().release_unused()  # NumPy's too

    def _batches(self, query: str) -> pa.RecordBatchReader:
        rows = self.connection.sql(query)
        return rows.to_arrow_reader(self._batch_rows(rows))

    def _batch_rows(self, rows: Any) -> int:
        """Fewer where they are wide, or the memory is small."""
        fitting = self.memory.for_joins // BATCHES_IN_JOINS // (CELL_BYTES * len(rows.columns))
        return min(BATCH_ROWS, max(fitting, MIN_BATCH_ROWS))

    def _view(self, path: Path) -> str:
        self.connection.read_parquet(glob.escape(str(path)), hive_partitioning=False).create_view(
            path.name
        )
        return path.name


def _storable(rows: pa.Table) -> pa.Table:
    return pa.table([*map(storable, rows.columns)], [f"c{at}" for at in range(rows.num_columns)])


def _write(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    # A column with more distinct values than this holds is not worth a dictionary.
    with parquet.ParquetWriter(
        path, schema, compression="lz4", dictionary_pagesize_limit=1 << 16
    ) as writer:
        deque(overlapped(partial(writer.write_table, row_group_size=BATCH_ROWS), tables), 0)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise SettingError(
            f"The memory ran out. Give a lower {setting('memory')}, to work in smaller parts."
        ) from error
    except (duckdb.Error, OSError, RuntimeError) as error:
        said = " ".join(str(error).partition("\n")[0].split())
        if "Query interrupted" in said or isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from None
        if isinstance(error, RuntimeError):
            raise
        is_full = getattr(error, "errno", None) in NO_ROOM
        if is_full or any(each in said for each in ("No space", "too large", "quota", "offload")):
            raise no_room() from error
        if "Out of Memory" in said:
            raise SettingError(
                f"The joins do not fit the memory limit. Give a higher {setting('memory')}."
            ) from error
        if isinstance(error, duckdb.ProgrammingError) and "arquet" not in said:
            raise
        raise FileError(f"Cannot read the tables: {said}") from error
