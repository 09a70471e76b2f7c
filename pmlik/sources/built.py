"""A model from `iid`, `regression` or `mixture`: a design, its rows and its priors."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.density.base import defined
from pmlik.density.rows.density import RowDensity
from pmlik.density.rows.grouped import GroupedLikelihood
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.multilevel import MultilevelDensity
from pmlik.density.rows.prior_terms import PriorTerms
from pmlik.density.rows.starts import Guess
from pmlik.design import inputs, partitions
from pmlik.design.columns import frames
from pmlik.design.design import Design
from pmlik.design.rows import Rows
from pmlik.domains import Ordered
from pmlik.errors import InputError, listing, warn
from pmlik.inference.estimate import Estimate
from pmlik.inference.sampling import draws as trees
from pmlik.parallel import chunks
from pmlik.parameters import Values, batch_size, read_point
from pmlik.priors.prior import Prior
from pmlik.priors.reading import resolve
from pmlik.sources import describe, export, prediction
from pmlik.sources.nesting import boundary_parameters
from pmlik.sources.source import Fit, Source, tally


@dataclass(frozen=True)
class Data:
    """Checked rows, the frame that they came from, and the account of what was left out."""

    frame: Any
    guess: Guess
    given: int
    dropped: Mapping[str, int]

    @classmethod
    def read(cls, design: Design, frame: Any) -> "Data":
        rows: Rows
        if partitions.is_dask(frame):
            design = design if design.learnt else partitions.learn(design, frame)
            rows = found = partitions.PartitionedRows(design, frame)
            given, dropped, count = found.given, found.dropped, len(found)
        else:
            design, table, kept, dropped = design.read(frame)
            rows, given, count = Rows(table), len(frame), int(kept.sum())
            frame = frame if count == given else frame[kept]
        if not count:
            raise InputError(f"The data has no usable rows{f' ({_reasons(dropped)})' if dropped else ''}.")
        data = cls(frame, Guess((GroupedLikelihood if design.groups else RowLikelihood)(design, rows)), given, dropped)
        if any(reason.startswith("missing") for reason in dropped):
            warn(data.omission)
        return data

    @property
    def design(self) -> Design:
        return self.guess.design

    @property
    def omission(self) -> str:
        left_out = self.given - len(self.guess.likelihood.rows)
        return f"Dropped {left_out:,} of {self.given:,} rows ({_reasons(self.dropped)})." if left_out else ""


def _reasons(dropped: Mapping[str, int]) -> str:
    return listing(f"{reason}: {count:,}" for reason, count in Counter(dropped).most_common())


@dataclass(frozen=True)
class Built:
    """``centres`` holds the covariate means at which each centred default prior was set."""

    data: Data
    priors: Mapping[str, Prior]
    centres: Mapping[str, np.ndarray]
    predict_options = ("trials", "offset")

    @classmethod
    def build(cls, design: Design, data: Any, priors: Any, **options: Any) -> Self:
        read = Data.read(*inputs.gather(design, data, options))
        built = cls(read, *read.guess.priors()).with_priors(priors)
        built._check_possible()
        return built

    def _check_possible(self) -> None:
        """A user's family may allow less than the support that it states."""
        density = self.density
        if density.family.start is None and density.in_memory and not density.walled and not density.family.quadratic:
            impossible = density.likelihood.pointwise(density.natural(density.start[None]))[0] == -np.inf
            y = pd.Series(density.likelihood.rows.table["y"], self.data.frame.index, name=self.design.response[0])
            frames.refuse(y, impossible, f"the {density.family.name} family gives it no probability")

    @property
    def design(self) -> Design:
        return self.data.guess.design

    @cached_property
    def density(self) -> RowDensity:
        guess, prior = self.data.guess, PriorTerms(self.design.layout, self.priors, self._shear())
        return (MultilevelDensity if self.design.groups else RowDensity)(guess.likelihood, prior, guess)

    def _shear(self) -> np.ndarray | None:
        layout, slots = self.design.layout, self.data.guess.likelihood.slots
        shear = None
        for predictor in self.design.predictors:
            name = predictor.intercept if predictor.has_intercept else str(self.design.family.baseline)
            if name in self.priors and self.priors[name].centred:
                shear = np.eye(layout.size) if shear is None else shear
                own = [slot for slot in slots.linear if slot.parameter == predictor.parameter]
                for at, slot in zip(layout.index[name].flat, own, strict=False):
                    shear[at, slot.index] = self.centres[name] * (1 if predictor.has_intercept else -1)
        return shear

    def pymc(self) -> Any:
        return export.export(self.density)

    def with_data(self, data: Any, **options: Any) -> Self:
        changed = replace(self, data=Data.read(*inputs.gather(self.design, data, options)))
        changed._check_possible()
        return changed

    def with_priors(self, priors: Any) -> Self:
        for name in self.design.fixed.keys() & set(priors if isinstance(priors, Mapping) else ()):
            raise InputError(f"{name} is fixed, so it cannot have a prior.")
        return replace(self, priors={**self.priors, **resolve(priors, self.design.layout.variables)})

    def log_likelihood(self, point: Mapping[str, Any], pointwise: bool) -> Any:
        density = self.density
        likelihood, flat = density.likelihood, density.flat()
        values, batch = read_point(point, density.variables)
        with np.errstate(all="ignore"):
            natural = density.unreport(values)
        if pointwise and density.latent:
            raise InputError("With group effects integrated out, the likelihood does not split by row.")
        if pointwise:
            return density.repeated(defined(likelihood.pointwise(natural))).reshape(*batch, -1)
        if density.latent or not density.in_memory:
            points = flat.unconstrain(natural)
            return flat.value(np.where(flat.unitless, points.clip(-300, 300), points)).reshape(batch)[()]
        small = likelihood if likelihood.reduced is likelihood.rows else likelihood.on(likelihood.reduced)
        totals = [
            defined(small.pointwise({name: value[part] for name, value in natural.items()}))
            @ small.rows.table["weight"]
            for part in chunks(int(np.prod(batch)), len(small.rows), 4_000_000)
        ]
        return np.concatenate(totals).reshape(batch)[()]

    def equations(self) -> list[str]:
        return describe.equations(self.design)

    def data_notes(self) -> list[str]:
        return [*describe.data_notes(self.design, self.density.likelihood.rows), *filter(None, [self.data.omission])]

    def observations(self) -> pd.DataFrame:
        rows, family = self.density.likelihood.rows, self.design.family
        table = rows.responses()
        columns = list(np.atleast_2d(table["y"]))
        if self.design.levels and not family.multivariate:  # codes depend on the order of the levels
            columns = [np.argsort(np.argsort(self.design.levels))[table["y"].astype(int)]]
        columns += [table[name] for name in ("lower", "upper") if name in table]
        return tally(columns, table["weight"], family.values.discrete)

    def edges_of(self, null: Source) -> list[str] | None:
        return (
            boundary_parameters(self.density.likelihood, null.density.likelihood) if isinstance(null, Built) else None
        )

    def prior_draws(self, rng: np.random.Generator, count: int = 20_000) -> Values:
        layout, shear, draws = self.design.layout, self.density.prior.shear, {}
        for variable in layout.variables:
            prior, shape = export.proper_form(variable, self.priors[variable.name]), (count, *variable.shape)
            if prior.name == "LKJCorr":
                draws[variable.name] = export.draw_correlations(float(prior.arguments["eta"]), shape, rng)
            else:
                draws[variable.name] = np.full(shape, np.nan) if prior.flat else prior.draw(shape, rng)
            if isinstance(variable.domain, Ordered):
                draws[variable.name].sort(axis=-1)
        if shear is not None:
            points = layout.unconstrain(draws)
            centred = [name for name, prior in self.priors.items() if prior.centred]
            for at in np.flatnonzero((shear != np.eye(len(shear))).any(axis=1)):
                slopes = np.flatnonzero(shear[at] - np.eye(len(shear))[at])
                points[:, at] -= points[:, slopes] @ shear[at, slopes]
            draws |= {name: value for name, value in layout.constrain(points).items() if name in centred}
        return {name: value for name, value in self.design.family.report(draws).items() if not np.isnan(value).all()}

    def predict(
        self, fit: Fit, data: Any, kind: str, prob: float, rng: np.random.Generator, **options: Any
    ) -> pd.DataFrame:
        if (
            data is None
            and not any(v is not None for v in options.values())
            and self.design.columns(with_response=False)
        ):
            design, frame = (
                self.design,
                self.data.frame if self.density.in_memory else self.density.likelihood.rows.table,
            )
        else:
            design, frame = inputs.for_prediction(self.design, data, options)
        return prediction.predict(self.density, design, frame, fit, kind, prob, rng)

    def replicate(self, draws: xr.Dataset | None, count: int, rng: np.random.Generator) -> xr.Dataset:
        density = self.density
        if draws is None:
            values = self.prior_draws(rng, count)
            if improper := [v.name for v in density.variables if v.name not in values]:
                raise InputError(f"The prior on {listing(improper)} is improper, so nothing can be drawn from it.")
            for group in self.design.groups:
                values[group.variable.name] = prediction.draw_effects(
                    self.design, group, values, len(group.levels), rng
                )
        else:
            values = prediction.posterior_values(draws, [*density.variables, *density.derived])
        y = np.concatenate(
            [p.responses(rng) for p in prediction.Forecaster.on_training_rows(density, values).parts()], axis=1
        )
        return trees.dataset(density.observed(), {self.design.name: y}, 1 if draws is None else draws.sizes["chain"])

    def membership(self, fit: Fit) -> xr.Dataset:
        density = self.density
        if isinstance(fit, Estimate):
            values = fit.density.values(fit.search.best.point[None])
        else:
            values = prediction.posterior_values(fit["posterior"].dataset, list(density.variables))
        natural, sample = density.unreport(values), density.likelihood.sample_of(density.likelihood.rows.table)
        count, means = batch_size(natural), dict[str, Any]()
        for part in chunks(count, len(sample.weight), 1_000_000):
            own = {name: value[part] for name, value in natural.items()}
            for name, found in density.family.memberships(sample, own, self.design.fixed).items():
                means[name] = means.get(name, 0) + found.sum(axis=1).T / count
        coords = {"row": self.data.frame.index.to_numpy(), "component": range(len(density.family.part_names))}
        return xr.Dataset({name: (list(coords), mean) for name, mean in means.items()}, coords)
