import numpy as np
import pytest

import mrfcm
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph


def test_the_flat_map_has_the_planted_signs_and_rests_at_the_average_entity(fitted):
    planted, model = fitted()
    flat = model.to_map(6)
    assert len(flat.concepts) <= 7
    assert 0.3 < flat.kept <= 1
    assert f"{flat.kept:.0%}" in flat.note
    target, base = "churned = yes", model.explain(planted.database, 1).base
    assert flat.simulate()[target] == pytest.approx(1 / (1 + np.exp(-base)), abs=1e-5)
    age = next(name for name in flat.concepts if name.startswith("age is"))
    low, high = (flat.simulate(clamp={age: degree})[target] for degree in (0, 1))
    assert (high > low) == ("at least" in age)


def test_kept_is_the_share_of_variance_that_the_map_reproduces(fitted):
    planted, model = fitted("regression")
    db = planted.database
    flat = model.to_map(4)
    degrees = {}
    for low in model.levels.low:
        bags = collect_bags(Graph.of(db), low.dimension, np.arange(200))
        for c, row in enumerate(low.concept_values(low.pool(bags))):
            degrees.setdefault(low.concept_name(c), []).append(row)
    start = np.column_stack([*(degrees[name][0] for name in flat.concepts[:-1]), np.zeros(200)])
    scores = model.scores(db)[:, 0]
    missed = ((flat.step(start)[:, -1] - scores) ** 2).mean() / scores.var()
    assert flat.kept == pytest.approx(1 - missed, abs=0.01)
    assert model.to_map(1).kept < flat.kept < model.to_map(12).kept


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("suffix", ["json", "mmp"])
def test_a_flat_map_survives_its_files(fitted, tmp_path, paper, suffix):
    flat = fitted("multiclass", paper=paper)[1].to_map(5)
    flat.write(tmp_path / f"map.{suffix}")
    read = mrfcm.Map.read(tmp_path / f"map.{suffix}")
    assert read.edges == pytest.approx(flat.edges)
    assert read.drawing.info["description"] == flat.note


def test_the_papers_learner_lists_its_concepts(fitted):
    _, model = fitted(paper=True)
    table, weights = model.concepts(), model.map.weights
    once = 1e-6 * np.eye(len(weights))[:-1]
    for _ in range(model.levels.steps):
        once = np.tanh((once + once @ weights) / 2)
    edges = dict(zip(model.map.concepts, 2e6 * once[:, -1], strict=False))
    assert len(table) == sum(len(unit.weights) for unit in model.levels.low)
    wanted = (table["weight"] * table["dimension"].map(edges)).abs()
    assert table["influence"].tolist() == pytest.approx(sorted(wanted, reverse=True))
