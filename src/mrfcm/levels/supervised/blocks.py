"""What each measure may add to a short model: a curve on round knots, or a look-up table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.supervised.design import Candidates, Design, Fit
from mrfcm.levels.supervised.knots import find_knots

STRONGEST, MOST_ALIKE = 60, 30  # measures tried: by their part in the full model, and by likeness
MAX_LOOKUPS, MAX_DIRECT_LEVELS, MAX_LOOKUP_OUTPUTS = 12, 12, 30
COUNT_REACH = 100  # a look-up's points add up to so many times the largest count in training
L2_PENALTY = 3.0  # on a ramp's rise, in entities
SHARED_RISE = 5.0  # the prior variance of what a measure's ramps share, over each one's own
WIDTH_COST = 0.02  # of the gain, for each row that a look-up adds to the scorecard
# What a measure's gain is worth, for each thing that makes it harder to read than a column.
PLAINNESS = {"step": 0.9, "join": 0.6, "condition": 0.8, "decay": 0.8, "spread": 0.75}


@dataclass(frozen=True, eq=False)
class Block:
    """What one measure may add: some terms, or for a long look-up a few sums of them."""

    terms: Terms
    merit: float
    is_lookup: bool = False
    mixes: Floats | None = None  # fit, term, column

    @property
    def width(self) -> int:
        return len(self.terms) if self.mixes is None else self.mixes.shape[2]

    @property
    def penalty(self) -> Floats:
        ramps = (self.terms.zeros != self.terms.ones) * (not self.is_lookup)
        if self.mixes is not None:
            return 0.01 * np.eye(self.width)
        shared = SHARED_RISE / (1 + SHARED_RISE * ramps.sum())
        return np.asarray(L2_PENALTY * (np.eye(self.width) - shared * np.outer(ramps, ramps)))


def blocks_of(design: Design, full: Fit, scores: Floats, most: int) -> Iterator[Block]:
    """The blocks worth trying for a model of `most` measures. Those that mix terms come last."""
    candidates = design.candidates
    plainness = _plainness(candidates) * (candidates.allowances > 0)
    strengths = np.zeros(len(candidates))
    terms, concepts, points, measures = full.part(np.ones(len(full.concepts), bool))
    spreads = terms.values(candidates.values[measures, :300]).std(axis=1)
    for own in concepts.T:
        sizes = np.linalg.norm(points[:, -1], axis=1) * spreads[own] * (own != NO_TERM)
        strengths += np.bincount(measures[terms.measures[own]], sizes, len(candidates))
    likeness = candidates.bins.correlations(scores) * plainness
    tried = np.union1d(
        np.argsort(-strengths * plainness, kind="stable")[: max(STRONGEST, 2 * most)],
        np.argsort(-likeness, kind="stable")[:MOST_ALIKE],
    )
    lookups = list(_lookups(design, full, strengths, plainness))
    # A category of the entity's own row is read with its fellows, never alone.
    single = candidates.by_family([dimension.single for dimension, _ in candidates.listed])
    joined = [block.terms.measures for block in lookups if single[block.terms.measures[0]]]
    tried = np.setdiff1d(tried[plainness[tried] > 0], np.concatenate([np.arange(0), *joined]))
    values = candidates.values[tried]
    gappy = [bool(np.isnan(each).any()) for each in values]
    for m, knots, can_be_missing in zip(tried.tolist(), find_knots(values), gappy, strict=True):
        if len(knots) > 1 or (len(knots) and can_be_missing):
            yield Block(
                Terms.ramps(m, knots, knots[(len(knots) - 1) // 2], can_be_missing), plainness[m]
            )
    yield from sorted(lookups, key=lambda block: block.mixes is not None)


def _lookups(design: Design, full: Fit, strengths: Floats, plainness: Floats) -> Iterator[Block]:
    """The strongest columns of categories, each as points for every category."""
    candidates, found, first = design.candidates, [], 0
    for _, family in candidates.listed:
        own = np.arange(first, first := first + len(family))
        if len(family.facets) == 1 and family.facets[0].levels and not family.field:
            names = np.array(family.aggregates)
            options = [own[names == name] for name in dict.fromkeys(family.aggregates)]
            members = max(options, key=len)
            if len(family.facets[0].levels) > 2 and strengths[own].any():
                found.append((float(np.linalg.norm(strengths[own])), members, own, family))
    for _, members, own, family in sorted(found, key=lambda each: -each[0])[:MAX_LOOKUPS]:
        values = candidates.values[members]
        is_count = family.aggregates[members[0] - own[0]] == "count"
        top = COUNT_REACH * np.nanmax(values) if is_count else 1.0
        unit = np.ones(len(members))
        terms = Terms(members, 0 * unit, top * unit, 0 * unit)
        merit = float(plainness[members].max()) / (1 + WIDTH_COST * min(len(members), 25))
        if len(members) <= MAX_DIRECT_LEVELS and not is_count:
            missing = [Terms.ramps(members[0], np.zeros(1), 0, True)] * bool(
                np.isnan(values[0]).any()
            )
            yield Block(Terms.joined([terms, *missing]), merit, is_lookup=True)
        elif design.outputs.shape[1] <= MAX_LOOKUP_OUTPUTS:
            yield Block(terms, merit, True, _lookup_points(design, full, own, terms))


def _lookup_points(design: Design, full: Fit, family: Ints, terms: Terms) -> Floats:
    """Each category's points by each inner fit: the slope of what the full model gives it."""
    values = design.candidates.values
    members = terms.measures
    reads = full.terms.measures[full.concepts[:, 0]]
    chosen = (full.concepts[:, 1] == NO_TERM) & np.isin(reads, family)
    lines = terms.values(values)
    lines -= lines.mean(axis=1, keepdims=True)
    listed = design.candidates.cells
    place_of_cell = dict(zip(listed[members].tolist(), range(len(members)), strict=True))
    places = np.array([place_of_cell.get(cell, -1) for cell in listed[reads[chosen]].tolist()], int)
    degrees = full.terms.take(full.concepts[chosen, 0]).values(values)
    variances = np.einsum("te,te->t", lines, lines) + 1e-30
    slopes = np.einsum("te,te->t", degrees, lines[places]) / variances[places] * (places >= 0)
    points = np.zeros((len(members), *full.points.shape[1:]))
    np.add.at(points, places, slopes[:, None, None] * full.points[chosen])
    return points.transpose(1, 0, 2)


def _plainness(candidates: Candidates) -> Floats:
    """Of measures that say the same, this fixed rule prefers the nearer and the plainer."""
    found: list[float] = []
    for dimension, family in candidates.listed:
        steps = len(dimension.descent) + bool(dimension.match) + any(f.via for f in family.fields)
        counts = {
            "step": steps + bool(dimension.climb and dimension.descent),
            "join": family.is_join,
            "condition": bool(family.facets) and not dimension.single,
            "decay": bool(family.half_life),
        }
        plain = math.prod(PLAINNESS[name] ** count for name, count in counts.items())
        found += (plain * PLAINNESS.get(name, 1) for name in family.aggregates)
    merits: Floats = np.array(found) * (1 - candidates.trends) ** 3
    return merits
