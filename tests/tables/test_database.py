import copy
import datetime as dt
import pickle

import msgspec
import pytest

from mrfcm import Database
from mrfcm.errors import InputError
from mrfcm.tables.schema import Schema

TARGET = "customers.left"


@pytest.fixture
def db(shop):
    return Database.open(shop, target=TARGET)


def test_no_key_or_target_is_an_input(db):
    inputs = {name: list(table.columns) for name, table in db.tables.items()}
    assert inputs == {"customers": ["member", "region"], "orders": ["placed", "total"]}


def test_a_target_that_is_a_foreign_key_is_not_followed(shop):
    frames = shop | {"regions": {"name": ["north", "süd", "=east"], "size": [1, 2, 3]}}
    key = {"from": "region", "to": "regions.name"}
    db = Database.open(frames, {"tables": {"customers": {"foreign_keys": [key]}}}, target=TARGET)
    resolved = Database.open(frames).with_schema(db.schema)
    assert [link.parent for link in db.links] == ["regions", "customers"]
    for each in (db, resolved):
        assert [link.parent for link in each.with_target("customers.region").links] == ["customers"]


def test_it_is_shared_by_deepcopy_and_survives_pickling(db, arrays):
    assert copy.deepcopy(db) is db
    assert arrays(db) == arrays(pickle.loads(pickle.dumps(db)))
    assert repr(db) == "<Database: customers (30 rows), orders (90 rows); target customers.left>"


def test_the_schema_survives_json_and_toml(db, shop, arrays, tmp_path):
    assert msgspec.json.decode(msgspec.json.encode(db.schema), type=Schema) == db.schema
    db.schema.write(tmp_path / "schema.toml")
    assert Database.open(shop, tmp_path / "schema.toml").schema == db.schema


def test_a_schema_holds_no_absolute_path(shop, tmp_path):
    shop["orders"].to_csv(tmp_path / "o.csv", index=False)
    db = Database.open(tmp_path, {"tables": {"orders": {"file": str(tmp_path / "o.csv")}}})
    assert db.schema.tables["orders"].file == "o.csv"


def test_one_new_row_is_read_as_the_training_data_was():
    old = {"day": ["31/01/2020"] * 2, "x": ["1,5", "2"], "zip": ["02134", "10001"], "y": [0, 1]}
    schema = Database.open({"t": old}, target="t.y").schema
    new = {"DAY": ["01/02/2020"], "X ": ["1.234"], "Zip": [10001], "extra": ["1,234"]}
    db = Database.open({"T": new, "other": {"a": ["01/02/03"]}}).with_schema(schema)
    columns = db.tables["t"].columns
    assert (list(db.tables), list(columns), db.target_table) == (["t"], ["day", "x", "zip"], "t")
    assert columns["day"].values == dt.datetime(2020, 2, 1, tzinfo=dt.UTC).timestamp()
    assert (columns["x"].values, columns["zip"].labels) == (1234, ("10001",))
    with pytest.raises(InputError, match="No column 'y' in table 't'"):
        _ = db.target


def test_new_data_may_say_how_its_own_dates_are_written():
    schema = Database.open({"t": {"day": ["2020-01-31"]}}).schema
    db = Database.open({"t": {"day": ["01/02/1970"]}}, {"date_format": "mdy"}).with_schema(schema)
    assert db.tables["t"].columns["day"].values == 86_400


def test_new_data_must_have_every_input_but_no_unrelated_table(db, shop):
    with pytest.raises(InputError, match="No table 'orders'"):
        Database.open({"customers": shop["customers"]}).with_schema(db.schema)
    with pytest.raises(InputError, match="No column 'total' in table 'orders'"):
        Database.open(shop | {"orders": shop["orders"].drop(columns="total")}).with_schema(
            db.schema
        )
    wider = Database.open(shop | {"log": {"x": [1.5]}}, target=TARGET).schema
    assert list(Database.open(shop).with_schema(wider).tables) == ["customers", "orders"]


def test_replaced_frames_share_what_is_unchanged(db):
    orders = db.frames["orders"]
    edited = db.with_frames({"orders": orders.set_column(3, "total", [[1.0] * 90])})
    assert set(edited.tables["orders"].columns["total"].values) == {1}
    assert db.tables["orders"].columns["total"].values[0] != 1
    assert edited.links[0].parent_rows is db.links[0].parent_rows
    assert edited.tables["customers"].columns["region"] is db.tables["customers"].columns["region"]
    fewer = db.with_frames({"customers": db.frames["customers"].slice(1)})
    assert fewer.links[0].parent_rows.max() == db.links[0].parent_rows.max() - 1
    assert db.with_schema(db.schema) is db


@pytest.mark.parametrize("resolved", [False, True])
def test_another_target_and_ignored_names(db, shop, resolved):
    db = Database.open(shop).with_schema(db.schema) if resolved else db
    other = db.with_target("orders.total")
    assert (other.target.task, list(other.tables["orders"].columns)) == ("regression", ["placed"])
    assert list(db.ignoring(["customers.region"]).tables["customers"].columns) == ["member"]
    assert (
        list(db.ignoring(["orders"]).tables),
        db.ignoring(["customers.member"]).target.task,
    ) == (["customers"], "binary")
    assert db.ignoring(["orders.customer_id"]).links == ()
    with pytest.raises(InputError, match="cannot be ignored"):
        db.ignoring(["customers"]).checked()


def test_time_that_is_not_stated_stays_apart_from_none(shop):
    tables = Database.open(shop, {"tables": {"customers": {"time": False}}}).schema.tables
    assert (tables["customers"].time, tables["orders"].time) == (False, None)


def test_names_in_settings_are_checked_and_kept(shop):
    stated = {"rising": ["Orders.Total"], "accept": ["region"], "horizon": "90d", "depth": 2}
    schema = Database.open(shop, stated | {"paths": [["orders"]]}).schema
    assert (schema.rising, schema.accept) == (("orders.total",), ("customers.region",))
    assert (schema.horizon, schema.depth, schema.paths) == ("90d", 2, (("orders",),))


def orders(**section):
    return {"tables": {"orders": section}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({}, "No target is named"),
        ({"targte": TARGET}, "No key 'targte'.*Did you mean 'target'"),
        ({"target": "customer.left"}, "No table 'customer'. Did you mean 'customers'"),
        (
            {"target": "customers.lfet"},
            "No column 'lfet' in table 'customers'. Did you mean 'left'",
        ),
        ({"task": "ranking"}, "task is wrong.*binary, multiclass"),
        ({"ignore": ["orders.totl"]}, "Did you mean 'total'"),
        ({"rising": ["total"], "falling": ["total"]}, "both rising and falling"),
        ({"tables": {"order": {}}}, "No table 'order'"),
        (orders(primary="x"), r"No key 'primary' in \[tables.orders\].*'primary_key'"),
        (orders(ignore="total"), "Write a list"),
        (orders(ignore=["totl"]), "No column 'totl'"),
        (orders(time=True), "a column or false"),
        (orders(time="placed", ignore=["placed"]), "cannot be ignored"),
        (orders(time="total") | {"target": "orders.total"}, "cannot be ignored or predicted"),
        (orders(primary_key="order_id") | {"target": "orders.order_id"}, "cannot be the target"),
        (orders(numeric=["total"], categorical=["total"]), "both numeric and categorical"),
        (orders(foreign_keys=[{"form": "a", "to": "b"}]), "Did you mean 'from'"),
        (
            orders(foreign_keys=[{"from": ["total", "placed"], "to": "customers"}]),
            "as many columns",
        ),
    ],
)
def test_a_mistake_in_the_schema_is_named(shop, schema, cause):
    with pytest.raises(InputError, match=cause):
        _ = Database.open(shop, schema).checked().target


def test_the_target_is_split_where_both_names_hold_dots():
    frames = {"sales.2024": {"id": [1, 2], "net.total": [5.5, 6.5]}, "sales": {"id": [1]}}
    db = Database.open(frames, target="sales.2024.net.total")
    assert db.schema.target_ref == db.target_ref == ("sales.2024", "net.total")
    assert (db.schema.holds_target("sales.2024"), db.schema.holds_target("sales")) == (True, False)


def test_a_database_on_disk_has_its_schema_and_refuses_to_give_rows(tmp_path):
    (tmp_path / "t.csv").write_text("id,y\n" + "".join(f"{at},{at % 2}\n" for at in range(9000)))
    db = Database.open(tmp_path, target="t.y", memory=100_000)
    assert isinstance(db, Database)
    assert (db.is_whole, db.schema.task, db.column_names("t")) == (False, "binary", ["id", "y"])
    for ask in (
        *(lambda name=name: getattr(db, name) for name in ("tables", "links", "target", "frames")),
        db.keys,
        lambda: db.find([1]),
        lambda: db.categories("t", "y"),
        lambda: db.with_frames({}),
        lambda: pickle.dumps(db),
    ):
        with pytest.raises(ValueError, match=r"needs them whole.* memory= or MRFCM_MEMORY"):
            ask()
