"""From weighted fine concepts to the two levels, with their associations and statistics."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, repeat
from typing import NamedTuple

import numpy as np
from msgspec import structs

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel, vector_kernel
from mrfcm.dimensions.graph import Graph, Groups
from mrfcm.dimensions.measures import Family, keep_measures
from mrfcm.dimensions.sharing import most_repeats
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms, concept_values
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels, concept_names
from mrfcm.levels.losses import Link
from mrfcm.levels.shown import shown_measures
from mrfcm.levels.supervised.deciles import safe_deciles
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import Tally, TermMap, undecided
from mrfcm.maps.map import Map
from mrfcm.parallel import in_threads

# No association weaker than this is drawn, however many entities support it.
MIN_PENALTY = 0.05
SWEEPS = 50

# Every figure here comes from the first of the shuffled entities.
ENTITIES_DESCRIBED = 2_000
MEASURES_TALLIED = 50  # the strongest of each low-level map. Only a full model has more.
# So many of the strongest concepts compete for so many places in the moments.
CONTENDERS, SURROGATE_CONCEPTS = 400, 60
FAVOUR_OF_PAIRS = 0.25  # two terms are harder to read than one, so they must gain much more

# A state of 1 is at least this many times the largest in training, to leave room for new entities.
HEADROOM = 1.5


@dataclass(frozen=True, eq=False)
class DimensionFit:
    """One dimension's fine concepts, and what they do for the training entities."""

    dimension: Dimension
    families: Sequence[Family]
    measures: Floats  # measure, entity
    terms: Terms
    concepts: Ints
    points: Floats  # concept, output
    scores: Floats  # output, entity; with a mean of zero
    is_constrained: bool  # whether one of its measures must rise or fall

    def times(self, factor: float) -> "DimensionFit":
        return replace(self, points=self.points * factor, scores=self.scores * factor)


class Product(NamedTuple):
    """It adds `weight` times the scores of two parts."""

    first: int
    second: int
    weight: float


def split(design: Design, fit: Fit, lookups: Collection[int] = ()) -> list[DimensionFit]:
    """The last fit by dimension. `lookups` are measures in a look-up."""
    candidates = design.candidates
    owners = design.owners_of(fit)

    def part(owner: int) -> DimensionFit:
        terms, concepts, points, wanted = fit.part(owners == owner)
        own = np.arange(*candidates.bounds[owner : owner + 2])
        families = keep_measures(candidates.families[owner], np.isin(own, wanted).tolist())
        firsts = wanted[np.cumsum([0, *map(len, families[:-1])])].tolist()
        families = tuple(
            structs.replace(family, is_lookup=True)
            if first in lookups and len(family) > 1
            else family
            for family, first in zip(families, firsts, strict=True)
        )
        measures, points = candidates.values[wanted], points[:, -1:]
        scores = design.scores_of(terms, concepts, points, measures)[0]
        about = candidates.dimensions[owner], families, measures, terms, concepts
        return DimensionFit(*about, points[:, 0], scores, bool(candidates.signs[wanted].any()))

    parts = in_threads(part, np.unique(owners).tolist(), len(design) > 1_000)
    return [each for each in parts if each.scores.any()]


def associations(states: Floats, shares: Floats) -> Floats:
    """Fit each standardised state on the others by the lasso. Row = source."""
    covariances = (states * shares) @ states.T
    spreads = np.sqrt(np.diag(covariances))
    spreads[spreads == 0] = np.inf
    # The size that chance alone would give the largest of these correlations.
    chance = np.sqrt(2 * np.log(len(states) ** 2 + 1) * (shares @ shares))
    weights = np.zeros_like(covariances)
    _lasso(covariances / np.outer(spreads, spreads), max(chance, MIN_PENALTY), weights)
    return weights


@kernel
def _lasso(correlations: Floats, penalty: float, weights: Floats) -> None:
    size = len(weights)
    for target in range(size):
        for _ in range(SWEEPS):
            for source in range(size):
                pull = correlations[source, target]
                for other in range(size):
                    if other != source:
                        pull -= correlations[source, other] * weights[other, target]
                if source != target:
                    weights[source, target] = np.sign(pull) * min(max(abs(pull) - penalty, 0), 1)


@dataclass(frozen=True, eq=False)
class Description:
    lows: tuple[TermMap, ...]
    moments: ConceptMoments | None
    shift: Floats  # the parts' scores where every concept is at its mean


def describe(
    parts: Sequence[DimensionFit],
    products: Sequence[Product],
    bounds: Floats,
    weights: Floats,
    scaling: Floats,
    repeats: int,
) -> Description:
    """`bounds` are the scores that each part's states stand for at 1.

    `scaling` is by how much other parts strengthen each one, for each entity.
    """
    shares = weights[:ENTITIES_DESCRIBED] / weights[:ENTITIES_DESCRIBED].sum()
    scores = np.zeros((bounds.shape[1], len(shares)))
    for part in parts:
        scores += part.scores[:, : len(shares)]
    shift = scores @ shares
    for part, own in zip(parts, scaling, strict=True):
        scores += (part.scores * (own - 1))[:, : len(shares)]
    # Centred and weighted like this, a product of two rows is their covariance.
    scores = (scores - (scores @ shares)[:, None]) * np.sqrt(shares)
    lows, contenders = [], list[tuple[float, int, int]]()
    for at, part in enumerate(parts):
        low = _low_level_map(part, bounds[at], shares, scores, scaling[at, : len(shares)], repeats)
        strengths = low.spreads * np.linalg.norm(part.points, axis=1)
        strongest = np.argsort(-strengths, kind="stable")[:CONTENDERS]
        contenders += zip((-strengths[strongest]).tolist(), repeat(at), strongest.tolist())
        lows.append(low)
    if not scores.any():
        return Description(tuple(lows), None, shift)
    concepts, rows = sorted(each[1:] for each in sorted(contenders)[:CONTENDERS]), list[Floats]()
    for at, own in groupby(concepts, key=lambda each: each[0]):
        rows += list(_centred(parts[at], lows[at], [c for _, c in own], shares))
    points = [parts[at].points[c] for at, c in concepts]
    favour = [1 if parts[at].concepts[c, 1] == NO_TERM else FAVOUR_OF_PAIRS for at, c in concepts]
    joint = []
    for at, (first, second, weight) in enumerate(products, len(parts)):
        one, other = (
            parts[each].scores[0, : len(shares)] / bounds[each] for each in (first, second)
        )
        product = (one - one @ shares) * (other - other @ shares)
        rows.append((product - product @ shares) * np.sqrt(shares) / 2)
        joint.append((float(product @ shares), 2 * float(np.linalg.norm(rows[-1]))))
        concepts.append((at, 0))
        points.append(2 * weight * bounds[first] * bounds[second])
        favour.append(1)
    centred = np.array(rows)
    moments = ConceptMoments(
        np.array(concepts),
        np.array(favour, float),
        np.array(points),
        centred @ centred.T,
        centred @ scores.T,
        float((scores**2).sum()),
        tuple(joint),
    )
    return Description(tuple(lows), moments.take(moments.forward(SURROGATE_CONCEPTS)), shift)


def _centred(part: DimensionFit, low: TermMap, chosen: list[int], shares: Floats) -> Floats:
    """Some concepts' values, centred and weighted as the scores are."""
    used, pairs = np.unique(part.concepts[chosen], return_inverse=True)
    pairs = np.where(part.concepts[chosen] == NO_TERM, NO_TERM, pairs.reshape(-1, 2))
    degrees = part.terms.take(used).values(part.measures[:, : len(shares)])
    values = concept_values(degrees, pairs)
    values -= low.means[chosen, None]
    values *= np.sqrt(shares)
    return values


def _low_level_map(
    part: DimensionFit,
    bounds: Floats,
    shares: Floats,
    scores: Floats,
    scaling: Floats,
    repeats: int,
) -> TermMap:
    measures = np.ascontiguousarray(part.measures[:, : len(shares)])
    largest = np.abs(part.points).max(axis=0)
    low = TermMap(
        part.dimension,
        tuple(part.families),
        undecided(part.terms, part.families, measures),
        part.concepts,
        _ratio(part.points, largest),
        _ratio(largest, bounds),
        np.zeros(len(part.concepts)),
        np.zeros(len(part.concepts)),
        np.zeros(len(measures)),
        np.zeros(len(measures)),
        safe_deciles(measures, repeats),
        np.isnan(measures).mean(axis=1),
    )
    # A concept of two terms counts half for the measure of each.
    owners = low.shown_as[part.terms.measures[part.concepts]]
    owners[part.concepts == NO_TERM] = -1
    points = part.points / (part.concepts != NO_TERM).sum(axis=1, keepdims=True)
    readers = Groups.of(owners.ravel(), len(measures))
    _fill_statistics(
        part.terms.values(measures), part.concepts, readers.starts, readers.members // 2, points,
        shares, np.sqrt(shares) * scaling, scores, low.means, low.spreads, low.influences,
        low.shares,
    )  # fmt: skip
    low.shares[:] = _ratio(low.shares, (scores**2).sum())
    return low


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


@vector_kernel
def _fill_statistics(
    terms: Floats,
    concepts: Ints,
    starts: Ints,
    readers: Ints,
    points: Floats,
    shares: Floats,
    scaling: Floats,
    scores: Floats,
    means: Floats,
    spreads: Floats,
    influences: Floats,
    covariances: Floats,
) -> None:
    """Each concept's mean and spread. For each measure, the spread of the points that its `readers`
    give, and their covariance with the scores."""
    size = len(shares)
    centred = np.empty(size)
    for measure in range(len(influences)):
        if starts[measure] == starts[measure + 1]:
            continue
        effects = np.zeros((points.shape[1], size))
        for concept in readers[starts[measure] : starts[measure + 1]]:
            first, second = concepts[concept, 0], concepts[concept, 1]
            mean = variance = 0.0
            for e in range(size):
                centred[e] = terms[first, e]
            for e in range(size if second != NO_TERM else 0):
                centred[e] *= terms[second, e]
            for e in range(size):
                mean += centred[e] * shares[e]
            for e in range(size):
                variance += (centred[e] - mean) ** 2 * shares[e]
                centred[e] = (centred[e] - mean) * scaling[e]
            means[concept], spreads[concept] = mean, np.sqrt(variance)
            for output in range(len(effects)):
                weight = points[concept, output]
                for e in range(size):
                    effects[output, e] += weight * centred[e]
        variance = covariance = 0.0
        for output in range(len(effects)):
            for e in range(size):
                variance += effects[output, e] ** 2
                covariance += effects[output, e] * scores[output, e]
        influences[measure], covariances[measure] = np.sqrt(variance), covariance


def assemble(
    design: Design,
    parts: Sequence[DimensionFit],
    products: Sequence[Product],
    scores: Floats,
    examples: Examples,
    graph: Graph,
) -> Levels:
    """`scores` are those of the training entities. Each part and product adds to their mean."""
    shift, unit = design.loss.restored(design.centre, design.unit)
    outputs, shares = scores.shape[1], design.weights / len(design)
    parts = [part.times(unit) for part in parts]
    products = [each._replace(weight=each.weight / unit) for each in products]
    # Each of two parts is credited with half of their product.
    scaling, bias = np.ones((len(parts), len(design))), shares @ scores * unit + shift
    for first, second, weight in products:
        scaling[[first, second]] += (
            weight / 2 * np.vstack([parts[second].scores, parts[first].scores])
        )
        bias = bias - weight * shares @ (parts[first].scores * parts[second].scores)[0]
    bounds = _bounds(parts, shares).reshape(-1, outputs)
    repeats = most_repeats(graph, examples.entities[:ENTITIES_DESCRIBED])
    described = describe(parts, products, bounds, shares, scaling, repeats)
    addends = np.c_[np.ones(len(design)), examples.weights, examples.outputs]
    addends[:, 2:] *= addends[:, 1:2]
    lows = _named([_tallied(*each, addends) for each in zip(described.lows, parts, strict=True)])
    joint = [each.weight * bounds[each.first] * bounds[each.second] for each in products]
    points, coarse = np.vstack([bounds, *joint]), bounds.size
    gain, size = float(np.abs(points).max(initial=0)) or 1.0, points.size
    weights = np.zeros((size + outputs, size + outputs))
    for k in range(outputs if parts else 0):
        own = np.arange(k, coarse, outputs)
        weights[k:size:outputs, size + k] = points[:, k] / gain
        weights[np.ix_(own, own)] = associations(np.array([p.scores[k] for p in parts]), shares)
    for at, product in enumerate(products):
        weights[[product.first, product.second], coarse + at] = 0.5
    suffixes = [f": {label}" for label in examples.classes] if outputs > 1 else [""]
    names = [low.name + suffix for low in lows for suffix in suffixes]
    names += (f"{lows[a].name} \N{MULTIPLICATION SIGN} {lows[b].name}" for a, b, _ in products)
    high = Map(
        weights,
        concept_names(names, examples.output_names),
        rule="kosko",
        transfer="identity",
        gain=np.r_[np.ones(size), np.full(outputs, gain)],
        bias=np.r_[np.zeros(size), bias + described.shift],
    )
    line = (1.0,) * outputs, (0.0,) * outputs
    link = Link(examples.task, examples.classes, *line, design.loss.name, *examples.limits)
    pairs = tuple((each.first, each.second) for each in products)
    return Levels(lows, high, link, moments=described.moments, products=pairs)


def _tallied(low: TermMap, part: DimensionFit, addends: Floats) -> TermMap:
    """Count all the training entities in each row of the scorecard."""
    weakest = np.sort(low.influences)[-MEASURES_TALLIED:][0]
    places = np.flatnonzero(low.influences[low.leaders] >= weakest)
    tallies: list[tuple[Tally, ...]] = [()] * len(low.leaders)
    for at, shown in zip(places.tolist(), shown_measures(low, places), strict=True):
        tallies[at] = shown.tallied(part.measures, addends)
    return structs.replace(low, tallies=tuple(tallies))


def _named(lows: Sequence[TermMap]) -> tuple[TermMap, ...]:
    """A dimension's second coarse concept is called after its measure."""
    named: dict[str, TermMap] = {}
    for low in lows:
        title = shown_measures(low)[0].name if low.name in named else ""
        while title in named:
            title += "'"
        named[title or low.name] = structs.replace(low, title=title)
    return tuple(named.values())


def _bounds(parts: Sequence[DimensionFit], shares: Floats) -> Floats:
    """The score that a state of 1 stands for: the same number of its standard deviations for all.

    Weights then compare as the parts' spreads do, and one extreme entity inflates none.
    """
    spreads = np.array([np.sqrt(part.scores**2 @ shares) for part in parts])
    largest = np.array([np.abs(part.scores).max(axis=1) for part in parts])
    bounds: Floats = HEADROOM * spreads * (largest / (spreads + 1e-300)).max(initial=0)
    return bounds
