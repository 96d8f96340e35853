"""Small databases with the shapes that make sharding hard."""

import numpy as np
import pandas as pd

from mrfcm import Database

START = np.datetime64("2024-01-01", "s")
HOUR = np.timedelta64(1, "h")


def link(column, to):
    return {"from": column, "to": to}


def flights(size=3000, seed=0):
    """Three airports reach every flight. Keys are text, and some point nowhere or are empty."""
    random = np.random.default_rng(seed)
    airports, planes = np.array(["EWR", "JFK", "LGA"]), np.char.add("N", np.arange(60).astype(str))
    hours, origin = random.integers(600, size=size), random.choice(3, size, p=[0.6, 0.3, 0.1])
    wind = random.gamma(2, 5, (3, 600))
    at, hour = (each.ravel() for each in np.indices(wind.shape))
    plane = random.integers(60, size=size)
    seats = random.integers(50, 300, 60)
    distance = random.uniform(100, 3000, size).round()
    repaired = random.integers(60, size=400)
    risk = (
        wind[origin, np.maximum(hours - 1, 0)] / 6 + seats[plane] / 100 + random.normal(size=size)
    )
    tables = {
        "airports": {
            "faa": airports,
            "height": [18, 13, 22],
            "opened": START + np.array([0, 0, 50]) * HOUR,
        },
        "planes": {"tail": planes, "seats": seats},
        "flights": {
            "flight_id": random.permutation(size) * 7,
            "origin": np.where(random.random(size) < 0.01, None, airports[origin]),
            "tail": np.where(random.random(size) < 0.01, "N?", planes[plane]),
            "time": START + hours * HOUR,
            "landed": START + (hours + random.integers(1, 30, size)) * HOUR,
            "distance": np.where(random.random(size) < 0.05, np.nan, distance),
            "gate": random.choice(list("ABCDEFG"), size),
            "late": np.where(risk > np.median(risk), "yes", "no"),
        },
        "weather": {
            "faa": airports[at],
            "time": START + hour * HOUR,
            "wind": wind.ravel().round(1),
            "sky": random.choice(["clear", "fog", "rain", None], wind.size),
        },
        "repairs": {
            "repair_id": np.arange(400),
            "tail": planes[repaired],
            "time": START + random.integers(600, size=400) * HOUR,
        },
        "parts": {"repair_id": random.integers(400, size=900), "cost": random.normal(size=900)},
    }
    schema = {
        "target": "flights.late",
        "tables": {
            "airports": {"primary_key": "faa", "time": "opened"},
            "planes": {"primary_key": "tail"},
            "flights": {
                "primary_key": "flight_id",
                "time": "time",
                "foreign_keys": [link("origin", "airports.faa"), link("tail", "planes.tail")],
            },
            "weather": {"time": "time", "foreign_keys": [link("faa", "airports.faa")]},
            "repairs": {"time": "time", "foreign_keys": [link("tail", "planes.tail")]},
            "parts": {"foreign_keys": [link("repair_id", "repairs.repair_id")]},
        },
    }
    return {name: pd.DataFrame(each) for name, each in tables.items()}, schema


def orders(size=1500, seed=0):
    """Each order's outcome shows when it arrives, and follows its seller's and its region's.

    Regions are spelled in several ways, the sellers' zones are numbers, and some of each are empty.
    """
    random = np.random.default_rng(seed)
    sellers, regions = 8, np.array(["north", "south", "east", "west", "isles", "?"])
    seller = random.choice(sellers, size, p=[0.65, *[0.05] * 7])
    region = random.choice(6, size, p=[0.5, *[0.1] * 5])
    placed = START + random.integers(60 * 4, size=size) * 6 * HOUR
    price = random.lognormal(3, 0.5, size).round(2)
    month = (placed - START) // (20 * 24 * HOUR)
    risk = random.normal(0, 2, (sellers, 3))[seller, month] + random.normal(size=6)[region]
    risk += random.normal(size=size)
    arrived = placed.astype("M8[D]") + random.integers(1, 6, size)
    stocked = random.integers(4 * 60, size=1200)
    tables = {
        "sellers": {"seller_id": np.arange(sellers), "zone": [1, 1, 2, 3, 4, 5, None, 5]},
        "goods": {"good_id": list("abcd"), "weight": [1, 2, 3, 4]},
        "orders": {
            "order_id": random.permutation(size),
            "seller_id": seller,
            "good_id": random.choice([*"abcd", None], size),
            "region": np.char.add(regions[region], random.choice(["", " "], size)),
            "kind": random.choice(["post", "van", "bike"], size),
            "price": price,
            "freight": random.uniform(1, 9, size).round(1),
            "placed": placed,
            "promised": placed + random.integers(2, 7, size) * 24 * HOUR,
            "arrived": np.where(random.random(size) < 0.05, np.datetime64("NaT"), arrived),
            "late": np.where(random.random(size) < 0.05, None, np.where(risk > 0, "yes", "no")),
        },
        "stock": {
            "seller_id": random.choice(sellers, 1200, p=[0.65, *[0.05] * 7]),
            "good_id": random.choice(list("abcd"), 1200),
            "kind": random.choice(["post", "van", "ship"], 1200),
            "price": random.lognormal(3, 0.5, 1200).round(2),
            "made": START + stocked * 6 * HOUR,
            "due": START + (stocked + random.integers(20, size=1200)) * 6 * HOUR,
        },
    }
    keys = [link("seller_id", "sellers.seller_id"), link("good_id", "goods.good_id")]
    schema = {
        "target": "orders.late",
        "horizon": "5d",
        "tables": {
            "sellers": {"primary_key": "seller_id", "categorical": ["zone"]},
            "goods": {"primary_key": "good_id"},
            "orders": {
                "primary_key": "order_id",
                "time": "placed",
                "foreign_keys": keys,
                "missing": ["?"],
                "known": {"late": "arrived", "promised": True},
            },
            "stock": {"time": "made", "foreign_keys": keys, "known": {"due": True}},
        },
    }
    return {name: pd.DataFrame(each) for name, each in tables.items()}, schema


def weekly_sales(shops=40, weeks=12, seed=0):
    """A bare table of cut-offs. Nothing but a shop's earlier sales tells how much it sells."""
    random = np.random.default_rng(seed)
    week, shop = (each.ravel() for each in np.indices((weeks, shops)))
    sales = {
        "sale_id": np.arange(len(shop)),
        "shop_id": shop,
        "week": START + week * 7 * 24 * HOUR,
        "sold": (random.uniform(20, 80, shops)[shop] + random.normal(0, 3, len(shop))).round(1),
    }
    tables = {
        "shops": {"shop_id": np.arange(shops), "floors": np.arange(shops) % 2},
        "sales": sales,
    }
    keys = [link("shop_id", "shops.shop_id")]
    sections = {"sales": {"primary_key": "sale_id", "time": "week", "foreign_keys": keys}}
    schema = {"target": "sales.sold", "horizon": "7d", "tables": sections}
    return {name: pd.DataFrame(each) for name, each in tables.items()}, schema


def ratings(size=800, seed=0):
    """Users rate films and befriend each other. Half of the friendships are stored both ways."""
    random = np.random.default_rng(seed)
    films, count = 150, 8 * size
    user = np.where(random.random(count) < 0.25, 0, random.integers(size, size=count))
    film = (films * random.random(count) ** 2).astype(int)
    length, age = random.normal(100, 20, films).round(), random.integers(18, 80, size)
    one, other = random.integers(size, size=(2, 2 * size))
    years = random.integers(1, 9, 2 * size)
    taste = np.bincount(user, length[film] - 100, size) / (np.bincount(user, minlength=size) + 1)
    circle = np.bincount(one, age[other] - 50, size) + np.bincount(other, age[one] - 50, size)
    score = taste / 6 + circle / 40 + random.normal(0, 0.5, size)
    tables = {
        "users": {
            "user_id": np.arange(size) + 1,
            "age": age,
            "plan": np.array(["basic", "family", "premium"])[np.digitize(score, [-0.7, 0.7])],
        },
        "films": {"film_id": np.arange(films) + 1, "length": length},
        "ratings": {
            "user_id": user + 1,
            "film_id": film + 1,
            "stars": random.integers(5, size=count),
        },
        "tags": {
            "film_id": random.integers(films, size=300) + 1,
            "tag": random.choice(list("xyz"), 300),
        },
        "friends": {
            "one": np.r_[one, other[:size]] + 1,
            "other": np.r_[other, one[:size]] + 1,
            "years": np.r_[years, years[:size]],
        },
    }
    schema = {
        "target": "users.plan",
        "tables": {
            "friends": {
                "undirected": True,
                "foreign_keys": [link("one", "users.user_id"), link("other", "users.user_id")],
            }
        },
    }
    return {name: pd.DataFrame(each) for name, each in tables.items()}, schema


def write(folder, frames, suffix="parquet"):
    folder.mkdir(exist_ok=True)
    for name, frame in frames.items():
        getattr(frame, f"to_{suffix}")(folder / f"{name}.{suffix}", index=False)
    return folder


def assert_streams_as_it_is_read_whole(source, unread=()):
    """Give the tables, which must be short enough for a preview to hold all their rows."""
    whole, streamed = (Database.open(source, memory=each) for each in ("8GB", "100KB"))
    assert whole.is_whole and not streamed.is_whole
    assert streamed.schema == whole.schema
    stored = streamed.preview()
    for name in whole.frames:
        for column in set(whole.column_names(name)).difference(unread):
            cells, same = (db.raw(name).columns[column] for db in (stored, whole))
            assert cells.given.to_pylist() == same.given.to_pylist()
            assert (cells.kind, cells.is_exact) == (same.kind, same.is_exact)
    return whole.frames
