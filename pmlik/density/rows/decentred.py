"""The `Target` that samples a model with hyperparameters exactly, in coordinates that have no funnel.

Each set of coefficients with the same parents is rotated, so that prior and rows hold each direction separately. As
the parents move from the anchor, a direction's mean and sd then follow as they would if both were Gaussian. At the
anchor the map is the identity to first order, so the marginal's modes serve for the target too.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pmlik.density.by_slopes import BySlopes
from pmlik.density.kinks import GUIDING_WIDTH
from pmlik.density.marginal import Expanded, expand
from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.density.rows.hyperparameters import Member
from pmlik.density.target import BatchTarget, Cost, defined
from pmlik.density.traits import Kinks
from pmlik.domains import REAL
from pmlik.parameters import Values, Variable
from pmlik.priors.prior import SPREADS


class _Moments(NamedTuple):
    """Of y, with its ``sd`` as a multiple of that at the anchor; and the prior's ``share`` of it and its ``centre``."""

    mean: np.ndarray
    sd: np.ndarray
    share: np.ndarray
    centre: np.ndarray


@dataclass(frozen=True, eq=False)
class _Siblings:
    """Coefficients with the same parents, at ``places``. ``inverse`` takes them to y, the rotated coordinates.

    At the anchor, y's prior has precision 1 and mean ``offset``, to which a unit of its location adds ``ones``.
    ``precision`` is the rows' in y.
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

    def at(self, parents: Values) -> _Moments:
        """The anchor's parents come first, and then those of each point."""
        count = len(next(iter(parents.values())))
        ratio = (parents[self.scale] / parents[self.scale][0]) ** (-2 * self.power) if self.scale else np.ones(count)
        shift = parents[self.location] - parents[self.location][0] if self.location else np.zeros(count)
        total, centre = self.precision + ratio[1:, None], self.offset + shift[1:, None] * self.ones
        mean = (ratio[1:, None] * centre - self.offset) / total
        return _Moments(mean, np.sqrt((self.precision + 1) / total), ratio[1:, None] / total, centre)

    def pulled_back(self, parents: Values, at: _Moments, of_mean: np.ndarray, of_log_sd: Any) -> Values:
        """A function's slopes in the parents, from those in the moments."""
        found: Values = defaultdict(lambda: np.zeros(len(of_mean)))
        if self.scale:
            of_log_ratio = (at.share * (of_mean * (at.centre - at.mean) - of_log_sd / 2)).sum(axis=1)
            found[self.scale] += of_log_ratio * -2 * self.power / parents[self.scale][1:]
        if self.location:
            found[self.location] += (at.share * of_mean) @ self.ones
        return found


def _sibling_sets(priors: Hierarchy, posterior: Posterior, anchor: np.ndarray) -> list[_Siblings]:
    space, by_parents = posterior.space, dict[Any, list[Member]]()
    inner, natural = space.box.inward(anchor), {name: v[0] for name, v in space.natural(anchor[None]).items()}
    for member in priors.members:
        key, parents = member.spread_key, member.prior.parents
        is_moved = key in parents or member.location_key in parents
        if key and is_moved and member.domain == REAL and not member.is_bounded:
            by_parents.setdefault((parents.get(key), SPREADS[key], parents.get(member.location_key)), []).append(member)
    sds, is_kinked = np.linalg.norm(space.basis, axis=1), posterior.traits.kinks is Kinks.LIKELY
    with np.errstate(all="ignore"):
        rows = posterior.likelihood.curvature(inner, np.diag(sds), GUIDING_WIDTH * is_kinked)
        above = priors.joint.curvature(inner, np.diag(sds), False, GUIDING_WIDTH).precision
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
            _Siblings(places, inverse, moves, values.clip(0), offset, inverse.sum(axis=1), scale, power, location)
        )
    return found


@dataclass(frozen=True)
class Decentred(BySlopes):
    """The ``joint`` is in the model's own coordinates, followed by those of any group effects.

    ``parents`` are the hyperparameters that the ``sibling_sets`` follow.
    """

    joint: BatchTarget
    posterior: Posterior
    anchor: np.ndarray
    sibling_sets: Sequence[_Siblings]
    parents: Sequence[Variable]

    def _parents_at(self, points: np.ndarray) -> tuple[np.ndarray, Values]:
        """The points' inner coordinates, and the parents' values after the anchor's."""
        space = self.posterior.space
        inner = space.box.inward(np.vstack([self.anchor, points[:, : space.size]]))
        return inner[1:], {v.name: v.domain.constrain(inner[:, space.index[v.name]]) for v in self.parents}

    def _through_parents(
        self, points: np.ndarray, siblings: _Siblings, of_mean: np.ndarray, of_log_sd: Any
    ) -> np.ndarray:
        """The gradient that reaches the parameters' coordinates by way of the siblings' moments."""
        space, (inner, parents) = self.posterior.space, self._parents_at(points)
        slopes = siblings.pulled_back(parents, siblings.at(parents), of_mean, of_log_sd)
        of_inner = np.zeros(inner.shape)
        for variable in self.parents:
            at = space.index[variable.name]
            of_inner[:, at] = slopes[variable.name] * np.exp(variable.domain.log_jacobian(inner[:, at]))
        return space.box.gradient(points[:, : space.size], 0.0, of_inner, False)[1]

    @cached_property
    def _drifts(self) -> dict[_Siblings, np.ndarray]:
        """The slope of each set's mean at the anchor, over (y, coordinate)."""
        return {
            siblings: self._through_parents(np.tile(self.anchor, (count, 1)), siblings, np.eye(count), 0.0)
            for siblings in self.sibling_sets
            if (count := len(siblings.places))
        }

    def _coordinates(self, points: np.ndarray, siblings: _Siblings) -> tuple[np.ndarray, np.ndarray]:
        """Its y, and what its drift leaves of that."""
        moves = points[:, : len(self.anchor)] - self.anchor
        y = moves[:, siblings.places] @ siblings.inverse.T
        return y, y - moves @ self._drifts[siblings].T

    @np.errstate(all="ignore")
    def mapped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The joint's points, and the log Jacobian."""
        found, log_jacobian, parents = points.copy(), np.zeros(len(points)), self._parents_at(points)[1]
        for siblings in self.sibling_sets:
            (y, left), at = self._coordinates(points, siblings), siblings.at(parents)
            found[:, : len(self.anchor)] += (at.mean + at.sd * left - y) @ siblings.moves
            log_jacobian += np.log(at.sd).sum(axis=1)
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
        of_joint = self.joint.slopes(self.mapped(points)[0])
        gradient, size, parents = of_joint.copy(), len(self.anchor), self._parents_at(points)[1]
        for siblings in self.sibling_sets:
            sd, left = siblings.at(parents).sd, self._coordinates(points, siblings)[1]
            of_y = of_joint[:, :size] @ siblings.moves.T
            gradient[:, siblings.places] += (of_y * (sd - 1)) @ siblings.inverse
            gradient[:, :size] += self._through_parents(points, siblings, of_y, of_y * sd * left + 1)
            gradient[:, :size] -= (of_y * sd) @ self._drifts[siblings]
        return gradient


def joint_of(posterior: Posterior) -> Posterior:
    """The density that draws follow, which with hyperparameters is not the one whose modes are sought."""
    if not isinstance(posterior.priors, Hierarchy):
        return posterior
    return replace(posterior, priors=posterior.priors.joint, traits=replace(posterior.traits, expansion=None))


def decentred(posterior: Posterior, anchor: np.ndarray) -> Expanded:
    priors = posterior.priors
    assert isinstance(priors, Hierarchy)
    exact = joint_of(posterior)
    joint, sibling_sets = expand(exact, anchor), _sibling_sets(priors, posterior, anchor)
    names = {name for siblings in sibling_sets for name in (siblings.scale, siblings.location)}
    parents = [variable for variable in priors.layout.variables if variable.name in names]
    target = Decentred(joint.target, exact, anchor, sibling_sets, parents)

    def own(points: np.ndarray) -> np.ndarray:
        return target.mapped(points)[0]

    return Expanded(target, lambda points: joint.effects(own(points)), own, joint.log_constant)
