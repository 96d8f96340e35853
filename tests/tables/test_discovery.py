import numpy as np
import pytest

from benchmarks.keys import compare, links_of
from mrfcm import Database
from mrfcm.errors import DataError

IDS = np.arange(1, 41)
REFS = np.random.default_rng(0).integers(1, 41, 200)


def found(**frames):
    return links_of(Database.open(frames))


@pytest.mark.parametrize(
    ("parent", "key", "column"),
    [
        ("customers", "id", "customer_id"),
        ("Customers", "CustomerID", "customerid"),
        ("categories", "id", "CategoryId"),
        ("movies", "id", "movie_id"),
        ("tbl_customer", "id", "id_customer"),
        ("customers", "cust_no", "cust_no"),
        ("customers", "id", "cust_id"),
        ("accounts", "id", "from_account"),
        ("employees", "id", "sales_rep_id"),
        ("stores", "Store", "Store"),
        ("train", "id", "id"),
        ("клиенты", "номер", "номер"),
    ],
)
def test_a_link_is_found_under_common_names(parent, key, column):
    frames = {parent: {key: IDS, "size": IDS % 7}, "events": {"amount": REFS[::-1], column: REFS}}
    assert found(**frames) == {f"events.{column} -> {parent}.{key}"}


@pytest.mark.parametrize("column", ["age", "quantity", "stores", "n_store", "status_id", "store"])
def test_small_numbers_are_not_taken_for_keys(column):
    assert found(stores={"id": IDS}, events={"id": np.arange(200), column: REFS % 6 + 1}) == set()


def test_two_tables_of_row_numbers_are_not_linked():
    assert found(cats={"id": IDS}, dogs={"id": IDS[:30]}, birds={"bird_id": IDS}) == set()


def test_text_keys_are_found_by_their_values():
    codes = np.array([f"A{at}" for at in IDS])
    trips = {"leaves": codes[REFS - 1], "class": np.where(REFS % 2, "A1", "B")}
    assert found(airports={"code": codes}, trips=trips) == {"trips.leaves -> airports.code"}


def test_a_table_may_point_at_itself():
    assert found(staff={"id": IDS, "manager_id": IDS // 5 + 1}) == {"staff.manager_id -> staff.id"}


def test_tables_that_match_one_to_one_are_linked_once():
    links = found(customers={"customer_id": IDS}, scores={"customer_id": IDS[::-1]})
    assert links == {"scores.customer_id -> customers.customer_id"}


def test_a_composite_link_is_found():
    weeks = {"store": IDS % 4, "week": IDS // 4, "rain": IDS / 3}
    sales = {"week": REFS // 4, "store": REFS % 4, "amount": REFS / 7}
    (link,) = Database.open({"weather": weeks, "sales": sales}).links
    assert (link.parent, link.columns) == ("weather", ("store", "week"))
    assert link.parent_rows.tolist() == (REFS - 1).tolist()


def test_a_child_with_only_a_header_is_linked(tmp_path):
    (tmp_path / "customers.csv").write_text("id,y\n1,a\n2,b\n")
    (tmp_path / "orders.csv").write_text("order_id,customer_id,total\n")
    db = Database.open(tmp_path, target="customers.y").checked()
    assert links_of(db) == {"orders.customer_id -> customers.id"}


def test_what_is_declared_wins():
    frames = {"customers": {"id": IDS}, "orders": {"customer_id": REFS, "x": REFS}}
    assert Database.open(frames, {"tables": {"orders": {"foreign_keys": []}}}).links == ()
    stated = {"tables": {"orders": {"foreign_keys": [{"from": "x", "to": "customers"}]}}}
    assert links_of(Database.open(frames, stated)) == {"orders.x -> customers.id"}


def test_a_repeat_in_an_inferred_key_is_an_error_but_identical_child_rows_count():
    with pytest.raises(DataError, match="'3' is in data rows 3 and 41"):
        found(customers={"id": [*IDS, 3]}, orders={"customer_id": REFS})
    orders = {"order_id": [*IDS, 1], "customer_id": [*IDS, 1]}
    (link,) = Database.open({"customers": {"id": IDS}, "orders": orders}).links
    assert link.parent_rows.tolist() == [*range(40), 0]


def test_repeated_questions_are_keyed_by_who_and_when():
    labels = {"customer_id": [1, 1, 2, 2], "at": ["2020-01-01", "2020-02-01"] * 2, "y": [0, 1] * 2}
    db = Database.open({"labels": labels}, target="labels.y")
    assert db.keys().column_names == ["customer_id", "at"]
    assert list(db.tables["labels"].columns) == ["at"]


def test_the_links_of_the_public_sets_are_found(data):
    pairs = [compare(folder) for folder in (data / "relational").iterdir()]
    right = sum(len(declared & inferred) for declared, inferred in pairs)
    assert right >= 0.90 * sum(len(declared) for declared, _ in pairs)
    assert right >= 0.95 * sum(len(inferred) for _, inferred in pairs)
