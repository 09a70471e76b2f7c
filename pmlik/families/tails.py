"""The chances that a response is above a value or not, and the quantiles that follow from them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from pmlik.errors import InputError
from pmlik.families.family import Family
from pmlik.families.support import Support

# From values, and whether it is the upper one, to chances. None is wanted for a value of NaN.
type Tail = Callable[[np.ndarray, bool], np.ndarray]

_MOST_DOUBLINGS = 64
_SMALL = 0.01  # for a larger chance, the upper tail serves too, and its formula is usually the cheaper
_MOST_LOG = 750  # beyond the log of any double
_PRECISION = {"xatol": 1e-14, "xrtol": 1e-14, "fatol": 1e-13}  # a profile takes second differences of a quantile


def require_order(family: Family) -> None:
    if not family.has_order:
        raise InputError(f"the {family.name} family's responses have no order, and so no quantiles or survival.")


@cache
def tail_formula(family: Family, upper: bool) -> Callable[..., Any]:
    return lambda y, **parameters: pt.exp(family.log_tail(upper, y, **parameters))


@cache
def mass_formula(family: Family) -> Callable[..., Any]:
    return lambda y, **parameters: pt.exp(family.log_density(y, **parameters))


def _excess(tail: Tail, p: float, values: np.ndarray) -> np.ndarray:
    """It rises through 0 at the quantile. The smaller tail keeps its digits, and its log is nearly straight."""
    is_upper = p > 1 / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = tail(values, is_upper) if is_upper or p < _SMALL else 1 - tail(values, True)
        gap = np.log(chances.clip(0) / (1 - p if is_upper else p)).clip(-_MOST_LOG)
    return -gap if is_upper else gap


def _unbounded(support: Support, typical: float, spread: float) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """To a scale on which a few doublings reach any value, and back."""
    if np.isfinite(support.high):
        return special.logit, special.expit
    if np.isfinite(support.low):
        return np.log, np.exp
    return (lambda y: np.arcsinh((y - typical) / spread)), (lambda u: typical + spread * np.sinh(u))


def _bracket(excess: Callable[[Any], np.ndarray], low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moved outwards until the excess is under 0 at the first, and not at the second."""
    below, above, step = excess(low), excess(high), 2 * (high - low)
    for _ in range(_MOST_DOUBLINGS):
        is_too_high, is_too_low = below >= 0, above < 0
        if not (is_too_high | is_too_low).any():
            break
        trial, step = np.select([is_too_high, is_too_low], [low - step, high + step], np.nan), 2 * step
        found = excess(trial)
        (low, high), (below, above) = (
            np.where(is_too_high, (new, first), np.where(is_too_low, (second, new), (first, second)))
            for new, first, second in ((trial, low, high), (found, below, above))
        )
    return low, high


@np.errstate(all="ignore")
def continuous_quantile(
    tail: Tail, p: float, support: Support, around: tuple[float, float], shape: tuple[int, ...]
) -> np.ndarray:
    """Of distributions laid out in a shape. Most are expected ``around`` two values. NaN where there is none."""
    from scipy.optimize import elementwise

    forward, back = _unbounded(support, np.mean(around), np.ptp(around))
    low, high = _bracket(lambda u: _excess(tail, p, back(u)), *(np.full(shape, forward(end)) for end in around))

    def of_unfinished(u: np.ndarray, at: np.ndarray) -> np.ndarray:
        trials = np.full(shape, np.nan)
        trials.flat[at] = u
        return _excess(tail, p, back(trials)).flat[at]

    places = np.arange(low.size).reshape(shape)
    found = elementwise.find_root(of_unfinished, (low, high), args=(places,), tolerances=_PRECISION)
    return np.where(found.success, back(found.x), np.nan)


def quantile_with_atoms(
    tail: Tail, p: float, support: Support, around: tuple[float, float], shape: tuple[int, ...]
) -> np.ndarray:
    """An atom is the quantile of every p that its step spans."""
    atoms = np.full(shape, np.nan)
    for atom in support.atoms:
        before, after = (_excess(tail, p, np.full(shape, y)) for y in (support.before(atom), atom))
        atoms[(before < 0) & (after >= 0)] = atom
    is_between = np.isnan(atoms)

    def between(y: np.ndarray, upper: bool) -> np.ndarray:
        return np.where(is_between, tail(np.where(is_between, y, np.nan), upper), np.nan)

    return np.where(is_between, continuous_quantile(between, p, support, around, shape), atoms)


@np.errstate(all="ignore")
def whole_quantile(tail: Tail, p: float, around: tuple[float, float], shape: tuple[int, ...]) -> np.ndarray:
    """The least whole number at or under which the chance is p or more."""
    low, high = np.full(shape, np.floor(around[0]) - 1), np.full(shape, np.ceil(around[1]))
    low, high = _bracket(lambda y: _excess(tail, p, y), low, high)
    for _ in range(_MOST_DOUBLINGS):
        if (high - low <= 1).all():
            break
        middle = np.ceil((low + high) / 2)
        is_reached = _excess(tail, p, middle) >= 0
        low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return np.where(_excess(tail, p, high) >= 0, high, np.nan)


def between_steps(tail: Tail, p: float, quantile: np.ndarray) -> np.ndarray:
    """A `whole_quantile` with each step's chance spread over the unit below it, so that it rounds up to that."""
    before, after = tail(quantile - 1, False), tail(quantile, False)
    return quantile - (after - p) / (after - before)
