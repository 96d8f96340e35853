"""What a Mental Modeler file holds besides weights, kept so that writing it back loses nothing."""

import msgspec

from mrfcm.errors import UnknownNameError

Fields = dict[str, str]


class SavedScenario(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    clamp: dict[str, float] = {}
    hidden: list[str] = []
    """Concepts that Mental Modeler leaves out of this scenario's chart."""


class Drawing(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    info: Fields = {}
    groups: Fields = {}
    concepts: dict[str, Fields] = {}
    """By name: the id, place (x and y), group, notes, units and preferred state."""
    edges: dict[str, dict[str, Fields]] = {}
    """By source and then target: the notes and the confidence. Edges of weight 0 are here too."""
    scenarios: list[SavedScenario] = []

    def clamp_of(self, scenario: str) -> dict[str, float]:
        """The clamps of the first saved scenario of this name."""
        for saved in self.scenarios:
            if saved.name == scenario:
                return dict(saved.clamp)
        names = [saved.name for saved in self.scenarios]
        raise UnknownNameError.among("saved scenario", scenario, names)
