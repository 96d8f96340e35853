"""Printing the results of flat maps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mrfcm.cli.output import print_table

if TYPE_CHECKING:
    from mrfcm.maps.simulation import Simulation

Columns = Mapping[str, Any]

SHORT_TABLE = 25


def records(columns: Columns) -> list[dict[str, Any]]:
    """Lists, arrays or a frame's columns as plain rows, for JSON."""
    lists = [_listed(values) for _, values in columns.items()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def print_columns(columns: Columns, title: str = "", most: int | None = None) -> None:
    """Print a table, or its first rows and how many more there are."""
    count = max(len(values) for _, values in columns.items())
    header, cells = [], []
    for name, values in columns.items():
        shown = _listed(values)[:most]
        texts = [name.replace("_", " "), *map(_text, shown)]
        if shown and type(shown[0]) in (int, float):
            width = max(map(len, texts))
            texts = [text.rjust(width) for text in texts]
        header.append(texts[0])
        cells.append(texts[1:])
    if most is not None and most < count:
        title = f"{title} (the first {most} of {count:,}; --json has all)".strip()
    print_table(header, zip(*cells, strict=True), title)


def print_largest(columns: Columns, by: str) -> None:
    """Print a short table as it is, and of a long one the rows with the largest size of `by`."""
    sizes = [abs(value) if value == value else 0 for value in _listed(columns[by])]
    if len(sizes) <= SHORT_TABLE:
        print_columns(columns)
        return
    order = sorted(range(len(sizes)), key=lambda at: -sizes[at])
    lists = {name: _listed(values) for name, values in columns.items()}
    ranked = {name: [values[at] for at in order] for name, values in lists.items()}
    print_columns(ranked, f"By the size of {by}", SHORT_TABLE)


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else list(values.tolist())


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if value != value else f"{value:z.3f}"
    return " ".join(str(value).split())


def ending(simulation: "Simulation") -> dict[str, Any]:
    """How one run ended, and where, for JSON."""
    return {
        "outcome": simulation.outcome,
        "period": simulation.period,
        "steps": simulation.steps,
        "final": simulation.final,
    }
