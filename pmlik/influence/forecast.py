"""The n at which the prior stops mattering, forecast past the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pmlik.density.differences import difference_slopes
from pmlik.density.marginal import rule_of
from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.estimate import Estimate
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.newton import climb
from pmlik.inference.modes.search import find_modes

RANGE = 0.9
NOT_IDENTIFIED = "the data does not identify it, so the prior's share of the answer never shrinks"
EXCLUDED = "the prior excludes the value that the data favours"
MAY_BE_EXCLUDED = "the data's estimate is outside the prior's range, though only within its own error"
NEEDS_GROUPS = "more rows in the same groups will not do it; only more groups will"

_MUCH_DATA = 1e4  # times the likelihood
_PROBE = 1e-4  # in sds
_REDRAWS, _REDRAWS_IF_COSTLY, _REDRAWS_IF_GROWN = 128, 32, 16  # of the centre; Sobol points need powers of 2
_MANY_PARAMETERS = 30
_MANY_ROWS = 20_000  # with more, the centre is too well known for the information to change with it
_TRUNCATION_ALLOWANCE = 0.1  # in errors; a cut Gaussian is also narrower, which a shift is measured in


def crossing(sizes: np.ndarray, excess: np.ndarray) -> float:
    """The least size from which ``excess`` stays under 1, interpolated on log scales; inf if it ends above."""
    over = np.flatnonzero(~(excess < 1))
    if not len(over):
        return float(sizes[0])
    last = over[-1]
    if last == len(sizes) - 1:
        return np.inf
    if not np.isfinite(excess[last]) or excess[last + 1] <= 0:
        return float(sizes[last + 1])
    return float(np.exp(np.interp(0, np.log(excess[[last + 1, last]]), np.log(sizes[[last + 1, last]]))))


def growth_past_a_bound(margin: float, shift_limit: float) -> float:
    """How many times the data would put a bound, now ``margin`` errors away, too far off to shift the mean."""
    enough = np.sqrt(max(-2 * np.log(shift_limit * np.sqrt(2 * np.pi)), 0)) + _TRUNCATION_ALLOWANCE
    return (enough / margin) ** 2 if margin > 0 else np.inf


def _fading(
    information: np.ndarray, prior: np.ndarray, pull: np.ndarray, slopes: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Shift and weight over (factor, label), in the basis where information and prior are both diagonal."""
    if not np.isfinite(information.sum() + pull.sum()):
        return np.full((2, len(factors), len(slopes)), np.inf)
    values, vectors = np.linalg.eigh(information + prior)
    whitener = vectors / np.sqrt(np.abs(values).clip(1e-12))
    shares, rotation = np.linalg.eigh(whitener.T @ information @ whitener)
    basis = whitener @ rotation
    slopes, own = slopes @ basis, ((prior @ basis) * basis).sum(axis=0)
    # The prior's curvature can be negative in a heavy tail.
    inverse = 1 / np.abs(np.outer(factors, shares) + own).clip(1e-12)
    variance = inverse @ slopes.T**2
    with np.errstate(all="ignore"):
        return np.array(
            [(inverse * (pull @ basis)) @ slopes.T / np.sqrt(variance), (inverse**2 * own) @ slopes.T**2 / variance]
        )


@dataclass(frozen=True)
class Forecast:
    """Shift and weight if the likelihood's information grew by each of ``factors``.

    ``grow`` gives the posterior with that much more data, where its information is not simply in
    proportion. The curves are exact for a Gaussian likelihood and prior, which is what any regular
    model has become by the time its prior has faded.
    """

    posterior: Posterior
    reference: Posterior
    mode: Mode
    grow: Callable[[float], Posterior] | None
    seed: int

    @cached_property
    def factors(self) -> np.ndarray:
        return np.geomspace(0.1, 1e4, 6) if self.grow else np.geomspace(0.01, 1e8, 81)

    @cached_property
    def _likelihood_alone(self) -> Estimate | None:
        flat = replace(self.posterior.flat(list(self.posterior.top_level)), jacobian=False)
        try:
            return Estimate("MLE", flat, find_modes(flat, sharp=False))
        except FitError:
            return None

    @cached_property
    def _centre(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the likelihood is centred, and a basis there."""
        posterior, fit = self.posterior, self._likelihood_alone
        if fit is None:  # along a ridge, the prior still chooses the place
            return climb(replace(posterior, power=_MUCH_DATA), self.mode.point, self.mode.basis).point, self.mode.basis
        nearby = fit.mode.point + _PROBE * np.vstack([0 * fit.mode.point, fit.mode.basis.T])
        points = posterior.space.unconstrain(fit.posterior.space.natural(nearby))
        if not (fit.mode.interior and np.isfinite(points).all()):  # an edge is an accident of this sample
            return self.mode.point, self.mode.basis
        return points[0], (points[1:] - points[0]).T / _PROBE

    @cached_property
    def margins(self) -> np.ndarray:
        """How many errors each label's MLE is inside the bounds that its prior sets. With no error, 0 if outside."""
        posterior, fit = self.posterior, self._likelihood_alone
        margins = pd.Series(np.inf, posterior.reported.labels)
        for variable in posterior.space.variables if fit else ():
            term, domain = posterior.top_level.get(variable.name), posterior.space.domain_of(variable)
            if fit and term and term.prior and term.prior.may_narrow and not term.prior.joint:
                low, high = (np.broadcast_to(end, variable.shape).ravel() for end in term.prior.support)
                values = fit.params[variable.labels].to_numpy()
                with np.errstate(invalid="ignore"):
                    inside = np.minimum(
                        np.where(low > domain.low, values - low, np.inf),
                        np.where(high < domain.high, high - values, np.inf),
                    )
                    scaled = inside / fit.se[variable.labels].to_numpy()
                margins[variable.labels] = np.where(np.isnan(scaled), np.where(inside < 0, 0, np.inf), scaled)
        return margins.to_numpy()

    def _log_ratio(self, points: np.ndarray) -> np.ndarray:
        ours = replace(self.posterior.prior_alone, jacobian=False).value(points)
        theirs = replace(self.reference.prior_alone, jacobian=False)
        return ours - theirs.value(theirs.space.unconstrain(self.posterior.space.natural(points)))

    def _information(self, point: np.ndarray) -> list[np.ndarray]:
        """The likelihood's curvature now, or after each growth if that is not in proportion."""
        grown = [self.grow(factor) for factor in self.factors] if self.grow else [self.posterior]
        prior = self._curvature(self.posterior.prior_alone, point)
        return [self._curvature(each, point) - prior for each in grown]

    def _curvature(self, posterior: Posterior, point: np.ndarray) -> np.ndarray:
        return posterior.smoothed(self.mode.smoothing).curvature(point, self._centre[1]).precision

    def _curves(self, point: np.ndarray, *informations: list[np.ndarray]) -> list[np.ndarray]:
        basis, prior = self._centre[1], self._curvature(self.posterior.prior_alone, point)
        pull = difference_slopes(self._log_ratio, point, basis, self.posterior.unitless)
        slopes = self.posterior.reported.slopes(point, basis) @ basis
        factors = np.ones(1) if self.grow else self.factors
        return [np.hstack([_fading(each, prior, pull, slopes, factors) for each in grown]) for grown in informations]

    @cached_property
    def _central(self) -> list[np.ndarray]:
        return self._information(self._centre[0])

    @cached_property
    def expected(self) -> np.ndarray:
        """Shift and weight over (factor, label), if the likelihood stays centred where it is."""
        return self._curves(self._centre[0], self._central)[0]

    @cached_property
    def redrawn(self) -> np.ndarray:
        """The same with the centre redrawn from its uncertainty, over (version, measure, draw, factor, label).

        The information at a redrawn centre is known only for these rows, which are not centred there.
        One version takes it as they give it, and the other holds it fixed; the range covers both.
        """
        from scipy.stats import qmc

        centre, basis = self._centre
        has_effects = bool(rule_of(self.posterior))
        is_costly = has_effects or len(centre) > _MANY_PARAMETERS
        count = _REDRAWS_IF_GROWN if self.grow else _REDRAWS_IF_COSTLY if is_costly else _REDRAWS
        points = centre + qmc.MultivariateNormalQMC(np.zeros(len(centre)), rng=self.seed).random(count) @ basis.T
        is_settled = self.posterior.likelihood.n > _MANY_ROWS and not has_effects
        curves = [
            self._curves(point, self._central, *([] if is_settled else [self._information(point)])) for point in points
        ]
        return np.moveaxis(np.array(curves), 0, 2)
