"""A database's tables as the batches that they arrive in: in memory while they fit, else on disk.

A column's type and a key's spelling may turn on the last batch, so they are applied on the way out.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import pyarrow as pa

from mrfcm.errors import NO_ROOM, FileError
from mrfcm.memory import Memory, needed_for
from mrfcm.scratch import folder_for, no_room
from mrfcm.tables.schema import Names

Edit = Callable[[pa.Table], pa.Table]
Reading = Callable[[pa.ChunkedArray], pa.ChunkedArray]


class Spool:
    """The tables of one source. Once they outgrow the memory together, all of them go to disk."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.folder: Path | None = None
        self._tables: WeakSet[Spooled] = WeakSet()

    def table(self, batches: Iterable[pa.Table]) -> "Spooled":
        """There must be at least one batch, which may have no rows."""
        table = Spooled(self)
        self._tables.add(table)
        try:
            for batch in batches:
                table.add(batch)
                if self.folder is None and self._needs > self.memory.for_data:
                    self.folder = folder_for(self)
                for each in self._tables if self.folder else ():
                    each.spill()
        except BaseException:
            self._tables.remove(table)
            raise
        return table

    @property
    def _needs(self) -> int:
        return sum(each.needs for each in self._tables)


class Spooled:
    """One table."""

    def __init__(self, spool: Spool) -> None:
        self.size = self.needs = 0
        self.types: dict[str, set[pa.DataType]] = {}  # that each column has arrived in
        self._spool = spool
        self._files: list[Path] = []
        self._held: list[pa.Table] = []
        self._edits: list[tuple[Names, Edit]] = []

    def add(self, batch: pa.Table) -> None:
        self._held.append(batch)
        self.size += len(batch)
        self.needs += needed_for(len(batch), batch.num_columns, batch.nbytes)
        for field in batch.schema:
            self.types.setdefault(field.name, set()).add(field.type)

    def spill(self) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        try:
            while self._held:
                batch = self._held.pop(0)
                with tempfile.NamedTemporaryFile(dir=self._spool.folder, delete=False) as file:
                    self._files.append(Path(file.name))
                    with pa.ipc.new_stream(file, batch.schema, options=options) as writer:
                        writer.write_table(batch)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise no_room() from error
            raise FileError(f"Cannot write to {self._spool.folder}: {error.strerror}.") from error

    def edit(self, columns: Names, edit: Edit) -> None:
        """From now on, give these columns as `edit` makes them of a batch that has only them."""
        self._edits.append((columns, edit))

    def read_as(self, column: str, *readings: Reading) -> None:
        """Take the first reading that Arrow refuses in no batch, or else the last."""
        chosen = next((each for each in readings[:-1] if self._takes(column, each)), readings[-1])
        self.edit((column,), lambda batch: pa.table({column: chosen(batch[column])}))

    def _takes(self, column: str, reading: Reading) -> bool:
        with suppress(pa.ArrowException):
            for batch in self.batches((column,)):
                reading(batch[column])
            return True
        return False

    @property
    def schema(self) -> pa.Schema:
        first = self._load(self._files[0], self.types) if self._files else self._held[0]
        return _edited(first.slice(0, 0), self._edits).schema

    def batches(self, columns: Names) -> Iterator[pa.Table]:
        """Some columns, as the edits up to this call leave them."""
        read = set(columns)
        edits: list[tuple[Names, Edit]] = []
        for each in reversed(self._edits):
            if read.intersection(each[0]):
                read.update(each[0])
                edits.insert(0, each)
        stored = (self._load(file, read) for file in self._files) if self._files else self._held
        return (_edited(batch, edits).select(columns) for batch in stored)

    def drained(self) -> Iterator[pa.Table]:
        """Every batch for the last time, each let go as the next is asked for."""
        while self._files:
            yield _edited(self._load(file := self._files.pop(0), self.types), self._edits)
            file.unlink()
        while self._held:
            yield _edited(self._held.pop(0), self._edits)

    def _load(self, file: Path, columns: Iterable[str]) -> pa.Table:
        wanted = set(columns)
        places = [at for at, name in enumerate(self.types) if name in wanted]
        options = pa.ipc.IpcReadOptions(included_fields=places, use_threads=False)
        with pa.OSFile(str(file)) as source:
            return pa.ipc.open_stream(source, options=options).read_all()


def regrouped(batches: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join batches until they hold `size` bytes."""
    run, held = [], 0
    for batch in batches:
        run.append(batch)
        if (held := held + batch.nbytes) >= size:
            yield pa.concat_tables(run)
            run, held = [], 0
    if run:
        yield pa.concat_tables(run)


def _edited(batch: pa.Table, edits: Sequence[tuple[Names, Edit]]) -> pa.Table:
    for columns, edit in edits:
        changed = edit(batch.select(columns))
        for field, cells in zip(changed.schema, changed.columns, strict=True):
            batch = batch.set_column(batch.column_names.index(field.name), field, cells)
    return batch
