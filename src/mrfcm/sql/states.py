"""Each low-level map as steps: from its bags to its measures, and from those to its states."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.dimensions.measures import Family, measure_type
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.hebbian_unit import HebbianUnit, Scaled
from mrfcm.levels.levels import LowLevelMap
from mrfcm.levels.term_map import TermMap
from mrfcm.sql.bags import Bags, bags_of
from mrfcm.sql.stacks import stacked, stacks_of
from mrfcm.sql.steps import Select, cases, literal, minus, number, ratio, total
from mrfcm.sql.tables import Tables
from mrfcm.sql.weights import Changes

MAX_SPELLED_OUT = 300  # weights of a low-level map. More go into a table of constants.
SPLITTER = 2**29 + 1  # a double has 29 more bits than a single
ROUNDS_TO_ZERO = 2.0**-150  # in single precision
MAX_EXPONENT = 700  # beyond which some engines refuse to take exp


@dataclass(frozen=True)
class States:
    step: str
    columns: list[str]
    select: Select
    measures: list[str]  # each one's column, within `select`
    changes: Changes | None  # which a wide map has in place of those


def states_of(tables: Tables, low: LowLevelMap) -> States:
    bags = bags_of(tables, low.dimension)
    bags.start()
    assert isinstance(low, HebbianUnit | TermMap)
    measures: list[str] = []
    changes = None
    if isinstance(low, HebbianUnit):
        select, values = bags.select, [_hebbian_state(bags, low)]
    elif np.count_nonzero(low.weights) > MAX_SPELLED_OUT:
        changes = Changes(tables.query, low, _measures_as_rows(bags, low))
        select, values = changes.states(tables.entities)
    else:
        select, measures = _measures(bags, low)
        values = [_term_state(low, measures, state) for state in range(low.state_count)]
    columns = [f"state_{at + 1}" for at in range(len(values))]
    select.fixed += (f"{value} AS {name}" for value, name in zip(values, columns, strict=True))
    step = tables.query.add(low.name, "state", select, f"The coarse concept {low.name}")
    return States(step, columns, select, measures, changes)


def in_single_precision(value: str) -> str:
    """Veltkamp's splitting, since not every engine has a type of single precision."""
    return f"({value} * {SPLITTER} - ({value} * {SPLITTER} - {value}))"


def held(value: str, lowest: float | None, highest: float | None) -> str:
    value = value if lowest is None else f"GREATEST({value}, {number(lowest)})"
    return value if highest is None else f"LEAST({value}, {number(highest)})"


def bipolar(value: str) -> str:
    return f"(2 / (1 + EXP(-{held(f'({value})', -MAX_EXPONENT, MAX_EXPONENT)})) - 1)"


def _measures(bags: Bags, low: TermMap) -> tuple[Select, list[str]]:
    """A SELECT over all the measures, which may take several steps to hold."""
    select = Select(f"{bags.tables.entities} AS e", ["e.entity"])
    found: list[str] = []
    for step, names in _columns(bags, low, range(low.width)):
        if len(names) == low.width:
            return Select(f"{step} AS e", ["e.entity"]), [f"e.{name}" for name in names.values()]
        alias = select.join(step, lambda alias: f"{alias}.entity = e.entity")
        found += (f"{alias}.{name}" for name in names.values())
    return select, found


def _measures_as_rows(bags: Bags, low: TermMap) -> str:
    """A step with `entity`, `measure_id` and `measure_value`. One at its baseline may lack."""
    query, is_single = bags.tables.query, measure_type(low.families) is np.float32
    value = in_single_precision("pooled_value") if is_single else "pooled_value"
    parts, left = [], set(range(low.width))
    for stack in stacks_of(bags, low.families):
        step = stacked(bags, low.name, stack)
        parts.append(f"SELECT entity, measure_id, {value} AS measure_value FROM {step}")
        left -= {first + m for first, family in stack.items() for m in range(len(family))}
    for step, names in _columns(bags, low, left):
        numbers = query.constants("measure_id place", [(m, at) for at, m in enumerate(names)])
        parts.append(
            f"SELECT entity, measure_id, {cases('measure_id', names)} AS measure_value "
            f"FROM {step} CROSS JOIN ({numbers}) AS m"
        )
    return query.add(low.name, "values", " UNION ALL ".join(parts))


def _columns(
    bags: Bags, low: TermMap, wanted: Collection[int]
) -> Iterator[tuple[str, dict[int, str]]]:
    """Steps with a row for each entity, and the column of each measure that they hold."""
    query, is_single = bags.tables.query, measure_type(low.families) is np.float32
    places = [(family, m) for family in low.families for m in range(len(family))]
    left = sorted(wanted)
    while left:
        bags.start()
        finished: dict[int, str] = {}
        while left and not bags.is_full:
            at = left.pop(0)
            finished[at] = _measure(bags, *places[at], low.measure_name(at), is_single)
        rounded = Select(query.add(low.name, "pooled", bags.select), ["entity"])
        names = {
            at: rounded.column(value, "m", str(at + 1), low.measure_name(at))
            for at, value in finished.items()
        }
        about = "In single precision, as in training" if is_single else ""
        yield query.add(low.name, "measures", rounded, about), names


def _measure(bags: Bags, family: Family, m: int, name: str, is_single: bool) -> str:
    """Pool a measure in `bags.select`, and give the expression that finishes it from there."""

    def pooled(family: Family, is_divisor: bool, words: str) -> str:
        statistics = bags.statistics(family, measure := family.measure(m))
        statistics.is_divisor = is_divisor
        value = f"CAST({measure.aggregate.sql.format_map(statistics)} AS DOUBLE)"
        return bags.select.column(value, "pooled", str(len(bags.select.names) + 1), words)

    def rounded(value: str, is_single: bool = is_single) -> str:
        return in_single_precision(value) if is_single else value

    contrast = family.contrast
    is_divisor = bool(contrast and contrast.own and not contrast.is_difference)
    value = rounded(pooled(family, is_divisor, name))
    if contrast is None:
        return value
    if contrast.own is None:
        assert family.usual is not None
        usual = pooled(family.usual, True, f"the usual, for {name}")
        return rounded(ratio(value, rounded(usual, not family.precise), ROUNDS_TO_ZERO))
    own = bags.select.column(bags.own(contrast.own), contrast.own.column, "own")
    if contrast.is_difference:
        return rounded(f"({own} - {value})")
    return rounded(ratio(own, value, ROUNDS_TO_ZERO * is_single))


def _term(terms: Terms, term: int, measure: str) -> str:
    zero, one, absent = terms.zeros[term], terms.ones[term], terms.if_missing[term]
    if zero == one:
        return f"CASE WHEN {measure} IS NULL THEN {number(absent)} ELSE {number(1 - absent)} END"
    low, high = number(min(zero, one)), number(max(zero, one))
    return (
        f"CASE WHEN {measure} <= {low} THEN {int(one < zero)} "
        f"WHEN {measure} >= {high} THEN {int(zero < one)} "
        f"ELSE COALESCE({minus(measure, zero)} / {number(one - zero)}, {number(absent)}) END"
    )


def concept(low: TermMap, measures: list[str], at: int) -> str:
    """A fine concept's degree."""
    terms = [term for term in low.concepts[at].tolist() if term != NO_TERM]
    return " * ".join(_term(low.terms, t, measures[low.terms.measures[t]]) for t in terms)


def _term_state(low: TermMap, measures: list[str], state: int) -> str:
    weights = low.weights[:, state] * low.gains[state]
    parts = [
        f"{number(weights[c])} * {concept(low, measures, c)}"
        for c in np.flatnonzero(weights).tolist()
    ]
    return f"CAST({total([number(-low.means @ weights), *parts])} AS DOUBLE)"


def _hebbian_state(bags: Bags, unit: HebbianUnit) -> str:
    sent, first = [], 0
    for each in unit.inputs:
        weights = unit.weights[first : (first := first + len(each))]
        if isinstance(each, Scaled):
            ends = (np.array([value]) for value in (each.low, each.high, each.if_missing))
            scaled = _term(Terms(np.zeros(1, int), *ends), 0, bags.field(each.field))
            sent.append(f"{number(weights[0])} * {scaled}")
        elif each.levels:
            pairs = zip(each.levels, weights, strict=True)
            cases = " ".join(f"WHEN {literal(level)} THEN {number(w)}" for level, w in pairs)
            sent.append(f"CASE {bags.field(each.field, each.levels)} {cases} ELSE 0 END")
    pooled = bags.sum(bipolar(f"CAST({total(sent)} AS DOUBLE)") if unit.inputs else "1e0")
    if unit.pooling == "mean":
        pooled = f"{pooled} / GREATEST({bags.size()}, 1)"
    return bipolar(f"{minus(f'CAST({pooled} AS DOUBLE)', unit.centre)} / {number(unit.spread)}")
