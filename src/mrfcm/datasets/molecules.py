"""Mutagenesis, the paper's data: 188 molecules, their atoms and the bonds between them.

The measurements are by Debnath et al. (1991), and the relational form is by Srinivasan et al.
(1994). The file is from the CTUAvastLab/datasets repository, under CC0.
"""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from mrfcm.errors import FileError, UnknownNameError, setting
from mrfcm.progress import notes
from mrfcm.tables.database import Database

URL = (
    "https://raw.githubusercontent.com/CTUAvastLab/datasets/"
    "72ae7ef0dd825a811cded882258cf03db4aa3d5f/mutagenesis/data.json"
)
SHA256 = "a84bf8526411d4db31cbaf04e346ee4672fcac342ca7c37e82ae54d3628a7aeb"
CACHE_VARIABLE = "MRFCM_CACHE"
TIMEOUT_SECONDS = 10

# The molecule's own columns in each background of the paper's Table 2.
BACKGROUNDS = {"BK0": (), "BK1": ("ind1", "inda"), "BK2": ("ind1", "inda", "logp", "lumo")}
TYPES = ("atype", "btype")


class _Bond(msgspec.Struct):
    """A bond from one end, with the atom at its other end."""

    bond_type: int
    atom_type: int
    charge: float


class _Atom(msgspec.Struct):
    atom_type: int
    charge: float
    bonds: list[_Bond]


class _Molecule(msgspec.Struct):
    ind1: float
    inda: float
    logp: float
    lumo: float
    mutagenic: Literal[0, 1]
    atoms: Annotated[list[_Atom], msgspec.Meta(min_length=1)]


_Molecules = Annotated[list[_Molecule], msgspec.Meta(min_length=1)]


def mutagenesis(
    background: str = "BK2",
    path: str | os.PathLike[str] | None = None,
    *,
    types_as_numbers: bool = False,
) -> Database:
    """The paper's three dimensions as tables: Mole, Atom and Atom_1 (a bond with its far atom).

    Without `path`, the file is downloaded once. Atom and bond types are categories, unless
    `types_as_numbers` makes each one fine concept, as it is in the paper's figures.
    """
    if background not in BACKGROUNDS:
        raise UnknownNameError.among("background", background, BACKGROUNDS)
    molecules = _read(download() if path is None else Path(path))
    atoms = [atom for molecule in molecules for atom in molecule.atoms]
    bonds = [bond for atom in atoms for bond in atom.bonds]
    own = BACKGROUNDS[background]
    tables = {
        "Mole": {
            "molecule_id": np.arange(len(molecules)) + 1,
            **{name: [getattr(each, name) for each in molecules] for name in own},
            "mutagenic": ["yes" if each.mutagenic else "no" for each in molecules],
        },
        "Atom": {
            "atom_id": np.arange(len(atoms)) + 1,
            "molecule_id": [n for n, each in enumerate(molecules, 1) for _ in each.atoms],
            "atype": [each.atom_type for each in atoms],
            "charge": [each.charge for each in atoms],
        },
        "Atom_1": {
            "atom_id": [n for n, each in enumerate(atoms, 1) for _ in each.bonds],
            "btype": [each.bond_type for each in bonds],
            "atype": [each.atom_type for each in bonds],
            "charge": [each.charge for each in bonds],
        },
    }
    return Database.open(tables, _schema(own, () if types_as_numbers else TYPES))


def download() -> Path:
    """Give the cached file, after fetching it if it is absent or its hash is wrong."""
    import pooch

    folder = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("mrfcm")).expanduser()
    fetch = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    way_out = f"Save that file by other means and give {setting('path', 'FILE', option='data')}."

    def announced(url: str, file: str, store: object) -> None:
        notes.info("Downloading Mutagenesis to %s.", folder)
        fetch(url, file, store)

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(URL, SHA256, "mutagenesis.json", folder, downloader=announced))
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise FileError(f"Cannot download {URL} to {folder} ({cause}). {way_out}") from error
    except ValueError as error:
        raise FileError(f"What came from {URL} has the wrong hash. {way_out}") from error


def _read(path: Path) -> list[_Molecule]:
    try:
        molecules: list[_Molecule] = msgspec.convert(
            json.loads(path.read_bytes()), _Molecules, strict=False
        )
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FileError(
            f"{path} is not the Mutagenesis file ({error}). Get it from {URL}"
        ) from error
    return molecules


def _schema(own: tuple[str, ...], categories: tuple[str, ...]) -> dict[str, Any]:
    def table(key: str | list[str], inputs: tuple[str, ...], *parents: str) -> dict[str, Any]:
        keys = [{"from": parent.partition(".")[2], "to": parent} for parent in parents]
        return {
            "primary_key": key,
            "foreign_keys": keys,
            "time": False,
            "numeric": [name for name in inputs if name not in categories],
            "categorical": [name for name in inputs if name in categories],
        }

    return {
        "target": "Mole.mutagenic",
        "task": "binary",
        "tables": {
            "Mole": table("molecule_id", own),
            "Atom": table("atom_id", ("atype", "charge"), "Mole.molecule_id"),
            "Atom_1": table([], ("atype", "btype", "charge"), "Atom.atom_id"),
        },
    }
