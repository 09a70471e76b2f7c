"""The log-likelihood of one row and its derivatives, derived from a family's PyMC graph.

A kernel knows nothing of the data, the formula or the priors, so each is built once per process.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmlik.algebra import calculus
from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import ZERO, Expr, call, constant, symbol, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.terms import expand, recombine
from pmlik.algebra.translate import translate
from pmlik.density.kinks import round_kinks
from pmlik.density.rows.sums import Sums
from pmlik.design.design import Design
from pmlik.design.multipliers import key_of
from pmlik.design.rows import Pattern
from pmlik.families.censoring import log_row
from pmlik.families.family import Family
from pmlik.families.links import Link

SMOOTHING, BARRIER = symbol("smoothing"), symbol("barrier")
_MOST_ENTRYWISE = 12  # scalars; with more, Hessian-vector products are cheaper than a formula for every entry


class RowFormula(NamedTuple):
    """A row's log-likelihood, the same with its kinks rounded, and the symbols of the parameters."""

    exact: Expr
    rounded: Expr
    linear: tuple[Expr, ...]
    scalars: tuple[Expr, ...]


@dataclass(frozen=True)
class Signature:
    """All that a kernel depends on. Parameter ``p`` has the symbols ``p:0``, ``p:1``, ..."""

    family: Family
    levels: int
    links: tuple[tuple[str, Link, int], ...]
    fixed: tuple[tuple[str, tuple[float, ...]], ...]
    multiplied: tuple[str, ...] = ()

    @classmethod
    def of(cls, design: Design) -> Signature:
        links = tuple((p.parameter, p.link, len(p.outcomes)) for p in design.predictors)
        fixed = tuple((name, tuple(v.flat)) for name, v in design.fixed.items() if name in design.family.domains)
        return cls(design.family, len(design.levels), links, fixed, design.multiplied)

    def parameters(self, natural: bool) -> tuple[dict[str, Any], list[Expr], list[Expr]]:
        """The family's arguments, and the linear and scalar symbols in them.

        Scalar symbols are unconstrained coordinates, or the values themselves if ``natural``.
        """
        arguments: dict[str, Any] = {"n": symbol("trials")} if self.family.trials else {}
        linear: list[Expr] = []
        scalars: list[Expr] = []
        for name, link, outcomes in self.links:
            predictor = symbols(name, (outcomes,) if outcomes else ())
            arguments[name] = translate(lambda eta, link=link: link.inverse(eta), {"eta": predictor})
            linear += list(predictor.flat)
        for variable in self.family.variables(range(self.levels)):
            name, domain = variable.name, variable.domain
            if name in dict(self.fixed):
                arguments[name] = np.reshape(dict(self.fixed)[name], variable.shape)
            elif name not in arguments:
                own = symbols(name, variable.shape if natural else domain.free_shape(variable.shape))
                arguments[name] = own if natural else domain.constrain(own)
                scalars += list(own.flat)
        for name in self.multiplied:
            arguments[name] = symbol(key_of(name), positive=True) * np.asarray(arguments[name]).item()
        return arguments, linear, scalars

    def response(self) -> Any:
        if self.family.multivariate:
            return np.array([symbol(f"y{i}") for i in range(self.levels)], dtype=object)
        return self._datum("y")

    def _datum(self, name: str) -> Expr:
        return symbol(name, positive=self.family.support in ("positive", "unit"))

    def log_row(self, pattern: Pattern, natural: bool) -> RowFormula:
        arguments, linear, scalars = self.parameters(natural)
        varying = [name for name, value in arguments.items() if any(constant(e).varies for e in np.ravel(value))]

        def build(**given: Any) -> Any:
            ends, width = {name: given.pop(f"limit {name}") for name in pattern}, given.pop("the width")
            exact = log_row(self.family, given.pop("the value"), ends, given)
            for name, link, _ in self.links:
                for condition in link.conditions(given[name], self.family.domains[name]):
                    exact = pt.switch(condition, exact, -np.inf)
            return pt.stack([exact, round_kinks(exact, [given[name] for name in varying], width)])

        data = {"the value": self.response(), "the width": SMOOTHING}
        data |= {f"limit {name}": self._datum(name) for name in pattern}
        exact, rounded = translate(build, arguments | data, interior=not natural).flat
        return RowFormula(exact, rounded, tuple(linear), tuple(scalars))


def _names(nodes: Sequence[Expr]) -> list[str]:
    return [node.value[0] for node in nodes]


class Kernel:
    """Compiled sums of a row's log-likelihood. Symbols are listed linear first, then scalar."""

    def __init__(self, formula: RowFormula, smooth: bool) -> None:
        self._source = (formula, smooth)
        self.linear, self.scalars = _names(formula.linear), _names(formula.scalars)
        self._symbols = [*formula.linear, *formula.scalars]
        self._constant = frozenset([*self.scalars, "smoothing", "barrier"])
        inner, conditions = calculus.split_support(formula.rounded if smooth else formula.exact)
        # Conditions on the data alone were checked when it was read.
        conditions = [condition for condition in conditions if condition.varies]
        margins = [c.args[0] - c.args[1] for c in conditions if c.op in ("gt", "ge") and c.inputs - self._constant]
        self.kinked, self.has_moving_support = formula.rounded is not formula.exact, bool(margins)
        if smooth:
            inner += BARRIER * sum((call("log", margin) for margin in margins), ZERO)
        indicator = sum(call("log_indicator", condition) for condition in conditions)
        terms, self._value = expand([inner, inner + indicator], self._constant)
        self._smooth = recombine(terms)
        self._first = gradient(self._smooth, self._symbols)

    def __reduce__(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        return _kernel, self._source

    def _sums(self, totals: Sequence[Expr], per_row: Sequence[Expr]) -> Sums:
        terms = [self._value, *expand(totals, self._constant)]
        return Sums(terms, per_row, self._constant, frozenset(self.linear))

    @cached_property
    def value(self) -> Sums:
        return self._sums([], [])

    @cached_property
    def first(self) -> Sums:
        """Totals: the value and the scalar derivatives. Per row: the linear derivatives."""
        return self._sums(self._first[len(self.linear) :], self._first[: len(self.linear)])

    @cached_property
    def slopes(self) -> Sums:
        """`first` without the value, which is often the slower."""
        count = len(self.linear)
        totals = expand(self._first[count:], self._constant)
        return Sums(totals, self._first[:count], self._constant, frozenset(self.linear))

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Expr]:
        """The second derivatives that are not zero, in the upper triangle."""
        rows = [gradient(first, self._symbols[i:]) for i, first in enumerate(self._first)]
        return {(i, j): h for i, row in enumerate(rows) for j, h in enumerate(row, i) if h is not ZERO}

    @cached_property
    def second(self) -> Sums:
        """`first`, followed by `pairs`: as totals if both are scalar, and otherwise per row."""
        count = len(self.linear)
        totals = [h for (i, _), h in self.pairs.items() if i >= count]
        per_row = [h for (i, _), h in self.pairs.items() if i < count]
        return self._sums(self._first[count:] + totals, self._first[:count] + per_row)

    @cached_property
    def third(self) -> tuple[list[tuple[int, int, int]], Program]:
        """Per row, each of `pairs` differentiated in each symbol, with those three places."""
        rows = {pair: gradient(second, self._symbols) for pair, second in self.pairs.items()}
        found = {(*pair, at): each for pair, row in rows.items() for at, each in enumerate(row) if each is not ZERO}
        return list(found), compile_program(list(found.values()))

    @cached_property
    def linear_pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for i, j in self.pairs if j < len(self.linear)]

    @property
    def _conditional(self) -> list[Expr]:
        return self._first[: len(self.linear)] + [self.pairs[pair] for pair in self.linear_pairs]

    @cached_property
    def conditional(self) -> Sums:
        """The value, and per row the first and second derivatives in the linear predictors alone."""
        return self._sums([], self._conditional)

    @cached_property
    def of_conditional(self) -> Program:
        """Per row, the gradient of a sum of `conditional`'s outputs, weighted by ``weight:0``, ``weight:1``, ..."""
        outputs = [self._smooth, *self._conditional]
        weights = symbols("weight", (len(outputs),), varies=False)
        return compile_program(gradient(sum(weights * outputs, ZERO), self._symbols))

    @cached_property
    def with_first(self) -> Program:
        """Per row, the value and its gradient."""
        return compile_program([recombine(self._value), *self._first])

    @cached_property
    def alone(self) -> Program:
        """Per row, the value."""
        return compile_program([recombine(self._value)])

    @property
    def wide(self) -> bool:
        """Whether its curvature comes from `products`."""
        return not self.linear and len(self.scalars) > _MOST_ENTRYWISE

    @cached_property
    def products(self) -> Program:
        """Per row, the Hessian times the vector whose entries are ``along:0``, ``along:1``, ..."""
        along = symbols("along", (len(self._first),), varies=False)
        return compile_program(gradient(sum(along * self._first, ZERO), self._symbols))

    @cached_property
    def rows(self) -> Program:
        return compile_program([self._source[0].exact])


@lru_cache(maxsize=256)
def _kernel(*source: Any) -> Kernel:
    """Also what a worker unpickles, so that it compiles each kernel once."""
    return Kernel(*source)


@lru_cache(maxsize=256)
def kernel(signature: Signature, pattern: Pattern, smooth: bool = False) -> Kernel:
    return _kernel(signature.log_row(pattern, natural=False), smooth)


@lru_cache(maxsize=256)
def guarded(signature: Signature, pattern: Pattern) -> Program:
    """Each row's log-likelihood at natural values, on or beyond the edges of their domains."""
    return compile_program([signature.log_row(pattern, natural=True).exact])


@lru_cache(maxsize=256)
def of_parameters(
    signature: Signature, build: Callable[..., Any], with_response: bool = False, natural: bool = True
) -> Callable[..., Any]:
    """``build`` of the family's parameters, as a NumPy function of the symbols with its own axes last."""
    arguments = signature.parameters(natural)[0] | ({"y": signature.response()} if with_response else {})
    result = translate(build, arguments, interior=False)
    program = compile_program(list(result.flat))

    def evaluate(values: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
        with np.errstate(all="ignore"):
            entries = [np.broadcast_to(entry, shape) for entry in program(values)]
        return np.stack(entries, axis=-1).reshape(*shape, *result.shape) if result.shape else entries[0]

    return evaluate
