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
    # The parent is no table: it has a row for each category of `key` or, without one, a single row.
    by_value: bool = False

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
DatePart = Literal["", "days", "age", "lag", "month", "weekday", "hour", "date", "outcome"]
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
    # date `since`, a calendar part, or its day as a category. An "outcome" is an earlier target.
    part: DatePart = ""
    since: str = ""
    # Instead of a column, the number of rows that this step reaches.
    counted: Step | None = None
    level: str | None = None  # of an outcome that is a class: 1 for this one, else 0
    over: str = ""  # a column of the same row, by which this one is divided
    # Categories from lowest to highest. The value is then a number: the place among them, from 0.
    order: tuple[str, ...] = ()


class Match(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What a row must share with the entity to be in its bag.

    Dates share a "weekday", a "weekend" or working day, or the "day" itself. Otherwise the two
    columns hold the same "value", or a "key" to the same row.
    """

    kind: Literal["weekday", "weekend", "day", "value", "key"]
    column: str  # of the bag's rows
    own: str = ""  # of the entity; without one, its cut-off


class Dimension(Struct, frozen=True, omit_defaults=True):
    """A path from the target table. Without steps, it is the entity's own row."""

    name: str
    route: str
    table: str
    steps: Steps
    single: bool  # whether its bags are of one row at most, as with a parent
    # The coarsest unit in which the path's rows are dated. Such a row counts once its unit is over.
    grain: TimeResolution = ""
    match: Match | None = None
    is_peer_group: bool = False  # its rows are other entities, read for what became of them
    labels: tuple[tuple[str, str, str], ...] = ()  # a table, its column, and what people call that

    @property
    def climb(self) -> Steps:
        """The steps up that come before the first step down. They end at the anchor."""
        downs = [i for i, step in enumerate(self.steps) if step.down]
        return self.steps[: downs[0]] if downs else self.steps

    @property
    def descent(self) -> Steps:
        return self.steps[len(self.climb) :]

    @property
    def home(self) -> str:
        """The entities' table."""
        if not self.steps:
            return self.table
        return self.steps[0].parent if self.steps[0].down else self.steps[0].child

    def table_at(self, via: Steps) -> str:
        """The table that `via` leads to from this dimension's rows."""
        return via[-1].table if via else self.table
