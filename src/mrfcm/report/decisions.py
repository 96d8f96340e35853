"""What a model's page shows of thresholds and segments."""

from dataclasses import dataclass

from mrfcm.evaluation.results import Evaluation
from mrfcm.evaluation.tables import Figures, segment_table, threshold_table
from mrfcm.report.result_charts import LineChart, decision_charts


@dataclass(frozen=True)
class Decisions:
    charts: list[LineChart]
    thresholds: Figures
    segments: Figures

    @classmethod
    def of(cls, evaluation: Evaluation | None) -> "Decisions | None":
        if evaluation is None or not (evaluation.thresholds or evaluation.segments):
            return None
        task = evaluation.task
        return cls(
            decision_charts({"this model": evaluation.thresholds}, task == "binary"),
            threshold_table(evaluation.thresholds, task),
            segment_table(str(evaluation.by), {"": evaluation.segments}, task),
        )
