"""Each entity's leading reasons, ranked as in `explain.contributions`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.sql.states import States, concept
from mrfcm.sql.steps import Query, Select, cases, minus, number, total
from mrfcm.sql.tables import Tables
from mrfcm.sql.weights import Changes, shortened


def check_reasons(levels: Levels) -> None:
    if not levels.is_additive:
        raise SettingError(
            "The paper's learner has no measures, so its SQL gives no reasons. Ask for none, or "
            "take them from predict."
        )


def ranked_reasons(
    tables: Tables, levels: Levels, lows: Sequence[States], scores: str, count: int
) -> str:
    """A step with `code_1`, `points_1` and so on, for each entity that has a reason.

    `scores` is the step that holds the scores, and the states under their own names.
    """
    query, entities = tables.query, tables.entities
    codes, places = _numbered(levels)
    earned = [
        _from_changes(query, part, low.changes, by, own, entities)
        if low.changes
        else _by_measure(query, part, low, own)
        for part, low, by, own in zip(levels.parts, lows, levels.state_points, places, strict=False)
    ]
    parts = (f"SELECT {at} AS low_map, t.* FROM {each} AS t" for at, each in enumerate(earned))
    step = query.add("all", "points", " UNION ALL ".join(parts))
    step = query.add(
        "scaled",
        "points",
        f"SELECT p.entity, place, {_side(levels)} AS side, {_explained(levels)}{_scaling(levels)} "
        f"AS points FROM {step} AS p JOIN {scores} AS s ON s.entity = p.entity",
    )
    step = query.add(
        "reason",
        "points",
        f"SELECT entity, place, side, SUM(points) AS points FROM {step} "
        "GROUP BY entity, place, side",
    )
    merit = "ABS(points)" if levels.link.task == "regression" else "side * points"
    step = query.add(
        "all",
        "reasons",
        f"SELECT entity, place, points, ROW_NUMBER() OVER (PARTITION BY entity "
        f"ORDER BY -{merit}, place) AS reason_rank FROM {step} WHERE {merit} > 0",
        "The measures that speak for the decision, strongest first",
    )
    leading = Select(f"{step} AS t", ["t.*"], f"reason_rank <= {count}")
    leading.fixed.append(f"{query.looked_up(leading, 'place', dict(enumerate(codes)))} AS code")
    step = query.add("leading", "reasons", leading)
    columns = (
        f"MAX(CASE WHEN reason_rank = {rank} THEN {name} END) AS {name}_{rank}"
        for rank in range(1, count + 1)
        for name in ("code", "points")
    )
    return query.add(
        "reason", "codes", f"SELECT entity, {', '.join(columns)} FROM {step} GROUP BY entity"
    )


def _numbered(levels: Levels) -> tuple[list[str], list[list[int]]]:
    """The reasons' codes, and each measure's place among them. One in two maps is one reason."""
    codes: list[str] = []
    shared: dict[str, int] = {}
    places: list[list[int]] = [[] for _ in levels.parts]
    for part, own in zip(levels.parts, places, strict=True):
        for at, each in enumerate(part.shown):
            own.append(
                shared.setdefault(each.code, len(codes)) if at in part.shared else len(codes)
            )
            codes += [each.code] * (own[-1] == len(codes))
    return codes, places


def _by_measure(
    query: Query, part: DimensionContributions, states: States, places: Sequence[int]
) -> str:
    """A row for each entity and measure, with its points for each score."""
    low = part.low
    columns = []
    for output, weights in enumerate(part.points.T, 1):
        earned: list[list[str]] = [[] for _ in places]
        for at in np.flatnonzero(weights).tolist():
            degree = minus(concept(low, states.measures, at), low.means[at])
            for owner in (owners := set(part.owners[at].tolist())):
                earned[owner].append(f"{number(weights[at] / len(owners))} * {degree}")
        points = cases("m.measure_id", dict(enumerate(map(total, earned))))
        columns.append(f"CAST({points} AS DOUBLE) AS points_{output}")
    numbers = query.constants("measure_id place", list(enumerate(places)))
    select = replace(states.select, fixed=["e.entity", "m.place", *columns])
    return query.add(low.name, "points", f"{select} CROSS JOIN ({numbers}) AS m")


def _from_changes(
    query: Query,
    part: DimensionContributions,
    changes: Changes,
    by_state: Floats,
    places: Sequence[int],
    entities: str,
) -> str:
    """The same, in rows to be added up: the points at the baselines, and those of each change."""
    starts, owners = np.zeros((len(places), len(by_state))), []
    for at, pair in enumerate(part.owners.tolist()):
        for owner in (own := dict.fromkeys(pair)):
            starts[owner] += part.points[at] * changes.at_baseline[at] / len(own)
            owners.append((at, places[owner], len(own)))
    names = [f"points_{at + 1}" for at in range(len(by_state))]
    rows = [(place, *shortened(each)) for place, each in zip(places, starts, strict=True)]
    at_start = query.constants(" ".join(["place", *names]), rows)
    earned = (
        f"concept_change * {weight} * {number(by)} / owner_count"
        for weight, by in zip(changes.weights, by_state, strict=True)
    )
    return query.add(
        part.name,
        "points",
        f"SELECT e.entity, t.* FROM {entities} AS e CROSS JOIN ({at_start}) AS t UNION ALL "
        f"SELECT entity, place, {', '.join(earned)} FROM {changes.step} AS c "
        f"JOIN ({query.constants('concept_id place owner_count', owners)}) AS o "
        "ON o.concept_id = c.concept_id",
    )


def _side(levels: Levels) -> str:
    return "CASE WHEN s.score_1 > 0 THEN 1 ELSE -1 END" if levels.link.task == "binary" else "1"


def _explained(levels: Levels) -> str:
    """Among several classes, the points for the predicted one."""
    if levels.outputs == 1:
        return "p.points_1"
    chosen = (
        f"WHEN s.score_{k} = top_score THEN p.points_{k}" for k in range(1, levels.outputs + 1)
    )
    return f"CASE {' '.join(chosen)} END"


def _scaling(levels: Levels) -> str:
    """A product is split half and half."""
    points = levels.state_points[:, 0]
    shares = [
        f"CASE WHEN low_map = {own} THEN {number(points[at] / points[own] / 2)} "
        f"* s.state_{other + 1} ELSE 0 END"
        for at, pair in enumerate(levels.products, len(levels.low))
        for own, other in (pair, pair[::-1])
    ]
    return f" * ({total(['1', *shares])})" if shares else ""
