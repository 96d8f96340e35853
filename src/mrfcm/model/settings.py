"""The settings that a model was fitted with, kept so that its evaluation can be repeated."""

import os
from collections.abc import Mapping
from dataclasses import fields

from mrfcm.evaluation.splits import Splitting
from mrfcm.levels.learners import Learner, as_learner, name_of
from mrfcm.levels.supervised.learner import Supervised
from mrfcm.model.options import FitOptions
from mrfcm.tables.schema import as_names

# By their names in Python. None stands for a value that no command line can give.
Settings = dict[str, str | tuple[str, ...] | None]

# The model holds these in any case.
_HELD = ("learner", "seed", "max_measures", "rising", "falling")


def given_settings(
    options: FitOptions, splitting: Splitting, schema: os.PathLike[str] | None = None
) -> Settings:
    """Those that differ from the defaults, and that the model's learner does not tell."""
    found: Settings = {} if schema is None else {"schema": os.fspath(schema)}
    for each in fields(options):
        value = getattr(options, each.name)
        if each.name in _HELD or value is None:
            continue
        if each.default != ():
            is_array = each.name == "weights" and not isinstance(value, str)
            found[each.name] = None if is_array else str(getattr(value, "text", value))
        elif isinstance(value, Mapping):
            definitions = tuple(f"{name} = {text}" for name, text in value.items())
            found[each.name] = definitions if each.name == "derived" else None
        elif names := ("none",) if value is False else as_names(value):
            found[each.name] = tuple(names)
    folds = None if splitting.folds == Splitting.folds else splitting.folds
    held_out = {"folds": folds, "split": splitting.by, "group": splitting.group}
    held_out["by"] = splitting.segments
    return found | {name: str(value) for name, value in held_out.items() if value is not None}


def learner_settings(learner: Learner, seed: int) -> Settings:
    """Likewise, those that it does tell."""
    found: Settings = {"seed": str(seed)} if seed else {}
    if not isinstance(learner, Supervised):
        name = name_of(learner)
        return found | {"learner": name if learner == as_learner(name) else None}
    if learner.max_measures is not None:
        found["max_measures"] = str(learner.max_measures)
    directions = {"rising": learner.rising, "falling": learner.falling}
    return found | {name: columns for name, columns in directions.items() if columns}
