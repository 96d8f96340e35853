"""Many ridge regressions on one matrix, for every penalty at once, by Lanczos iteration.

The cost grows in line with both sides of the matrix, where a factorisation's would grow as a cube.
"""

import numpy as np

from mrfcm.arrays import Floats, Ints

DIRECTIONS = 16


class RidgePaths:
    """Fit f has its own row weights `roots[f] ** 2` and its own prior variance for each term.

    `values` is (term, entity), `priors` is (fit, term), and `wanted` is (fit, output, entity).
    """

    def __init__(
        self, values: Floats, priors: Floats, roots: Floats, wanted: Floats, penalties: Floats
    ) -> None:
        self._values, self._priors, self._roots = values, priors[:, None], roots[:, None]
        fits, width, size = wanted.shape
        steps = min(DIRECTIONS, size)
        # Each direction is a weight for every entity, and its image is what those weights predict.
        self._basis, self._images = np.zeros((2, fits, width, steps, size), np.float32)
        direction: Floats = self._roots * wanted
        lengths = np.linalg.norm(direction, axis=2)
        for step in range(steps):
            length = np.linalg.norm(direction, axis=2, keepdims=True)
            self._basis[:, :, step] = direction / np.where(length > 1e-4, length, np.inf)
            points = self._points(self._basis[:, :, step])
            self._images[:, :, step] = (points.reshape(fits * width, -1) @ values).reshape(
                wanted.shape
            )
            direction, done = self._roots * self._images[:, :, step], self._basis[:, :, : step + 1]
            for _ in range(2):  # once is not enough in single precision
                direction -= ((done @ direction[..., None]).swapaxes(2, 3) @ done)[:, :, 0]
        small = (self._basis * self._roots[:, :, None]) @ self._images.swapaxes(2, 3)
        systems = small[:, :, None] + penalties[:, None, None] * np.eye(steps)
        # fit, output, penalty, direction
        self._mixes = (np.linalg.inv(systems)[..., 0] * lengths[..., None, None]).astype(np.float32)

    def predictions(self, fit: int, entities: Ints) -> Floats:
        """By (penalty, entity, output)."""
        found: Floats = self._mixes[fit] @ self._images[fit][:, :, entities]
        return found.transpose(1, 2, 0)

    def points(self, penalty: int) -> Floats:
        """The weights, by (term, fit, output)."""
        directions = (self._mixes[:, :, penalty, None] @ self._basis)[:, :, 0]
        return self._points(directions).transpose(2, 0, 1).astype(float)

    def _points(self, directions: Floats) -> Floats:
        weighted = (self._roots * directions).reshape(-1, directions.shape[2])
        pulls: Floats = (weighted @ self._values.T).reshape(*directions.shape[:2], -1)
        return pulls * self._priors
