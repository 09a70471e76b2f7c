"""A PyMC model that the user wrote."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.printing import str_for_dist, str_for_potential_or_deterministic

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.graph.latent import LatentVariables
from pmlik.density.graph.likelihood import GraphLikelihood
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.graph.terms import in_order_of
from pmlik.density.marginal import Marginal
from pmlik.density.posterior import Posterior
from pmlik.density.target import defined
from pmlik.errors import InputError, listing
from pmlik.inference.datasets import dataset
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import tails
from pmlik.inference.maximiser import Maximiser
from pmlik.internals import default_transform, get_transformed_name, mean, model_free_rv, toposort_replace
from pmlik.language import Functional
from pmlik.parameters import Values, match, read_point
from pmlik.pickling import ByValue
from pmlik.priors.prior import resized
from pmlik.priors.reading import read_prior
from pmlik.sources.prediction import estimate_values
from pmlik.sources.source import Fit, Source, tally

_NO_COMPILER = {"mode": "FAST_COMPILE"}


def _copy(model: Any) -> Any:
    """Unlike ``model.copy``, this keeps initial values."""
    with pm.Model(model=None):
        return in_order_of(model, freeze_dims_and_data(model, dims=[], data=[]))


class Wrapped:
    predict_options = ("coords", "var_name")

    def __init__(
        self, model: Any, latent: Sequence[str], potentials: Mapping[str, str], flat: frozenset[str] = frozenset()
    ) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"wrap takes a pm.Model, not {type(model).__name__}.")
        self._model, self._latent, self._potentials, self._flat = _copy(model), latent, potentials, flat
        self._compiled = CompiledModel(self._model, latent, potentials)
        self._terms = self._compiled.terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Wrapped, (ByValue(self._model), self._latent, self._potentials, self._flat)

    @cached_property
    def posterior(self) -> Posterior:
        joint, latent = GraphLikelihood(self._compiled), {rv.name for rv in self._terms.latent}
        priors = GraphPriors(self._compiled, frozenset(self._terms.priors.keys() - latent), self._flat)
        return Posterior.of(Marginal(joint, LatentVariables(joint)) if latent else joint, priors)

    @cached_property
    def mle(self) -> Maximiser:
        return Maximiser.of("MLE", self.posterior)

    @property
    def priors(self) -> dict[str, Any]:
        described = {name: term.prior for name, term in self.posterior.top_level.items()}
        return {
            rv.name: described.get(rv.name) or self._text(self._model[rv.name]).split(" ~ ", 1)[-1]
            for rv in self._terms.top
        }

    @property
    def functionals(self) -> Mapping[str, Functional]:
        return {}

    def _text(self, variable: Any) -> str:
        is_random = variable in self._model.basic_RVs
        kind = "Potential" if variable in self._model.potentials else "Deterministic"
        return str_for_dist(variable) if is_random else str_for_potential_or_deterministic(variable, dist_name=kind)

    def pymc(self) -> Any:
        if self._flat:
            raise InputError("A wrapped model with flattened priors has no PyMC form. Write pm.Flat in your own model.")
        return _copy(self._model)

    def with_data(self, data: Any, **options: Any) -> Self:
        return type(self)(self._with_data(data, **options), self._latent, self._potentials, self._flat)

    def _with_data(self, data: Any, coords: Any = None) -> Any:
        model = _copy(self._model)
        if not isinstance(data, Mapping | pd.DataFrame):
            raise InputError("A wrapped model takes new data as a dict from the names of its pm.Data to values.")
        names = [variable.name for variable in model.data_vars]
        try:
            pm.set_data({match(name, names, "pm.Data"): np.asarray(data[name]) for name in data}, model, coords=coords)
        except (ValueError, TypeError, pm.exceptions.ShapeError) as error:
            raise InputError(f"PyMC refused the new data: {error}") from None
        return model

    def with_priors(self, priors: Any) -> Self:
        names = list(self.posterior.top_level)
        given = dict.fromkeys(names, priors) if isinstance(priors, str) else priors
        read = {match(name, names): read_prior(prior, name) for name, prior in given.items()}
        flat = (self._flat - read.keys()) | {name for name, prior in read.items() if prior.flat}
        proper = {name: prior for name, prior in read.items() if not prior.flat}
        return type(self)(
            self._replaced(proper) if proper else self._model, self._latent, self._potentials, frozenset(flat)
        )

    def _replaced(self, priors: Mapping[str, Any]) -> Any:
        model = _copy(self._model)
        initial = {rv.name: value for rv, value in model.rvs_to_initial_values.items() if rv.name not in priors}
        model.rvs_to_initial_values.update(dict.fromkeys(model.rvs_to_initial_values))
        graph, memo = fgraph_from_model(model)
        replacements = []
        for name, prior in priors.items():
            if name not in self._terms.variables:
                raise InputError(f"{name} is a Potential, which can only be made flat.")
            old, dist = memo[model[name]], resized(prior.distribution(), self._terms.variables[name].shape)
            is_default = type(old.owner.op.transform) is type(default_transform(model[name]))
            transform = default_transform(dist) if is_default else old.owner.op.transform
            value = (transform.forward(dist, *dist.owner.inputs) if transform else dist).type()
            value.name = get_transformed_name(name, transform) if transform else name
            replacements.append((old, model_free_rv(dist, value, transform, name, *old.owner.op.dims)))
        toposort_replace(graph, replacements)
        with pm.Model(model=None):
            changed = model_from_fgraph(graph, mutate_fgraph=True)
        for name, value in initial.items():
            changed.set_initval(changed[name], value)
        return in_order_of(model, changed)

    def log_likelihood(self, point: Mapping[str, Any], pointwise: bool) -> Any:
        flat = self.mle.posterior
        values, batch = read_point(point, flat.space.variables)
        points = flat.space.unconstrain(values)
        if not pointwise:
            return flat.value(points).reshape(batch)[()]
        if self._terms.latent:
            raise InputError("With latent variables integrated out, the likelihood does not split by row.")
        return defined(np.hstack([v.reshape(len(v), -1) for v in flat.pointwise(points).values()])).reshape(*batch, -1)

    def equations(self) -> list[str]:
        model, top = self._model, {rv.name for rv in self._terms.top}
        shown = [
            *model.observed_RVs,
            *model.potentials,
            *model.deterministics,
            *(v for v in model.free_RVs if v.name not in top),
        ]
        latent = [rv.name for rv in self._terms.latent]
        return [self._text(variable) for variable in shown] + ([f"integrated out: {listing(latent)}"] if latent else [])

    def data_notes(self) -> list[str]:
        notes = [f"{self.posterior.likelihood.n:,} observations, in {listing(self._terms.likelihood)}."]
        return notes + [f"The missing values {rv.name} are integrated out." for rv in self._terms.dropped]

    def observations(self) -> pd.DataFrame:
        data, rvs = self._terms.data, self._terms.model.observed_RVs
        if data.keys() != self._terms.likelihood.keys():
            raise InputError("A likelihood Potential has no observed values to check, so the model cannot be compared.")
        joint = len(rvs) == 1 and rvs[0].ndim == 2 and rvs[0].owner.op.ndim_supp == 1
        columns = list(data[rvs[0].name].T) if joint else [np.concatenate([each.ravel() for each in data.values()])]
        return tally(columns, 1.0, not any(rv.dtype.startswith("float") for rv in rvs))

    def edges_of(self, null: Source) -> None:
        return None

    def prior_draws(self, rng: np.random.Generator) -> Values:
        draws = {}
        for rv in self._terms.top:
            try:
                draws[rv.name] = pm.draw(rv, 4000, random_seed=rng, **_NO_COMPILER)
            except NotImplementedError:  # it, or a parent, is flat
                continue
        return draws

    def _simulate(self, model: Any, draws: xr.Dataset, names: list[str], rng: np.random.Generator) -> xr.Dataset:
        posterior = xr.DataTree.from_dict({"posterior": draws[[rv.name for rv in self._terms.free]]})
        try:
            found = pm.sample_posterior_predictive(
                posterior, model, var_names=names, random_seed=rng, progressbar=False, compile_kwargs=_NO_COMPILER
            )
        except (NotImplementedError, ValueError, AssertionError) as error:
            raise InputError(
                f"PyMC cannot draw {listing(names)} from this model: {str(error).splitlines()[0]}"
            ) from None
        return found["posterior_predictive"].to_dataset()

    def predict(
        self, fit: Fit, data: Any, kind: str, prob: float, rng: np.random.Generator, **options: Any
    ) -> pd.DataFrame:
        model = self._with_data({} if data is None else data, options.get("coords"))
        if not model.observed_RVs:
            raise InputError("The model has no observed variable to predict.")
        observed = model[
            match(options.get("var_name") or model.observed_RVs[0].name, [v.name for v in model.observed_RVs])
        ]
        try:
            names = [pm.Deterministic("pmlik mean", mean(observed), model=model).name]
        except NotImplementedError:
            if kind == "mean":
                raise InputError(f"PyMC has no mean for {observed.name}. Use kind='response'.") from None
            names = []
        if isinstance(fit, Estimate):
            if self._terms.latent:
                raise InputError("With latent variables, predict from sample(), which has their uncertainty.")
            draws = dataset(fit.posterior.space.variables, estimate_values(fit, rng), 1)
        else:
            draws = fit["posterior"].to_dataset()
        asked = names + [observed.name] * (kind == "response")
        found = self._simulate(model, draws, asked, rng)
        arrays = [np.reshape(v.values, (draws.sizes["chain"] * draws.sizes["draw"], -1)) for v in found[asked].values()]
        means, spread = arrays[0], arrays[-1]
        low, high = np.quantile(spread, tails(prob), axis=0, method="inverted_cdf")
        if isinstance(fit, Estimate) and fit.se.isna().any():
            low = high = np.nan * low
        return pd.DataFrame(
            {"mean": means[0] if isinstance(fit, Estimate) and names else means.mean(axis=0), "low": low, "high": high}
        )

    def replicate(self, draws: xr.Dataset | None, count: int, rng: np.random.Generator) -> xr.Dataset:
        names = [rv.name for rv in self._model.observed_RVs]
        if not names:
            raise InputError("The model has no observed variable to replicate.")
        if draws is not None:
            return self._simulate(self._model, draws, names, rng)
        if self._model.potentials or self._flat:
            raise InputError("PyMC cannot draw from a prior that has Potentials or is flat.")
        try:
            found = pm.sample_prior_predictive(
                count, self._model, var_names=names, random_seed=rng, compile_kwargs=_NO_COMPILER
            )
        except NotImplementedError as error:
            raise InputError(f"PyMC cannot draw from this prior: {str(error).splitlines()[0]}") from None
        return found["prior_predictive"].to_dataset()

    def membership(self, fit: Fit) -> xr.Dataset:
        raise InputError("membership needs a model from pmlik.mixture.")
