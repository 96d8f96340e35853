"""Experts' linguistic ratings of edges, the map that they give, and how far the experts agree."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import log2
from typing import TYPE_CHECKING

from mrfcm.errors import DataError, UnknownNameError
from mrfcm.maps.combining import Credibility, credibilities
from mrfcm.maps.edges import Pair
from mrfcm.maps.fuzzy import TERMS, Fuzzy, Shape
from mrfcm.maps.map import Map
from mrfcm.maps.spread import Group, Opinions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Ratings:
    """{expert: {(source, target): term}}. An edge left out, or None, is no vote."""

    votes: Mapping[str, Mapping[Pair, str | None]]
    terms: Mapping[str, Shape] | None = None
    """Each term's membership function. The default is eleven triangles from -VH to +VH."""

    def __post_init__(self) -> None:
        terms = self.terms or TERMS
        for expert, own in self.votes.items():
            for term in set(own.values()) - {None, *terms}:
                raise UnknownNameError.among("term", term, terms, f"the scale (used by {expert!r})")
        if not self._ballots():
            raise DataError("No expert has rated any edge.")

    @staticmethod
    def read(path: str | os.PathLike[str], terms: Mapping[str, Shape] | None = None) -> "Ratings":
        """Open a sheet an expert, or one table with an `expert` column."""
        from mrfcm.maps.files.reading import read_ratings

        return read_ratings(path, terms)

    @property
    def concepts(self) -> list[str]:
        return list(dict.fromkeys(end for own in self.votes.values() for at in own for end in at))

    def to_map(
        self,
        implication: str = Fuzzy.implication,
        aggregation: str = Fuzzy.aggregation,
        defuzzification: str = Fuzzy.defuzzification,
        *,
        resolution: float = Fuzzy.resolution,
        credibility: Credibility = None,
    ) -> Map:
        """Weigh each term by its share of all the experts, and defuzzify.

        The map's spread holds the weight that each expert's vote would give alone.
        """
        fuzzy = Fuzzy(self.terms or TERMS, implication, aggregation, defuzzification, resolution)
        experts, ballots = list(self.votes), self._ballots()
        alone = {term: fuzzy.weight({term: 1.0}) for term in fuzzy.terms}
        opinions = [
            Opinions(*pair, [alone[ballot[name]] if name in ballot else None for name in experts])
            for pair, ballot in ballots.items()
        ]
        group = Group(experts, credibilities(credibility, experts), opinions)
        say, weights = dict(zip(experts, group.credibility, strict=True)), {}
        for pair, ballot in ballots.items():
            shares = dict.fromkeys(fuzzy.terms, 0.0)
            for expert, term in ballot.items():
                shares[term] += say[expert] / sum(group.credibility)
            weights[pair] = fuzzy.weight(shares)
        return Map.from_edges(weights, self.concepts).replace(spread=group)

    def maps(self) -> dict[str, Map]:
        """Each expert's own map, in which a term stands for its centroid."""
        fuzzy = Fuzzy(self.terms or TERMS)
        alone = {None: 0.0} | {term: fuzzy.weight({term: 1.0}) for term in fuzzy.terms}
        return {
            expert: Map.from_edges({pair: alone[term] for pair, term in own.items()}, self.concepts)
            for expert, own in self.votes.items()
        }

    def agreement(self) -> "pd.DataFrame":
        """A row a rated edge: its votes, the commonest term and its share, and their entropy.

        The entropy is in bits, over the votes cast: 0 when they are all for one term.
        """
        import pandas as pd

        rows = []
        for pair, ballot in self._ballots().items():
            counts, total = Counter(ballot.values()), len(ballot)
            term, count = counts.most_common(1)[0]
            entropy = sum(each / total * log2(total / each) for each in counts.values())
            rows.append((*pair, total, term, count / total, entropy))
        return pd.DataFrame(rows, columns=["source", "target", "votes", "term", "share", "entropy"])

    def _ballots(self) -> dict[Pair, dict[str, str]]:
        """For each edge that has any votes, each expert's term."""
        ballots: dict[Pair, dict[str, str]] = {}
        for expert, own in self.votes.items():
            for pair, term in own.items():
                if term is not None:
                    ballots.setdefault(pair, {})[expert] = term
        return ballots
