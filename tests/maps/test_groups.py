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
        ({"aliases": {"aa": "b"}}, "Did you mean 'a'"),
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
