"""Truncated draws from a family's tails, for limits that too few of its plain draws fall within."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from pmlik.algebra.expression import symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.families.family import Family

_BITS = 64


@cache
def _log_tail(family: Family, upper: bool, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Program:
    arguments = {name: symbols(name, shape) for name, shape in (*shapes, ("y", ()))}
    formula = translate(lambda y, **own: family.log_tail(upper, y, **own), arguments, interior=False)
    return compile_program([formula.item()])


def _to_rank(y: np.ndarray) -> np.ndarray:
    """A double's place among all doubles. Halving those finds any value, however large or small."""
    return np.where(y < 0, -1, 1) * np.abs(y).view(np.int64)


def _from_rank(rank: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(rank).view(float), rank)


@np.errstate(all="ignore")
def draw_by_inversion(
    family: Family, parameters: Mapping[str, np.ndarray], rng: np.random.Generator, low: Any, high: Any
) -> np.ndarray:
    """One response in (low, high] for each entry of the parameters' first axis."""
    support, shapes = family.values, tuple((name, value.shape[1:]) for name, value in parameters.items())
    inputs = {
        f"{name}:{at}": column.astype(float)
        for name, value in parameters.items()
        for at, column in enumerate(value.reshape(len(value), -1).T)
    }
    top = parameters["cutpoints"].shape[-1] if family.is_ordinal else parameters.get("n", support.high)
    low, high = np.maximum(low, support.bottom), np.minimum(high, top)
    whole = np.floor if support.discrete else np.asarray

    def log_tail(upper: bool, y: np.ndarray) -> np.ndarray:
        is_below, is_above = y <= support.bottom, y >= top
        [found] = _log_tail(family, upper, shapes)(inputs | {"y:0": np.where(is_below | is_above, np.nan, y)})
        return np.where(is_below | is_above, np.log(1.0 * (is_below == upper)), found)

    # The smaller tail keeps its digits.
    is_upper, share = log_tail(True, low) < log_tail(False, high), rng.random(len(low))
    above, below = partial(log_tail, True), partial(log_tail, False)
    ends = [np.where(is_upper, above(end), below(end)) for end in (low, high)]
    goal = np.logaddexp(ends[0] + np.log(share), ends[1] + np.log1p(-share))
    under, over = _to_rank(low), _to_rank(high)
    for _ in range(_BITS):
        middle = under // 2 + over // 2 + (under | over) % 2  # rounded up, and with no overflow
        y = whole(_from_rank(middle))
        is_short = (y <= low) | np.where(is_upper, above(y) > goal, below(y) <= goal)
        under, over = np.where(is_short, middle, under), np.where(is_short, over, middle)
    return whole(_from_rank(over))
