"""Lay out a problem so that a whole population's errors come from one compiled call."""

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.learning import scoring_kernels as kernels
from mrfcm.learning.fitness import NORMS, Fitness
from mrfcm.learning.genome import Genome
from mrfcm.learning.problem import Problem
from mrfcm.maps.transfer import ROUNDING, transfer_named

LANES = 16  # arrays are padded to whole vector registers
MOST_ROWS_A_BLOCK = 256
MOST_ROWS_UNRACED = 1000
MEMO_SLOTS = 1 << 15


class Scorer:
    """Errors in single precision, to steer a search. `Problem.differences` gives exact ones."""

    def __init__(self, genome: Genome, fitness: Fitness, members: int) -> None:
        problem = genome.problem
        size = len(problem.lower)
        self._genome = genome
        self._norm = NORMS.index(fitness.norm)
        known = np.count_nonzero(~np.isnan(problem.actual))
        self._share = 1 / known if fitness.mean and fitness.norm != "max" else 1.0
        self._units, self._pivots = _units(problem), _pivots(problem)
        # Member, target, source. Fixed weights are written once here, and genes over the rest.
        fixed = np.column_stack([problem.lower.T, np.zeros(size)]).astype(np.float32)
        self._columns = np.tile(fixed, (members, 1, 1))
        self._slots = genome.targets * np.uint32(size + 1) + genome.sources
        self._one_step = problem.actual.shape[1] == 1
        if self._one_step:
            # Shuffled, so that the first blocks are a fair sample of the rest.
            order = np.random.default_rng(0).permutation(len(problem.starts))
            starts, actual = problem.starts[order], problem.actual[order, 0]
            self._starts = _blocks(np.column_stack([starts, np.ones(len(starts))]))
            self._actual, self._known = _blocks(np.nan_to_num(actual)), _blocks(~np.isnan(actual))
            races = len(genome.sizes) > 1 and len(starts) > MOST_ROWS_UNRACED
            self._leaders = np.full((size if races else 0, len(self._starts)), np.inf)
            self._salts = np.random.default_rng(0).integers(2**64, size=2 * size + 1, dtype="u8")
            self._memo = np.zeros((MEMO_SLOTS, 2), np.uint64)
        else:
            self._starts = np.ascontiguousarray(problem.starts, np.float32)
            self._actual = np.ascontiguousarray(problem.actual, np.float32)
            seen = ~np.isnan(problem.actual).all(axis=2)
            self._lengths = (seen * np.arange(1, seen.shape[1] + 1)).max(axis=1)
            self._lanes = _padded(members)
        self._by_target = np.empty((members, size))

    def score(self, genes: Floats, errors: Floats) -> None:
        """Fill `errors` (group, member) for `genes` (group, member, gene)."""
        kernels.express(genes, self._genome.sizes, self._slots, self._columns)
        if self._one_step:
            kernels.one_step_errors(
                self._columns, self._units, self._pivots, self._starts, self._actual, self._known,
                self._norm, self._salts, self._memo, self._leaders, self._by_target,
            )  # fmt: skip
        else:
            kernels.free_running_errors(
                self._columns, self._units, self._pivots, self._starts, self._actual,
                self._lengths, self._norm, self._lanes, self._by_target,
            )  # fmt: skip
        kernels.gather(self._by_target, self._norm, self._share, errors)


def _units(problem: Problem) -> Floats:
    """A row a concept: its rule and transfer as the numbers that the kernels name."""
    template, size = problem.template, len(problem.lower)
    rules = np.broadcast_to(template.rule, size)
    units = np.zeros((size, kernels.UNIT_FIELDS), np.float32)
    units[:, kernels.MEMORY] = rules != "kosko"
    units[:, kernels.GAIN] = template.gain * np.where(rules == "rescaled", 2, 1)
    units[:, kernels.BIAS] = template.bias
    units[:, kernels.REACH] = problem.bias_reach
    for unit, name in zip(units, np.broadcast_to(template.transfer, size), strict=True):
        transfer = transfer_named(name)
        unit[kernels.LOW], unit[kernels.HIGH] = max(transfer.low, -1e9), min(transfer.high, 1e9)
        if np.isinf(transfer.slope):
            unit[kernels.SHAPE] = kernels.STEPPED
            unit[kernels.KNEE] = 0.5 - 1e-7 if name == "trivalent" else ROUNDING
        elif name in ("linear", "identity"):
            unit[kernels.SHAPE] = kernels.STRAIGHT
        else:
            unit[kernels.KNEE] = 2 * transfer.slope / (transfer.high - transfer.low)
    return units


def _pivots(problem: Problem) -> Floats:
    """For each target, the state of each source at which that source adds nothing."""
    size = len(problem.lower)
    if problem.bias_reach:
        # About the mean, a change of weight needs no matching change of bias.
        return np.tile(problem.starts.mean(axis=0), (size, 1)).astype(np.float32)
    rescaled = np.broadcast_to(problem.template.rule, size) == "rescaled"
    return np.outer(rescaled, np.full(size, 0.5)).astype(np.float32)


def _blocks(rows: Floats | Bools) -> Floats:
    """Rows as block, column, row, padded with zeros. A block stays in the fastest cache."""
    count = -(-len(rows) // MOST_ROWS_A_BLOCK)
    width = _padded(-(-len(rows) // count))
    full = np.pad(rows, ((0, count * width - len(rows)), (0, 0)))
    return np.ascontiguousarray(full.reshape(count, width, -1).transpose(0, 2, 1), np.float32)


def _padded(count: int) -> int:
    return -(-count // LANES) * LANES
