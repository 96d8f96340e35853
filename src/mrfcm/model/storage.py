"""Model files: versioned JSON, never a pickle."""

import os
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from mrfcm.atomic import replacing
from mrfcm.dimensions.paths import LeftOut
from mrfcm.errors import FileError
from mrfcm.maps.map import Map
from mrfcm.maps.record import MapRecord
from mrfcm.model.checks.drift import Profile
from mrfcm.model.digest import Digest
from mrfcm.model.held_out import Evaluation
from mrfcm.model.integrity import check_whole
from mrfcm.model.learners import Learner
from mrfcm.model.levels import Levels, LowLevelMap
from mrfcm.model.link import Link
from mrfcm.model.model import Model
from mrfcm.model.stability import Stability
from mrfcm.tables.schema import Schema

FORMAT = "mrfcm-model"
VERSION = 1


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
    digest: Digest | None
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
