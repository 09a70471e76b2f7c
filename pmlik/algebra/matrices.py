"""Small triangular algebra on arrays of expressions, or of numbers with leading batch axes."""

import numpy as np

from pmlik.algebra.expression import elementwise


def cholesky(matrix: np.ndarray) -> np.ndarray:
    lower = matrix * 0
    for i in range(matrix.shape[-1]):
        for j in range(i + 1):
            rest = matrix[..., i, j] - (lower[..., i, :j] * lower[..., j, :j]).sum(axis=-1)
            lower[..., i, j] = elementwise("sqrt", rest) if i == j else rest / lower[..., j, j]
    return lower


def solve_lower(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    solution = vector * 0
    for i in range(lower.shape[-1]):
        known = (lower[..., i, :i] * solution[..., :i]).sum(axis=-1)
        solution[..., i] = (vector[..., i] - known) / lower[..., i, i]
    return solution


def solve_transposed(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve ``lower.T @ x = vector``."""
    return solve_lower(np.swapaxes(lower, -1, -2)[..., ::-1, ::-1], vector[..., ::-1])[..., ::-1]


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """The upper triangular U for which ``U @ U.T`` is each matrix's inverse; NaN if it is not positive definite."""
    if matrices.shape[-1] == 1:
        return 1 / np.sqrt(matrices)
    return solve_lower(cholesky(matrices)[..., None, :, :], np.eye(matrices.shape[-1]) + 0 * matrices)


def times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Each row vector times its own matrix."""
    return vectors * matrices[..., 0] if matrices.shape[-2:] == (1, 1) else np.vecmat(vectors, matrices)


def correlation_matrix(pairs: np.ndarray) -> np.ndarray:
    """The matrix whose lower triangle, row by row, is ``pairs``."""
    return np.concatenate([pairs, np.ones((*pairs.shape[:-1], 1), dtype=pairs.dtype)], axis=-1)[
        ..., pair_positions(pairs.shape[-1])
    ]


def pair_positions(pairs: int) -> np.ndarray:
    """For each cell of a correlation matrix, its place in the list of pairs; the diagonal comes last."""
    order = round((1 + np.sqrt(1 + 8 * pairs)) / 2)
    positions = np.full((order, order), pairs)
    rows, columns = np.tril_indices(order, -1)
    positions[rows, columns] = positions[columns, rows] = np.arange(pairs)
    return positions
