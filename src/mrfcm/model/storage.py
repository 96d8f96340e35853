"""Model files: versioned JSON that is checked when it is opened, and never a pickle."""

import os
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from mrfcm.atomic import replacing
from mrfcm.dimensions.paths import LeftOut
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import FileError
from mrfcm.evaluation.drift import Profile
from mrfcm.evaluation.results import METRIC_TITLES, Evaluation, Stability
from mrfcm.levels.hebbian_unit import HebbianUnit
from mrfcm.levels.learners import Learner
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Link
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import TermMap
from mrfcm.maps.map import Map
from mrfcm.maps.record import MapRecord
from mrfcm.model.provenance import Provenance
from mrfcm.model.settings import Settings
from mrfcm.tables.expressions.columns import check_expressions
from mrfcm.tables.schema import Schema
from mrfcm.tables.time.feeds import Feed
from mrfcm.tables.time.summary import Hidden

FORMAT = "mrfcm-model"
VERSION = 2


def check_whole(levels: Levels, schema: Schema) -> None:
    """Raise a ValueError that names the first part that does not fit."""
    link, outputs = levels.link, levels.outputs
    classes = {"regression": 0, "binary": 2, "multiclass": outputs}[link.task]
    one_score = link.task == "multiclass" or outputs == 1
    _require(one_score and (len(link.classes), len(link.offsets)) == (classes, outputs), "the link")
    states = sum(low.state_count for low in levels.low)
    is_even = not levels.is_additive or states == outputs * len(levels.low)
    _require(
        is_even and len(levels.high.concepts) == states + len(levels.products) + outputs,
        "the high-level map",
    )
    paired = [at for pair in levels.products for at in pair]
    is_possible = levels.is_additive and outputs == 1 and set(paired) <= set(range(states))
    _require(not paired or (is_possible and bool(levels.state_points[paired].all())), "a product")
    for low in levels.low:
        _require(_is_in(low.dimension, schema), f"the path of {low.dimension.name!r}")
        _require(low.is_consistent(schema), f"the low-level map of {low.dimension.name!r}")


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"{part} does not fit the rest.")


def _is_in(dimension: Dimension, schema: Schema) -> bool:
    keys = {
        (name, key.columns)
        for name, table in schema.tables.items()
        for key in table.foreign_keys or ()
    }
    linked = all((step.child, step.key) in keys or step.by_value for step in dimension.steps)
    ends = [schema.target_ref.table, *(step.table for step in dimension.steps)]
    starts = [step.parent if step.down else step.child for step in dimension.steps]
    known = (step.by_value or step.table in schema.tables for step in dimension.steps)
    return linked and all(known) and ends == [*starts, dimension.table]


def _adds_up(evaluation: Evaluation) -> bool:
    metrics, classes = evaluation.metrics.keys(), len(evaluation.counts)
    sizes = {len(evaluation.confusion), *map(len, evaluation.confusion)}
    return (
        evaluation.headline in metrics <= METRIC_TITLES.keys()
        and all(each.metrics.keys() >= metrics for each in evaluation.baselines)
        and evaluation.event in (None, *evaluation.counts)
        and sizes == {classes}
    )


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class ModelFile(msgspec.Struct, forbid_unknown_fields=True):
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
    low_level: tuple[TermMap | HebbianUnit, ...]
    digest: ConceptMoments | None
    left_out: tuple[LeftOut, ...]
    evaluation: Evaluation | None
    stability: Stability | None
    profile: Profile | None
    provenance: Provenance | None = None
    hidden: tuple[Hidden, ...] = ()
    feeds: tuple[Feed, ...] = ()
    products: tuple[tuple[int, int], ...] = ()
    settings: Settings | None = None


def write_model(stored: ModelFile, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(stored, enc_hook=lambda array: array.tolist()))


def read_model(path: str | os.PathLike[str]) -> tuple[ModelFile, Levels]:
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format == FORMAT and 1 <= header.version <= VERSION:
            stored = msgspec.json.decode(text, type=ModelFile, dec_hook=_to_array)
            high, about = (
                Map.from_record(stored.high_level),
                (stored.figures, stored.digest, stored.products),
            )
            levels = Levels(stored.low_level, high, stored.link, stored.steps, *about)
            check_whole(levels, stored.schema)
            check_expressions(stored.schema)
            fits = stored.profile is None or stored.profile.is_consistent(levels.low, stored.schema)
            _require(fits, "the profile")
            _require(stored.evaluation is None or _adds_up(stored.evaluation), "the evaluation")
            made = stored.provenance
            _require(made is None or made.is_consistent(levels, stored.schema), "the provenance")
            tables = stored.schema.tables
            _require(all(each.table in tables for each in stored.hidden), "what is hidden")
            dates = {(name, date) for name, t in tables.items() for date in t.dates or ()}
            _require(all((each.table, each.column) in dates for each in stored.feeds), "a feed")
            return stored, levels
    except (ValueError, KeyError, msgspec.DecodeError) as error:
        raise FileError(f"{path} is damaged, or is not a model: {error}") from error
    if header.format != FORMAT:
        raise FileError(f"{path} is not a model. `mrfcm fit` writes one.")
    raise FileError(
        f"{path} has model format {header.version}, and this mrfcm reads {VERSION}. Upgrade mrfcm."
    )


def _to_array(kind: Any, value: Any) -> Any:
    array = np.array(value, np.int64 if "integer" in repr(get_args(kind)) else np.float64)
    if not np.isfinite(array).all():
        raise ValueError("expected numbers")
    return array
