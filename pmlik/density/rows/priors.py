"""The log prior and log Jacobian of a layout."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik.density.prior_terms import PriorTerm
from pmlik.density.rows.data import RowData
from pmlik.density.rows.hyperparameters import hyperparameters_of
from pmlik.density.rows.prior_units import Group, joined, unit_of
from pmlik.density.target import Local
from pmlik.domains import Domain, Simplex
from pmlik.parameters import Layout, Values, Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.labelled import ByLabel, as_stated, changed, with_labels
from pmlik.priors.prior import FLAT, Prior


@dataclass(frozen=True, eq=False)
class RowPriors(CachesStayBehind):
    """A built model's `PriorTerms`. ``shear`` maps coordinates to those where an intercept's prior is centred.

    The ``layout`` ends with any ``hyperparameters``.
    """

    layout: Layout
    stated: Mapping[str, Prior]
    shear: np.ndarray | None = None
    hyperparameters: Collection[str] = ()

    def is_lower(self, prior: Prior) -> bool:
        """Whether the prior of a variable or of a label is a hierarchy's lower level."""
        return any(parent in self.hyperparameters for parent in prior.parents.values())

    @cached_property
    def _domains(self) -> dict[str, Domain]:
        return {variable.name: variable.domain for variable in self.layout.variables}

    def _group(self, domain: Domain, prior: Prior, index: np.ndarray) -> Group:
        form = FLAT.form if prior.is_jeffreys else prior.form
        if domain.joint or (prior.joint and not form.flat):
            constants = tuple((key, tuple(np.ravel(v)), np.shape(v)) for key, v in prior.arguments.items())
            width = (index.shape or (1,))[-1]
            length = width + isinstance(domain, Simplex)
            return Group(unit_of(form, domain, length, constants), index.reshape(-1, width).T, {})
        arguments = {key: np.full(index.shape, value).ravel() for key, value in prior.arguments.items()}
        unit = unit_of(form, domain, None, (), tuple((key, self._domains[name]) for key, name in prior.parents.items()))
        above = [np.full(index.size, self.layout.index[name]) for name in prior.parents.values()]
        return Group(unit, np.array([index.ravel(), *above]), arguments, len(above), self.is_lower(prior))

    def _groups_of(self, variable: Variable) -> list[Group]:
        """One, or one for each label."""
        prior, index = self.stated[variable.name], self.layout.index[variable.name]
        if isinstance(prior, ByLabel) and not variable.domain.joint:
            return [self._group(variable.domain, *pair) for pair in zip(prior.pieces, index.ravel(), strict=True)]
        return [self._group(variable.domain, prior.merged() or prior if isinstance(prior, ByLabel) else prior, index)]

    @cached_property
    def _each(self) -> dict[str, list[Group]]:
        return {variable.name: self._groups_of(variable) for variable in self.layout.variables}

    @cached_property
    def _groups(self) -> list[Group]:
        alike: dict[Any, list[Group]] = {}
        for group in itertools.chain(*self._each.values()):
            parents = group.index[len(group.index) - group.parents :, 0]
            alike.setdefault((group.unit, *parents), []).append(group)
        return [joined(groups) for groups in alike.values()]

    @cached_property
    def terms(self) -> dict[str, PriorTerm]:
        def term(variable: Variable) -> PriorTerm:
            top = [group for group in self._each[variable.name] if not group.is_lower]
            is_kinked = any(group.unit.kinked for group in top or self._each[variable.name])
            prior = self.stated[variable.name]
            lower = [key for key, part in as_stated(variable.name, prior).items() if self.is_lower(part)]
            return PriorTerm(prior, is_kinked, bool(top), variable.domain, lower_parts=lower)

        return {variable.name: term(variable) for variable in self.layout.variables}

    def _flat(self, prior: Prior) -> Prior:
        """Its lower levels stay, as they are part of the model."""
        has_lower_level = any(map(self.is_lower, prior.pieces))
        return changed(prior, lambda each: each if self.is_lower(each) else FLAT) if has_lower_level else FLAT

    def flattened(self, names: Collection[str] | None) -> Self:
        flat = {name: self._flat(self.stated[name]) for name in (self.stated if names is None else names)}
        return replace(self, stated={**self.stated, **flat})

    def on(self, likelihood: Any) -> Self:
        return self

    def sheared(self, points: np.ndarray) -> np.ndarray:
        return points if self.shear is None else points @ self.shear.T

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        points = self.sheared(points)
        parts = (group.total(group.run(points, jacobian, smoothing, 0)[0][0]) for group in self._groups)
        return sum(parts, np.zeros(len(points)))

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        points, found = self.sheared(points), {}

        def values(group: Group) -> np.ndarray:
            value = np.float64(0) if group.is_lower else group.run(points, False, 0, 0)[0][0]
            return np.broadcast_to(value, (len(points), group.index.shape[1]))

        for variable in (v for v in self.layout.variables if self.terms[v.name].top_level):
            value = np.hstack([values(group) for group in self._each[variable.name]])
            is_entrywise = value.shape[1] == len(variable.labels)
            found[variable.name] = value.reshape(-1, *variable.shape) if is_entrywise else value.sum(axis=1)
        return found

    def _derivatives(
        self, point: np.ndarray, jacobian: bool, smoothing: float, order: int
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        point, total = self.sheared(point), 0.0
        gradient, hessian = np.zeros(point.shape), np.zeros((len(point), len(point)) if order > 1 else 0)
        for group in self._groups:
            (value, *rest), pairs = group.run(point, jacobian, smoothing, order)
            total += group.total(value)
            group.add_gradient(gradient, rest)
            for (i, j), entry in zip(pairs, rest[len(group.index) :], strict=True):
                np.add.at(hessian, (group.index[i], group.index[j]), entry)
        return total, gradient if self.shear is None else gradient @ self.shear, hessian

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[Any, np.ndarray]:
        """At one point, or at a batch."""
        return self._derivatives(point, jacobian, smoothing, 1)[:2]

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        value, gradient, hessian = self._derivatives(point, jacobian, smoothing, 2)
        sheared = self.sheared(basis.T).T
        return Local(value, gradient @ basis, -sheared.T @ hessian @ sheared)


def row_priors(data: RowData, priors: Mapping[str, Prior], centres: Mapping[str, np.ndarray]) -> RowPriors:
    """``priors`` are by name and by label. ``centres`` holds the covariate means at which each centred one was set."""
    design, shear = data.design, None
    priors = {variable.name: with_labels(variable, priors) for variable in design.layout.variables}
    for predictor in design.predictors:
        name = predictor.intercept if predictor.has_intercept else str(design.family.baseline)
        if name in priors and priors[name].centred:
            shear = np.eye(design.layout.size) if shear is None else shear
            own = [slot for slot in data.slots.linear if slot.parameter == predictor.parameter]
            for at, slot in zip(design.layout.index[name].flat, own, strict=False):
                shear[at, slot.index] = centres[name] * (1 if predictor.has_intercept else -1)
    return RowPriors(design.layout, priors, shear, hyperparameters_of(design))
