import numpy as np
import pandas as pd
import pytest


def planted_series(size=6, runs=20, rows=5, rule="kosko", gain=5, noise=0, seed=0, curve=None):
    """Frames from a random map, by formulas written out here, and that map's weights."""
    random = np.random.default_rng(seed)
    weights = random.uniform(-1, 1, (size, size)) * (
        random.random((size, size)) < min(0.4, 5 / size)
    )
    weights[(np.abs(weights) <= 0.05) | np.eye(size, dtype=bool)] = 0
    states = [random.random((runs, size))]
    for _ in range(rows - 1):
        now = 2 * states[-1] - 1 if rule == "rescaled" else states[-1]
        inputs = gain * (now @ weights + (rule != "kosko") * now)
        states.append(curve(inputs) if curve else 1 / (1 + np.exp(-inputs)))
    observed = np.stack(states, axis=1)
    if noise:
        observed = (observed + noise * random.normal(size=observed.shape)).clip(0, 1)
    names = [f"v{at}" for at in range(size)]
    return [pd.DataFrame(run, columns=names) for run in observed], weights


@pytest.fixture
def planted():
    return planted_series


@pytest.fixture
def economy():
    """Sixty years in raw units. Rain raises the next harvest, which lowers the next price."""
    random = np.random.default_rng(0)
    rain, harvest, price = 800 + 100 * random.normal(size=60), [5e6], [20.0]
    for year in range(59):
        harvest.append(5e6 + 4000 * (rain[year] - 800) + 1e5 * random.normal())
        price.append(10 + 0.5 * price[year] - 5e-6 * (harvest[year] - 5e6) + 0.3 * random.normal())
    return pd.DataFrame(
        {"Year": range(1961, 2021), "rain": rain, "harvest": harvest, "price": price}
    )
