"""The default learner's low-level map: from one dimension's fine concepts to its coarse states."""

from functools import cached_property

from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.measures import Family, Measure, list_measures
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms, concept_values, weighted_sums
from mrfcm.dimensions.wording import measure_name, term_name


class TermMap(Struct, frozen=True, eq=False, dict=True, tag="terms"):
    """State s is `gains[s] * sum(weights[c, s] * (concept c - means[c]))`, with weights in [-1, 1].

    There is one state for each of the target's concepts. Arrays over entities have them last.
    """

    dimension: Dimension
    families: tuple[Family, ...]
    terms: Terms
    concepts: Ints  # a row each: one term and NO_TERM, or two terms that must both hold
    weights: Floats
    gains: Floats
    means: Floats  # of each fine concept over the training entities
    spreads: Floats  # likewise, its standard deviation
    # For each measure, the standard deviation of the score that its concepts give. A concept of
    # two measures counts half for each.
    influences: Floats
    # Likewise, their covariance with the whole score over its variance. A model's add up to 1.
    shares: Floats
    quantiles: Floats  # a row for each measure: its training values at 0, 10, ..., 100 %
    missing: Floats  # for each measure, the share of training entities without it

    @cached_property
    def measures(self) -> list[Measure]:
        return list_measures(self.families)

    @property
    def width(self) -> int:
        """How many numbers are held for one entity on the way to its states."""
        return len(self.influences)

    @property
    def concept_width(self) -> int:
        """The same where every fine concept is held at once."""
        return self.width + len(self.terms) + 2 * len(self.concepts)

    def pool(self, bags: Bags) -> Floats:
        """A row for each measure."""
        return Pooler(bags).pool(self.families)

    def concept_values(self, measures: Floats) -> Floats:
        """A row for each fine concept, in [0, 1]."""
        return concept_values(self.terms.values(measures), self.concepts)

    def states(self, bags: Bags) -> Floats:
        """A row for each coarse state."""
        sums = weighted_sums(self.terms, self.concepts, self.weights, self.pool(bags))
        states: Floats = self.gains[:, None] * (sums - (self.means @ self.weights)[:, None])
        return states

    def measure_name(self, measure: int) -> str:
        return measure_name(self.measures[measure], self.dimension)

    def concept_name(self, concept: int) -> str:
        terms = [term for term in self.concepts[concept].tolist() if term != NO_TERM]
        pairs = zip(terms, self.terms.measures[terms].tolist(), strict=True)
        return ", and ".join(
            term_name(self.terms, term, self.measures[m], self.dimension, self.missing[m] > 0)
            for term, m in pairs
        )
