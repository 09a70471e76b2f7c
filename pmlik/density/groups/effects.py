"""Group effects as the `marginal.Block` that a multilevel model integrates out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.groups.incidence import Incidence
from pmlik.density.groups.joint import StandardisedJoint
from pmlik.density.groups.quadrature import Evaluation, LeadingGroups
from pmlik.density.groups.rows import GroupedRows
from pmlik.density.groups.standardised import Roots
from pmlik.density.groups.transport import Transport
from pmlik.density.kinks import GUIDING_WIDTH
from pmlik.density.marginal import Expanded
from pmlik.density.posterior import Posterior
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.priors import RowPriors
from pmlik.density.space import Space
from pmlik.density.sparsity import Sparsity
from pmlik.density.traits import Flaw, Traits
from pmlik.pickling import CachesStayBehind

_PROBE = 0.01  # of each parameter's guessed sd, to see how the groups' likelihoods move with it
_ESCAPES = np.r_[0, np.outer([-1, 1], 2.0 ** np.arange(-6, 12, 0.5)).ravel()]  # in prior sds


@dataclass(frozen=True, eq=False)
class GroupEffects(CachesStayBehind):
    """Its own coordinates are those of `Roots`."""

    rows: RowLikelihood

    def on(self, joint: RowLikelihood) -> GroupEffects:
        return GroupEffects(joint)

    @cached_property
    def incidence(self) -> Incidence:
        return Incidence(self.rows.data)

    @property
    def sparsity(self) -> Sparsity:
        return self.incidence.sparsity

    @property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.guess.basis, self.rows.data.design.layout.unitless

    @property
    def is_kinked(self) -> bool:
        return any(kernel.kinked for kernel in self.rows.kernels.values())

    @cached_property
    def _by_smoothing(self) -> dict[float, GroupedRows]:
        return {}

    def grouped(self, smoothing: float) -> GroupedRows:
        if smoothing not in self._by_smoothing:
            self._by_smoothing[smoothing] = GroupedRows(self.incidence, self.rows.evaluator(smoothing))
        return self._by_smoothing[smoothing]

    @cached_property
    def smooth(self) -> GroupedRows:
        return self.grouped(GUIDING_WIDTH if self.is_kinked else 0.0)

    @cached_property
    def leading(self) -> LeadingGroups:
        return LeadingGroups(self.smooth)

    def under(self, priors: RowPriors) -> tuple[Space, Traits]:
        """The integral is over every effect that keeps the rows possible, so it has no edge where they do."""
        space, traits = self.rows.under(priors)
        refusal = (
            f"The {self.rows.data.design.family.name} family's kink leaves no curvature to integrate group effects "
            "out with, so there is no marginal likelihood, MLE or MAP. Use sample(), or the student_t family."
        )
        return space, replace(traits, no_estimate=Flaw(refusal) if self.is_kinked else None, has_moving_support=False)

    def starts(self, points: np.ndarray, guess: np.ndarray | None) -> np.ndarray:
        """Where a row can leave the support, each leading group's first effect moves to the best of a wide grid."""
        own = np.tile(np.zeros(self.sparsity.size) if guess is None else guess, (len(points), 1))
        if not any(kernel.has_moving_support for kernel in self.rows.kernels.values()):
            return own
        places = self.sparsity.blocks
        scales = np.broadcast_to(np.eye(places.shape[1]), (len(points), *places.shape, places.shape[1]))
        moved = Evaluation(
            self.leading, Roots(self.incidence, points), own, scales, np.outer(_ESCAPES, scales[0, 0, 0])
        )
        for tile in moved.tiles:
            logs = moved.log_densities(tile, lambda kernel: kernel.alone)[0]
            own[:, places[tile.groups, 0]] += _ESCAPES[logs.argmax(axis=1)]
        return own

    def conditional(self, points: np.ndarray, own: np.ndarray, jacobian: bool) -> tuple[np.ndarray, ...]:
        roots = Roots(self.incidence, points)
        value, gradient, entries = self.smooth.conditional(points, roots.effects(own))
        value -= ((own**2).sum(axis=1) + own.shape[1] * np.log(2 * np.pi)) / 2 + (0 if jacobian else roots.log_det)
        return value, roots.own_gradient(gradient) - own, roots.own_entries(entries) + self.sparsity.diagonal

    def effects(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        return Roots(self.incidence, points).effects(own)

    def as_written(self, posterior: Posterior) -> None:
        return None

    def expand(self, posterior: Posterior, anchor: np.ndarray) -> Expanded:
        """Expand the rows' likelihood at the anchor, and follow the effects' modes as the parameters move."""
        inner, steps = posterior.space.box.inward(anchor), _PROBE * np.linalg.norm(self.outer[0], axis=1)
        points = inner + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        marginal: Any = posterior.likelihood
        effects = marginal.modes(points)
        with np.errstate(all="ignore"):
            information = self.sparsity.matrix(self.smooth.conditional(points[:1], effects[:1])[2][0])
        gradients = self.smooth.slopes(points, effects).of_effects
        transport = Transport.following(self.incidence, information, points, effects, gradients)
        joint = StandardisedJoint(posterior, self.rows, self.grouped, transport, anchor)
        return Expanded(joint, joint.effects, log_constant=-transport.size * np.log(2 * np.pi) / 2)
