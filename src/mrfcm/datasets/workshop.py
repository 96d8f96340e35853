"""A generated participatory study of a lake, with the slips that real workbooks have."""

import os
from pathlib import Path

import numpy as np

from mrfcm.cells.write import write_table, write_workbook
from mrfcm.errors import FileError, check_between, check_count

GROUPS = ("farmers", "fishers", "officials")

# Source, target, strength from -3 to 3, and the share of each group that draws the edge.
EDGES = (
    ("fertiliser use", "crop yield", 3, (0.95, 0.4, 0.6)),
    ("fertiliser use", "nutrient runoff", 2, (0.4, 0.95, 0.9)),
    ("rainfall", "crop yield", 2, (0.9, 0.2, 0.4)),
    ("rainfall", "nutrient runoff", 1, (0.5, 0.5, 0.7)),
    ("nutrient runoff", "algal blooms", 3, (0.4, 0.9, 0.9)),
    ("nutrient runoff", "water quality", -2, (0.6, 0.9, 0.9)),
    ("algal blooms", "water quality", -3, (0.5, 0.8, 0.8)),
    ("algal blooms", "tourism", -2, (0.2, 0.4, 0.8)),
    ("water quality", "fish stocks", 3, (0.6, 0.95, 0.8)),
    ("water quality", "tourism", 2, (0.4, 0.5, 0.9)),
    ("fish stocks", "fishing income", 3, (0.4, 0.95, 0.6)),
    ("fishing income", "fishing effort", 1, (0.1, 0.7, 0.4)),
    ("fishing effort", "fish stocks", -2, (0.5, 0.5, 0.7)),
    ("crop yield", "farm income", 3, (0.95, 0.4, 0.6)),
    ("farm income", "fertiliser use", 1, (0.7, 0.3, 0.4)),
    ("regulation", "fertiliser use", -2, (0.7, 0.6, 0.95)),
    ("regulation", "farm income", -2, (0.9, 0.1, 0.2)),
    ("regulation", "fishing effort", -1, (0.1, 0.6, 0.7)),
    ("wetlands", "nutrient runoff", -2, (0.2, 0.4, 0.8)),
    ("wetlands", "fish stocks", 1, (0.1, 0.6, 0.4)),
    ("tourism", "local jobs", 2, (0.3, 0.3, 0.8)),
    ("farm income", "local jobs", 2, (0.6, 0.1, 0.4)),
    ("subsidies", "farm income", 2, (0.3, 0.1, 0.1)),
    ("cormorants", "fish stocks", -2, (0.0, 0.3, 0.05)),
    ("sewage", "water quality", -2, (0.3, 0.1, 0.1)),
    ("fuel price", "fishing effort", -1, (0.0, 0.2, 0.0)),
    ("drought", "crop yield", -3, (0.15, 0.0, 0.05)),
)
OTHER_NAMES = {
    "fertiliser use": ("fertilizer use", "Fertiliser use"),
    "nutrient runoff": ("nutrient run-off", "nutrient runof"),
    "algal blooms": ("algae blooms", "algal bloom"),
    "fish stocks": ("fish stock", "Fish Stocks"),
    "tourism": ("turism",),
    "rainfall": ("rain",),
    "water quality": ("water pollution",),
}
OPPOSITES = ("water pollution",)
CATEGORIES = {
    "farming": ("fertiliser use", "crop yield", "nutrient runoff"),
    "lake health": ("water quality", "fish stocks", "wetlands", "algal blooms"),
    "livelihoods": ("farm income", "fishing income", "tourism", "local jobs"),
    "policy": ("regulation", "subsidies"),
    "pressures": ("fishing effort", "cormorants", "sewage", "drought"),
    "outside forces": ("rainfall", "fuel price"),
}
AGAINST_THEIR_CATEGORY = ("algal blooms",)
SHARE_RENAMED = 0.25


def draw_map(
    random: np.random.Generator, group: int, difference: float
) -> list[tuple[str, str, int]]:
    """One participant's edges, in their own words and on a scale of -3 to 3."""
    names = {
        name: str(random.choice(others))
        for name, others in OTHER_NAMES.items()
        if random.random() < SHARE_RENAMED
    }
    edges = []
    for source, target, strength, shares in EDGES:
        if random.random() < np.mean(shares) + difference * (shares[group] - np.mean(shares)):
            ends = names.get(source, source), names.get(target, target)
            sign = np.sign(strength) * (-1) ** sum(end in OPPOSITES for end in ends)
            edges.append((*ends, int(sign * np.clip(abs(strength) + random.integers(-1, 2), 1, 3))))
    return edges


def write_workshop(
    folder: str | os.PathLike[str], size: int = 30, *, difference: float = 1.0, seed: int = 0
) -> Path:
    """Write maps.xlsx, people.csv and codes.csv for a study that no real person took part in.

    The participants are in three groups, which all draw alike at a `difference` of 0. A file that
    is already there is never replaced.
    """
    check_count("size", size, 1)
    check_between("difference", difference, 0, 1)
    out, random = Path(folder), np.random.default_rng(seed)
    for name in ("maps.xlsx", "people.csv", "codes.csv"):
        if (out / name).exists():
            raise FileError(f"{out / name} is already there. Remove it, or name another folder.")
    people = [f"P{number:02}" for number in range(1, size + 1)]
    groups = [at * len(GROUPS) // size for at in range(size)]
    sheets = {}
    for who, group in zip(people, groups, strict=True):
        edges = draw_map(random, group, difference)
        sheets[who] = {
            "From": [source for source, _, _ in edges],
            "To": [target for _, target, _ in edges],
            "Sign": ["+" if strength > 0 else "-" for _, _, strength in edges],
            "Strength": [abs(strength) for _, _, strength in edges],
        }
    write_workbook(sheets, out / "maps.xlsx")
    shores = random.choice(["north", "south"], size).tolist()
    table = {"participant": people, "group": [GROUPS[at] for at in groups], "shore": shores}
    write_table(table, out / "people.csv")
    write_table(_codebook(), out / "codes.csv")
    return out


def _codebook() -> dict[str, list[str]]:
    rows = [
        (other, name, "opposite" * (other in OPPOSITES), "")
        for name, others in OTHER_NAMES.items()
        for other in others
        if other.casefold() != name
    ]
    rows += [
        (name, "", "opposite" * (name in AGAINST_THEIR_CATEGORY), category)
        for category, names in CATEGORIES.items()
        for name in names
    ]
    headings = "name", "concept", "sign", "category"
    return dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))
