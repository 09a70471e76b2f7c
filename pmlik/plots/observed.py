"""A model's observations, in the one form that the plots of data need."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pmlik.errors import InputError
from pmlik.families.censoring import LIMITS
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.plots.empirical import Spans, Steps, kaplan_meier, turnbull
from pmlik.sources.built import Built
from pmlik.sources.source import Fit

MOST_POINTS = 2_000  # in a scatter; more would only hide each other


@dataclass(frozen=True)
class Observed:
    """``y`` is over (row) or (row, column), and holds a stand-in where a row is censored.

    ``limits`` holds each row's ends of censoring and truncation, of the kinds that any row has.
    """

    variable: str
    names: tuple[str, ...]
    y: np.ndarray
    weight: np.ndarray
    discrete: bool
    outcomes: tuple[Any, ...] = ()
    limits: Mapping[str, np.ndarray] = field(default_factory=dict)
    atoms: tuple[float, ...] = ()

    def rows(self, index: Any) -> Self:
        limits = {name: ends[index] for name, ends in self.limits.items()}
        return replace(self, y=self.y[index], weight=self.weight[index], limits=limits)

    def expanded(self) -> Self:
        """A row for each observation, as replicated data has."""
        each = self.rows(np.arange(len(self.y)).repeat(self.weight.astype(int)))
        return replace(each, weight=np.ones(len(each.y)))

    def sample(self, most: int = MOST_POINTS) -> tuple[np.ndarray, str]:
        """The positions of some rows, always the same ones, and a note if they are not all."""
        count = len(self.y)
        if count <= most:
            return np.arange(count), ""
        chosen = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
        return chosen, f"Showing a random {most:,} of {count:,} rows."

    def _spans(self, start: str, stop: str) -> Spans:
        endless = np.full(len(self.y), np.inf)
        return Spans(self.limits.get(start, -endless), self.limits.get(stop, endless))

    @property
    def censored(self) -> np.ndarray:
        return np.isfinite(self._spans("lower", "upper")).any(axis=0)

    @property
    def sampled(self) -> Spans:
        """What truncation leaves possible."""
        return self._spans("low", "high")

    @property
    def truncation_varies(self) -> bool:
        return any((ends != ends[0]).any() for ends in self.sampled)

    def for_curves(self) -> Self:
        """Where it can be, a curve is of the sampled values, with no allowance for those that truncation hid."""
        if self.needs_truncation:
            return self
        return replace(self, limits={end: self.limits[end] for end in ("lower", "upper") if end in self.limits})

    @property
    def needs_truncation(self) -> bool:
        """Whether a curve must allow for it. With delayed entry, when a row is censored depends on when it entered."""
        return bool(self.censored.any() and self.truncation_varies)

    def replicated(self, y: np.ndarray) -> Self:
        """With simulated values, which are truncated like the data but not censored."""
        return replace(self, y=y, limits={end: self.limits[end] for end in ("low", "high") if end in self.limits})

    @property
    def censoring_note(self) -> str:
        count = self.weight[self.censored].sum()
        return f"{count:,.0f} of {self.weight.sum():,.0f} observations are censored." if count else ""

    @property
    def _needs_turnbull(self) -> bool:
        return bool(self.limits.keys() & {"upper", "high"})

    @property
    def estimator(self) -> str:
        """What the curve from `survival` is called."""
        return "Turnbull" if self._needs_turnbull else "Kaplan-Meier" if self.limits else "data"

    def survival(self) -> Steps:
        """Among the values that some row's truncation allows."""
        values = Spans(*np.where(self.censored, self._spans("lower", "upper"), self.y))
        if self._needs_turnbull:
            return turnbull(values, self.sampled, self.weight)
        return kaplan_meier(values, self.sampled.start, self.weight)


def built(model: Model) -> Built:
    if not isinstance(model.source, Built):
        raise InputError("A wrapped model has no family or predictors to draw. Use its predictive checks.")
    return model.source


def estimate_of(model: Model, fit: Fit | None) -> Estimate:
    if fit is None:
        return model.find_MLE()
    if not isinstance(fit, Estimate) or list(fit.params.index) != model.source.mle.posterior.parameters.labels:
        raise InputError("fit must come from this model's find_MLE or find_MAP; draws go to plot_predictive.")
    return fit


def _of_built(source: Built) -> Observed:
    design, table = source.design, source.data.rows.rows.table
    family, limits = design.family, {name: table[name] for name in LIMITS if name in table}
    outcomes = (design.levels or (0, 1)) if family.values.labelled else ()
    y, weight = table["y"].T, table["weight"]
    return Observed(
        design.name, design.response, y, weight, family.values.discrete, outcomes, limits, family.values.atoms
    )


def observed(model: Model) -> Observed:
    """The response; of a wrapped model, its first observed variable with all entries pooled."""
    if isinstance(model.source, Built):
        return _of_built(model.source)
    for variable, data in model.source.posterior.likelihood.observed().items():
        y, name = data.ravel(), variable.name
        discrete = y.dtype.kind != "f"
        outcomes = (0, 1) if discrete and np.isin(y, (0, 1)).all() else ()
        return Observed(name, (name,), y, np.ones(len(y)), discrete, outcomes)
    raise InputError("The model has no observed variable to draw.")
