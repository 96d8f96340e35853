"""Earlier outcomes, peer groups and matches against plain SQL, on generated tables."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfcm
from mrfcm.dimensions import peers
from mrfcm.dimensions.as_of import with_cutoff
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.candidates import propose
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Contrast, Family, Window
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension, Field, Match, Step

START, SIZE = pd.Timestamp("2024-01-29"), 120
# When an outcome is known, by each way of saying so: as SQL for the first cut-off that sees it.
SEEN_FROM = {
    "days": "p.at + INTERVAL 3 DAY",
    "months": "p.at + INTERVAL 1 MONTH",
    "moment": "CASE WHEN p.done >= p.at THEN p.done + INTERVAL 1 SECOND END",
    "day": "CASE WHEN p.done + INTERVAL 1 DAY > p.at THEN p.done + INTERVAL 1 DAY END",
}


def generated(seed, timing):
    """Times on a coarse grid, so that many tie. Some are empty, and some keys point nowhere."""
    random = np.random.default_rng(seed)

    def holes(values):
        return pd.Series(values).mask(random.random(len(values)) < 0.08)

    def steps(most):
        return pd.to_timedelta(random.integers(most, size=SIZE) * 12, "h")

    at = START + pd.Timedelta(hours=6 * random.integers(timing == "moment", 2))
    at += steps(140 if timing == "months" else 40)
    done = at + steps(10) - pd.Timedelta(days=1)
    cases = {
        "id": random.permutation(SIZE),
        "owner": holes(random.integers(9, size=SIZE)).astype("Int64"),
        "other": holes(random.integers(8, size=SIZE)).astype("Int64"),
        "after": holes(random.integers(SIZE, size=SIZE)).astype("Int64"),
        "at": holes(at),
        "done": holes(done.floor("D") if timing == "day" else done),
        "due": at + steps(10),
        "kind": holes(random.choice(list("abcde"), SIZE)),
        "size": holes(random.integers(1, 9, SIZE)),
        "y": holes(random.integers(3, size=SIZE)),
    }
    people = {"id": np.arange(8), "town": holes(random.permutation(list("vwxyzvwx")))}
    links = [("owner", "people"), ("other", "people"), ("after", "cases")]
    section = {
        "primary_key": "id",
        "time": "at",
        "foreign_keys": [{"from": key, "to": f"{to}.id"} for key, to in links[: 1 + seed % 3]],
        "ignore": [key for key, _ in links[1 + seed % 3 :]],
        "numeric": ["size"],
        "known": {"due": True} | ({"y": "done"} if timing in ("moment", "day") else {}),
    }
    schema = {
        "target": "cases.y",
        "task": ["regression", "multiclass"][seed % 2],
        "horizon": {"days": "3d", "months": "1mo"}.get(timing),
        "depth": 2,
        "tables": {"cases": section, "people": {"primary_key": "id", "foreign_keys": []}},
    }
    return {"cases": pd.DataFrame(cases), "people": pd.DataFrame(people)}, schema


def connected(frames):
    sql = duckdb.connect(config={"threads": 1})
    sql.from_df(frames["cases"].assign(place=range(SIZE))).create("cases")
    sql.from_df(frames["people"]).create("people")
    return sql


def pooled(db, dimension, families, entities):
    return Pooler(collect_bags(Graph.of(db), dimension, np.asarray(entities))).pool(families)


@pytest.mark.parametrize("timing", SEEN_FROM)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_a_label_that_is_not_yet_known_changes_no_measure(timing, seed):
    frames, schema = generated(seed, timing)
    db, cases = mrfcm.Database.open(frames, schema), frames["cases"]
    query = f"SELECT {SEEN_FROM[timing]} AS seen FROM cases p ORDER BY place"
    seen = connected(frames).sql(query).df()["seen"]
    everyone, offered = np.arange(SIZE), {}
    for dimension in find_dimensions(db).kept:
        families = propose(Pooler(collect_bags(Graph.of(db), dimension, everyone)))
        offered[dimension] = [f for f in families if f.field and f.field.part == "outcome"]
    assert any(offered.values())

    def measures(labels, entity, at=None):
        edited = db.with_frames({"cases": cases.assign(y=labels)})
        edited = edited if at is None else with_cutoff(list(offered), at, edited)
        return np.vstack([pooled(edited, d, f, [entity]) for d, f in offered.items() if f])

    other = (cases["y"].fillna(1) + 1) % 3
    latest = cases["at"].argmax()
    for entity in latest, *np.random.default_rng(seed).choice(SIZE, 2):
        changed = cases["y"].where(seen <= cases["at"][entity], other)
        np.testing.assert_array_equal(measures(changed, entity), measures(cases["y"], entity))
        own, later = cases["y"].mask(everyone == entity, other), START.timestamp() + 1e7
        np.testing.assert_array_equal(*(measures(y, entity, later) for y in (own, cases["y"])))
    assert not np.array_equal(measures(other, latest), measures(cases["y"], latest), True)


@pytest.mark.parametrize("timing", SEEN_FROM)
def test_a_label_that_is_not_yet_known_changes_no_prediction(timing):
    frames, schema = generated(0, timing)
    cases = frames["cases"]
    cases["y"] = cases["owner"].fillna(0).astype(float) * 10 + cases["y"]
    frames["people"]["town"] = "v"
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), accept=["cases.done"])
    seen = connected(frames).sql(f"SELECT {SEEN_FROM[timing]} FROM cases p ORDER BY place").df()
    before, now = model.scores(frames), cases["at"].quantile(0.7, interpolation="lower")
    changed = cases.assign(y=cases["y"].where(seen.iloc[:, 0] <= now, 500))
    after = model.scores({**frames, "cases": changed})
    earlier = ~(cases["at"] > now)
    np.testing.assert_array_equal(after[earlier], before[earlier])
    assert (after != before).any()


def group(*climb, match=None):
    back = (Step(s.child, s.key, s.parent, True, by_value=s.by_value) for s in climb[::-1])
    return Dimension("", "", "cases", (*climb, *back), False, match=match, is_peer_group=True)


OWNER = Step("cases", ("owner",), "people")
EITHER = Step("cases", ("owner",), "people", down=True, twin=("other",))
SAME_OWNER = "p.owner = e.owner AND e.owner < 8"
TOWN = "(SELECT town FROM people WHERE people.id = {}.owner)"
GROUPS = {
    "true": group(Step("cases", (), "everything", by_value=True)),
    "p.kind = e.kind": group(Step("cases", ("kind",), "kinds", by_value=True)),
    SAME_OWNER: group(OWNER),
    f"{TOWN.format('p')} = {TOWN.format('e')}": group(
        OWNER, Step("people", ("town",), "towns", by_value=True)
    ),
    "p.other = e.owner AND p.owner IS DISTINCT FROM p.other OR " + SAME_OWNER: Dimension(
        "", "", "cases", (OWNER, EITHER), False
    ),
} | {
    f"{SAME_OWNER} AND {condition}": group(OWNER, match=match)
    for condition, match in {
        "isodow(p.at) = isodow(e.at)": Match("weekday", "at"),
        "(isodow(p.at) > 5) = (isodow(e.at) > 5)": Match("weekend", "at"),
        "p.due::DATE = e.at::DATE": Match("day", "due"),
        "p.kind = e.kind": Match("value", "kind", "kind"),
        "p.other = e.other": Match("key", "other", "other"),
    }.items()
}


@pytest.mark.parametrize("timing", SEEN_FROM)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6).map(lambda each: 3 * each + 1))
def test_peers_and_their_outcomes_match_plain_sql(timing, seed):
    frames, schema = generated(seed, timing)
    db, sql = mrfcm.Database.open(frames, schema), connected(frames)
    is_class = schema["task"] == "multiclass"
    field = Field("y", part="outcome", level="1" if is_class else None)
    y, seen = "(p.y = 1)::INT" if is_class else "p.y", SEEN_FROM[timing]
    known, recent = f"{seen} <= e.at", f"{seen} > e.at - INTERVAL 7 DAY"
    mean, weight = f"avg({y}) FILTER ({known})", f"pow(0.5, epoch(e.at - ({seen})) / 172800)"
    lately = f"avg({y}) FILTER ({known} AND {recent})"
    measures = {
        "count(p.id)": Family(("count",), (0,)),
        mean: Family(("mean",), (0,), field=field),
        f"max({y}) FILTER ({known})": Family(("highest",), (0,), field=field),
        lately: Family(("mean",), (0,), field=field, window=Window(7)),
        f"{lately} / nullif({mean}, 0)": Family(
            ("mean",), (0,), field=field, window=Window(7), contrast=Contrast()
        ),
        f"sum({weight} * {y}) FILTER ({known}) / sum({weight}) FILTER ({known} AND p.y >= 0)": (
            Family(("mean",), (0,), field=field, half_life=2)
        ),
        "max(e.size) / avg(p.size)": Family(
            ("mean",), (0,), field=Field("size"), contrast=Contrast(Field("size"))
        ),
    }
    for condition, dimension in GROUPS.items():
        expected = sql.sql(
            f"SELECT {', '.join(measures)} FROM cases e LEFT JOIN LATERAL "
            f"(SELECT * FROM cases p WHERE p.at < e.at AND ({condition})) p ON true "
            "GROUP BY e.place ORDER BY e.place"
        )
        found = pooled(db, dimension, list(measures.values()), np.arange(SIZE))
        expected = expected.df().to_numpy(float, na_value=np.nan).T
        np.testing.assert_allclose(found, expected, rtol=1e-5, err_msg=condition)


def test_the_date_of_an_outcome_is_not_seen_before_the_outcome():
    times = pd.to_datetime(["2024-01-01 09:00", "2024-01-03 09:00", "2024-01-04 00:00"])
    done = pd.to_datetime(["2024-01-03", None, None])
    section = {"time": "at", "dates": ["at", "done"], "known": {"y": "done"}}
    db = mrfcm.Database.open(
        {"cases": pd.DataFrame({"at": times, "done": done, "y": [1.5, 2.5, 3.5]})},
        {"target": "cases.y", "tables": {"cases": section}},
    )
    taken = Family(("mean",), (0,), field=Field("done", part="lag", since="at"))
    everything = next(peers._peer_groups(Graph.of(db)))
    np.testing.assert_array_equal(pooled(db, everything, [taken], [1, 2]), [[np.nan, 1.625]])
