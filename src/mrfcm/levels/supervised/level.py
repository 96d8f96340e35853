"""The level of a number: the loss that suits it, and a line on the link's scale that carries on.

Free curves stay flat beyond the training values, and have few steps. A subject's usual amount
spans orders of magnitude and grows with the years, so it enters first, as a straight line in its
log or in itself. The other fits then start from that offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.terms import Terms
from mrfcm.levels.supervised.boosting import Booster
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.knots import roundest, tidy

MAX_LINES = 4
# What a line must take off the held-out loss. The date and earlier outcomes are the target's own
# level; any other amount may come to mean something else, so it must show more.
MIN_GAIN, MIN_GAIN_OF_AMOUNT = 0.005, 0.02
CONTENDERS = 3  # that are refitted and judged at each step
ENTITIES_FITTED = 8_000
# A line carries on to this many times the largest value in training.
REACH = 5
DECADES = 8
# The log is of the measure plus this share of its mean, so that zero is not infinitely far.
LOG_SHIFT = 0.02
MARGIN, STANDARD_ERRORS = 0.04, 1.5
PILOT_ROUNDS, PILOT_RATE = 40, 0.3
NEWTON_STEPS = 5


@dataclass(frozen=True, eq=False)
class Level:
    design: Design  # with the offset
    fit: Fit


def best_loss(designs: Sequence[Design], seed: int, most: int) -> Level:
    """Of designs that differ in their loss, the one whose quick fit errs least when held out."""
    levels = [find_level(design, most) for design in designs]
    if len(levels) == 1:
        return levels[0]
    errors = []
    for design in (level.design for level in levels):
        held_out = design.folds >= design.fold_count - 1 - (design.fold_count > 3)
        booster = Booster(design, np.flatnonzero(~held_out), seed, PILOT_RATE)
        booster.advance(PILOT_ROUNDS)
        residuals = (design.outputs - design.loss.expected(booster.scores))[held_out, 0]
        errors.append(design.weights[held_out] * residuals**2 * design.unit**2)
    # A pilot is noisy. Skewed labels call for the second loss, which another must clearly beat.
    totals, noise = np.sum(errors, axis=1), np.std(errors - errors[1], axis=1)
    margins = np.maximum(MARGIN * totals, STANDARD_ERRORS * noise * np.sqrt(len(errors[1])))
    return levels[int(np.argmin(totals + margins * (np.arange(len(levels)) != 1)))]


def find_level(design: Design, most: int) -> Level:
    """Add lines one at a time, for as long as each helps the latest inner fold."""
    contenders = _contenders(design)
    if not len(contenders):
        return fit_level(design, [])
    sample = design.first(ENTITIES_FITTED)
    columns = _shapes(sample, contenders)
    squares = np.square(columns).reshape(-1, len(sample))
    held_out = sample.folds == sample.fold_count - 1
    kept = 1 - np.where(_parts(design)[contenders] == "", MIN_GAIN_OF_AMOUNT, MIN_GAIN)
    chosen: list[int] = []
    scores, basis = sample.start, np.ones((1, len(sample)))
    best = _loss(sample, scores, held_out)
    while len(chosen) < min(most, MAX_LINES):
        gains = (
            _gains(sample, scores, basis, columns, squares) * design.candidates.merits[contenders]
        )
        tried = []
        for at in np.argsort(-gains, kind="stable")[:CONTENDERS].tolist():
            wider = np.vstack([basis, *columns[at]])
            found = wider.T @ newton(sample, wider, ~held_out)
            tried.append((_loss(sample, found, held_out), at, wider))
        loss, at, wider = min(tried, key=lambda each: (each[0] / kept[each[1]], each[1]))
        if loss > best * kept[at]:
            break
        chosen.append(at)
        best, basis = loss, wider
        scores = basis.T @ newton(sample, basis, np.ones(len(sample), bool))
    return fit_level(design, contenders[chosen].tolist())


def fit_level(design: Design, measures: Sequence[int]) -> Level:
    """Fit a line in each of these measures, on every entity."""
    empty = np.empty(0)
    parts = [_line(design, m) for m in measures]
    terms = Terms.joined([each for each, _ in parts])
    if not parts:
        return Level(design, Fit.of_terms(terms, np.empty((0, 1, design.outputs.shape[1])), empty))
    mixes = block_diag(*(each for _, each in parts))
    columns = mixes.T @ terms.values(design.candidates.values)
    centres = columns.mean(axis=1, keepdims=True)
    basis = np.vstack([np.ones(len(design)), columns - centres])
    slopes = newton(design, basis, np.ones(len(design), bool))[1:]
    offset = basis[1:].T @ slopes
    offset -= design.weights @ offset / len(design)
    return Level(
        replace(design, offset=offset), Fit.of_terms(terms, (mixes @ slopes)[:, None], empty)
    )


def _contenders(design: Design) -> Ints:
    """The date, and earlier outcomes. Under a log link or over time, any amount as well."""
    candidates, found = design.candidates, []
    for dimension, family in candidates.listed if design.loss.task == "regression" else ():
        part = _part(family)
        is_date = part == "days" and not dimension.steps and design.times is not None
        is_outcome = part == "outcome" and (design.loss.is_log or not family.contrast)
        is_amount = (design.loss.is_log or design.times is not None) and not (
            part or family.facets or family.times
        )
        found.append(is_date or is_outcome or is_amount)
    if not any(found) or design.loss.transfer != "identity":
        return np.empty(0, np.int64)
    usable = np.flatnonzero(candidates.by_family(found) & (candidates.signs == 0))
    low, high = (end.reduce(candidates.values[usable], axis=1) for end in (np.fmin, np.fmax))
    return np.asarray(usable[(low < high) & ((low >= 0) | (not design.loss.is_log))])


def _parts(design: Design) -> NDArray[np.str_]:
    """The part of its field that each measure reads, such as "days" or "outcome"."""
    candidates = design.candidates
    return np.asarray(candidates.by_family([_part(family) for _, family in candidates.listed]))


def _part(family: Family) -> str:
    return family.field.part if family.field else ""


def _is_logged(design: Design, measures: Ints) -> Bools:
    return np.asarray(design.loss.is_log & (_parts(design)[measures] != "days"))


def _shapes(design: Design, measures: Ints) -> Floats:
    """By (measure, 2, entity): its standardised line, and whether it is missing."""
    values = design.candidates.values[measures].astype(np.float32)
    missing, logged = np.isnan(values), _is_logged(design, measures)
    values[missing] = 0
    known = np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    means = values.sum(axis=1, keepdims=True) / known
    values[logged] = np.log(values[logged] + LOG_SHIFT * means[logged] + 1e-30)
    values[missing] = 0
    values -= values.sum(axis=1, keepdims=True) / known
    values[missing] = 0
    return np.stack([values / (values.std(axis=1, keepdims=True) + 1e-30), missing], axis=1)


def _gains(
    design: Design, scores: Floats, basis: Floats, columns: Floats, squares: Floats
) -> Floats:
    """What each line would take off the loss, beside those in `basis`."""
    roots = np.sqrt(design.weights * design.loss.hessians(scores))
    directions = np.linalg.qr((basis * roots).T)[0].astype(np.float32)
    wanted = (design.weights * design.residuals(scores)[:, 0] / (roots + 1e-30)).astype(np.float32)
    wanted -= directions @ (wanted @ directions)
    flat = columns.reshape(-1, len(design))
    along = flat @ (np.c_[wanted, directions] * roots[:, None]).astype(np.float32)
    left = squares @ (roots**2).astype(np.float32)
    left = np.maximum(left - (along[:, 1:] ** 2).sum(axis=1), 0)
    gains = along[:, 0] ** 2 / (left + 1e-3 * roots @ roots)
    found: Floats = gains.reshape(-1, 2).sum(axis=1)
    return found


def newton(design: Design, basis: Floats, rows: Bools, offset: Floats | None = None) -> Floats:
    """The weights of the rows of `basis`, the first of which is constant, for one output."""
    weights, slopes = design.weights * rows, np.zeros((len(basis), 1))
    if offset is None:
        slopes[0], offset = design.loss.prior(design.outputs, weights), np.zeros((len(design), 1))
    gradients = np.empty((len(design), 2), np.float32)
    everyone = np.arange(len(design), dtype=np.int32)
    for _ in range(1 if design.loss.sql == "score" else NEWTON_STEPS):
        scores = offset + basis.T @ slopes
        design.loss.gradient_hessian(design.outputs, weights, scores, everyone, gradients)
        hessian = (basis * gradients[:, 1]) @ basis.T
        hessian += np.diag(1e-6 * hessian.diagonal() + 1e-9)
        slopes += np.linalg.solve(hessian, basis @ gradients[:, :1])
    return slopes


def _loss(design: Design, scores: Floats, rows: Bools) -> float:
    return design.loss.value(design.outputs[rows], scores[rows], design.weights[rows])


def _line(design: Design, measure: int) -> tuple[Terms, Floats]:
    """Ramps between round knots and a term for a missing value, and how to mix each of the two."""
    values = design.candidates.values[measure].astype(float)
    known = values[~np.isnan(values)]
    low, high = known.min(), known.max()
    knots: Floats
    rises: Floats
    if ((known == low) | (known == high)).all():
        knots, rises = np.array([low, high]), np.ones(1)
    elif _is_logged(design, np.array([measure]))[0]:
        top = np.ceil(np.log10(REACH * high))
        ladder = tidy(np.outer(10.0 ** np.arange(top - DECADES, top + 1), [1, 2, 5]).ravel())
        shift = LOG_SHIFT * known.mean()
        inside = ladder[(ladder > max(shift, low / 2)) & (ladder < 2 * REACH * high)]
        knots = np.append(0.0, inside)
        rises = np.diff(np.log(knots + shift))
    else:
        reach = (high - low) * (1 if design.candidates.trends[measure] > 0.99 else REACH - 1)
        ends = np.array([low - reach, high + reach])
        knots = roundest(ends - reach / 4, ends + reach / 4, ends)
        rises = np.diff(knots) / known.std()
    terms = Terms.ramps(measure, knots, float(np.median(known)), len(known) < len(values))
    return terms, np.c_[np.pad(rises, (0, len(terms) - len(rises))), terms.zeros == terms.ones]
