"""A model from `iid`, `regression` or `mixture`: a design, its rows and its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.density.groups.marginal import marginal_likelihood
from pmlik.density.posterior import Posterior
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.density.rows.hyperparameters import started, with_hyperparameters
from pmlik.density.rows.jeffreys import Jeffreys
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.priors import RowPriors, row_priors
from pmlik.density.rows.starts import cannot_conflict
from pmlik.density.target import defined
from pmlik.density.traits import Kinks, Modes
from pmlik.design import inputs, multipliers
from pmlik.design.columns import frames
from pmlik.design.design import PREDICTIVE_ROLES, Design
from pmlik.design.matrices.names import names_taken_by
from pmlik.domains import Ordered
from pmlik.errors import FitError, InputError, listing, warn
from pmlik.inference.datasets import dataset
from pmlik.inference.estimate import Estimate
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.search import guided
from pmlik.inference.sampling.given import posterior_values
from pmlik.language import Functional
from pmlik.parallel import chunks
from pmlik.parameters import Values, Variable, batch_size, flatten, read_point
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import Prior
from pmlik.priors.statement import Addressees
from pmlik.sources import describe, export, functionals, prediction
from pmlik.sources.data import Data
from pmlik.sources.forecaster import ENTRIES_AT_ONCE, Forecaster
from pmlik.sources.nesting import boundary_parameters
from pmlik.sources.population import draw_effects
from pmlik.sources.prior_draws import as_parameters, draw_priors, proper_form
from pmlik.sources.request import Request
from pmlik.sources.source import Fit, Source, tally

_FURTHEST_UNITLESS = 300  # stands for an edge of the domain, where only coordinates can be taken
_PRIOR_DRAWS = 20_000
_ORDER_DRAWS = 400_000  # from the priors, to find the share that is in order


@dataclass(frozen=True)
class Built(CachesStayBehind):
    """Parameters with no prior ``stated`` have the data's defaults.

    A default that came from other data, or from a file, is stated. If it is centred, it has its ``stated_centres``.
    """

    data: Data
    stated: Mapping[str, Prior] = field(default_factory=dict)
    stated_centres: Mapping[str, np.ndarray] = field(default_factory=dict)
    predict_options = PREDICTIVE_ROLES

    @classmethod
    def build(cls, design: Design, data: Any, priors: Any, **options: Any) -> Self:
        built = cls(Data.read(*inputs.gather(design, data, options))).with_priors(priors)
        built._check_possible()
        return built

    def _check_possible(self) -> None:
        """A user's family may lack a part that these rows need, or allow less than the support that it states."""
        family, rows, flat = self.design.family, self.data.rows.rows, self.mle.posterior
        if family.start or family.quadratic or not rows.in_memory:
            return
        if not flat.traits.has_moving_support:  # else another start may allow it
            impossible = self.data.given_effects.at_natural(flat.space.natural(flat.start[None]))[0] == -np.inf
            y = pd.Series(rows.table["y"], self.data.frame.index, name=self.design.response[0])
            frames.refuse(y, impossible, f"the {family.name} family gives it no probability")

    @property
    def design(self) -> Design:
        return self.data.design

    @property
    def mle(self) -> Maximiser:
        return self.data.mle

    @property
    def _defaults(self) -> Mapping[str, Prior]:
        return {} if self.stated.keys() >= self.design.layout.index.keys() else self.data.defaults

    @cached_property
    def _addressees(self) -> Addressees:
        design = self.design
        scalars = [variable.name for variable in design.family_variables if not variable.shape]
        coefficients = [variable for predictor in design.predictors for variable in predictor.terms]
        others = [*self.data.variables, *coefficients, *self.data.likelihood.derived]
        taken = {design.name, "row", *names_taken_by(others)}
        return Addressees(design.layout.variables, scalars, design.fixed.keys(), taken)

    @cached_property
    def hyperparameters(self) -> list[Variable]:
        return self._addressees.hyperparameters(self.stated)

    @property
    def _variables(self) -> list[Variable]:
        return [*self.data.variables, *self.hyperparameters]

    @cached_property
    def priors(self) -> Mapping[str, Prior]:
        """Each variable's, followed by those of any of its labels."""
        found = {}
        for variable in (*self.design.layout.variables, *self.hyperparameters):
            found[variable.name] = self.stated.get(variable.name) or self._defaults[variable.name]
            found |= {label: self.stated[label] for label in variable.labels if label in self.stated}
        return found

    @property
    def centres(self) -> Mapping[str, np.ndarray]:
        needs_own = any(prior.centred and name not in self.stated_centres for name, prior in self.priors.items())
        return {**(self.data.from_moments.centres if needs_own else {}), **self.stated_centres}

    @cached_property
    def _rows(self) -> RowLikelihood:
        """The likelihood given any group effects, with a coordinate for each hyperparameter."""
        if not self.hyperparameters:
            return self.data.given_effects
        return RowLikelihood(with_hyperparameters(self.data.rows, self.hyperparameters))

    @cached_property
    def _terms(self) -> RowPriors:
        terms = row_priors(self._rows.data, self.priors, self.centres)
        return Jeffreys.of(terms, self._rows) if any(prior.is_jeffreys for prior in self.stated.values()) else terms

    @cached_property
    def posterior(self) -> Posterior:
        """Default priors need the MLE, so its search is already done.

        That search guides this one where there is one mode, or where no prior can conflict with the data.
        """
        if self.hyperparameters:
            likelihood = marginal_likelihood(self._rows)
            return Posterior.of(
                likelihood, Hierarchy.of(self._terms, likelihood, started(self._rows.guess, self._terms.stated)[1])
            )
        posterior = Posterior.of(self.data.likelihood, self._terms)
        if not self._defaults or isinstance(mle := self.mle.rough(), FitError):
            return posterior
        is_weak = all(cannot_conflict(term, self.data.rows) for term in posterior.top_level.values())
        leads_to_all = posterior.traits.modes is Modes.ONE or (is_weak and not self.design.family.has_own_starts)
        has_same_coordinates = posterior.space.box.intervals == mle.posterior.space.box.intervals
        is_guided = leads_to_all and has_same_coordinates and posterior.traits.kinks is not Kinks.LIKELY
        return guided(posterior, mle.search) if is_guided else posterior

    @property
    def functionals(self) -> Mapping[str, Functional]:
        return functionals.functionals_of(self.data)

    def pymc(self) -> Any:
        return export.export(self._rows.data, self._terms, self.posterior)

    def with_data(self, data: Any, **options: Any) -> Self:
        changed = type(self)(Data.read(*inputs.gather(self.design, data, options)), self.priors, self.centres)
        changed._check_possible()
        return changed

    def with_priors(self, priors: Any) -> Self:
        if "se" in self.design.roles and isinstance(priors, Mapping) and multipliers.SCALE in priors:
            raise InputError("se takes the place of sigma, so sigma cannot have a prior. To keep it, use precision.")
        changed = replace(self, stated=self._addressees.restated(self.stated, priors))
        has_labels = changed.stated.keys() - {variable.name for variable in changed._variables}
        if has_labels or any(prior.is_jeffreys for prior in changed.stated.values()):
            _ = changed._terms  # so that one which does not suit the model is refused here
        return changed

    def log_likelihood(self, point: Mapping[str, Any], pointwise: bool) -> Any:
        flat, rows, likelihood = self.mle.posterior, self.data.rows, self.data.given_effects
        hyperparameters = [variable.name for variable in self.hyperparameters]
        values, batch = read_point(
            {k: v for k, v in dict(point).items() if k not in hyperparameters}, flat.space.variables
        )
        with np.errstate(all="ignore"):
            natural = flat.space.unreport(values)
        if pointwise and self.design.groups:
            raise InputError("With group effects integrated out, the likelihood does not split by row.")
        if pointwise:
            return rows.repeated(defined(likelihood.at_natural(natural))).reshape(*batch, -1)
        if self.design.groups or not likelihood.in_memory:
            points = flat.space.unconstrain(natural)
            points = np.where(flat.unitless, points.clip(-_FURTHEST_UNITLESS, _FURTHEST_UNITLESS), points)
            if self.design.groups and flat.traits.no_estimate:
                raise flat.traits.no_estimate.error()
            if self.mle.refusal:
                warn(f"This log-likelihood is only approximate. {self.mle.refusal}")
            return self.mle.with_settled_rule(flat).value(points).reshape(batch)[()]
        on_reduced = likelihood if rows.reduced is rows.rows else likelihood.on(rows.reduced)
        totals = [
            defined(on_reduced.at_natural({name: value[part] for name, value in natural.items()}))
            @ rows.reduced.table["weight"]
            for part in chunks(int(np.prod(batch)), len(rows.reduced), 4 * ENTRIES_AT_ONCE)
        ]
        return np.concatenate(totals).reshape(batch)[()]

    def points_of(self, draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray | None]:
        values, space = posterior_values(draws, self._variables), self.posterior.space
        effects = self.data.likelihood.derived
        return space.unconstrain(space.unreport(values)), flatten(effects, values) if effects else None

    def equations(self) -> list[str]:
        return describe.equations(self.design)

    def data_notes(self) -> list[str]:
        return [*describe.data_notes(self.design, self.data.rows.rows), *filter(None, [self.data.omission])]

    def observations(self) -> pd.DataFrame:
        rows, family = self.data.rows.rows, self.design.family
        table = rows.responses()
        columns = list(np.atleast_2d(table["y"]))
        if self.design.levels and not family.multivariate:  # codes depend on the order of the levels
            columns = [np.argsort(np.argsort(self.design.levels))[table["y"].astype(int)]]
        columns += [table[name] for name in ("lower", "upper") if name in table]
        found = tally(columns, table["weight"], family.values.discrete)
        is_exact = self.data.rows.sample_of(table).is_exact
        atoms = [atom for atom in family.values.atoms if (is_exact & (table["y"] == atom)).any()]
        return found.rename_axis(f"density with a mass at {listing(atoms)}") if atoms else found

    def edges_of(self, null: Source) -> list[str] | None:
        return boundary_parameters(self.data.rows, null.data.rows) if isinstance(null, Built) else None

    def prior_draws(self, rng: np.random.Generator, count: int = _PRIOR_DRAWS) -> Values:
        draws = as_parameters(self._terms, draw_priors(self._terms, count, rng))
        return {name: value for name, value in self.design.family.report(draws).items() if not np.isnan(value).all()}

    def normalised(self) -> Self:
        """A flat prior on a bounded domain is 1 there, so it gives way to the uniform one."""
        variables = {key: v for v in self._terms.layout.variables for key in (v.name, *v.labels)}
        flat = {key: proper_form(variables[key], prior) for key, prior in self.priors.items() if prior.flat}
        return self.with_priors(flat) if flat else self

    def unordered_draws(self, rng: np.random.Generator) -> Values | None:
        has_order = any(isinstance(variable.domain, Ordered) for variable in self.design.layout.variables)
        is_exchangeable = self.design.family.is_exchangeable(self.design.fixed)
        return draw_priors(self._terms, _ORDER_DRAWS, rng) if has_order or is_exchangeable else None

    def _frame_in_memory(self) -> pd.DataFrame:
        _ = self.data.rows.rows.table  # refuses Dask data
        return self.data.frame

    def predict(
        self, fit: Fit, data: Any, request: Request, rng: np.random.Generator, **options: Any
    ) -> pd.DataFrame | xr.DataArray:
        design, has_options = self.design, any(option is not None for option in options.values())
        if data is None and not has_options and design.columns(with_response=False):
            frame = self._frame_in_memory()
        else:
            read = {name for factor in design.factors(with_response=False) for name in factor.columns}
            needs_own_rows = data is None and read.difference(design.only_grouping)
            design, frame = inputs.for_prediction(design, self._frame_in_memory() if needs_own_rows else data, options)
        return prediction.predict(self.data, design, frame, fit, request, rng)

    def sample_prior(self, count: int, rng: np.random.Generator) -> xr.Dataset:
        values = self.prior_draws(rng, count)
        if improper := [v.name for v in self.posterior.space.variables if v.name not in values]:
            raise InputError(f"The prior on {listing(improper)} is improper, so nothing can be drawn from it.")
        for group in self.design.groups:
            effects = draw_effects(self.design, group, values, len(group.levels), rng)
            values[group.variable.name] = effects.reshape(count, *group.variable.shape)
        return dataset(self._variables, values, 1)

    def replicate(self, draws: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
        parts = Forecaster.on_training_rows(self.data.rows, posterior_values(draws, self.data.variables)).parts()
        y, observed = np.concatenate([part.responses(rng) for part in parts], axis=1), self.data.likelihood.observed()
        return dataset(observed, {self.design.name: y}, draws.sizes["chain"])

    def membership(self, fit: Fit) -> xr.Dataset:
        family, rows = self.design.family, self.data.rows
        if isinstance(fit, Estimate):
            natural = fit.posterior.space.natural(fit.mode.point[None])
        else:
            natural = family.unreport(posterior_values(fit["posterior"].dataset, self.data.variables))
        sample, count, means = rows.sample_of(rows.rows.table), batch_size(natural), dict[str, Any]()
        for part in chunks(count, len(sample.weight), ENTRIES_AT_ONCE):
            own = {name: value[part] for name, value in natural.items()}
            for name, found in family.memberships(sample, own, self.design.fixed).items():
                means[name] = means.get(name, 0) + found.sum(axis=1).T / count
        coords = {"row": self.data.frame.index.to_numpy(), "component": range(len(family.part_names))}
        return xr.Dataset({name: (list(coords), mean) for name, mean in means.items()}, coords)
