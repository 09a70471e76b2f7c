"""The compiled log density of priors of one form, which are evaluated together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.algebra import calculus
from pmlik.algebra.expression import ZERO, Expr, call, named, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.density.kinks import round_kinks
from pmlik.density.rows.kernel import SMOOTHING
from pmlik.domains import Correlations, Domain
from pmlik.priors.form import Form


def _exact_and_rounded(dist: Any, value: Any, width: Any) -> Any:
    logp = pm.logp(dist, value).sum()
    return pt.stack([logp, round_kinks(logp, [value], width)])


class Unit:
    """The compiled prior of one scalar, or of one vector whose entries are tied together.

    Its symbols are its own coordinates, and then one for each of its ``parents``: an argument, with its domain.
    """

    def __init__(
        self,
        form: Form,
        domain: Domain,
        length: int | None,
        constants: tuple[Any, ...],
        parents: tuple[tuple[str, Domain], ...] = (),
    ) -> None:
        free = symbols("x", domain.free_shape((length,)) if length else ())
        above = symbols("x", (free.size + len(parents),))[free.size :]
        self._symbols = [*free.flat, *above]
        self.jacobian = np.sum(domain.log_jacobian(free)) + ZERO
        arguments = {key: np.reshape(values, shape) for key, values, shape in constants}
        arguments |= {key: theirs.constrain(symbol) for (key, theirs), symbol in zip(parents, above, strict=True)}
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


unit_of = lru_cache(maxsize=512)(Unit)


@dataclass(frozen=True)
class Group:
    """Units of one kind. A lower level's are only ever integrated, so they always have their Jacobian."""

    unit: Unit
    index: np.ndarray  # (symbols of a unit, units)
    arguments: Mapping[str, np.ndarray]
    parents: int = 0
    is_lower: bool = False

    def run(self, points: np.ndarray, jacobian: bool, smoothing: float, order: int) -> tuple[list[Any], Any]:
        program, pairs = self.unit.program(jacobian or self.is_lower, smoothing > 0, order)
        inputs = named("x", [points[..., index] for index in self.index])
        return program({**self.arguments, **inputs, "smoothing": smoothing}), pairs

    def total(self, value: Any) -> Any:
        return value.sum(axis=-1) if value.ndim else value * self.index.shape[1]

    def add_gradient(self, gradient: np.ndarray, entries: Sequence[Any]) -> None:
        """Its units share their parents."""
        own = len(self.index) - self.parents
        for at, (index, entry) in enumerate(zip(self.index, entries, strict=False)):
            if at < own:
                gradient[..., index] += entry
            else:
                gradient[..., index[0]] += self.total(entry)


def joined(groups: Sequence[Group]) -> Group:
    arguments = {key: np.concatenate([group.arguments[key] for group in groups]) for key in groups[0].arguments}
    return replace(groups[0], index=np.concatenate([group.index for group in groups], axis=1), arguments=arguments)
