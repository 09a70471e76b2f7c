"""Derivatives of expressions, and the conditions that bound their support."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pmlik.algebra.expression import MINUS_INFINITY, ONE, ZERO, Expr, call, walk
from pmlik.algebra.operations import PIECEWISE_CONSTANT

_RELATIVE_STEP = 1e-4  # of a numerical derivative
_LEAST_SIZE = 1e-3  # added to an argument's size, so that one at 0 still has a step


def _gamma_density(a: Expr, x: Expr) -> Expr:
    return call("exp", (a - 1) * call("log", x) - x - call("gammaln", a))


def _arc_end(log_arc: Expr, angle: Expr, kappa: Expr) -> Expr:
    """The von Mises density at an end of an arc, over the arc's chance."""
    return call("exp", kappa * (call("cos", angle) - 1) - log_arc)


def _beta_density(a: Expr, b: Expr, x: Expr) -> Expr:
    return call("exp", (a - 1) * call("log", x) + (b - 1) * call("log", 1 - x) - call("betaln", a, b))


def _erf_slope(x: Expr) -> Expr:
    return 2 / math.sqrt(math.pi) * call("exp", -(x**2))


def _of_power(out: Expr, a: Expr, b: Expr) -> Sequence[Expr]:
    """A base of 0, such as a control's dose, stays 0 as the parameters move, so it adds no slope."""
    slopes = (b * a ** (b - 1), out * call("log", a))
    if a.positive or (b.op == "constant" and b.value.is_integer()):
        return slopes
    is_zero = call("eq", a, 0)
    is_flat_in_base = call("and", is_zero, call("not", call("eq", b, 1)))
    return call("where", is_flat_in_base, 0, slopes[0]), call("where", is_zero, 0, slopes[1])


# Each rule takes the result and the arguments. None asks for a numerical derivative.
_PARTIALS: dict[str, Callable[..., Sequence[Any]]] = {
    "add": lambda out, a, b: (1, 1),
    "sub": lambda out, a, b: (1, -1),
    "mul": lambda out, a, b: (b, a),
    "div": lambda out, a, b: (1 / b, -(out / b)),
    "neg": lambda out, x: (-1,),
    "square": lambda out, x: (2 * x,),
    "sqrt": lambda out, x: (0.5 / out,),
    "power": _of_power,
    "exp": lambda out, x: (out,),
    "expm1": lambda out, x: (call("exp", x),),
    "log": lambda out, x: (1 / x,),
    "log1p": lambda out, x: (1 / (1 + x),),
    "log1mexp": lambda out, x: (call("exp", x - out) * -1,),
    "softplus": lambda out, x: (call("sigmoid", x),),
    "sigmoid": lambda out, x: (out * (1 - out),),
    "tanh": lambda out, x: (1 - out**2,),
    "absolute": lambda out, x: (call("sign", x),),
    "maximum": lambda out, a, b: (call("ge", a, b), call("gt", b, a)),
    "minimum": lambda out, a, b: (call("ge", b, a), call("gt", a, b)),
    "sin": lambda out, x: (call("cos", x),),
    "cos": lambda out, x: (-call("sin", x),),
    "tan": lambda out, x: (1 + out**2,),
    "sinh": lambda out, x: (call("cosh", x),),
    "cosh": lambda out, x: (call("sinh", x),),
    "arctanh": lambda out, x: (1 / (1 - x**2),),
    "log2": lambda out, x: (1 / (math.log(2) * x),),
    "log10": lambda out, x: (1 / (math.log(10) * x),),
    "gamma": lambda out, x: (out * call("psi", x),),
    "owens_t": lambda out, h, a: (
        -_erf_slope(h / math.sqrt(2)) * call("erf", a * h / math.sqrt(2)) / math.sqrt(32),
        call("exp", -(h**2) * (1 + a**2) / 2) / (2 * math.pi * (1 + a**2)),
    ),
    "arctan": lambda out, x: (1 / (1 + x**2),),
    "arctan2": lambda out, y, x: (x / (x**2 + y**2), -y / (x**2 + y**2)),
    "arcsinh": lambda out, x: (1 / call("sqrt", 1 + x**2),),
    "erf": lambda out, x: (_erf_slope(x),),
    "erfc": lambda out, x: (-_erf_slope(x),),
    "erfcx": lambda out, x: (2 * x * out - 2 / math.sqrt(math.pi),),
    "log_erfc": lambda out, x: (-call("erfc_hazard", x),),
    "erfc_hazard": lambda out, x: (out * (out - 2 * x),),
    "gammaln": lambda out, x: (call("psi", x),),
    "psi": lambda out, x: (call("tri_gamma", x),),
    "betaln": lambda out, a, b: [call("psi", x) - call("psi", a + b) for x in (a, b)],
    "i0e": lambda out, x: (call("i1e", x) - out,),
    "i1e": lambda out, x: (call("i0e", x) - out * (1 + 1 / x),),
    "gammainc": lambda out, a, x: (None, _gamma_density(a, x)),
    "gammaincc": lambda out, a, x: (None, -_gamma_density(a, x)),
    "betainc": lambda out, a, b, x: (None, None, _beta_density(a, b, x)),
    "beta_binomial_series": lambda out, k, n, a, b: (None,) * 4,
    "von_mises_arc": lambda out, start, width, kappa: (
        _arc_end(out, start + width, kappa) - _arc_end(out, start, kappa),
        _arc_end(out, start + width, kappa),
        None,
    ),
}


def _difference(node: Expr, arg: Expr) -> Expr:
    """A central difference in one argument, moved wherever it appears in the call.

    The listed operations need it only for their shapes, which are positive and may be tiny.
    """
    step = call("hold", _RELATIVE_STEP * (call("absolute", arg) + (0 if node.op in _PARTIALS else _LEAST_SIZE)))
    above, below = (call(node.op, *(a + h if a is arg else a for a in node.args)) for h in (step, -step))
    return (above - below) / (2 * step * node.args.count(arg))


def _pull_back(node: Expr, adjoint: Expr) -> list[tuple[Expr, Expr]]:
    if node.op == "where":
        condition, a, b = node.args
        return [(a, call("where", condition, adjoint, 0)), (b, call("where", condition, 0, adjoint))]
    rule = _PARTIALS.get(node.op)
    partials = rule(node, *node.args) if rule else [None] * len(node.args)
    return [
        (arg, adjoint * (_difference(node, arg) if partial is None else partial))
        for arg, partial in zip(node.args, partials, strict=True)
        if arg.varies
    ]


def _accumulate(total: Expr, part: Expr) -> Expr:
    """Add, keeping a mask that both sides share on the outside, where it can guard what follows."""
    if total.op == part.op == "where" and total.args[0] is part.args[0]:
        return call("where", total.args[0], total.args[1] + part.args[1], total.args[2] + part.args[2])
    return total + part


def gradient(output: Expr, inputs: Sequence[Expr]) -> list[Expr]:
    """Reverse-mode derivatives of the output with respect to any nodes under it."""
    adjoints = {output: ONE}
    for node in reversed(walk([output])):
        if node in adjoints and node.varies and node.args and node.op not in PIECEWISE_CONSTANT:
            for arg, part in _pull_back(node, adjoints[node]):
                adjoints[arg] = _accumulate(adjoints.get(arg, ZERO), part)
    return [adjoints.get(node, ZERO) for node in inputs]


def _conjuncts(condition: Expr, holds: bool = True) -> list[Expr]:
    if condition.op == "not":
        return _conjuncts(condition.args[0], not holds)
    if condition.op == ("and" if holds else "or"):
        return [part for arg in condition.args for part in _conjuncts(arg, holds)]
    if not holds and condition.op in ("gt", "ge"):
        return [call("ge" if condition.op == "gt" else "gt", *reversed(condition.args))]
    return [condition if holds else call("not", condition)]


def split_support(logp: Expr) -> tuple[Expr, list[Expr]]:
    """Separate a log density from the conditions outside which it is -inf."""
    if logp.op == "where" and MINUS_INFINITY in logp.args[1:]:
        condition, a, b = logp.args
        inner, conditions = split_support(a if b is MINUS_INFINITY else b)
        return inner, _conjuncts(condition, b is MINUS_INFINITY) + conditions
    if logp.op in ("add", "sub"):
        left, left_conditions = split_support(logp.args[0])
        right, right_conditions = split_support(logp.args[1]) if logp.op == "add" else (logp.args[1], [])
        return call(logp.op, left, right), left_conditions + right_conditions
    return logp, []
