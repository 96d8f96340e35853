import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted


@pytest.fixture(scope="module", params=["binary", "multiclass", "regression"])
def saved(request, tmp_path_factory):
    planted, file = make_planted(60, request.param), tmp_path_factory.mktemp("saved") / "model.json"
    mrfcm.fit(planted.database, max_measures=4).save(file)
    return planted, file


def commands(file, shop):
    return {
        "predicted": ("predict", file, shop, "--reasons", 1),
        "all": ("explain", file, shop),
        "one": ("explain", file, shop, "--id", 5),
        "measures": ("explain", file, shop, "--id", 5, "--by", "measure"),
        "columns": ("explain", file, shop, "--id", 5, "--by", "column"),
        "changed": ("what-if", file, shop, "--plus", "age=1"),
        "card": ("scorecard", file),
        "flat": ("to-map", file),
    }


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_results_beside_the_data_are_no_inputs_and_can_be_replaced(cli, saved, tmp_path, suffix):
    planted, file = saved
    shop = planted.write(tmp_path / "shop")
    for name, command in [*commands(file, shop).items()] * 2:
        run = cli(*command, "--out", shop / f"{name}.{suffix}")
        assert run.status == 0, run.err
    assert set(mrfcm.Database.open(shop).frames) == set(planted.frames)


def test_no_command_replaces_a_table(cli, saved, tmp_path):
    planted, file = saved
    shop = planted.write(tmp_path / "shop")
    pd.DataFrame({"day": [1], "prediction": [2], "actual": [3]}).to_csv(shop / "weather.csv")
    for name in "orders.csv", "weather.csv", "schema.toml":
        before = (shop / name).read_bytes()
        for command in commands(file, shop).values():
            assert "one of the inputs" in cli(*command, "--out", shop / name).err
        assert (shop / name).read_bytes() == before
