"""Tables of linguistic ratings: a row an edge, with a column of terms or a column for each term."""

from collections.abc import Mapping

from mrfcm.errors import DataError, UnknownNameError
from mrfcm.maps.edges import Pair
from mrfcm.maps.files.edge_rows import EdgeRows
from mrfcm.maps.files.weights import NO_EDGE, is_number_like
from mrfcm.maps.fuzzy import Shape
from mrfcm.maps.names import folded

NO_VOTE = frozenset(["unsure", *NO_EDGE])
MARKS = frozenset(["1", "1.0", "x", "true", "yes"])
NOT_MARKS = frozenset(["0", "0.0", "false", "no", *NO_EDGE])

Votes = dict[str, dict[Pair, str | None]]


def holds_ratings(edges: EdgeRows, terms: Mapping[str, Shape]) -> bool:
    """Whether it has a column a term, or terms where the weights would be."""
    cells = set(edges.cells("weight") if "weight" in edges.columns else edges.header)
    if "weight" in edges.columns and any(map(is_number_like, cells)):
        return False
    # "NA" alone proves nothing: it is also how R writes a missing weight.
    return not (set(map(_key, terms)) - {"na"}).isdisjoint(map(_key, cells))


def read_votes(edges: EdgeRows, name: str, terms: Mapping[str, Shape]) -> Votes:
    """Each expert's term for each edge. With no column of experts, all the rows are by `name`."""
    known = {_key(term): term for term in terms}
    if "na" in known:
        known.setdefault("no causality", known["na"])
    votes: Votes = {}
    for who, rows in edges.by_participant(name).items():
        own = votes[who] = {}
        for at in rows:
            text, where = _vote(edges, edges.rows[at], known)
            if _key(text) not in known and _key(text) not in NO_VOTE:
                raise UnknownNameError(f"{where}: {UnknownNameError.among('term', text, terms)}")
            pair, term = edges.pairs[at], known.get(_key(text))
            if not pair[1]:
                raise DataError(f"{edges.where('target', at)}: this edge has no target.")
            if own.setdefault(pair, term) != term:
                raise DataError(f"{where}: {who} has already given this edge another rating.")
    return votes


def _vote(edges: EdgeRows, row: int, known: Mapping[str, str]) -> tuple[str, str]:
    """The term that a row of the grid gives, and where."""
    grid, header = edges.grid, edges.header
    if (column := edges.columns.get("weight")) is not None:
        return grid.rows[row][column], grid.address(row, column)
    others = {at for role, at in edges.columns.items() if role not in ("low", "high")}
    marked = [
        at
        for at, cell in enumerate(map(folded, grid.rows[row]))
        if header[at]
        and at not in others
        # A mark under another heading is a misspelt term; anything else there is a remark.
        and (cell not in NOT_MARKS if _key(header[at]) in known else cell in MARKS)
    ]
    if len(marked) > 1:
        names = " and ".join(repr(header[at]) for at in marked)
        raise DataError(f"{grid.address(row)} marks {names}. Mark one term for an edge.")
    return header[marked[0]] if marked else "", grid.address(row, *marked)


def _key(term: str) -> str:
    return folded(term).replace("\u2212", "-").replace("\u2013", "-")
