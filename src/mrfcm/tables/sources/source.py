"""What every kind of source gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from mrfcm.errors import DataError
from mrfcm.tables.schema import Schema
from mrfcm.tables.sources.spool import Spooled

MAX_TABLES = 1000
MAX_COLUMNS = 20_000
MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Source:
    frames: Mapping[str, pa.Table]
    source_schema: Schema = field(default_factory=Schema)  # the source's own keys and file names
    # The rows of tables that are too large for the memory. Their frames have none.
    spooled: Mapping[str, Spooled] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, frame in self.frames.items():
            refuse_above(MAX_COLUMNS, frame.num_columns, f"columns in table {name!r}")
            refuse_above(MAX_ROWS, frame.num_rows, f"rows in table {name!r}")


def refuse_above(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise DataError(f"There are {count:,} {what}, and the limit is {limit:,}. Use fewer.")
