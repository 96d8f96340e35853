import json

import pytest

from mrfcm import InputError, Map, learn_map
from mrfcm.learning.search import Population


@pytest.fixture
def files(economy, tmp_path):
    economy.to_csv(tmp_path / "economy.csv", index=False)
    return tmp_path / "economy.csv", "--out", tmp_path / "map.json"


def test_the_map_is_written_and_its_error_shown_beside_no_change(cli, files):
    run = cli("learn", *files)
    assert run.status == 0
    assert "no change" in run.out
    assert ["rain", "harvest"] in [line.split()[:2] for line in run.out.splitlines()]
    assert Map.read(files[2]).scaling is not None


def test_options_reach_the_learner(cli, files):
    options = ["--learner", "rcga", "--generations", 9, "--set", "mutation=random", "--json"]
    run = cli("learn", *files, *options, "--forbid", "rain -> *", "--negative", "price->price")
    result = json.loads(run.out)
    assert (len(result["history"]), result["weights"][0]) == (10, [0, 0, 0])
    assert result["weights"][2][2] <= 0
    assert result["held_out"]["steps"] == 12


def test_an_experts_map_is_adjusted_without_series(cli, tmp_path):
    Map([[0, 0.2], [0, 0]], ["a", "b"]).write(tmp_path / "expert.csv")
    files = "--expert", tmp_path / "expert.csv", "--out", tmp_path / "map.json"
    reached = cli("learn", "--learner", "nhl", *files, "--target", "b=0.72:0.75", "--start", "a=1")
    assert "were reached" in reached.out
    assert 0.72 <= Map.read(files[3]).simulate()["b"] <= 0.75
    assert "not reached" in cli("learn", "--learner", "ahl", *files, "--target", "b=0:0.1").out


def test_an_interrupt_writes_the_best_map_so_far(cli, files, monkeypatch):
    advance = Population.advance

    def interrupted(self, genes):
        if hasattr(self, "error"):
            raise KeyboardInterrupt
        advance(self, genes)

    monkeypatch.setattr(Population, "advance", interrupted)
    run = cli("learn", *files, "--learner", "pso")
    assert (run.status, "Interrupted" in run.err) == (130, True)
    assert Map.read(files[2]).concepts == ["rain", "harvest", "price"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--forbid", "rain"], "not an edge"),
        (["--time", "Yaer"], "Did you mean 'Year'"),
        (["--set", "seed=1"], "option of its own"),
        (["--target", "rain=1"], "NAME=LOW:HIGH"),
        (["--out", "map.doc"], "end its name in"),
    ],
)
def test_a_mistake_gets_one_line(cli, files, options, message):
    run = cli("learn", *files, *options)
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert message in run.err
    assert not files[2].exists()


def test_the_series_are_never_overwritten(cli, files):
    before = files[0].read_text()
    assert cli("learn", files[0], "--out", files[0]).status == 2
    assert files[0].read_text() == before


def test_a_saved_map_forecasts_from_the_latest_year_in_raw_units(cli, economy, tmp_path):
    series, saved = tmp_path / "newest-first.csv", tmp_path / "map.json"
    economy[::-1].to_csv(series, index=False)
    cli("learn", series, "--out", saved, "--no-held-out")
    first, _ = json.loads(cli("forecast", saved, series, "--steps", 2, "--json").out)
    assert first["harvest"] == pytest.approx(5e6 + 4000 * (economy.rain.iloc[-1] - 800), rel=0.02)


def test_a_scenario_on_a_learned_map_takes_and_gives_raw_units(cli, economy, tmp_path):
    saved, plans = tmp_path / "map.json", tmp_path / "plans.csv"
    learn_map(economy).write(saved)
    one = json.loads(cli("simulate", saved, "--clamp", "rain=600", "--raw", "--json").out)
    rain, harvest, _ = (row["final_in_units"] for row in one["table"])
    assert (rain, harvest) == (pytest.approx(600), pytest.approx(5e6 - 4000 * 200, rel=0.03))
    plans.write_text("rain,price\n600,\n,20\n")
    many = json.loads(cli("simulate", saved, "--scenarios", plans, "--raw", "--json").out)
    assert [row["final"] for row in many["table"][:3]] == pytest.approx(one["final"])
    assert "look like raw values" in cli("simulate", saved, "--clamp", "rain=600").err


@pytest.mark.parametrize(
    ("arguments", "in_python", "in_the_shell"),
    [
        ({"learner": "nhl"}, "with expert=.", "with --expert."),
        ({"gain": 0}, "gain must", "error: --gain must"),
        ({"learner": "pso", "population": 1}, "population must", "error: --population must"),
        ({"learner": "pso", "inertia": 2}, "inertia must", "error: --set inertia must"),
        ({"learner": "nhl", "fcmpy": "no"}, "fcmpy must", "error: --set fcmpy must"),
        ({"refits": 1}, "refits must", "error: --set refits must"),
    ],
)
def test_a_setting_is_named_as_it_is_typed(cli, files, arguments, in_python, in_the_shell):
    with pytest.raises(InputError, match=in_python) as error:
        learn_map(files[0], **arguments)
    assert "--" not in str(error.value)
    options = []
    for name, value in arguments.items():
        has_option = name in ("learner", "gain", "population")
        options += [f"--{name}", value] if has_option else ["--set", f"{name}={value}"]
    assert in_the_shell in cli("learn", *files, *options).err
