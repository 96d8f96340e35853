"""The link between a concept's state and the raw units that it was measured in."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError


class Scaling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For each concept, the raw values at which its state is 0 (`low`) and 1 (`high`)."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.low) != len(self.high) or not np.isfinite([self.low, self.high]).all():
            raise SettingError("A scaling needs a finite low and high value for each concept.")

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike) -> "Scaling":
        """Make a scaling from arrays."""
        return cls(tuple(np.asarray(low, float).tolist()), tuple(np.asarray(high, float).tolist()))

    def to_states(self, raw: Floats) -> Floats:
        """Raw values as states. A concept whose low and high are equal has the state 0.5."""
        span = np.subtract(self.high, self.low)
        return np.where(span == 0, 0.5, (raw - np.array(self.low)) / np.where(span == 0, 1, span))

    def to_raw(self, states: Floats) -> Floats:
        """States as raw values."""
        raw: Floats = np.array(self.low) + states * np.subtract(self.high, self.low)
        return raw
