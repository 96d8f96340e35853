"""Bytes to text, for tables and maps alike."""

import gzip
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from mrfcm.errors import FileError

# Where several fit, the earlier is taken: in a short file, "Â£" looks no worse than "£".
ENCODINGS = ["utf_16", "utf_8", "cp1252", "utf_16_le"]
SAMPLE_BYTES = 1 << 20


def encoding_of(path: Path) -> str:
    """Judge by a sample. Decoding is strict, so a later byte that does not fit is an error."""
    fitting = from_bytes(_sample(path), cp_isolation=ENCODINGS, threshold=0.5)
    if not fitting:
        raise FileError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it in UTF-8.")
    return min((each.encoding for each in fitting), key=ENCODINGS.index)


def open_as_utf8(path: Path, encoding: str, mapped: bool = False) -> pa.NativeFile:
    """Open a file as a stream of UTF-8, which may start with a byte-order mark.

    A `mapped` file is read without a copy, but all that was read counts as the process's memory.
    """
    opener = pa.memory_map if mapped else pa.OSFile
    file = pa.input_stream(path, "gzip") if is_zipped(path) else opener(str(path))
    return pa.transcoding_input_stream(file, encoding, "utf_8")


def read_text(path: Path) -> str:
    with open_as_utf8(path, encoding_of(path)) as file:
        return str(file.read(), "utf-8-sig")


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _sample(path: Path) -> bytes:
    """The first stretch that is more than ASCII, which may lie far into the file."""
    with gzip.open(path) if is_zipped(path) else path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        while sample.isascii() and (later := file.read(SAMPLE_BYTES)):
            sample = later if len(later) == SAMPLE_BYTES else sample + later
        rest = [file.read(2)]
        while not rest[-1].isascii():  # End between two characters.
            rest.append(file.read(2))
    return b"".join([sample, *rest])
