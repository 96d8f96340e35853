"""The tables that an explanation reads: as they are, or as of a date."""

from dataclasses import dataclass
from typing import Any

from mrfcm.model.as_of import AsOf, open_as_of, with_cutoff
from mrfcm.model.model import Model
from mrfcm.tables.database import Database
from mrfcm.tables.entities import parts_of_key, show_key


@dataclass(frozen=True, eq=False)
class Dated:
    model: Model
    db: Database
    as_of: AsOf | None

    @classmethod
    def of(cls, model: Model, source: Any, at: object) -> "Dated":
        if at is None:
            return cls(model, model.open(source), None)
        return cls(model, open_as_of(model, source, at), AsOf.of(model.schema, at))

    def key(self, key: object) -> object:
        """A table of cut-offs is keyed by subject and date, and the date need not be said twice."""
        if key is None or self.as_of is None or (subject := self.as_of.subject) is None:
            return key
        name = self.as_of.table
        date = show_key(self.db.frames[name][self.db.schema.tables[name].key[-1]][:1].to_pylist())
        key = key.removesuffix(f",{date}") if isinstance(key, str) else key
        parts = parts_of_key(key, len(subject.columns))
        return (*parts, date) if len(parts) == len(subject.columns) else key

    def again(self, changed: Database) -> Database:
        """Edited tables, as of the same date. A table of cut-offs carries it by itself."""
        if self.as_of is None or self.as_of.subject is not None:
            return changed
        return with_cutoff(self.model.dimensions, self.as_of.moment, changed)
