"""How sure a model's weights are: bootstrap intervals and the stability of signs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import DataError, check_between, check_count
from mrfcm.evaluation.groups import missing_as_singletons, repeated_subjects
from mrfcm.evaluation.results import Interval, Stability
from mrfcm.explain.attribution import output_for
from mrfcm.explain.to_map import Leading
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import Loss
from mrfcm.levels.supervised.assembly import associations
from mrfcm.levels.supervised.halves import Half, Halves
from mrfcm.levels.supervised.learner import Supervised
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.model import Model
from mrfcm.parallel import in_jobs, serial_blas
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
    """Refit on resampled entities, and give the model with its `stability`.

    The default learner is refitted on random halves, and the paper's on draws with replacement.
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
    groups, paths = _groups(db, examples, group), find_dimensions(db)
    seed = model.seed if seed is None else seed
    seeds = np.random.default_rng(seed).integers(2**31, size=rounds).tolist()
    problem, refitter = TrainingProblem(db, examples, model.learner, paths, seed), None
    if isinstance(model.learner, Supervised):
        refitter = Refitter.of(model, model.learner, problem, groups)
        work: Callable[[int], list[Refit]]
        work, seeds = refitter.refit, seeds[::2] if groups.any() else []
    else:
        work = partial(_drawn_again, problem, groups)
    refits = [each for found in in_jobs(work, seeds, "Refitting", jobs) for each in found][:rounds]
    if len(refits) < MIN_ROUNDS:
        raise DataError(f"{len(examples)} labelled entities are too few to draw again from.")
    leading = refitter.concept_weights(refitter.leading.points) if refitter else {}
    products = model.map.concepts[len(model.levels.low) :][: len(model.levels.products)]
    learned = {edge: w for edge, w in model.map.edges.items() if edge[1] not in products}
    edges = _intervals(learned, [each.edges for each in refits], level)
    concepts = _intervals(leading, [each.concepts for each in refits], level)
    whole = dict.fromkeys(refitter.effects.edges if refitter else (), 1.0)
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
        return cls(edges, positions, points, levels.scores(states))

    def kept_by(self, scores: Floats) -> Weights:
        """Regress a refit's scores on the measures' points, and on all the rest as one."""
        changes = scores - self.scores
        kept = np.ones(len(self.edges))
        for k in np.unique(self.positions):
            rest = self.scores[:, k] - self.points[k].sum(axis=1)
            basis = np.column_stack([self.points[k], rest, np.ones(len(rest))])
            found = np.linalg.lstsq(basis, changes[:, k], rcond=1e-5)[0][:-2]
            kept += np.where(self.positions == k, found, 0)
        return dict(zip(self.edges, kept.round(6).tolist(), strict=True))


def _drawn_again(problem: TrainingProblem, groups: Ints, seed: int) -> list[Refit]:
    """One refit from the start, or none if the draw is all alike."""
    size, examples = int(groups.max()) + 1, problem.examples
    counts = np.bincount(np.random.default_rng(seed).integers(size, size=size), minlength=size)
    # Repeats become weights, or the learner's own validation would meet copies of its rows.
    drawn = replace(examples, weights=examples.weights * counts[groups])
    try:
        levels = replace(problem.on(drawn.take(np.flatnonzero(counts[groups]))), seed=seed).train()
    except DataError:
        return []
    return [Refit(levels.high.edges, {}, {})]


@dataclass(frozen=True, eq=False)
class Refitter:
    """Looks for a model's edges, concepts and measures in refits of the default learner."""

    model: Model
    halves: Halves
    sample: Examples  # on which a refit is read
    parts: Floats  # of the score in the sample: a column for each coarse concept, centred
    leading: Leading
    degrees: Floats  # of the leading concepts in the sample, centred
    effects: Effects

    @classmethod
    def of(
        cls, model: Model, learner: Supervised, problem: TrainingProblem, groups: Ints
    ) -> "Refitter":
        graph, levels, examples = Graph.of(problem.db), model.levels, problem.examples
        with serial_blas:
            given = problem.db, problem.paths.kept, examples, levels.link.loss, problem.seed
            level, order = learner.settled(*given)
        read = np.arange(min(len(examples), MAX_ENTITIES_READ))
        sample, leading = examples.take(order[read]), Leading.of(levels, LEADING_CONCEPTS)
        entities = examples.entities[order] if levels.products else sample.entities
        parts = levels.states(graph, entities) * levels.state_points.ravel()
        products = parts.T[len(levels.low) :] if levels.products else np.empty((0, len(order)))
        halves = Halves(level, groups[order], read, levels.dimensions, products)
        parts, degrees = parts[read], leading.degrees(graph, sample.entities)
        effects = Effects.of(model, graph, sample.entities)
        parts, degrees = parts - parts.mean(axis=0), degrees - degrees.mean(axis=0)
        return cls(model, halves, sample, parts, leading, degrees, effects)

    def concept_weights(self, points: Floats) -> Weights:
        """Among several classes, each concept is followed for the one that it moves most."""
        targets = self.model.map.concepts[-self.model.levels.outputs :]
        moved = np.abs(self.leading.points).argmax(axis=1)
        pairs = enumerate(zip(self.leading.names, moved, strict=True))
        return {(name, targets[k]): float(points[c, k]) for c, (name, k) in pairs}

    def refit(self, seed: int) -> list[Refit]:
        return [self._read(half) for half in self.halves.refit(seed)]

    def _read(self, half: Half) -> Refit:
        edges = self._between(half) | self._into_target(half) | self._multiplied(half.scores)
        centred = half.scores - half.scores.mean(axis=0)
        concepts = self.concept_weights(np.linalg.lstsq(self.degrees, centred)[0])
        return Refit(edges, concepts, self.effects.kept_by(half.scores))

    def _between(self, half: Half) -> Weights:
        """The associations, over the entities that this refit learned from."""
        levels, shares = self.model.levels, self.sample.weights * ~half.unseen
        found: Weights = {}
        for k in range(levels.outputs if len(half.parts) and shares.any() else 0):
            states, names = half.parts[:, k].copy(), levels.high.concepts[k :: levels.outputs]
            for at in {at for pair in levels.products for at in pair}:
                states[at] = self.parts[:, at]  # A refit has no such concept of its own.
            states -= np.average(states, axis=1, weights=shares)[:, None]
            weights = associations(states, shares / shares.sum())
            found |= {(names[a], names[b]): weights[a, b] for a, b in np.argwhere(weights).tolist()}
        return found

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

    def _into_target(self, half: Half) -> Weights:
        """A state is its own part of the score, so as fitted its edge is positive even for noise.

        Here the edge's size follows the spread of that part. Its sign is whether the part goes with
        what the rest of the model gets wrong, on the entities that this refit did not see.
        """
        levels, scores, unseen = self.model.levels, half.scores, half.unseen
        held, outputs = self.sample.take(np.flatnonzero(unseen)), levels.outputs
        names, fitted, found = levels.high.concepts, self.model.map.edges, {}
        spreads = dict(zip(self.model.map.concepts, self.parts.std(axis=0), strict=False))
        for at, part in enumerate(half.parts.reshape(-1, len(scores))):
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
