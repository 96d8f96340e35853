"""Enough of how the strongest fine concepts vary together to let a few stand for the model."""

import numpy as np
from msgspec import Struct, field

from mrfcm.arrays import Floats, Ints

# A concept is a near-copy of those chosen when they account for all but this much of its variance.
MIN_NOVELTY = 0.2
MIN_GAIN = 1e-9


class ConceptMoments(Struct, frozen=True, eq=False):
    """Moments over the training entities. They hold no entity's own values."""

    # A row each: the position of its low-level map, and its own there. A product of two states
    # counts as a map of one concept, after the others, whose degree is half of 1 plus the product.
    concepts: Ints
    favour: Floats  # how much a reader would rather have each
    points: Floats  # concept, output: its own in the model
    covariances: Floats  # concept, concept
    score_covariances: Floats = field(name="pulls")  # concept, output
    variance: float  # of the scores, summed
    products: tuple[tuple[float, float], ...] = ()  # each one's mean and standard deviation

    def take(self, chosen: Ints) -> "ConceptMoments":
        return ConceptMoments(
            self.concepts[chosen],
            self.favour[chosen],
            self.points[chosen],
            self.covariances[np.ix_(chosen, chosen)],
            self.score_covariances[chosen],
            self.variance,
            self.products,
        )

    def fitted_points(self) -> Floats:
        """The points with which these concepts alone best reproduce the scores."""
        return np.linalg.solve(self.covariances, self.score_covariances)

    def forward(self, count: int) -> Ints:
        """Choose, one at a time, the concept that best reproduces what is left of the scores.

        None is taken against the sign that it has in the model.
        """
        sizes, score_covariances = np.diag(self.covariances), self.score_covariances.copy()
        left, taken = sizes.copy(), np.zeros((min(count, len(sizes)), len(sizes)))
        chosen: list[int] = []
        for row in taken:
            allowed = (left > MIN_NOVELTY * sizes + MIN_GAIN) & (
                (score_covariances * self.points).sum(1) > 0
            )
            gains = (
                self.favour * (score_covariances**2).sum(axis=1) / np.where(allowed, left, np.inf)
            )
            best = int(gains.argmax())
            if gains[best] <= MIN_GAIN * self.variance:
                break
            chosen.append(best)
            # One more row of the Cholesky factor takes what `best` explains out of all the others.
            length = np.sqrt(left[best])
            row[:] = (self.covariances[best] - taken[:, best] @ taken) / length
            score_covariances -= np.outer(row, score_covariances[best] / length)
            left -= row**2
        return np.array(chosen, np.int64)
