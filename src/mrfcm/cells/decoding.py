"""Bytes to text, for tables and maps alike."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from mrfcm.errors import FileError

Opener = Callable[[], pa.NativeFile]

# Where several fit, the earlier is taken: in a short file, "Â£" looks no worse than "£".
ENCODINGS = ["utf_16", "utf_8", "cp1252", "utf_16_le"]
SAMPLE_BYTES = 1 << 20


def utf8_opener(path: Path, whole: bool = True) -> Opener:
    """Give a way to open a file as a stream of UTF-8, which may start with a byte-order mark.

    The encoding is judged by a sample. Decoding is strict, so a later byte that does not fit is an
    error. The `whole` file is mapped or unzipped once; otherwise each stream reads it afresh.
    """

    def open_bytes() -> pa.NativeFile:
        if is_zipped(path):
            return pa.input_stream(path, "gzip")
        return pa.memory_map(str(path)) if whole else pa.OSFile(str(path))

    opener: Opener = partial(pa.BufferReader, open_bytes().read_buffer()) if whole else open_bytes
    fitting = from_bytes(_sample(opener), cp_isolation=ENCODINGS, threshold=0.5)
    if not fitting:
        raise FileError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it in UTF-8.")
    encoding = min((each.encoding for each in fitting), key=ENCODINGS.index)
    return lambda: pa.transcoding_input_stream(opener(), encoding, "utf_8")


def read_text(path: Path) -> str:
    return str(utf8_opener(path)().read(), "utf-8-sig")


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _sample(opener: Opener) -> bytes:
    """The first stretch that is more than ASCII, which may lie far into the file."""
    with opener() as file:
        sample = file.read(SAMPLE_BYTES)
        while sample.isascii() and (later := file.read(SAMPLE_BYTES)):
            sample = later if len(later) == SAMPLE_BYTES else sample + later
        rest = [file.read(2)]
        while not rest[-1].isascii():  # End between two characters.
            rest.append(file.read(2))
    return b"".join([sample, *rest])
