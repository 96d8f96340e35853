"""Learn a fuzzy cognitive map straight from related tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mrfcm.errors import InputError

if TYPE_CHECKING:
    from mrfcm.maps.map import Map
    from mrfcm.tables.database import Database

# Each name is imported on first use: scikit-learn alone would add most of a second to every command.
_HOMES = {
    "Database": "tables.database",
    "Map": "maps.map",
    "MapClassifier": "model.estimators",
    "MapRegressor": "model.estimators",
    "Model": "model.model",
    "NhlRcga": "model.nhl_rcga",
    "Supervised": "model.supervised.learner",
    "evaluate": "model.evaluating",
    "fit": "model.fitting",
    "label": "tables.labels",
    "learn_map": "learning.learn",
    "load": "model.storage",
}

__all__ = ["Database", "InputError", "Map"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrfcm' has no attribute {name!r}")
    return getattr(import_module(f"mrfcm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
