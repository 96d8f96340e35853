"""The words for moving along foreign keys. They hold names only, so a model can store them."""

from typing import Literal

from msgspec import Struct


class Step(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One move along a foreign key: down to the children, or up to the parent."""

    child: str
    key: tuple[str, ...]
    parent: str
    down: bool = False
    # The child's second key to the same parent, when its rows are followed from either end.
    # After such a step, `key` leads to the near end and `twin` to the far end.
    twin: tuple[str, ...] = ()

    @property
    def table(self) -> str:
        """The table that the step arrives at."""
        return self.child if self.down else self.parent

    @property
    def key_name(self) -> str:
        return "/".join(", ".join(key) for key in (self.key, self.twin) if key)

    def undoes(self, previous: "Step") -> bool:
        """Whether this goes straight back along the link that `previous` came by."""
        same_link = self.child == previous.child and previous.key in (self.key, self.twin)
        return same_link and self.down != previous.down


Steps = tuple[Step, ...]
DatePart = Literal["", "days", "age", "lag", "month", "weekday", "hour"]
TimeResolution = Literal["", "D", "M", "Y"]  # none, day, month or year, as NumPy spells them


def depth_of(steps: Steps) -> int:
    """How remote a path is. A step down counts 1, and 1 more for each turn made so far.

    A path turns into others' rows after the second and later steps up in a row, after any step up
    from a bag, and when it goes back down into the table that it came up from.
    """
    depth = ups = turns = 0
    for i, step in enumerate(steps):
        if step.down:
            turns += ups - (depth == 0) + (step.child == steps[i - 1].child) if ups else 0
            depth += 1 + turns
        ups = 0 if step.down else ups + 1
    return depth


class Field(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A value that each row of a bag has: a column of the row, or of a row that it points to."""

    column: str = ""
    via: Steps = ()
    # What is taken from a date: days since 1970, days before the cut-off, days after the row's
    # date `since`, or a calendar part.
    part: DatePart = ""
    since: str = ""
    # Instead of a column, the number of rows that this step reaches.
    counted: Step | None = None


class Dimension(Struct, frozen=True, omit_defaults=True):
    """A path from the target table. Without steps, it is the entity's own row."""

    name: str
    route: str
    table: str
    steps: Steps
    single: bool  # whether its bags are of one row at most, as with a parent
    # The coarsest unit in which the path's rows are dated. Such a row counts once its unit is over.
    grain: TimeResolution = ""

    @property
    def climb(self) -> Steps:
        """The steps up that come before the first step down. They end at the anchor."""
        downs = [i for i, step in enumerate(self.steps) if step.down]
        return self.steps[: downs[0]] if downs else self.steps

    @property
    def descent(self) -> Steps:
        return self.steps[len(self.climb) :]

    def table_at(self, via: Steps) -> str:
        """The table that `via` leads to from this dimension's rows."""
        return via[-1].table if via else self.table
