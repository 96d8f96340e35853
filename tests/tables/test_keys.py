import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfcm import Database
from mrfcm.errors import DataError, SchemaError
from mrfcm.tables.encoded import NO_KEY, ORPHAN
from mrfcm.tables.texts import Texts

LONG = 12345678901234567890


def linked(parent, child):
    """Open two tables that are joined on all their columns."""
    names = list(parent)
    key = {"from": names, "to": [f"p.{name}" for name in names]}
    tables = {"p": {"primary_key": names}, "c": {"primary_key": [], "foreign_keys": [key]}}
    parent = {**parent, "y": [1] * len(parent[names[0]])}
    return Database.open({"p": parent, "c": child}, {"target": "p.y", "tables": tables})


def rows(parent, child):
    return linked({"k": parent}, {"k": child}).links[0].parent_rows.tolist()


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        (np.array([-100, 100], np.int8), np.array([100, 356, -100], np.int64), [1, ORPHAN, 0]),
        (np.array([300, 301], np.int64), np.array([44, 45], np.uint8), [ORPHAN, ORPHAN]),
        ([1, 2], ["2", " 1 ", "x", None], [1, 0, ORPHAN, NO_KEY]),
        (["1", "x"], [1.0, np.nan, 1.5], [0, NO_KEY, ORPHAN]),
        ([1, 2], ["2.0", "NA", ""], [1, NO_KEY, NO_KEY]),
        ([999, 1234], ["1,234", "999"], [1, 0]),
        (["007", "7"], ["7", "007", "07"], [1, 0, ORPHAN]),
        (["007", "7"], [7], [1]),
        (["NA", "nan"], ["nan", "NA"], [1, 0]),
        ([LONG, LONG + 1], [str(LONG + 1)], [1]),
        (np.array([LONG, LONG + 1], np.uint64), [Decimal(LONG + 1)], [1]),
        ([2**63 - 1, 2**63 - 2, -(2**63)], [str(2**63 - 2), "x"], [1, ORPHAN]),
        ([0, None], [None, 0], [NO_KEY, 0]),
        (["a", None, ""], [None, "", "a"], [NO_KEY, NO_KEY, 0]),
        (["é"], ["e\u0301"], [0]),
        (pd.Categorical(["b", "a"]), pd.Categorical(["a", None]), [1, NO_KEY]),
        ([dt.date(2020, 1, 2)], ["2020-01-02", "2020-01-03"], [0, ORPHAN]),
        ([], [1], [ORPHAN]),
        ([1], [], []),
    ],
)
def test_keys_join_by_value_whatever_their_type(parent, child, expected):
    assert rows(parent, child) == expected


def test_composite_keys_are_not_run_together():
    db = linked({"a": ["1", "12"], "b": ["23", "3"]}, {"a": [12, 1, 1, None], "b": [3, 23, 3, 3]})
    assert db.links[0].parent_rows.tolist() == [1, 0, ORPHAN, NO_KEY]
    assert db.find([(12, "3"), "1,23"]).tolist() == [1, 0]


PART = st.sampled_from([None, 0, 1, 2, 7, -5, 10**15, "7", "007", "a", "b"])


@given(st.data(), st.integers(1, 3))
def test_joins_match_a_dictionary(data, width):
    def spelled(key):
        return None if None in key else tuple(map(str, key))

    keys = st.tuples(*[PART] * width)
    parent = data.draw(st.lists(keys, unique_by=spelled, max_size=12))
    child = parent + data.draw(st.lists(keys, max_size=4))
    row_of = {spelled(key): row for row, key in enumerate(parent)} | {None: NO_KEY}
    frames = (
        {f"k{at}": [key[at] for key in side] for at in range(width)} for side in (parent, child)
    )
    found = linked(*frames).links[0].parent_rows
    assert found.tolist() == [row_of.get(spelled(key), ORPHAN) for key in child]


def test_a_repeated_primary_key_is_shown():
    with pytest.raises(DataError, match=r"p.k is a key, but '7' is in data rows 1 and 3"):
        rows(["7", "8", "7.0"], ["8"])


def test_orphans_are_counted_and_reported(caplog):
    rows([1, 2], [1, 9, 9, None])
    assert caplog.messages == ["c.k: 2 of 4 rows match no row of p (such as '9') and join nothing."]


def test_a_link_that_matches_nothing_is_refused():
    with pytest.raises(SchemaError, match=r"c.k: none of its 5 values is in p.k \(such as 'a'"):
        rows([1, 2], list("abcde"))


def test_keys_that_floats_have_rounded_are_refused():
    with pytest.raises(DataError, match="too large to keep every digit"):
        rows([2**60, 2**60 + 1], [float(2**60 + 1)])


def test_keys_come_back_as_written_and_can_be_found():
    numbered, padded = (linked({"k": keys}, {"k": []}) for keys in (["5", "7"], ["007", "7"]))
    assert numbered.keys().equals(pa.table({"k": [5, 7]}))
    assert numbered.find([7, "5", 7.0, np.int32(5)]).tolist() == [1, 0, 1, 0]
    assert numbered.find(pd.Series([7, 5])).tolist() == [1, 0]
    assert padded.keys()["k"].to_pylist() == ["007", "7"]
    assert padded.find([7, "007"]).tolist() == [1, 0]
    with pytest.raises(DataError, match="No row of p has k = '8'"):
        numbered.find([5, 8])


def test_entities_with_no_key_are_numbered():
    db = Database.open({"t": {"x": [0.5, 0.5], "y": [0, 1]}}, target="t.y")
    assert (db.keys().to_pydict(), db.find(["1"]).tolist()) == ({"row": [0, 1]}, [1])


@given(st.lists(st.none() | st.text("ab\0é", max_size=40), max_size=60), st.data())
def test_an_index_of_texts_finds_what_a_list_does(held, data):
    asked = [*data.draw(st.permutations(held)), *(each + "a" for each in held if each)]
    cut = data.draw(st.integers(0, len(held)))
    cells = pa.array(["skipped", *held], pa.string())[1:]
    texts = Texts(pa.chunked_array([cells[:cut], cells[cut:]]))
    expected = [held.index(each) if each is not None and each in held else -1 for each in asked]
    assert texts.places_of(Texts(pa.array(asked, pa.large_string()))).tolist() == expected
    assert texts.firsts.tolist() == [-1 if each is None else held.index(each) for each in held]


def test_many_long_keys_that_differ_in_one_place_all_join():
    keys = np.array([f"customer/eu-west/{i:06}/account/main" for i in range(150_000)])
    order = np.random.default_rng(0).permutation(len(keys))
    assert rows(keys[1:], keys[order]) == np.where(order, order - 1, ORPHAN).tolist()
