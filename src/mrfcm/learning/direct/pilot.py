"""A quick ridge fit of a sample of targets, to choose units, transfer and rule before learning."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.learning.direct.exact import evenly, solve_exactly
from mrfcm.learning.direct.identify import Estimate
from mrfcm.maps.series.series import Steps
from mrfcm.maps.transfer import SMOOTH, InverseTransfer

BLUR = 0.3
PENALTIES = np.logspace(-13, 3, 33)
# A concept's slope on itself is what tells rules apart, so it is hardly penalised.
OWN_SCALE = 30.0
GAUSS_NEWTON_STEPS = 2
MAX_ROWS = 2000


@dataclass(frozen=True)
class PilotFit:
    estimate: Estimate
    misfit: float  # the typical one-step error, as a share of the target's standard deviation
    determined: bool  # whether the steps pin down most slopes


def fit_pilot(steps: Steps, link: InverseTransfer, varying: Ints, predicted: Ints) -> PilotFit:
    """Fit some of the `predicted` concepts on all sources."""
    size = steps.before.shape[1]
    targets = predicted[evenly(len(predicted), 40 if size <= 40 else 16 if size <= 300 else 4)]
    saturates = link.name in SMOOTH and np.mean(link.openness(steps.after[:, targets]) < 0.1) > 0.1
    if saturates:
        # Without noise even saturated states tell their inputs, and there may be few others.
        solved = solve_exactly(steps, link, varying, targets)
        if solved.stands_for(len(targets)):
            return PilotFit(solved, 0.0, True)
    rows = np.flatnonzero(~steps.imputed.any(axis=1))
    if len(rows) < size + 5:
        rows = np.arange(len(steps.before))
    most = max(MAX_ROWS, 2 * size)
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    before, after = steps.before[rows], steps.after[np.ix_(rows, targets)].T
    line, found = link.inverted(after, BLUR), []
    for _ in range(1 + saturates * GAUSS_NEWTON_STEPS):
        estimate, used = _ridge(before, *line, targets)
        inputs = (before @ estimate.slopes + estimate.intercepts).T
        misfit = _misfit(link.transfer(inputs), after, used)
        found.append(PilotFit(estimate, misfit, bool(np.median(used) > 0.9 * size - 1)))
        if misfit < 0.05:
            break
        line = link.linearised(after, inputs, (estimate.slopes**2).sum(axis=0)[:, None])
    return min(found, key=lambda each: each.misfit)


def _ridge(
    before: Floats, inputs: Floats, weights: Floats, targets: Ints
) -> tuple[Estimate, Floats]:
    """Fit each row of `inputs` with the penalty of greatest evidence; count the freedom used."""
    weights = weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300) + 1e-100
    counts = np.maximum((weights > 1e-3).sum(axis=1), 2)

    # Target, row, source.
    totals = weights.sum(axis=1)
    means, levels = weights @ before / totals[:, None], (weights * inputs).sum(axis=1) / totals
    scales = np.where(np.arange(before.shape[1]) == targets[:, None], OWN_SCALE, 1.0)
    design = (before - means[:, None]) * np.sqrt(weights)[:, :, None] * scales[:, None]
    response = (inputs - levels[:, None]) * np.sqrt(weights)
    powers, axes = np.linalg.eigh(design.mT @ design)
    powers = np.maximum(powers, 0)
    covariances = ((response[:, None] @ design) @ axes)[:, 0]

    # Penalty, target, axis.
    total = (response**2).sum(axis=1)
    penalties = PENALTIES[:, None, None] * np.maximum(powers[:, -1:] / OWN_SCALE**2, 1e-9)
    damped = powers + penalties
    left = np.maximum(total - (covariances**2 / damped).sum(axis=2), 1e-13 * total + 1e-24)
    volumes = np.log(damped / penalties).sum(axis=2)
    best = np.argmin(volumes + (counts - 1) * np.log(left), axis=0), np.arange(len(targets))
    damped, noise = damped[best], left[best] / (counts - 1)

    axes *= scales[:, :, None]
    slopes = (axes @ (covariances / damped)[:, :, None])[:, :, 0]
    std_errors = np.sqrt(noise[:, None] * (axes**2 / damped[:, None]).sum(axis=2))
    intercepts = levels - (means * slopes).sum(axis=1)
    leverage = 1 / totals + ((means[:, None] @ axes)[:, 0] ** 2 / damped).sum(axis=1)
    estimate = Estimate(targets, slopes.T, std_errors.T, intercepts, np.sqrt(noise * leverage))
    return estimate, (powers / damped).sum(axis=1)


def _misfit(fitted: Floats, after: Floats, used: Floats) -> float:
    """The geometric mean of the targets' generalised cross-validation errors."""
    counts = np.maximum((~np.isnan(after)).sum(axis=1), 1)
    centres = np.nansum(after, axis=1) / counts
    variation = np.nansum((after - centres[:, None]) ** 2, axis=1) + 1e-12
    misfits = np.sqrt(np.nansum((fitted - after) ** 2, axis=1) / variation)
    misfits /= np.maximum(1 - used / counts, 0.05)
    return float(np.exp(np.log(np.maximum(misfits, 1e-4)).mean()))
