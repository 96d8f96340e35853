import gzip

import pyarrow as pa
import pytest

from mrfcm.cells import pieces
from mrfcm.cells.read import read_tables
from mrfcm.errors import FileError

ROWS = [f'{at};"one\r\ntwo; ""{at}""";{at},5' if at % 7 else f"{at};;" for at in range(900)]
TEXT = "\r\n".join(["Sales report", "", "id;note;price", *ROWS, "900;café crème;1"]) + "\r\n"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_CHARACTERS", 2_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_pieces_make_the_table_that_is_read_whole(name, encoding, tmp_path, caplog):
    path, data = tmp_path / name, TEXT.encode(encoding)
    path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    found = list(pieces.read_pieces(path))
    assert len(found) > 5
    assert caplog.text.count("under a title") == 1
    assert pa.concat_tables(found).to_pydict() == read_tables(path)["t"].to_pydict()


def test_a_bad_row_is_named_by_its_line_in_the_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n" + "1,2\n" * 3000 + "1,2,3\n" + "1,2\n" * 9)
    with pytest.raises(FileError, match="line 3002 has 3 cells"):
        list(pieces.read_pieces(path))


@pytest.mark.parametrize(("last", "rows"), [("Total,6000", 3000), ("Total SA,7", 3001)])
def test_a_last_row_is_left_out_only_if_it_adds_up(last, rows, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("firm,sales\n" + "Acme,2\n" * 3000 + last)
    assert sum(map(len, pieces.read_pieces(path))) == rows
