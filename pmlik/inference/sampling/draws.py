"""Draws as the `DataTree` that ArviZ reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pmlik import limits
from pmlik.density.base import Density
from pmlik.errors import InputError
from pmlik.parameters import Values, Variable


def dataset(variables: Iterable[Variable], values: Mapping[str, np.ndarray], chains: int | None) -> xr.Dataset:
    """Values with a leading axis of draws, or with none if ``chains`` is None.

    An array may lack its variable's trailing dimensions, as a joint density does.
    """
    data, coords = {}, dict[str, Any]()
    for variable in variables:
        array, leading = np.asarray(values[variable.name]), [] if chains is None else ["chain", "draw"]
        if chains is not None:
            array = array.reshape(chains, -1, *array.shape[1:])
            coords |= {"chain": range(chains), "draw": range(array.shape[1])}
        dims = []
        for at, (dim, length) in enumerate(zip(variable.coords, array.shape[len(leading) :], strict=False)):
            fits = len(variable.coords[dim]) == length
            dims.append(dim if fits else f"{variable.name}_dim_{at}")
            coords[dims[-1]] = variable.coords[dim] if fits else range(length)
        data[variable.name] = ([*leading, *dims], array)
    return xr.Dataset(data, {dim: _coordinate(along) for dim, along in coords.items()})


def _coordinate(along: Any) -> np.ndarray:
    return np.arange(len(along)) if isinstance(along, range) else np.asarray(along)


def _described(values: Values, known: Iterable[Variable]) -> list[Variable]:
    by_name = {variable.name: variable for variable in known}
    return [
        by_name.get(name) or Variable(name, {f"{name}_dim_{at}": range(n) for at, n in enumerate(value.shape[1:])})
        for name, value in values.items()
    ]


@dataclass(frozen=True)
class Draws:
    """Points of a density, chain after chain. ``efficiency`` is the least effective share of them."""

    density: Density
    points: np.ndarray
    chains: int
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    efficiency: float = 1.0

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.density.labelled(self.points)

    @cached_property
    def log_priors(self) -> Values:
        return self.density.log_priors(self.points)

    def tree(self, log_likelihood: bool | None = None) -> xr.DataTree:
        """The pointwise log-likelihood is stored if it is small, or if it is asked for."""
        density, count = self.density, len(self.points)
        variables = [*density.variables, *density.derived]
        attrs = {
            "inference_library": "pmlik",
            "model": density.identity,
            "sample_dims": ["chain", "draw"],
            **self.attrs,
        }
        groups = {
            "posterior": dataset(variables, density.values(self.points, True), self.chains).assign_attrs(attrs),
            "log_prior": dataset(_described(self.log_priors, variables), self.log_priors, self.chains),
        }
        if self.stats:
            groups["sample_stats"] = dataset(map(Variable, self.stats), self.stats, self.chains)
        if log_likelihood and not density.in_memory:
            raise InputError("A pointwise log-likelihood needs the data in memory.")
        if density.in_memory and (log_likelihood or density.n <= limits.POINTWISE_BY_DEFAULT):
            observed = density.observed()
            groups["observed_data"] = dataset(observed, {v.name: data for v, data in observed.items()}, None)
            if log_likelihood or (log_likelihood is None and count * density.n <= limits.POINTWISE_BY_DEFAULT):
                limits.require(count * density.n, limits.STORED_VALUES, "pointwise values", "Use fewer draws.")
                pointwise = density.pointwise(self.points)
                groups["log_likelihood"] = dataset(_described(pointwise, observed), pointwise, self.chains)
        tree = xr.DataTree.from_dict(groups)
        tree.attrs = dict(self.attrs)
        return tree
