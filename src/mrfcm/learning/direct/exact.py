"""Solve outright the targets that have no noise and enough steps, all of them at once."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.learning.direct.identify import Estimate
from mrfcm.maps.series.series import Steps
from mrfcm.maps.transfer import InverseTransfer

PROBES, SPARE_ROWS, MAX_ITERATIONS = 8, 3, 150
# Standard errors that a slope must exceed. Among a million zeros none does by chance.
SIGNIFICANT = 8.0
MAX_STD_ERROR = 1e-3
FAR = 1e3


def solve_exactly(steps: Steps, link: InverseTransfer, sources: Ints, targets: Ints) -> Estimate:
    """Give the slopes of those `targets` whose inverted states are exactly linear in `sources`."""
    complete = ~steps.imputed[:, sources].any(axis=1)
    design = np.column_stack([np.ones(complete.sum()), steps.before[np.ix_(complete, sources)]])
    size = steps.before.shape[1]
    nothing = Estimate(targets[:0], *np.zeros((2, size, 0)), *np.zeros((2, 0)))
    if len(design) < design.shape[1] + SPARE_ROWS:
        return nothing
    basis, triangle = np.linalg.qr(design)
    if np.abs(np.diag(triangle)).min() < 1e-11 * np.abs(triangle[0, 0]):
        return nothing
    unmix = np.linalg.inv(triangle)
    after = steps.after[complete]
    resolution = _resolution(after[:, targets[evenly(len(targets), PROBES)]])

    # Worked out as 1 / (1 + exp(-x)), even a tiny state has all its digits.
    keeps_tiny = (
        link.name == "logistic" and resolution < 1e-14 and ((after > 0) & (after < 1e-20)).any()
    )

    def solve(chosen: Ints) -> Estimate:
        inputs, weights = link.inverted(after[:, chosen], min(1e5 * resolution, 0.3))
        if keeps_tiny:
            weights[(after[:, chosen] > 1e-300) & (after[:, chosen] < 0.5)] = 1
        mixed = _weighted_least_squares(basis, inputs, weights)
        spare = weights.sum(axis=0) - design.shape[1]
        residuals = (weights * (inputs - basis @ mixed) ** 2).sum(axis=0)
        noise = np.sqrt(residuals / np.maximum(spare, 1))
        dilution = np.sqrt(len(design) / np.maximum(spare, 1))
        std_errors = np.outer(np.linalg.norm(unmix, axis=1), noise * dilution) + 1e-8
        solution = unmix @ mixed
        solved = (
            (spare >= SPARE_ROWS - 0.5)
            & (noise < max(300 * resolution, 1e-5))
            & (std_errors.max(axis=0) < MAX_STD_ERROR)
            & ~(np.abs(link.transfer(basis @ mixed) - after[:, chosen]) > MAX_STD_ERROR).any(axis=0)
            & (np.abs(solution[1:]).max(axis=0) < FAR / 10)
        )
        solution[np.abs(solution) < SIGNIFICANT * std_errors] = 0
        slopes, errors = np.zeros((2, size, solved.sum()))
        slopes[sources], errors[sources] = solution[1:, solved], std_errors[1:, solved]
        return Estimate(chosen[solved], slopes, errors, solution[0, solved], std_errors[0, solved])

    probed = solve(targets[evenly(len(targets), PROBES)])
    return solve(targets) if len(probed.targets) and len(targets) > PROBES else probed


def evenly(count: int, most: int) -> Ints:
    """At most `most` positions spread over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _resolution(values: Floats) -> float:
    """The rounding of the values: to some decimals, to single precision, or to double."""
    values = values[~np.isnan(values)]
    for decimals in range(6, 14):
        if np.array_equal(values.round(decimals), values):
            return float(10.0**-decimals)
    return 1e-7 if np.array_equal(values.astype(np.float32), values) else 1e-15


def _weighted_least_squares(basis: Floats, responses: Floats, weights: Floats) -> Floats:
    """Fit each column on an orthonormal basis, with its own weights, by conjugate gradients.

    The search starts far away. Any direction that the weighted rows leave open stays there, which
    shows in the solution's size.
    """
    goal = basis.T @ (weights * responses)
    start = np.random.default_rng(0).normal(size=goal.shape) * FAR * len(basis) ** 0.5
    plain = weights.min(axis=0) > 1 - 1e-9
    solution = np.where(plain, goal, start)
    live = np.flatnonzero(~plain)
    weights = weights[:, live]
    residual = goal[:, live] - basis.T @ (weights * (basis @ solution[:, live]))
    direction, size = residual.copy(), (residual**2).sum(axis=0)
    enough = 1e-20 * (goal**2).sum(axis=0) + 1e-24
    for _ in range(MAX_ITERATIONS):
        going = size > enough[live]
        if not going.any():
            break
        if not going.all():
            live, size = live[going], size[going]
            weights = weights[:, going]
            residual, direction = residual[:, going], direction[:, going]
        image = basis.T @ (weights * (basis @ direction))
        stride = size / ((direction * image).sum(axis=0) + 1e-300)
        solution[:, live] += stride * direction
        residual -= stride * image
        size, before = (residual**2).sum(axis=0), size
        direction = residual + size / before * direction
    return solution
