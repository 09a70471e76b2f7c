"""Drawing responses from a family, for arrays of parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.errors import FitError
from pmlik.families.family import Family
from pmlik.families.inversion import draw_by_inversion

_ROUNDS, _DRAWS_AT_ONCE = 4, 2_000_000  # of rejection; more would cost more than inverting the tails


def _draw(family: Family, parameters: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    return family.responses(dict(parameters), lambda base, own: _draw_directly(base, own, rng), rng)


def _draw_directly(family: Family, parameters: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if family.draw:
        return family.draw(rng, **parameters)
    arrays = {name: np.array(value, dtype=np.int64 if name == "n" else float) for name, value in parameters.items()}
    inputs = {name: pt.tensor(name, shape=value.shape, dtype=value.dtype) for name, value in arrays.items()}
    dist = family.distribution(**inputs)
    settings = {"random_seed": int(rng.integers(2**62)), "mode": "FAST_COMPILE", "on_unused_input": "ignore"}
    draw = pm.compile(list(inputs.values()), dist, **settings)
    try:
        return draw(*arrays.values())
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise FitError(f"Some of the drawn parameters are not valid for the {family.name} family: {cause}.") from None


def simulate(
    family: Family,
    parameters: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    low: Any = -np.inf,
    high: Any = np.inf,
) -> np.ndarray:
    """One response for each entry of the parameters' first axis, which lies in (low, high]."""
    y = np.array(_draw(family, parameters, rng))
    if np.isinf(low).all() and np.isinf(high).all():
        return y
    low, high = np.broadcast_arrays(low, high, y)[:2]
    for attempt in range(_ROUNDS):
        outside = np.flatnonzero((y <= low) | (y > high))
        if not len(outside):
            return y
        rows = outside.repeat(max(min(3 ** (attempt + 1), _DRAWS_AT_ONCE // len(outside)), 1))
        fresh = _draw(family, {name: value[rows] for name, value in parameters.items()}, rng)
        inside = (fresh > low[rows]) & (fresh <= high[rows])
        y[rows[inside]] = fresh[inside]
    if len(rows := np.flatnonzero((y <= low) | (y > high))):
        own = {name: value[rows] for name, value in parameters.items()}
        y[rows] = draw_by_inversion(family, own, rng, low[rows], high[rows])
    return y
