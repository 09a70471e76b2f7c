"""A model's observations, in the one form that the plots of data need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.sources.built import Built

MOST_POINTS = 2_000  # in a scatter; more would only hide each other


@dataclass(frozen=True)
class Observed:
    """``y`` is over (row) or (row, column), and holds a stand-in where a row is ``censored``.

    ``above`` is the limit of a row that is only known to exceed it, and otherwise NaN.
    """

    variable: str
    names: tuple[str, ...]
    y: np.ndarray
    weight: np.ndarray
    censored: np.ndarray
    above: np.ndarray
    discrete: bool
    outcomes: tuple[Any, ...] = ()
    truncation_varies: bool = False

    def rows(self, index: Any) -> Self:
        arrays: dict[str, Any] = {n: getattr(self, n)[index] for n in ("y", "weight", "censored", "above")}
        return replace(self, **arrays)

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

    @property
    def is_right_censored(self) -> bool:
        """Wherever it is censored at all."""
        return not (self.censored & np.isnan(self.above)).any()

    @property
    def censoring_note(self) -> str:
        return f"{self.weight[self.censored].sum():,.0f} of {self.weight.sum():,.0f} observations are censored."

    def survival(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps of the Kaplan-Meier curve."""
        if not self.is_right_censored or self.truncation_varies:
            raise InputError(
                "An empirical curve needs all censoring to be on the right, and one truncation for all rows."
            )
        times, at = np.unique(np.where(self.censored, self.above, self.y), return_inverse=True)
        at_risk = np.bincount(at, self.weight)[::-1].cumsum()[::-1]
        return times, np.cumprod(1 - np.bincount(at, self.weight * ~self.censored) / at_risk)


def built(model: Model) -> Built:
    if not isinstance(model.source, Built):
        raise InputError("A wrapped model has no family or predictors to draw. Use its predictive checks.")
    return model.source


def estimate_of(model: Model, fit: Estimate | None) -> Estimate:
    if fit is None:
        return model.find_MLE()
    if not isinstance(fit, Estimate) or list(fit.params.index) != model.source.mle.posterior.parameters.labels:
        raise InputError("fit must come from this model's find_MLE or find_MAP; draws go to plot_predictive.")
    return fit


def _of_built(source: Built) -> Observed:
    design, table = source.design, source.data.rows.rows.table
    family, endless = design.family, np.full(len(table["weight"]), np.inf)
    lower, upper = table.get("lower", -endless), table.get("upper", endless)
    return Observed(
        design.name,
        design.response,
        table["y"].T,
        table["weight"],
        np.isfinite(lower) | np.isfinite(upper),
        np.where(np.isfinite(lower) & np.isinf(upper), lower, np.nan),
        family.values.discrete,
        (design.levels or (0, 1)) if family.values.labelled else (),
        any((table[end] != table[end][0]).any() for end in ("low", "high") if end in table),
    )


def observed(model: Model) -> Observed:
    """The response; of a wrapped model, its first observed variable with all entries pooled."""
    if isinstance(model.source, Built):
        return _of_built(model.source)
    for variable, data in model.source.posterior.likelihood.observed().items():
        y, name = data.ravel(), variable.name
        exact, discrete = np.zeros(len(y), dtype=bool), y.dtype.kind != "f"
        outcomes = (0, 1) if discrete and np.isin(y, (0, 1)).all() else ()
        return Observed(name, (name,), y, np.ones(len(y)), exact, np.full(len(y), np.nan), discrete, outcomes)
    raise InputError("The model has no observed variable to draw.")
