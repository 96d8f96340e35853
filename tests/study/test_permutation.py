from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.study import significant_shares
from mrfcm.study.permutation import anova, permanova, with_holm

VALUES = np.array([0.1, 0.9, 0.4, 1.3, 0.8, 1.9, 1.1])
GROUPS = {"few": [0, 1, 2], "more": [3, 4, 5, 6]}


def test_both_tests_match_a_count_of_every_split():
    def f_of(few):
        return stats.f_oneway(VALUES[list(few)], np.delete(VALUES, few)).statistic

    observed = f_of((0, 1, 2))
    exact = np.mean([f_of(few) >= observed - 1e-9 for few in combinations(range(7), 3)])
    distances = pd.DataFrame(np.abs(VALUES - VALUES[:, None]))
    columns = pd.DataFrame({"x": VALUES, "constant": 1})
    for found in (permanova(distances, GROUPS, 9999, 0), anova(columns, GROUPS, 9999, 0)):
        assert found["r_squared"].tolist() == pytest.approx([observed / (observed + 5)])
        assert found["p"].tolist() == pytest.approx([exact], abs=0.01)


def test_an_empty_cell_is_passed_over():
    found = anova(pd.DataFrame({"x": [*VALUES[:6], np.nan]}), GROUPS, 9, 0)
    assert found["r_squared"][0] == pytest.approx(
        np.corrcoef(VALUES[:6], [0] * 3 + [1] * 3)[0, 1] ** 2
    )


def test_holms_adjustment_by_hand():
    adjusted = with_holm(pd.DataFrame({"p": [0.04, 0.01, 0.03, 0.9]}))["p_adjusted"]
    assert adjusted.tolist() == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_groups_that_do_not_differ_are_found_to_at_the_stated_rate():
    studies = 100
    rates = significant_shares(studies, (4, 8, 18), permutations=399, with_scenario=False)
    least, most = np.array(stats.binom.interval(0.99, studies, 0.05)) / studies
    assert least <= rates["whole maps"] <= most
    assert rates["any row of test"] <= most
