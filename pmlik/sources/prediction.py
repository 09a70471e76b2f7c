"""Means and new responses of a built model, from an estimate or from posterior draws."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmlik import limits
from pmlik.density.marginal import expand
from pmlik.density.rows.kernel import of_parameters
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.multipliers import key_of
from pmlik.design.rows import take
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import tails
from pmlik.inference.sampling.given import posterior_values
from pmlik.parallel import chunks, parallel_map
from pmlik.parameters import Values
from pmlik.sources.data import Data
from pmlik.sources.forecaster import Forecaster, mean_response, parameter
from pmlik.sources.request import Request
from pmlik.sources.statistics import as_response, checked_probability, checked_threshold, quantiles

_DRAWS = 4000
_PROBE = 1e-4  # in sds, for the slope of a mean


def estimate_values(fit: Estimate, rng: np.random.Generator) -> Values:
    """The estimate, followed by draws from its sampling distribution, which allow for an estimated scale."""
    posterior, centre = fit.posterior, fit.mode.point
    joint = expand(posterior, centre)
    z = rng.standard_normal((_DRAWS + 1, len(joint.target.start)))
    z[0] = 0
    z[:, : len(centre)] = points = centre + _adjusted(fit, z[:, : len(centre)] @ _basis(fit).T, rng)
    return posterior.space.reported(points) | posterior.derived_values(points, joint.effects(z))


def _adjusted(fit: Estimate, errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As in a normal model: draw the scale from its chi-square, and then the coefficients given it."""
    if (dispersion := fit.posterior.traits.dispersion) is None:
        return errors
    ratios = np.r_[1, fit.location_degrees.error_ratios(len(errors) - 1, rng)]
    errors[:, dispersion.coefficients] *= ratios[:, None]
    if dispersion.scale is not None and dispersion.scale not in fit.posterior.space.box.intervals:
        own, drawn = errors[:, dispersion.scale], np.log(ratios) / dispersion.power
        unexplained = max(1 - drawn.var() / own.var(), 0) if own.any() else 0  # its own error may be the larger
        errors[:, dispersion.scale] = drawn + np.sqrt(unexplained) * own
    return errors


def _basis(fit: Estimate) -> np.ndarray:
    """A parameter at its limit stays there."""
    return fit.mode_for_errors.basis * ~fit.mode.at_limit[:, None]


def _statistics(part: Forecaster, request: Request, over: str) -> np.ndarray:
    """Over (draw, row), with the population standing for the group in rows that have that mark."""
    design = part.data.design
    if request.survival is not None:
        return part.tails(over)(np.asarray(checked_threshold(design, request.survival)), True) + np.zeros(part.shape)
    if request.quantile is not None:
        p = checked_probability(design, request.quantile)
        return as_response(design, quantiles(part.data, part.tails(over), p, part.shape))
    return part.means(over)


def _spread(part: Forecaster, request: Request, rng: np.random.Generator) -> np.ndarray:
    return _statistics(part, request, "unnamed") if request.kind == "mean" else part.responses(rng)


def _in_parts(
    forecaster: Forecaster, request: Request, rng: np.random.Generator, function: Callable[..., np.ndarray]
) -> list[np.ndarray]:
    parts = list(forecaster.parts())
    tasks = zip(parts, rng.spawn(len(parts)), strict=True)
    return parallel_map(lambda task: function(task[0], request, task[1]), tasks, request.kind == "mean")


def _summarised(central: bool, part: Forecaster, request: Request, rng: np.random.Generator) -> np.ndarray:
    """If ``central``, the first draw is the estimate."""
    spread = _spread(part, request, rng)
    if request.kind == "mean" and not part.has_new_groups:
        centres = spread
    elif request.kind == "mean" or part.data.design.family.mean is not None:
        centres = _statistics(part.first() if central else part, request, "unseen")
    else:
        centres = np.nan * spread
    ends = np.quantile(np.moveaxis(spread, 0, -1).copy(), tails(request.prob), axis=-1, method="inverted_cdf")
    return np.stack([centres[0] if central else centres.mean(axis=0), *ends], axis=-1)


def _from_curvature(data: Data, fit: Estimate, table: Table, prob: float) -> np.ndarray:
    """The mean at the two ends of the confidence ellipsoid in each row's steepest direction.

    Where the mean is a function of one linear predictor, this is the usual interval on the link scale.
    """
    slots, point, reach = data.rows.slots, fit.mode.point, fit.location_degrees.reach(prob)
    mean = of_parameters(data.rows.signature, mean_response(data.design.family, 0), natural=False)
    points = point + _PROBE * np.vstack([0 * point, _basis(fit).T])

    def summarise(rows: slice) -> np.ndarray:
        own = take(table, rows)
        inputs, count = slots.inputs(own, points), len(own["weight"])
        values = mean(own | inputs, (len(points), count))
        slopes = values[1:] - values[0]
        direction = slopes / np.linalg.norm(slopes, axis=0).clip(1e-300) * reach / _PROBE
        ends = {name: v[0] + np.outer([-1, 1], ((v[1:] - v[0]) * direction).sum(axis=0)) for name, v in inputs.items()}
        return np.vstack([values[0], mean(own | ends, (2, count))]).T

    return np.concatenate(parallel_map(summarise, chunks(len(table["weight"]), len(points))))


def _of_gaussian_response(data: Data, fit: Estimate, table: Table, prob: float) -> np.ndarray:
    """The interval for a new response of a normal linear model, which is Student's."""
    family, slots, point = data.design.family, data.rows.slots, fit.mode.point
    points = point + np.vstack([0 * point, _basis(fit).T])
    location = of_parameters(data.rows.signature, parameter(str(family.location)), natural=False)
    centres = location(table | slots.inputs(table, points), (len(points), len(table["weight"])))
    scale = {**data.design.fixed, **fit.params}[family.scales[0]] * table.get(key_of(family.scales[0]), 1)
    reach = fit.location_degrees.reach(prob) * np.sqrt(scale**2 + ((centres[1:] - centres[0]) ** 2).sum(axis=0))
    return family.working[1](centres[0] + np.outer([-1, 1], reach)).T


def _is_normal_linear(design: Design) -> bool:
    is_linear = all(p.link.is_identity and p.parameter == design.family.location for p in design.predictors)
    return design.family.quadratic and is_linear


def _require_scales(own: Design, of_new_rows: Design, request: Request) -> None:
    is_location = request.kind == "mean" and request.is_plain and own.family.support == "real"
    for role in () if is_location else own.roles.keys() - of_new_rows.roles.keys():
        raise InputError(f"This prediction depends on each new row's {role}. Give its column, or {role}=.")


def predict(
    data: Data, design: Design, frame: pd.DataFrame, fit: Any, request: Request, rng: np.random.Generator
) -> pd.DataFrame | xr.DataArray:
    family, is_estimate = design.family, isinstance(fit, Estimate)
    is_by_outcome = request.is_plain and (family.support == "category" or family.multivariate)
    outcomes = design.levels if is_by_outcome else ()
    if request.kind == "response" and family.support == "category":
        raise InputError("Categories have no interval. Use kind='mean', which gives the probability of each.")
    if not len(frame):
        raise InputError("There are no rows to predict.")
    _require_scales(data.design, design, request)
    is_simple = request.is_plain and not (request.draws or outcomes or design.groups)
    has_closed_form = is_estimate and is_simple and not fit.posterior.space.box.intervals
    if has_closed_form and (request.kind == "mean" or _is_normal_linear(design)):
        found = _from_curvature(data, fit, rows := design.encode_new(frame), request.prob)
        if request.kind == "response":
            found[:, 1:] = _of_gaussian_response(data, fit, rows, request.prob)
    else:
        values = (
            estimate_values(fit, rng) if is_estimate else posterior_values(fit["posterior"].dataset, data.variables)
        )
        forecaster = Forecaster.on_new_rows(data.rows, design, frame, values, rng)
        if request.draws:
            count = math.prod(forecaster.shape) * max(len(outcomes), 1)
            limits.require(count, limits.STORED_VALUES, "predicted values", "Use fewer rows or draws.")
            found = np.concatenate(_in_parts(forecaster, request, rng, _spread), axis=1)
            return request.as_draws(found, fit["posterior"].dataset, frame.index, outcomes)
        found = np.concatenate(_in_parts(forecaster, request, rng, partial(_summarised, is_estimate)))
    index = (
        pd.MultiIndex.from_product([frame.index, outcomes], names=[frame.index.name, "outcome"])
        if outcomes
        else frame.index
    )
    table = pd.DataFrame(found.reshape(-1, 3), index, ["mean", "low", "high"])
    if is_estimate and _lacks_errors(fit, design):
        table[["low", "high"]] = np.nan
    return table


def _lacks_errors(fit: Estimate, design: Design) -> bool:
    """Curvature gives no interval at a kink, or where a coefficient or the only parameter is at its limit."""
    missing = fit.se.index[fit.se.isna()]
    coefficients = [label for p in design.predictors for v in p.coefficients for label in v.labels]
    is_at_kink = fit.mode.wider is not None and len(missing) > 0
    return bool(is_at_kink or missing.isin(coefficients).any() or fit.se.isna().all())
