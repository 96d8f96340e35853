"""The tables and columns that no dimension can use, and why."""

from dataclasses import replace

import numpy as np

from mrfcm.dimensions.fields import list_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import LeftOut, Paths
from mrfcm.dimensions.sharing import shared_labels
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import MIN_SHARING, Categories
from mrfcm.tables.schema_edits import connected

UNLINKED = "no link leads to it"


def unused_tables(db: Database, paths: Paths) -> dict[str, str]:
    """Each table that is on no path, and whose columns no dimension reads."""
    graph = Graph.of(db)
    used = {graph.target.name, *(step.table for each in paths.kept for step in each.steps)}
    if used != graph.tables.keys():
        fields = (field for each in paths.kept for field in list_fields(graph, each))
        used |= {step.table for field in fields for step in field.via}
    linked = connected([graph.target.name], [(link.child, link.parent) for link in db.links])

    def reason(table: str) -> str:
        for each in paths.left_out:
            if table in (step.partition(" (")[0] for step in each.route.split(" > ")):
                return each.reason
        return "no path reaches it" if graph.tables[table].columns else "it holds no input"

    unused = (table for table in graph.tables if table not in used)
    return {table: reason(table) if table in linked else UNLINKED for table in unused}


def with_unused_tables(db: Database, paths: Paths) -> Paths:
    """Name, in a note and among what is left out, the tables with inputs that are not used."""
    unused = {
        t: why
        for t, why in unused_tables(db, paths).items()
        if db.tables[t].columns or why == UNLINKED
    }
    for reason in dict.fromkeys(unused.values()):
        names = ", ".join(table for table in unused if unused[table] == reason)
        advice = "foreign_keys" if reason == UNLINKED else "paths"
        notes.warning(f"Not used: {names} ({reason}). `{advice}` in schema.toml can change that.")
    unlinked = (LeftOut(table, why) for table, why in unused.items() if why == UNLINKED)
    return replace(paths, left_out=(*unlinked, *paths.left_out))


def not_used(db: Database, paths: Paths) -> dict[str, str]:
    """Why each table, and each input of the other tables, can play no part."""
    graph = Graph.of(db)
    found = dict.fromkeys(db.schema.ignore or (), "ignored") | unused_tables(db, paths)
    for name, table in graph.tables.items():
        for column, cells in table.columns.items() if name not in found else ():
            if isinstance(cells, Categories):
                is_constant = len(cells.labels) < 2
                if not is_constant and not shared_labels(graph, name, column).any():
                    found[f"{name}.{column}"] = f"no value is shared by {MIN_SHARING} entities"
            else:
                values = np.nan_to_num(cells.values, nan=np.inf)
                is_constant = not (values != values[:1]).any() and column != table.time
            if is_constant:
                found[f"{name}.{column}"] = "it is the same in every row"
    return found
