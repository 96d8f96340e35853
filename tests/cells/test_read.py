import gzip

import pytest
from xlsxwriter import Workbook

from mrfcm.cells import csv
from mrfcm.cells.read import read_grids, read_tables
from mrfcm.errors import FileError

CLEAN = "id,city,total\n1,Zoë's café,10.5\n2,Málaga,20\n3,,30\n"
CELLS = {
    "id": ["1", "2", "3"],
    "city": ["Zoë's café", "Málaga", None],
    "total": ["10.5", "20", "30"],
}
HEADER, BODY = CLEAN.split("\n", 1)


def read(folder, content, name="t.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (table,) = read_tables(folder / name).values()
    return table.to_pydict()


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "export details": "# Exported: today\nRun by,Ann\n" + CLEAN,
    "group names": "Who,,Money\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": f"{HEADER}\n,,EUR\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-\n{BODY}",
    "blank rows": CLEAN.replace("\n2", "\n\n   \n,,\n2") + "\n\n",
    "spare separator": CLEAN.replace("\n", ",\n"),
    "spare separator in rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "spaces in header": CLEAN.replace(HEADER, " id , city ,total "),
    "space before quote": CLEAN.replace(",Málaga", ', "Málaga"'),
    "joined files": CLEAN.replace("\n3,", f"\n{HEADER}\n3,"),
    "totals": CLEAN + "Total,,60.5\n",
    "remark": CLEAN + "\nSource: the sales office\n",
    "fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, kind):
    assert read(tmp_path, SAVED[kind]) == CELLS


def test_gzip_and_odd_file_names(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "a[1] k=1.CSV.gz") == CELLS


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("a,b\n#1,F\n007,T\n", {"a": ["#1", "007"], "b": ["F", "T"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a\nx\ny\n", {"a": ["x", "y"]}),
        (",a,b\n0,x,y\n", {"unnamed 1": ["0"], "a": ["x"], "b": ["y"]}),
        ("x\n1,5\n2\n3,5\n", {"x": ["1,5", "2", "3,5"]}),
        ("a,,\nx,5,2\n", {"a": ["x"], "unnamed 2": ["5"], "unnamed 3": ["2"]}),
        ("0,1\nx,5\n", {"0": ["x"], "1": ["5"]}),
        ("who,2019,2020\nx,5,6\n", {"who": ["x"], "2019": ["5"], "2020": ["6"]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": ["1,5", "3,5"], "b": ["2,5", "4,5"]}),
        ('a,b\n"x\ny, z",5" nail\n', {"a": ["x\ny, z"], "b": ['5" nail']}),
        ("a,b\nBP,1\nEni,2\nTotal,9\n", {"a": ["BP", "Eni", "Total"], "b": ["1", "2", "9"]}),
        ("a,b,c\nx,low,low\ny,1,2\n", {"a": ["x", "y"], "b": ["low", "1"], "c": ["low", "2"]}),
    ],
)
def test_rows_that_only_look_like_layout_are_kept(tmp_path, content, cells):
    assert read(tmp_path, content) == cells


@pytest.mark.parametrize("block_bytes", [64, csv.BLOCK_BYTES])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("4,x\n", "line 205 has 2 cells, but the header has 3"),
        ("4,x,1,2\n", "line 205 has 4 cells"),
        ('4,x,"5\n', "line 205 opens a quote"),
    ],
)
def test_a_broken_row_is_refused_by_its_line(tmp_path, monkeypatch, block_bytes, row, cause):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block_bytes)
    with pytest.raises(FileError, match=cause):
        read(tmp_path, CLEAN + "9,x,1\n" * 200 + row + "5,y,2\n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,a\n1,2\n", "2 columns named 'a'"),
        ("t.csv", "a,b\nx,y,1\n", "line 2 has 3 cells"),
        ("t.csv", BODY, "Add a row of column names"),
        ("t.csv", bytes(range(256)) * 9, "is not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "Cannot read"),
        ("t.xlsx", b"PK\x03\x04 cut short", "as a workbook"),
        ("t.parquet", b"PAR1", "Cannot read"),
    ],
)
def test_a_damaged_file_gets_one_clear_line(tmp_path, name, content, cause):
    with pytest.raises(FileError, match=cause) as error:
        read(tmp_path, content, name)
    assert "\n" not in str(error.value)


def test_a_grid_keeps_blank_rows_and_knows_its_lines(tmp_path):
    (tmp_path / "m.csv").write_text(',"a\nb",1\n\nx, 2\n')
    grid = read_grids(tmp_path / "m.csv")["m"]
    assert grid.rows == [["", "a\nb", "1"], ["", "", ""], ["x", "2", ""]]
    assert grid.address(2, 1) == "m.csv, line 4, column 2"


def test_a_sheet_keeps_its_addresses_and_hidden_sheets_are_not_read(tmp_path):
    with Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet("Ann")
        sheet.write_row("B3", ["id", "x"])
        sheet.write_row("B4", [7, 0.1])
        hidden = book.add_worksheet("Lists")
        hidden.write("A1", "x")
        hidden.hide()
    grids = read_grids(tmp_path / "b.xlsx")
    assert list(grids) == ["Ann"]
    assert (grids["Ann"].rows[3][1], grids["Ann"].address(3, 1)[-7:]) == ("7", "cell B4")
    assert read_tables(tmp_path / "b.xlsx")["Ann"].to_pydict() == {"id": ["7"], "x": ["0.1"]}


def test_a_cell_merged_down_a_column_holds_for_each_row(tmp_path):
    with Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet("t")
        sheet.merge_range("A1:B1", "Orders")
        sheet.write_row("A2", ["customer", "total"])
        sheet.merge_range("A3:A4", "Ann")
        sheet.write_column("B3", [1, 2])
    table = read_tables(tmp_path / "b.xlsx")["t"]
    assert table.to_pydict() == {"customer": ["Ann", "Ann"], "total": ["1", "2"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("cell", ["£", "½", "€5", "Ångström", "São Paulo"])
def test_a_short_file_keeps_its_signs_and_accents(tmp_path, encoding, cell):
    assert read(tmp_path, f"a,b\nx,{cell}\n".encode(encoding)) == {"a": ["x"], "b": [cell]}
