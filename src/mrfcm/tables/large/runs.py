"""A query's rows on disk, where any one shard's can be read by themselves.

DuckDB's partitioned writer slows down as the shards grow in number. This keeps one file open.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

LARGEST_RUN = 64 * 10**6  # bytes that are sorted at once


class Runs:
    """Rows are sorted by shard a run at a time, and each shard's stretch is stored as a batch."""

    def __init__(self, rows: pa.RecordBatchReader, path: Path, run_bytes: int) -> None:
        self._path, self._schema = path, rows.schema.remove(0)
        self._batches: dict[int, list[int]] = defaultdict(list)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(str(path), self._schema, options=options) as writer:
            run: list[pa.RecordBatch] = []
            for batch in rows:
                run.append(batch)
                if sum(each.nbytes for each in run) >= min(run_bytes, LARGEST_RUN):
                    self._store(run, writer)
            self._store(run, writer)

    @property
    def shards(self) -> list[int]:
        return sorted(self._batches)

    def read(self, shard: int) -> pa.Table:
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file)
            batches = [reader.get_batch(at) for at in self._batches.get(shard, ())]
        return pa.Table.from_batches(batches, self._schema)

    def _store(self, run: list[pa.RecordBatch], writer: pa.ipc.RecordBatchFileWriter) -> None:
        if not run:
            return
        rows = pa.concat_batches(run)
        run.clear()
        shards = rows.column(0).to_numpy()
        counts = np.bincount(shards)
        # NumPy sorts narrow integers by counting.
        order = np.argsort(shards.astype(np.min_scalar_type(len(counts))), kind="stable")
        rows, ends = rows.remove_column(0).take(order), counts.cumsum()
        for shard in np.flatnonzero(counts).tolist():
            self._batches[shard].append(writer.stats.num_record_batches)
            writer.write_batch(rows[ends[shard] - counts[shard] : ends[shard]])
