"""The demo's folder: the flights' tables, a model of them, and its report."""

from dataclasses import dataclass
from pathlib import Path

from mrfcm.datasets import write_flights
from mrfcm.errors import FileError, setting
from mrfcm.model.fit import fit
from mrfcm.model.model import Model
from mrfcm.report.page import write_report
from mrfcm.tables.database import Database


@dataclass(frozen=True)
class Demo:
    folder: Path

    @property
    def tables(self) -> Path:
        """A folder of their own, so that no result written beside the model is read as a table."""
        return self.folder / "tables"

    @property
    def model(self) -> Path:
        return self.folder / "model.json"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def lay_out(self) -> Database:
        """Write the tables. The folder may be an earlier demo's, but no other work is replaced."""
        if not (self.tables / "flights.csv").exists():
            for path in filter(Path.exists, (self.model, self.report)):
                elsewhere = setting("folder", option="out")
                raise FileError(f"The demo would replace {path}. Give another {elsewhere}.")
        return Database.open(write_flights(self.tables))

    def fit(self, db: Database) -> Model:
        """Fit with the defaults, evaluate and save."""
        model = fit(db, evaluate=True)
        model.save(self.model)
        return model

    def write_report(self, model: Model, db: Database) -> None:
        # The flights are public, so single rows may be shown. Intervals take many refits, and are
        # left to `mrfcm report`.
        write_report(
            model, self.report, db, rows=True, refit=False, title="Will this flight arrive late?"
        )
