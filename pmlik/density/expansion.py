"""A log-likelihood of many rows as a cubic near a mode, so that a draw costs the same at any n.

The cubic is used only out to a radius at which its error has been measured. Beyond that, the rows are read.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlik.density.target import Local
from pmlik.parallel import chunks

TOLERANCE = 0.02  # in log density, at the radius; about the Monte Carlo error of 4,000 draws
_FAR_PROBES, _TYPICAL_PROBES = 12, 10
_PAST_THE_TYPICAL, _FURTHER = 4, 2  # the far ones lie at this multiple of the radius that holds nearly all draws
_NEAREST_FAR = 0.75  # of that; the radial term is fitted to them, so at one distance they would not test its shape
_OUTER_DRAWS = 1.0  # past the root of the dimension; the draws out there make most of the mean square error
_GROWTH = 3  # the error goes as this power of the radius or a higher one, so it is no larger nearer in
_ALONG_AN_AXIS = 4.5  # sds; a rare level or a far row bends the density along one coordinate, which few probes follow
_MARGIN = 0.5  # in sds, between a posterior's typical radius and the cubic's, for most of its draws to be inside


@dataclass(frozen=True, eq=False)
class Cubic:
    """In z, where a point is ``centre + basis @ z``. ``error`` is its root mean square where draws lie.

    Most of what a cubic misses is alike in all directions, so it is corrected by a ``radial`` multiple of |z|⁴.
    """

    centre: np.ndarray
    basis: np.ndarray
    local: Local
    third: np.ndarray
    radial: float = 0.0
    radius: float = 0.0
    error: float = np.inf

    def z(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.basis, (points - self.centre).T).T

    def _bends(self, z: np.ndarray) -> np.ndarray:
        """What the third derivatives add to the Hessian at each point."""
        return (z @ self.third.reshape(len(self.centre), -1)).reshape(len(z), *self.local.precision.shape)

    def at(self, z: np.ndarray) -> np.ndarray:
        value, gradient, precision = self.local
        cubes = [
            np.vecdot(z[part], np.matvec(self._bends(z[part]), z[part])) for part in chunks(len(z), precision.size)
        ]
        beyond_the_quadratic = np.concatenate([[], *cubes]) / 6 + self.radial * np.vecdot(z, z) ** 2
        return value + z @ gradient - np.vecdot(z @ precision, z) / 2 + beyond_the_quadratic

    def curvature(self, z: np.ndarray, basis: np.ndarray) -> Local:
        [bend], along = self._bends(z[None]), np.linalg.solve(self.basis, basis)
        gradient = self.local.gradient + (bend / 2 - self.local.precision) @ z + 4 * self.radial * (z @ z) * z
        precision = self.local.precision - bend - 4 * self.radial * (z @ z * np.eye(len(z)) + 2 * np.outer(z, z))
        return Local(self.at(z[None])[0], gradient @ along, along.T @ precision @ along)

    def covers(self, centre: np.ndarray, basis: np.ndarray) -> bool:
        """Whether most of a Gaussian lies within the radius."""
        squares = (self.z(centre) ** 2).sum() + (np.linalg.solve(self.basis, basis) ** 2).sum()
        return bool(np.sqrt(squares) + _MARGIN <= self.radius * (1 + 1e-9))

    @property
    def axes(self) -> np.ndarray:
        """For each coordinate, the z at which it is far out and the others follow it."""
        return _ALONG_AN_AXIS * self.basis / np.linalg.norm(self.basis, axis=1, keepdims=True)

    def measured(self, exact: Callable[[np.ndarray], np.ndarray], axes: np.ndarray) -> Self:
        """With its radius and error, from one pass over the rows. The radius is 0 if it fails along any of the axes."""
        size = len(self.centre)
        typical, far = np.sqrt(size) + _OUTER_DRAWS, _FURTHER * (np.sqrt(size) + _PAST_THE_TYPICAL)
        outer = np.linspace(_NEAREST_FAR * far, far, _FAR_PROBES)
        radii = np.r_[outer, np.full(_TYPICAL_PROBES, typical)]
        directions = np.random.default_rng(0).standard_normal((len(radii), size))
        z = np.vstack([directions * (radii / np.linalg.norm(directions, axis=1))[:, None], axes, -axes])
        missed = exact(self.centre + z @ self.basis.T) - self.at(z)
        radial = np.median(missed[:_FAR_PROBES] / outer**4)  # the other probes take no part, so they test it
        errors = np.nan_to_num(np.abs(missed - radial * np.vecdot(z, z) ** 2), nan=np.inf, posinf=np.inf)
        at_far, at_typical, on_axes = np.split(errors, [_FAR_PROBES, len(radii)])
        radius = min(far, *(outer * (TOLERANCE / at_far) ** (1 / _GROWTH)))
        error = np.sqrt(np.mean(at_typical**2))
        holds = radius >= typical and max(on_axes.max(), at_typical.max()) < TOLERANCE
        return replace(self, radial=float(radial), radius=float(radius * holds), error=float(error))
