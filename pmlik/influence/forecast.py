"""The n at which the prior stops mattering, forecast past the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlik.density.base import Density
from pmlik.density.differences import difference_curvature
from pmlik.errors import FitError
from pmlik.inference.newton import climb
from pmlik.inference.search import find_modes
from pmlik.inference.verify import Mode
from pmlik.influence.measures import labels_under

RANGE = 0.9
NOT_IDENTIFIED = "the data does not identify it, so the prior's share of the answer never shrinks"
EXCLUDED = "the prior excludes the value that the data favours"
NEEDS_GROUPS = "more rows in the same groups will not do it; only more groups will"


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


def excess_of(shift: np.ndarray, weight: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """The larger of the two measures as a multiple of its limit, of whichever are defined."""
    return np.fmax(np.abs(shift) / limits[0], weight / limits[1])


@dataclass(frozen=True)
class Forecast:
    """Shift and weight if the likelihood's information grew by each of ``factors``.

    ``grow`` gives the density with that much more data, where its information is not simply in
    proportion. The curves are exact for a Gaussian likelihood and prior, which is what any regular
    model has become by the time its prior has faded.
    """

    density: Density
    reference: Density
    mode: Mode
    grow: Callable[[float], Density] | None
    seed: int

    @cached_property
    def factors(self) -> np.ndarray:
        return np.geomspace(0.1, 1e4, 6) if self.grow else np.geomspace(0.01, 1e8, 81)

    @cached_property
    def _centre(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Where the likelihood is centred, a basis there, and the labels whose prior excludes that."""
        density, flat = self.density, self.density.flat(list(self.density.priors)).replace(jacobian=False)
        try:
            best = find_modes(flat, sharp=False).best
        except FitError:  # along a ridge, the prior still chooses the place
            return (
                climb(density.replace(power=1e4), self.mode.point, self.mode.basis).point,
                self.mode.basis,
                [],
            )
        if not best.interior:  # an edge is an accident of this sample
            return self.mode.point, self.mode.basis, []
        point = density.unconstrain(flat.natural(best.point[None]))[0]
        if np.isfinite(point).all():
            spread = density.unconstrain(flat.natural(best.point + 1e-4 * best.basis.T)) - point
            return point, spread.T / 1e-4, []
        outside = [name for name, index in density.coordinates.items() if not np.isfinite(point[index]).all()]
        return self.mode.point, self.mode.basis, labels_under(density, outside)

    @property
    def excluded(self) -> Sequence[str]:
        return self._centre[2]

    def _log_ratio(self, points: np.ndarray) -> np.ndarray:
        ours = self.density.replace(power=0, jacobian=False).value(points)
        theirs = self.reference.replace(power=0, jacobian=False)
        return ours - theirs.value(theirs.unconstrain(self.density.natural(points)))

    def _curves(self, point: np.ndarray, density: Density) -> tuple[np.ndarray, np.ndarray]:
        basis, density = self._centre[1], density.replace(smoothing=self.mode.smoothing)
        prior = density.replace(power=0).curvature(point, basis).precision
        if self.grow:
            information = (
                np.array([self.grow(f).curvature(point, basis).precision for f in self.factors]) - prior
            )
        else:
            information = self.factors[:, None, None] * (density.curvature(point, basis).precision - prior)
        pull = difference_curvature(self._log_ratio, point, basis, density.unitless).gradient
        slopes = density.label_slopes(point) @ basis
        if not np.isfinite(information.sum() + pull.sum()):
            return np.full((2, len(self.factors), len(slopes)), np.inf)  # type: ignore[return-value]
        # The prior's curvature can be negative in a heavy tail, where it adds no precision.
        values, vectors = np.linalg.eigh(information + prior)
        along = slopes @ (vectors / np.abs(values).clip(1e-12)[:, None, :]) @ vectors.mT
        variance = (along * slopes).sum(axis=-1)
        with np.errstate(all="ignore"):
            return along @ pull / np.sqrt(variance), ((along @ prior) * along).sum(axis=-1) / variance

    @cached_property
    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Shift and weight over (factor, label), if the likelihood stays centred where it is."""
        return self._curves(self._centre[0], self.density)

    @cached_property
    def redrawn(self) -> tuple[np.ndarray, np.ndarray]:
        """The same over (draw, factor, label), with the centre redrawn from its uncertainty."""
        from scipy.stats import qmc

        point, basis, _ = self._centre
        count = 16 if self.grow else 32 if self.density.latent else 128
        z = qmc.MultivariateNormalQMC(np.zeros(len(point)), rng=self.seed).random(count)
        density = self.density.thinned() or self.density
        shifts, weights = zip(*(self._curves(point + basis @ each, density) for each in z), strict=True)
        return np.array(shifts), np.array(weights)
