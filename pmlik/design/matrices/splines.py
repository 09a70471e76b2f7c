"""Centring the cubic splines that other terms would be collinear with.

The columns of cr, cs and cc add up to 1, so each holds a constant, and z:cr(x) holds z.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pmlik.design.matrices.aliases import written
from pmlik.design.matrices.terms import is_intercept, outer_call

_CUBIC = ("cr", "cs", "cc")
_PLACE_OF_CONSTRAINTS = 5  # among their arguments


def _is_unconstrained(factor: Any) -> bool:
    if (call := outer_call(factor, _CUBIC)) is None:
        return False
    return len(call.args) <= _PLACE_OF_CONSTRAINTS and all(each.arg != "constraints" for each in call.keywords)


def centring_state(terms: Sequence[Any], is_categorical: Callable[[Any], bool]) -> dict[str, Any]:
    """The state from which formulaic learns those splines with ``constraints="center"``."""
    splines = {factor for term in terms for factor in term.factors if _is_unconstrained(factor)}
    if not splines:
        return {}

    def numbers_in(term: Any) -> set[Any]:
        return set() if is_intercept(term) else {factor for factor in term.factors if not is_categorical(factor)}

    def spans(term: Any, product: set[Any]) -> bool:
        return product <= numbers_in(term) <= product | splines

    centred = []
    for term in reversed(terms):  # so that of several, the first keeps the constant
        for spline in [factor for factor in term.factors if factor in splines]:
            others = (other for other in terms if spline not in other.factors)
            if any(spans(other, numbers_in(term) - {spline}) for other in others):
                splines.remove(spline)
                centred.append(spline)
    return {written(spline.expr): {"constraints": "center"} for spline in centred}
