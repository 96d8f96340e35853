"""The rows of the table, each with its ratio set against a target."""

from dataclasses import dataclass

from benchmarks.speed.cost import Cost, rounded

COLUMNS = ("work", "data", "mrfcm", "held-out score", "against", "result", "target", "met")
HEADER = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"


@dataclass(frozen=True)
class Outcome:
    result: str = ""
    target: str = ""
    is_met: bool | None = None  # None where there is no target, or no telling


@dataclass(frozen=True)
class Row:
    work: str
    data: str
    ours: Cost | None
    against: str = ""
    outcome: Outcome = Outcome()

    def __str__(self) -> str:
        met = {True: "yes", False: "**no**", None: ""}[self.outcome.is_met]
        ours = (str(self.ours), self.ours.score) if self.ours else ("", "")
        cells = self.work, self.data, *ours, self.against, self.outcome.result, self.outcome.target
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in (*cells, met)) + " |"


def named(name: str, cost: Cost) -> str:
    return f"{name}: {cost}" + f", {cost.score}" * bool(cost.score)


def at_least(
    ratio: float | None, target: float, unit: str = "times as fast", is_bound: bool = False
) -> Outcome:
    """With `is_bound`, the true ratio is larger, so a low one does not show a miss."""
    goal = f"at least {rounded(target)}"
    if ratio is None:
        return Outcome(target=goal)
    is_met = None if is_bound and ratio < target else ratio >= target
    return Outcome(f"{'more than ' * is_bound}{rounded(ratio)} {unit}", goal, is_met)


def at_most(ratio: float | None, target: float, unit: str = "times as long") -> Outcome:
    goal = f"at most {rounded(target)}"
    if ratio is None:
        return Outcome(target=goal)
    return Outcome(f"{rounded(ratio)} {unit}", goal, ratio <= target)


def both(first: Outcome, second: Outcome) -> Outcome:
    verdicts = first.is_met, second.is_met
    return Outcome(
        "; ".join(filter(None, (first.result, second.result))),
        "; ".join(dict.fromkeys((first.target, second.target))),
        False if False in verdicts else None if None in verdicts else True,
    )
