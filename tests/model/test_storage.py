import json

import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model.json"
    mrfcm.fit(make_planted(150).database, max_measures=4, evaluate=True, folds=2).save(path)
    return path.read_text()


def load_changed(stored, tmp_path, change):
    plain = json.loads(stored)
    change(plain)
    (tmp_path / "model.json").write_text(json.dumps(plain))
    return mrfcm.load(tmp_path / "model.json")


def set_first(cells, value):
    cells[0] = value


@pytest.mark.parametrize(
    "change",
    [
        lambda plain: plain.pop("link"),
        lambda plain: plain["low_level"].pop(),
        lambda plain: plain["low_level"][0]["weights"].pop(),
        lambda plain: plain["low_level"][0]["families"].pop(),
        lambda plain: plain["low_level"][0]["terms"]["zeros"].pop(),
        lambda plain: plain["low_level"][0]["dimension"].update(table="nowhere"),
        lambda plain: plain["link"]["classes"].pop(),
        lambda plain: next(
            facet["levels"]
            for low in plain["low_level"]
            for family in low["families"]
            for facet in family.get("facets", ())
            if "levels" in facet
        ).clear(),
        lambda plain: next(
            facet
            for low in plain["low_level"]
            for family in low["families"]
            for facet in family.get("facets", ())
            if len(facet.get("levels", ())) > 2
        ).update(is_pair=True),
        lambda plain: plain["low_level"][-1]["dimension"]["steps"].pop(),
        lambda plain: plain["profile"]["spreads"][0]["shares"].pop(),
        lambda plain: plain["profile"]["spreads"][0].update(dimension=99),
        lambda plain: plain["evaluation"]["confusion"][0].pop(),
        lambda plain: plain["evaluation"]["baselines"][0]["metrics"].clear(),
        lambda plain: set_first(plain["low_level"][0]["terms"]["measures"], 10**6),
        lambda plain: set_first(plain["low_level"][0]["concepts"], [10**6, -1]),
        lambda plain: set_first(plain["low_level"][0]["families"][0]["cells"], 10**6),
        lambda plain: set_first(plain["low_level"][0]["means"], None),
        lambda plain: set_first(plain["low_level"][0]["means"], "text"),
    ],
)
def test_a_damaged_model_is_refused_when_it_is_opened(stored, tmp_path, change):
    with pytest.raises(mrfcm.InputError, match="damaged"):
        load_changed(stored, tmp_path, change)


def test_a_later_format_asks_for_an_upgrade(stored, tmp_path):
    with pytest.raises(mrfcm.InputError, match=r"format 99.*Upgrade"):
        load_changed(stored, tmp_path, lambda plain: plain.update(version=99))


def test_a_failed_save_leaves_the_earlier_file(stored, tmp_path, monkeypatch):
    model = load_changed(stored, tmp_path, lambda plain: None)
    before = (tmp_path / "model.json").read_bytes()

    def fill_the_disk(path, data):
        path.write_text("{")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill_the_disk)
    with pytest.raises(mrfcm.InputError, match="No space left"):
        model.save(tmp_path / "model.json")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
