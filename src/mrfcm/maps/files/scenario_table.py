"""Many scenarios in a file: a row a scenario and a column a clamped concept."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mrfcm.arrays import Floats
from mrfcm.cells.read import read_tables
from mrfcm.cells.text import spell
from mrfcm.cells.values import to_numbers
from mrfcm.errors import FileError, SettingError
from mrfcm.maps.map import Map
from mrfcm.maps.scenarios import Scenario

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
        names, clamp = [str(row + 1) for row in range(len(table))], {}
        for heading, cells in zip(table.column_names, table.columns, strict=True):
            if heading.casefold() in NAME_HEADINGS and heading not in m.concepts:
                names = [spell(cell) for cell in cells.to_pylist()]
            else:
                clamp[heading] = to_numbers(cells, partial(_where, path, heading))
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
