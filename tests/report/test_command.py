import pandas as pd
import pytest

from mrfcm import Map


@pytest.fixture
def folder(tmp_path, bare, shop, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bare.save("model")
    Map.from_edges({("rain", "harvest"): 0.8}).write("farm.json")
    for name, dropped in (("labelled", []), ("unlabelled", ["left"])):
        (tmp_path / name).mkdir()
        for table, columns in shop().items():
            frame = pd.DataFrame(columns).drop(columns=dropped, errors="ignore")
            frame.to_csv(tmp_path / name / f"{table}.csv", index=False)
    return tmp_path


def written(cli, folder, *arguments):
    run = cli("report", *arguments, "--out", "out.html")
    assert run.status == 0, run.err
    return (folder / "out.html").read_text(encoding="utf-8")


def test_labels_fill_in_what_a_model_lacks(cli, folder):
    page = written(cli, folder, "model", "labelled")
    assert "ROC AUC" in page
    assert "resamples" in page


@pytest.mark.parametrize("given", [[], ["unlabelled"], ["labelled", "--no-refit"]])
def test_otherwise_the_page_says_how_to_get_it(cli, folder, given):
    page = written(cli, folder, "model", *given)
    assert "no held-out scores" in page
    assert "no intervals" in page
    assert ("High scores" in page) == bool(given)


def test_a_map_is_told_from_a_model_and_takes_inference_options(cli, folder):
    page = written(cli, folder, "farm.json", "--transfer", "tanh")
    assert "<h1>farm</h1>" in page
    assert "transfer tanh" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.json --out out.html", "absent.json"),
        ("model --out labelled/orders.csv", "must end in .html"),
        ("model --rows --out out.html", "needs the tables"),
        ("model --rule kosko --out out.html", "for flat maps"),
        ("model absent --out out.html", "absent"),
        ("farm.json labelled --out out.html", "takes no tables"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(cli, folder, arguments, message):
    (folder / "out.html").write_text("earlier")
    run = cli("report", *arguments.split())
    assert run.status == 2
    assert message in run.err
    assert (folder / "out.html").read_text() == "earlier"
