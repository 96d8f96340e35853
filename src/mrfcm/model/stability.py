"""How sure a model's weights are: bootstrap intervals and the stability of signs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike

from mrfcm.errors import DataError, check_between, check_count
from mrfcm.levels.examples import Examples
from mrfcm.parallel import thread_count
from mrfcm.progress import progress

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.model.model import Model

ROUNDS = 40
MIN_ROUNDS = 2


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

    def table(self) -> "pd.DataFrame":
        """A row for each edge and then each concept."""
        import pandas as pd

        rows = [
            (kind, *structs.astuple(each), each.stable)
            for kind, intervals in (("edge", self.edges), ("concept", self.concepts))
            for each in intervals
        ]
        return pd.DataFrame(rows, columns=["kind", *Interval.__struct_fields__, "stable"])


def bootstrap(
    model: "Model",
    db: Any,
    rounds: int = ROUNDS,
    *,
    level: float = 0.9,
    seed: int | None = None,
    group: str | None = None,
    weights: ArrayLike | None = None,
    jobs: int | None = None,
) -> "Model":
    """Refit on entities drawn with replacement, and give the model with its `stability`.

    `db` and `weights` are those that it was fitted with. Entities that share a value of the column
    `group` are drawn together; by default, so are dated entities that share their finest parent.
    Refits run on threads, unless `joblib.parallel_config` names another backend.
    """
    from joblib import Parallel, delayed

    from mrfcm.model.refits import Refitter

    check_count("rounds", rounds, MIN_ROUNDS)
    check_between("level", level, 0.5, 1)
    db = model.open(db)
    examples = Examples.of(db, weights, model.event)
    examples.check()
    if examples.classes != model.classes:
        raise DataError("These tables have other classes than the model. Give its training tables.")
    refitter = Refitter.of(model, db, examples, group)
    seeds = np.random.default_rng(model.seed if seed is None else seed).integers(2**31, size=rounds)
    run = Parallel(jobs or thread_count(), prefer="threads", return_as="generator")
    refits = []
    with progress("Refitting", rounds) as report:
        for done, refit in enumerate(run(map(delayed(refitter.refit), seeds.tolist())), 1):
            refits += [refit] if refit else []
            report(done)
    if len(refits) < MIN_ROUNDS:
        raise DataError(f"{len(examples)} labelled entities are too few to draw again from.")
    leading = refitter.concept_weights(refitter.leading.points) if refitter.leading else {}
    edges = _intervals(model.map.edges, [each for each, _ in refits], level)
    concepts = _intervals(leading, [each for _, each in refits], level)
    return replace(model, stability=Stability(len(refits), float(level), edges, concepts))


def _intervals(
    fitted: Mapping[tuple[str, str], float],
    refits: Sequence[Mapping[tuple[str, str], float]],
    level: float,
) -> tuple[Interval, ...]:
    """Percentile intervals. A refit that lacks an edge gives it a weight of zero."""
    weights = np.array(list(fitted.values()))
    found = np.array([[refit.get(edge, 0.0) for edge in fitted] for refit in refits])
    lows, highs = np.quantile(found, [(1 - level) / 2, (1 + level) / 2], axis=0)
    figures = np.column_stack([weights, lows, highs, (found * weights > 0).mean(axis=0)]).tolist()
    return tuple(Interval(*edge, *row) for edge, row in zip(fitted, figures, strict=True))
