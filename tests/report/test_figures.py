import io
from dataclasses import replace
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from msgspec import structs

from mrfcm import InputError, Map
from mrfcm.report import notebook
from mrfcm.report.charts import _shares
from mrfcm.report.figures import plot_associations, plot_explanation, plot_map, plot_model
from mrfcm.report.layout import MAX_CONCEPTS, Sketch
from mrfcm.report.overview import Outline
from mrfcm.report.style import wrapped

FISHERY = Map.from_edges(
    {("$boats$ \\", "catch"): 0.8, ("catch", "stock"): -0.6, ("stock", "catch"): 0.4}
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def words(figure):
    """The figure's labels, once they are known to lie inside it and clear of each other."""
    texts = [text for text in figure.axes[-1].texts if text.get_text().strip()]
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    return [text.get_text().replace("\n", " ").replace("\N{MINUS SIGN}", "-") for text in texts]


def test_a_map_shows_its_names_and_weights():
    figure = plot_map(FISHERY)
    assert {*FISHERY.concepts, "+0.80", "-0.60", "+0.40"} <= set(words(figure))
    figure.savefig(io.BytesIO(), format="pdf")


def test_an_edge_whose_interval_reaches_zero_is_dashed():
    sketch = Sketch.of(FISHERY.with_margin(0.5))
    assert sketch.edges.weights[sketch.unstable].tolist() == [0.4]
    assert "sign unsure" in words(plot_map(FISHERY.with_margin(0.5)))


def test_a_figure_shrinks_into_the_axes_given():
    figure, axes = plt.subplots(1, 2, figsize=(5, 2))
    assert plot_map(FISHERY, axes[1]) is figure
    assert "catch" in words(figure)


def test_a_large_map_is_cut_to_its_centre_and_says_so():
    edges = {("hub", f"c{at}"): at / 200 for at in range(1, 200)}
    sketch = Sketch.of(Map.from_edges(edges))
    assert set(sketch.names) == {"hub", *(f"c{at}" for at in range(201 - MAX_CONCEPTS, 200))}
    assert "of 200 concepts" in sketch.omission


def test_the_papers_model_shows_its_weights(others):
    model, _ = others["paper"]
    weights = {f"{model.map.edges[each.name, 'left = yes']:+.2f}" for each in model.dimensions}
    assert {"customers", "orders", "left = yes", *weights} <= set(words(plot_model(model)))
    assert weights <= set(words(plot_associations(model)))


def test_a_driver_raises_what_the_link_says_it_raises(others):
    model, _ = others["paper"]
    link = structs.replace(model.levels.link, slopes=(-model.levels.link.slopes[0],))
    for each in (model, replace(model, levels=replace(model.levels, link=link))):
        driver = Outline.of(each).drivers[0]
        state = np.array([[dimension.name == driver.name for dimension in each.dimensions]], float)
        assert driver.sign == np.sign(each.levels.scores(state) - each.levels.scores(0 * state))


def test_long_names_break_between_their_words():
    assert wrapped("Demersal_Fish_Large", 14, 3) == "Demersal_Fish_\nLarge"
    assert wrapped("Phytoplankton in bloom", 11, 3) == "Phytoplankton\nin bloom"


def test_several_classes_are_drawn_one_at_a_time(others):
    model, _ = others["multiclass"]
    assert "left (3 classes)" in words(plot_model(model))
    assert "left = low" in words(plot_associations(model, label="low"))
    with pytest.raises(InputError, match="No class 'lo'"):
        plot_associations(model, label="lo")


def test_an_explanation_runs_from_its_base_to_its_score(model, db):
    explanation = model.explain(db, "person-0003")
    shown = words(plot_explanation(explanation, top=1))
    for label, score in (
        ("the average entity", explanation.base),
        (explanation.meaning, explanation.score),
    ):
        assert float(shown[shown.index(label) + 1]) == pytest.approx(score, abs=0.051)
    assert "everything else" in shown


def test_bars_follow_the_quantiles():
    quantiles = np.array([0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5.0])
    assert _shares(quantiles, np.array([0, 2.5, 5])) == pytest.approx([0.75, 0.25])


def test_notebooks_get_text_and_no_script(model, db, hostile):
    cells = [
        notebook.model_html(model),
        notebook.explanation_html(model.explain(db, "person-0003")),
        notebook.map_html(Map.from_edges({(hostile, "b"): 1})),
    ]
    assert not any("<script" in cell or hostile in cell for cell in cells)
    assert all("&lt;img src=x" in cell for cell in cells[:2])
    assert "2 concepts" in cells[2]
    assert plt.get_fignums() == []
