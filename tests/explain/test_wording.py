import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.measures import Condition, Measure, Window
from mrfcm.dimensions.steps import Dimension, Field, Match, Step
from mrfcm.dimensions.wording import (
    ABOVE,
    BELOW,
    MISSING,
    claim,
    cut_point,
    measure_name,
    measure_value,
)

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
            "average balance in trans is missing",
        ),
        (
            Measure(AGGREGATES["count"], where=FEES),
            0.4,
            BELOW,
            "there are no trans with type = fee",
        ),
        (Measure(AGGREGATES["count"]), 2.5, ABOVE, "number of trans is at least 3"),
        (
            Measure(AGGREGATES["share"], where=FEES),
            0.25,
            ABOVE,
            "share of trans with type = fee is at least 25%",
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
            "time since the latest date in trans is under 30 days",
        ),
    ],
)
def test_claims_about_a_bag(measure, cut, side, words):
    assert claim(measure, TRANS, cut, side) == words


def test_a_parents_category_is_said_as_such():
    measure = Measure(AGGREGATES["share"], where=(Condition(Field("region"), "north"),))
    assert claim(measure, TOWN, 0.5, BELOW) == "region of its town is not north"
    assert measure_value(1.0, measure, TOWN) == "yes"


@pytest.mark.parametrize(
    ("part", "value", "words"),
    [
        ("age", 12 / 1440, "12 minutes"),
        ("lag", 0.25, "6 hours"),
        ("age", 1, "1 day"),
        ("weekday", 7, "Sunday"),
        ("month", 2, "February"),
        ("hour", 9, "09:00"),
    ],
)
def test_values_are_in_natural_units(part, value, words):
    assert measure_value(value, Measure(AGGREGATES["mean"], Field("at", part=part)), TOWN) == words


UP = Step("orders", ("shop_id",), "shops")
PEERS = UP, Step("orders", ("shop_id",), "shops", down=True)


@pytest.mark.parametrize(
    ("name", "match", "words"),
    [
        ("orders via shops", None, "orders of its shop"),
        ("orders of the same shop_id", None, "orders with the same shop_id"),
        (
            "orders via shops on the same weekday",
            Match("weekday", "at"),
            "orders of its shop on the same weekday",
        ),
        (
            "orders of the same shop_id with the same sku",
            Match("value", "sku", "sku"),
            "orders with the same shop_id and the same article",
        ),
    ],
)
def test_rows_are_named_by_how_they_are_reached(name, match, words):
    labels = (("orders", "sku", "article"),)
    dimension = Dimension(name, "", "orders", PEERS, False, match=match, labels=labels)
    measure = Measure(AGGREGATES["count"], window=Window(90))
    assert measure_name(measure, dimension) == f"number of {words} in the last 90 days"


@given(st.floats(-1e6, 1e6), st.floats(1e-2, 1e5), st.floats(0, 1), st.booleans())
def test_a_cut_point_lies_on_its_terms_slope_and_is_printed_as_it_is(low, width, degree, rising):
    ends = np.array([low, low + width])
    cut = float(cut_point(*ends[:: 1 if rising else -1], np.array(degree), np.array(False)))
    assert low < cut <= low + width
    printed = claim(Measure(AGGREGATES["mean"], Field("x")), TOWN, cut, BELOW).split()[-1]
    assert float(printed.replace(",", "")) == pytest.approx(cut, abs=width * 1e-4)
