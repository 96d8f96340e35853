"""The learners of a two-level model, by name."""

from mrfcm.errors import UnknownNameError
from mrfcm.levels.nhl_rcga import NhlRcga
from mrfcm.levels.supervised.learner import Supervised

Learner = Supervised | NhlRcga

LEARNERS: dict[str, type[Learner]] = {"supervised": Supervised, "nhl-rcga": NhlRcga}


def as_learner(learner: str | Learner) -> Learner:
    """A name stands for that learner with its default settings."""
    if isinstance(learner, Learner):
        return learner
    if learner not in LEARNERS:
        raise UnknownNameError.among("learner", learner, LEARNERS)
    return LEARNERS[learner]()


def name_of(learner: Learner) -> str:
    return next(name for name, kind in LEARNERS.items() if isinstance(learner, kind))
