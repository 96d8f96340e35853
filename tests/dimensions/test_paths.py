import numpy as np
import pytest

from mrfcm import Database, InputError
from mrfcm.dimensions.paths import find_dimensions


def database(links, sizes=None, undirected=None, **schema):
    """Tables from {"child.key": "parent"}. The first parent is the target's table, `a`."""
    random = np.random.default_rng(0)
    names = dict.fromkeys(["a", *links.values(), *(key.split(".")[0] for key in links)])
    sizes = dict.fromkeys(names, 30) | (sizes or {})
    frames = {
        name: {"id": np.arange(sizes[name]), "x": random.random(sizes[name])} for name in names
    }
    tables = {name: {"primary_key": "id", "foreign_keys": []} for name in names}
    for key, parent in links.items():
        child, column = key.split(".")
        frames[child][column] = random.integers(sizes[parent], size=sizes[child])
        tables[child]["foreign_keys"].append({"from": column, "to": f"{parent}.id"})
        if undirected is not None and list(links.values()).count(parent) == 2:
            tables[child]["undirected"] = undirected
    frames["a"]["y"] = random.random(sizes["a"])
    return Database.open(frames, {"target": "a.y", "tables": tables, **schema})


def names(db):
    return [dimension.name for dimension in find_dimensions(db).kept]


CHAIN = {"b.k": "a", "c.k": "b", "d.k": "c", "e.k": "d"}


def test_paths_stop_at_the_depth_and_those_left_out_are_listed():
    paths = find_dimensions(database(CHAIN))
    assert [dimension.route for dimension in paths.kept] == [
        "a",
        "a > b",
        "a > b > c",
        "a > b > c > d",
    ]
    assert [(each.route, each.reason) for each in paths.left_out] == [
        ("a > b > c > d > e", "deeper than 3")
    ]
    assert names(database(CHAIN, depth=1)) == ["a", "b"]
    assert names(database(CHAIN, depth=4)) == ["a", "b", "c", "d", "e"]


def test_the_schema_can_name_its_own_paths():
    links = CHAIN | {"f.k": "a"}
    assert names(database(links, paths=[["b", "c", "d", "e"]])) == ["a", "b", "c", "d", "e"]
    assert names(database(links, paths=[["f.k"]])) == ["a", "f"]
    with pytest.raises(InputError, match=r"no foreign key leads to 'd'.*'a', 'c'"):
        names(database(links, paths=[["b", "d"]]))


def test_two_keys_to_one_table_are_followed_as_the_schema_says():
    links = {"b.payer": "a", "b.payee": "a"}
    assert names(database(links, undirected=True, depth=1)) == ["a", "b"]
    assert names(database(links, undirected=False, depth=1)) == ["a", "b (payee)", "b (payer)"]
    assert names(database(links, depth=1)) == ["a", "b", "b (payee)", "b (payer)"]


def test_a_self_reference_leads_both_up_and_down():
    assert {"a (its boss)", "a (by boss)"} <= set(names(database({"a.boss": "a"})))


def test_entities_that_share_a_parent_are_inputs_to_each_other_only_in_small_groups():
    assert names(database({"a.k": "b"}, {"a": 100, "b": 30})) == ["a", "b", "a via b"]
    paths = find_dimensions(database({"a.k": "b"}, {"a": 100, "b": 3}))
    assert [each.name for each in paths.kept] == ["a", "b"]
    assert [each.route for each in paths.left_out] == ["a > b > a"]


def test_a_path_through_a_hub_is_left_out_for_its_cost():
    db = database({"b.k": "a", "b.hub": "h", "c.hub": "h"}, {"b": 2000, "c": 2000, "h": 1})
    reasons = {each.route: each.reason for each in find_dimensions(db).left_out}
    assert reasons["a > b > h > c"] == "the join would have 4,000,000 rows"


def test_the_papers_dimensions_follow_from_its_five_tables(data):
    db = Database.open(data / "relational" / "mutagenesis_five_tables")
    assert [dimension.route for dimension in find_dimensions(db).kept] == [
        "mole",
        "mole > molatm > atom",
        "mole > molatm > atom > bond > atom_1",
    ]
