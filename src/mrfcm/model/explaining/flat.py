"""A model as a small flat map, for the tools that work on those."""

import numpy as np

from mrfcm.limits import check_count
from mrfcm.maps.drawing import Drawing
from mrfcm.maps.map import Map
from mrfcm.model.explaining.leading import Leading
from mrfcm.model.explaining.parts import has_terms
from mrfcm.model.levels import Levels, concept_names
from mrfcm.model.summary import concept_table


class ModelMap(Map):
    """A flat map that stands for a model. `note` says what `kept` is a share of."""

    kept: float
    note: str

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.note}"


def to_map(levels: Levels, concepts: int) -> ModelMap:
    check_count("concepts", concepts, 1)
    if not has_terms(levels):
        return _from_units(levels, concepts)
    leading = Leading.of(levels, concepts)
    note = f"It reproduces {leading.kept:.0%} of the variance of the model's scores in training."
    return _stating(_star(levels, leading), leading.kept, note)


def _star(levels: Levels, leading: Leading) -> Map:
    """Each concept rests at its mean, so that the map settles on the average entity."""
    size, outputs = len(leading.names), levels.outputs
    gain = float(np.abs(leading.points).max(initial=0)) or 1.0
    weights = np.zeros((size + outputs, size + outputs))
    weights[:size, size:] = leading.points / gain
    last = "logistic" if levels.link.task == "binary" else "identity"
    return Map(
        weights,
        concept_names(leading.names, levels.high.concepts[-outputs:]),
        rule="kosko",
        transfer=["identity"] * size + [last] * outputs,
        gain=np.r_[np.ones(size), np.full(outputs, gain)],
        bias=np.r_[leading.means, leading.base - leading.means @ leading.points],
    )


def _from_units(levels: Levels, count: int) -> ModelMap:
    """The paper's two levels in one map: the heaviest fine concepts feed the high-level map."""
    high, fine = levels.high, concept_table(levels)
    edges = {
        (f"{each.concept} in {each.dimension}", each.dimension): each.weight
        for each in fine[:count].itertuples()
    }
    whole = fine["influence"].sum()
    kept = float(fine["influence"][:count].sum() / whole) if whole else 1.0
    names = dict.fromkeys([*(name for name, _ in edges), *high.concepts])
    flat = Map.from_edges(edges | high.edges, names).replace(rule=high.rule, transfer=high.transfer)
    note = (
        f"It has the whole high-level map and {kept:.0%} of the low-level weight that leads to "
        "the target. It pools no rows, so it shows the model's structure and not its scores."
    )
    return _stating(flat, kept, note)


def _stating(flat: Map, kept: float, note: str) -> ModelMap:
    info = {"name": flat.concepts[-1], "version": "1.1", "description": note}
    stated = ModelMap(
        flat.weights,
        flat.concepts,
        flat.rule,
        flat.transfer,
        flat.gain,
        flat.bias,
        drawing=Drawing(info),
    )
    stated.kept, stated.note = kept, note
    return stated
