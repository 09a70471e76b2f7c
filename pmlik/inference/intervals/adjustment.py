"""Allowing for an estimated scale, so that 95% means 95% in small samples.

A coefficient's interval is widened as Student's t widens it in a normal linear model. A scale's comes from
Cox and Reid's modified profile, which gives back what fitting the coefficients took from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from pmlik.density.posterior import Posterior
from pmlik.density.traits import Dispersion
from pmlik.inference.intervals.central import normal_quantile, tails
from pmlik.inference.modes.bases import holding
from pmlik.inference.modes.mode import Mode

# From simulated Student-t regressions of 10 to 40 rows, with 1, 2 and 4 degrees of freedom.
_PER_INVERSE_TAIL_INDEX = 2.0
_LEAST_SHARE, _USUAL_PROB = 0.6, 0.95  # the least adjustment is about this share of a normal model's
_POINTS_ACROSS = 201  # a function of the scale may turn inside its interval
_STEP = 0.3  # in sds of the scales, or in their logs if that is less


class Degrees(NamedTuple):
    """An error is as well known as in a normal model of ``n`` rows with ``residual`` degrees of freedom.

    What that adds to an interval's square is multiplied by the ``heaviness``, which heavy tails raise.
    """

    n: float = np.inf
    residual: float = np.inf
    heaviness: float = 1.0

    def _widened(self, prob: float, square: Callable[[float], float]) -> float:
        """``square`` takes t² / residual: the share by which an interval's end raises the sum of squares."""
        plain = normal_quantile(prob)
        if np.isinf(self.n):
            return plain
        exact = square(special.stdtrit(self.residual, tails(prob)[1]) ** 2 / self.residual)
        return float(np.sqrt(plain**2 + self.heaviness * (exact - plain**2)))

    def reach(self, prob: float) -> float:
        """The half-width of a central interval, in standard errors at the maximum."""
        return self._widened(prob, lambda share: self.n * share)

    def depth(self, prob: float) -> float:
        """The root of the profile's deviance at its ends."""
        return self._widened(prob, lambda share: self.n * np.log1p(share))

    def depth_of_scale(self, prob: float) -> float:
        """The same for a modified profile, which needs no more unless the tails are heavy."""
        lost = 1 - self.residual / self.n if np.isfinite(self.n) else 0
        return float(normal_quantile(prob) * np.sqrt(1 + (self.heaviness - 1) * lost / 2))

    def error_ratios(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the true error over the estimated one."""
        return np.ones(count) if np.isinf(self.n) else np.sqrt(self.n / rng.chisquare(self.residual, count))


class Adjustment(Protocol):
    @property
    def of_location(self) -> Degrees:
        """Those of the first coefficient; or with none, of the scale."""

    def degrees(self, coordinate: int) -> Degrees: ...

    def is_scale(self, coordinates: np.ndarray) -> bool:
        """Whether a label of the masked coordinates takes the modified profile."""

    def log_volume(self, point: np.ndarray) -> float:
        """Of the coefficients' confidence ellipsoid at the point's scales, up to a constant. It modifies a profile."""


class Unadjusted:
    of_location = Degrees()

    def degrees(self, coordinate: int) -> Degrees:
        return Degrees()

    def is_scale(self, coordinates: np.ndarray) -> bool:
        return False

    def log_volume(self, point: np.ndarray) -> float:
        return 0.0


@dataclass(frozen=True)
class Proportional:
    """Every coefficient's error is in proportion to a power of one scale."""

    posterior: Posterior
    dispersion: Dispersion
    heaviness: float

    @property
    def of_location(self) -> Degrees:
        n = self.posterior.likelihood.n
        return Degrees(n, n - self.dispersion.lost, self.heaviness)

    def degrees(self, coordinate: int) -> Degrees:
        return self.of_location

    def is_scale(self, coordinates: np.ndarray) -> bool:
        return bool(coordinates[self.dispersion.scale])

    def log_volume(self, point: np.ndarray) -> float:
        log_scale = self.posterior.space.box.inward(point)[self.dispersion.scale]
        return float(self.dispersion.lost * self.dispersion.power * log_scale)

    @property
    def is_exact(self) -> bool:
        return self.dispersion.is_exact and all(term.flat for term in self.posterior.top_level.values())

    def across_exact_interval(self, mle: np.ndarray, prob: float) -> np.ndarray:
        """Points from end to end of a normal linear model's interval for its scale."""
        n, residual, _ = self.of_location
        low, high = np.log(n / special.chdtri(residual, tails(prob))) / 2
        return mle + np.outer(np.linspace(low, high, _POINTS_ACROSS), np.eye(len(mle))[self.dispersion.scale])


@dataclass(frozen=True)
class ByCurvature:
    """Satterthwaite's degrees of freedom, from how the coefficients' errors change with all other parameters.

    A dispersion that is estimated at or near its limit seems to have no effect, so there is a ``least`` adjustment.
    """

    posterior: Posterior
    coefficients: np.ndarray
    mode: Mode
    least: Degrees

    def _leaving(self, coordinates: np.ndarray, basis: np.ndarray) -> np.ndarray:
        for at in coordinates:
            basis = holding(basis, at) if basis[at].any() else basis
        return basis

    @cached_property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.mode.point)), self.coefficients)

    @cached_property
    def _given_scales(self) -> np.ndarray:
        """The coefficients' directions alone."""
        return self._leaving(self._others, self.posterior.basis)

    def _covariance(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        """Given the point's scales: each coordinate's log variance, and `log_volume`."""
        basis = self._given_scales
        precision = self.posterior.curvature(point, basis).precision
        if not (np.isfinite(precision).all() and (eigen := np.linalg.eigh(precision))[0][0] > 0):
            return np.full(len(point), np.nan), np.nan
        with np.errstate(divide="ignore"):
            return np.log((basis @ eigen[1]) ** 2 @ (1 / eigen[0])), -np.log(eigen[0]).sum() / 2

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of `_covariance`, along independent directions of one sd in the scales, with the coefficients following."""
        mode = self.mode
        basis = self._leaving(np.flatnonzero(mode.at_limit), mode.basis)
        scales = basis[np.setdiff1d(self._others, np.flatnonzero(mode.at_limit))]
        of_variances, of_volume = [np.zeros(len(mode.point))], [0.0]
        for direction in (basis @ np.linalg.qr(scales.T)[0]).T:
            step = _STEP / max(np.abs(direction[self.posterior.unitless]).max(initial=0), 1)
            above, below = (self._covariance(mode.point + side * step * direction) for side in (1, -1))
            with np.errstate(invalid="ignore"):
                of_variances.append((above[0] - below[0]) / (2 * step))
            of_volume.append((above[1] - below[1]) / (2 * step))
        return np.nan_to_num(of_variances), np.nan_to_num(of_volume)

    @property
    def of_location(self) -> Degrees:
        return self.degrees(self.coefficients[0])

    def degrees(self, coordinate: int) -> Degrees:
        if coordinate not in self.coefficients:
            return Degrees()
        of_variance, of_volume = self._slopes[0][:, coordinate], self._slopes[1]
        if not of_variance.any():
            return self.least
        n, log_bias = 2 / (of_variance @ of_variance), max(of_variance @ of_volume, 0)
        own = Degrees(n, max(n * (1 - log_bias), min(n, 1)))
        return max(own, self.least, key=lambda degrees: degrees.depth(_USUAL_PROB))

    def is_scale(self, coordinates: np.ndarray) -> bool:
        return not coordinates[self.coefficients].any()

    def log_volume(self, point: np.ndarray) -> float:
        return self._covariance(point)[1]


def adjustment_for(posterior: Posterior, mode: Mode) -> Adjustment:
    dispersion = posterior.traits.dispersion
    if dispersion is None:
        return Unadjusted()
    # A stated prior, or one that holds coefficients which the rows cannot, changes what the scale does to the errors.
    n, is_weak = posterior.likelihood.n, all(term.flat or term.default for term in posterior.top_level.values())
    do_rows_decide = is_weak and dispersion.lost < n
    if dispersion.scale is not None and do_rows_decide:
        index = dispersion.tail_index
        index = posterior.space.natural(mode.point[None])[index].item() if isinstance(index, str) else index
        return Proportional(posterior, dispersion, 1 + _PER_INVERSE_TAIL_INDEX / max(index, 1))
    lacks_curvature = mode.smoothing or mode.at_limit[dispersion.coefficients].any()
    if lacks_curvature or not len(dispersion.coefficients):
        return Unadjusted()
    least = Degrees(n, n - dispersion.lost, _LEAST_SHARE) if do_rows_decide else Degrees()
    return ByCurvature(posterior, dispersion.coefficients, mode, least)
