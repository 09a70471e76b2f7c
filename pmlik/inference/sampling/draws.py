"""Draws of a posterior, and their form as the `DataTree` that ArviZ reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pmlik import limits
from pmlik.density.posterior import Posterior
from pmlik.errors import InputError
from pmlik.inference.datasets import dataset, described
from pmlik.parameters import Values, Variable, flatten

_HEAVY_THINNING = 8


@dataclass(frozen=True)
class Draws:
    """Chain after chain. ``efficiency`` is the least effective share of them, over the parameters.

    ``effects`` are the latent ones at each point. If a model has some and none are given, they are at their modes.
    """

    posterior: Posterior
    points: np.ndarray
    chains: int
    effects: np.ndarray | None = None
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    efficiency: float = 1.0

    @property
    def labels(self) -> list[str]:
        return self.posterior.reported.labels

    @cached_property
    def _reported(self) -> Values:
        return self.posterior.reported_values(self.points, self.effects)

    @cached_property
    def labelled(self) -> np.ndarray:
        return flatten(self.posterior.reported.variables, self._reported)

    @cached_property
    def is_measurable(self) -> np.ndarray:
        """For each label, whether it is finite on every draw and not the same on all."""
        is_parameter = np.arange(len(self.labels)) < len(self.posterior.parameters.labels)
        with np.errstate(invalid="ignore"):
            return is_parameter | (np.isfinite(self.labelled).all(axis=0) & (np.ptp(self.labelled, axis=0) > 0))

    @property
    def were_quick(self) -> bool:
        """Whether the posterior is much as its modes suggest, as far as the way that it was sampled shows."""
        return self.attrs["method"] in ("independence", "given") and self.attrs.get("thinning", 1) < _HEAVY_THINNING

    @property
    def undefined(self) -> list[str]:
        """A sentence for each of the user's quantities that is not a number on every draw."""
        names = [variable.name for variable in self.posterior.definitions.variables]
        shares = {name: np.mean(~np.isfinite(self._reported[name])) for name in names}
        return [
            f"{name} is not defined, or not finite, on {share:.2%} of the draws, so it has no posterior mean."
            for name, share in shares.items()
            if share
        ]

    @cached_property
    def log_priors(self) -> Values:
        return self.posterior.log_priors(self.points, self.effects)

    def values(self) -> Values:
        """The parameters, and all that is derived from them."""
        return self._reported | self.posterior.derived_values(self.points, self.effects)

    def pointwise(self, chosen: Any = slice(None)) -> Values:
        return self.posterior.pointwise(self.points[chosen], None if self.effects is None else self.effects[chosen])

    def _data_groups(self, log_likelihood: bool | None) -> dict[str, xr.Dataset]:
        likelihood, groups = self.posterior.likelihood, {}
        if log_likelihood and not likelihood.in_memory:
            raise InputError("A pointwise log-likelihood needs the data in memory.")
        if likelihood.in_memory and (log_likelihood or likelihood.n <= limits.POINTWISE_BY_DEFAULT):
            observed, entries = likelihood.observed(), len(self.points) * likelihood.n
            groups["observed_data"] = dataset(observed, {v.name: data for v, data in observed.items()}, None)
            is_wanted = entries <= limits.POINTWISE_BY_DEFAULT if log_likelihood is None else log_likelihood
            if is_wanted:
                limits.require(entries, limits.STORED_VALUES, "pointwise values", "Use fewer draws.")
                pointwise = self.pointwise()
                groups["log_likelihood"] = dataset(described(pointwise, observed), pointwise, self.chains)
        return groups

    def tree(self, log_likelihood: bool | None = None) -> xr.DataTree:
        """The pointwise log-likelihood is stored if it is small, or if it is asked for."""
        space = self.posterior.space
        variables = [*space.variables, *self.posterior.definitions.variables, *self.posterior.likelihood.derived]
        values = self.values()
        for_pymc = self.posterior.likelihood.only_in_pymc(values)
        attrs = {"inference_library": "pmlik", "model": space.identity, "sample_dims": ["chain", "draw"], **self.attrs}
        groups = {
            "posterior": dataset(
                [*variables, *for_pymc], values | {v.name: each for v, each in for_pymc.items()}, self.chains
            ).assign_attrs(attrs),
            "log_prior": dataset(described(self.log_priors, variables), self.log_priors, self.chains),
        }
        if self.stats:
            groups["sample_stats"] = dataset(map(Variable, self.stats), self.stats, self.chains)
        tree = xr.DataTree.from_dict(groups | self._data_groups(log_likelihood))
        tree.attrs = dict(self.attrs)
        return tree


class Weighted(NamedTuple):
    """Draws that stand for another posterior, by a ``weight`` with a mean of 1."""

    draws: Draws
    weight: np.ndarray
