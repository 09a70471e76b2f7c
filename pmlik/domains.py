"""Where a parameter lives, and the map to it from unconstrained coordinates.

Every map acts on the last axis, and works on numbers and on expressions alike.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pmlik.algebra.expression import elementwise, log_sum_exp
from pmlik.algebra.matrices import cholesky, correlation_matrix, pair_positions


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, and the base of the domains that tie several values together."""

    low: float = -math.inf
    high: float = math.inf
    joint = False

    def __str__(self) -> str:
        return f"({self.low:g}, {self.high:g})"

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def unitless(self, shape: tuple[int, ...]) -> np.ndarray:
        """Which coordinates are logs or logits, so that a step of 1 is moderate in any units."""
        return np.full(self.free_shape(shape), math.isfinite(self.low) or math.isfinite(self.high))

    def contains(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.isfinite(self.unconstrain(values))

    def constrain(self, free: Any) -> Any:
        if math.isfinite(self.low) and math.isfinite(self.high):
            return self.low + (self.high - self.low) * elementwise("sigmoid", free)
        if math.isfinite(self.low):
            return self.low + elementwise("exp", free)
        return self.high - elementwise("exp", -free) if math.isfinite(self.high) else free

    def report(self, free: np.ndarray) -> np.ndarray:
        return self.constrain(free)

    def unconstrain(self, values: Any) -> Any:
        if math.isinf(self.low) and math.isinf(self.high):
            return values
        above = np.log(values - self.low) if math.isfinite(self.low) else 0
        return above - (np.log(self.high - values) if math.isfinite(self.high) else 0)

    def log_jacobian(self, free: Any) -> Any:
        """Terms that sum to the log Jacobian, one for each coordinate."""
        if math.isfinite(self.low) and math.isfinite(self.high):
            sides = elementwise("softplus", free) + elementwise("softplus", -free)
            return math.log(self.high - self.low) - sides
        return free if math.isfinite(self.low) else -free if math.isfinite(self.high) else 0 * free


@dataclass(frozen=True)
class Circle(Domain):
    """An angle: the coordinate wraps around, so that ±π is no edge."""

    low: float = -math.pi
    high: float = math.pi

    def contains(self, values: np.ndarray) -> np.ndarray:
        return np.abs(values) <= math.pi

    def constrain(self, free: Any) -> Any:
        return elementwise("arctan2", elementwise("sin", free), elementwise("cos", free))

    def report(self, free: np.ndarray) -> np.ndarray:
        """Unwrapped, so that draws and intervals around ±π stay in one piece and their summaries hold."""
        return free

    def unconstrain(self, values: Any) -> Any:
        return values

    def log_jacobian(self, free: Any) -> Any:
        return 0 * free


@dataclass(frozen=True)
class Simplex(Domain):
    """Weights that sum to one, by their log ratios to the first."""

    low: float = 0
    high: float = 1
    joint = True

    def __str__(self) -> str:
        return "positive weights that sum to 1"

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] - 1)

    def contains(self, values: np.ndarray) -> np.ndarray:
        return (values > 0) & np.isclose(values.sum(axis=-1, keepdims=True), 1)

    def _logs(self, free: Any) -> Any:
        scores = np.concatenate([0 * free[..., :1], free], axis=-1)
        return scores - np.asarray(log_sum_exp(np.moveaxis(scores, -1, 0)))[..., None]

    def constrain(self, free: Any) -> Any:
        return elementwise("exp", self._logs(free))

    def unconstrain(self, values: Any) -> Any:
        return np.log(values[..., 1:] / values[..., :1])

    def log_jacobian(self, free: Any) -> Any:
        logs = self._logs(free)
        return logs[..., 1:] + logs[..., :1] / free.shape[-1]


@dataclass(frozen=True)
class Ordered(Domain):
    """Increasing values, by the first and the logs of the gaps."""

    joint = True

    def __str__(self) -> str:
        return "increasing values"

    def unitless(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(np.arange(shape[-1]) > 0, shape)

    def constrain(self, free: Any) -> Any:
        return np.concatenate([free[..., :1], elementwise("exp", free[..., 1:])], axis=-1).cumsum(axis=-1)

    def unconstrain(self, values: Any) -> Any:
        return np.concatenate([values[..., :1], np.log(np.diff(values, axis=-1))], axis=-1)

    def log_jacobian(self, free: Any) -> Any:
        return free * (np.arange(free.shape[-1]) > 0)


@dataclass(frozen=True)
class Correlations(Domain):
    """A correlation matrix's lower triangle, by the Fisher z of its partial correlations."""

    low: float = -1
    high: float = 1
    joint = True

    def __str__(self) -> str:
        return "the correlations of a positive definite matrix"

    def contains(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.eigvalsh(correlation_matrix(values)) > 0

    def _log_rest(self, free: Any) -> Any:
        """log(1 - tanh²), which stays finite as a partial correlation nears ±1."""
        return math.log(4) - elementwise("softplus", 2 * free) - elementwise("softplus", -2 * free)

    def _pairs(self, free: Any) -> tuple[int, np.ndarray, np.ndarray]:
        order = len(pair_positions(free.shape[-1]))
        return order, *np.tril_indices(order, -1)

    def cholesky(self, free: Any) -> Any:
        order, rows, columns = self._pairs(free)
        partial = np.zeros((*free.shape[:-1], order, order), dtype=free.dtype)
        spent = partial.copy()
        partial[..., range(order), range(order)] = 1
        partial[..., rows, columns] = elementwise("tanh", free)
        spent[..., rows, columns + 1] = self._log_rest(free)
        return partial * elementwise("exp", spent.cumsum(axis=-1) / 2)

    def constrain(self, free: Any) -> Any:
        _, rows, columns = self._pairs(free)
        lower = self.cholesky(free)
        return (lower[..., rows, :] * lower[..., columns, :]).sum(axis=-1)

    def unconstrain(self, values: Any) -> Any:
        _, rows, columns = self._pairs(values)
        lower = cholesky(correlation_matrix(values))
        length = elementwise("sqrt", (lower[..., ::-1] ** 2).cumsum(axis=-1)[..., ::-1])
        return elementwise("arctanh", lower[..., rows, columns] / length[..., rows, columns])

    def log_jacobian(self, free: Any) -> Any:
        order, _, columns = self._pairs(free)
        return self._log_rest(free) * (order - columns) / 2

    def lkj(self, free: Any, eta: float) -> Any:
        """Terms that sum to the LKJ log density; each partial correlation is a scaled beta."""
        return (eta - 1) * self._log_rest(free) - special.betaln(0.5, self.lkj_shapes(free, eta))

    def lkj_shapes(self, free: Any, eta: float) -> np.ndarray:
        order, _, columns = self._pairs(free)
        return eta + (order - 2 - columns) / 2


REAL, POSITIVE, UNIT = Domain(), Domain(0), Domain(0, 1)
