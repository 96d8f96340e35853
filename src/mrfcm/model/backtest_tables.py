"""A backtest as sentences and rows of text, which the terminal and the page both show."""

from dataclasses import dataclass, replace

from mrfcm.evaluation.comparison import Comparison
from mrfcm.evaluation.results import METRIC_TITLES
from mrfcm.evaluation.tables import (
    Figures,
    figure,
    of_model,
    rate,
    rate_name,
    segment_table,
    threshold_table,
    with_interval,
)
from mrfcm.model.backtest_results import Backtest, ModelBacktest, Shift

MAX_SWAPS = 10


@dataclass(frozen=True)
class BacktestTables:
    result: Backtest

    @property
    def models(self) -> dict[str, ModelBacktest]:
        """By the name that tells them apart, which one model does without."""
        models = self.result.models
        return {each.name if len(models) > 1 else "": each for each in models}

    @property
    def population(self) -> str:
        result = self.result
        text = f"Scored {result.scored:,} of {result.entities:,} entities"
        text += f", in data up to {result.end}." if result.end else "."
        reasons = "; ".join(f"{reason}, {count:,}" for reason, count in result.set_aside.items())
        return text + (f" Not scored: {reasons}." if reasons else "")

    @property
    def level(self) -> str:
        result, first = self.result, self.result.models[0]
        if first.observed is None:
            return ""
        what = f"share with {result.target} = {result.event}" if result.event else "mean"
        predicted = " and ".join(rate(each.predicted, result.task) for each in result.models)
        return f"The {what} is {rate(first.observed, result.task)}, against {predicted} predicted."

    @property
    def training(self) -> Figures:
        rows = [
            (
                each.name,
                each.training_period or "",
                each.version or "not recorded",
                each.fingerprint or "not recorded",
                f"{each.trained_on:,}",
            )
            for each in self.result.models
        ]
        header = ("", "cut-offs", "mrfcm", "fingerprint of the data", "entities")
        return Figures("Training", header, rows, words=4)

    @property
    def scores(self) -> Figures:
        models, compared = self.result.models, self.result.comparison
        header = ["", *(each.name for each in models)]
        columns = [
            [with_interval(m.metrics.get(name)) for name in self.result.metrics] for m in models
        ]
        if compared:
            header.append("second less first")
            columns.append(
                [with_interval(compared.differences.get(n), "+") for n in self.result.metrics]
            )
        elif models[0].expected:
            header.append("its evaluation, when fitted")
            columns.append([with_interval(models[0].expected.get(n)) for n in self.result.metrics])
        titles = (METRIC_TITLES[name] for name in self.result.metrics)
        return Figures(
            "Scores, with 95% intervals", header, list(zip(titles, *columns, strict=True))
        )

    @property
    def periods(self) -> Figures:
        models = self.models
        table = segment_table("period", {n: m.periods for n, m in models.items()}, self.result.task)
        shifts = {name: each.score_shift for name, each in models.items() if each.score_shift}
        header = ["period", "held out", *table.header[1:], *(of_model("PSI", n) for n in shifts)]
        rows = [
            (
                row[0],
                f"{period.entities:,}",
                *row[1:],
                *(psi(s.by_period[at]) for s in shifts.values()),
            )
            for at, (period, row) in enumerate(zip(self.result.periods, table.rows, strict=True))
        ]
        return replace(table, header=header, rows=rows)

    @property
    def segments(self) -> Figures:
        own = {name: each.segments for name, each in self.models.items()}
        return segment_table(str(self.result.by), own, self.result.task)

    def thresholds(self, brief: bool) -> list[Figures]:
        task = self.result.task
        return [threshold_table(m.thresholds, task, name, brief) for name, m in self.models.items()]

    def calibration(self) -> list[Figures]:
        return [
            Figures(
                of_model("Calibration", name),
                ("predicted", "observed", "entities"),
                [
                    (
                        figure(point.predicted),
                        f"{figure(point.observed)} ({figure(point.low)} to {figure(point.high)})",
                        f"{point.count:,}",
                    )
                    for point in model.calibration
                ],
            )
            for name, model in self.models.items()
        ]

    def shifts(self, most: int) -> list[Figures]:
        header = ["", "PSI", "", "largest move", "highest in"][: 4 + (len(self.result.periods) > 1)]
        return [
            Figures(
                of_model("Stability since training", name),
                header,
                [
                    (s.name, psi(s.psi), s.verdict, move(s), self._peak(s))[: len(header)]
                    for s in leading_shifts(model, most)
                ],
            )
            for name, model in self.models.items()
        ]

    def _peak(self, shift: Shift) -> str:
        """The period in which it was furthest from training, if it had moved in any."""
        each = zip(shift.by_period, shift.period_verdicts, self.result.periods, strict=True)
        moved = [(index, p.name) for index, verdict, p in each if index and verdict != "stable"]
        return f"{max(moved)[1]} ({psi(max(moved)[0])})" if moved else ""

    def changes(self, compared: Comparison) -> Figures:
        task, (first, second) = self.result.task, self.models
        outcome = "second is right" if task == "multiclass" else rate_name(task)
        rows = [
            (each.rule, s.first, s.second, f"{s.count:,}", f"{s.scored:,}", rate(s.observed, task))
            for each in compared.changes
            for s in each.swaps[:MAX_SWAPS]
        ]
        header = ("rule", first, second, "entities", "matured", outcome)
        return Figures("Decisions that change", header, rows, words=3)

    def changed(self, compared: Comparison) -> str:
        first = compared.changes[0]
        count = f"{first.changed:,} of {self.result.held_out:,} decisions change"
        return f'By the rule "{first.rule}", {count} ({first.share:.1%}).'

    def measures(self, compared: Comparison, most: int) -> Figures:
        rows = [
            (
                use.measure,
                *("not used" if s is None else f"{s:.1%}" for s in (use.first, use.second)),
            )
            for use in compared.measures[:most]
        ]
        title = "Measures that differ most, by their share of influence"
        return Figures(title, ("measure", *self.models), rows)


def psi(index: float | None) -> str:
    return "" if index is None else f"{index:.3f}"


def leading_shifts(model: ModelBacktest, most: int) -> list[Shift]:
    return [model.score_shift, *model.measure_shifts[:most]] if model.score_shift else []


def move(shift: Shift) -> str:
    part = shift.largest_move
    return f"{part.name}: from {part.trained:.0%} to {part.new:.0%}"


def stability_in_words(model: ModelBacktest) -> str:
    if (score := model.score_shift) is None:
        return ""
    moved = [each for each in model.measure_shifts if each.verdict != "stable"]
    text = f"The score {'is' if score.verdict == 'stable' else 'has'} {score.verdict}"
    text += f" (PSI {psi(score.psi)})."
    if not moved:
        some = [m.name for m in model.measure_shifts if {"moved", "shifted"} & {*m.period_verdicts}]
        if some:
            return f"{text} No measure has moved overall, but in some periods {some[0]} has."
        return f"{text} No measure has moved." if model.measure_shifts else text
    count = f"{len(moved):,} of {len(model.measure_shifts):,}"
    return (
        f"{text} Measures that moved: {count}, most of all {moved[0].name} ({psi(moved[0].psi)})."
    )
