"""Temporary files: gone however the work ends, and a full disk is named as such."""

import shutil
import signal
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrfcm.errors import FileError


def folder_for(owner: object) -> Path:
    """A new folder that lives as long as `owner`."""
    folder = Path(tempfile.mkdtemp(prefix="mrfcm-"))
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return folder


def no_room() -> FileError:
    return FileError(
        f"There is no room left for temporary files in {tempfile.gettempdir()}. Free some, "
        "or name another folder in TMPDIR. No file of yours was changed."
    )


@contextmanager
def unwinding() -> Iterator[None]:
    """Let a scheduler's SIGTERM act as Ctrl-C does, so that the temporary files are removed."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
