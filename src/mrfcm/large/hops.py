"""A step as a join. One that goes by value has no table at its upper end, so a query stands in."""

from dataclasses import dataclass

from mrfcm.dimensions.steps import Step
from mrfcm.large.engine import equal
from mrfcm.large.keys import Keyed
from mrfcm.tables.schema import Names


@dataclass(frozen=True)
class Hop:
    """A step by one key. Each category is a row whose `r` is the `v` of the rows that have it."""

    keyed: Keyed
    step: Step
    key: Names

    @classmethod
    def all_of(cls, keyed: Keyed, step: Step, previous: Step | None = None) -> list["Hop"]:
        return [cls(keyed, step, key) for key in keys_of_step(step, previous)]

    @property
    def ends(self) -> tuple[list[str], list[str]]:
        """The keys of the rows that it leaves, and of those that it arrives at."""
        if self.step.by_value:
            return (["r"], ["v"]) if self.step.down else (["v"], ["r"])
        return self.keyed.ends(self.keyed.join(self.step.child, self.key), self.step.down)

    def on(self, left: str, arrived: str) -> str:
        near, far = self.ends
        return equal(left, near, arrived, far)

    def leaving(self, rows: str) -> str:
        """What to put after FROM for some rows, so that they have the key that it leaves by."""
        return self._with_values(rows) if is_to_group(self.step) else rows

    @property
    def arrival(self) -> str:
        """What to put after FROM for all the rows that it may arrive at."""
        if not is_to_group(self.step):
            view = self.keyed.view(self.step.table)
            return self._with_values(view) if self.step.by_value else view
        if not self.key:
            return "(SELECT CAST(0 AS BIGINT) AS r)"
        return f"(SELECT DISTINCT v AS r FROM {self._categories} WHERE v IS NOT NULL)"

    @property
    def row_bytes(self) -> int:
        return 0 if is_to_group(self.step) else self.keyed.layouts[self.step.table].row_bytes

    @property
    def _categories(self) -> str:
        return self.keyed.categories(self.step.child, self.key[0])

    def _with_values(self, rows: str) -> str:
        if not self.key:
            return f"(SELECT x.*, CAST(0 AS BIGINT) AS v FROM {rows} AS x)"
        cell = self.keyed.layouts[self.step.child].sql(self.key[0])
        return (
            f"(SELECT x.*, g.v FROM {rows} AS x "
            f"LEFT JOIN {self._categories} AS g ON g.cell IS NOT DISTINCT FROM x.{cell})"
        )


def keys_of_step(step: Step, previous: Step | None) -> list[Names]:
    """A row that is seen from either end has two keys."""
    if step.twin:
        return [step.key, step.twin]
    if previous and previous.twin and not step.down and step.key in (previous.key, previous.twin):
        return [previous.key, previous.twin]
    return [step.key]


def is_to_group(step: Step) -> bool:
    """Whether a step arrives at a category, or at everything, which no table holds."""
    return step.by_value and not step.down


def anchor_rows(keyed: Keyed, table: str, climb: tuple[Step, ...]) -> str:
    """What to put after FROM for the rows that the entities in `table` may climb to."""
    return Hop(keyed, climb[-1], climb[-1].key).arrival if climb else keyed.view(table)
