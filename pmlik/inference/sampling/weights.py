"""Importance weights and convergence diagnostics, from ArviZ's array functions."""

from typing import Any

import numpy as np

RELIABLE_K = 0.7  # Vehtari and others (2024)
_HARMLESS = 1 / 6  # of the Monte Carlo error: the most that one weight may move an estimate, whatever k says
_LEAST_OVERLAP, _FINITE_VARIANCE_K = 0.6, 0.5
_ALWAYS_HARMLESS = 2  # times the mean weight
_LEAST_FITTED, _ROUNDING = 25, 1e-12  # ArviZ fits no tail to fewer log weights, or to equal ones


def array_stats() -> Any:
    from arviz_stats.base import array_stats  # imported late: estimates never need it

    return array_stats


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(log_weights - log_weights.max())
    return weights / weights.mean()


def efficiency(log_weights: np.ndarray) -> float:
    """The effective share of a weighted sample."""
    return float(np.nan_to_num(1 / np.mean(normalised(log_weights) ** 2)))


def _are_even(weights: np.ndarray) -> bool:
    return bool(weights.max() < max(_HARMLESS * np.sqrt(len(weights)), _ALWAYS_HARMLESS))


def pareto_k(log_weights: np.ndarray) -> float:
    """The tail shape of importance weights. With too few distinct ones to fit: -inf if they are even, else inf."""
    if not np.isfinite(log_weights.max()):
        return np.inf
    finite, k = log_weights[np.isfinite(log_weights)], np.nan
    if len(finite) >= _LEAST_FITTED and np.ptp(finite) > _ROUNDING:
        with np.errstate(all="ignore"):
            k = float(array_stats().psislw(-finite)[1])  # ArviZ negates its input
    if np.isnan(k):
        return -np.inf if _are_even(normalised(log_weights)) else np.inf
    return k


def are_reliable(log_weights: np.ndarray, k: float) -> bool:
    """Pareto k has no scale, so it can be large for weights that hardly vary; those are safe regardless."""
    return k < RELIABLE_K or _are_even(normalised(log_weights))


def reliable_weights(log_weights: np.ndarray, least_overlap: float = _LEAST_OVERLAP) -> np.ndarray | None:
    """`normalised`, if weighted draws would do nearly as well as fresh ones."""
    found = normalised(log_weights)
    has_overlap = len(found) > least_overlap * (found @ found)
    return found if has_overlap and (_are_even(found) or pareto_k(log_weights) < _FINITE_VARIANCE_K) else None


def convergence(draws: np.ndarray, chains: int) -> tuple[np.ndarray, np.ndarray]:
    """R-hat, and the lesser of bulk and tail effective size, for each column."""
    by_chain, stats = draws.T.reshape(draws.shape[1], chains, -1), array_stats()
    spread = by_chain.std(axis=(1, 2), keepdims=True)
    by_chain = by_chain / np.where(spread > 0, spread, 1)
    with np.errstate(all="ignore"):
        ess = np.minimum(stats.ess(by_chain, method="bulk"), stats.ess(by_chain, method="tail", prob=0.05))
        halves = by_chain[:, 0, by_chain.shape[-1] % 2 :].reshape(len(ess), 2, -1)  # ArviZ wants two chains
        return stats.rhat(by_chain if chains > 1 else halves), ess
