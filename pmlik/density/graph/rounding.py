"""Smooth stand-ins for the kinks and walls of a PyTensor log density."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

_PASSES_FIRST = ("CheckParameterValue", "Sum", "DimShuffle", "SpecifyShape", "Neg", "Identity", "ViewOp", "Alloc")


def _kind(variable: Any) -> str:
    op = variable.owner and variable.owner.op
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


def _is_minus_infinity(variable: Any) -> bool:
    while _kind(variable) in ("DimShuffle", "Cast"):
        variable = variable.owner.inputs[0]
    return isinstance(variable, pt.TensorConstant) and bool(np.all(variable.data == -np.inf))


def _gaps(condition: Any, holds: bool) -> list[Any]:
    """What must be positive for a condition to hold, or to fail."""
    kind, inputs = _kind(condition), condition.owner.inputs if condition.owner else []
    if kind in ("Invert", "DimShuffle"):
        return _gaps(inputs[0], holds == (kind == "DimShuffle"))
    if kind == ("AND" if holds else "OR"):
        return [gap for each in inputs for gap in _gaps(each, holds)]
    if kind in ("GT", "GE", "LT", "LE"):
        return [inputs[0] - inputs[1] if kind.startswith("G") == holds else inputs[1] - inputs[0]]
    return []


class Rounding:
    """Follows the operations in which a log density is linear, down to the kinks and walls in it."""

    def __init__(self, point: Any, width: Any) -> None:
        self._point, self._width = point, width
        self.kinked = self.hidden = False
        self.gaps: list[Any] = []

    def _varies(self, variable: Any) -> bool:
        return self._point in ancestors([variable])

    def _absolute(self, x: Any, slope: Any) -> Any:
        self.kinked = True
        return pt.sqrt(x**2 + (self._width / pt.maximum(slope, 1e-100)) ** 2)

    def inner_kinks(self, term: Any) -> Any:
        """Kinks that the density is not linear in, like a broken stick's, rounded in their own units."""
        rounded = {}
        for node in ancestors([term]):
            kind = _kind(node)
            if kind in ("Abs", "Maximum", "Minimum") and node.ndim and self._varies(node):
                inputs = node.owner.inputs
                x = inputs[0] if kind == "Abs" else inputs[0] - inputs[1]
                gap = pt.sqrt(x**2 + (0.1 * self._width) ** 2 * x.var())
                rounded[node] = (
                    gap if kind == "Abs" else (inputs[0] + inputs[1] + (gap if kind == "Maximum" else -gap)) / 2
                )
        self.hidden |= bool(rounded)
        return graph_replace(term, rounded) if rounded else term

    def barrier(self) -> Any:
        return self._width * sum(pt.switch(pt.isinf(gap), 0, pt.log(gap)).mean() for gap in self.gaps)

    def __call__(self, term: Any, slope: Any = 1.0) -> Any:
        """``slope`` is the log density's typical change for a unit of the term."""
        if not term.owner or not self._varies(term):
            return term
        kind, inputs = _kind(term), term.owner.inputs
        if kind == "Abs":
            return self._absolute(inputs[0], slope)
        if kind in ("Maximum", "Minimum") and len(inputs) == 2:
            gap = self._absolute(inputs[0] - inputs[1], slope / 2)
            return (inputs[0] + inputs[1] + (gap if kind == "Maximum" else -gap)) / 2
        if kind == "Mul" and (sign := self._sign_of_a_factor(term)) is not None:
            # The asymmetric Laplace: one line on each side of zero, of which the lower applies.
            above, below = (graph_replace(term, {sign: pt.full_like(sign, side, dtype=sign.dtype)}) for side in (1, -1))
            return (above + below - self._absolute(above - below, slope / 2)) / 2
        slopes = self._slopes(kind, inputs, slope)
        rounded = [each if own is None else self(each, own) for each, own in zip(inputs, slopes, strict=True)]
        return term if all(new is old for new, old in zip(rounded, inputs, strict=True)) else term.owner.op(*rounded)

    def _sign_of_a_factor(self, product: Any) -> Any:
        factors = [product]
        for factor in factors:
            factors += factor.owner.inputs if _kind(factor) in ("Mul", "Neg") else []
        return next((f for f in factors if _kind(f) == "Sign" and f.owner.inputs[0] in factors), None)

    def _slopes(self, kind: str, inputs: list[Any], slope: Any) -> list[Any]:
        if kind in ("Add", "Sub"):
            return [slope] * len(inputs)
        if kind.endswith("IncSubtensor"):
            return [slope, slope] + [None] * (len(inputs) - 2)
        if kind == "Mul":
            return [slope * pt.abs(pt.mul(1.0, *inputs[:at], *inputs[at + 1 :])).mean() for at in range(len(inputs))]
        if kind == "TrueDiv":
            return [slope / pt.abs(inputs[1]).mean(), None]
        if kind == "Switch":
            if _is_minus_infinity(inputs[1]) or _is_minus_infinity(inputs[2]):
                self.gaps += filter(self._varies, _gaps(inputs[0], _is_minus_infinity(inputs[2])))
            return [None, slope, slope]
        return [slope if kind in _PASSES_FIRST and at == 0 else None for at in range(len(inputs))]
