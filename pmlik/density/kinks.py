"""Smooth stand-ins for the kinks of a PyTensor log density, and the edges of its support.

A family's row, a prior and a wrapped model are all rounded here. A kink |x| becomes sqrt(x² + (width / slope)²),
where the slope is the log density's change for a unit of |x|, so that ``width`` has no units.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort

# A kink has no curvature. Rounded this far, it has about that of the density at large, which can guide a sampler.
GUIDING_WIDTH = 1.0

_KINKS = ("Abs", "Maximum", "Minimum")
_LINEAR_IN_FIRST = ("CheckParameterValue", "Sum", "DimShuffle", "SpecifyShape", "Neg", "Identity", "ViewOp", "Alloc")
_LINEAR_IN_ALL = ("Add", "Sub", "Mul")
# A mixture's log density is not linear in its components', but moves by no more than they do.
_MIXING = ("LogSumExp", "MakeVector", "Join")
_LEAST_SLOPE = 1e-100  # keeps a kink that has no effect from being rounded infinitely wide
_INNER_WIDTH = 0.1  # of the spread of an inner kink's argument, at a width of 1


def _kind(variable: Any) -> str:
    op = variable.owner and variable.owner.op
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


def _dependents(term: Any, parameters: Iterable[Any]) -> dict[Any, None]:
    """The variables under the term that depend on the parameters, each after its inputs."""
    found = dict.fromkeys(parameters)
    for node in toposort([term]):
        if any(each in found for each in node.inputs):
            found |= dict.fromkeys(node.outputs)
    return found


def _linear_inputs(term: Any) -> Sequence[int]:
    """The positions of the inputs in which a term is linear."""
    kind = _kind(term)
    if kind in _LINEAR_IN_ALL:
        return range(len(term.owner.inputs))
    if kind.endswith("IncSubtensor"):
        return (0, 1)
    if kind == "Switch":
        return (1, 2)
    return (0,) if kind in (*_LINEAR_IN_FIRST, "TrueDiv") else ()


def _argument(kink: Any) -> Any:
    """What is zero at the kink."""
    inputs = kink.owner.inputs
    return inputs[0] if _kind(kink) == "Abs" else inputs[0] - inputs[1]


def _rounded(kink: Any, squared_radius: Any) -> Any:
    """The greater and the lesser of a and b are (a + b ± |a - b|) / 2."""
    distance = pt.sqrt(_argument(kink) ** 2 + squared_radius)
    if _kind(kink) == "Abs":
        return distance
    return (pt.add(*kink.owner.inputs) + (distance if _kind(kink) == "Maximum" else -distance)) / 2


def _sign_of_a_factor(product: Any) -> Any:
    factors = [product]
    for factor in factors:
        factors += factor.owner.inputs if _kind(factor) in ("Mul", "Neg") else []
    return next((f for f in factors if _kind(f) == "Sign" and f.owner.inputs[0] in factors), None)


def _as_minimum(product: Any) -> Any:
    """PyMC writes the asymmetric Laplace with x·sign(x): a line on each side of zero, of which the lower applies."""
    sign = _sign_of_a_factor(product)
    if sign is None:
        return product
    return pt.minimum(*(graph_replace(product, {sign: pt.full_like(sign, side, dtype=sign.dtype)}) for side in (1, -1)))


def _slope_in(term: Any, at: int) -> Any:
    """A linear term's typical change for a unit of one input."""
    inputs = term.owner.inputs
    if _kind(term) == "Mul":
        return pt.abs(pt.mul(1.0, *inputs[:at], *inputs[at + 1 :])).mean()
    return 1 / pt.abs(inputs[1]).mean() if _kind(term) == "TrueDiv" else 1.0


def round_kinks(log_density: Any, parameters: Iterable[Any], width: Any) -> Any:
    """Round the kinks in which a log density is linear. It comes back itself if it has none."""
    varying = _dependents(log_density, parameters)
    kinked = _dependents(log_density, [each for each in varying if _kind(each) in (*_KINKS, "Sign")])

    def visit(term: Any, slope: Any) -> Any:
        if term not in kinked:
            return term
        term = _as_minimum(term) if _kind(term) == "Mul" else term
        inputs = list(term.owner.inputs)
        if _kind(term) in _KINKS and len(inputs) <= 2:
            return _rounded(term, (len(inputs) * width / (slope + _LEAST_SLOPE)) ** 2)
        for at in range(len(inputs)) if _kind(term) in _MIXING else _linear_inputs(term):
            inputs[at] = visit(inputs[at], slope * _slope_in(term, at))
        return term if inputs == term.owner.inputs else term.owner.op(*inputs)

    return visit(log_density, 1.0)


def round_inner_kinks(log_density: Any, parameters: Iterable[Any], width: Any) -> Any:
    """Round the kinks in which it is not linear, such as a broken stick's, in their own units."""
    kinks = [each for each in _dependents(log_density, parameters) if _kind(each) in _KINKS and each.ndim]
    rounded = {kink: _rounded(kink, (_INNER_WIDTH * width) ** 2 * _argument(kink).var()) for kink in kinks}
    return graph_replace(log_density, rounded) if rounded else log_density


def _is_minus_infinity(variable: Any) -> bool:
    while _kind(variable) in ("DimShuffle", "Cast"):
        variable = variable.owner.inputs[0]
    return isinstance(variable, pt.TensorConstant) and bool(np.all(variable.data == -np.inf))


def _margins(condition: Any, holds: bool, varying: dict[Any, None]) -> list[Any]:
    """What must be positive for a condition to hold, or to fail."""
    if condition not in varying:
        return []
    kind, inputs = _kind(condition), condition.owner.inputs
    if kind in ("Invert", "DimShuffle"):
        return _margins(inputs[0], holds == (kind == "DimShuffle"), varying)
    if kind == ("AND" if holds else "OR"):
        return [margin for each in inputs for margin in _margins(each, holds, varying)]
    if kind in ("GT", "GE", "LT", "LE"):
        return [inputs[0] - inputs[1] if kind.startswith("G") == holds else inputs[1] - inputs[0]]
    return []


def support_margins(log_density: Any, parameters: Iterable[Any]) -> list[Any]:
    """The functions of the parameters that must be positive for the log density not to be -inf."""
    varying, margins, terms = _dependents(log_density, parameters), [], [log_density]
    for term in terms:
        if term not in varying or not term.owner:
            continue
        inputs = term.owner.inputs
        if _kind(term) == "Switch" and any(map(_is_minus_infinity, inputs[1:])):
            margins += _margins(inputs[0], _is_minus_infinity(inputs[2]), varying)
        terms += [inputs[at] for at in _linear_inputs(term)]
    return margins
