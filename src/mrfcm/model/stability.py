"""How sure a model's weights are, as a model stores it."""

from msgspec import Struct


class Interval(Struct, frozen=True):
    """The weight from a concept to another, and how it varied among the refits."""

    source: str
    target: str
    weight: float
    low: float
    high: float
    same_sign: float  # the share of refits in which it had the sign of `weight`

    @property
    def stable(self) -> bool:
        """Whether the whole interval lies on the weight's side of zero."""
        return self.low > 0 if self.weight > 0 else self.high < 0


class Stability(Struct, frozen=True):
    rounds: int
    level: float  # the share of refits that an interval holds
    edges: tuple[Interval, ...]  # of the high-level map, by its concepts' names
    concepts: tuple[Interval, ...]  # from the leading fine concepts to the target, in points
