"""A multilevel model's marginal likelihood, with the exact gradient of whichever rule integrates it."""

from dataclasses import dataclass

import numpy as np

from pmlik.density.conditional_modes import ConditionalModes
from pmlik.density.groups.effects import GroupEffects
from pmlik.density.groups.quadrature import Adjoints, Quadrature
from pmlik.density.groups.standardised import Roots
from pmlik.density.likelihood import Likelihood
from pmlik.density.marginal import MAXIMUM, Marginal, Structure
from pmlik.density.rows.likelihood import RowLikelihood


@dataclass(frozen=True)
class GroupMarginal(Marginal):
    block: GroupEffects

    @property
    def structure(self) -> Structure:
        incidence = self.block.incidence
        return Structure(
            is_gaussian=self.block.rows.data.is_gaussian_in_effects,
            grouping=None if self.block.is_kinked else ":".join(incidence.leading[0].group.by),
            per_group=sum(term.count for term in incidence.leading),
            has_heavy_tails=self.block.rows.data.design.family.tail_index is not None,
            has_other_groupings=len(incidence.leading) < len(incidence.terms),
        )

    @property
    def without_effects(self) -> tuple[Likelihood, np.ndarray] | None:
        """None where the start is a least-squares fit already."""
        rows, location = self.block.rows, self.block.rows.data.design.predictors[0]
        own = [slot.index for slot in rows.data.slots.linear if slot.parameter == location.parameter]
        return None if rows.guess.is_additive(location) else (rows, np.concatenate(own))

    def _quadrature(self, roots: Roots, modes: ConditionalModes) -> Quadrature:
        return Quadrature(self.block.leading, roots, modes, self.rule.nodes)

    def _integral(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        value = super()._integral(points, modes)
        if self.rule.is_quadrature:
            value = value + self._quadrature(Roots(self.block.incidence, points), modes).value()
        return value

    def _with_gradient(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        """By the adjoint method: the modes move so as to keep the gradient in the effects at zero."""
        rows, roots = self.block.smooth, Roots(self.block.incidence, points)
        correction, of_rule = np.zeros(len(points)), Adjoints.none(points, modes)
        if self.rule.is_quadrature:
            correction, of_rule = self._quadrature(roots, modes).with_adjoints()
        factor, effects = self.block.sparsity.factor(modes.entries), roots.effects(modes.effects)
        of_entries = of_rule.of_entries
        if self.rule == MAXIMUM:
            roots.add_log_det_gradient(of_roots := np.zeros(points.shape))
            of_rule.gradient.of_points[...] -= of_roots
        else:
            of_entries = of_entries - factor.inverse * (self.block.incidence.multiplicity / 2)
        weights = roots.effect_entries(of_entries)

        # The joint's own gradient in the effects is zero but for rounding, whose effect the adjoint then cancels.
        of_modes = rows.pulled_back(points, effects, 0 * effects, weights).of_effects + of_rule.gradient.of_effects
        adjoint = factor.solve(roots.own_gradient(of_modes) + of_rule.of_own - modes.effects)
        found = rows.pulled_back(points, effects, roots.effects(adjoint), weights)
        of_points = found.of_points + of_rule.gradient.of_points
        _, slopes, entries = rows.conditional(points, effects)
        lefts, rights = [found.of_effects + of_rule.gradient.of_effects, slopes], [modes.effects, adjoint]
        roots.add_gradient(of_points, np.array(lefts), np.array(rights), entries, of_entries)
        return np.column_stack([super()._integral(points, modes) + correction, of_points])

    def _errors(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        sparsity, variances = self.block.sparsity, np.empty(modes.effects.shape)
        covariances = Roots(self.block.incidence, points).effect_entries(sparsity.factor(modes.entries).inverse)
        variances[:, sparsity.rows[sparsity.diagonal]] = covariances[:, sparsity.diagonal]
        return np.sqrt(variances)

    def derived_errors(self, point: np.ndarray) -> np.ndarray:
        return self._at_modes(self._errors, point[None])[0]


def marginal_likelihood(rows: RowLikelihood) -> Likelihood:
    """With any group effects integrated out."""
    return GroupMarginal(rows, GroupEffects(rows)) if rows.data.design.groups else rows
