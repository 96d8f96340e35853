"""Whether the parts of a stored model fit together. Kernels trust the indexes they are given."""

import math

from mrfcm.arrays import Ints
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.model.levels import Levels
from mrfcm.model.term_map import TermMap
from mrfcm.tables.schema import Schema


def check_whole(levels: Levels, schema: Schema) -> None:
    """Raise a ValueError that names the first part that does not fit."""
    link, outputs = levels.link, levels.outputs
    classes = {"regression": 0, "binary": 2, "multiclass": outputs}[link.task]
    one_score = link.task == "multiclass" or outputs == 1
    _require(one_score and (len(link.classes), len(link.offsets)) == (classes, outputs), "the link")
    states = sum(outputs if isinstance(low, TermMap) else 1 for low in levels.low)
    _require(len(levels.high.concepts) == states + outputs, "the high-level map")
    for low in levels.low:
        _require(_is_in(low.dimension, schema), f"the path of {low.dimension.name!r}")
        if isinstance(low, TermMap):
            fits = _fits(low, outputs) and all(
                _can_pool(f, low.dimension, schema) for f in low.families
            )
            _require(fits, f"the low-level map of {low.dimension.name!r}")


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"{part} does not fit the rest.")


def _is_in(dimension: Dimension, schema: Schema) -> bool:
    keys = {
        (name, key.columns)
        for name, table in schema.tables.items()
        for key in table.foreign_keys or ()
    }
    linked = all((step.child, step.key) in keys for step in dimension.steps)
    return linked and dimension.table in schema.tables


def _fits(low: TermMap, outputs: int) -> bool:
    concepts, measures = len(low.concepts), sum(map(len, low.families))
    shapes = [
        (low.concepts, (concepts, 2)),
        (low.weights, (concepts, outputs)),
        (low.gains, (outputs,)),
        (low.means, (concepts,)),
        (low.spreads, (concepts,)),
        (low.influences, (measures,)),
        (low.shares, (measures,)),
        (low.missing, (measures,)),
        (low.quantiles, (measures, 11)),
    ]
    return (
        all(array.shape == shape for array, shape in shapes)
        and _within(low.terms.measures, 0, measures)
        and _within(low.concepts[:, 0], 0, len(low.terms))
        and _within(low.concepts[:, 1], NO_TERM, len(low.terms))
    )


def _within(indexes: Ints, first: int, end: int) -> bool:
    return bool(((first <= indexes) & (indexes < end)).all())


def _can_pool(family: Family, dimension: Dimension, schema: Schema) -> bool:
    cells = math.prod(facet.width for facet in family.facets)
    tables = (dimension.table_at(field.via) for field in family.fields)
    return (
        len(family.aggregates) == len(family.cells)
        and all(0 <= cell < cells for cell in family.cells)
        and all(
            {field.column, field.since} <= {"", *schema.tables[table].inputs}
            for field, table in zip(family.fields, tables, strict=True)
        )
    )
