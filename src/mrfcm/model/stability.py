"""How sure a model's weights are: bootstrap intervals and the stability of signs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.errors import DataError, check_between, check_count
from mrfcm.evaluation.groups import missing_as_singletons, repeated_subjects
from mrfcm.evaluation.results import Interval, Stability
from mrfcm.explain.attribution import output_for
from mrfcm.explain.to_map import Leading
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Link, Loss
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.model import Model
from mrfcm.parallel import in_jobs
from mrfcm.tables.database import Database, column_of

ROUNDS = 40
MIN_ROUNDS = 2
Weights = dict[tuple[str, str], float]

LEADING_CONCEPTS, LEADING_MEASURES = 12, 30
MIN_GROUPS = 10
MAX_ENTITIES_READ = 5_000


def bootstrap(
    model: Model,
    db: Any,
    rounds: int = ROUNDS,
    *,
    level: float = 0.9,
    seed: int | None = None,
    group: str | None = None,
    weights: ArrayLike | None = None,
    jobs: int | None = None,
) -> Model:
    """Refit on entities drawn with replacement, and give the model with its `stability`.

    `db` and `weights` are those that it was fitted with. Entities that share a value of the column
    `group` are drawn together; by default, so are dated entities that share their finest parent.
    Refits run on threads, unless `joblib.parallel_config` names another backend.
    """
    check_count("rounds", rounds, MIN_ROUNDS)
    check_between("level", level, 0.5, 1)
    db = model.open(db)
    examples = Examples.of(db, weights, model.event)
    examples.check()
    if examples.classes != model.classes:
        raise DataError("These tables have other classes than the model. Give its training tables.")
    refitter = Refitter.of(model, db, examples, group)
    seeds = np.random.default_rng(model.seed if seed is None else seed).integers(2**31, size=rounds)
    refits = [each for each in in_jobs(refitter.refit, seeds.tolist(), "Refitting", jobs) if each]
    if len(refits) < MIN_ROUNDS:
        raise DataError(f"{len(examples)} labelled entities are too few to draw again from.")
    leading = refitter.concept_weights(refitter.leading.points) if refitter.leading else {}
    products = model.map.concepts[len(model.levels.low) :][: len(model.levels.products)]
    learned = {edge: w for edge, w in model.map.edges.items() if edge[1] not in products}
    edges = _intervals(learned, [each.edges for each in refits], level)
    concepts = _intervals(leading, [each.concepts for each in refits], level)
    whole = dict.fromkeys(refitter.effects.edges if refitter.effects else (), 1.0)
    measures = _intervals(whole, [each.measures for each in refits], level)
    stability = Stability(len(refits), float(level), edges, concepts, measures)
    return replace(model, stability=stability)


def _intervals(
    fitted: Mapping[tuple[str, str], float],
    refits: Sequence[Mapping[tuple[str, str], float]],
    level: float,
) -> tuple[Interval, ...]:
    """Percentile intervals. A refit that lacks an edge gives it a weight of zero.

    A refit sees fewer different entities and shrinks more, so an interval is widened where it
    would leave out the model's own weight.
    """
    weights = np.array(list(fitted.values()))
    found = np.array([[refit.get(edge, 0.0) for edge in fitted] for refit in refits])
    lows, highs = np.quantile(found, [(1 - level) / 2, (1 + level) / 2], axis=0)
    figures = np.column_stack([weights, lows, highs, (found * weights > 0).mean(axis=0)]).tolist()
    pairs = zip(fitted, figures, strict=True)
    return tuple(Interval(*edge, *row).holding_weight for edge, row in pairs)


class Refit(NamedTuple):
    edges: Weights
    concepts: Weights
    measures: Weights


@dataclass(frozen=True, eq=False)
class Effects:
    """What the leading measures add to some entities' scores, to look for the same in refits."""

    link: Link
    edges: list[tuple[str, str]]  # a measure's code, and the target's concept that it moves most
    positions: Ints  # of those concepts
    points: Floats  # score, entity, measure
    scores: Floats

    @classmethod
    def of(cls, model: Model, graph: Graph, entities: Ints) -> "Effects":
        levels, curves = model.levels, model.curves(LEADING_MEASURES)
        places = {curve.code: at for at, curve in enumerate(curves)}
        states = levels.states(graph, entities)
        points = np.zeros((levels.outputs, len(entities), len(curves)))
        for part, scaling in zip(levels.parts, levels.scaling(states).T, strict=True):
            low = part.low
            own = [(m, places[s.code]) for m, s in enumerate(part.shown) if s.code in places]
            if not own:
                continue
            rows, columns = np.transpose(own)
            pooled = by_blocks(graph, low.dimension, entities, low.width, low.pool)
            for k in range(levels.outputs):
                points[k][:, columns] += (part.by_measure(pooled, k)[0][rows] * scaling).T
        positions = np.array([output_for(levels, curve.label).position for curve in curves], int)
        targets = levels.high.concepts[-levels.outputs :]
        edges = [(curve.code, targets[k]) for curve, k in zip(curves, positions, strict=True)]
        return cls(levels.link, edges, positions, points, levels.scores(states))

    def kept_by(self, link: Link, scores: Floats) -> Weights:
        """Regress a refit's scores on the measures' points, and on all the rest as one.

        A refit may choose another link. Its predictions are then compared, to first order.
        """
        changes, slopes = scores - self.scores, np.ones_like(scores)
        if link.loss_name != self.link.loss_name and link.task == "regression":
            expected, step = self.link.loss.expected, 1e-4 * self.scores.std() or 1.0
            changes = (link.numbers(scores) - self.link.numbers(self.scores))[:, None]
            slopes = (expected(self.scores + step) - expected(self.scores)) / step
        kept = np.ones(len(self.edges))
        for k in np.unique(self.positions):
            rest = self.scores[:, k] - self.points[k].sum(axis=1)
            basis = np.column_stack([self.points[k], rest, np.ones(len(rest))]) * slopes[:, [k]]
            found = np.linalg.lstsq(basis, changes[:, k], rcond=1e-5)[0][:-2]
            kept += np.where(self.positions == k, found, 0)
        return dict(zip(self.edges, kept.round(6).tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Refitter:
    model: Model
    db: Database
    examples: Examples
    groups: Ints  # of each example
    paths: Paths
    sample: Ints  # the examples on which a refit is read
    parts: Floats  # of the score in the sample: a column for each coarse concept, centred
    leading: Leading | None
    degrees: Floats  # of the leading concepts in the sample, centred
    effects: Effects | None

    @classmethod
    def of(cls, model: Model, db: Database, examples: Examples, group: str | None) -> "Refitter":
        graph, levels = Graph.of(db), model.levels
        sample = np.linspace(0, len(examples) - 1, min(len(examples), MAX_ENTITIES_READ), dtype=int)
        entities, leading = examples.entities[sample], None
        degrees: Floats = np.empty((len(sample), 0))
        parts = degrees
        if levels.is_additive:
            parts = levels.states(graph, entities) * levels.state_points.ravel()
            leading = Leading.of(levels, LEADING_CONCEPTS)
            degrees = leading.degrees(graph, entities)
        effects = Effects.of(model, graph, entities) if levels.is_additive else None
        groups = _groups(db, examples, group)
        paths, degrees = find_dimensions(db), degrees - degrees.mean(axis=0)
        parts = parts - parts.mean(axis=0)
        return cls(model, db, examples, groups, paths, sample, parts, leading, degrees, effects)

    def concept_weights(self, points: Floats) -> Weights:
        """Among several classes, each concept is followed for the one that it moves most."""
        assert self.leading is not None
        targets = self.model.map.concepts[-self.model.levels.outputs :]
        moved = np.abs(self.leading.points).argmax(axis=1)
        pairs = enumerate(zip(self.leading.names, moved, strict=True))
        return {(name, targets[k]): float(points[c, k]) for c, (name, k) in pairs}

    def refit(self, seed: int) -> Refit | None:
        """None if the draw is all alike."""
        size = int(self.groups.max()) + 1
        draws = np.random.default_rng(seed).integers(size, size=size)
        counts = np.bincount(draws, minlength=size)[self.groups]
        # Repeats become weights, or the learner's own validation would meet copies of its rows.
        drawn = replace(self.examples, weights=self.examples.weights * counts)
        drawn = drawn.take(np.flatnonzero(counts))
        try:
            levels = TrainingProblem(self.db, drawn, self.model.learner, self.paths, seed).train()
        except DataError:
            return None
        if self.effects is None:
            return Refit(levels.high.edges, {}, {})
        states = levels.states(Graph.of(self.db), self.examples.entities[self.sample])
        scores = levels.scores(states)
        into_target = self._into_target(levels, states, scores, counts[self.sample] == 0)
        into_target |= self._multiplied(scores)
        concepts = self.concept_weights(
            np.linalg.lstsq(self.degrees, scores - scores.mean(axis=0))[0]
        )
        measures = self.effects.kept_by(levels.link, scores)
        return Refit(levels.high.edges | into_target, concepts, measures)

    def _multiplied(self, scores: Floats) -> Weights:
        """The edges of products and their parts, by how much of each a refit's scores hold.

        A refit may reach the same product through other concepts, so names cannot be matched.
        """
        levels = self.model.levels
        if not levels.products:
            return {}
        slopes = np.linalg.lstsq(self.parts, scores[:, 0] - scores.mean())[0]
        names, own = levels.high.concepts, {at for pair in levels.products for at in pair}
        return {
            (names[at], names[-1]): float(slopes[at] * levels.high.weights[at, -1])
            for at in (*own, *range(len(levels.low), len(slopes)))
        }

    def _into_target(
        self, levels: Levels, states: Floats, scores: Floats, unseen: Bools
    ) -> Weights:
        """A state is its own part of the score, so as fitted its edge is positive even for noise.

        Here the edge's size follows the spread of that part. Its sign is whether the part goes with
        what the rest of the model gets wrong, on the entities that this refit did not draw.
        """
        parts, outputs = states * levels.state_points.ravel(), levels.outputs
        held = self.examples.take(self.sample[unseen])
        names, fitted, found = levels.high.concepts, self.model.map.edges, {}
        spreads = dict(zip(self.model.map.concepts, self.parts.std(axis=0), strict=False))
        for at, part in enumerate(parts.T):
            k = at % outputs
            edge = names[at], names[k - outputs]
            if edge in fitted and spreads[edge[0]] > 0:
                without = scores[unseen] - np.outer(part[unseen], np.arange(outputs) == k)
                sign = np.sign(_agreement(part[unseen], without, held, k, levels.link.loss))
                found[edge] = float(sign * fitted[edge] * part.std() / spreads[edge[0]])
        return found


def _agreement(part: Floats, scores: Floats, held: Examples, k: int, loss: Loss) -> float:
    if len(held) < 2 or not np.ptp(part):
        return 0.0
    predicted = loss.expected(scores)[:, k]
    centred = part - np.average(part, weights=held.weights)
    return float(held.weights @ (centred * (held.outputs[:, k] - predicted)))


def _groups(db: Database, examples: Examples, column: str | None) -> Ints:
    """Number the examples' groups. One that belongs to none is a group by itself."""
    if column is not None:
        codes = db.categories(db.target_table, column_of(db, db.target_table, column)).codes
    elif repeated := repeated_subjects(db, examples):
        return repeated.groups
    else:
        codes = _repeated_parent(db, examples.entities)
    return missing_as_singletons(codes[examples.entities])


def _repeated_parent(db: Database, entities: Ints) -> Ints:
    """Dated entities repeat the parent that they have most of, such as a driver or a customer."""
    table = db.tables[db.target_table]
    parents = [link.parent_rows for link in db.links if link.child == table.name and table.time]
    finest = max(parents, key=lambda rows: len(np.unique(rows[entities])), default=None)
    if finest is None or len(np.unique(finest[entities])) < MIN_GROUPS:
        return np.arange(table.size)
    return finest
