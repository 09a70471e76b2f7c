"""Dunn and Smyth's randomised quantile residuals of a built model, and a test of them."""

import numpy as np

from pmlik.density.marginal import Marginal
from pmlik.density.rows.data import RowData
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.rows import Rows, take
from pmlik.inference.estimate import Estimate

_LEAST_TAIL = 1e-12  # past this, rounding decides a probability's complement


def _at_most(design: Design, table: Table, fit: Estimate, limits: np.ndarray) -> np.ndarray:
    """Each row's fitted probability of being at most its limit, which is its likelihood if censored there."""
    support, low = design.family.values, table.get("low", np.full(len(limits), -np.inf))
    least = np.maximum(low, support.bottom)
    greatest = np.minimum(table.get("high", np.inf), table.get("trials", support.high))
    found, inside = (limits >= greatest).astype(float), np.flatnonzero((least < limits) & (limits < greatest))
    if len(inside):
        likelihood, point = fit.posterior.likelihood, fit.posterior.space.box.inward(fit.mode.point[None])
        effects = likelihood.modes(point) if isinstance(likelihood, Marginal) else None
        censored = Rows(take(table | {"lower": low, "upper": limits}, inside))
        [logs] = RowLikelihood(RowData(design, censored)).pointwise(point, effects).values()
        found[inside] = np.exp(logs[0])
    return found


def uniform_residuals(design: Design, table: Table, fit: Estimate, rng: np.random.Generator) -> np.ndarray:
    """For rows of weight 1. A count, an atom or a censored value is drawn between the probabilities at its two ends."""
    y, support, no_limit = table["y"], design.family.values, np.full(len(table["y"]), np.inf)
    lower, upper = table.get("lower", -no_limit), table.get("upper", no_limit)
    is_exact = np.isinf(lower) & np.isinf(upper)
    high = _at_most(design, table, fit, np.where(is_exact, y, upper))
    if is_exact.all() and not (support.discrete or support.atoms):
        return high
    low = _at_most(design, table, fit, np.where(is_exact, support.before(y), lower))
    return low + (high - low) * rng.random(len(y))


def anderson_darling(uniforms: np.ndarray) -> float:
    ordered, n = np.sort(uniforms).clip(_LEAST_TAIL, 1 - _LEAST_TAIL), len(uniforms)
    return float(-n - (2 * np.arange(n) + 1) @ (np.log(ordered) + np.log1p(-ordered[::-1])) / n)
