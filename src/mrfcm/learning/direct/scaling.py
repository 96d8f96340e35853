"""Decide how raw values become states, and which transfer function suits them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.learning.direct.identify import RuleAndGain
from mrfcm.learning.direct.pilot import PilotFit, fit_pilot
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.series.series import Series
from mrfcm.maps.transfer import INVERTIBLE, InverseTransfer, transfer_named

# Noise may push a measured state this far past its bounds, in this share of the cells.
MAX_OVERSHOOT, MAX_OUTSIDE = 0.5, 0.35
# Misfits, as shares of the standard deviation.
NEARLY_EXACT, LOOSE = 2e-3, 0.4
MEASURED_HANDICAP = 1.8
# A first step this many times as long as the later ones is a leap.
LEAP = 2.0
# Beside other states, a range this small would need weights out of all proportion.
NARROW = 0.01


@dataclass(frozen=True)
class Units:
    """A scaling (None: the values are states already), a transfer, and the series in them."""

    scaling: Scaling | None
    link: InverseTransfer
    states: Series
    pilot: PilotFit


# A transfer's name, a scaling, and a handicap by which the reading's misfit is multiplied.
Reading = tuple[str, Scaling | None, float]


def choose_units(series: Series, transfer: str | None, scale: bool | None) -> Units:
    """Keep values that behave like a map's states. Put any others on a common scale."""
    if scale is None and (series.high - series.low).max() < NARROW:
        scale = True
    native = [] if scale else list(_as_states(series, transfer, forced=scale is False))
    tried = list(_with_pilot_fits(series, native))
    if tried:
        best = min(tried, key=lambda each: each[0])[1]
        inside = not _beyond(series, best.link.name).any()
        if scale is False or best.pilot.misfit < NEARLY_EXACT:
            return best
        if _looks_measured(series, best.pilot):
            tried = [(misfit * MEASURED_HANDICAP, units) for misfit, units in tried]
        elif inside:
            return best
    tried += _with_pilot_fits(series, _as_measurements(series, transfer))
    return min(tried, key=lambda each: each[0])[1]


def _with_pilot_fits(series: Series, readings: Iterable[Reading]) -> Iterator[tuple[float, Units]]:
    varying, predicted = np.flatnonzero(~series.constant), np.flatnonzero(series.predicted)
    for name, scaling, handicap in readings:
        states = series.scaled(scaling)
        found = fit_pilot(
            states.steps,
            InverseTransfer(name if name in INVERTIBLE else "identity"),
            varying,
            predicted,
        )
        yield found.misfit * handicap, Units(scaling, InverseTransfer(name), states, found)
        if found.misfit < NEARLY_EXACT:
            return


def _looks_measured(series: Series, found: PilotFit) -> bool:
    """Shares and concentrations lie in [0, 1] too, but drift, each about a level of its own.

    A map's runs differ: they leap away from their starts, or follow its rule closely, or need no
    bias. Weights between measurements are comparable only once their ranges are.
    """
    moves = np.abs(np.nan_to_num(series.steps.after - series.steps.before)).mean(axis=1)
    opening = series.first[series.is_step]
    leaps = opening.all() or (
        opening.any() and moves[opening].mean() > LEAP * moves[~opening].mean()
    )
    drifts = found.misfit > LOOSE and found.estimate.persistent
    biased = RuleAndGain("modified", 1).needs_bias(found.estimate)
    narrow = (series.high - series.low)[~series.constant].min() < NARROW
    return bool(not leaps and (narrow or (drifts and biased)))


def _as_states(series: Series, transfer: str | None, forced: bool) -> Iterator[Reading]:
    handicap = 1.0
    for name in ("logistic", "tanh", "linear") if transfer is None else (transfer,):
        if forced or fits_as_states(series, name):
            yield name, _constants_only(series, name), handicap
            inside = name == "logistic" and not _beyond(series, name).any()
            if inside and len(series.steps.before) < 1.5 * len(series.concepts):
                return  # So few steps fit any curve.
            handicap *= 2 if inside else 1.2


def _as_measurements(series: Series, transfer: str | None) -> Iterator[Reading]:
    if transfer is None:
        # A line without limits can follow a trend, or a scenario, past the values seen.
        yield "identity", stretched(series, 0.25, 0.75), 1.4
        transfer = "logistic"
    low, high = max(transfer_named(transfer).low, -1), min(transfer_named(transfer).high, 1)
    margin = (high - low) / 4
    yield transfer, stretched(series, low, high), 1.55
    if transfer in INVERTIBLE:
        yield transfer, stretched(series, low + margin, high - margin), 1.47


def stretched(series: Series, low: float, high: float) -> Scaling:
    """The scaling that takes each concept's least value to `low` and its greatest to `high`."""
    unit = (series.high - series.low) / (high - low)
    zero = series.low - low * unit
    return Scaling.between(zero, zero + unit)


def fits_as_states(series: Series, transfer: str, constants: bool = False) -> bool:
    """Whether the values lie in a transfer's range, give or take noise."""
    beyond = _beyond(series, transfer, constants)
    # Noise leaves about half of a saturated concept's values inside. A raw column may have none.
    shares = (beyond > 0).mean(axis=0)
    return bool(
        beyond.max() <= MAX_OVERSHOOT and shares.mean() <= MAX_OUTSIDE and shares.max() <= 0.75
    )


def _beyond(series: Series, name: str, constants: bool = False) -> Floats:
    """How far each value is past a transfer's range."""
    transfer, values = transfer_named(name), series.filled[:, ~series.constant | constants]
    return np.asarray(np.abs(values - values.clip(transfer.low, transfer.high)))


def _constants_only(series: Series, name: str) -> Scaling | None:
    """Values that are states stay so, but a constant that no input gives is set aside."""
    transfer = transfer_named(name)
    aside = series.constant & ((series.low <= transfer.low) | (series.low >= transfer.high))
    if not aside.any():
        return None
    return Scaling.between(np.where(aside, series.low, 0), np.where(aside, series.low, 1))
