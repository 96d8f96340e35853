import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import mrfcm
from mrfcm import Database, InputError, MapClassifier, MapRegressor
from mrfcm.datasets import make_planted

# Most promises here are about rows and labels, which any learner shows. This one is quickest.
QUICK = mrfcm.NhlRcga(generations=20)


@pytest.fixture(scope="module")
def shop():
    return make_planted(150, timed=True)


@pytest.fixture(scope="module")
def folder(shop, tmp_path_factory):
    return shop.write(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def db(folder):
    return Database.open(folder)


@pytest.fixture(scope="module")
def X(folder):
    return pd.read_csv(folder / "customers.csv")


@pytest.fixture(scope="module")
def fitted(db, X):
    return MapClassifier(db, learner=QUICK).fit(X, X.churned)


def chances(model, db):
    return model.predict(db).filter(regex="^p_").to_numpy()


@pytest.mark.parametrize("kind", [MapClassifier, MapRegressor])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks_pass(kind):
    unlike = "A weight is not a number of copies: samples and quantiles depend on the row count."
    excused = {"check_sample_weight_equivalence_on_dense_data": unlike}
    check_estimator(kind(), expected_failed_checks=excused)


def test_it_gives_the_model_that_fit_gives(db, X):
    expected = chances(mrfcm.fit(db), db)
    assert MapClassifier(db).fit(X, X.churned).predict_proba(X) == pytest.approx(expected)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.drop(columns="churned"),
        lambda X: X[["customer_id"]],
        lambda X: X.customer_id,
        lambda X: X.customer_id.tolist(),
        lambda X: X.set_index("customer_id"),
        lambda X: X.to_numpy(),
        lambda X: X.astype(str),
        lambda X: X.astype({"customer_id": float}).assign(as_of=pd.to_datetime(X.as_of)),
        lambda X: X[X.columns[::-1]].rename(columns=str.upper),
        pl.from_pandas,
    ],
)
def test_every_form_of_x_names_the_same_entities(fitted, db, X, form):
    rows = [7, 3, 3, 149, 0, 7]
    expected = chances(fitted.model_, db)[rows]
    assert fitted.predict_proba(form(X.iloc[rows])) == pytest.approx(expected)


def test_edited_and_new_rows_are_predicted_as_if_they_were_in_the_table(fitted, db, X):
    changed = pd.concat([X, X.head(2).assign(customer_id=[901, 902])], ignore_index=True)
    changed.loc[:4, ["age", "region_id", "as_of"]] = [99, 2, "2023-06-01 00:00:00"]
    expected = chances(fitted.model_, db.with_frames({"customers": changed}))
    rows = [151, 0, 1, 2, 3, 4, 60, 150]
    assert fitted.predict_proba(changed.iloc[rows]) == pytest.approx(expected[rows])
    assert expected[:5] != pytest.approx(chances(fitted.model_, db)[:5])


def test_each_version_of_a_repeated_entity_keeps_its_bags(fitted, X):
    versions = X.iloc[[5, 5, 5, 5]].assign(age=[20, 70, 20, X.age[5]])
    alone = [fitted.predict_proba(versions.iloc[[at]])[0] for at in range(4)]
    assert fitted.predict_proba(versions) == pytest.approx(np.array(alone))
    assert alone[0][0] != alone[1][0]
    with pytest.raises(InputError, match="customer_id = '6' twice"):
        clone(fitted).fit(versions, [0, 1, 0, 1])


def test_training_reads_the_values_in_x_and_refuses_a_leak(db, X):
    edited = X.assign(height=np.where(X.churned == "yes", 190.0, 150.0))
    with pytest.raises(InputError, match=r"customers\.height"):
        MapClassifier(db).fit(edited[:100], X.churned[:100])


def test_the_stored_target_is_neither_label_nor_input(shop, fitted, X):
    flipped = shop.frames["customers"].assign(churned=lambda frame: frame.churned[::-1].to_numpy())
    other = Database.open({**shop.frames, "customers": flipped}, shop.schema)
    again = MapClassifier(other, learner=QUICK).fit(X.assign(churned="?"), X.churned.to_numpy())
    assert again.predict_proba(X) == pytest.approx(fitted.predict_proba(X))


@pytest.mark.parametrize("named", [True, False])
def test_the_column_that_y_is_named_for_is_no_input(shop, X, named):
    schema = shop.schema if named else {"tables": shop.schema["tables"]}
    db = Database.open(shop.frames, schema)
    model = MapRegressor(db, learner=QUICK).fit(X, X.height).model_
    inputs = model.schema.tables["customers"].inputs
    assert model.schema.target == "customers.height"
    assert "height" not in inputs
    assert ("churned" in inputs) != named


@pytest.mark.parametrize(
    ("kind", "column", "recode"),
    [(MapClassifier, "churned", lambda y: y == "no"), (MapRegressor, "height", np.log)],
)
def test_a_nameless_y_does_not_come_back_in_from_the_database(shop, X, kind, column, recode):
    db = Database.open(shop.frames, {"tables": shop.schema["tables"]})
    fitted = kind(db, learner=QUICK).fit(X.drop(columns=column), recode(X[column].to_numpy()))
    inputs = fitted.model_.schema.tables["customers"].inputs
    assert set(inputs) == {"age", "as_of", "churned", "height"} - {column}
    assert len(fitted.predict(X[:3].assign(age=30))) == 3


@pytest.mark.parametrize(
    "recode",
    [
        lambda y: y,
        lambda y: y * 10 + 3,
        lambda y: y.astype(float),
        lambda y: y.astype(object),
        lambda y: y.astype("boolean"),
        lambda y: y.map({False: "a", True: "b"}).astype(pd.CategoricalDtype(["b", "a"])),
        lambda y: y.tolist(),
    ],
)
def test_labels_come_back_as_they_were_given(fitted, X, recode, tmp_path):
    y = recode(X.churned == "yes")
    again = clone(fitted).fit(X, y)
    assert again.classes_.tolist() == sorted(set(y))
    assert np.mean(again.predict(X) == np.array(list(y))) == fitted.score(X, X.churned)
    again.model_.save(tmp_path / "m.json")
    assert list(mrfcm.load(tmp_path / "m.json").classes) == sorted(set(y))


def test_a_missing_label_or_a_weight_of_zero_leaves_a_row_out(fitted, X):
    expected = clone(fitted).fit(X[:100], X.churned[:100]).predict_proba(X)
    by_label = clone(fitted).fit(X, X.churned.where(X.index < 100))
    by_weight = clone(fitted).fit(X, X.churned, sample_weight=X.index < 100)
    assert np.array_equal(by_label.predict_proba(X), expected)
    assert np.array_equal(by_weight.predict_proba(X), expected)


def test_keys_and_categories_that_pandas_read_as_numbers_still_match(tmp_path):
    lines = [f"{n:03},{'007' if n % 3 else '08'},{n % 2}" for n in range(30)]
    (tmp_path / "shop.csv").write_text("\n".join(["shop_id,area,y", *lines]))
    sales = [f"{n:03},{n % 7}.5" for n in range(30) for _ in range(1 + n % 2)]
    (tmp_path / "sale.csv").write_text("\n".join(["shop_id,total", *sales]))
    db, X = Database.open(tmp_path, target="shop.y"), pd.read_csv(tmp_path / "shop.csv")
    fitted = MapClassifier(db, learner=QUICK).fit(X, X.y)
    assert np.array_equal(fitted.predict_proba(X), chances(fitted.model_, db))


def test_rows_of_a_table_without_a_key_are_found_by_their_values(shop):
    tickets, db = shop.frames["tickets"], shop.database.with_target("tickets.minutes")
    fitted = MapRegressor(db, learner=QUICK).fit(tickets, tickets.minutes)
    expected = fitted.model_.predict(db).prediction.to_numpy()
    assert fitted.predict(tickets[::-7]) == pytest.approx(expected[::-7])


def test_a_cut_off_that_the_schema_leaves_open_is_inferred(shop, X):
    db = Database.open(shop.frames, target="customers.churned")
    model = MapClassifier(db, learner=QUICK).fit(X, X.churned).model_
    assert model.schema.tables["customers"].time == "as_of"


def test_search_and_cross_validation_find_the_planted_tables(db, X):
    grid = {"ignore": [("orders", "tickets"), ()]}
    search = GridSearchCV(MapClassifier(db), grid, cv=2, scoring="roc_auc").fit(X, X.churned)
    assert search.best_params_ == {"ignore": ()}
    assert search.best_score_ > 0.85
    numbers = make_planted(150, "regression")
    rows = numbers.frames["customers"]
    assert cross_val_score(MapRegressor(numbers.database), rows, rows.risk, cv=2).min() > 0.5


def test_settings_reach_the_learner(db, X):
    settings = {
        "max_measures": 3,
        "rising": ["customers.age"],
        "falling": ["orders.amount"],
        "seed": 4,
    }
    model = MapClassifier(db, **settings).fit(X, X.churned).model_
    assert (model.learner.rising, model.learner.falling) == (("customers.age",), ("orders.amount",))
    assert (model.learner.max_measures, model.seed) == (3, 4)


def test_a_pipeline_gets_the_named_coarse_states(fitted, db, X):
    pipeline = make_pipeline(clone(fitted), LogisticRegression()).set_output(transform="pandas")
    states = pipeline.fit(X, X.churned)[:-1].transform(X[10:20])
    assert states.columns.tolist() == [dimension.name for dimension in fitted.model_.dimensions]
    assert states.index.tolist() == list(range(10, 20))
    assert states.to_numpy() == pytest.approx(fitted.model_.states(db)[10:20])


def test_a_clone_shares_the_database_and_a_pickle_holds_it(fitted, db, X):
    assert clone(fitted).database is db
    restored = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(restored.predict_proba(X), fitted.predict_proba(X))


def test_a_fitted_estimator_can_be_pointed_at_new_tables(fitted):
    later = make_planted(60, timed=True, seed=1)
    moved = pickle.loads(pickle.dumps(fitted)).set_params(database=later.frames)
    expected = chances(fitted.model_, later.database)
    assert np.array_equal(moved.predict_proba(later.frames["customers"]), expected)


def test_without_a_database_x_is_the_only_table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"colour": random.choice(["red", "tan", None], 200), "size": random.random(200)}
    )
    X["price"] = 5 * (X.colour == "red") + 3 * X["size"]
    fitted = MapRegressor().fit(X[:150], X.price[:150])
    assert fitted.score(X[150:].drop(columns="price"), X.price[150:]) > 0.9


@pytest.mark.parametrize("first", [pd.DataFrame, np.array])
@pytest.mark.parametrize("later", [pd.DataFrame, np.array])
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_a_single_table_may_be_a_frame_or_an_array_of_text(first, later):
    rows, y = [["red", "1.5"], ["tan", "1.5"], ["red", "2.5"], ["tan", "2.5"]] * 10, [0, 1] * 20
    assert MapClassifier().fit(first(rows), y).predict(later(rows)).tolist() == y


def test_a_single_tables_key_is_no_input_and_is_not_asked_for(X):
    fitted = MapClassifier(learner=QUICK).fit(X, X.churned)
    keyless = X.drop(columns="customer_id")
    assert np.array_equal(fitted.predict_proba(keyless), fitted.predict_proba(X))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda e, X: e.predict(X.drop(columns="customer_id")), "no column 'customer_id'"),
        (lambda e, X: e.predict([1, 999]), "customer_id = '999'"),
        (lambda e, X: e.predict(X.assign(age="old")), "customers.age"),
        (lambda e, X: e.predict(X[:0]), "no rows"),
        (lambda e, X: e.predict(np.ones((2, 3))), "3 unnamed columns"),
        (lambda e, X: clone(e).fit(X, X.churned[:9]), "150 rows, but y has 9"),
        (lambda e, X: clone(e).fit(X, X.height), "MapRegressor"),
        (lambda e, X: clone(e).fit(X, ["a"] * 150), "only one class"),
        (lambda e, X: clone(e).set_params(max_measures=3).fit(X, X.churned), "supervised"),
        (lambda e, X: MapRegressor(e.database).fit(X, X.churned), "MapClassifier"),
    ],
)
def test_a_mistake_is_named(fitted, X, mistake, words):
    with pytest.raises(InputError, match=words):
        mistake(fitted, X)


def test_an_estimator_fits_the_model_that_fit_does():
    planted = make_planted(200, timed=True)
    X = planted.frames["customers"].drop(columns="churned")
    db = mrfcm.Database.open(planted.frames, target="customers.churned")
    settings = {"depth": 0, "time": ["as_of"], "horizon": "30d"}
    estimator = mrfcm.MapClassifier(db, **settings).fit(X, planted.frames["customers"]["churned"])
    model = mrfcm.fit(db, **settings)
    assert estimator.n_features_in_ == X.shape[1]
    assert list(estimator.feature_names_in_) == list(X)
    assert (estimator.model_.schema, estimator.model_.profile) == (model.schema, model.profile)
    assert estimator.decision_function(X) == pytest.approx(model.scores(db)[:, 0])


def test_a_learners_own_settings_can_be_searched():
    learner = mrfcm.NhlRcga(generations=2)
    estimator = mrfcm.MapRegressor(learner=learner).set_params(learner__steps=3)
    assert estimator.learner == mrfcm.NhlRcga(generations=2, steps=3)
    assert (learner.steps, estimator.get_params()["learner__steps"]) == (1, 3)
    assert mrfcm.MapRegressor().set_params(learner="nhl-rcga", learner__steps=2).learner.steps == 2
    with pytest.raises(ValueError, match="Did you mean 'learner__steps'"):
        estimator.set_params(learner__step=3)
