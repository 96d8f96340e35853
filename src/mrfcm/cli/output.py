"""Results on standard output. Users' text is always printed as text, never read as markup."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mrfcm.evaluation.tables import Figures

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def print_json(value: object) -> None:
    """Print plain containers, dataclasses, structs and arrays. NaN becomes null."""
    import msgspec

    plain = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    typer.echo(json.dumps(json.loads(plain), indent=2))


def print_figures(*tables: "Figures") -> None:
    """Print those that have rows."""
    for each in tables:
        if each.rows:
            print_table(each.header, each.rows, each.title)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print aligned columns. Floats get three decimals; format a cell first for anything else."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    if title:
        console.print(title, style="bold")
    console.print(table)
    console.print()
