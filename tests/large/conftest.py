import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import mrfcm
from mrfcm.large import sample
from tests.large import shapes


@dataclass(frozen=True)
class Fitted:
    frames: dict
    schema: dict
    folder: Path
    model: object


def fitted(shape, folder, **settings):
    frames, schema = shape()
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), **settings)
    model.save(folder / "model.json")
    return Fitted(
        frames, schema, shapes.write(folder / "data", frames), mrfcm.load(folder / "model.json")
    )


@pytest.fixture(scope="session")
def flights(tmp_path_factory):
    return fitted(shapes.flights, tmp_path_factory.mktemp("flights"))


@pytest.fixture(scope="session")
def ratings(tmp_path_factory):
    return fitted(lambda: shapes.ratings(300), tmp_path_factory.mktemp("ratings"))


@pytest.fixture(scope="session")
def orders(tmp_path_factory):
    return fitted(lambda: shapes.orders(800), tmp_path_factory.mktemp("orders"), max_measures=4)


@pytest.fixture(autouse=True)
def tiny_samples(monkeypatch):
    monkeypatch.setattr(sample, "MIN_ROOM", 0)


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """The folder for temporary files."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder
