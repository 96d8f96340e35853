"""The page of a backtest."""

import os
from dataclasses import dataclass

from mrfcm.atomic import replacing
from mrfcm.evaluation.population import MOVED, SHIFTED
from mrfcm.evaluation.results import METRIC_TITLES
from mrfcm.evaluation.tables import figure, rate_name
from mrfcm.model import backtest_tables
from mrfcm.model.backtest_results import Backtest
from mrfcm.model.backtest_tables import BacktestTables
from mrfcm.report.page import check_page_name
from mrfcm.report.rendering import render_page
from mrfcm.report.result_charts import LineChart, calibration_chart, decision_charts, period_chart

MEASURES_LISTED, MEASURES_DRAWN = 25, 2


def write_backtest(result: Backtest, path: str | os.PathLike[str]) -> None:
    check_page_name(path)
    html = render_page("backtest.html", BacktestView(result), None, None, ())
    with replacing(path) as draft:
        draft.write_bytes(html.encode(errors="xmlcharrefreplace"))


@dataclass(frozen=True)
class BacktestView:
    result: Backtest

    words, figure, titles = backtest_tables, staticmethod(figure), METRIC_TITLES
    listed, drawn, moved, shifted = MEASURES_LISTED, MEASURES_DRAWN, MOVED, SHIFTED

    @property
    def title(self) -> str:
        return f"Backtest of {self.result.target}"

    @property
    def tables(self) -> BacktestTables:
        return BacktestTables(self.result)

    @property
    def calibration(self) -> LineChart:
        points = {each.name: each.calibration for each in self.result.models}
        return calibration_chart(points, self.result.task != "regression")

    @property
    def decisions(self) -> list[LineChart]:
        cuts = {each.name: each.thresholds for each in self.result.models}
        return decision_charts(cuts, self.result.task == "binary")

    @property
    def over_time(self) -> list[LineChart | None]:
        result, models = self.result, self.result.models
        names, metric = [each.name for each in result.periods], result.headline or ""
        if len(names) < 2:
            return []
        expected = models[0].expected.get(metric) if len(models) == 1 else None
        return [
            period_chart(
                METRIC_TITLES.get(metric, ""),
                "In each period, with its 95% interval.",
                names,
                {m.name: [each.metrics.get(metric) for each in m.periods] for m in models},
                ("its evaluation", [expected.value] * len(names)) if expected else None,
            ),
            period_chart(
                f"Predicted {rate_name(result.task)}",
                "Against what came to pass.",
                names,
                {m.name: [each.predicted for each in m.periods] for m in models},
                ("observed", [each.observed for each in models[0].periods]),
                is_share=result.task == "binary",
                from_zero=True,
            ),
            period_chart(
                "Stability of the score",
                "Each period's PSI against training.",
                names,
                {m.name: m.score_shift.by_period for m in models if m.score_shift},
                (f"{SHIFTED}: shifted", [SHIFTED] * len(names)),
                from_zero=True,
            ),
        ]
