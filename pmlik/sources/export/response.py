"""A built model's predictors and its response, in an open PyMC model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.density.posterior import Posterior
from pmlik.density.rows.data import RowData
from pmlik.design.columns.response import Table
from pmlik.design.matrices.predictors import GroupTerm, Predictor
from pmlik.design.multipliers import key_of
from pmlik.design.rows import split
from pmlik.families.censoring import LIMITS, log_row
from pmlik.families.family import Family
from pmlik.families.multivariate import covariance
from pmlik.families.simulation import simulate
from pmlik.priors.form import resized


class Response:
    """``values`` holds each parameter's variable, or its fixed value."""

    def __init__(self, data: RowData, values: Mapping[str, Any], posterior: Posterior, model: Any) -> None:
        self.design, self.values, self.posterior, self.model = data.design, values, posterior, model
        self.table, self.n = data.expanded(), data.rows.n

    def _effects(self, group: GroupTerm) -> Any:
        variable, sd = group.variable, self.values[group.sd.name]
        offset = pm.Normal(group.offsets.name, dims=list(variable.coords), shape=variable.shape)
        effects = (
            offset @ pt.linalg.cholesky(covariance(sd, self.values[group.corr.name])).T if group.corr else offset * sd
        )
        return pm.Deterministic(variable.name, effects, dims=list(variable.coords))

    def predictor(self, predictor: Predictor) -> Any:
        table, width = self.table, predictor.width
        eta = pt.zeros((self.n, width)) + np.reshape(table.get(f"offset:{predictor.parameter}", 0.0), (-1, 1))
        if predictor.coefficients:
            coefficients = pt.concatenate([self.values[v.name].reshape((-1, width)) for v in predictor.coefficients])
            matrix = table[f"X:{predictor.parameter}"].T
            eta += pt.dot(matrix, coefficients) if width > 1 else pt.dot(matrix, coefficients[:, 0])[:, None]
        for group in predictor.groups:
            effects = self._effects(group).reshape((len(group.levels), width, -1))[table[f"group:{group.key}"]]
            eta += (effects * table[f"Z:{group.key}"].T[:, None, :]).sum(axis=-1)
        eta = pt.specify_shape(eta, (self.n, width))
        return predictor.link.inverse(eta if predictor.outcomes else eta[:, 0])

    def add(self) -> None:
        family, [(variable, y)] = self.design.family, self.posterior.likelihood.observed().items()
        arguments = {p.parameter: self.predictor(p) for p in self.design.predictors}
        arguments |= {name: self.values[name] for name in family.domains if name not in arguments}
        arguments |= {name: arguments[name] * self.table[key_of(name)] for name in self.design.multiplied}
        arguments |= {"n": self.table["trials"].astype(np.int64)} if family.trials else {}
        options = {"observed": y, "dims": list(variable.coords)}
        if family.dist and not self.table.keys() & set(LIMITS):
            self.model.register_rv(resized(family.distribution(**arguments), y.shape), variable.name, **options)
        else:
            shapes = {v.name: v.shape for v in family.variables(self.design.levels)}
            own_shapes = {name: shapes.get(name, ()) for name in arguments}
            logp, random = _row_functions(family, own_shapes, self.table)
            axes = (",".join(f"k{size}" for size in shape) for shape in own_shapes.values())
            options["signature"] = f"({'),('.join(axes)})->()"
            dtype = "int64" if family.values.discrete else "floatX"
            pm.CustomDist(variable.name, *arguments.values(), logp=logp, random=random, dtype=dtype, **options)


def _row_functions(
    family: Family, shapes: Mapping[str, tuple[int, ...]], table: Table
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The log density and the draws of rows with limits. Draws are truncated but not censored.

    ``shapes`` holds each argument's shape in one row.
    """
    count = len(table["weight"])

    def logp(value: Any, *values: Any) -> Any:
        total = pt.zeros(count)
        for block in split(table, size=count):
            own = {
                name: pt.broadcast_to(v, (count, *shape))[block.rows]
                for (name, shape), v in zip(shapes.items(), values, strict=True)
            }
            limits = {name: pt.as_tensor(block.table[name]) for name in block.pattern}
            total = total[block.rows].set(log_row(family, value[block.rows], limits, own))
        return total

    def random(*values: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        def flat(value: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
            return np.broadcast_to(value, (*size, *shape)).reshape(-1, *shape)

        parameters = {name: flat(v, shape) for (name, shape), v in zip(shapes.items(), values, strict=True)}
        return simulate(
            family, parameters, rng, flat(table.get("low", -np.inf)), flat(table.get("high", np.inf))
        ).reshape(size)

    return logp, random
