"""The weighted summaries of a response that starting values and default priors are made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

_ROUNDING = 1e-14  # of the mean; a smaller sd is only rounding error


@dataclass(frozen=True)
class Sample:
    """Responses along the last axis of ``y``, with their frequencies.

    A censored row is represented by a value in its interval, and ``limits`` holds the ends of censoring and
    truncation. ``levels`` names an outcome's codes, or the columns of a multivariate response.
    """

    y: np.ndarray
    weight: np.ndarray
    trials: Any = 1.0
    levels: tuple[Any, ...] = ()
    limits: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_exact(self) -> Any:
        """For each row, that it is not censored."""
        return np.isinf(self.limits.get("lower", np.inf)) & np.isinf(self.limits.get("upper", np.inf))

    def average(self, values: Any) -> Any:
        return (values * self.weight).sum(axis=-1) / self.weight.sum()

    @cached_property
    def mean(self) -> Any:
        return self.average(self.y)

    @cached_property
    def sd(self) -> Any:
        """The standard deviation; for data with no spread, the size of its value, or else 1."""
        sd = np.sqrt(self.average((self.y - self.mean[..., None]) ** 2))
        size = np.abs(self.mean)
        return np.where(sd > _ROUNDING * size, sd, np.where(size > 0, size, 1.0))[()]

    @cached_property
    def rate(self) -> float:
        """The mean for each trial, with half a count added so that it is never 0."""
        return (self.weight @ self.y + 0.5) / ((self.weight * self.trials).sum() + 1)

    def quantile(self, q: Any) -> Any:
        return np.quantile(self.y, q, weights=self.weight, method="inverted_cdf")

    def shares(self) -> np.ndarray:
        """The share of each level, smoothed like ``rate``."""
        counts = np.bincount(self.y.astype(int), self.weight, len(self.levels)) + 0.5
        return counts / counts.sum()

    def log(self) -> Sample:
        return replace(self, y=np.log(self.y))
