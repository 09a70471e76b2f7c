"""Integrating latent effects out by Laplace's method, which is exact where they are Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pmlik.algebra.matrices import cholesky, solve_lower, solve_transposed
from pmlik.parallel import CHUNK, chunks, parallel_map

# From batches of points and effects to the joint log density, and its gradient and precision in the effects.
type Conditional = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sparsity:
    """Where a precision matrix's entries lie. With ``block``, they run block by block down the diagonal."""

    rows: np.ndarray
    columns: np.ndarray
    size: int
    block: int | None = None

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self.rows == self.columns

    @cached_property
    def _template(self) -> sparse.csc_array:
        return sparse.csc_array((np.arange(len(self.rows)) + 1.0, (self.rows, self.columns)), (self.size,) * 2)

    def solve(self, entries: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solutions and log determinants, NaN where a matrix is not positive definite."""
        if self.block == 1:
            return vectors / entries, np.log(entries).sum(axis=1)
        if self.block:
            lower = cholesky(entries.reshape(len(entries), -1, self.block, self.block))
            solution = solve_transposed(lower, solve_lower(lower, vectors.reshape(lower.shape[:-1])))
            return solution.reshape(vectors.shape), 2 * np.log(lower.diagonal(0, -2, -1)).sum(axis=(1, 2))
        solutions, logs = np.full(vectors.shape, np.nan), np.full(len(vectors), np.nan)
        matrix, order = self._template.copy(), self._template.data.astype(int) - 1
        for at in np.flatnonzero(np.isfinite(entries).all(axis=1)):
            matrix.data = entries[at, order]
            try:
                factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            except RuntimeError:
                continue
            solutions[at], logs[at] = factors.solve(vectors[at]), np.log(factors.U.diagonal()).sum()
        return solutions, logs


def _ascent(sparsity: Sparsity, entries: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step, damped where the density is not concave; the log determinant is NaN there."""
    step, log_det = sparsity.solve(entries, gradient)
    bent = np.isnan(log_det) & np.isfinite(entries).all(axis=1)
    for damping in 10.0 ** np.arange(6):
        if not bent.any():
            break
        damped = entries[bent] + sparsity.diagonal * (np.abs(entries[bent]) + 1) * 2 * damping
        step[bent], definite = sparsity.solve(damped, gradient[bent])
        bent[bent] = np.isnan(definite)
    return step, log_det


def _conditional_modes(
    conditional: Conditional, sparsity: Sparsity, points: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: the effects at their mode, the log density there, and its log determinant."""
    effects = np.tile(start, (len(points), 1))
    with np.errstate(all="ignore"):
        value, gradient, entries = conditional(points, effects)
        log_det, previous = np.full(len(points), np.nan), np.full(len(points), np.inf)
        reach, active = np.ones(len(points)), np.flatnonzero(np.isfinite(value))
        for _ in range(200):
            if not len(active):
                break
            step, log_det[active] = _ascent(sparsity, entries[active], gradient[active])
            decrement = (step * gradient[active]).sum(axis=1)
            # The determinant is first order in the error, so go on until rounding stops the progress.
            going = (decrement > 1e-19) & ((decrement > 1e-9) | (decrement < 0.1 * previous[active]))
            previous[active] = decrement
            active, step, decrement = active[going], step[going], decrement[going]
            if not len(active):
                break
            trial = effects[active] + reach[active, None] * step
            found = conditional(points[active], trial)
            better = (found[0] >= value[active]) | ((decrement < 1e-4) & np.isfinite(found[0]))
            for store, new in zip((effects, value, gradient, entries), (trial, *found), strict=True):
                store[active[better]] = new[better]
            reach[active] = np.where(better, np.minimum(3 * reach[active], 1), reach[active] / 3)
        else:
            log_det[active] = np.nan
    return effects, value, log_det


def modes_from_first(
    conditional: Conditional, sparsity: Sparsity, points: np.ndarray, start: np.ndarray, cost: int
) -> tuple[np.ndarray, ...]:
    """`_conditional_modes` in chunks, started from the first point's effects, as the rest are usually near."""
    first = _conditional_modes(conditional, sparsity, points[:1], start)
    start = first[0][0] if np.isfinite(first[2][0]) else start
    rest = parallel_map(
        lambda part: _conditional_modes(conditional, sparsity, points[1:][part], start),
        chunks(len(points) - 1, cost, 2 * CHUNK),
    )
    return tuple(np.concatenate(each) for each in zip(first, *rest, strict=True))
