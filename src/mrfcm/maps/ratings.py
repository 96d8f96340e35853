"""Experts' linguistic ratings of edges."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import log2
from typing import TYPE_CHECKING

from mrfcm.errors import UnknownNameError
from mrfcm.maps.files.read import read_ratings
from mrfcm.maps.fuzzy import TERMS, Fuzzy, Shape, Votes, ballots, concepts_in
from mrfcm.maps.groups import Credibility
from mrfcm.maps.map import Map

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Ratings:
    """Experts' ratings of edges in words, such as "+H" for a high positive influence.

    `votes` is {expert: {(source, target): term}}. An edge left out, or None, is no vote. `terms`
    gives each term's membership function: the corners of a triangle or a trapezoid, or the mean and
    deviation of a bell. The default is eleven triangles from "-VH" through "NA" to "+VH".

    >>> ratings = Ratings({"Ann": {("rain", "crops"): "+H"}, "Bo": {("rain", "crops"): "+M"}})
    >>> ratings.to_map().edges
    {('rain', 'crops'): 0.625}
    """

    votes: Votes
    terms: Mapping[str, Shape] | None = None

    def __post_init__(self) -> None:
        terms = self.terms or TERMS
        for expert, own in self.votes.items():
            for term in set(own.values()) - {None, *terms}:
                raise UnknownNameError.among("term", term, terms, f"the scale (used by {expert!r})")
        ballots(self.votes)  # refuses ratings without a vote

    @staticmethod
    def read(path: str | os.PathLike[str], terms: Mapping[str, Shape] | None = None) -> "Ratings":
        """Open a workbook with a sheet an expert, or one table with an `expert` column."""
        return Ratings(read_ratings(path, terms or TERMS), terms)

    @property
    def concepts(self) -> list[str]:
        """The concepts that the edges join, in the order that they first appear."""
        return concepts_in(self.votes)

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

        `implication` is "mamdani" or "larsen". `aggregation` is "max", "algebraic", "einstein" or
        "hamacher". `defuzzification` is "centroid", "bisector", "mom", "som" or "lom", on a grid
        whose step is `resolution`. `credibility` weighs the experts; one who is not named has 1.
        The map's spread holds the weight that each expert's vote would give alone.
        """
        fuzzy = Fuzzy(self.terms or TERMS, implication, aggregation, defuzzification, resolution)
        return fuzzy.group_map(self.votes, credibility)

    def maps(self) -> dict[str, Map]:
        """Each expert's own map, in which a term stands for its centroid."""
        return Fuzzy(self.terms or TERMS).own_maps(self.votes)

    def agreement(self) -> "pd.DataFrame":
        """A row a rated edge: its votes, the commonest term and its share, and their entropy.

        The entropy is in bits, over the votes cast: 0 when they are all for one term.
        """
        import pandas as pd

        rows = []
        for pair, ballot in ballots(self.votes).items():
            counts, total = Counter(ballot.values()), len(ballot)
            term, count = counts.most_common(1)[0]
            entropy = sum(each / total * log2(total / each) for each in counts.values())
            rows.append((*pair, total, term, count / total, entropy))
        return pd.DataFrame(rows, columns=["source", "target", "votes", "term", "share", "entropy"])
