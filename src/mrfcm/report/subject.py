"""Open a file that may hold a model or a flat map."""

from pathlib import Path
from typing import TYPE_CHECKING

from mrfcm.maps.map import Map

if TYPE_CHECKING:
    from mrfcm.model.model import Model


def read_subject(path: Path, sheet: str | None = None) -> "Model | Map":
    """A model file may have any name, so it is known by the format that it states."""
    try:
        content = path.read_bytes()
    except OSError:
        content = b""  # The map reader says what is wrong with the path.
    if content.lstrip().startswith(b"{"):
        from mrfcm.model.storage import FORMAT, load

        if f'"{FORMAT}"'.encode() in content:
            return load(path)
    return Map.read(path, sheet)
