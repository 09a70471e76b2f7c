"""A PyMC model that the user wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pymc.printing import str_for_dist, str_for_potential_or_deterministic
from pytensor.graph.traversal import ancestors

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.graph.copies import copy_of, in_order_of
from pmlik.density.graph.execution import NO_COMPILER
from pmlik.density.graph.latent import LatentMarginal, LatentVariables
from pmlik.density.graph.likelihood import GraphLikelihood
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.graph.terms import Options, Terms
from pmlik.density.posterior import Posterior
from pmlik.density.target import defined
from pmlik.design.columns import frames
from pmlik.errors import InputError, listing
from pmlik.inference.datasets import dataset
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import tails
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.sampling.given import is_from_bambi, posterior_values
from pmlik.internals import default_transform, get_transformed_name, model_free_rv, toposort_replace
from pmlik.language import Functional
from pmlik.marks import mark, marks_of
from pmlik.parameters import Values, flatten, match, read_point
from pmlik.pickling import CachesStayBehind
from pmlik.priors.form import resized
from pmlik.priors.reading import read_prior
from pmlik.sources import bambi
from pmlik.sources.prediction import estimate_values
from pmlik.sources.request import Request
from pmlik.sources.simulation import IN_PYTHON, on_its_parameters_rows, predicted, simulate
from pmlik.sources.source import Fit, Source, tally

_UNNORMALISED = ("FlatRV", "HalfFlatRV", "ICARRV", "CARRV")  # PyMC leaves constants out of the last two
_PRIOR_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Wrapped(CachesStayBehind):
    """It owns the ``compiled`` model. The priors in ``flat`` are switched off, and ``centring`` is Bambi's."""

    compiled: CompiledModel
    flat: frozenset[str] = frozenset()
    centring: bambi.Centring = field(default_factory=dict)
    hyperparameters = ()
    predict_options = ("coords", "var_name")

    @classmethod
    def of(cls, given: Any, latent: Sequence[str] | None, potentials: Mapping[str, str]) -> Self:
        given, centring = bambi.unpacked(given) if bambi.is_bambi_model(given) else (given, {})
        if not isinstance(given, pm.Model):
            raise InputError(f"wrap takes a pm.Model or a Bambi model, not {type(given).__name__}.")
        model, marks = copy_of(given), marks_of(given)
        for name, value in marks.start.items():
            if model.rvs_to_initial_values.get(model[name]) is None:
                model.set_initval(model[name], value)
        return cls(CompiledModel(model, Options(latent, {**marks.potentials, **potentials}, marks)), centring=centring)

    @property
    def _model(self) -> Any:
        return self.compiled.model

    @property
    def _terms(self) -> Terms:
        return self.compiled.terms

    @cached_property
    def posterior(self) -> Posterior:
        joint, latent = GraphLikelihood(self.compiled), {rv.name for rv in self._terms.latent}
        names, defaults = frozenset(self._terms.priors.keys() - latent), self.compiled.options.marks.defaults
        priors = GraphPriors(self.compiled, names, self.flat, defaults=defaults)
        return Posterior.of(LatentMarginal(joint, LatentVariables(joint)) if latent else joint, priors)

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
        if self.flat:
            raise InputError("A wrapped model with flattened priors has no PyMC form. Write pm.Flat in your own model.")
        return mark(copy_of(self._model), self.compiled.options.marks)

    def with_data(self, data: Any, **options: Any) -> Self:
        return replace(self, compiled=self.compiled.changed(self._with_data(data, **options), self.compiled.options))

    def _with_data(self, data: Any, coords: Any = None) -> Any:
        """A dimension whose length changes is numbered, unless it has new ``coords``."""
        model = copy_of(self._model)
        data = frames.select(data, frames.column_names(data)) if frames.is_frame(data) else data
        if not isinstance(data, Mapping):
            raise InputError("A wrapped model takes new data as a dict from the names of its pm.Data to values.")
        names = [variable.name for variable in model.data_vars]
        try:
            arrays = {match(name, names, "pm.Data"): np.asarray(data[name]) for name in data}
            numbered = {
                dim: np.arange(length)
                for name, array in arrays.items()
                for dim, length in zip(model.named_vars_to_dims.get(name, ()), array.shape, strict=False)
                if model.coords.get(dim) is not None and len(model.coords[dim]) != length
            }
            with pytensor.config.change_flags(mode=NO_COMPILER):  # PyMC evaluates each dimension's length
                pm.set_data(arrays, model, coords=numbered | dict(coords or {}))
        except InputError:
            raise
        except (ValueError, TypeError, pm.exceptions.ShapeError) as error:
            raise InputError(f"PyMC refused the new data: {error}") from None
        return model

    def with_priors(self, priors: Any) -> Self:
        names = list(self.posterior.top_level)
        given = dict.fromkeys(names, priors) if isinstance(priors, str) else priors
        read = {match(name, names): read_prior(prior, name) for name, prior in given.items()}
        for name in (name for name, prior in read.items() if prior.parents or prior.is_jeffreys):
            raise InputError(f"In a wrapped model, write the prior {read[name]} for {name} in PyMC itself.")
        flat = (self.flat - read.keys()) | {name for name, prior in read.items() if prior.flat}
        proper = {name: prior for name, prior in read.items() if not prior.flat}
        if not proper:
            return replace(self, flat=frozenset(flat))
        options = self.compiled.options
        marks = replace(options.marks, defaults=options.marks.defaults - proper.keys())
        return replace(
            self,
            compiled=self.compiled.changed(self._replaced(proper), options._replace(marks=marks)),
            flat=frozenset(flat),
        )

    def _replaced(self, priors: Mapping[str, Any]) -> Any:
        model = copy_of(self._model)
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
        """Together, so that a prior that depends on another has its parent's draws."""
        top = self._terms.top
        flat = {rv for rv in top if type(rv.owner.op).__name__ in ("FlatRV", "HalfFlatRV")}
        proper = [rv for rv in top if not flat.intersection(ancestors([rv]))]
        try:
            draws = pm.draw(proper, _PRIOR_DRAWS, random_seed=rng, **IN_PYTHON) if proper else []
        except NotImplementedError:  # a density that has no sampler
            return {}
        return {rv.name: each for rv, each in zip(proper, draws, strict=True)}

    def normalised(self) -> Self:
        model, terms = self._model, self._terms
        cut = [rv.name for rv in model.free_RVs if type(model.rvs_to_transforms[rv]) is not type(default_transform(rv))]
        potentials = [name for name, role in terms.roles.items() if role == "prior"]
        improper = [*self.flat, *(rv.name for rv in model.free_RVs if type(rv.owner.op).__name__ in _UNNORMALISED)]
        causes = {
            f"the discrete {listing(terms.discrete)}": terms.discrete,
            f"the Potential {listing(potentials)}, whose integral is not known": potentials,
            f"a transform of its own on {listing(cut)}, which may cut off part of the prior": cut,
            f"a prior on {listing(improper)} that does not integrate to 1": improper,
        }
        for cause in (cause for cause, holds in causes.items() if holds):
            raise InputError(f"The evidence cannot be found for a model with {cause}. Compare models by LOO.")
        return self

    def unordered_draws(self, rng: np.random.Generator) -> None:
        return None

    def _unscaled(self, name: str, values: Values, draws: xr.Dataset) -> np.ndarray:
        """Bambi leaves out each offset, and keeps its product with an sd."""
        terms, scaled = self._terms, name.removesuffix("_offset")
        [product] = posterior_values(draws, [replace(terms.variables[name], name=scaled)]).values()
        ones = {v.name: values.get(v.name, np.ones((len(product), *v.shape))) for v in terms.variables.values()}
        [points] = terms.forward(flatten(terms.variables.values(), ones))
        return product / terms.derive(points)[terms.deterministics.index(scaled)]

    def _free_values(self, draws: xr.Dataset) -> Values:
        terms, is_bambis = self._terms, is_from_bambi(draws)
        left_out = [name for name in terms.variables if is_bambis and name not in draws and name.endswith("_offset")]
        values = posterior_values(draws, [v for name, v in terms.variables.items() if name not in left_out])
        values = bambi.recentred(values, self.centring) if is_bambis else values
        return values | {name: self._unscaled(name, values, draws) for name in left_out}

    def points_of(self, draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray | None]:
        terms, size = self._terms, self.posterior.space.size
        [points] = terms.forward(flatten(terms.variables.values(), self._free_values(draws)))
        return points[:, :size], points[:, size:] if terms.latent else None

    def _free(self, draws: xr.Dataset) -> xr.Dataset:
        return dataset(self._terms.variables.values(), self._free_values(draws), draws.sizes["chain"])

    def predict(
        self, fit: Fit, data: Any, request: Request, rng: np.random.Generator, **options: Any
    ) -> pd.DataFrame | xr.DataArray:
        model = self._with_data({} if data is None else data, options.get("coords"))
        if not model.observed_RVs:
            raise InputError("The model has no observed variable to predict.")
        names = [rv.name for rv in model.observed_RVs]
        observed = model[match(options.get("var_name") or names[0], names)]
        observed = observed if data is None else on_its_parameters_rows(observed)
        if isinstance(fit, Estimate):
            draws = dataset(self._terms.variables.values(), estimate_values(fit, rng), 1)
        else:
            draws = self._free(fit["posterior"].to_dataset())
        centres, spread = predicted(model, observed, draws, request, rng)
        if request.draws:
            return request.as_draws(spread, draws, range(spread.shape[1]))
        low, high = np.quantile(spread, tails(request.prob), axis=0, method="inverted_cdf")
        table = pd.DataFrame({"mean": (spread if centres is None else centres).mean(axis=0), "low": low, "high": high})
        if not isinstance(fit, Estimate):
            return table
        table = table if centres is None else table.assign(mean=centres[0])
        return table.assign(low=np.nan, high=np.nan) if fit.se.isna().any() else table

    def sample_prior(self, count: int, rng: np.random.Generator) -> xr.Dataset:
        if self._model.potentials or self.flat:
            raise InputError("PyMC cannot draw from a prior that has Potentials or is flat.")
        names = [*self._terms.variables, *self._terms.deterministics]
        try:
            found = pm.sample_prior_predictive(count, self._model, names, random_seed=rng, compile_kwargs=IN_PYTHON)
        except NotImplementedError as error:
            raise InputError(f"PyMC cannot draw from this prior: {str(error).splitlines()[0]}") from None
        return found["prior"].to_dataset()

    def replicate(self, draws: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
        names = [rv.name for rv in self._model.observed_RVs]
        if not names:
            raise InputError("The model has no observed variable to replicate.")
        return simulate(self._model, self._free(draws), names, rng)

    def membership(self, fit: Fit) -> xr.Dataset:
        raise InputError("membership needs a model from pmlik.mixture.")
