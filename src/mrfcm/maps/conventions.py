"""The choices on which tools differ, and each tool's choices by name."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from mrfcm.errors import SettingError, UnknownNameError, check_between
from mrfcm.maps.concepts import chosen_word

MAX_STEPS = 10_000_000
# What a map says of each concept.
SETTINGS = ("rule", "transfer", "gain", "bias")
STOPS = ("settled", "fixed point", "never", "horizon")


class Conventions(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How a run starts and ends."""

    steps: int = 1000
    """The most steps that a run takes."""
    tolerance: float = 1e-7
    """A state is a fixed point when a step moves no concept by more than this."""
    stop: Literal["settled", "fixed point", "never", "horizon"] = "settled"
    """What ends a run early: a fixed point or a cycle, only a fixed point, or nothing.

    With "horizon" nothing does, and no fixed point is expected: the answer is the last step.
    """
    hold_drivers: bool = False
    """Whether concepts with no inputs keep their starting values."""
    clamp_start: bool = True
    """Whether clamps apply to the starting state too, or only after the first step."""
    resume: bool = True
    """Whether a scenario begins where its baseline ended, or where the baseline began."""
    nudge_baseline: bool = True
    """Whether a nudge changes the state in which the baseline ended, or that in which it began."""
    rescale_pushes: bool = False
    """Whether the rescaled rule stretches a push's effectiveness as if it were a state."""
    start: tuple[float, ...] | None = None
    """The states from which a run starts unless others are given. Without them, all are 1."""

    def __post_init__(self) -> None:
        check_between("steps", self.steps, 0, MAX_STEPS)
        check_between("tolerance", self.tolerance, 0, 1e6)
        if self.steps != int(self.steps):
            raise SettingError(f"steps must be a whole number, not {self.steps}.")
        # Plain types, as a file must hold them.
        for name, kind in (("steps", int), ("tolerance", float), ("hold_drivers", bool)):
            msgspec.structs.force_setattr(self, name, kind(getattr(self, name)))
        if self.stop not in STOPS:
            raise UnknownNameError.among("stop", self.stop, STOPS)

    @property
    def has_horizon(self) -> bool:
        return self.stop == "horizon"

    def but(
        self,
        steps: int | None = None,
        tolerance: float | None = None,
        hold_drivers: bool | None = None,
    ) -> "Conventions":
        """A copy with the values that are given."""
        given: dict[str, Any] = {
            "steps": steps,
            "tolerance": tolerance,
            "hold_drivers": hold_drivers,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        return Conventions(**msgspec.structs.asdict(self) | changes) if changes else self


@dataclass(frozen=True)
class Preset:
    """Another tool's usual rule, its conventions, and its words for rules and transfers."""

    rule: str
    conventions: Conventions
    words: dict[str, str] = field(default_factory=dict)

    def our_word(self, word: str) -> str:
        # What these tools call trivalent has no dead zone.
        return (self.words | {"trivalent": "sign"}).get(str(word).casefold(), word)


PRESETS = {
    "fcmpy": Preset(
        "modified",
        Conventions(
            50, 1e-3, "fixed point", hold_drivers=True, nudge_baseline=False, rescale_pushes=True
        ),
    ),
    "r-fcm": Preset(
        "kosko",
        Conventions(19, 1e-3, "never", resume=False),
        {"k": "kosko", "mk": "modified", "r": "rescaled"}
        | {"s": "logistic", "t": "tanh", "b": "bivalent", "tr": "sign"},
    ),
    "fcmapper": Preset("modified", Conventions(99, stop="never", resume=False)),
    "mental-modeler": Preset("kosko", Conventions(3000, 1e-5, clamp_start=False, resume=False)),
}


def preset_named(name: str) -> Preset:
    """Look up a preset, or say which there are."""
    return PRESETS[chosen_word("preset", name, PRESETS)]
