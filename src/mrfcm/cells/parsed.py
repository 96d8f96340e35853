"""What came of reading a column of text as numbers or as times."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.text import tidy, whole

LONG_COLUMN = 1000  # From here on, it pays to try quicker ways first.


@dataclass(frozen=True, eq=False)
class Parsed:
    values: Floats  # NaN where missing or failed
    failed: Bools | None = None  # None where every cell was read
    style: str | None = None  # the decimal mark or date format that the cells prove
    doubt: int | None = None  # a row that reads differently under another style that fits too


def parse_distinct(cells: pa.ChunkedArray, parse: Callable[[pa.Array], Parsed]) -> Parsed:
    """Parse each different text once, and give the result for every row."""
    coded = pc.dictionary_encode(whole(cells), null_encoding="encode")
    codes = coded.indices.to_numpy()
    parsed = parse(tidy(coded.dictionary))
    return replace(
        parsed,
        values=parsed.values[codes],
        failed=parsed.failed[codes] if parsed.failed is not None and parsed.failed.any() else None,
        doubt=None if parsed.doubt is None else int(np.argmax(codes == parsed.doubt)),
    )


def cast_chunks(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Cast a column in which every cell is written in the standard way; otherwise give None."""
    try:
        # Arrow words an error for every bad cell of a chunk, so try a few cells first.
        if len(cells) > 64:
            cells.slice(0, 16).cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
