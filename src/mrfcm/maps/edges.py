"""Weight matrices, dense or sparse, and the same weights as a list of edges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import DataError, UnknownNameError
from mrfcm.maps.concepts import Positions, checked_names, is_labelled, matching_key
from mrfcm.maps.rules import Matrix

# A map built from edges gets a sparse matrix once it has more concepts than this.
MAX_DENSE_CONCEPTS = 2000

Pair = tuple[str, str]  # source, target


@dataclass(frozen=True)
class Edges:
    """Entries of a square matrix, ordered by target and then by source."""

    size: int
    sources: Ints
    targets: Ints
    weights: Floats

    @classmethod
    def sorted(
        cls, size: int, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike
    ) -> "Edges":
        """Put distinct edges in order."""
        rows, columns = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
        order = np.argsort(columns * size + rows, kind="stable")
        return cls(size, rows[order], columns[order], np.asarray(weights, float)[order])

    @classmethod
    def of(cls, matrix: Matrix) -> "Edges":
        """The entries of a matrix that are not zero."""
        if is_sparse(matrix):
            entries = matrix.tocsc().tocoo()
            return cls.sorted(matrix.shape[0], entries.row, entries.col, entries.data)
        targets, sources = np.nonzero(matrix.T)
        return cls.sorted(len(matrix), sources, targets, matrix[sources, targets])

    def __len__(self) -> int:
        return len(self.weights)

    def matrix(self) -> Matrix:
        """The edges as a matrix, which is sparse if the map is large."""
        if self.size > MAX_DENSE_CONCEPTS:
            from scipy.sparse import csr_array

            return csr_array((self.weights, (self.sources, self.targets)), (self.size, self.size))
        matrix = np.zeros((self.size, self.size))
        matrix[self.sources, self.targets] = self.weights
        return matrix

    def named(self, concepts: Sequence[str]) -> dict[Pair, float]:
        """The weight of each (source, target), ordered by source."""
        order = np.argsort(self.sources, kind="stable")
        columns = (each[order].tolist() for each in (self.sources, self.targets, self.weights))
        return {(concepts[i], concepts[j]): weight for i, j, weight in zip(*columns, strict=True)}


def matrix_from(values: Mapping[Pair, float], positions: Positions) -> Matrix:
    """The matrix that has a value for each (source, target), and zero elsewhere."""
    return edges_from(values, positions).matrix()


def edges_from(values: Mapping[Pair, float], positions: Positions) -> Edges:
    """The edges that have a value other than zero."""
    sources, targets = ([positions(pair[end]) for pair in values] for end in (0, 1))
    try:
        numbers = np.fromiter(values.values(), float, len(values))
    except (TypeError, ValueError) as error:
        raise DataError(f"Each edge needs a number: {error}.") from error
    kept = (np.asarray(each)[numbers != 0] for each in (sources, targets, numbers))
    return Edges.sorted(len(positions.concepts), *kept)


def checked_edges(edges: Any) -> dict[Pair, float]:
    """Read {(source, target): weight}, (source, target, weight) triples, or a frame of those."""
    if hasattr(edges, "columns"):
        roles = ["source", "target", "weight"]
        for role in roles:
            if role not in edges.columns:
                raise UnknownNameError.among("column", role, map(str, edges.columns), "the edges")
        edges = zip(*(edges[role] for role in roles), strict=True)
    weights: dict[Pair, float] = {}
    try:
        is_mapping = isinstance(edges, Mapping)
        triples = ((*pair, weight) for pair, weight in edges.items()) if is_mapping else edges
        listed = [((source, target), weight) for source, target, weight in triples]
    except (TypeError, ValueError) as error:
        raise DataError("Each edge needs a source, a target and a weight.") from error
    for pair, weight in listed:
        if pair in weights:
            raise DataError(f"The edge from {pair[0]!r} to {pair[1]!r} is given twice.")
        weights[pair] = weight
    return weights


def is_sparse(matrix: Matrix) -> bool:
    # Asked of the object, so that dense maps never import SciPy.
    return hasattr(matrix, "tocsr")


def labelled_matrix(weights: Any, concepts: Iterable[object] | None) -> tuple[Matrix, list[str]]:
    """A checked weight matrix and its concepts. A data frame's rows are matched by label."""
    if hasattr(weights, "columns"):
        weights, concepts = frame_in_order(weights, concepts)
    matrix = square_matrix(weights, "weights")
    names = checked_names(concepts, matrix.shape[0])
    if not (np.abs(matrix.data if is_sparse(matrix) else matrix) <= 1).all():
        check_weights(Edges.of(matrix), names)
    return matrix, names


def check_weights(edges: Edges, names: Sequence[str]) -> None:
    """Refuse a map with no concepts, or a weight that is not from -1 to 1."""
    if not names:
        raise DataError("A map needs at least one concept.")
    for at in np.flatnonzero(~(np.abs(edges.weights) <= 1))[:1]:
        raise DataError(
            f"The weight from {names[edges.sources[at]]!r} to {names[edges.targets[at]]!r} is "
            f"{edges.weights[at]}. A weight must be a number from -1 to 1."
        )


def square_matrix(values: Any, what: str) -> Matrix:
    """A read-only copy, so that nothing worked out from it can go stale."""
    if is_sparse(values):
        from scipy.sparse import csr_array

        matrix = csr_array(values, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        matrix.data.flags.writeable = False
    else:
        try:
            matrix = np.array(values, dtype=float, order="C")
        except (TypeError, ValueError) as error:
            raise DataError(f"The {what} must be a square matrix of numbers: {error}.") from error
        matrix.flags.writeable = False
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise DataError(
            f"The {what} must be a square matrix with a row and a column for each concept, "
            f"not of shape {matrix.shape}."
        )
    return matrix


def frame_in_order(frame: Any, concepts: Iterable[object] | None) -> tuple[Any, list[str]]:
    """A frame's values, with its rows and its columns in the order of the names that it gives."""
    columns = checked_names(frame.columns, len(frame.columns))
    values = np.asarray(frame)
    rows = [str(label) for label in getattr(frame, "index", range(len(values)))]
    if set(rows) != set(columns) and rows == [str(row) for row in range(len(values))]:
        rows = columns  # Rows that were never labelled can only be in the columns' order.
    if len(values) == len(columns) - 1 and all(isinstance(cell, str) for cell in values[:, 0]):
        # Read without `index_col`, a file has its rows' labels in the first column.
        rows, columns, values = list(values[:, 0]), columns[1:], values[:, 1:]
    if len(values) != len(columns):
        return values, columns
    names = columns if concepts is None else checked_names(concepts, len(columns))
    # Names that are the frame's own choose an order; wholly new ones rename its concepts.
    renames = set(names).isdisjoint(columns) or not is_labelled(frame, names)
    order = columns if renames else names
    key, places = matching_key(rows, columns, order), []
    for kind, labels in (("row", rows), ("column", columns)):
        found = {key(label): at for at, label in enumerate(labels)}
        exact = {label: at for at, label in enumerate(labels)}
        for name in order:
            if key(name) not in found:
                raise UnknownNameError.among(kind, name, labels, "the weights")
        places.append([exact.get(name, found[key(name)]) for name in order])
    return values[np.ix_(*places)], names
