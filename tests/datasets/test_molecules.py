import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from mrfcm import InputError
from mrfcm.datasets import molecules, mutagenesis

BOND = {"bond_type": 7, "atom_type": 3, "charge": 0.5}
ATOMS = [{"atom_type": 22, "charge": -0.1, "bonds": bonds} for bonds in ([BOND, BOND], [], [BOND])]
OWN = {"ind1": 1, "inda": 0, "logp": 4.2, "lumo": -1.2}
FILE = json.dumps(
    [{**OWN, "mutagenic": 1, "atoms": ATOMS[:1]}, {**OWN, "mutagenic": 0, "atoms": ATOMS[1:]}]
).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve FILE on this machine, in place of the public address."""
    (tmp_path / "data.json").write_bytes(FILE)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(molecules, "URL", f"http://127.0.0.1:{server.server_port}/data.json")
    monkeypatch.setattr(molecules, "SHA256", hashlib.sha256(FILE).hexdigest())
    monkeypatch.setenv("MRFCM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


def test_nested_records_become_linked_tables(server):
    db = mutagenesis("BK1")
    assert {link.child: link.parent_rows.tolist() for link in db.links} == {
        "Atom": [0, 1, 1],
        "Atom_1": [0, 0, 2],
    }
    assert list(db.tables["Mole"].columns) == ["ind1", "inda"]
    assert db.frames["Mole"]["mutagenic"].to_pylist() == ["yes", "no"]


def test_the_file_is_fetched_once_and_again_if_damaged(server):
    molecules.download().write_text("damaged")
    assert molecules.download().read_bytes() == FILE
    stop(server)
    assert molecules.download().read_bytes() == FILE


def test_a_download_with_the_wrong_hash_is_not_kept(server, tmp_path):
    (tmp_path / "data.json").write_text("[]")
    with pytest.raises(InputError, match="wrong hash"):
        molecules.download()
    assert not list((tmp_path / "cache").iterdir())


def test_an_unreachable_server_gives_the_way_out(server, cli):
    stop(server)
    run = cli("reproduce")
    assert run.status == 2
    assert run.err.splitlines()[-1].startswith("error: Cannot download")
    assert "--data FILE" in run.err


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b'[{"ind1": 1}]', b"\xff\x00\x01", FILE[:-9]]
)
def test_another_file_is_refused(content, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(InputError, match="not the Mutagenesis file"):
        mutagenesis(path=tmp_path / "m.json")


def test_the_public_file_has_the_stated_hash_and_the_papers_counts(data):
    path = data / "mutagenesis.json"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == molecules.SHA256
    labels = mutagenesis("BK0", path).frames["Mole"]["mutagenic"].to_pylist()
    assert (len(labels), labels.count("yes")) == (188, 125)
