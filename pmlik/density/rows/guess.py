"""What the rows suggest about the parameters before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.density.rows.ties import Ties, find_ties
from pmlik.design.columns.response import Table
from pmlik.design.matrices.predictors import GroupTerm, Predictor
from pmlik.design.multipliers import precision_weights
from pmlik.domains import REAL
from pmlik.families.family import Family
from pmlik.families.sample import Sample
from pmlik.parallel import serial_blas
from pmlik.pickling import CachesStayBehind

_MOST_ROWS = 2000  # enough for a start
_SMALL = 1e-3  # of the response's spread
_VARIANCE_SHARES = (0.005, 0.95)  # no start is on the plateau where an sd nears 0
_RANK_TOLERANCE = 1e-7  # of least squares on whitened columns, which a few rows may not span


@dataclass(frozen=True, eq=False)
class Guess(CachesStayBehind):
    """Points and bases here are in the inner coordinates, before any prior narrows them."""

    data: RowData

    @property
    def family(self) -> Family:
        return self.data.design.family

    @cached_property
    def table(self) -> Table:
        return self.data.reduced.thinned(_MOST_ROWS)

    @cached_property
    def marginal(self) -> dict[str, Any]:
        """The family's parameters as if there were no predictors."""
        with np.errstate(all="ignore"):
            values = self.family.starting_values(self.data.sample)
        return values | {name: values[name] / mean for name, mean in self.data.mean_multipliers.items()}

    @cached_property
    def spread(self) -> Any:
        """The response's spread on its working scale, or a fixed scale if that is larger."""
        sample, fixed = self.data.sample, self.data.design.fixed
        spread = replace(sample, y=self.family.working[0](sample.y)).sd
        for name in fixed.keys() & set(self.family.scales):
            scale = fixed[name] * self.data.mean_multipliers.get(name, 1.0)
            spread = np.maximum(spread, scale.reshape(-1, *np.shape(spread)).max(axis=0))
        return spread

    def spread_of(self, scale: str) -> Any:
        """The value of one of the family's scales that gives a typical row that spread."""
        return self.spread / self.data.mean_multipliers.get(scale, 1.0)

    @cached_property
    def ties(self) -> Ties | None:
        return find_ties(self.data)

    def is_additive(self, predictor: Predictor) -> bool:
        """Whether the response, on its working scale, is this predictor plus noise."""
        is_location = predictor.parameter == self.family.location and not self.family.baseline
        return is_location and predictor.link.is_identity and self.family.domains[predictor.parameter] == REAL

    def level(self, predictor: Predictor, values: Mapping[str, Any]) -> np.ndarray:
        """A typical value of each of the predictor's outcomes."""
        with np.errstate(all="ignore"):
            level = np.atleast_1d(predictor.link.forward(values[predictor.parameter]))
        return level if np.isfinite(level).all() else np.where(np.isfinite(level), level, np.log(self.spread))

    def unit(self, predictor: Predictor) -> Any:
        """A large change in the predictor: the response's spread, or 1 on a log or logit scale."""
        return self.spread if predictor.link.is_identity and not self.family.baseline else 1.0

    def unit_of(self, parameter: str) -> Any:
        """The same for one of the family's own real parameters: only a location is in the response's units."""
        base = self.family.base
        return self.spread if base.location in (None, parameter) and not base.values.discrete else 1.0

    def group_scale(self, predictor: Predictor, group: GroupTerm) -> np.ndarray:
        """A large sd for each of a group term's effects."""
        sizes = self.data.moments[f"Z:{group.key}"].own_spread
        return np.tile(self.unit(predictor) / sizes, predictor.width).reshape(group.sd.shape)

    def _regress(self, predictor: Predictor, target: Any, rows: Any = slice(None)) -> np.ndarray:
        key, table = predictor.parameter, self.table
        if f"X:{key}" not in self.data.moments:
            return np.zeros(0)
        is_a_constant = np.size(target) == 1 and f"offset:{key}" not in table
        if is_a_constant and predictor.intercept in predictor.columns:
            return np.isin(np.arange(len(table[f"X:{key}"])), predictor.columns[predictor.intercept]) * target
        whitener, root = self.data.moments[f"X:{key}"].whitener, np.sqrt(precision_weights(table))
        columns, target = (whitener.T @ table[f"X:{key}"] * root).T, (target - table.get(f"offset:{key}", 0)) * root
        return whitener @ np.linalg.lstsq(columns[rows], target[rows], _RANK_TOLERANCE)[0]

    def linked_response(self, predictor: Predictor) -> np.ndarray:
        """The table's response on the scale of a location's predictor. A log takes what is not positive as small."""
        y = self.family.working[0](self.table["y"])
        return predictor.link.forward(y if predictor.link.is_identity else np.where(y > 0, y, _SMALL * self.spread))

    def _from_residuals(self, residuals: np.ndarray, rows: Any) -> dict[str, Any]:
        """The family's starting values, from those of some rows of the table."""
        counts, weights = self.table["weight"][rows], precision_weights(self.table)[rows]
        precision = weights.sum() / counts.sum()
        values = self.family.starting_values(Sample(residuals[rows], weights / precision))
        return values | {name: values[name] * np.sqrt(precision) for name in self.data.design.multiplied}

    def through(self, rows: np.ndarray, **given: float) -> np.ndarray:
        """Least squares on some rows of the table, for a location and a scale. ``given`` sets other parameters."""
        predictor = self.data.design.predictors[0]
        if self.is_additive(predictor):
            return self._point(rows, given)
        slot, table = self.data.slots.linear[0], self.table
        coefficients = self._regress(predictor, self.linked_response(predictor), rows)
        residuals = table["y"] - np.exp(slot.predict(table, coefficients, None))
        point = self.placed(self.start, self._from_residuals(residuals, rows) | given)
        point[slot.index] = coefficients
        return point

    def _point(self, rows: Any, given: Mapping[str, float]) -> np.ndarray:
        """Least squares on ``rows`` of the table where the response is the predictor plus noise; else no slopes."""
        design, table, values = self.data.design, self.table, dict(self.marginal)
        point, targets = np.zeros(design.layout.size), {}
        for predictor, slot in zip(design.predictors[:1], self.data.slots.linear, strict=False):
            if self.is_additive(predictor):
                forward, backward = self.family.working
                fitted = slot.predict(table, self._regress(predictor, forward(table["y"]), rows), None)
                values = {**self._from_residuals(backward(forward(table["y"]) - fitted), rows), **given}
                targets[slot.symbol] = fitted
        slots = iter(self.data.slots.linear)
        for predictor in design.predictors:
            for level, slot in zip(self.level(predictor, values), slots, strict=False):
                point[slot.index] = self._regress(predictor, level + targets.get(slot.symbol, 0))
            for group in predictor.groups:
                if group.sd.name not in design.fixed:
                    point[design.layout.index[group.sd.name]] = np.log(self.group_scale(predictor, group) / 2)
        return self.placed(point, values)

    @cached_property
    def start(self) -> np.ndarray:
        with serial_blas(self.data.design.layout.size):
            point, design = self._point(slice(None), {}), self.data.design
        has_additive_groups = design.groups and design.predictors[0].groups and self.is_additive(design.predictors[0])
        return self._with_variance_components(point) if has_additive_groups else point

    def _with_variance_components(self, point: np.ndarray) -> np.ndarray:
        """A random intercept's variance is the covariance of residuals in one group. The scale keeps the rest."""
        design, table, slot = self.data.design, self.data.rows.table, self.data.slots.linear[0]
        residuals, weight = (
            self.family.working[0](table["y"]) - slot.predict(table, point[slot.index], None),
            table["weight"],
        )
        squares, point, left = weight @ residuals**2, point.copy(), 1.0
        for group in design.predictors[0].groups:
            sizes, sums = (np.bincount(table[f"group:{group.key}"], each) for each in (weight, weight * residuals))
            pairs = sizes @ (sizes - 1)
            if group.effects == ["Intercept"] and group.sd.name not in design.fixed and pairs > 0 and squares > 0:
                share = np.clip((sums @ sums / squares - 1) * weight.sum() / pairs, *_VARIANCE_SHARES)
                point[design.layout.index[group.sd.name]] = np.log(share * squares / weight.sum()) / 2
                left -= share
        for name in design.layout.index.keys() & set(self.family.scales):
            point[design.layout.index[name]] += np.log(np.clip(left, *_VARIANCE_SHARES)) / 2
        return point

    def placed(self, point: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        """The point with these values for the family's own parameters."""
        design, point = self.data.design, point.copy()
        for variable in design.family_variables:
            with np.errstate(all="ignore"):
                free = variable.domain.unconstrain(np.full(variable.shape, values[variable.name], dtype=float))
            point[design.layout.index[variable.name]] = np.where(np.isfinite(free), free, 0)
        return point

    @cached_property
    def basis(self) -> np.ndarray:
        design = self.data.design
        basis, slots = np.eye(design.layout.size), iter(self.data.slots.linear)
        for variable in design.family_variables:
            if variable.domain == REAL:
                index = design.layout.index[variable.name].ravel()
                basis[index, index] = np.full(variable.shape, self.unit_of(variable.name)).ravel()
        for predictor in design.predictors:
            moments = self.data.moments.get(f"X:{predictor.parameter}")
            for _, slot in zip(range(predictor.width), slots, strict=False):
                if moments:
                    basis[slot.index[:, None], slot.index] = moments.whitener * self.unit(predictor)
        return basis / np.sqrt(self.data.rows.n)

    @cached_property
    def family_starts(self) -> list[np.ndarray]:
        """`Family.own_starts`, which the MLE, the MAP and the posterior share."""
        found = self.family.own_starts(self.data.sample_of(self.table), self.data.design.fixed)
        return [self.placed(self.start, values) for values in found]
