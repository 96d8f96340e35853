"""What `learn_map` promises for every learner of series."""

import pickle

import numpy as np
import pandas as pd
import pytest

from mrfcm import InputError, Map
from mrfcm.learning.learn import learn_map

every_learner = pytest.mark.parametrize("learner", ["direct", "rcga", "pso"])


@every_learner
@pytest.mark.parametrize(("rule", "gain"), [("kosko", 5), ("modified", 1)])
def test_series_of_different_lengths_give_the_planted_map(planted, learner, rule, gain):
    series, weights = planted(5, rule=rule, gain=gain)
    learned = learn_map([run[: 2 + at % 4] for at, run in enumerate(series)], learner)
    assert np.abs(learned.weights - weights).mean() < 0.01
    assert learned.held_out.error < learned.held_out.no_change / 10
    assert learned.history[-1] == pytest.approx(learned.fitness, rel=1e-4)


@pytest.mark.parametrize("learner", ["rcga", "pso"])
def test_free_running_error_is_that_of_whole_runs(planted, learner):
    series, _ = planted(4, runs=6, rule="modified", gain=1)
    learned = learn_map(series, learner, error="free-running", generations=300)
    residuals = [learned.forecast(run[:1], 4).to_numpy() - run[1:].to_numpy() for run in series]
    assert learned.fitness == pytest.approx(1 / (10_000 * np.mean(np.square(residuals)) + 1))
    assert np.abs(residuals).mean() < 0.005


@every_learner
def test_raw_units_give_forecasts_in_those_units(economy, learner):
    economy["tax"] = 19
    learned = learn_map(economy, learner)
    assert learned.concepts == ["rain", "harvest", "price", "tax"]
    assert learned.edges["rain", "harvest"] > 0.3
    assert learned.edges["harvest", "price"] < -0.3
    assert not any("tax" in edge for edge in learned.edges)
    last, forecast = economy.iloc[-1], learned.forecast(economy, 1).iloc[0]
    assert forecast.harvest == pytest.approx(5e6 + 4000 * (last.rain - 800), rel=0.02)
    assert forecast.tax == 19


@every_learner
@pytest.mark.parametrize("constant", [0, 0.3, 1, 7])
def test_a_constant_column_changes_nothing_and_stays_constant(planted, learner, constant):
    series, weights = planted(4, rule="modified", gain=1)
    series = [run.assign(fixed=constant) for run in series]
    learned = learn_map(series, learner)
    assert learned.weights == pytest.approx(np.pad(weights, (0, 1)), abs=0.01)
    assert learned.forecast(series[0], 3).fixed.tolist() == pytest.approx([constant] * 3, abs=1e-3)


def test_a_change_of_units_changes_no_weight(economy):
    other = economy.assign(rain=economy.rain / 1e9, price=economy.price * 1.8 + 32)
    assert learn_map(other).weights == pytest.approx(learn_map(economy).weights, abs=1e-6)


def test_a_trend_is_followed_past_the_values_seen():
    growth = pd.DataFrame({"output": 100 * 1.03 ** np.arange(30), "people": 50 + np.arange(30.0)})
    assert learn_map(growth).forecast(growth, 2).iloc[-1].tolist() == pytest.approx(
        [100 * 1.03**31, 81], rel=1e-3
    )


def test_missing_values_are_passed_over(planted):
    series, weights = planted(runs=30)
    random = np.random.default_rng(0)
    holed = [run.mask(random.random(run.shape) < 0.08) for run in series]
    assert learn_map(holed).weights == pytest.approx(weights, abs=1e-5)


@every_learner
def test_edges_can_be_allowed_forbidden_and_signed(economy, learner):
    limits = {"forbidden": [("rain", "*")], "signs": {("harvest", "price"): 1}}
    limited = learn_map(economy, learner, **limits)
    assert not limited.weights[0].any()
    assert limited.weights[1, 2] >= 0
    assert set(learn_map(economy, learner, allowed=[("rain", "harvest")]).edges) == {
        ("rain", "harvest")
    }


def test_limits_hold_where_the_fit_would_be_exact(planted):
    series, weights = planted()
    assert not learn_map(series, forbidden=weights > 0).weights[weights > 0].any()
    assert (learn_map(series, signs=-np.sign(weights)).weights * weights <= 0).all()


def test_an_experts_edges_and_signs_are_kept(economy):
    expert = Map.from_edges({("harvest", "price"): 0.5, ("rain", "harvest"): 0.1})
    learned = learn_map(economy, expert=expert)
    assert {edge for edge in learned.edges if edge[0] != edge[1]} == {("rain", "harvest")}


def test_held_out_steps_are_not_learned_from(economy):
    learned = learn_map(economy)
    early = learn_map(economy[:48])
    forecasts = [early.forecast(economy[:row], 1).price.item() for row in range(48, 60)]
    assert learned.held_out.steps == 12
    assert learned.held_out.by_concept["price"] == pytest.approx(
        np.abs(forecasts - economy.price[48:]).mean()
    )
    assert learned.held_out.no_change_by_concept["price"] == pytest.approx(
        economy.price.diff()[48:].abs().mean()
    )
    assert learn_map(economy[:4]).held_out is None


@every_learner
def test_the_same_seed_gives_the_same_map(economy, learner):
    assert np.array_equal(*(learn_map(economy, learner, seed=3).weights for _ in range(2)))


def test_a_learned_map_is_saved_whole(economy, tmp_path):
    learned = learn_map(economy)
    learned.write(tmp_path / "map.json")
    for copy in Map.read(tmp_path / "map.json"), pickle.loads(pickle.dumps(learned)):
        assert copy.forecast(economy, 3).equals(learned.forecast(economy, 3))
        assert np.array_equal(copy.confidence, learned.confidence)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "rgca"}, "Did you mean 'rcga'"),
        ({"population": 10}, "No setting 'population' in the learner direct"),
        ({"learner": "rcga", "error": "free"}, "No error 'free'"),
        ({"learner": "rcga", "fitness": 3}, "fitness must be"),
        ({"targets": {"price": (0, 1)}}, "takes no targets"),
        ({"transfer": "bivalent"}, "cannot invert"),
        ({"learner": "pso", "population": 10**7}, "past the limit"),
        ({"gain": 0}, "gain must be"),
        ({"seed": -1}, "seed must be"),
        ({"forbidden": [("rain", "prize")]}, "Did you mean 'price'"),
        ({"forbidden": np.eye(2)}, "3 by 3"),
        ({"allowed": ["rain"]}, "sources and targets"),
        ({"forbidden": [("rain", "price")], "signs": {("rain", "price"): 1}}, "has a sign too"),
    ],
)
def test_bad_settings_are_named(economy, options, message):
    with pytest.raises(InputError, match=message):
        learn_map(economy, **options)


@pytest.mark.parametrize("options", [{"scale": "no"}, {"learner": "rcga", "by_target": "no"}])
def test_a_word_does_not_pass_for_true(economy, options):
    with pytest.raises(InputError, match="true or false"):
        learn_map(economy, **options)


def test_an_experts_bare_matrix_takes_the_names_of_the_series(planted):
    series, weights = planted()
    learned = learn_map(series, expert=np.sign(weights))
    assert learned.concepts == list(series[0])
    assert learned.weights == pytest.approx(weights, abs=1e-6)
