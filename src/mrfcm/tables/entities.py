"""Name the rows of the target table by their keys, and find them again."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Ints
from mrfcm.cells.text import as_text, spell
from mrfcm.errors import DataError
from mrfcm.tables.keys import Key, join
from mrfcm.tables.links import check_unique
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names

ROW = "row"


def keys_of(name: str, raw: RawTable, key: Names) -> pa.Table:
    if not key:
        return pa.table({ROW: raw.places})
    check_unique(name, key, raw)
    cells = [_as_written(raw.columns[column]) for column in key]
    fields = (raw.columns[c].field(c).with_type(v.type) for c, v in zip(key, cells, strict=True))
    return pa.table(cells, schema=pa.schema(fields))


def _as_written(cells: Cells) -> pa.ChunkedArray | pa.Array:
    key = cells.key
    if key.labels is None and not key.is_time and cells.kind != "integer":
        return pa.array(key.values, mask=key.null)
    return cells.plain


def find_rows(name: str, raw: RawTable, key: Names, wanted: Iterable[object]) -> Ints:
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        wanted = [wanted]
    if isinstance(wanted, pa.Array | pa.ChunkedArray):
        wanted = wanted.to_pylist()
    label = ", ".join(key) or ROW
    known = raw.keys(key) if key else [Key(raw.places)]
    if len(known) == 1 and getattr(wanted, "dtype", None) in (np.int64, np.int32):
        listed: Any = np.asarray(wanted).ravel()
        given = [Key(listed)]
    else:
        listed = [parts_of_key(each, len(known)) for each in wanted]
        if (wrong := next((each for each in listed if len(each) != len(known)), None)) is not None:
            first = show_key([raw.columns[column].plain[0].as_py() for column in key if raw.size])
            raise DataError(
                f"A key of {name} is its {' and '.join(key) or ROW}, as in {first or 0}. "
                f"{show_key(wrong)!r} has too {'few' if len(wrong) < len(known) else 'many'} parts."
            )
        exact = [raw.columns[column].is_exact for column in key] or [False]
        given = [Cells(as_text(k[at] for k in listed), flag).key for at, flag in enumerate(exact)]
    rows = join(given, known)
    if (rows < 0).any():
        absent = ", ".join(map(spell, np.atleast_1d(listed[int(rows.argmin())])))
        first = raw.show(key, 0) if key and raw.size else "0"
        example = f"Its keys look like {first}." if raw.size else "It has no rows."
        raise DataError(f"No row of {name} has {label} = {absent!r}. {example}")
    return rows


def parts_of_key(key: object, count: int) -> tuple[object, ...]:
    """Where a key has `count` parts and that is several, text is split at its commas."""
    if isinstance(key, str) and count > 1:
        key = key.split(",")
    return tuple(key) if isinstance(key, tuple | list | np.ndarray) else (key,)


def show_key(key: object) -> str:
    """A key as the command line takes it."""
    return ",".join(map(spell, parts_of_key(key, 1)))
