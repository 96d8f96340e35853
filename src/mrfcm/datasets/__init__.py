"""Data to try the library on: real flights, the paper's molecules, generated tables and maps."""

import os
from pathlib import Path

from mrfcm.atomic import replacing
from mrfcm.datasets.molecules import mutagenesis
from mrfcm.datasets.planted import Planted, make_planted
from mrfcm.datasets.workshop import write_workshop
from mrfcm.errors import FileError
from mrfcm.tables.database import Database

__all__ = ["Planted", "flights", "make_planted", "mutagenesis", "write_flights", "write_workshop"]

# Its SOURCE.md says where the flights come from.
FOLDER = Path(__file__).with_name("flight_tables")


def flights() -> Database:
    """Flights from New York in the summer of 2013. The target is whether one arrived late."""
    return Database.open(FOLDER)


def write_flights(folder: str | os.PathLike[str]) -> Path:
    """Copy the tables, their schema and their credit, and give the folder.

    A file of the same name that holds anything else is never replaced.
    """
    copies = {Path(folder, file.name): file.read_bytes() for file in sorted(FOLDER.iterdir())}
    for path, content in copies.items():
        if path.is_file() and path.read_bytes() != content:
            raise FileError(f"{path} differs from the demo's. Remove it, or name another folder.")
    for path, content in copies.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return Path(folder)
