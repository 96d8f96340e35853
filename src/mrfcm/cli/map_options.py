"""Options that the flat-map commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from mrfcm.errors import SettingError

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
