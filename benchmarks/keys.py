"""How many of the declared links are found when schema.toml is withheld, and how many are right."""

import logging
import os
from pathlib import Path

from mrfcm import Database


def links_of(db: Database) -> set[str]:
    return {
        f"{name}.{key.source} -> {key.to}"
        for name, table in db.schema.tables.items()
        for key in table.foreign_keys or ()
    }


def compare(folder: Path) -> tuple[set[str], set[str]]:
    """Give the links that a folder declares, and those found with no schema and no target."""
    return links_of(Database.open(folder)), links_of(Database.open(folder, {}))


def main() -> None:
    logging.disable()
    print("| data | declared | found | right | missed | not declared |\n|---|---|---|---|---|---|")
    totals = [0, 0, 0]
    for folder in sorted(Path(os.environ["MRFCM_DATA"], "relational").iterdir()):
        declared, found = compare(folder)
        counts = [len(declared), len(found), len(declared & found)]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        wrong = ["; ".join(sorted(links)) for links in (declared - found, found - declared)]
        print("|", " | ".join(map(str, [folder.name, *counts, *wrong])), "|")
    print("| all |", " | ".join(map(str, totals)), "| | |")
    declared, found, right = totals
    print(f"\nFound {right / declared:.1%} of the declared links; {right / found:.1%} are right.")


if __name__ == "__main__":
    main()
