"""Forms of the overdispersed count families that keep their digits where counts run to billions.

The usual forms subtract terms of the size of y log y, so at 1e11 each row is wrong in its third decimal
and no maximum can be verified. These take longer per row, so only data that needs them gets them.
"""

import math
from dataclasses import replace
from typing import Any

import pytensor.tensor as pt

from pmlik.families import counts, outcomes, special
from pmlik.families.family import Family
from pmlik.families.mixture import mixture_of

LARGE_COUNT = 1e8  # below it, the usual forms round a row by less than 1e-6
_GAMMA_LIMIT_FROM = 1e5  # of y / alpha; the limit's error is about its inverse square


def _log_ratio(rise: Any, fall: Any) -> Any:
    """log(a / b), from a / b - 1 and b / a - 1. The positive one has all its digits."""
    size = pt.log1p(pt.switch(rise > 0, rise, fall))
    return pt.switch(rise > 0, size, -size)


def _negative_binomial_logp(y: Any, mu: Any, alpha: Any) -> Any:
    """The saddle-point form: the log probability at mu = y, less half the deviance."""
    count = pt.maximum(y, 1)
    gap, fitted, seen = count - mu, alpha + mu, alpha + count
    of_alpha = alpha * _log_ratio(gap / fitted, -gap / seen)
    of_count = count * _log_ratio(-gap / count * (alpha / fitted), gap / mu * (alpha / seen))
    errors = special.stirling_error(seen) - special.stirling_error(alpha) - special.stirling_error(count)
    saturated = errors - (pt.log1p(count / alpha) + pt.log(2 * math.pi * count)) / 2
    return pt.switch(pt.eq(y, 0), counts.negative_binomial_log_zero(mu, alpha), saturated + of_alpha + of_count)


def _negative_binomial_logsf(y: Any, mu: Any, alpha: Any) -> Any:
    """The incomplete beta function's argument rounds to 1 where y dwarfs alpha, so its gamma limit takes over."""
    is_limit = y > _GAMMA_LIMIT_FROM * (alpha + 1)
    limit = special.log_gammaincc(alpha, pt.switch(is_limit, (y + (alpha + 1) / 2) * pt.log1p(alpha / mu), alpha))
    return pt.switch(is_limit, limit, special.log_betainc(y + 1, alpha, pt.switch(is_limit, 0, pt.log(mu / alpha))))


def _beta_binomial_logp(y: Any, n: Any, alpha: Any, beta: Any) -> Any:
    """Two negative binomials of the same odds, given their sum. Any odds will do; these make the sum's mean n."""
    size, total = alpha + beta, pt.maximum(n, 1)
    successes = _negative_binomial_logp(y, total * (alpha / size), alpha)
    failures = _negative_binomial_logp(n - y, total * (beta / size), beta)
    return successes + failures - _negative_binomial_logp(n, total, size)


_negative_binomial = replace(counts.negative_binomial, logp=_negative_binomial_logp, logsf=_negative_binomial_logsf)
_FORMS = {
    counts.negative_binomial: _negative_binomial,
    counts.zero_inflated_negative_binomial: counts.zero_inflated(
        _negative_binomial, counts.zero_inflated_negative_binomial.dist, counts.negative_binomial_log_zero
    ),
    outcomes.beta_binomial: replace(outcomes.beta_binomial, logp=_beta_binomial_logp),
}
if _by_mean := outcomes.beta_binomial.regression:
    _FORMS[_by_mean] = replace(
        _by_mean, logp=lambda y, n, mu, nu: _beta_binomial_logp(y, n, **outcomes.beta_shapes(mu, nu))
    )


def for_large_counts(family: Family) -> Family:
    """The same family, or mixture, in its form for large counts if it has one."""
    if (form := _FORMS.get(family.base)) is None:
        return family
    return mixture_of(form, len(family.part_names)) if family.part_names else form


def usual_form(family: Family) -> Family:
    return next((usual for usual, form in _FORMS.items() if form is family), family)
