"""The whole query: the dimensions' states, the high-level map, the link and `predict`'s columns."""

from collections.abc import Sequence

import numpy as np

from mrfcm.cells.dates import DAY
from mrfcm.dimensions.as_of import AsOf
from mrfcm.dimensions.graph import UNDATED
from mrfcm.errors import SettingError, check_count
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Link
from mrfcm.progress import notes
from mrfcm.sql.dialects import DIALECTS, dialect_named, written
from mrfcm.sql.reasons import check_reasons, ranked_reasons
from mrfcm.sql.states import MAX_EXPONENT, bipolar, held, states_of
from mrfcm.sql.steps import Query, Select, comment, literal, number, quoted, total, when
from mrfcm.sql.tables import Tables
from mrfcm.tables.durations import show_moment
from mrfcm.tables.entities import ROW
from mrfcm.tables.schema import Schema


def scoring_query(
    schema: Schema, levels: Levels, dialect: str, at: object, reasons: int, blanks_undated: bool
) -> str:
    name = dialect_named(dialect)
    check_count("reasons", reasons, 0)
    if reasons:
        check_reasons(levels)
    as_of = None if at is None else AsOf.of(schema, levels.dimensions, at)
    query = Query(schema.tables)
    tables = Tables(query, schema, levels.dimensions, as_of)
    lows = [states_of(tables, low) for low in levels.low]
    joined = Select(f"{tables.entities} AS e", ["e.entity"])
    states: list[str] = []
    for low, found in zip(levels.low, lows, strict=True):
        alias = joined.join(found.step, lambda alias: f"{alias}.entity = e.entity")
        for each in found.columns:
            states.append(joined.column(f"{alias}.{each}", "state", str(len(states) + 1), low.name))
    states += [f"{states[a]} * {states[b]}" for a, b in levels.products]
    step, scores = _scores(query, levels, query.add("all", "states", joined), states)
    step, results = _results(query, levels.link, step, scores)
    source = f"{tables.entities} AS e JOIN {step} AS s ON s.entity = e.entity"
    if reasons and lows:
        ranked = ranked_reasons(tables, levels, lows, step, reasons)
        source += f" LEFT JOIN {ranked} AS r ON r.entity = e.entity"
    for rank in range(1, reasons + 1):
        points = f"COALESCE(r.points_{rank}, 0)" if lows else "0"
        results |= {
            f"code_{rank}": f"r.code_{rank}" if lows else "NULL",
            f"contribution_{rank}": points,
        }
        results |= {f"factor_{rank}": f"EXP({points})"} if levels.link.loss.is_log else {}
    if blanks_undated and as_of is None:
        results = {n: when(f"e.cutoff > {number(UNDATED)}", each) for n, each in results.items()}
    keys = {f"{n} (key)" if n in results else n: each for n, each in _keys(tables).items()}
    columns = ", ".join(f"{each} AS {quoted(n)}" for n, each in (keys | results).items())
    last = f"SELECT {columns} FROM {source}"
    lines = [f"Predicts {schema.target}{f' as of {at}' if as_of else ''}. Written by mrfcm."]
    if not DIALECTS[name].is_tested:
        lines.append(f"The {name} dialect has not been run. Compare its results with predict's.")
        notes.warning(lines[-1])
    return "\n".join([*map(comment, lines), written(query, last, name)]) + "\n"


def _keys(tables: Tables) -> dict[str, str]:
    target, as_of = tables.target, tables.as_of
    keys = {column: f"e.{target.key(column)}" for column in tables.entity_key}
    if as_of and as_of.subject:
        time, kind = target.schema.time_column or "", "TIMESTAMP" if as_of.moment % DAY else "DATE"
        keys[time] = f"CAST({literal(show_moment(as_of.moment))} AS {kind})"
        if target.schema.format_of(time) == "days":
            keys[time] = number(as_of.moment / DAY)
    return keys or {ROW: f"e.{target.place()}"}


def _scores(query: Query, levels: Levels, step: str, states: list[str]) -> tuple[str, list[str]]:
    """Run the high-level map, with the target's concepts at zero."""
    high, size = levels.high, len(levels.high.concepts)
    rules, transfers, gains, biases = (
        np.broadcast_to(each, size) for each in (high.rule, high.transfer, high.gain, high.bias)
    )
    if set(rules) - {"kosko", "modified"} or set(transfers) - {"identity", "bipolar"}:
        raise SettingError("This high-level map has a rule or a transfer that no learner gives it.")
    states = states + [""] * levels.outputs

    def stepped(concept: int) -> str:
        weights = high.weights[:, concept].copy()
        weights[concept] += rules[concept] == "modified"
        sent = [f"{number(w)} * {s}" for w, s in zip(weights, states, strict=True) if w and s]
        value = (
            total(sent) if gains[concept] == 1 else f"{number(gains[concept])} * ({total(sent)})"
        )
        value = f"{number(biases[concept])} + {value}" if biases[concept] else value
        return bipolar(value) if transfers[concept] == "bipolar" else value

    for _ in range(levels.steps - 1):
        select = Select(step, ["entity"])
        states = [select.column(stepped(c), high.concepts[c], "state") for c in range(size)]
        step = query.add("next", "states", select)
    select, link = Select(f"{step} AS t", ["t.*"]), levels.link
    for at, (slope, offset) in enumerate(zip(link.slopes, link.offsets, strict=True)):
        score = stepped(size - levels.outputs + at)
        score = (
            score
            if (slope, offset) == (1, 0)
            else f"{number(offset)} + {number(slope)} * ({score})"
        )
        select.fixed.append(f"CAST({score} AS DOUBLE) AS score_{at + 1}")
    scores = [f"s.score_{at + 1}" for at in range(levels.outputs)]
    return query.add("all", "scores", select, "The high-level map"), scores


def _results(
    query: Query, link: Link, step: str, scores: Sequence[str]
) -> tuple[str, dict[str, str]]:
    """The step to read as `s`, and `predict`'s columns over it."""

    def expected(score: str) -> str:
        is_plain = link.loss.sql == "score"
        safe = score if is_plain else held(score, -MAX_EXPONENT, MAX_EXPONENT)
        return link.loss.sql.replace("score", safe)

    if link.task == "regression":
        return step, {"prediction": held(expected(scores[0]), link.lowest, link.highest)}
    labels = [literal(label) for label in link.classes]
    if link.task == "binary":
        prediction = f"CASE WHEN {scores[0]} > 0 THEN {labels[1]} ELSE {labels[0]} END"
        shares = [expected(f"-{scores[0]}"), expected(scores[0])]
    else:
        top = f"SELECT s.*, GREATEST({', '.join(scores)}) AS top_score FROM {step} AS s"
        odds = [f"EXP({held(f'{each} - top_score', -MAX_EXPONENT, None)})" for each in scores]
        step = query.add("top", "score", top)
        step = query.add("all", "odds", f"SELECT s.*, {total(odds)} AS all_odds FROM {step} AS s")
        cases = (f"WHEN {s} = top_score THEN {c}" for s, c in zip(scores, labels, strict=True))
        prediction, shares = f"CASE {' '.join(cases)} END", [f"{o} / all_odds" for o in odds]
    columns = sorted(zip(link.classes, shares, strict=True))
    return step, {"prediction": prediction, **{f"p_{label}": each for label, each in columns}}
