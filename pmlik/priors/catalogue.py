"""PyMC's continuous distributions, by name."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm

from pmlik.errors import InputError
from pmlik.priors.prior import Prior

_BUILT_FROM_OTHERS = ("ChiSquared", "LogitNormal")  # so they have no logp of their own
_TOLERANCE = 1e-5  # how far from 1 a mixture's weights may sum


@cache
def distributions() -> dict[str, Any]:
    classes = {name: getattr(pm, name) for name in pm.distributions.__all__}
    return {
        name: cls
        for name, cls in classes.items()
        if name in _BUILT_FROM_OTHERS
        or (isinstance(cls, type) and issubclass(cls, pm.Continuous) and hasattr(cls, "logp"))
    }


def keywords(name: str) -> list[str]:
    """In PyMC's order."""
    parameters = inspect.signature(getattr(pm, name).dist).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def described(name: str, arguments: Mapping[str, Any]) -> Prior:
    numbers = {key: np.array(value, dtype=float)[()] for key, value in arguments.items() if value is not None}
    if name == "LKJCorr":
        numbers.pop("n", None)  # the model knows the matrix's size
    open_ends = ("lower", "upper") if name == "TruncatedNormal" else ()
    return Prior(name, {k: v for k, v in numbers.items() if k not in open_ends or np.isfinite(v).any()})


def mixture(weights: Any, parts: Sequence[Prior]) -> Prior | None:
    """None unless each part is a plain density of one number."""
    are_plain = all(part.opaque is None and not (part.flat or part.joint or part.parts) for part in parts)
    if not are_plain or any(np.ndim(value) for part in parts for value in part.arguments.values()):
        return None
    has_one_each = np.shape(weights) == (len(parts),) and len(parts) >= 2
    if not has_one_each or np.min(weights) < 0 or abs(np.sum(weights) - 1) > _TOLERANCE:
        raise InputError(
            f"A Mixture needs two or more parts, and for each a weight. They add up to 1, unlike {weights}."
        )
    return Prior.mixture(weights, parts)


def truncated(prior: Prior, lower: Any, upper: Any) -> Prior:
    ends = [side * np.inf if end is None else end for side, end in ((-1, lower), (1, upper))]
    if np.ndim(ends[0]) or np.ndim(ends[1]) or not ends[0] < ends[1]:
        raise InputError(f"Truncated takes one number for each limit, the lower first, not {lower} and {upper}.")
    if prior.flat or prior.joint or prior.arguments.keys() & {"lower", "upper"}:
        raise InputError(f"{prior.name} cannot be truncated. Use one with limits of its own, such as Uniform.")
    return prior.truncated(*map(float, ends))
