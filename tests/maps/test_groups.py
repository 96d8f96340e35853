import json
import tracemalloc

import numpy as np
import pytest

from mrfcm import InputError, Map
from mrfcm.maps.ratings import Ratings

AB, BC = ("a", "b"), ("b", "c")
PEOPLE = {
    "Ann": Map.from_edges({AB: 0.9, BC: 0.6}),
    "Bo": Map.from_edges({AB: 0.3}, ["c", "b", "a"]),
    "Cy": Map.from_edges({AB: -0.3}),
}


@pytest.mark.parametrize(
    ("missing", "weight"), [("zero", 0.2), ("zero-if-known", 0.3), ("skip", 0.6)]
)
def test_each_meaning_of_a_missing_edge(missing, weight):
    assert Map.combine(PEOPLE, missing=missing).edges == pytest.approx({AB: 0.3, BC: weight})


def test_credibility_weighs_means_and_medians():
    assert Map.combine(PEOPLE, credibility={"Ann": 2}).edges == pytest.approx({AB: 0.45, BC: 0.3})
    assert Map.combine(PEOPLE, average="median").edges == {AB: 0.3}
    tied = Map.combine(PEOPLE, credibility=[1, 0, 1], average="median")
    assert tied.edges == pytest.approx({AB: 0.3, BC: 0.3})


def test_aliases_spacing_and_case_join_concepts():
    other = Map.from_edges({("A ", "bee"): 0.1, ("A ", "wasp"): 0.5})
    m = Map.combine([PEOPLE["Cy"], other], aliases={"bee": "b", "wasp": "b"})
    assert m.concepts == ["a", "b"]
    assert m.edges == {}
    assert m.agreement().loc[0, ["positive", "negative", "deviation"]].tolist() == [1, 1, 0.3]


def test_combining_keeps_shared_settings_and_refuses_others():
    steep = [m.replace(gain=3) for m in PEOPLE.values()]
    assert Map.combine(steep).gain == 3
    with pytest.raises(InputError, match="same gain"):
        Map.combine([*steep, PEOPLE["Ann"]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"aliases": {"a": "b", "b": "c"}}, "final name"),
        ({"credibility": {"Anne": 1}}, "Did you mean 'Ann'"),
        ({"credibility": [0, 0, 0]}, "at least one above 0"),
        ({"missing": "zeros"}, "Did you mean 'zero'"),
    ],
)
def test_mistakes_in_combining_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Map.combine(PEOPLE, **arguments)


def test_draws_take_opinions_in_proportion_to_credibility():
    m = Map.combine(PEOPLE, credibility=[0, 3, 1]).replace(rule="kosko", transfer="identity")
    values, counts = np.unique(m.uncertainty({"a": 1}, draws=8000).finals[:, 1], return_counts=True)
    assert values.tolist() == [-0.3, 0.3]
    assert counts / 8000 == pytest.approx([0.25, 0.75], abs=0.02)


def test_a_bootstrap_gives_the_standard_error_of_the_mean():
    m = Map.combine(PEOPLE).replace(rule="kosko", transfer="identity")
    drawn = m.uncertainty({"a": 1}, draws=3000, bootstrap=True).finals[:, 1]
    assert drawn.std() == pytest.approx(np.std([0.9, 0.3, -0.3]) / 3**0.5, rel=0.05)


def test_comparing_two_maps():
    result = PEOPLE["Ann"].compare(Map.from_edges({("a", "B"): -0.3, ("x", "a"): 0.3}))
    assert (result.shared, result.only_first, result.only_second) == (["a", "b"], ["c"], ["x"])
    assert (result.concept_overlap, result.edge_overlap, result.sign_agreement) == (0.5, 1 / 3, 0)
    assert result.distance == pytest.approx((1.2 + 0.6 + 0.3) / 3)
    assert result.to_frame()["kind"].tolist() == ["opposite sign", "only first", "only second"]


def rated(*terms, scale=None):
    return Ratings({f"E{at}": {AB: term} for at, term in enumerate(terms)}, scale)


def test_one_vote_gives_its_triangles_centroid():
    assert rated("+VH").to_map().edges[AB] == pytest.approx((0.75 + 1 + 1) / 3)
    assert rated("+VH").to_map(defuzzification="bisector").edges[AB] == pytest.approx(
        0.75 + 0.25 / 2**0.5
    )


@pytest.mark.parametrize("aggregation", ["max", "algebraic", "einstein", "hamacher"])
@pytest.mark.parametrize("defuzzification", ["centroid", "bisector", "mom"])
def test_opposite_votes_cancel_and_neighbours_meet_halfway(aggregation, defuzzification):
    assert rated("+H", "-H").to_map("mamdani", aggregation, defuzzification).edges == {}
    between = rated("+L", "+M").to_map("larsen", aggregation, defuzzification)
    assert between.edges[AB] == pytest.approx(0.375)


def test_a_scale_of_ones_own():
    scale = {"some": (0.1, 0.2, 0.4, 0.5), "much": (0.7, 0.05)}
    assert rated("some", "much", scale=scale).to_map(credibility=[0, 1]).edges[AB] == pytest.approx(
        0.7
    )
    assert rated("some", scale=scale).to_map().edges[AB] == pytest.approx(0.3)
    with pytest.raises(InputError, match="Did you mean 'much'"):
        rated("mutch", scale=scale)


def test_agreement_is_the_entropy_of_the_votes_cast():
    row = rated("+H", "+H", "+M", "-L", None).agreement().iloc[0]
    assert row[["votes", "term", "share", "entropy"]].tolist() == [4, "+H", 0.5, 1.5]


def test_one_map_with_two_spellings_changes_nothing_for_the_others():
    others = [Map.from_edges({("Rain", "PRICE"): 0.6}), Map.from_edges({("rain", "price"): 0.3})]
    slip = Map.from_edges({("Price", "x"): 0.3, ("price", "y"): 0.3})
    m = Map.combine([*others, slip])
    assert m.edges == pytest.approx(
        {("Rain", "Price"): 0.3, ("Price", "x"): 0.1, ("price", "y"): 0.1}
    )
    assert "price" not in Map.combine([*others, slip], aliases={"price": "Price"}).concepts


def test_case_matters_where_most_maps_make_it_matter():
    both, one = Map.from_edges({("r", "R"): 0.9}), Map.from_edges({("R", "x"): 0.9})
    m = Map.combine([both, both, one], aliases={"r": "radius"})
    assert m.edges == pytest.approx({("radius", "R"): 0.6, ("R", "x"): 0.3})


def test_an_alias_that_no_map_needs_is_only_noted(caplog):
    assert Map.combine(PEOPLE, aliases={"aa": "b"}).edges == Map.combine(PEOPLE).edges
    assert "'aa'" in caplog.text


def test_a_blank_map_has_no_say_and_keeps_its_place_among_credibilities():
    maps = [Map(np.zeros((2, 2)), AB), PEOPLE["Bo"], PEOPLE["Cy"]]
    assert Map.combine(maps, credibility=[9, 3, 1]).edges == pytest.approx({AB: 0.15})
    with pytest.raises(InputError, match="None of the maps has an edge"):
        Map.combine(maps[:1])


def test_draws_make_no_path_that_nobody_drew():
    m = Map.combine([Map.from_edges({AB: 1}), Map.from_edges({BC: 1})])
    assert m.uncertainty({"a": 1}, draws=200).to_frame().loc["c", "rises"] == 0


def test_reading_and_combining_take_room_in_proportion_to_the_edges(tmp_path):
    random = np.random.default_rng(0)
    drawn = ((who, a, b) for who in range(60) for a, b in random.integers(1500, size=(200, 2)))
    rows = "".join(f"P{who},c{a},c{b},0.5\n" for who, a, b in drawn)
    (tmp_path / "all.csv").write_text("participant,from,to,weight\n" + rows)
    tracemalloc.start()
    try:
        Map.combine(tmp_path / "all.csv").write(tmp_path / "group.json")
        assert tracemalloc.get_traced_memory()[1] < 100 * len(rows)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("missing", ["zero", "zero-if-known", "skip"])
def test_opinions_survive_a_file_and_being_split_into_blocks(tmp_path, monkeypatch, missing):
    m = Map.combine(PEOPLE, missing=missing)
    expected = m.agreement()
    m.write(tmp_path / "group.json")
    monkeypatch.setattr("mrfcm.maps.opinions.BLOCK_CELLS", 1)
    assert Map.read(tmp_path / "group.json").agreement().equals(expected)


def test_a_file_that_lists_every_participants_opinion_opens(tmp_path):
    edges = [{"source": "a", "target": "b", "weights": [0.2, None, 0.6]}]
    spread = {"type": "group", "participants": list(PEOPLE), "credibility": [1] * 3, "edges": edges}
    Map.from_edges({AB: 0.4}).write(path := tmp_path / "group.json")
    stored = json.loads(path.read_text())
    stored["map"]["spread"] = spread
    path.write_text(json.dumps(stored))
    assert Map.read(path).agreement().loc[0, ["drawn_by", "low", "high"]].tolist() == [2, 0.2, 0.6]
