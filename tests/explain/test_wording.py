import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.steps import Dimension, Field, Step
from mrfcm.dimensions.wording import ABOVE, BELOW, MISSING, claim, cut_point, measure_value

TRANS = Dimension("trans", "", "trans", (Step("trans", ("loan_id",), "loan", down=True),), False)
TOWN = Dimension("town", "", "town", (Step("loan", ("town_id",), "town"),), True)
FEES = (Condition(Field("type"), "fee"),)


@pytest.mark.parametrize(
    ("measure", "cut", "side", "words"),
    [
        (
            Measure(AGGREGATES["lowest"], Field("balance")),
            300,
            BELOW,
            "lowest balance in trans is under 300",
        ),
        (
            Measure(AGGREGATES["mean"], Field("balance")),
            0,
            MISSING,
            "there are no trans rows with a value for balance",
        ),
        (
            Measure(AGGREGATES["count"], where=FEES),
            0.4,
            BELOW,
            "there are no trans rows with type = fee",
        ),
        (Measure(AGGREGATES["count"]), 2.5, ABOVE, "number of trans rows is at least 3"),
        (
            Measure(AGGREGATES["share"], where=FEES),
            0.25,
            ABOVE,
            "share of trans rows with type = fee is at least 25%",
        ),
        (
            Measure(AGGREGATES["highest"], Field("date", part="days")),
            365,
            BELOW,
            "latest date in trans is before 1971-01-01",
        ),
        (
            Measure(AGGREGATES["lowest"], Field("date", part="age")),
            30,
            BELOW,
            "days since the latest date in trans is under 30",
        ),
    ],
)
def test_claims_about_a_bag(measure, cut, side, words):
    assert claim(measure, TRANS, cut, side) == words


def test_a_parents_category_is_said_as_such():
    measure = Measure(AGGREGATES["share"], where=(Condition(Field("region"), "north"),))
    assert claim(measure, TOWN, 0.5, BELOW) == "region in town is not north"
    assert measure_value(1.0, measure, TOWN) == "yes"


@given(st.floats(-1e6, 1e6), st.floats(1e-2, 1e5), st.floats(0, 1), st.booleans())
def test_a_cut_point_lies_on_its_terms_slope_and_is_printed_as_it_is(low, width, degree, rising):
    ends = np.array([low, low + width])
    cut = float(cut_point(*ends[:: 1 if rising else -1], np.array(degree), np.array(False)))
    assert low < cut <= low + width
    printed = claim(Measure(AGGREGATES["mean"], Field("x")), TOWN, cut, BELOW).split()[-1]
    assert float(printed.replace(",", "")) == pytest.approx(cut, abs=width * 1e-4)
