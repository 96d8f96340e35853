import numpy as np
import pandas as pd
import pytest

from mrfcm import Database, InputError
from mrfcm.datasets import make_planted


@pytest.mark.parametrize("timed", [False, True])
def test_the_scores_follow_from_the_stated_effects(timed):
    shop = make_planted(300, "regression", timed=timed, noise=0)
    customers = shop.frames["customers"].set_index("customer_id")

    def known(name):
        rows = shop.frames[name].join(customers, on="customer_id")
        return rows.query("date < as_of") if timed else rows

    causes = pd.DataFrame(
        {
            "customers.age": customers.age,
            "orders.amount": known("orders").groupby("customer_id").amount.mean(),
            "tickets.topic": known("tickets")
            .query("topic == 'billing'")
            .customer_id.value_counts(),
        }
    ).fillna({"orders.amount": shop.frames["orders"].amount.mean(), "tickets.topic": 0})
    expected = ((causes - causes.mean()) / causes.std(ddof=0)) @ pd.Series(shop.effects)
    assert shop.scores[:, 0] == pytest.approx(expected.sort_index().to_numpy())
    assert customers.risk.to_numpy() == pytest.approx(shop.scores[:, 0], abs=1e-3)


def test_only_tickets_after_the_cut_off_give_the_answer_away():
    frames = make_planted(timed=True).frames
    leaving = frames["tickets"].query("topic == 'leaving'").merge(frames["customers"])
    assert (leaving.date > leaving.as_of).all()
    assert set(leaving.customer_id) == set(
        frames["customers"].query("churned == 'yes'").customer_id
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_written_folder_is_the_same_database(task, tmp_path):
    shop = make_planted(80, task, timed=True)
    db = Database.open(shop.write(tmp_path))
    assert db.target.task == task
    for name, table in shop.database.tables.items():
        assert db.tables[name].columns.keys() == table.columns.keys()
        for column, cells in table.columns.items():
            for part, values in vars(cells).items():
                assert np.array_equal(getattr(db.tables[name].columns[column], part), values)


def test_the_seed_decides_the_tables():
    first, again, other = (make_planted(50, seed=seed).frames["orders"] for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("setting", [{"size": 3}, {"task": "ranking"}, {"noise": -1}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        make_planted(**setting)
