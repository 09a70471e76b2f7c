"""The von Mises family of directions, which may be known only to lie in an arc."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.algebra.series import log_von_mises_arc
from pmlik.domains import Circle
from pmlik.families.family import Family
from pmlik.families.sample import Sample

_SERIES_FROM = 500  # kappa; the first term left out is then under 1e-14


def _start(sample: Sample) -> dict[str, float]:
    resultant = sample.average(np.exp(1j * sample.y))
    length = np.clip(abs(resultant), 0.05, 1 - 1e-6)
    return {"mu": np.angle(resultant), "kappa": length * (2 - length**2) / (1 - length**2)}


def _log_whole_turn(kappa: Any) -> Any:
    """For a large kappa, by the Bessel function's series, as its derivatives would cancel to nothing."""
    u = 1 / (8 * kappa)
    series = pt.log1p(u * (1 + u * (9 / 2 + u * (75 / 2 + u * 3675 / 8)))) - pt.log(2 * math.pi * kappa) / 2
    return math.log(2 * math.pi) + pt.switch(
        kappa > _SERIES_FROM, series, pt.log(pm.distributions.dist_math.i0e(kappa))
    )


def _log_between(lower: Any, upper: Any, mu: Any, kappa: Any) -> Any:
    """Reversed ends mean the arc that passes ±π."""
    width = upper - lower + 2 * math.pi * (upper < lower)
    return log_von_mises_arc(lower - mu, width, kappa) - _log_whole_turn(kappa)


von_mises = Family(
    "von_mises",
    {"mu": Circle(), "kappa": "positive"},
    pm.VonMises,
    logp=lambda y, mu, kappa: -2 * kappa * pt.sin((y - mu) / 2) ** 2 - _log_whole_turn(kappa),
    logcdf=lambda y, mu, kappa: _log_between(-math.pi, y, mu, kappa),
    logsf=lambda y, mu, kappa: _log_between(y, math.pi, mu, kappa),
    log_between=_log_between,
    support="angle",
    mean=lambda mu, kappa: mu,
    start=_start,
    dispersion=("kappa", -0.5),
    shape="unimodal",
)

FAMILIES = (von_mises,)
