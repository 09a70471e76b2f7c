"""The log-likelihood of a row that is censored, truncated, or both."""

from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt

from pmlik.families.family import Family

# Which of these limits are finite decides a row's formula. A row with neither of the first two is exact.
LIMITS = ("lower", "upper", "low", "high")


def _log_mass(family: Family, lower: Any, upper: Any, parameters: Mapping[str, Any]) -> Any:
    """log P(lower < Y ≤ upper), where None is an open end."""
    if lower is None or upper is None:
        return family.log_tail(upper is None, lower if upper is None else upper, **parameters)
    if family.log_between:
        return family.log_between(lower, upper, **parameters)
    below = [family.log_tail(False, limit, **parameters) for limit in (upper, lower)]
    above = [family.log_tail(True, limit, **parameters) for limit in (lower, upper)]
    # Subtract in whichever tail is smaller, so that nothing cancels.
    whole, part = (pt.switch(below[0] < above[0], a, b) for a, b in zip(below, above, strict=True))
    return whole + pt.log1mexp(part - whole)


def log_row(family: Family, value: Any, limits: Mapping[str, Any], parameters: Mapping[str, Any]) -> Any:
    """``limits`` holds the finite ones: the value lies in (lower, upper], and was sampled from (low, high]."""
    lower, upper, low, high = map(limits.get, LIMITS)
    if lower is None and upper is None:
        logp = family.log_density(value, **parameters)
    else:
        logp = _log_mass(family, lower, upper, parameters)
    return logp if low is None and high is None else logp - _log_mass(family, low, high, parameters)
