"""Fits through few rows, which a cluster of outliers cannot pull: Rousseeuw and Van Driessen's FAST-LTS.

``columns`` are whitened, over (row, coefficient). Every function works on a batch of fits at once.
"""

import numpy as np

# Enough subsets are drawn that, with this share of outliers, all hold one with no more than this chance.
_CONTAMINATION, _CHANCE_OF_MISSING = 0.45, 1e-3
_MOST_SUBSETS, _MOST_OPERATIONS = 500, 2e8  # a subset costs the cube of the coefficients
_MOST_CONCENTRATED, _CONCENTRATIONS = 12, 4
_RIDGE = 1e-10  # a few rows may leave a rare level out


def least_squares(columns: np.ndarray, y: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """The coefficients of each subset, which is a row of positions."""
    own = columns[subsets]
    return np.linalg.solve(own.mT @ own + _RIDGE * np.eye(columns.shape[1]), own.mT @ y[subsets, None])[..., 0]


def elemental(rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Random subsets of as many rows as there are coefficients."""
    needed = -np.log(_CHANCE_OF_MISSING) / (1 - _CONTAMINATION) ** min(size, 100)
    count = int(max(min(needed, _MOST_SUBSETS, _MOST_OPERATIONS / size**3), 1))
    return _least(rng.random((count, rows)), min(size, rows))


def _least(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(scores, count - 1, axis=-1)[..., :count]


def _central(columns: np.ndarray, y: np.ndarray, half: int) -> np.ndarray:
    """The halves nearest the medians of x, of y and of both, for where random subsets are never clean."""
    both = np.column_stack([columns, y])
    deviations = np.abs(both - np.median(both, axis=0))
    spreads = np.median(deviations, axis=0)
    squares = (deviations / np.where(spreads > 0, spreads, np.inf)) ** 2
    return _least(np.array([squares[:, :-1].sum(axis=1), squares[:, -1], squares.sum(axis=1)]), half)


def trimmed_halves(columns: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Halves of the rows that a plane fits well, from the best."""
    rows, size = columns.shape
    half = min((rows + size + 1) // 2, rows)

    def concentrated(subsets: np.ndarray) -> np.ndarray:
        squares = (least_squares(columns, y, subsets) @ columns.T - y) ** 2
        halves = _least(squares, half)
        return halves[np.argsort(np.take_along_axis(squares, halves, axis=1).sum(axis=1), kind="stable")]

    halves = np.vstack([concentrated(elemental(rows, size, rng))[:_MOST_CONCENTRATED], _central(columns, y, half)])
    for _ in range(_CONCENTRATIONS):
        halves = concentrated(halves)
    return halves
