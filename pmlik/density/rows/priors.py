"""The log prior and log Jacobian of a layout, with priors of one form evaluated together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.algebra import calculus
from pmlik.algebra.expression import ZERO, Expr, call, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.density.kinks import round_kinks
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.rows.data import RowData
from pmlik.density.rows.kernel import SMOOTHING
from pmlik.density.target import Local
from pmlik.domains import Correlations, Domain
from pmlik.parameters import Layout, Values, Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT, Form, Prior


def _exact_and_rounded(dist: Any, value: Any, width: Any) -> Any:
    logp = pm.logp(dist, value).sum()
    return pt.stack([logp, round_kinks(logp, [value], width)])


class _Unit:
    """The compiled prior of one scalar, or of one vector whose entries are tied together."""

    def __init__(self, form: Form, domain: Domain, length: int | None, constants: tuple[Any, ...]) -> None:
        free = symbols("x", domain.free_shape((length,)) if length else ())
        self._symbols = list(free.flat)
        self.jacobian = np.sum(domain.log_jacobian(free)) + ZERO
        arguments = {key: np.reshape(values, shape) for key, values, shape in constants}
        if form.flat:
            exact = rounded = ZERO
        elif isinstance(domain, Correlations):
            exact = rounded = np.sum(domain.lkj(free, float(arguments["eta"])))
        else:
            inputs = arguments | {"value": domain.constrain(free), "width": SMOOTHING}
            exact, rounded = form.express(_exact_and_rounded, inputs)
        self.kinked = rounded is not exact
        (self._exact, conditions), self._rounded = calculus.split_support(exact), calculus.split_support(rounded)[0]
        # A scalar's coordinate is kept inside its prior's support; a vector's is not.
        self._indicator = sum((call("log_indicator", each) for each in conditions if length and each.varies), ZERO)

    @lru_cache(maxsize=None)  # noqa: B019, UP033 (units live as long as the process)
    def program(self, jacobian: bool, smooth: bool, order: int) -> tuple[Program, list[tuple[int, int]]]:
        """The value, the gradient and the listed second derivatives, up to the order asked for."""
        total: Expr = (self._rounded if smooth else self._exact) + (self.jacobian if jacobian else ZERO)
        first = calculus.gradient(total, self._symbols) if order else []
        rows = [calculus.gradient(entry, self._symbols) for entry in first] if order > 1 else []
        second = {(i, j): h for i, row in enumerate(rows) for j, h in enumerate(row) if h is not ZERO}
        return compile_program([total + self._indicator, *first, *second.values()]), list(second)


_unit = lru_cache(maxsize=512)(_Unit)


@dataclass(frozen=True)
class _Group:
    unit: _Unit
    index: np.ndarray  # (coordinates of a unit, units)
    arguments: Mapping[str, np.ndarray]

    def run(self, points: np.ndarray, jacobian: bool, smoothing: float, order: int) -> tuple[list[Any], Any]:
        program, pairs = self.unit.program(jacobian, smoothing > 0, order)
        inputs = {f"x:{i}": points[..., index] for i, index in enumerate(self.index)}
        return program({**self.arguments, **inputs, "smoothing": smoothing}), pairs

    def total(self, value: Any) -> Any:
        return value.sum(axis=-1) if value.ndim else value * self.index.shape[1]


def _group(variable: Variable, prior: Prior, index: np.ndarray) -> _Group:
    if variable.domain.joint or prior.joint:
        constants = tuple((key, tuple(np.ravel(v)), np.shape(v)) for key, v in prior.arguments.items())
        unit = _unit(prior.form, variable.domain, (variable.shape or (1,))[-1], constants)
        return _Group(unit, index.reshape(-1, (index.shape or (1,))[-1]).T, {})
    arguments = {key: np.full(variable.shape, value).ravel() for key, value in prior.arguments.items()}
    return _Group(_unit(prior.form, variable.domain, None, ()), index.reshape(1, -1), arguments)


def _join(groups: Sequence[_Group]) -> _Group:
    arguments = {key: np.concatenate([group.arguments[key] for group in groups]) for key in groups[0].arguments}
    return _Group(groups[0].unit, np.concatenate([group.index for group in groups], axis=1), arguments)


@dataclass(frozen=True, eq=False)
class RowPriors(CachesStayBehind):
    """A built model's `PriorTerms`. ``shear`` maps coordinates to those where an intercept's prior is centred."""

    layout: Layout
    stated: Mapping[str, Prior]
    shear: np.ndarray | None = None

    @cached_property
    def _each(self) -> dict[str, _Group]:
        return {v.name: _group(v, self.stated[v.name], self.layout.index[v.name]) for v in self.layout.variables}

    @cached_property
    def _groups(self) -> list[_Group]:
        by_unit: dict[_Unit, list[_Group]] = {}
        for group in self._each.values():
            by_unit.setdefault(group.unit, []).append(group)
        return [_join(groups) for groups in by_unit.values()]

    @cached_property
    def terms(self) -> dict[str, PriorTerm]:
        return {
            v.name: PriorTerm(self.stated[v.name], self._each[v.name].unit.kinked, domain=v.domain)
            for v in self.layout.variables
        }

    def flattened(self, names: Collection[str] | None) -> Self:
        return replace(self, stated={**self.stated, **dict.fromkeys(self.stated if names is None else names, FLAT)})

    def sheared(self, points: np.ndarray) -> np.ndarray:
        return points if self.shear is None else points @ self.shear.T

    def value(self, points: np.ndarray, jacobian: bool, smoothing: float) -> np.ndarray:
        points = self.sheared(points)
        parts = (group.total(group.run(points, jacobian, smoothing, 0)[0][0]) for group in self._groups)
        return sum(parts, np.zeros(len(points)))

    def each(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        points, found = self.sheared(points), {}
        for variable in self.layout.variables:
            group = self._each[variable.name]
            value = np.broadcast_to(group.run(points, False, 0, 0)[0][0], (len(points), group.index.shape[1]))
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
            for index, entry in zip(group.index, rest, strict=False):
                gradient[..., index] = entry
            for (i, j), entry in zip(pairs, rest[len(group.index) :], strict=True):
                hessian[group.index[i], group.index[j]] = entry
        return total, gradient if self.shear is None else gradient @ self.shear, hessian

    def gradient(self, point: np.ndarray, jacobian: bool, smoothing: float) -> tuple[Any, np.ndarray]:
        """At one point, or at a batch."""
        return self._derivatives(point, jacobian, smoothing, 1)[:2]

    def curvature(self, point: np.ndarray, basis: np.ndarray, jacobian: bool, smoothing: float) -> Local:
        value, gradient, hessian = self._derivatives(point, jacobian, smoothing, 2)
        sheared = self.sheared(basis.T).T
        return Local(value, gradient @ basis, -sheared.T @ hessian @ sheared)


def row_priors(data: RowData, priors: Mapping[str, Prior], centres: Mapping[str, np.ndarray]) -> RowPriors:
    """``centres`` holds the covariate means at which each centred prior was set."""
    design, shear = data.design, None
    for predictor in design.predictors:
        name = predictor.intercept if predictor.has_intercept else str(design.family.baseline)
        if name in priors and priors[name].centred:
            shear = np.eye(design.layout.size) if shear is None else shear
            own = [slot for slot in data.slots.linear if slot.parameter == predictor.parameter]
            for at, slot in zip(design.layout.index[name].flat, own, strict=False):
                shear[at, slot.index] = centres[name] * (1 if predictor.has_intercept else -1)
    return RowPriors(design.layout, priors, shear)
