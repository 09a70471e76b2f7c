"""The numerical function behind each operation's name."""

import math
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pmlik.algebra.series import beta_binomial_series, von_mises_arc

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "gt": ">", "ge": ">=", "eq": "=="}
LOGICAL = frozenset({"gt", "ge", "eq", "and", "or", "not", "isinf", "isnan"})
# `hold` passes a value through as if it were constant; `log_indicator` is 0 where true and -inf elsewhere.
PIECEWISE_CONSTANT = LOGICAL | {"hold", "log_indicator", "sign", "floor", "ceil", "trunc"}


_OVERFLOW, _LOSES_DIGITS = 700, -9  # of exp(x); and of log(1 + exp(x)), which above this keeps twelve


def _softplus(x: Any) -> Any:
    if not np.maximum.reduce(x, axis=None, initial=0) < _OVERFLOW:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    if np.minimum.reduce(x, axis=None, initial=0) > _LOSES_DIGITS:
        return np.log(1 + np.exp(x))  # log takes half the time of log1p
    return np.log1p(np.exp(x))


def _log1mexp(x: Any) -> Any:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_LEAST_FOR_SERIES = 200  # entries; on fewer, the series' many NumPy calls outweigh what it saves
_MOST_NEGATIVE = -1000  # zeta takes a step for each unit below 0, where only impossible parameters lead


def _tri_gamma(x: Any) -> Any:
    """Ten steps of the recurrence and then the asymptotic series: a tenth of the time of SciPy's zeta."""
    if np.size(x) < _LEAST_FOR_SERIES or not np.min(x) > 0:
        return special.zeta(2, np.where(x < _MOST_NEGATIVE, np.nan, x))
    t = 1 / (x + 10)
    series = np.polyval([7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], t * t)
    return sum(1 / (x + k) ** 2 for k in range(10)) + t * (1 + t * (0.5 + t * series))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "hold": lambda x: x,
    "log_indicator": lambda inside: np.where(inside, 0.0, -np.inf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),  # three times the speed of SciPy's expit
    "softplus": _softplus,
    "log1mexp": _log1mexp,
    "log_erfc": lambda x: special.log_ndtr(-math.sqrt(2) * x) + math.log(2),
    "erfc_hazard": lambda x: 2 / math.sqrt(math.pi) / special.erfcx(x),
    "tri_gamma": _tri_gamma,
    "beta_binomial_series": beta_binomial_series,
    "von_mises_arc": von_mises_arc,
}


def function(name: str) -> Callable[..., Any]:
    """Our own function of that name, or else NumPy's or SciPy's."""
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    return getattr(np, name, None) or pkgutil.resolve_name(f"scipy.special:{name}")
