import numpy as np

import mrfcm
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import prepare

random = np.random.default_rng(0)
X = random.normal(size=200)


def check(y):
    prepare(mrfcm.Database.open({"t": {"x": X, "y": y}}, target="t.y"), FitOptions())


def test_a_wild_label_is_named_with_its_row(caplog):
    check(np.where(np.arange(200) == 6, 99999, random.normal(size=200)))
    assert "t.y, data row 7: the label 99999 will dominate" in caplog.text


def test_a_long_tail_and_rare_amounts_are_not_wild(caplog):
    check(random.lognormal(size=200))
    check(np.where(np.arange(200) < 4, random.lognormal(size=200), 0))
    assert "dominate" not in caplog.text
