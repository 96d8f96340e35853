"""Notes and progress bars. Both go to standard error, never among the results."""

import logging
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0
NOTES_OF_A_KIND = 3

notes = logging.getLogger("mrfcm")


@contextmanager
def counted_notes() -> Iterator[None]:
    """Let the first few notes of each kind through, none twice, and count the rest at the end."""
    thread, counts, said = threading.get_ident(), Counter[object](), set[str]()
    last: dict[object, logging.LogRecord] = {}

    def is_shown(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        if record.getMessage() in said:
            return False
        said.add(record.getMessage())
        counts[record.msg] += 1
        last[record.msg] = record
        return counts[record.msg] <= NOTES_OF_A_KIND

    notes.addFilter(is_shown)
    try:
        yield
    finally:
        notes.removeFilter(is_shown)
    for kind, record in last.items():
        if (held := counts[kind] - NOTES_OF_A_KIND) > 0:
            more = f" (And {held - 1:,} more like this.)" if held > 1 else ""
            notes.log(record.levelno, record.getMessage() + more)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Hold notes back: those of a trial, or of an executor, where no one would see them."""
    held: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record.getMessage())
        return False

    notes.addFilter(hold)
    try:
        yield held
    finally:
        notes.removeFilter(hold)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Give a function that takes the amount done so far.

    A bar appears only on a terminal, and only once the work has taken a second.
    """
    started = time.monotonic()
    bar = None

    def report(done: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started > QUIET_SECONDS and sys.stderr.isatty():
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(escape(label), total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield report
