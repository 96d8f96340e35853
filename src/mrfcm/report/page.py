"""Write the HTML page of a model or a flat map."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrfcm.atomic import replacing
from mrfcm.errors import SettingError
from mrfcm.maps.map import Map
from mrfcm.memory import MemoryLike
from mrfcm.report.map_page import MapSource, map_page

if TYPE_CHECKING:
    from mrfcm.model.model import Model

SUFFIXES = (".html", ".htm")


def check_page_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise SettingError(f"A report is a web page, so its name must end in .html, unlike {path}.")


def write_report(
    subject: "Model | Map",
    path: str | os.PathLike[str],
    source: Any = None,
    *,
    rows: bool = False,
    refit: bool | None = None,
    title: str | None = None,
    opened: MapSource | None = None,
    model_file: Path | None = None,
    memory: MemoryLike = None,
) -> None:
    """Write the report of a model or a flat map. The file appears whole or not at all.

    `source` gives a model's report its worked examples, which show individuals only with `rows`.
    If it has labels, the held-out scores and intervals that the model lacks are worked out: as far
    as their size makes that quick or, with `refit`, in full. `refit=False` does without them.
    `opened` says how a flat map was opened, and `model_file` where a model is saved, for the
    commands that a page offers. Of tables that do not fit `memory`, a sample gives the examples.
    """
    check_page_name(path)
    # Opened first, so that a path that cannot be written is refused before any refit.
    with replacing(path) as draft:
        if isinstance(subject, Map):
            if source is not None or rows:
                raise SettingError("A flat map's report takes no tables, and has no rows to show.")
            html = map_page(subject, title, opened)
        else:
            # It brings in all of the code for tables, which a flat map's report does without.
            from mrfcm.report.model_page import model_page

            if rows and source is None:
                raise SettingError("To show rows, the report needs the tables. Give their source.")
            html = model_page(subject, source, rows, refit, title, Path(path), model_file, memory)
        # Line ends are kept as they are, because the page knows its scripts by their hashes.
        draft.write_bytes(html.encode(errors="xmlcharrefreplace"))
