"""A result must not take the place of the data that it came from."""

from collections.abc import Collection
from pathlib import Path

from mrfcm.errors import FileError


def check_apart(out: Path, source: str, *others: Path | None, tables: Collection[str] = ()) -> None:
    """Refuse `out` if it is a folder, one of the inputs, or a table in the source's folder.

    A command without a source knows such a folder by the model's `tables` in it.
    """
    from mrfcm.cells.read import stem_of
    from mrfcm.tables.names import match
    from mrfcm.tables.sources.files import holds_data, table_files
    from mrfcm.tables.sources.open import SCHEMA_FILE, own_schema

    if out.is_dir():
        raise FileError(f"Cannot write {out}: it is a folder. Give a file's name.")
    if not out.exists():
        return
    inputs = {Path(each).expanduser().resolve() for each in (source, *others) if each}
    is_data = out.resolve() in inputs
    if not is_data and (tables or out.parent.resolve() in inputs):
        files = table_files(out.parent)
        if out.parent.resolve() in inputs or any(match(stem_of(f), tables) for f in files):
            is_table = any(map(out.samefile, files)) and holds_data(out, own_schema(out.parent))
            is_data = is_table or out.name == SCHEMA_FILE
    if is_data:
        raise FileError(
            f"{out} is one of the inputs, and would be overwritten. Give another --out."
        )
