import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfcm import Map


def test_roles_degrees_and_paths():
    m = Map.from_edges({("a", "b"): -0.5, ("b", "c"): 0.5, ("a", "c"): 0.1}, "abcd")
    frame = m.centrality(paths=True)
    assert frame["role"].tolist() == ["driver", "ordinary", "receiver", "isolated"]
    assert frame["centrality"].tolist() == pytest.approx([0.6, 1, 0.6, 0])
    # The strong way from a to c, of length 4, passes b.
    assert frame["betweenness"].tolist() == pytest.approx([0, 1 / 6, 0, 0])
    assert frame.loc["a", "closeness"] == pytest.approx((1 / 2 + 1 / 4) / 3)
    assert m.structure().density == 3 / 16


def test_hierarchy_runs_from_a_ring_to_a_pecking_order():
    assert Map(np.roll(np.eye(6), 1, axis=1)).structure().hierarchy == 0
    assert Map(np.triu(np.ones((6, 6)), 1)).structure().hierarchy == pytest.approx(1)


@given(seed=st.integers(0, 10_000))
def test_loops_match_networkx(seed):
    random = np.random.default_rng(seed)
    m = Map(random.uniform(-1, 1, (7, 7)) * (random.random((7, 7)) < 0.35))
    expected = {}
    for cycle in nx.simple_cycles(m.to_networkx(), length_bound=4):
        first = cycle.index(min(cycle))
        weights = [m.edges[pair] for pair in zip(cycle, cycle[1:] + cycle[:1], strict=True)]
        expected[(*cycle[first:], *cycle[:first])] = np.prod(weights)
    loops = m.loops(longest=4)
    assert loops.complete
    assert {loop.concepts: loop.strength for loop in loops} == pytest.approx(expected)
    assert all((loop.kind == "balancing") == (expected[loop.concepts] < 0) for loop in loops)


def test_the_search_for_loops_stops_and_says_so():
    loops = Map(np.ones((40, 40))).loops(longest=40, most=100)
    assert (len(loops), loops.complete) == (100, False)
    assert max(len(loop.concepts) for loop in loops) == 2


def test_the_search_stops_where_paths_abound_and_short_loops_do_not(monkeypatch):
    monkeypatch.setattr("mrfcm.maps.structure.MAX_WORK", 10_000)
    layers = np.kron(np.roll(np.eye(12), 1, axis=1), np.ones((10, 10)))
    loops = Map(layers).loops(longest=11)
    assert (len(loops), loops.complete) == (0, False)


def test_a_map_draws_itself():
    m = Map.from_edges({("rain", "crop"): 0.5})
    assert {"rain", "crop"} <= {text.get_text() for text in m.plot().axes[0].texts}
    assert "<img" in m._repr_html_()
