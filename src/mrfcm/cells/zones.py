"""Time zones by name."""

from functools import cache
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Floats
from mrfcm.cells.text import whole

# Hours ahead of UTC. Of names that regions share, CST and AST are America's and IST is India's.
_HOURS = {
    "": 0, "z": 0, "utc": 0, "ut": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "wat": 1,
    "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "sast": 2, "eest": 3, "msk": 3,
    "eat": 3, "ist": 5.5, "sgt": 8, "hkt": 8, "awst": 8, "jst": 9, "kst": 9, "acst": 9.5,
    "aest": 10, "acdt": 10.5, "aedt": 11, "nzst": 12, "nzdt": 13, "brt": -3, "adt": -3,
    "ast": -4, "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7,
    "pst": -8, "akdt": -8, "akst": -9, "hst": -10,
}  # fmt: skip


def offsets_of_zones(names: pa.ChunkedArray, written: Floats) -> Floats:
    """Seconds ahead of UTC at each time as it is written; NaN where the name is no zone's.

    The names are in lower case, such as "cet" or "europe/paris".
    """
    coded = pc.dictionary_encode(whole(pc.fill_null(names, "")))
    codes, distinct = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    offsets: Floats = np.array([_HOURS.get(name, np.nan) for name in distinct])[codes] * 3600.0
    for code, name in enumerate(distinct):
        if "/" in name and name in _regions():
            rows = np.flatnonzero((codes == code) & ~np.isnan(written))
            clock = written[rows].astype(np.int64)
            moments = pc.assume_timezone(
                pa.array(clock, pa.timestamp("s")),
                _regions()[name],
                ambiguous="latest",
                nonexistent="latest",
            )
            offsets[rows] = clock - moments.cast(pa.int64()).to_numpy()
    return offsets


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
