"""Model files: versioned JSON that is checked when it is opened, and never a pickle."""

import math
import os
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from mrfcm.arrays import Ints
from mrfcm.atomic import replacing
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.paths import LeftOut
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.errors import FileError
from mrfcm.evaluation.drift import Profile
from mrfcm.evaluation.results import Evaluation
from mrfcm.levels.learners import Learner
from mrfcm.levels.levels import Levels, LowLevelMap
from mrfcm.levels.losses import Link
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import TermMap
from mrfcm.maps.map import Map
from mrfcm.maps.record import MapRecord
from mrfcm.model.model import Model
from mrfcm.model.stability import Stability
from mrfcm.tables.schema import Schema

FORMAT = "mrfcm-model"
VERSION = 1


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


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _ModelFile(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    schema: Schema
    learner: Learner
    seed: int
    trained_on: int
    link: Link
    steps: int
    figures: dict[str, float]
    high_level: MapRecord
    low_level: tuple[LowLevelMap, ...]
    digest: ConceptMoments | None
    left_out: tuple[LeftOut, ...]
    evaluation: Evaluation | None
    stability: Stability | None
    profile: Profile | None


def save(model: Model, path: str | os.PathLike[str]) -> None:
    levels = model.levels
    stored = _ModelFile(
        format=FORMAT,
        version=VERSION,
        schema=model.schema,
        learner=model.learner,
        seed=model.seed,
        trained_on=model.trained_on,
        link=levels.link,
        steps=levels.steps,
        figures=dict(levels.figures),
        high_level=levels.high.to_record(),
        low_level=levels.low,
        digest=levels.digest,
        left_out=model.left_out,
        evaluation=model.evaluation,
        stability=model.stability,
        profile=model.profile,
    )
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(stored, enc_hook=lambda array: array.tolist()))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` wrote."""
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        header = msgspec.json.decode(text, type=_Header)
        if (header.format, header.version) == (FORMAT, VERSION):
            return _restored(msgspec.json.decode(text, type=_ModelFile, dec_hook=_to_array))
    except (ValueError, KeyError, msgspec.DecodeError) as error:
        raise FileError(f"{path} is damaged, or is not a model: {error}") from error
    if header.format != FORMAT:
        raise FileError(f"{path} is not a model. `mrfcm fit` writes one.")
    raise FileError(
        f"{path} has model format {header.version}, and this mrfcm reads {VERSION}. Upgrade mrfcm."
    )


def _restored(stored: _ModelFile) -> Model:
    high = Map.from_record(stored.high_level)
    levels = Levels(
        stored.low_level, high, stored.link, stored.steps, stored.figures, stored.digest
    )
    check_whole(levels, stored.schema)
    return Model(
        stored.schema,
        stored.learner,
        stored.seed,
        stored.trained_on,
        levels,
        stored.left_out,
        stored.evaluation,
        stored.stability,
        stored.profile,
    )


def _to_array(kind: Any, value: Any) -> Any:
    array = np.array(value, np.int64 if "integer" in repr(get_args(kind)) else np.float64)
    if not np.isfinite(array).all():
        raise ValueError("expected numbers")
    return array
