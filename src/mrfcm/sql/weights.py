"""A wide low-level map's terms, concepts and weights, as tables of constants.

Most measures of most entities are at their baselines. So the steps hold only how far each term and
each concept lies from its degree there, and the rest of a state is one constant.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.levels.term_map import TermMap
from mrfcm.sql.stacks import baselines
from mrfcm.sql.steps import Query, Select, number

DIGITS = 10  # of a weight, since weights are most of the text


def shortened(values: Floats) -> list[float]:
    return [float(f"{value:.{DIGITS}g}") for value in values.tolist()]


@dataclass
class Changes:
    """`measures` is a step with `entity`, `measure_id` and `measure_value`."""

    query: Query
    low: TermMap
    measures: str

    @cached_property
    def _terms_at_baseline(self) -> Floats:
        return self.low.terms.values(baselines(self.low.families)[:, None])[:, 0].astype(float)

    @cached_property
    def at_baseline(self) -> Floats:
        """Each concept's degree there, less its mean."""
        found: Floats = np.append(self._terms_at_baseline, 1)[self.low.concepts].prod(axis=1)
        return found - self.low.means

    @cached_property
    def weights(self) -> list[str]:
        return [f"weight_{at + 1}" for at in range(self.low.state_count)]

    @cached_property
    def step(self) -> str:
        """`entity`, `concept_id`, `concept_change` and the `weights`."""
        query, low = self.query, self.low
        weights = [(at, *shortened(each)) for at, each in enumerate(low.weights * low.gains)]
        constants = query.constants(" ".join(["concept_id", *self.weights]), weights)
        step = query.add(low.name, "weights", constants, "The weights of the fine concepts")
        return query.add(
            low.name,
            "changes",
            f"SELECT entity, concept_change, w.* FROM {self._concepts()} AS c "
            f"JOIN {step} AS w ON w.concept_id = c.concept_id",
        )

    def _concepts(self) -> str:
        """A product (a + x)(b + y) changes by xb + ya + xy, which needs no join of the two."""
        query, low = self.query, self.low
        bases = np.append(self._terms_at_baseline, 1).tolist()
        table = [
            (term, at, side, bases[pair[1 - side]])
            for at, pair in enumerate(low.concepts.tolist())
            for side, term in enumerate(pair)
            if term != NO_TERM
        ]
        constants = query.constants("term_id concept_id is_second other_base", table)
        uses = query.add(low.name, "uses", constants, "The one or two terms of each fine concept")
        source = f"{self._degrees()} AS d JOIN {uses} AS u ON u.term_id = d.term_id"
        change = "term_change"
        if len(table) > len(low.concepts):
            source += " GROUP BY entity, concept_id"
            change = (
                "SUM(term_change * other_base) "
                "+ SUM(term_change * (1 - is_second)) * SUM(term_change * is_second)"
            )
        text = f"SELECT entity, concept_id, {change} AS concept_change FROM {source}"
        return query.add(low.name, "concepts", text)

    def _degrees(self) -> str:
        query, terms = self.query, self.low.terms
        columns = terms.measures, terms.zeros, terms.ones, terms.if_missing, self._terms_at_baseline
        table = list(zip(range(len(terms)), *(each.tolist() for each in columns), strict=True))
        constants = query.constants("term_id measure_id at_zero at_one if_missing base", table)
        step = query.add(self.low.name, "terms", constants, "The fuzzy terms")
        change = (
            "CASE WHEN measure_value IS NULL THEN if_missing WHEN at_zero = at_one THEN 1 - "
            "if_missing ELSE LEAST(GREATEST((measure_value - at_zero) / (at_one - at_zero), 0), 1) "
            "END - base"
        )
        return query.add(
            self.low.name,
            "degrees",
            f"SELECT * FROM (SELECT entity, term_id, {change} AS term_change FROM {self.measures} "
            f"AS m JOIN {step} AS t ON t.measure_id = m.measure_id) AS t "
            "WHERE ABS(term_change) > 0",
        )

    def states(self, entities: str) -> tuple[Select, list[str]]:
        """A SELECT with a row for each entity, and its states within that."""
        sums = ", ".join(f"SUM(concept_change * {name}) AS {name}" for name in self.weights)
        step = f"SELECT entity, {sums} FROM {self.step} GROUP BY entity"
        select = Select(f"{entities} AS e", ["e.entity"])
        alias = select.join(
            self.query.add(self.low.name, "sums", step), lambda t: f"{t}.entity = e.entity"
        )
        starts = self.at_baseline @ self.low.weights * self.low.gains
        return select, [
            f"CAST({number(start)} + COALESCE({alias}.{name}, 0) AS DOUBLE)"
            for start, name in zip(starts, self.weights, strict=True)
        ]
