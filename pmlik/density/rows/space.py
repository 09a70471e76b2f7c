"""The `Space` of a design's parameters, narrowed to what its priors and its data allow."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.box import Box
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.hyperparameters import hyperparameters_of, started
from pmlik.density.space import Space
from pmlik.domains import Circle
from pmlik.parameters import Values, Variable, labels_of
from pmlik.priors.labelled import ByLabel
from pmlik.priors.prior import Prior


class RowSpace(Space):
    def __init__(self, guess: Guess, priors: Mapping[str, Prior]) -> None:
        self._guess, self._priors, self._design = guess, priors, guess.data.design
        self._layout, self._family = self._design.layout, self._design.family
        self.variables, self.index = self._family.reported(self._layout.variables), self._layout.index
        self.box = Box(self._layout, self._bounds())
        bounded = self.box.index
        start, self.basis = started(guess, priors)
        self.unitless = self._layout.unitless.copy()
        self.unitless[bounded] = True
        self.basis[bounded] = self.basis[:, bounded] = 0
        self.basis[bounded, bounded] = guess.data.rows.n**-0.5
        self.start = self.inside(start)
        self._is_exchangeable = self._family.is_exchangeable(self._design.fixed)

    def _bounds(self) -> dict[str, tuple[Any, Any]]:
        bounds = {name: prior.support for name, prior in self._priors.items() if prior.may_narrow}
        if self._family.bounds:
            for name, (low, high) in self._family.bounds(*self._guess.data.support_edges).items():
                own = bounds.get(name, (low, high))
                bounds[name] = (np.maximum(low, own[0]), np.minimum(high, own[1]))
        return bounds

    def inside(self, inner: np.ndarray) -> np.ndarray:
        """The point at these inner coordinates. One that is out of bounds goes an sd inside, or to the middle."""
        point = self.box.outward(inner)
        for at, interval in self.box.intervals.items():
            if not np.isfinite(point[at]):
                bounded_side = int(np.isfinite(interval.low)) - int(np.isfinite(interval.high))
                point[at] = bounded_side * np.log(np.linalg.norm(self._guess.basis[at]))
        return point

    @property
    def identity(self) -> str:
        links = [predictor.link_name for predictor in self._design.predictors]
        fixed = [f"{name}={value}" for name, value in self._design.fixed.items()]
        hyperparameters = hyperparameters_of(self._design)
        own = labels_of(variable for variable in self.variables if variable.name not in hyperparameters)
        return " ".join([self._family.name, *links, *own, *fixed])

    def natural(self, points: np.ndarray) -> Values:
        return self.box.snap(self._layout.constrain(self.box.inward(points)), points)

    def unconstrain(self, natural: Values) -> np.ndarray:
        return self.box.outward(self._layout.unconstrain(natural))

    def reported(self, points: np.ndarray) -> Values:
        return self._family.report(self.natural(points))

    def unreport(self, reported: Values) -> Values:
        return self._family.unreport(reported)

    @cached_property
    def _angles(self) -> list[np.ndarray]:
        angles = [self.index[v.name] for v in self._layout.variables if isinstance(v.domain, Circle)]
        return [index for index in angles if not np.isin(index, self.box.index).any()]

    def unwound(self, points: np.ndarray) -> np.ndarray:
        for index in self._angles:
            points = points.copy()
            points[:, index] -= 2 * np.pi * np.round((points[:, index] - self.start[index]) / (2 * np.pi))
        return points

    @property
    def _parts(self) -> Sequence[Variable]:
        """What an exchangeable family would permute."""
        return self._design.family_variables

    def canonical(self, points: np.ndarray) -> np.ndarray:
        points = self.unwound(points)
        if not self._is_exchangeable:
            return points
        natural = self.natural(points)
        order = self._family.ordering(natural, self._design.fixed)
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1))
        if len(moved):
            points = points.copy()
            ordered = {variable.name: natural[variable.name][moved[:, None], order[moved]] for variable in self._parts}
            points[moved] = self.unconstrain({name: value[moved] for name, value in natural.items()} | ordered)
        return points

    @cached_property
    def _priors_break_symmetry(self) -> bool:
        """Whether a prior differs along the axis that an exchangeable family would permute."""
        for variable in self._parts if self._is_exchangeable else ():
            prior = self._priors[variable.name]
            if isinstance(prior, ByLabel):
                return True
            is_of_each_part = prior.joint and len(variable.shape) > 1
            for argument in () if is_of_each_part else prior.arguments.values():
                if np.ndim(argument) >= len(variable.shape) and (argument != argument[0]).any():
                    return True
        return False

    def log_indicator(self, points: np.ndarray) -> Any:
        """Priors that differ between exchangeable parts apply to the parts in order."""
        if not self._priors_break_symmetry:
            return 0.0
        is_in_order = (self.canonical(np.atleast_2d(points)) == points).all(axis=1)
        return np.where(is_in_order, 0.0, -np.inf).reshape(points.shape[:-1])[()]
