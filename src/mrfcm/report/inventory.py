"""What a model was given and what it left out, from its schema. No cell is read."""

from dataclasses import dataclass

from mrfcm.model.model import Model
from mrfcm.tables.database import Database
from mrfcm.tables.schema import as_names


@dataclass(frozen=True)
class TableEntry:
    name: str
    rows: int | None
    key: tuple[str, ...]
    links: list[str]
    time: str | None
    inputs: tuple[str, ...]


def table_entries(model: Model, db: Database | None) -> list[TableEntry]:
    frames = db.frames if db else {}
    return [
        TableEntry(
            name,
            frames[name].num_rows if name in frames else None,
            table.key,
            [
                f"{', '.join(key.columns)} \N{RIGHTWARDS ARROW} {', '.join(as_names(key.to))}"
                for key in table.foreign_keys or ()
            ],
            table.time_column,
            tuple(each for each in table.inputs if f"{name}.{each}" != model.schema.target),
        )
        for name, table in model.schema.tables.items()
    ]


def left_out(model: Model) -> dict[str, list[str]]:
    """Columns, tables and paths, by the reason that they play no part."""
    schema = model.schema
    tables = schema.tables.items()
    ignored = (f"{name}.{column}" for name, table in tables for column in table.ignore or ())
    found = {
        "ignored": list(dict.fromkeys([*(schema.ignore or ()), *ignored])),
        "free text or identifiers": [f"{name}.{c}" for name, t in tables for c in t.text or ()],
    }
    for path in model.left_out:
        found.setdefault(path.reason, []).append(path.route)
    return {reason: names for reason, names in found.items() if names}
