"""Many scenarios in a file: a row a scenario and a column a clamped concept."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mrfcm.arrays import Floats
from mrfcm.cells.read import read_tables
from mrfcm.cells.text import spell
from mrfcm.errors import FileError, SettingError, UnknownNameError
from mrfcm.maps.concepts import matching_key
from mrfcm.maps.files.weights import is_number_like, to_values
from mrfcm.maps.map import Map
from mrfcm.maps.scenarios import Scenario
from mrfcm.progress import notes

NAME_HEADINGS = ("scenario", "name", "unnamed")


@dataclass(frozen=True)
class ScenarioTable:
    names: list[str]
    clamp: dict[str, Floats]
    """A value a scenario. An empty cell is NaN, which leaves the concept free."""

    @classmethod
    def read(cls, path: Path, m: Map) -> "ScenarioTable":
        table, *others = read_tables(path).values()
        if others:
            raise FileError(f"{path} has several sheets. Keep the scenarios on one.")
        key = matching_key(table.column_names, m.concepts)
        concepts = {key(name): name for name in m.concepts}
        names, clamp = [str(row + 1) for row in range(len(table))], {}
        for heading, column in zip(table.column_names, table.columns, strict=True):
            cells = [spell(cell) for cell in column.to_pylist()]
            if key(heading) in concepts:
                clamp[concepts[key(heading)]] = to_values(cells, partial(_where, path, heading))
            elif heading.casefold() in NAME_HEADINGS:
                names = [cell or number for cell, number in zip(cells, names, strict=True)]
            elif any(map(is_number_like, cells)):
                raise UnknownNameError.among("concept", heading, m.concepts, "the map")
            else:
                notes.warning(
                    "%s: the column %r is left out: it has no numbers.", path.name, heading
                )
        if not (clamp and names):
            raise FileError(f"{path} needs a row a scenario and a column a clamped concept.")
        return cls(names, clamp)

    def clamps_with(self, others: dict[str, float]) -> dict[str, Floats | float]:
        """The table's clamps, and some that hold in every scenario."""
        for name in self.clamp.keys() & others.keys():
            raise SettingError(f"{name!r} is clamped both in the table and for every scenario.")
        return {**self.clamp, **others}

    def results(self, scenario: Scenario) -> dict[str, Any]:
        """Columns with a row for each scenario and concept, and how that scenario ended."""
        concepts = list(scenario.result.positions.concepts)
        return {
            "scenario": [name for name in self.names for _ in concepts],
            "concept": concepts * len(self.names),
            **scenario.columns(),
            "outcome": [each.value for each in scenario.result.outcome for _ in concepts],
        }


def _where(path: Path, heading: str, row: int) -> str:
    return f"{path.name}, column {heading!r}, scenario {row + 1}"
