import math

import numpy as np
import pytest

from mrfcm.errors import DataError, SettingError
from mrfcm.learning.multi_instance import (
    MultiInstanceNhl,
    criterion,
    hebbian_pass,
    oriented,
    row_states,
    unit_length,
)

ROW, WEIGHTS = np.array([[1.0, 0.5]]), np.array([0.6, 0.8])
STATE = (1 - math.exp(-1)) / (1 + math.exp(-1))  # the input is 0.6 + 0.4


def test_equations_10_and_11():
    assert row_states(ROW, WEIGHTS) == pytest.approx([0.46211715726])


def test_equation_7_is_the_mean_squared_state():
    assert criterion(np.vstack([ROW, 0 * ROW]), WEIGHTS) == pytest.approx(STATE**2 / 2)


def test_equation_8():
    assert unit_length(np.array([3.0, -4.0])) == pytest.approx([0.6, -0.8])


def test_equation_9():
    expected = [0.6 + 0.1 * STATE * (1 - 0.6 * STATE), 0.8 + 0.1 * STATE * (0.5 - 0.8 * STATE)]
    assert hebbian_pass(WEIGHTS, ROW, np.array([0]), 0.1, False) == pytest.approx(expected)


def test_equation_3():
    slope = 2 * math.exp(-1) / (1 + math.exp(-1)) ** 2
    expected = [0.6 + 0.1 * STATE * slope * (1 - 0.6), 0.8 + 0.1 * STATE * slope * (0.5 - 0.8)]
    assert hebbian_pass(WEIGHTS, ROW, np.array([0]), 0.1, True) == pytest.approx(expected)


@pytest.mark.parametrize("derivative", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_seed_finds_the_leading_singular_vector_with_the_same_sign(seed, derivative):
    rows = np.random.default_rng(9).random((4000, 3)) * [1, 0.5, 0.2]
    leading = np.abs(np.linalg.svd(rows, full_matrices=False)[2][0])
    found = MultiInstanceNhl(rate=0.005, derivative=derivative).learn(rows, seed)
    assert found == pytest.approx(leading, abs=0.03)


def test_the_sign_rule():
    assert oriented(np.array([0.6, -0.8])).tolist() == [-0.6, 0.8]
    assert oriented(np.array([0, -0.5, 0.5])).tolist() == [0, 0.5, -0.5]


def test_a_dimension_without_rows_gets_equal_weights():
    assert MultiInstanceNhl().learn(np.empty((0, 4))).tolist() == [0.5] * 4


def test_bad_input_is_refused():
    with pytest.raises(DataError, match="finite"):
        MultiInstanceNhl().learn(np.array([[np.nan]]))
    with pytest.raises(SettingError, match="passes"):
        MultiInstanceNhl(passes=0)


@pytest.mark.parametrize("size", [12, 200, 5000])
@pytest.mark.parametrize("kind", ["numbers", "levels"])
def test_the_weights_do_not_depend_on_the_seed(size, kind):
    random = np.random.default_rng(3)
    levels = np.eye(3)[random.choice(3, size, p=[0.45, 0.35, 0.2])]
    rows = levels if kind == "levels" else np.c_[random.random((size, 3)) ** 4, levels]
    found = [MultiInstanceNhl().learn(rows, seed) for seed in range(4)]
    assert np.ptp(found, axis=0).max() < 1e-3
