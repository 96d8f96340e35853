"""Files that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrfcm.errors import FileError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft path to write to, which takes the place of `path` once the block succeeds."""
    final = Path(path).resolve()
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        # Beside the final file, because a rename is only atomic within one file system.
        with tempfile.TemporaryDirectory(dir=final.parent, prefix=".mrfcm-") as folder:
            draft = Path(folder, final.name)
            yield draft
            # Some file systems say only now that they are full, and a crash must find it whole.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error
