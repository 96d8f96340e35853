"""A few fine concepts that stand for a model, and the flat map that they make."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import check_count
from mrfcm.explain.attribution import base_scores, output_for
from mrfcm.explain.loadings import Loading, all_loadings
from mrfcm.levels.levels import Levels, concept_names
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import TermMap
from mrfcm.maps.map import Map
from mrfcm.maps.record import Drawing


@dataclass(frozen=True, eq=False)
class Leading:
    """The scores are about `base + (degrees - means) @ points`."""

    levels: Levels
    concepts: list[tuple[int, int]]  # as in the model's moments
    points: Floats
    base: Floats
    kept: float  # the share of the scores' variance that they reproduce

    @classmethod
    def of(cls, levels: Levels, count: int) -> "Leading":
        """Strongest first. Each carries its near-copies' points too."""
        moments, base = levels.moments, base_scores(levels)
        if moments is None:  # a model that rests on nothing
            return cls(levels, [], np.empty((0, levels.outputs)), base, 1.0)
        for at, (mean, _) in enumerate(moments.products, len(levels.low)):
            base = base + mean * levels.state_points[at]
        names = [_name(levels, *each) for each in moments.concepts.tolist()]
        moments = _choose(moments.take(np.sort(np.unique(names, return_index=True)[1])), count)
        points = moments.fitted_points()
        kept = float((points * moments.score_covariances).sum() / moments.variance)
        concepts = [(at, c) for at, c in moments.concepts.tolist()]
        return cls(levels, concepts, points, base, min(kept, 1.0))

    @property
    def names(self) -> list[str]:
        return [_name(self.levels, *each) for each in self.concepts]

    @property
    def means(self) -> Floats:
        products = self.levels.moments.products if self.levels.moments else ()
        means = [part.low.means for part in self.levels.parts]
        means += (np.array([(1 + mean) / 2]) for mean, _ in products)
        return np.array([means[at][c] for at, c in self.concepts])

    def degrees(self, graph: Graph, entities: Ints) -> Floats:
        """A row for each entity and a column for each concept."""
        levels, found = self.levels, np.empty((len(self.concepts), len(entities)))
        for owner in dict.fromkeys(at for at, _ in self.concepts):
            own = [row for row, (at, _) in enumerate(self.concepts) if at == owner]
            if owner >= len(levels.low):
                found[own] = (1 + levels.states(graph, entities)[:, owner]) / 2
            else:
                low = levels.parts[owner].low
                work = partial(_degrees, low, [self.concepts[row][1] for row in own])
                found[own] = by_blocks(graph, low.dimension, entities, low.concept_width, work)
        return found.T


def _name(levels: Levels, at: int, concept: int) -> str:
    is_product = at >= len(levels.low)
    return levels.high.concepts[at] if is_product else levels.low[at].concept_name(concept)


def _degrees(low: TermMap, concepts: list[int], bags: Bags) -> Floats:
    return low.concept_values(low.pool(bags))[concepts]


def _choose(moments: ConceptMoments, count: int) -> ConceptMoments:
    """A concept whose sign the later ones overturn is left out of a new try."""
    while True:
        chosen = moments.forward(count)
        few = moments.take(chosen)
        points = few.fitted_points()
        overturned = chosen[(points * few.points).sum(axis=1) <= 0]
        if not len(overturned):
            return few.take(np.argsort(-np.diag(few.covariances) * (points**2).sum(axis=1)))
        moments = moments.take(np.delete(np.arange(len(moments.favour)), overturned))


class ModelMap(Map):
    """A flat map that stands for a model. `note` says what `kept` is a share of."""

    kept: float
    note: str

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.note}"


def to_map(levels: Levels, concepts: int) -> ModelMap:
    check_count("concepts", concepts, 1)
    if not levels.is_additive:
        return _from_units(levels, concepts)
    leading = Leading.of(levels, concepts)
    note = f"It reproduces {leading.kept:.0%} of the variance of the model's scores in training."
    if products := [n for n in leading.names if n in levels.high.concepts[len(levels.low) :]]:
        note += (
            f" A flat map cannot multiply, so a product ({'; '.join(products)}) is a concept of "
            "its own, which is a half where either of its parts is at its average."
        )
    return _stating(_star(levels, leading), leading.kept, note)


def _star(levels: Levels, leading: Leading) -> Map:
    """Each concept rests at its mean, so that the map settles on the average entity."""
    size, outputs = len(leading.names), levels.outputs
    targets = levels.high.concepts[-outputs:]
    if levels.link.loss.is_log:
        targets = [output_for(levels).meaning]
    gain = float(np.abs(leading.points).max(initial=0)) or 1.0
    weights = np.zeros((size + outputs, size + outputs))
    weights[:size, size:] = leading.points / gain
    return Map(
        weights,
        concept_names(leading.names, targets),
        rule="kosko",
        transfer=["identity"] * size + [levels.link.loss.transfer] * outputs,
        gain=np.r_[np.ones(size), np.full(outputs, gain)],
        bias=np.r_[leading.means, leading.base - leading.means @ leading.points],
    )


def _from_units(levels: Levels, count: int) -> ModelMap:
    """The paper's two levels in one map: the heaviest fine concepts feed the high-level map.

    An edge of a flat map is read as an influence, so a loading whose path would mislead gets none.
    """
    high, fine = levels.high, all_loadings(levels)
    shown = [each for each in fine if not _misleads(each, high)][:count]
    edges = {(_flat_name(each), each.dimension): each.weight for each in shown}
    whole = sum(each.influence for each in fine)
    kept = sum(each.influence for each in shown) / whole if whole else 1.0
    names = dict.fromkeys([*(name for name, _ in edges), *high.concepts])
    flat = Map.from_edges(edges | high.edges, names).replace(rule=high.rule, transfer=high.transfer)
    note = (
        f"It has the whole high-level map and {kept:.0%} of the low-level weight that leads to "
        "the target. It pools no rows, so it shows the model's structure and not its scores."
    )
    if left_out := [_flat_name(each) for each in fine[:count] if _misleads(each, high)]:
        note += (
            " Left out, because the sign of its path is not the way that it moves the score or "
            f"goes with the label: {'; '.join(left_out)}."
        )
    return _stating(flat, kept, note)


def _flat_name(loading: Loading) -> str:
    return f"{loading.concept} in {loading.dimension}"


def _misleads(loading: Loading, high: Map) -> bool:
    edge = high.weights[high.concepts.index(loading.dimension), high.concepts.index(loading.target)]
    return bool(loading.weight * edge * loading.effect < 0) or loading.against_data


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
