"""The `mrfcm` command. Commands import their work late, so that `--help` is quick."""

import _thread
import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

from mrfcm.errors import NO_ROOM, InputError, spelled_for_the_shell
from mrfcm.progress import notes

if TYPE_CHECKING:
    import typer

COMMAND_MODULES = (
    "demo",
    "data",
    "fit",
    "backtest",
    "explain",
    "sql",
    "simulate",
    "maps",
    "study",
    "learn",
)
INTERRUPTED = 128 + signal.SIGINT
OBJECTS_BETWEEN_COLLECTIONS = 50_000
SECONDS_TO_LEAVE_A_CALLBACK = 0.01


def main(arguments: list[str] | None = None) -> None:
    """Run one command. A mistake in the input prints one line and exits with 2.

    Without `arguments`, this is the program itself, and takes charge of the process.
    """
    with _as_the_program() if arguments is None else nullcontext(), spelled_for_the_shell():
        handler = logging.StreamHandler()
        notes.addHandler(handler)
        notes.setLevel(logging.INFO)
        try:
            build_app()(arguments, prog_name="mrfcm")
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            place = error.filename or "the output or a temporary file"
            print(f"error: Cannot write {place}: {error.strerror}.", file=sys.stderr)
            if arguments is None:  # What is left in the buffer would fail again at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(2)
        finally:
            notes.removeHandler(handler)


def build_app() -> "typer.Typer":
    """Gather the commands in the order that work is done."""
    import typer

    app = typer.Typer(
        help="Learn a fuzzy cognitive map straight from related tables.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        version: bool = typer.Option(
            False, "--version", help="Show the version and exit.", callback=_show_version
        ),
    ) -> None:
        pass

    for name in COMMAND_MODULES:
        app.add_typer(import_module(f"mrfcm.cli.{name}").app)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"mrfcm {version('mrfcm')}")
        sys.exit(0)


@contextmanager
def _as_the_program() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Line by line, so that a closed pipe shows while Typer is there to end quietly.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Imports make a great many lasting objects. Searching them for garbage, again and again and
    # then at exit, would take a quarter of a short command's time.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with _ending_quietly_on_ctrl_c():
            yield
    finally:
        gc.freeze()


@contextmanager
def _ending_quietly_on_ctrl_c() -> Iterator[None]:
    """Unwind, so that drafts are removed, and exit with 130 whatever the interrupt has become.

    DuckDB, Numba and extension modules being imported each turn it into an error of their own.
    """
    is_pressed = False

    def interrupt(*_: object) -> None:
        nonlocal is_pressed
        is_pressed = True
        raise KeyboardInterrupt

    def try_again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that is raised in a finaliser or in a callback from LLVM.
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(SECONDS_TO_LEAVE_A_CALLBACK, _thread.interrupt_main).start()
        elif not is_pressed:
            sys.__unraisablehook__(lost)

    # A background job is told to ignore it, and should go on doing so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, interrupt)  # a scheduler's stop must leave no drafts either
        sys.unraisablehook = try_again
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # Another press ends it at once.
        if is_pressed:
            sys.exit(INTERRUPTED)
