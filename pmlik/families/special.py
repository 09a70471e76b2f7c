"""Special functions in PyTensor, in forms that keep their digits where PyMC's lose them.

Each far tail is the leading term times a continued fraction (DLMF 8.9 and 8.17). It is used only
below exp(-500), where a few levels reach double precision. The branch that is not taken gets a
harmless argument, as a NaN there would poison the gradient.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

_FAR = -500
_THIN_TAIL = -3  # of the skew normal, in that tail's own sds
_SERIES_FROM = 30  # three terms of Stirling's series are then good to 3e-14


def log_ndtr(z: Any) -> Any:
    return math.log(0.5) + pt.log(pt.erfc(-z / math.sqrt(2)))


def _stirling_series(x: Any) -> Any:
    return (1 - (1 - 2 / (7 * x**2)) / (30 * x**2)) / (12 * x)


def stirling_error(x: Any) -> Any:
    """log Γ(x) less Stirling's formula for it."""
    direct = pt.gammaln(x) - (x - 0.5) * pt.log(x) + x - math.log(2 * math.pi) / 2
    return pt.switch(x > _SERIES_FROM, _stirling_series(x), direct)


def log_rising(a: Any, y: Any) -> Any:
    """log(Γ(a + y) / (Γ(a) aʸ)), which tends to 0 as a grows instead of drowning in rounding."""
    large = (a + y - 0.5) * pt.log1p(y / a) - y + _stirling_series(a + y) - _stirling_series(a)
    return pt.switch(a > _SERIES_FROM, large, pt.gammaln(a + y) - pt.gammaln(a) - y * pt.log(a))


def _fraction(numerators: Sequence[Any], denominators: Sequence[Any]) -> Any:
    value = denominators[-1]
    for numerator, denominator in zip(numerators[::-1], denominators[-2::-1], strict=True):
        value = denominator + numerator / value
    return value


def _gamma_lead(a: Any, x: Any) -> Any:
    return a * pt.log(x) - x - pt.gammaln(a)


def log_gammaincc(a: Any, x: Any) -> Any:
    far = (x > a) & (_gamma_lead(a, x) < _FAR)
    t = pt.switch(far, x, 2 * a + 10)
    fraction = _fraction([k * (a - k) for k in range(1, 5)], [t - a + 2 * k + 1 for k in range(5)])
    return pt.switch(far, _gamma_lead(a, t) - pt.log(fraction), pt.log(pt.gammaincc(a, pt.switch(far, a, x))))


def log_gammainc(a: Any, x: Any) -> Any:
    far = (x < a) & (_gamma_lead(a, x) < _FAR)
    t = pt.switch(far, x, a / 2)
    numerators = [term for k in range(4) for term in (-(a + k) * t, (k + 1) * t)]
    fraction = _fraction(numerators, [a + k for k in range(9)])
    return pt.switch(far, _gamma_lead(a, t) - pt.log(fraction), pt.log(pt.gammainc(a, pt.switch(far, a, x))))


def log_betainc(a: Any, b: Any, logit: Any) -> Any:
    """The log of the regularised incomplete beta function at x, from the logit of x."""
    x, centre = pt.sigmoid(logit), a / (a + b)
    lead = -a * pt.softplus(-logit) - b * pt.softplus(logit) - pt.log(a) - pt.special.betaln(a, b)
    far = (x < centre) & (lead < _FAR)
    t = pt.switch(far, x, centre / 2)
    numerators = []
    for k in range(4):
        numerators.append(-(a + k) * (a + b + k) * t / ((a + 2 * k) * (a + 2 * k + 1)))
        numerators.append((k + 1) * (b - k - 1) * t / ((a + 2 * k + 1) * (a + 2 * k + 2)))
    near = pt.betainc(a, b, pt.switch(far, centre, pt.minimum(x, 1 - 1e-16)))
    return pt.switch(far, lead - pt.log(_fraction(numerators, [1] * 9)), pt.log(near))


def log_one_minus_exp_minus_exp(z: Any) -> Any:
    """log(1 - exp(-exp(z))), which is z to double precision below -40."""
    return pt.switch(z < -40, z, pt.log1mexp(-pt.exp(pt.maximum(z, -41))))


def log_skew_normal_cdf(z: Any, alpha: Any) -> Any:
    """log(Φ(z) - 2 T(z, alpha)); in the thin tail, where the two cancel, a Gauss-Laguerre integral."""

    def logp(t: Any) -> Any:
        return log_ndtr(alpha * t) - t**2 / 2 + math.log(2 / math.pi) / 2

    far = z * pt.sqrt(1 + pt.maximum(alpha, 0) ** 2) < _THIN_TAIL
    t, near = pt.switch(far, z, -4), pt.switch(far, 0, z)
    rate = -t * (1 + pt.maximum(alpha, 0) ** 2)
    nodes, weights = np.polynomial.laguerre.laggauss(14)
    area = sum(w * pt.exp(x + logp(t - x / rate) - logp(t)) for x, w in zip(nodes, weights, strict=True))
    direct = 0.5 * pt.erfc(-near / math.sqrt(2)) - 2 * pt.owens_t(near, alpha)
    return pt.switch(far, logp(t) + pt.log(area / rate), pt.log(direct))
