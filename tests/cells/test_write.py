import csv
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from mrfcm.cells.numbers import to_numbers
from mrfcm.cells.read import read_grids, read_tables
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.errors import FileError

TEXTS = ["=1+1", "+x", "-x", "@x", "'=y", "'tis", "-1", "007", 'a,"b";\tc\nd', "日本語", "True"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"])
def test_text_is_read_back_as_written(tmp_path, suffix):
    table = pa.table({"=name": TEXTS, "again": TEXTS})
    write_table(table, tmp_path / f"t{suffix}")
    assert read_tables(tmp_path / f"t{suffix}")["t"].to_pydict() == table.to_pydict()
    assert [row[0] for row in read_grids(tmp_path / f"t{suffix}")["t"].rows] == ["=name", *TEXTS]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_numbers_keep_their_digits(tmp_path, suffix):
    write_table(
        pd.DataFrame({"key": [2**62 + 1, 2], "x": [-0.1234567890123, 1e-300]}),
        tmp_path / f"t{suffix}",
    )
    table = read_tables(tmp_path / f"t{suffix}")["t"]
    assert table["key"].to_pylist() == [str(2**62 + 1), "2"]
    assert to_numbers(table["x"]).tolist() == [-0.1234567890123, 1e-300]


def test_no_cell_becomes_a_formula(tmp_path):
    table = pa.table({"=name": TEXTS})
    write_table(table, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert [cell for (cell,) in csv.reader(file) if cell[0] in "=+-@"] == ["-1"]
    write_table(table, tmp_path / "t.xlsx")
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_sheet_names_are_made_legal_and_distinct(tmp_path):
    write_workbook({name: {"x": [1]} for name in ("a/b", "A:B", "n" * 40)}, tmp_path / "b.xlsx")
    assert list(read_grids(tmp_path / "b.xlsx")) == ["a_b", "A_B 2", "n" * 31]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(FileError, match="at most 32,767 characters"):
        write_table({"x": ["long" * 10_000]}, tmp_path / "t.xlsx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.xlsx", "old")]


def test_a_workbook_keeps_every_digit(tmp_path):
    write_table(pa.table({"x": [0.1 + 0.2, 1 / 3]}), tmp_path / "t.xlsx")
    (table,) = read_tables(tmp_path / "t.xlsx").values()
    assert [float(cell) for cell in table["x"].to_pylist()] == [0.1 + 0.2, 1 / 3]
