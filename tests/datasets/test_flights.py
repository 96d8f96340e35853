import pandas as pd
import pytest

from mrfcm import InputError
from mrfcm.datasets import FOLDER, flights, write_flights


def test_the_slice_is_small_and_every_key_has_its_parent():
    assert sum(file.stat().st_size for file in FOLDER.iterdir()) < 1_000_000
    assert [link.parent_rows.min() >= -1 for link in flights().links] == [True] * 6


def test_a_flight_points_to_weather_that_was_already_reported():
    read = {name: pd.read_csv(FOLDER / f"{name}.csv") for name in ("flights", "weather")}
    joined = read["flights"].merge(read["weather"], on=["weather_id", "origin"])
    assert len(joined) == len(read["flights"])
    assert (joined.reported <= joined.departs).all()


def test_a_changed_copy_is_not_replaced(tmp_path):
    write_flights(write_flights(tmp_path))
    (tmp_path / "schema.toml").write_text("mine")
    with pytest.raises(InputError, match=r"schema\.toml differs"):
        write_flights(tmp_path)
    assert (tmp_path / "schema.toml").read_text() == "mine"
