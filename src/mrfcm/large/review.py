"""Notes that hold for all the rows, although no shard sees them all."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from mrfcm.evaluation.drift import Profile, cut_unseen, unseen_note
from mrfcm.large.keys import Keyed
from mrfcm.progress import collected_notes
from mrfcm.tables.encoding import encode_table

MAX_VALUES = 1_000_000  # of a column that are looked at, the commonest first

_PARTICULARS = re.compile(r"(?<![\w.])\d[\d,.]*|'[^']*'")


def unseen_notes(keyed: Keyed, profile: Profile) -> list[str]:
    """Count each column's categories in its whole table. Shards share rows, and would repeat."""
    found = []
    for trained in profile.vocabularies:
        name, column = trained.table, trained.column
        if name not in keyed.layouts or column not in keyed.layouts[name].readable:
            continue
        layout = keyed.layouts[name].only([column])
        cell = layout.sql(column)
        counted = keyed.engine.fetch(
            f"SELECT min(r) AS r, {cell}, count(*) AS n FROM {layout.view} AS v "
            f"GROUP BY {cell} ORDER BY n DESC, 1 LIMIT {MAX_VALUES}"
        ).sort_by("r")
        section = replace(
            keyed.schema.tables[name],
            categorical=(column,),
            numeric=(),
            dates=(),
            time=False,
            known=None,
        )
        with collected_notes():  # The shards have given those of reading it.
            cells = encode_table(name, layout.table(counted), section).columns[column]
        found.append(unseen_note(trained, cells, counted["n"].to_numpy()))
    return cut_unseen(found)


def merged(remarks: Iterable[str]) -> list[str]:
    """Give once what several shards say with other counts and examples."""
    alike = defaultdict(list)
    for remark in remarks:
        alike[_PARTICULARS.sub("", remark)].append(remark)
    return [
        f"{first} That is in one shard; others say the like." if more else first
        for first, *more in map(sorted, alike.values())
    ]
