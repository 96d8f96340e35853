"""The arguments and options that commands share."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from mrfcm.errors import SettingError
from mrfcm.model.options import FitOptions, Option

if TYPE_CHECKING:
    from mrfcm.memory import MemoryLike
    from mrfcm.tables.database import Database

SOURCE_HELP = "A folder of tables, a workbook, a SQLite or DuckDB file, or a server's URL."

FIT_SETTINGS = {each.name: each for each in fields(FitOptions)}


def _fit_option(name: str) -> Any:
    about: Option = FIT_SETTINGS[name].metadata["option"]
    return _option(f"--{name.replace('_', '-')}", about.metavar, about.panel, about.help)


def _parameter(name: str) -> Parameter:
    about = FIT_SETTINGS[name]
    kind = about.metadata["option"].kind | None
    annotation = Annotated[kind, _fit_option(name)]  # type: ignore[valid-type]
    default = None if about.default == () else about.default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _option(name: str, metavar: str, panel: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def with_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer every setting of a fit in place of a command's parameter `options`."""

    @wraps(command)
    def run(**given: Any) -> None:
        own = {name: value for name, value in given.items() if name not in FIT_SETTINGS}
        command(options=FitOptions.among(given), **own)

    kind = Parameter.KEYWORD_ONLY
    listed = [p.replace(kind=kind) for p in signature(command).parameters.values()]
    at = [each.name for each in listed].index("options")
    listed[at : at + 1] = map(_parameter, FIT_SETTINGS)
    vars(run)["__signature__"] = Signature(listed)
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run


Ignore = Annotated[list[str] | None, _fit_option("ignore")]
MemoryLimit = Annotated[str | None, _fit_option("memory")]
Complete = Annotated[
    bool,
    typer.Option("--complete", help="No row is missing, though a table ends long ago."),
]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)]
SchemaFile = Annotated[
    Path | None,
    typer.Option("--schema", metavar="FILE", help="A schema to use in place of the folder's own."),
]

SPLITS = "Evaluation"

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
    ignore: Sequence[str] | None = None,
    memory: "MemoryLike" = None,
) -> "Database":
    from mrfcm.tables.database import Database

    return Database.open(source, schema, target=target, ignore=ignore or (), memory=memory)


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
By = Annotated[
    str | None, _option("--by", "COLUMN", SPLITS, "Also give the results by this column's values.")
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
