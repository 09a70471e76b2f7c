"""The expected information in one row, as formulas in a kernel's symbols."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pmlik.algebra.calculus import gradient, split_support
from pmlik.algebra.expression import ZERO, Expr, call, constant, symbol
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.density.rows.kernel import Signature
from pmlik.errors import InputError, listing
from pmlik.families import FAMILIES, name_of

type _Known = tuple[Sequence[Any], Sequence[Sequence[Any]]]  # functions of the parameters, and the information in them
type Pairs = dict[tuple[int, int], Expr]

# A standard Gumbel's information between its location and its log scale, and in the latter.
_EXTREME_CROSS = np.euler_gamma - 1
_EXTREME_SCALE = math.pi**2 / 6 + _EXTREME_CROSS**2


def _log(x: Any) -> Expr:
    return call("log", x)


def _location_scale(location: Any, scale: Any, first: float, second: float, cross: float = 0) -> _Known:
    return [location, _log(scale)], [[first / scale**2, cross / scale], [cross / scale, second]]


def _gamma(alpha: Any, beta: Any = None, mu: Any = None) -> _Known:
    log_mean = _log(alpha) - _log(beta) if mu is None else _log(mu)
    return [log_mean, alpha], [[alpha, 0], [0, call("tri_gamma", alpha) - 1 / alpha]]


def _beta(alpha: Any = None, beta: Any = None, mu: Any = None, nu: Any = None) -> _Known:
    shapes = [alpha, beta] if mu is None else [mu * nu, (1 - mu) * nu]
    first, second, both = (call("tri_gamma", x) for x in (*shapes, sum(shapes)))
    return shapes, [[first - both, -both], [-both, second - both]]


_CLOSED_FORMS: dict[str, Callable[..., _Known]] = {
    "normal": lambda mu, sigma: _location_scale(mu, sigma, 1, 2),
    "lognormal": lambda mu, sigma: _location_scale(mu, sigma, 1, 2),
    "cauchy": lambda alpha, beta: _location_scale(alpha, beta, 1 / 2, 1 / 2),
    "laplace": lambda mu, b: _location_scale(mu, b, 1, 1),
    "logistic": lambda mu, s: _location_scale(mu, s, 1 / 3, (math.pi**2 + 3) / 9),
    "gumbel": lambda mu, beta: _location_scale(mu, beta, 1, _EXTREME_SCALE, _EXTREME_CROSS),
    "weibull": lambda alpha, beta: _location_scale(-_log(beta), 1 / alpha, 1, _EXTREME_SCALE, _EXTREME_CROSS),
    "exponential": lambda lam: ([_log(lam)], [[1]]),
    "gamma": _gamma,
    "beta": _beta,
    "wald": lambda mu, lam: ([_log(mu), _log(lam)], [[lam / mu, 0], [0, 1 / 2]]),
    "poisson": lambda mu: ([_log(mu)], [[mu]]),
    "geometric": lambda p: ([_log(p)], [[1 / (1 - p)]]),
}


def _of_outcomes(signature: Signature, count: int) -> list[Expr]:
    arguments = signature.parameters(natural=False)[0]
    logs = (
        translate(lambda y, **given: signature.family.log_density(y, **given), arguments | {"y": k})
        for k in range(count)
    )
    return [split_support(each.item())[0] for each in logs]


def _known(signature: Signature) -> _Known:
    family, name = signature.family, name_of(signature.family)
    if family.support == "binary" or name == "binomial":
        failure, success = _of_outcomes(
            replace(signature, family=FAMILIES["bernoulli"]) if family.trials else signature, 2
        )
        trials = symbol("trials") if family.trials else 1
        return [failure, success], [[0, -trials / 2], [-trials / 2, 0]]  # -(log q)' (log p)' = p'² / (p q)
    if family.values.labelled:
        logs = _of_outcomes(signature, signature.levels)
        return logs, np.diag([call("exp", each) for each in logs]).tolist()
    if name not in _CLOSED_FORMS:
        raise InputError(
            f"Jeffreys' prior needs the expected information, which the {family.name} family has in no closed form. "
            f"These have it: binomial, those with labelled outcomes, {listing(_CLOSED_FORMS, len(_CLOSED_FORMS))}."
        )
    arguments = signature.parameters(natural=False)[0]
    return _CLOSED_FORMS[name](**{key: constant(np.asarray(value).item()) for key, value in arguments.items()})


@lru_cache(maxsize=64)
def information(signature: Signature) -> tuple[list[Expr], Pairs]:
    """The symbols, linear first; and the entries of the upper triangle that are not zero."""
    (functions, matrix), (_, linear, scalars) = _known(signature), signature.parameters(natural=False)
    symbols = [*linear, *scalars]
    slopes = [gradient(function, symbols) for function in functions]
    entries = {
        (a, b): sum(
            (slopes[j][a] * slopes[k][b] * entry for j, row in enumerate(matrix) for k, entry in enumerate(row)), ZERO
        )
        for a, b in itertools.combinations_with_replacement(range(len(symbols)), 2)
    }
    return symbols, {pair: entry for pair, entry in entries.items() if entry is not ZERO}


@lru_cache(maxsize=256)
def derivatives(signature: Signature, order: int) -> tuple[list[tuple[int, ...]], Program]:
    """Up to the order. Each output's key is its pair of symbols, and then those that it is differentiated in."""
    symbols, entries = information(signature)
    latest: dict[tuple[int, ...], Expr] = dict(entries.items())
    found = {} if order else latest
    for _ in range(order):
        latest = {
            (*key, c): d for key, e in latest.items() for c, d in enumerate(gradient(e, symbols)) if d is not ZERO
        }
        found = found | latest
    return list(found), compile_program(list(found.values()))
