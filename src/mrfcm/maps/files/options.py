"""What a reader cannot tell from a map's file: its scale, and what its columns are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mrfcm.errors import SettingError, UnknownNameError, check_between, setting

ROLES = (
    *("source", "target", "weight", "sign", "low", "mode", "high"),
    *("confidence", "participant", "notes", "label"),
)

Scale = float | Mapping[str, float]


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `Map.read`, which describes them."""

    scale: Scale = 1.0
    columns: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    unset: float | None = None

    @classmethod
    def of(
        cls,
        scale: Scale | None = None,
        columns: Mapping[str, str] | None = None,
        ignore: Sequence[str] | None = None,
        unset: float | None = None,
    ) -> "ReadOptions":
        if isinstance(scale, Mapping):
            for word, weight in scale.items():
                check_between(f"The weight of {word!r}", weight, -1, 1)
        elif scale is not None:
            check_between("scale", scale, 1e-6, 1e6)
        if not isinstance(columns, Mapping | None):
            raise SettingError(f"columns must be {{role: heading}}, not {columns!r}.")
        for role in (columns or {}).keys() - set(ROLES):
            raise UnknownNameError.among("role for a column", role, ROLES)
        if unset is not None:
            check_between("unset", unset, -1, 1)
        ignored = [ignore] if isinstance(ignore, str) else list(ignore or ())
        return cls(scale or 1.0, {k: str(v) for k, v in (columns or {}).items()}, ignored, unset)

    @property
    def top(self) -> float:
        """The number that stands for a weight of 1."""
        return 1.0 if isinstance(self.scale, Mapping) else self.scale

    @property
    def words(self) -> Mapping[str, float]:
        return self.scale if isinstance(self.scale, Mapping) else {}


DEFAULTS = ReadOptions()


def naming(role: str, heading: str) -> str:
    """How to give a column this role, as the reader of a message would type it."""
    if setting("columns").endswith("="):
        return setting("columns", {role: heading})
    return setting("column", f"{role}={heading}")
