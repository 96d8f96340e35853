import gzip

import pyarrow as pa
import pytest

from mrfcm.cells import csv, decoding
from mrfcm.cells.read import read_tables
from mrfcm.errors import FileError

ROWS = [f'{at};"one\r\ntwo; ""{at}""";{at},5' if at % 7 else f"{at};;" for at in range(900)]
TEXT = "\r\n".join(["Sales report", "", "id;note;price", *ROWS, "900;café crème;1"]) + "\r\n"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 1_000)
    monkeypatch.setattr(csv, "PIECE_BYTES", 2_000)
    monkeypatch.setattr(csv, "PIECE_CELLS", 300)
    monkeypatch.setattr(decoding, "SAMPLE_BYTES", 2_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_pieces_make_the_table_that_is_read_whole(name, encoding, tmp_path, caplog):
    path, data = tmp_path / name, TEXT.encode(encoding)
    path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    found = list(csv.read_pieces(path))
    assert len(found) > 5
    assert caplog.text.count("under a title") == 1
    assert pa.concat_tables(found).to_pydict() == read_tables(path)["t"].to_pydict()


def test_a_bad_row_is_named_by_its_line_in_the_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n" + "1,2\n" * 3000 + "1,2,3\n" + "1,2\n" * 9)
    with pytest.raises(FileError, match="line 3002 has 3 cells"):
        list(csv.read_pieces(path))


@pytest.mark.parametrize(("last", "rows"), [("Total,6000", 3000), ("Total SA,7", 3001)])
def test_a_last_row_is_left_out_only_if_it_adds_up(last, rows, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("firm,sales\n" + "Acme,2\n" * 3000 + last)
    assert sum(map(len, csv.read_pieces(path))) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("odd", ["", "  \n", "\n,\n", "id,name\n"])
@pytest.mark.parametrize("end", ["", "\nSource: the sales office\n"])
@pytest.mark.parametrize("spare", ["", ","])
def test_no_row_is_lost_or_repeated_around_an_irregular_one(tmp_path, encoding, odd, end, spare):
    rows = [f"{at},café {at}{spare * (at == 1500)}\n{odd * (at == 700)}" for at in range(3000)]
    path = tmp_path / "t.csv"
    path.write_text("id,name\n" + "".join(rows) + end, encoding)
    cells = {"id": [*map(str, range(3000))], "name": [f"café {at}" for at in range(3000)]}
    assert pa.concat_tables(csv.read_pieces(path)).to_pydict() == cells
    assert csv.read_table(path).to_pydict() == cells


@pytest.mark.parametrize("after", [3, 3000])
def test_an_open_quote_is_named_by_its_line(tmp_path, monkeypatch, after):
    monkeypatch.setattr(csv, "MAX_LINES_A_ROW", 500)
    path = tmp_path / "t.csv"
    path.write_text("a,b\n" + "1,2\n" * 3000 + '1,"2\n' + "1,2\n" * after)
    with pytest.raises(FileError, match="line 3002 opens a quote"):
        list(csv.read_pieces(path))


def test_a_second_encoding_beyond_the_sample_is_refused(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(("a,b\n" + "1,café\n" * 3000).encode() + "2,café\n".encode("cp1252"))
    with pytest.raises(FileError, match="not all in one encoding"):
        read_tables(path)
