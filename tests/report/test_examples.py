import numpy as np
import pytest

from mrfcm.report.examples import worked_examples
from mrfcm.report.page import write_report


@pytest.mark.parametrize("kind", ["paper", "regression"])
def test_a_groups_steps_add_up_to_its_mean_score(others, kind):
    model, db = others[kind]
    scores = np.sort(model.scores(db)[:, 0])
    high, _, low = (each.waterfall.totals[-1] for each in worked_examples(model, db, rows=False))
    assert [high, low] == pytest.approx([scores[-15:].mean(), scores[:15].mean()], rel=1e-5)


def test_individuals_appear_only_on_request(model, db, shop, hostile, tmp_path):
    ages = [str(age) for age in shop()["customers"][f"age {hostile}"]]
    path = tmp_path / "report.html"
    write_report(model, path, db)
    page = path.read_text(encoding="utf-8").partition("<footer>")[0]
    assert "High scores" in page
    assert "person-" not in page
    assert not any(age in page.partition('id="examples"')[2] for age in ages)

    write_report(model, path, db, rows=True)
    page = path.read_text(encoding="utf-8")
    assert "person-" in page
    assert any(age in page for age in ages)


def test_too_few_entities_for_a_group_get_no_example(model, shop):
    tables = shop()
    tables["customers"] = {name: cells[:9] for name, cells in tables["customers"].items()}
    few = model.open(tables)
    assert worked_examples(model, few, rows=False) == []
    assert len(worked_examples(model, few, rows=True)) == 3
