"""The mode of a block of latent effects given the parameters, by Newton's method on many points at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pmlik.algebra.matrices import cholesky, solve_lower, solve_transposed
from pmlik.parallel import CHUNK, chunks, parallel_map

# From batches of points and effects to the joint log density, and its gradient and precision in the effects.
type Conditional = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_MOST_STEPS = 200
_DAMPINGS = 2 * 10.0 ** np.arange(6)  # multiples of the diagonal, tried in turn until a matrix is definite
# The log determinant is first order in the mode's error, so a search goes on until rounding stops it.
# These are Newton decrements: one that is exact to double precision, and one that rounding may hold up.
_EXACT, _NEAR_ROUNDING = 1e-19, 1e-9
_LEAST_PROGRESS = 0.1  # near rounding, a step that leaves more of the decrement than this is the last
_FULL_STEP_IS_SAFE = 1e-4  # under this decrement the gain may be lost in the value's rounding, so it is not checked
_BACKTRACK = 3.0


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


class ConditionalModes(NamedTuple):
    """For each point: the effects at their mode, the joint log density there, and log det of its precision."""

    effects: np.ndarray
    value: np.ndarray
    log_det: np.ndarray


def _newton_step(sparsity: Sparsity, entries: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Damped where the density is not concave; the log determinant is NaN there."""
    step, log_det = sparsity.solve(entries, gradient)
    indefinite = np.isnan(log_det) & np.isfinite(entries).all(axis=1)
    for damping in _DAMPINGS:
        if not indefinite.any():
            break
        damped = entries[indefinite] + sparsity.diagonal * (np.abs(entries[indefinite]) + 1) * damping
        step[indefinite], damped_log_det = sparsity.solve(damped, gradient[indefinite])
        indefinite[indefinite] = np.isnan(damped_log_det)
    return step, log_det


@np.errstate(all="ignore")
def _search(conditional: Conditional, sparsity: Sparsity, points: np.ndarray, start: np.ndarray) -> ConditionalModes:
    effects = np.tile(start, (len(points), 1))
    value, gradient, entries = conditional(points, effects)
    log_det, previous = np.full(len(points), np.nan), np.full(len(points), np.inf)
    step_length, active = np.ones(len(points)), np.flatnonzero(np.isfinite(value))
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        step, log_det[active] = _newton_step(sparsity, entries[active], gradient[active])
        decrement = (step * gradient[active]).sum(axis=1)
        can_improve = (decrement > _NEAR_ROUNDING) | (decrement < _LEAST_PROGRESS * previous[active])
        goes_on = (decrement > _EXACT) & can_improve
        previous[active] = decrement
        active, step, decrement = active[goes_on], step[goes_on], decrement[goes_on]
        if not len(active):
            break
        trial = effects[active] + step_length[active, None] * step
        found = conditional(points[active], trial)
        accepted = (found[0] >= value[active]) | ((decrement < _FULL_STEP_IS_SAFE) & np.isfinite(found[0]))
        for store, new in zip((effects, value, gradient, entries), (trial, *found), strict=True):
            store[active[accepted]] = new[accepted]
        lengths = step_length[active]
        step_length[active] = np.where(accepted, np.minimum(_BACKTRACK * lengths, 1), lengths / _BACKTRACK)
    else:
        log_det[active] = np.nan
    return ConditionalModes(effects, value, log_det)


def conditional_modes(
    conditional: Conditional, sparsity: Sparsity, points: np.ndarray, start: np.ndarray, cost: int
) -> ConditionalModes:
    """In chunks, started from the first point's effects, as the rest are usually near."""
    first = _search(conditional, sparsity, points[:1], start)
    start = first.effects[0] if np.isfinite(first.log_det[0]) else start
    rest = parallel_map(
        lambda part: _search(conditional, sparsity, points[1:][part], start), chunks(len(points) - 1, cost, 2 * CHUNK)
    )
    return ConditionalModes(*(np.concatenate(each) for each in zip(first, *rest, strict=True)))
