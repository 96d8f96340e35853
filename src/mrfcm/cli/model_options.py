"""The options that `fit` and `evaluate` share."""

from typing import Annotated, Any

import typer

INPUTS, CONTROL, SPLITS = "Inputs", "Control", "Evaluation"


def _option(name: str, metavar: str, panel: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


LearnerName = Annotated[
    str, typer.Option("--learner", metavar="NAME", help="supervised, or the paper's nhl-rcga.")
]
TaskName = Annotated[
    str | None,
    typer.Option("--task", metavar="NAME", help="binary, multiclass or regression; else inferred."),
]
Accept = Annotated[
    list[str] | None,
    _option("--accept", "TABLE.COLUMN", INPUTS, "Keep this although it gives the target away."),
]
Time = Annotated[
    list[str] | None,
    _option(
        "--time",
        "TABLE.COLUMN",
        INPUTS,
        "When a table's rows became known; for the target table, the cut-off. Or TABLE.none.",
    ),
]
WeightColumn = Annotated[
    str | None, _option("--weights", "COLUMN", INPUTS, "The column with each entity's weight.")
]
Depth = Annotated[
    int | None, _option("--depth", "N", INPUTS, "How many steps down a path may take.")
]
MaxMeasures = Annotated[
    int | None, _option("--max-measures", "N", CONTROL, "Use at most this many measures.")
]
Event = Annotated[
    str | None,
    _option("--event", "CLASS", CONTROL, "Of two classes, the one that the score is for."),
]
Rising = Annotated[
    list[str] | None,
    _option("--rising", "TABLE.COLUMN", CONTROL, "More of this may only raise the score."),
]
Falling = Annotated[
    list[str] | None,
    _option("--falling", "TABLE.COLUMN", CONTROL, "More of this may only lower the score."),
]
Folds = Annotated[int, _option("--folds", "N", SPLITS, "How many folds, or periods of time.")]
SplitBy = Annotated[
    str | None,
    _option(
        "--split",
        "time|random|group|COLUMN",
        SPLITS,
        "What to hold out. By default later periods, repeated subjects, or else random rows.",
    ),
]
Group = Annotated[
    str | None, _option("--group", "COLUMN", SPLITS, "Keep rows that share this in one fold.")
]
Horizon = Annotated[
    str | None, _option("--horizon", "SPAN", SPLITS, "How long an outcome takes, such as 90d.")
]
