"""What is timed through Python. Each function gets ready, and gives the work for the clock."""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import mrfcm
from benchmarks.speed.sample import Sample
from mrfcm.tables.overview import summarise_columns, summarise_links

Work = Callable[[], object]

ENTITIES_TIMED = 21
FOLDS = 10


def fit(sample: Sample, _: Path) -> Work:
    return lambda: mrfcm.fit(sample.open())


def holdout(sample: Sample, model_file: Path) -> Work:
    """A fit that does not see the labels of the test entities."""
    return fit(sample.for_training(), model_file)


def encode_keys(sample: Sample, _: Path) -> Work:
    """What a peer needs first: pandas turns each foreign key into row numbers."""

    def encode() -> None:
        indexes: dict[str, pd.Index] = {}
        for name, table in sample.schema["tables"].items():
            for key in table["foreign_keys"]:
                parent, column = key["to"].split(".", 1)
                index = indexes.setdefault(key["to"], pd.Index(sample.frames[parent][column]))
                index.get_indexer(sample.frames[name][key["from"]])

    return encode


def evaluate(sample: Sample, _: Path) -> Work:
    return lambda: mrfcm.evaluate(sample.open(), folds=FOLDS)


def predict(sample: Sample, model_file: Path) -> Work:
    model = mrfcm.load(model_file)
    return lambda: model.predict(sample.frames)


def predict_one(sample: Sample, model_file: Path) -> Work:
    """Of Mutagenesis: each time another molecule, in frames that hold only its own rows."""
    model = mrfcm.load(model_file)
    molecule, atom, bond = (sample.frames[name] for name in ("molecule", "atom", "bond"))
    requests = []
    for row, key in enumerate(molecule["molecule_id"][:ENTITIES_TIMED]):
        atoms = atom[atom["molecule_id"] == key]
        bonds = bond[bond["atom1_id"].isin(atoms["atom_id"])]
        requests.append({"molecule": molecule[row : row + 1], "atom": atoms, "bond": bonds})
    coming = itertools.cycle(requests)
    return lambda: model.predict(next(coming))


def explain(sample: Sample, model_file: Path) -> Work:
    model = mrfcm.load(model_file)
    return lambda: model.explain(sample.frames, 1).contributions


def explain_all(sample: Sample, model_file: Path) -> Work:
    model = mrfcm.load(model_file)
    return lambda: model.explain_all(sample.frames)


def what_if(sample: Sample, model_file: Path) -> Work:
    model = mrfcm.load(model_file)
    return lambda: model.what_if(sample.frames, 1, {"event.amount": {"times": 2}})


def report(sample: Sample, model_file: Path) -> Work:
    model = mrfcm.load(model_file)

    def write() -> None:
        with tempfile.TemporaryDirectory() as folder:
            model.report(Path(folder, "report.html"), sample.frames)

    return write


def label(sample: Sample, _: Path) -> Work:
    return lambda: mrfcm.label(sample.open(), "customer", "event", none_within="30d").checked()


def inspect(sample: Sample, _: Path) -> Work:
    """With no schema, so that keys and roles are inferred."""

    def summarise() -> object:
        db = mrfcm.Database.open(sample.frames, target=sample.schema["target"]).checked()
        return [list(summarise_columns(db, name)) for name in db.tables], list(summarise_links(db))

    return summarise


CALLS: dict[str, Callable[[Sample, Path], Work]] = {
    each.__name__: each
    for each in (
        *(fit, holdout, encode_keys, evaluate, predict, predict_one),
        *(explain, explain_all, what_if, report, label, inspect),
    )
}
