"""A flat fuzzy cognitive map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats
from mrfcm.errors import DataError
from mrfcm.maps import record
from mrfcm.maps.rules import rule_named
from mrfcm.maps.scaling import Scaling
from mrfcm.maps.transfer import transfer_named


@dataclass(frozen=True)
class Simulation:
    final: Floats


class Map:
    """Concepts and weights (row = source). A step is `transfer(gain * input + bias)`."""

    def __init__(
        self,
        weights: Any,
        concepts: Sequence[str] | None = None,
        rule: str | Sequence[str] = "modified",
        transfer: str | Sequence[str] = "logistic",
        gain: ArrayLike = 1.0,
        bias: ArrayLike = 0.0,
        *,
        scaling: Scaling | None = None,
        confidence: Any = None,
    ) -> None:
        self.weights = np.array(weights, dtype=float)
        self.weights.flags.writeable = False
        if not (np.abs(self.weights) <= 1).all():
            raise DataError("Weights must be numbers from -1 to 1.")
        size = len(self.weights)
        self.concepts = [f"C{i + 1}" for i in range(size)] if concepts is None else list(concepts)
        self.rule = rule if isinstance(rule, str) else tuple(rule)
        self.transfer = transfer if isinstance(transfer, str) else tuple(transfer)
        self.gain, self.bias = np.array(gain, float)[()], np.array(bias, float)[()]
        self.scaling = scaling
        self.confidence = None if confidence is None else np.array(confidence, float)

    def step(self, states: Any) -> Floats:
        """The next state of one state, or of a row a scenario."""
        states = np.asarray(states, float)
        inputs = np.empty_like(states)
        rules = np.broadcast_to(self.rule, len(self.concepts))
        for name in set(rules):
            inputs[..., rules == name] = rule_named(name)(states, self.weights)[..., rules == name]
        inputs = self.gain * inputs + self.bias
        transfers = np.broadcast_to(self.transfer, len(self.concepts))
        for name in set(transfers):
            inputs[..., transfers == name] = transfer_named(name)(inputs[..., transfers == name])
        return inputs

    def simulate(self, start: Any, clamp: Any = None, steps: int = 1000) -> Simulation:
        """Step until the state settles."""
        state = np.array(start, float)
        held = [self.concepts.index(name) for name in clamp or {}]
        state[..., held] = values = list((clamp or {}).values())
        for _ in range(steps):
            before, state = state, self.step(state)
            state[..., held] = values
            if np.abs(state - before).max() <= 1e-7:
                break
        return Simulation(state)

    def forecast(self, start: Any, steps: int) -> Any:
        """The next `steps` states in raw units: a frame with a column a concept."""
        import pandas as pd

        size = len(self.concepts)
        scaling = self.scaling or Scaling.between(np.zeros(size), np.ones(size))
        path = [scaling.to_states(np.asarray(start, float).reshape(-1, size)[-1])]
        for _ in range(steps):
            path.append(self.step(path[-1]))
        return pd.DataFrame(scaling.to_raw(np.array(path[1:])), range(1, steps + 1), self.concepts)

    def to_record(self) -> record.MapRecord:
        """The map as a msgspec Struct."""
        return record.to_record(self)

    @staticmethod
    def from_record(stored: record.MapRecord) -> "Map":
        """The map that `to_record` described."""
        return record.from_record(stored)
