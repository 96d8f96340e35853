"""The linear model that a backtest sets beside a map: a ridge regression on all concepts' past."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.learning.order import highest_order, orders_up_to
from mrfcm.maps.series.series import Series

PENALTIES = np.logspace(-9, 1, 21)  # for each step, on standardised sources


@dataclass(frozen=True)
class Autoregression:
    order: int
    slopes: Floats  # source at each lag, target
    intercepts: Floats

    @classmethod
    def fit(cls, series: Series, highest: int) -> "Autoregression":
        """Each target takes the order and penalty with the least generalised cross-validation."""
        order, width = highest_order(series, highest), series.width
        whole = Series(series.concepts, series.filled, series.first).lagged(order)
        before, after = whole.steps.before, whole.steps.after[:, :width]
        spreads = np.where(np.ptp(before, axis=0) > 0, before.std(axis=0), np.inf)
        design, response = (before - before.mean(axis=0)) / spreads, after - after.mean(axis=0)
        slopes, least = np.zeros((order * width, width)), np.full(width, np.inf)
        for tried in orders_up_to(order):
            left, sizes, right = np.linalg.svd(design[:, : tried * width], full_matrices=False)
            along = left.T @ response
            for penalty in PENALTIES * len(design):
                kept = sizes**2 / (sizes**2 + penalty)
                squares = ((response - left @ (kept[:, None] * along)) ** 2).sum(axis=0)
                spare = len(design) - 1 - kept.sum()
                scores = squares / spare**2 if spare >= 1 else np.full(width, np.finfo(float).max)
                better = scores <= least
                found = right.T @ ((sizes / (sizes**2 + penalty))[:, None] * along[:, better])
                slopes[: tried * width, better], least[better] = found, scores[better]
        slopes /= spreads[:, None]
        return cls(order, slopes, after.mean(axis=0) - before.mean(axis=0) @ slopes)

    def run_on(self, history: Floats, steps: int) -> Floats:
        """(step, row, concept), from rows that hold the latest values and then the earlier ones."""
        path = np.empty((steps, len(history), len(self.intercepts)))
        for values in path:
            values[:] = history @ self.slopes + self.intercepts
            history = np.hstack([values, history])[:, : len(self.slopes)]
        return path
