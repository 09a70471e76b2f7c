"""Rows that one set of coefficients fits exactly, where a heavy-tailed likelihood has a spike as its scale vanishes.

If m of n rows are tied, the spike's mass goes as the integral of scale ** ((n - m) nu - m + p), where nu is the
tail's index and p counts the coefficients that the ties pin down (Fernandez and Steel, 1999).
"""

from typing import NamedTuple

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.density.rows.subsets import elemental
from pmlik.design.columns.response import Table
from pmlik.design.rows import distinct

_MOST_ROWS = 2000  # to look for ties in; they are then counted in all
_EXACT = 1e-11  # a residual, relative to the response's size
_DEPENDENT = 1e-8  # the share of a row's length that the rows before it leave
_MOST_FOR_RANDOM_SUBSETS, _RANDOM_SUBSETS = 6, 100  # with more coefficients, none would be all ties


class Ties(NamedTuple):
    coefficients: np.ndarray
    tied: float
    rank: int
    n: float

    @property
    def improper_below(self) -> float:
        """The tail index at and under which a prior that allows a scale of 0 leaves the posterior improper."""
        return (self.tied - self.rank - 1) / max(self.n - self.tied, _EXACT)

    @property
    def safe_index(self) -> float:
        """Twice that at which the likelihood stays level as the scale vanishes, as near it the ties still win."""
        return 2 * self.tied / max(self.n - self.tied, _EXACT)


def _arrays(table: Table, location: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, the response less any offset, and the weight of each row that is not censored."""
    is_exact = np.isinf(table.get("lower", np.inf)) & np.isinf(table.get("upper", np.inf))
    columns = table.get(f"X:{location}", np.ones((1, len(table["y"])))).T
    return columns, table["y"] - table.get(f"offset:{location}", 0), table["weight"] * is_exact


def _through_first(columns: np.ndarray, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The coefficients that fit the first independent rows in an order."""
    rest, chosen = columns[order], []
    lengths = np.linalg.norm(rest, axis=1)
    while len(independent := np.flatnonzero(np.linalg.norm(rest, axis=1) > _DEPENDENT * lengths)):
        chosen.append(order[independent[0]])
        direction = rest[independent[0]] / np.linalg.norm(rest[independent[0]])
        rest = rest - np.outer(rest @ direction, direction)
    return np.linalg.lstsq(columns[chosen], y[chosen])[0]


def _candidates(columns: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Through the commonest response; through the commonest rows, as of each level; and through a few at random."""
    found, size = [], columns.shape[1]
    _, values = np.unique(y, return_inverse=True)
    repeats = distinct([columns.T, y])
    for kinds in (values, repeats[1] if repeats else np.arange(len(y))):
        counts = np.bincount(kinds, weight)[kinds]
        found.append(_through_first(columns, y, np.lexsort([kinds, -counts])))
    if 1 < size <= _MOST_FOR_RANDOM_SUBSETS:
        subsets = elemental(len(y), size, np.random.default_rng(0))[:_RANDOM_SUBSETS]
        found += list(np.matvec(np.linalg.pinv(columns[subsets]), y[subsets]))
    return np.array(found)


def _fits(columns: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.abs(coefficients @ columns.T - y) <= _EXACT * np.abs(y).max()


def find_ties(data: RowData) -> Ties | None:
    """The most that a search finds, for a family with a `tail_index`; None if they are too few to matter."""
    family, predictors = data.design.family, data.design.predictors
    has_free_scale = any(variable.name in family.scales for variable in data.design.family_variables)
    is_linear = predictors[0].link.is_identity and predictors[0].coefficients if predictors else True
    if family.tail_index is None or not (family.location and has_free_scale and is_linear):
        return None
    columns, y, weight = _arrays(data.rows.thinned(_MOST_ROWS), family.location)
    candidates = _candidates(columns, y, weight)
    best = candidates[(_fits(columns, y, candidates) @ weight).argmax()]
    if data.rows.in_memory:
        columns, y, weight = _arrays(data.rows.table, family.location)
    is_tied = _fits(columns, y, best)
    ties = Ties(
        best, weight @ is_tied, int(np.linalg.matrix_rank(columns[is_tied])) if is_tied.any() else 0, data.rows.n
    )
    return ties if ties.improper_below > 0 else None
