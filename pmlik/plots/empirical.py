"""The share of a population above each value, from censored and truncated rows and with no family assumed."""

from typing import NamedTuple

import numpy as np

_MOST_CUTS = 400  # finer steps would not show
_MOST_ITERATIONS, _SETTLED = 2000, 1e-6


class Spans(NamedTuple):
    """For each row, the values in (start, stop]. Equal ends are one value; reversed ones go round a circle."""

    start: np.ndarray
    stop: np.ndarray


class Steps(NamedTuple):
    times: np.ndarray
    shares: np.ndarray

    def at(self, grid: np.ndarray) -> np.ndarray:
        return np.r_[1, self.shares][np.searchsorted(self.times, grid, side="right")]


def kaplan_meier(values: Spans, entry: np.ndarray, weight: np.ndarray) -> Steps:
    """For exact and right-censored values. A row is at risk only after its ``entry``."""
    is_exact = values.start == values.stop
    times, at = np.unique(values.start, return_inverse=True)
    first = np.minimum(np.searchsorted(times, entry, side="right"), at + ~is_exact)
    at_risk = _covering(first, at + 1, weight, len(times))
    return Steps(times, np.cumprod(1 - np.bincount(at, weight * is_exact) / at_risk.clip(1)))


def _covering(first: np.ndarray, last: np.ndarray, weight: np.ndarray, cells: int) -> np.ndarray:
    """For each cell, the weight of the rows that have it from ``first`` up to but not including ``last``."""
    return (np.bincount(first, weight, cells + 1) - np.bincount(last, weight, cells + 1)).cumsum()[:-1]


class _Cells(NamedTuple):
    """The distinct runs of cells that rows lie in."""

    first: np.ndarray
    last: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, spans: Spans, cuts: np.ndarray, weight: np.ndarray) -> _Cells:
        """Cell k lies just under cut k. Spans are widened to whole cells."""
        last = np.searchsorted(cuts, spans.stop) + 1
        first = np.where(spans.start == spans.stop, last - 1, np.searchsorted(cuts, spans.start, side="right"))
        codes, at = np.unique(first * (len(cuts) + 2) + last, return_inverse=True)
        return cls(*np.divmod(codes, len(cuts) + 2), np.bincount(at, weight))

    def slopes(self, masses: np.ndarray) -> np.ndarray:
        """Of the sum of the rows' log chances, in each cell's mass."""
        below, goes_round = np.r_[0, masses.cumsum()], self.last <= self.first
        each = self.weight / (below[self.last] - below[self.first] + goes_round).clip(np.finfo(float).eps)
        return _covering(self.first, self.last, each, len(masses)) + each @ goes_round


def turnbull(values: Spans, sampled: Spans, weight: np.ndarray) -> Steps:
    """Turnbull's (1976) maximum-likelihood estimate, where each row could only have come from its ``sampled`` span."""
    ends = np.concatenate([*values, *sampled])
    cuts = np.unique(ends[np.isfinite(ends)])
    cuts = cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), _MOST_CUTS)).round().astype(int)]
    seen, possible = _Cells.of(values, cuts, weight), _Cells.of(sampled, cuts, weight)
    masses = np.full(len(cuts) + 1, 1 / (len(cuts) + 1))
    for _ in range(_MOST_ITERATIONS):
        # At the maximum the two slopes are equal wherever there is mass. The second is 0 or at least one row's worth.
        before, masses = masses, masses * seen.slopes(masses).clip(0) / possible.slopes(masses).clip(1)
        masses /= masses.sum()
        if np.abs((masses - before).cumsum()).max() < _SETTLED:
            break
    return Steps(cuts, 1 - masses.cumsum()[:-1])
