"""The `Target` that samples a model with hyperparameters exactly, in coordinates that have no funnel.

Each set of coefficients with the same parents is rotated, so that prior and rows hold each direction separately. As
the parents move from the anchor, a direction's mean and sd then follow as they would if both were Gaussian. At the
anchor the map is the identity to first order, so the marginal's modes serve for the target too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik.density.differences import curvature_from_gradients
from pmlik.density.marginal import Expanded, expand
from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.density.rows.hyperparameters import Member
from pmlik.density.target import BatchTarget, Cost, Local, Target, defined
from pmlik.density.traits import Kinks
from pmlik.domains import REAL
from pmlik.parameters import Variable
from pmlik.priors.prior import SPREADS

_STEP = 1e-6  # of a parent's sd, for the map's slope in it
_GUIDING_WIDTH = 1.0  # a kink in the rows' density, rounded this far, has about the curvature of the density at large


@dataclass(frozen=True)
class _Family:
    """Coefficients at ``places``. ``inverse`` takes them to y, whose prior precision at the anchor is 1.

    The rows' is then ``precision``, the prior's mean is ``offset``, and a unit of its location adds ``ones``.
    ``moves`` takes a change in y to the point's, with the free coefficients that follow it.
    """

    places: np.ndarray
    inverse: np.ndarray
    moves: np.ndarray
    precision: np.ndarray
    offset: np.ndarray
    ones: np.ndarray
    scale: str | None
    power: float
    location: str | None

    def at(self, parents: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The mean of y, and its sd as a multiple of that at the anchor. The anchor's parents come first."""
        count = len(next(iter(parents.values())))
        ratio = (parents[self.scale] / parents[self.scale][0]) ** (-2 * self.power) if self.scale else np.ones(count)
        shift = parents[self.location] - parents[self.location][0] if self.location else np.zeros(count)
        total = self.precision + ratio[:, None]
        mean = (ratio[:, None] * (self.offset + shift[:, None] * self.ones) - self.offset) / total
        return mean[1:], np.sqrt((self.precision + 1) / total[1:])


def _families(priors: Hierarchy, posterior: Posterior, anchor: np.ndarray) -> list[_Family]:
    space, by_parents = posterior.space, dict[Any, list[Member]]()
    inner, natural = space.box.inward(anchor), {name: v[0] for name, v in space.natural(anchor[None]).items()}
    for member in priors.members:
        key, parents = member.spread_key, member.prior.parents
        is_moved = key in parents or member.location_key in parents
        if key and is_moved and member.domain == REAL and not member.is_bounded:
            by_parents.setdefault((parents.get(key), SPREADS[key], parents.get(member.location_key)), []).append(member)
    sds, is_kinked = np.linalg.norm(space.basis, axis=1), posterior.traits.kinks is Kinks.LIKELY
    with np.errstate(all="ignore"):
        rows = posterior.likelihood.curvature(inner, np.diag(sds), _GUIDING_WIDTH * is_kinked)
        above = priors.joint.curvature(inner, np.diag(sds), False, _GUIDING_WIDTH).precision
    is_free = ~space.unitless
    is_free[priors.places] = is_free[-len(priors.hyperparameters) :] = False
    free, found = np.flatnonzero(is_free), []
    for (scale, power, location), members in by_parents.items():
        places, given = np.array([m.at for m in members]), [m.prior.given(natural).arguments for m in members]
        spreads = np.array([own[str(m.spread_key)] ** power for m, own in zip(members, given, strict=True)])
        centres = np.array([own.get(m.location_key, 0.0) for m, own in zip(members, given, strict=True)])
        whole = np.nan_to_num(rows.precision)
        follow = -np.linalg.lstsq((whole + above)[np.ix_(free, free)], (whole + above)[np.ix_(free, places)])[0]
        left = whole[np.ix_(places, places)] + whole[np.ix_(places, free)] @ follow
        values, vectors = np.linalg.eigh((left + left.T) / 2 * np.outer(*[spreads / sds[places]] * 2))
        moves, inverse = np.zeros((len(places), space.size)), vectors.T / spreads
        moves[:, places] = vectors.T * spreads
        moves[:, free] = (moves[:, places] / sds[places]) @ follow.T * sds[free]
        offset = inverse @ (centres - anchor[places])
        found.append(
            _Family(places, inverse, moves, values.clip(0), offset, inverse.sum(axis=1), scale, power, location)
        )
    return found


@dataclass(frozen=True)
class Decentred:
    """The ``joint`` is in the model's own coordinates, followed by those of any group effects.

    ``drifts`` has the slope at the anchor of each family's mean, in each of the coordinates of the ``parents``.
    """

    joint: Target
    posterior: Posterior
    anchor: np.ndarray
    families: Sequence[_Family]
    hyperparameters: Sequence[Variable]
    drifts: Sequence[np.ndarray] = ()

    @cached_property
    def parents(self) -> np.ndarray:
        return np.array([self.posterior.space.index[variable.name] for variable in self.hyperparameters], dtype=int)

    def _moments(self, points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        inner = self.posterior.space.box.inward(np.vstack([self.anchor, points[:, : len(self.anchor)]]))
        natural = {
            v.name: v.domain.constrain(inner[:, at]) for v, at in zip(self.hyperparameters, self.parents, strict=True)
        }
        return [family.at(natural) for family in self.families]

    def _slopes_of_moments(self, points: np.ndarray) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each parent and each family."""
        found = []
        for at in self.parents:
            step = _STEP * (1 if self.unitless[at] else np.linalg.norm(self.posterior.basis[at]))
            above, below = (
                self._moments(points + side * step * (np.arange(points.shape[1]) == at)) for side in (1, -1)
            )
            found.append(
                [((a[0] - b[0]) / (2 * step), (a[1] - b[1]) / (2 * step)) for a, b in zip(above, below, strict=True)]
            )
        return found

    def with_drifts(self) -> Self:
        slopes = self._slopes_of_moments(self.anchor[None])
        return replace(self, drifts=[np.array([own[at][0][0] for own in slopes]) for at in range(len(self.families))])

    def _coordinates(self, points: np.ndarray, at: int) -> tuple[np.ndarray, np.ndarray]:
        """A family's y, and what its drift leaves of that."""
        family = self.families[at]
        y = (points[:, family.places] - self.anchor[family.places]) @ family.inverse.T
        return y, y - (points[:, self.parents] - self.anchor[self.parents]) @ self.drifts[at]

    @np.errstate(all="ignore")
    def mapped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The joint's points, and the log Jacobian."""
        found, log_jacobian = points.copy(), np.zeros(len(points))
        for at, (mean, sd) in enumerate(self._moments(points)):
            y, left = self._coordinates(points, at)
            found[:, : len(self.anchor)] += (mean + sd * left - y) @ self.families[at].moves
            log_jacobian += np.log(sd).sum(axis=1)
        return found, log_jacobian

    @property
    def start(self) -> np.ndarray:
        return np.r_[self.anchor, self.joint.start[len(self.anchor) :]]

    @property
    def basis(self) -> np.ndarray:
        return self.joint.basis

    @property
    def unitless(self) -> np.ndarray:
        return self.joint.unitless

    @property
    def cost(self) -> Cost:
        return self.joint.cost

    @property
    def smoothing(self) -> float:
        return self.joint.smoothing

    def smoothed(self, width: float) -> Self:
        return replace(self, joint=self.joint.smoothed(width), posterior=self.posterior.smoothed(width))

    @np.errstate(all="ignore")
    def value(self, points: np.ndarray) -> np.ndarray:
        found, log_jacobian = self.mapped(points)
        return defined(self.joint.value(found) + log_jacobian)

    @np.errstate(all="ignore")
    def slopes(self, points: np.ndarray) -> np.ndarray:
        found = self.mapped(points)[0]
        of_joint = (
            self.joint.slopes(found) if isinstance(self.joint, BatchTarget) else self.posterior.gradients(found)[1]
        )
        gradient, of_moments = of_joint.copy(), self._slopes_of_moments(points)
        for at, (_, sd) in enumerate(self._moments(points)):
            family, left = self.families[at], self._coordinates(points, at)[1]
            of_y = of_joint[:, : len(self.anchor)] @ family.moves.T
            gradient[:, family.places] += (of_y * (sd - 1)) @ family.inverse
            gradient[:, self.parents] -= (of_y * sd) @ self.drifts[at].T
            for parent, own in zip(self.parents, of_moments, strict=True):
                gradient[:, parent] += (of_y * own[at][0] + (of_y * left + 1 / sd) * own[at][1]).sum(axis=1)
        return gradient

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return self.value(point[None])[0], self.slopes(point[None])[0]

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        return curvature_from_gradients(lambda at: (self.value(at[:1]), self.slopes(at)), point, basis, self.unitless)


def joint_of(posterior: Posterior) -> Posterior:
    """The density that draws follow, which with hyperparameters is not the one whose modes are sought."""
    if not isinstance(posterior.priors, Hierarchy):
        return posterior
    return replace(posterior, priors=posterior.priors.joint, traits=replace(posterior.traits, expansion=None))


def decentred(posterior: Posterior, anchor: np.ndarray) -> Expanded:
    priors = posterior.priors
    assert isinstance(priors, Hierarchy)
    exact = joint_of(posterior)
    joint, families = expand(exact, anchor), _families(priors, posterior, anchor)
    names = {name for family in families for name in (family.scale, family.location)}
    parents = [variable for variable in priors.layout.variables if variable.name in names]
    target = Decentred(joint.target, exact, anchor, families, parents).with_drifts()

    def own(points: np.ndarray) -> np.ndarray:
        return target.mapped(points)[0]

    return Expanded(target, lambda points: joint.effects(own(points)), own, joint.log_constant)
