"""The `mrfcm` command. Commands import their work late, so that `--help` is quick."""

import logging
import pkgutil
import sys
from importlib import import_module

import typer

from mrfcm.cli import commands
from mrfcm.errors import InputError
from mrfcm.progress import notes

app = typer.Typer(
    help="Learn a fuzzy cognitive map straight from related tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. A mistake in the input prints one line and exits with 2."""
    handler = logging.StreamHandler()
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="mrfcm")
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
