"""Learn a fuzzy cognitive map straight from related tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mrfcm.errors import InputError

if TYPE_CHECKING:
    from mrfcm.evaluation.leakage import LeakError
    from mrfcm.learning.learn import learn_map
    from mrfcm.learning.problem import Problem
    from mrfcm.learning.pso import Pso
    from mrfcm.learning.rcga import Rcga
    from mrfcm.levels.nhl_rcga import NhlRcga
    from mrfcm.levels.supervised.learner import Supervised
    from mrfcm.maps.map import Map
    from mrfcm.maps.ratings import Ratings
    from mrfcm.model.backtest import backtest
    from mrfcm.model.estimators import MapClassifier, MapRegressor
    from mrfcm.model.fit import evaluate, fit
    from mrfcm.model.model import Model, load
    from mrfcm.model.stability import bootstrap
    from mrfcm.study.study import Study
    from mrfcm.tables.database import Database
    from mrfcm.tables.labels import label

# Each is imported on first use: scikit-learn alone would add most of a second to every command.
_HOMES = {
    "Database": "tables.database",
    "LeakError": "evaluation.leakage",
    "Map": "maps.map",
    "MapClassifier": "model.estimators",
    "MapRegressor": "model.estimators",
    "Model": "model.model",
    "NhlRcga": "levels.nhl_rcga",
    "Problem": "learning.problem",
    "Pso": "learning.pso",
    "Ratings": "maps.ratings",
    "Rcga": "learning.rcga",
    "Study": "study.study",
    "Supervised": "levels.supervised.learner",
    "backtest": "model.backtest",
    "bootstrap": "model.stability",
    "evaluate": "model.fit",
    "fit": "model.fit",
    "label": "tables.labels",
    "learn_map": "learning.learn",
    "load": "model.model",
}

__all__ = [
    "Database",
    "InputError",
    "LeakError",
    "Map",
    "MapClassifier",
    "MapRegressor",
    "Model",
    "NhlRcga",
    "Problem",
    "Pso",
    "Ratings",
    "Rcga",
    "Study",
    "Supervised",
    "backtest",
    "bootstrap",
    "evaluate",
    "fit",
    "label",
    "learn_map",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrfcm' has no attribute {name!r}")
    return getattr(import_module(f"mrfcm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
