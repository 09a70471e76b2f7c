"""Starting values and default priors, both read from the data."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.design.matrices.predictors import Predictor
from pmlik.domains import REAL
from pmlik.families.sample import Sample
from pmlik.priors import defaults
from pmlik.priors.prior import Prior


class Guess:
    """What the data suggests about a design's parameters before anything is fitted."""

    def __init__(self, likelihood: RowLikelihood) -> None:
        self.likelihood, self.design, self.family = likelihood, likelihood.design, likelihood.design.family
        self.defaults: dict[str, Prior] = {}  # those that were scaled from these rows, if any were

    @cached_property
    def marginal(self) -> dict[str, Any]:
        """The family's parameters as if there were no predictors."""
        with np.errstate(all="ignore"):
            return self.family.starting_values(self.likelihood.sample)

    @cached_property
    def spread(self) -> Any:
        """The response's spread on its working scale, or a fixed scale if that is larger."""
        sample = self.likelihood.sample
        spread = replace(sample, y=self.family.working[0](sample.y)).sd
        for name in self.design.fixed.keys() & set(self.family.scales):
            spread = np.maximum(spread, self.design.fixed[name].reshape(-1, *np.shape(spread)).max(axis=0))
        return spread

    def _is_additive(self, predictor: Predictor) -> bool:
        is_location = predictor.parameter == self.family.location and not self.family.baseline
        return is_location and predictor.link.is_identity and self.family.domains[predictor.parameter] == REAL

    def _level(self, predictor: Predictor, values: Mapping[str, Any]) -> np.ndarray:
        """A typical value of each of the predictor's outcomes."""
        with np.errstate(all="ignore"):
            level = np.atleast_1d(predictor.link.forward(values[predictor.parameter]))
        return level if np.isfinite(level).all() else np.where(np.isfinite(level), level, np.log(self.spread))

    def _unit(self, predictor: Predictor) -> Any:
        """A large change in the predictor: the response's spread, or 1 on a log or logit scale."""
        return self.spread if predictor.link.is_identity and not self.family.baseline else 1.0

    @cached_property
    def _table(self) -> dict[str, np.ndarray]:
        return self.likelihood.reduced.thinned(2000)

    def _regress(self, predictor: Predictor, target: Any, rows: Any = slice(None)) -> np.ndarray:
        key, table = predictor.parameter, self._table
        if f"X:{key}" not in self.likelihood.moments:
            return np.zeros(0)
        whitener, root = self.likelihood.moments[f"X:{key}"].whitener, np.sqrt(table["weight"])
        target = (target - table.get(f"offset:{key}", 0)) * root
        return whitener @ np.linalg.lstsq((whitener.T @ table[f"X:{key}"] * root).T[rows], target[rows], 1e-7)[0]

    def point(self, rows: Any = slice(None)) -> np.ndarray:
        """Least squares on ``rows`` where the response is the predictor plus noise; else no slopes."""
        design, table, values = self.design, self._table, dict(self.marginal)
        point, targets = np.zeros(design.layout.size), {}
        for predictor, slot in zip(design.predictors[:1], self.likelihood.slots.linear, strict=False):
            if self._is_additive(predictor):
                forward, backward = self.family.working
                fitted = slot.predict(table, self._regress(predictor, forward(table["y"]), rows), None)
                residuals = Sample(backward(forward(table["y"]) - fitted), table["weight"])
                values = self.family.starting_values(residuals)
                targets[slot.symbol] = fitted
        slots = iter(self.likelihood.slots.linear)
        for predictor in design.predictors:
            for level, slot in zip(self._level(predictor, values), slots, strict=False):
                point[slot.index] = self._regress(predictor, level + targets.get(slot.symbol, 0))
            for group in predictor.groups:
                if group.sd.name not in design.fixed:
                    point[design.layout.index[group.sd.name]] = np.log(self._group_scale(predictor, group) / 2)
        return self._place(point, values)

    @cached_property
    def start(self) -> np.ndarray:
        return self.point()

    def _group_scale(self, predictor: Predictor, group: Any) -> np.ndarray:
        sizes = self.likelihood.moments[f"Z:{group.key}"].own_spread
        return np.tile(self._unit(predictor) / sizes, predictor.width).reshape(group.sd.shape)

    def _place(self, point: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        for variable in self.design.family_variables:
            with np.errstate(all="ignore"):
                free = variable.domain.unconstrain(np.full(variable.shape, values[variable.name], dtype=float))
            point[self.design.layout.index[variable.name]] = np.where(np.isfinite(free), free, 0)
        return point

    def basis(self) -> np.ndarray:
        layout = self.design.layout
        basis, slots = np.eye(layout.size), iter(self.likelihood.slots.linear)
        for variable in self.design.family_variables:
            if variable.domain == REAL and not self.family.values.discrete:
                index = layout.index[variable.name].ravel()
                in_units = self.family.location in (None, variable.name)
                basis[index, index] = np.full(variable.shape, self.spread if in_units else 1).ravel()
        for predictor in self.design.predictors:
            moments = self.likelihood.moments.get(f"X:{predictor.parameter}")
            for _, slot in zip(range(predictor.width), slots, strict=False):
                if moments:
                    basis[slot.index[:, None], slot.index] = moments.whitener * self._unit(predictor)
        return basis / np.sqrt(self.likelihood.rows.n)

    def others(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Starts that suit a likelihood with several maxima."""
        if self.family.has_own_starts:
            return self._clustered
        if not self.family.scales or self.family.multivariate or self.likelihood.latent:
            return []
        if self.design.predictors:  # fits through a few rows escape the pull of outliers
            count = min(len(self.likelihood.slots.linear[0].index) + 1, len(self._table["weight"]))
            tries = 30 if self.likelihood.rows.n < 500 else 6
            pool = [self.point(rng.choice(len(self._table["weight"]), count, replace=False)) for _ in range(tries)]
        else:
            centres = self.family.working[0](np.unique(self.likelihood.sample.quantile(np.linspace(0, 1, 41))))
            pool = [self._place(self.start.copy(), self.marginal | {str(self.family.location): c}) for c in centres]
        scores = np.nan_to_num(self.likelihood.values(np.array(pool)), nan=-np.inf)
        is_peak = (scores >= np.r_[scores[1:], -np.inf]) & (scores >= np.r_[-np.inf, scores[:-1]])
        return [pool[at] for at in np.argsort(-scores) if is_peak[at]][:6]

    @cached_property
    def _clustered(self) -> list[np.ndarray]:
        found = self.family.own_starts(self.likelihood.sample_of(self._table), self.design.fixed)
        return [self._place(np.zeros(self.design.layout.size), values) for values in found]

    def priors(self) -> tuple[dict[str, Prior], dict[str, np.ndarray]]:
        """The default priors, and for each centred one the covariate means that it is centred at."""
        priors, centres = self._family_priors() if self.design.family_variables else {}, {}
        for predictor in self.design.predictors:
            for group in predictor.groups:
                priors[group.sd.name] = defaults.scale(self._group_scale(predictor, group))
                priors |= {group.corr.name: defaults.for_domain(group.corr)} if group.corr else {}
            if moments := self.likelihood.moments.get(f"X:{predictor.parameter}"):
                priors |= self._coefficient_priors(predictor, moments)
                name = predictor.intercept if predictor.has_intercept else self.family.baseline
                if name in self.design.layout.index and len(predictor.coefficients) > predictor.has_intercept:
                    priors[name], centres[name] = replace(priors[name], centred=True), moments.mean
        self.defaults = {name: priors[name] for name in self.design.layout.index}
        return self.defaults, centres

    def _coefficient_priors(self, predictor: Predictor, moments: Any) -> dict[str, Prior]:
        offset = self._offset(predictor)
        level, unit, priors = self._level(predictor, self.marginal) - offset, self._unit(predictor), {}
        if predictor.has_intercept and predictor.intercept not in predictor.columns:
            unit = np.hypot(unit, np.abs(level).max())  # the slopes must carry the response's level
        for variable in predictor.coefficients:
            if variable.name == predictor.intercept:
                priors[variable.name] = defaults.location(level.reshape(variable.shape), unit)
            else:
                spread = unit / moments.own_spread[predictor.columns[variable.name]]
                priors[variable.name] = defaults.location(0, spread.repeat(predictor.width).reshape(variable.shape))
        return priors

    def _offset(self, predictor: Predictor) -> float:
        moments = self.likelihood.moments.get(f"offset:{predictor.parameter}")
        return moments.mean[0] if moments else 0.0

    def _family_priors(self) -> dict[str, Prior]:
        base, sample, spread = self.family.base, self.likelihood.sample, self.spread
        typical = base.starting_values(sample)
        stated = self.family.priors(sample) if self.family.priors else {}
        priors = {}
        for variable in self.design.family_variables:
            name = variable.name
            if name in stated:
                priors[name] = defaults.stated(stated[name])
            elif name in base.scales:
                priors[name] = defaults.scale(spread)
            else:
                in_units = base.location in (None, name) and not base.values.discrete
                priors[name] = defaults.for_domain(variable, typical.get(name), spread if in_units else 1.0)
        return priors
