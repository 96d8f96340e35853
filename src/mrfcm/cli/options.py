"""The arguments and options that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from mrfcm.errors import SettingError

if TYPE_CHECKING:
    from mrfcm.tables.database import Database

SOURCE_HELP = "A folder of tables, a workbook, a SQLite or DuckDB file, or a server's URL."

Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)]
Target = Annotated[
    str | None, typer.Option("--target", metavar="TABLE.COLUMN", help="The column to predict.")
]
SchemaFile = Annotated[
    Path | None,
    typer.Option("--schema", metavar="FILE", help="A schema to use in place of the folder's own."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="TABLE[.COLUMN]", help="Leave this out. May be repeated."),
]
MemoryLimit = Annotated[
    str | None,
    typer.Option(
        "--memory",
        metavar="SIZE",
        help="Stay within this, such as 4GB. By default, half of the machine's memory.",
    ),
]

INPUTS, CONTROL, SPLITS = "Inputs", "Control", "Evaluation"

PANEL = "Flat maps"
_INFERENCE = "Inference (by default, as saved with the map)"

Value = TypeVar("Value")

MapFile = Annotated[
    Path, typer.Argument(metavar="MAP", help="A .csv, .xlsx, .mmp, .graphml or .json file.")
]
Sheet = Annotated[str | None, typer.Option(help="The sheet or participant, if there are several.")]
Start = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="A starting value. Others start at 0; with none, all start at 1."
    ),
]
Aliases = Annotated[
    list[str] | None,
    typer.Option("--alias", metavar="NAME=SHARED", help="Treat a concept as one of another name."),
]
Preset = Annotated[
    str | None,
    typer.Option(
        help="Run as fcmpy, r-fcm, fcmapper or mental-modeler.", rich_help_panel=_INFERENCE
    ),
]
Rule = Annotated[
    str | None, typer.Option(help="kosko, modified or rescaled.", rich_help_panel=_INFERENCE)
]
Transfer = Annotated[
    str | None,
    typer.Option(
        help="logistic, tanh, bipolar, bivalent, trivalent, sign, linear or identity.",
        rich_help_panel=_INFERENCE,
    ),
]
Gain = Annotated[
    float | None, typer.Option(help="Multiplies each concept's input.", rich_help_panel=_INFERENCE)
]
HoldDrivers = Annotated[
    bool | None,
    typer.Option(
        "--hold-drivers/--update-drivers",
        help="Whether concepts with no inputs keep their starting values.",
        rich_help_panel=_INFERENCE,
    ),
]
Steps = Annotated[
    int | None, typer.Option(help="The most steps in a run.", rich_help_panel=_INFERENCE)
]
Tolerance = Annotated[
    float | None,
    typer.Option(help="The largest move that counts as settled.", rich_help_panel=_INFERENCE),
]


def open_database(
    source: str,
    target: str | None = None,
    schema: Path | None = None,
    ignore: list[str] | None = None,
    memory: str | None = None,
) -> "Database":
    from mrfcm.tables.database import Database

    return Database.open(source, schema, target=target, ignore=ignore or (), memory=memory)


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


def number(text: str) -> float:
    """A finite number, with a decimal point or comma."""
    value = float(text.replace(",", "."))
    if not abs(value) < float("inf"):
        raise ValueError(text)
    return value


def interval(text: str) -> tuple[float, float]:
    """Read LOW:HIGH."""
    low, high = text.split(":")
    return number(low), number(high)


def named(
    option: str, given: list[str] | None, convert: Callable[[str], Value], shape: str = "NUMBER"
) -> dict[str, Value]:
    """Read the NAME=VALUE items of an option. A name may itself hold an equals sign."""
    values = {}
    for item in given or ():
        name, equals, text = (part.strip() for part in item.rpartition("="))
        if name in values:
            raise SettingError(f"{option} names {name!r} twice.")
        try:
            if not (name and equals and text):
                raise ValueError(item)
            values[name] = convert(text)
        except ValueError:
            raise SettingError(f"{option} takes NAME={shape}, not {item!r}.") from None
    return values


def refuse_overwriting(out: Path | None, *inputs: Path | None) -> None:
    """An output that names an input would destroy it."""
    for path in inputs:
        if out and path and out.exists() and path.exists() and out.samefile(path):
            raise SettingError(f"{out} is also an input. Write to another file.")
