"""A result must not take the place of the data that it came from."""

from pathlib import Path

from mrfcm.errors import FileError


def check_apart(out: Path, source: str, *others: Path | None) -> None:
    """Refuse `out` if it is a folder, one of the inputs, or a table in the source's folder."""
    from mrfcm.cells.read import PARQUET_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES, suffix_of
    from mrfcm.tables.sources.opening import SCHEMA_FILE

    if out.is_dir():
        raise FileError(f"Cannot write {out}: it is a folder. Give a file's name.")
    if not out.exists():
        return
    inputs = {Path(each).expanduser().resolve() for each in (source, *others) if each}
    is_data = out.name == SCHEMA_FILE or (
        suffix_of(out) in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
    )
    if out.resolve() in inputs or (is_data and out.parent.resolve() in inputs and _is_table(out)):
        raise FileError(
            f"{out} is one of the inputs, and would be overwritten. Give another --out."
        )


def _is_table(path: Path) -> bool:
    """Predictions from an earlier run may be replaced."""
    from mrfcm.cells.read import read_tables

    tables = [] if path.suffix == ".toml" else read_tables(path).values()
    return not any("prediction" in table.column_names for table in tables)
