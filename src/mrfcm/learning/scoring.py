"""The errors of a population of maps, in loops that compile to vector instructions.

In the kernels, `columns` holds member, target, source, with the bias gene after the last source.
"""

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import inlined, vector_kernel
from mrfcm.learning.fitness import NORMS, Fitness
from mrfcm.learning.genome import Genome
from mrfcm.learning.problem import Problem
from mrfcm.maps.transfer import ROUNDING, transfer_named

# A concept's unit is a row of these. KNEE is a smooth curve's steepness, or a step's threshold.
MEMORY, GAIN, BIAS, REACH, SHAPE, LOW, HIGH, KNEE, UNIT_FIELDS = range(9)
SMOOTH, STRAIGHT, STEPPED = range(3)
L1, L2, MAX = range(3)
COLUMNS_A_PRODUCT = 24
# Two good columns differ by chance by about a dozen rows' worth of error.
MARGIN_ROWS = 16
F = np.float32

LANES = 16  # arrays are padded to whole vector registers
MAX_ROWS_A_BLOCK = 256
MAX_ROWS_UNRACED = 1000
MEMO_SLOTS = 1 << 15


@vector_kernel
def express(genes: Floats, sizes: Ints, slots: Ints, columns: Floats) -> None:
    """Write each gene to its place among its member's weights."""
    flat = columns.reshape(len(columns), -1)
    for group in range(len(genes)):
        for member in range(len(flat)):
            for gene in range(sizes[group]):
                flat[member, slots[group, gene]] = genes[group, member, gene]


@vector_kernel
def gather(by_target: Floats, norm: int, share: float, errors: Floats) -> None:
    """Combine the targets' errors into each group's: there is one group, or one a target."""
    members, size = by_target.shape
    for member in range(members):
        total = 0.0
        for target in range(size):
            error = by_target[member, target] * share
            total = max(total, error) if norm == MAX else total + error
            errors[min(target, len(errors) - 1), member] = total if len(errors) == 1 else error


@vector_kernel
def one_step_errors(
    columns: Floats,
    units: Floats,
    pivots: Floats,
    starts: Floats,
    actual: Floats,
    known: Floats,
    norm: int,
    salts: Ints,
    memo: Ints,
    leaders: Floats,
    errors: Floats,
) -> None:
    """Each target's error after one step, which depends on that target's weights alone.

    Most children inherit most columns whole, so errors are remembered by a hash of the column.
    """
    members, size, width = columns.shape
    bits, remembered = columns.view(np.uint32), memo.view(np.float64)
    pending = np.empty((members * size, 2), np.int64)
    keys = np.empty(members * size, np.uint64)
    count = 0
    for target in range(size):
        for member in range(members):
            key = salts[width + target]
            for source in range(width):
                key += salts[source] * np.uint64(bits[member, target, source])
            slot = (key >> np.uint64(40)) & np.uint64(len(memo) - 1)
            if memo[slot, 0] == key:
                errors[member, target] = remembered[slot, 1]
            else:
                errors[member, target] = 0
                pending[count, 0], pending[count, 1], keys[count] = member, target, key
                count += 1
    slopes = np.empty((count, width), F)
    for index in range(count):
        _fold(columns, pending[index, 0], pending[index, 1], units, pivots, slopes, index)
    _race(slopes, pending[:count].copy(), units, starts, actual, known, norm, leaders, errors)
    for index in range(count):
        slot = (keys[index] >> np.uint64(40)) & np.uint64(len(memo) - 1)
        memo[slot, 0] = keys[index]
        remembered[slot, 1] = errors[pending[index, 0], pending[index, 1]]


@vector_kernel
def _race(
    slopes: Floats,
    runners: Ints,
    units: Floats,
    starts: Floats,
    actual: Floats,
    known: Floats,
    norm: int,
    leaders: Floats,
    errors: Floats,
) -> None:
    """Add up the errors of `runners` (member, target) over the blocks of rows.

    `leaders` holds the running error of each target's best column, after each block, or has no
    rows. A column that falls far behind is not finished, and its error is extrapolated: it cannot
    be the best, and selection needs no more than that.
    """
    blocks, _, rows = starts.shape
    states, running = np.empty((COLUMNS_A_PRODUCT, rows), F), np.empty((len(runners), blocks))
    left = len(runners)
    for block in range(blocks):
        kept, margin = 0, 1 + MARGIN_ROWS / (rows * (block + 1))
        for index in range(left):
            at = index % COLUMNS_A_PRODUCT
            if at == 0:
                count = min(COLUMNS_A_PRODUCT, left - index)
                np.dot(slopes[index : index + count], starts[block], states[:count])
            member, target = runners[index, 0], runners[index, 1]
            _transfer(states, at, units, target)
            error = _block_error(states, at, actual, known, block, target, norm)
            before = errors[member, target]
            errors[member, target] = error = max(before, error) if norm == MAX else before + error
            if len(leaders) == 0:
                kept += 1
            elif error > margin * leaders[target, block] > 0:
                errors[member, target] *= leaders[target, blocks - 1] / leaders[target, block]
            else:
                running[index, block] = error
                runners[kept, 0], runners[kept, 1] = member, target
                for source in range(slopes.shape[1]):
                    slopes[kept, source] = slopes[index, source]
                for done in range(block + 1):
                    running[kept, done] = running[index, done]
                kept += 1
        left = kept
    for index in range(left if len(leaders) else 0):
        target = runners[index, 1]
        if running[index, blocks - 1] < leaders[target, blocks - 1]:
            for block in range(blocks):
                leaders[target, block] = running[index, block]


@inlined
def _block_error(
    states: Floats, at: int, actual: Floats, known: Floats, block: int, target: int, norm: int
) -> float:
    total = F(0)
    if norm == L2:
        for row in range(states.shape[1]):
            miss = states[at, row] - actual[block, target, row]
            total += miss * miss * known[block, target, row]
    elif norm == L1:
        for row in range(states.shape[1]):
            total += abs(states[at, row] - actual[block, target, row]) * known[block, target, row]
    else:
        for row in range(states.shape[1]):
            miss = states[at, row] - actual[block, target, row]
            total = max(total, abs(miss) * known[block, target, row])
    return float(total)


@vector_kernel
def free_running_errors(
    columns: Floats,
    units: Floats,
    pivots: Floats,
    starts: Floats,
    actual: Floats,
    lengths: Ints,
    norm: int,
    lanes: int,
    errors: Floats,
) -> None:
    """Each target's error along whole runs. There may be one run only, so members go abreast."""
    members, size, width = columns.shape
    slopes, one = np.zeros((size, width, lanes), F), np.empty((1, width), F)
    for target in range(size):
        for member in range(members):
            _fold(columns, member, target, units, pivots, one, 0)
            for source in range(width):
                slopes[target, source, member] = one[0, source]
    states, after = np.empty((size, lanes), F), np.empty((size, lanes), F)
    totals = np.zeros((size, lanes))
    for run in range(len(starts)):
        for concept in range(size):
            for lane in range(lanes):
                states[concept, lane] = starts[run, concept]
        for step in range(lengths[run]):
            for target in range(size):
                _inputs(slopes, target, states, after)
                _transfer(after, target, units, target)
                seen = actual[run, step, target]
                if np.isnan(seen):
                    continue
                for lane in range(lanes):
                    miss, total = abs(after[target, lane] - seen), totals[target, lane]
                    term = miss * miss if norm == L2 else miss
                    totals[target, lane] = max(total, term) if norm == MAX else total + term
            states, after = after, states
    for member in range(members):
        for target in range(size):
            errors[member, target] = totals[target, member]


@inlined
def _inputs(slopes: Floats, target: int, states: Floats, inputs: Floats) -> None:
    size, lanes = states.shape
    for lane in range(lanes):
        inputs[target, lane] = slopes[target, size, lane]
    for source in range(size):
        for lane in range(lanes):
            inputs[target, lane] += slopes[target, source, lane] * states[source, lane]


@inlined
def _fold(
    columns: Floats, member: int, target: int, units: Floats, pivots: Floats, out: Floats, row: int
) -> None:
    """Fold a target's rule, gain and bias into plain slopes and a constant."""
    size, gain = len(units), units[target, GAIN]
    memory = gain * units[target, MEMORY]
    constant = units[target, BIAS] + units[target, REACH] * columns[member, target, size]
    for source in range(size):
        out[row, source] = gain * columns[member, target, source]
        constant -= gain * columns[member, target, source] * pivots[target, source]
    out[row, target] += memory
    out[row, size] = constant - memory * pivots[target, target]


@inlined
def _transfer(values: Floats, row: int, units: Floats, target: int) -> None:
    low, high, knee = units[target, LOW], units[target, HIGH], units[target, KNEE]
    if units[target, SHAPE] == SMOOTH:
        middle, half = (low + high) * F(0.5), (high - low) * F(0.5)
        for at in range(values.shape[1]):
            values[row, at] = middle + half * tanh(knee * values[row, at])
    elif units[target, SHAPE] == STRAIGHT:
        for at in range(values.shape[1]):
            values[row, at] = min(high, max(low, values[row, at]))
    else:
        for at in range(values.shape[1]):
            value = values[row, at]
            values[row, at] = high if value > knee else low if value < -knee else F(0)


@inlined
def tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, right to 1e-6. The C library's tanh does not vectorise."""
    x = F(7.6) if x > F(7.6) else x
    x = F(-7.6) if x < F(-7.6) else x
    s = x * x
    top = (((s + F(2145)) * s + F(675675)) * s + F(64324260)) * s + F(1964187225)
    bottom = (((F(66) * s + F(45045)) * s + F(7567560)) * s + F(413513100)) * s + F(6547290750)
    return x * (top * s + F(13749310575)) / (bottom * s + F(13749310575))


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
            races = len(genome.sizes) > 1 and len(starts) > MAX_ROWS_UNRACED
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
        express(genes, self._genome.sizes, self._slots, self._columns)
        if self._one_step:
            one_step_errors(
                self._columns, self._units, self._pivots, self._starts, self._actual, self._known,
                self._norm, self._salts, self._memo, self._leaders, self._by_target,
            )  # fmt: skip
        else:
            free_running_errors(
                self._columns, self._units, self._pivots, self._starts, self._actual,
                self._lengths, self._norm, self._lanes, self._by_target,
            )  # fmt: skip
        gather(self._by_target, self._norm, self._share, errors)


def _units(problem: Problem) -> Floats:
    """A row a concept: its rule and transfer as the numbers that the kernels name."""
    template, size = problem.template, len(problem.lower)
    rules = np.broadcast_to(template.rule, size)
    units = np.zeros((size, UNIT_FIELDS), np.float32)
    units[:, MEMORY] = rules != "kosko"
    units[:, GAIN] = template.gain * np.where(rules == "rescaled", 2, 1)
    units[:, BIAS] = template.bias
    units[:, REACH] = problem.bias_reach
    for unit, name in zip(units, np.broadcast_to(template.transfer, size), strict=True):
        transfer = transfer_named(name)
        unit[LOW], unit[HIGH] = max(transfer.low, -1e9), min(transfer.high, 1e9)
        if np.isinf(transfer.slope):
            unit[SHAPE] = STEPPED
            unit[KNEE] = 0.5 - 1e-7 if name == "trivalent" else ROUNDING
        elif name in ("linear", "identity"):
            unit[SHAPE] = STRAIGHT
        else:
            unit[KNEE] = 2 * transfer.slope / (transfer.high - transfer.low)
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
    count = -(-len(rows) // MAX_ROWS_A_BLOCK)
    width = _padded(-(-len(rows) // count))
    full = np.pad(rows, ((0, count * width - len(rows)), (0, 0)))
    return np.ascontiguousarray(full.reshape(count, width, -1).transpose(0, 2, 1), np.float32)


def _padded(count: int) -> int:
    return -(-count // LANES) * LANES
