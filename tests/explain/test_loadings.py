import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.report.figures import plot_model


@pytest.fixture(scope="module", params=[1, -1])
def loans(request):
    """Pay and debt pull opposite ways, and so do two kinds of payment."""
    random = np.random.default_rng(1)
    pay, debt = random.normal(size=(2, 300))
    payments = pd.DataFrame({"loan_id": random.integers(300, size=1500)})
    payments["kind"] = random.choice(["card", "cash", "cheque"], 1500, p=[0.6, 0.3, 0.1])
    cash = (payments.kind == "cash").groupby(payments.loan_id).mean().reindex(range(300))
    good = request.param * (2 * pay - debt + 3 * cash.fillna(0.3) - 1) > 0
    tables = {
        "loans": pd.DataFrame({"loan_id": range(300), "pay": pay, "debt": debt, "good": good}),
        "payments": payments,
    }
    return tables, cash, mrfcm.fit(tables, "loans.good", learner="nhl-rcga")


def test_correlations_are_those_of_each_bags_mean(loans):
    tables, cash, model = loans
    found, own = model.concepts().set_index("concept").correlation, tables["loans"]
    assert found["debt"] == pytest.approx(own.debt.corr(own.good), abs=1e-4)
    assert found["kind = cash"] == pytest.approx(cash.corr(own.good), abs=1e-4)


def test_an_effect_is_the_way_that_the_score_moves(loans):
    tables, _, model = loans
    effects = model.concepts().set_index("concept").effect.map({"raises": 1, "lowers": -1})
    before = model.scores(tables).mean()
    more_debt = tables["loans"].assign(debt=tables["loans"].debt + 0.5)
    assert np.sign(model.scores(tables | {"loans": more_debt}).mean() - before) == effects["debt"]
    for kind in "card", "cheque":
        moved = model.scores(tables | {"payments": tables["payments"].assign(kind=kind)})
        assert np.sign(moved.mean() - before) == effects[f"kind = {kind}"]


def test_the_flat_map_has_no_path_against_the_data(loans):
    flat = loans[2].to_map()
    assert ("pay in loans", "loans") in flat.edges
    assert "debt in loans" not in flat.concepts
    assert "debt in loans" in flat.note


def test_the_figure_and_the_page_mark_an_input_that_goes_against_the_data(loans, tmp_path):
    tables, _, model = loans
    correlation = tables["loans"].debt.corr(tables["loans"].good)
    written = f"{correlation:+.2f}".replace("-", "\N{MINUS SIGN}")
    texts = plot_model(model).axes[0].texts
    assert written in [text.get_text() for text in texts if text.get_fontweight() == "bold"]
    model.report(tmp_path / "report.html")
    assert f"against the data</b> (r = {written})" in (tmp_path / "report.html").read_text()
