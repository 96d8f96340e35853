"""The default learner's settings and its stages."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.shuffle import shuffle_by_content
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import DataError, SettingError, check_count
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import LOSSES, Loss, default_loss
from mrfcm.levels.supervised.assembly import Product, assemble, split
from mrfcm.levels.supervised.design import Candidates, Design
from mrfcm.levels.supervised.distillation import distil
from mrfcm.levels.supervised.level import MAX_LINES, Level, best_loss, fit_level
from mrfcm.levels.supervised.monotonic import required_signs
from mrfcm.levels.supervised.products import find_products, paired_measures
from mrfcm.levels.supervised.screening import screen
from mrfcm.levels.supervised.stacking import full_fit, joined
from mrfcm.tables.database import Database

# With more entities than this, measures are screened on a sample, which grows with them.
MAX_UNSCREENED = 4_000
SAMPLE_SHARE = 1 / 16
SAMPLE_SIZES = (2_000, 8_000)


class Supervised(Struct, frozen=True, tag="supervised", tag_field="name"):
    """Settings of the default learner. None needs tuning: they are for those who defend a model.

    By default the model is the shortest that is within noise of the full one. `max_measures` caps
    its measures, and "all" keeps the full one. Raising a "table.column" in `rising` never lowers a
    score, and raising one in `falling` never raises it.
    """

    max_measures: int | Literal["all"] | None = None
    rising: tuple[str, ...] = ()
    falling: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.max_measures not in (None, "all"):
            check_count("max_measures", self.max_measures, 1)
        if isinstance(self.rising, str) or isinstance(self.falling, str):
            raise SettingError('rising and falling are lists, such as ["loan.amount"].')

    @property
    def _cap(self) -> int | None:
        return None if isinstance(self.max_measures, str) else self.max_measures

    def learn(
        self, db: Database, dimensions: Sequence[Dimension], examples: Examples, seed: int
    ) -> Levels:
        examples = examples.take(_shuffle(db, dimensions, examples, seed))
        level = self._level(db, dimensions, examples, _losses(examples), seed)
        design, cap = level.design, self._cap
        fit, scores = full_fit(design, seed)
        lookups: Collection[int] = ()
        may_shorten = self.max_measures != "all" and (len(fit.concepts) or cap)
        if may_shorten and (short := distil(design, fit, scores, level.fit.measures, cap)):
            fit, lookups = short.fit, short.lookups
        design = replace(design, weights=examples.weights / examples.weights.mean())
        parts, scores = (
            split(design, joined([fit.last, level.fit], fit.held_out), lookups),
            fit.held_out,
        )
        products: list[Product] = []
        if cap is None:
            parts, products, scores = find_products(design, parts, scores)
        return assemble(design, parts, products, scores, examples, Graph.of(db))

    def settled(
        self,
        db: Database,
        dimensions: Sequence[Dimension],
        examples: Examples,
        loss: Loss,
        seed: int,
    ) -> tuple[Level, Ints]:
        """All that comes before boosting, under a given loss, and its order of the examples."""
        order = _shuffle(db, dimensions, examples, seed)
        return self._level(db, dimensions, examples.take(order), [loss], seed), order

    def _level(
        self,
        db: Database,
        dimensions: Sequence[Dimension],
        examples: Examples,
        losses: Sequence[Loss],
        seed: int,
    ) -> Level:
        """Pool the measures that are worth trying, choose the loss, and settle the offset."""
        graph = Graph.of(db)

        def design(candidates: Candidates, some: Examples, loss: Loss) -> Design:
            cutoffs = None if graph.cutoffs is None else graph.cutoffs[some.entities]
            return Design.of(candidates, some, cutoffs, loss)

        sample = examples if len(examples) <= MAX_UNSCREENED else examples.take(_sample(examples))
        signs = required_signs(db, self.rising, self.falling, examples.task)
        # Screening reads the values only for lines, which only a number has.
        only_bins = sample is not examples and examples.task != "regression"
        candidates = Candidates.proposed(graph, dimensions, sample.entities, signs, only_bins)
        if not len(candidates):
            raise DataError(
                f"Nothing tells the entities of {graph.target.name!r} apart: every input is the "
                "same for all of them. `mrfcm inspect` shows the roles and links that were found."
            )
        level = best_loss(
            [design(candidates, sample, loss) for loss in losses], seed, self._cap or MAX_LINES
        )
        if sample is examples:
            return level
        passed = np.union1d(screen(level.design, len(examples), seed), level.fit.measures)
        passed = np.union1d(passed, paired_measures(level.design))
        candidates = candidates.take(passed).pooled_for(graph, examples.entities)
        lines = np.searchsorted(passed, level.fit.measures).tolist()
        return fit_level(design(candidates, examples, level.design.loss), lines)


def _shuffle(db: Database, dimensions: Sequence[Dimension], examples: Examples, seed: int) -> Ints:
    extras = examples.labels, examples.weights
    return shuffle_by_content(Graph.of(db), dimensions, examples.entities, extras, seed)


def _losses(examples: Examples) -> list[Loss]:
    own = (loss for loss in LOSSES.values() if loss.task == examples.task)
    return [default_loss(examples.task), *(each for each in own if each.suits(examples.labels))]


def _sample(examples: Examples) -> Ints:
    """The first of the shuffled examples, taking from each class in turn so that none is missed."""
    size = int(np.clip(len(examples) * SAMPLE_SHARE, *SAMPLE_SIZES))
    if not examples.classes:
        return np.arange(size)
    order = np.argsort(examples.labels, kind="stable")
    labels = examples.labels[order]
    turns = np.empty(len(order), np.int64)
    turns[order] = np.arange(len(order)) - np.searchsorted(labels, labels)
    return np.sort(np.argsort(turns, kind="stable")[:size])
