"""Means and new responses of a built model, from an estimate or from posterior draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from pmlik.density.marginal import expand
from pmlik.density.rows.kernel import evaluator
from pmlik.density.rows.slots import Slots
from pmlik.design.columns.frames import levels_of
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.design.rows import take
from pmlik.domains import Correlations
from pmlik.errors import InputError
from pmlik.families.family import Family
from pmlik.families.simulation import simulate
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.adjustment import Degrees
from pmlik.inference.intervals.central import tails
from pmlik.parallel import chunks, parallel_map
from pmlik.parameters import Values, Variable, batch_size
from pmlik.sources.data import Data

_DRAWS = 4000
_PROBE = 1e-4  # in sds, for the slope of a mean


@cache
def _parameter(name: str) -> Callable[..., Any]:
    return lambda **parameters: parameters[name]


@cache
def _mean(family: Family, levels: int) -> Callable[..., Any]:
    """The mean response; for categories, the probability of each."""
    if family.support == "category":
        return lambda **own: pt.exp(pt.stack([family.log_density(pt.constant(float(k)), **own) for k in range(levels)]))
    if family.mean is None:
        raise InputError(f"The {family.name} family declares no mean. Use kind='response'.")
    return family.mean


def posterior_values(draws: xr.Dataset, variables: list[Variable]) -> Values:
    values = {}
    for variable in variables:
        array = draws.get(variable.name)
        if array is None or array.transpose("chain", "draw", ...).shape[2:] != variable.shape:
            raise InputError(
                f"These draws are not from this model: they have no {variable.name} of shape {variable.shape}."
            )
        values[variable.name] = array.transpose("chain", "draw", ...).values.reshape(-1, *variable.shape)
    return values


def estimate_values(fit: Estimate, rng: np.random.Generator) -> Values:
    """The estimate, followed by draws from its sampling distribution, which allow for an estimated scale."""
    posterior, centre = fit.posterior, fit.mode.point
    joint = expand(posterior, centre)
    z = rng.standard_normal((_DRAWS + 1, len(joint.target.start)))
    z[0] = 0
    z[:, : len(centre)] = points = centre + _adjusted(fit, z[:, : len(centre)] @ _basis(fit).T, rng)
    return posterior.space.reported(points) | posterior.derived_values(points, joint.effects(z))


def _degrees(fit: Estimate) -> Degrees:
    """Those of the first coefficient, which is the intercept if there is one; or else those of the scale."""
    dispersion = fit.posterior.traits.dispersion
    if dispersion is None:
        return Degrees()
    coordinates: list[Any] = [*dispersion.coefficients, dispersion.scale]
    return fit.adjustment.degrees(coordinates[0])


def _adjusted(fit: Estimate, errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As in a normal model: draw the scale from its chi-square, and then the coefficients given it."""
    if (dispersion := fit.posterior.traits.dispersion) is None:
        return errors
    ratios = np.r_[1, _degrees(fit).error_ratios(len(errors) - 1, rng)]
    errors[:, dispersion.coefficients] *= ratios[:, None]
    if dispersion.scale is not None and dispersion.scale not in fit.posterior.space.box.intervals:
        own, drawn = errors[:, dispersion.scale], np.log(ratios) / dispersion.power
        unexplained = max(1 - drawn.var() / own.var(), 0) if own.any() else 0  # its own error may be the larger
        errors[:, dispersion.scale] = drawn + np.sqrt(unexplained) * own
    return errors


def _basis(fit: Estimate) -> np.ndarray:
    """A parameter at its limit stays there."""
    return fit.mode.basis * ~fit.mode.at_limit[:, None]


def draw_effects(design: Design, group: GroupTerm, natural: Values, count: int, rng: np.random.Generator) -> np.ndarray:
    """Effects for ``count`` groups from the population, over (draw, group, effect)."""
    known, size = {**design.fixed, **natural}, batch_size(natural)
    z = rng.standard_normal((size, count, len(group.effects)))
    if group.corr:
        z = z @ Correlations().cholesky(Correlations().unconstrain(known[group.corr.name])).mT
    return z * np.reshape(known[group.sd.name], (-1, 1, len(group.effects)))


@dataclass(frozen=True)
class Forecaster:
    """A batch of parameter values applied to a table of rows."""

    data: Data
    table: Table
    slots: Slots
    natural: Values
    effects: np.ndarray | None

    @classmethod
    def on_training_rows(cls, data: Data, values: Values) -> "Forecaster":
        effects = [values[v.name].reshape(len(values[v.name]), -1) for v in data.likelihood.derived]
        natural = data.design.family.unreport(values)
        return cls(data, data.rows.expanded(), data.rows.slots, natural, np.hstack(effects) if effects else None)

    @classmethod
    def on_new_rows(
        cls, data: Data, design: Design, frame: pd.DataFrame, values: Values, rng: np.random.Generator, central: bool
    ) -> "Forecaster":
        """Groups that the model has not seen are drawn from the population; if ``central``, the first draw is 0."""
        natural, effects, predictors = design.family.unreport(values), [], []
        for predictor in design.predictors:
            groups = []
            for group in predictor.groups:
                labels = group.labels(frame)
                new = levels_of(labels[~labels.isin(group.levels)])
                if lookalikes := set(map(str, new)) & set(map(str, group.levels)):
                    raise InputError(
                        f"Group {lookalikes.pop()!r} of {labels.name} is text in one data set, but not the other."
                    )
                fresh = draw_effects(design, group, natural, len(new), rng)
                fresh[0] *= not central
                effects += [values[group.variable.name].reshape(len(fresh), -1), fresh.reshape(len(fresh), -1)]
                groups.append(replace(group, levels=(*group.levels, *new)))
            predictors.append(replace(predictor, groups=tuple(groups)))
        design = replace(design, predictors=tuple(predictors))
        return cls(data, design.encode_new(frame), Slots(design), natural, np.hstack(effects) if effects else None)

    @property
    def shape(self) -> tuple[int, int]:
        return batch_size(self.natural), len(self.table["weight"])

    def parts(self) -> Iterator["Forecaster"]:
        return (replace(self, table=take(self.table, part)) for part in chunks(self.shape[1], self.shape[0], 1_000_000))

    def evaluate(self, build: Callable[..., Any]) -> np.ndarray:
        """Over (draw, row) and then the result's own axes."""
        inputs = self.table | self.slots.natural_inputs(self.table, self.natural, self.effects)
        return evaluator(self.data.rows.signature, build)(inputs, self.shape)

    def means(self) -> np.ndarray:
        return self.evaluate(_mean(self.data.design.family, len(self.data.design.levels)))

    def responses(self, rng: np.random.Generator) -> np.ndarray:
        family, count = self.data.design.family, self.shape[0] * self.shape[1]
        parameters = {name: self.evaluate(_parameter(name)) for name in (*family.domains, *["n"] * family.trials)}
        flat = {name: value.reshape(count, *value.shape[2:]) for name, value in parameters.items()}
        ends = (
            np.broadcast_to(self.table.get(n, end), self.shape).ravel()
            for n, end in (("low", -np.inf), ("high", np.inf))
        )
        y = simulate(family, flat, rng, *ends)
        return y.reshape(*self.shape, *y.shape[1:])


def _from_draws(forecaster: Forecaster, kind: str, prob: float, central: bool, rng: np.random.Generator) -> np.ndarray:
    family = forecaster.data.design.family
    has_mean = kind == "mean" or family.mean is not None

    def summarise(task: tuple[Forecaster, np.random.Generator]) -> np.ndarray:
        part, own = task
        means = part.means() if has_mean else np.full(part.shape, np.nan)
        spread = means if kind == "mean" else part.responses(own)
        ends = np.quantile(np.moveaxis(spread, 0, -1).copy(), tails(prob), axis=-1, method="inverted_cdf")
        return np.stack([means[0] if central else means.mean(axis=0), *ends], axis=-1)

    parts = list(forecaster.parts())
    return np.concatenate(parallel_map(summarise, zip(parts, rng.spawn(len(parts)), strict=True), kind == "mean"))


def _from_curvature(data: Data, fit: Estimate, table: Table, prob: float) -> np.ndarray:
    """The mean at the two ends of the confidence ellipsoid in each row's steepest direction.

    Where the mean is a function of one linear predictor, this is the usual interval on the link scale.
    """
    slots, point, reach = data.rows.slots, fit.mode.point, _degrees(fit).reach(prob)
    mean = evaluator(data.rows.signature, _mean(data.design.family, 0), natural=False)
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
    location = evaluator(data.rows.signature, _parameter(str(family.location)), natural=False)
    centres = location(table | slots.inputs(table, points), (len(points), len(table["weight"])))
    scale = {**data.design.fixed, **fit.params}[family.scales[0]]
    reach = _degrees(fit).reach(prob) * np.sqrt(scale**2 + ((centres[1:] - centres[0]) ** 2).sum(axis=0))
    return family.working[1](centres[0] + np.outer([-1, 1], reach)).T


def _is_normal_linear(design: Design) -> bool:
    is_linear = all(p.link.is_identity and p.parameter == design.family.location for p in design.predictors)
    return design.family.quadratic and is_linear


def predict(
    data: Data, design: Design, frame: pd.DataFrame, fit: Any, kind: str, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    family, is_estimate = design.family, isinstance(fit, Estimate)
    outcomes = design.levels if family.support == "category" or family.multivariate else ()
    if kind == "response" and family.support == "category":
        raise InputError("Categories have no interval. Use kind='mean', which gives the probability of each.")
    if not len(frame):
        raise InputError("There are no rows to predict.")
    has_closed_form = is_estimate and not (outcomes or design.groups or fit.posterior.space.box.intervals)
    if has_closed_form and (kind == "mean" or _is_normal_linear(design)):
        found = _from_curvature(data, fit, rows := design.encode_new(frame), prob)
        if kind == "response":
            found[:, 1:] = _of_gaussian_response(data, fit, rows, prob)
    else:
        values = (
            estimate_values(fit, rng) if is_estimate else posterior_values(fit["posterior"].dataset, data.variables)
        )
        found = _from_draws(
            Forecaster.on_new_rows(data, design, frame, values, rng, is_estimate), kind, prob, is_estimate, rng
        )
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
    return bool(
        missing.isin(coefficients).any() or fit.se.isna().all() or (fit.mode.wider is not None and len(missing))
    )
