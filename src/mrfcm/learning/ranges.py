"""The ranges in which a Hebbian learner should leave the output concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import SettingError
from mrfcm.maps.names import Positions
from mrfcm.maps.scaling import Scaling


@dataclass(frozen=True)
class Ranges:
    """Output concepts and their bounds as states. `scaling` turns states back to raw units."""

    names: tuple[str, ...]
    places: Ints
    low: Floats
    high: Floats
    scaling: Scaling | None

    @classmethod
    def of(
        cls,
        targets: Mapping[str, Sequence[float]],
        concepts: Sequence[str],
        scaling: Scaling | None,
    ) -> "Ranges":
        """Read `{concept: (low, high)}`, given in raw units."""
        try:
            low, high = np.array(list(targets.values()), float).reshape(len(targets), 2).T
        except (AttributeError, TypeError, ValueError) as error:
            raise SettingError("targets must give ranges, like {'level': (0.6, 0.8)}.") from error
        places = np.array([Positions(concepts)(name) for name in targets])
        bounds = np.zeros((2, len(concepts)))
        for name, place, least, most in zip(targets, places, low, high, strict=True):
            if not least <= most:
                raise SettingError(f"The target range of {name!r} must go from low to high.")
            bounds[:, place] = least, most
        states = np.sort(bounds if scaling is None else scaling.to_states(bounds), axis=0)
        return cls(tuple(map(str, targets)), places, states[0, places], states[1, places], scaling)

    def distance(self, state: Floats) -> float:
        """How far the outputs are from the middles of their ranges."""
        return float(np.linalg.norm(state[self.places] - (self.low + self.high) / 2))

    def shortfall(self, state: Floats) -> float:
        """How far the outputs are outside their ranges."""
        outputs = state[self.places]
        return float(np.linalg.norm(outputs - np.clip(outputs, self.low, self.high)))

    def missed(self, state: Floats) -> dict[str, float]:
        """The outputs that are outside their ranges, with their values in raw units."""
        inside = (self.low <= state[self.places]) & (state[self.places] <= self.high)
        raw = (state if self.scaling is None else self.scaling.to_raw(state))[self.places]
        return {self.names[at]: float(raw[at]) for at in np.flatnonzero(~inside)}
