"""The loops of a bulk explanation. Arrays have the entities last, as pooled measures do."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel


@kernel
def add_by_measure(
    degrees: Floats, terms: Ints, measures: Ints, points: Floats, means: Floats, out: Floats
) -> None:
    """From each term's `degrees`, give each concept's contribution to its measure or its two."""
    for concept in range(len(terms)):
        first, second = degrees[terms[concept, 0]], degrees[terms[concept, 1]]
        weight, mean, total = points[concept], means[concept], out[measures[concept, 0]]
        if terms[concept, 0] == terms[concept, 1]:
            for entity in range(len(first)):
                total[entity] += weight * (first[entity] - mean)
        else:
            other = out[measures[concept, 1]]
            for entity in range(len(first)):
                half = weight * (np.float64(first[entity]) * second[entity] - mean) / 2
                total[entity] += half
                other[entity] += half


@kernel
def add_by_column(by_measure: Floats, columns: Ints, totals: Floats, leaders: Ints) -> None:
    """Add up each column's measures, then find the one that goes furthest the same way."""
    for measure, column in enumerate(columns):
        for entity in range(totals.shape[1]):
            totals[column, entity] += by_measure[measure, entity]
    furthest = np.full(totals.shape, -np.inf)
    for measure, column in enumerate(columns):
        own, total, best, leader = (
            by_measure[measure],
            totals[column],
            furthest[column],
            leaders[column],
        )
        for entity in range(len(own)):
            along = own[entity] * total[entity]
            leader[entity] = measure if along > best[entity] else leader[entity]
            best[entity] = max(along, best[entity])


@kernel
def find_largest(points: Floats, out: Ints) -> None:
    """Fill each column of `out` with the rows of largest size, the earlier of equals first."""
    for entity in range(points.shape[1]):
        for row in range(len(points)):
            size, rank = abs(points[row, entity]), min(row, len(out))
            while rank > 0 and size > abs(points[out[rank - 1, entity], entity]):
                if rank < len(out):
                    out[rank, entity] = out[rank - 1, entity]
                rank -= 1
            if rank < len(out):
                out[rank, entity] = row


@kernel
def find_leading_concepts(
    degrees: Floats,
    terms: Ints,
    measures: Ints,
    columns: Ints,
    points: Floats,
    means: Floats,
    totals: Floats,
    leaders: Ints,
    out: Ints,
) -> None:
    """For each column, the concept of its leading measure that goes furthest the same way."""
    furthest = np.full(totals.shape, -np.inf)
    for concept in range(len(terms)):
        first, second = degrees[terms[concept, 0]], degrees[terms[concept, 1]]
        paired = terms[concept, 0] != terms[concept, 1]
        halves = 1 if measures[concept, 0] == measures[concept, 1] else 2
        weight, mean = points[concept] / halves, means[concept]
        for measure in measures[concept, :halves]:
            column = columns[measure]
            total, leader, best, chosen = (
                totals[column],
                leaders[column],
                furthest[column],
                out[column],
            )
            for entity in range(len(first)):
                degree = np.float64(first[entity]) * (second[entity] if paired else 1.0)
                along = weight * (degree - mean) * total[entity]
                better = (leader[entity] == measure) & (along > best[entity])
                best[entity] = along if better else best[entity]
                chosen[entity] = concept if better else chosen[entity]
