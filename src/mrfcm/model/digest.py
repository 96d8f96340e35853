"""Enough of how the strongest fine concepts vary together to let a few stand for the model."""

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints

# A concept is a near-copy of those chosen when they account for all but this much of its variance.
LEAST_NOVELTY = 0.2
LEAST_GAIN = 1e-9


class Digest(Struct, frozen=True, eq=False):
    """Moments over the training entities. They hold no entity's own values."""

    concepts: Ints  # a row each: the position of its low-level map, and its own there
    favour: Floats  # how much a reader would rather have each
    points: Floats  # concept, output: its own in the model
    covariances: Floats  # concept, concept
    pulls: Floats  # concept, output: its covariance with each score
    variance: float  # of the scores, summed

    def take(self, chosen: Ints) -> "Digest":
        return Digest(
            self.concepts[chosen],
            self.favour[chosen],
            self.points[chosen],
            self.covariances[np.ix_(chosen, chosen)],
            self.pulls[chosen],
            self.variance,
        )

    def fitted_points(self) -> Floats:
        """The points with which these concepts alone best reproduce the scores."""
        return np.linalg.solve(self.covariances, self.pulls)

    def forward(self, count: int) -> Ints:
        """Choose, one at a time, the concept that best reproduces what is left of the scores.

        None is taken against the sign that it has in the model.
        """
        sizes, pulls = np.diag(self.covariances), self.pulls.copy()
        left, taken = sizes.copy(), np.zeros((min(count, len(sizes)), len(sizes)))
        chosen: list[int] = []
        for row in taken:
            allowed = (left > LEAST_NOVELTY * sizes + LEAST_GAIN) & (
                (pulls * self.points).sum(1) > 0
            )
            gains = self.favour * (pulls**2).sum(axis=1) / np.where(allowed, left, np.inf)
            best = int(gains.argmax())
            if gains[best] <= LEAST_GAIN * self.variance:
                break
            chosen.append(best)
            # One more row of the Cholesky factor takes what `best` explains out of all the others.
            length = np.sqrt(left[best])
            row[:] = (self.covariances[best] - taken[:, best] @ taken) / length
            pulls -= np.outer(row, pulls[best] / length)
            left -= row**2
        return np.array(chosen, np.int64)
