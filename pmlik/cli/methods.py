"""The ways that `fit` can fit, each with what it prints and what it saves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.errors import FitError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import Summary
from pmlik.model import Model
from pmlik.parameters import Variable, labels_of


class Method(StrEnum):
    compare = "compare"
    mle = "mle"
    map = "map"
    laplace = "laplace"
    posterior = "posterior"


@dataclass(frozen=True)
class Outcome:
    """``results`` go to ``--save``, and ``facts`` join the summary in the JSON."""

    summary: Summary
    results: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)


def run(method: Method, model: Model, prob: float, integration: Mapping[str, Any], **sampling: Any) -> Outcome:
    """``integration`` holds the options of `Model.find_MLE`."""
    match method:
        case Method.mle:
            return _of_estimate(model.find_MLE(**integration), prob)
        case Method.map:
            return _of_estimate(model.find_MAP(), prob)
        case Method.laplace:
            return _of_draws(method, model, model.laplace(**sampling), prob)
        case Method.posterior:
            return _of_draws(method, model, model.sample(**sampling), prob)
        case Method.compare:
            return of_comparison(model.compare(prob=prob, **sampling))


def _of_estimate(fit: Estimate, prob: float) -> Outcome:
    facts = {name: getattr(fit, name) for name in ("log_likelihood", "n_params", "aic", "bic", "boundary")}
    summary = fit.summary(prob)
    return Outcome(summary, {fit.kind.lower(): fit, "summary": summary}, facts)


def _summarised(posterior: xr.Dataset, **options: Any) -> pd.DataFrame:
    """``az.summary``, which fails on a variable that has the name of one of its own dimensions."""
    import arviz as az  # slow to import

    variables = [Variable(str(name), _coords(array)) for name, array in posterior.data_vars.items()]
    values = np.concatenate([array.values.reshape(*array.shape[:2], -1) for array in posterior.values()], axis=-1)
    return az.summary(az.from_dict({"posterior": {"value": values}}), **options).set_axis(labels_of(variables))


def _coords(array: xr.DataArray) -> dict[str, Any]:
    return {str(dim): array[dim].values.tolist() for dim in array.dims[2:]}


def _of_draws(method: Method, model: Model, tree: xr.DataTree, prob: float) -> Outcome:
    # Laplace's draws are independent, so the sampler's diagnostics would say nothing about them.
    title, kind = ("Laplace approximation", "stats") if method is Method.laplace else ("Posterior", "all")
    table = _summarised(
        tree["posterior"].to_dataset()[model.variable_names], kind=kind, ci_prob=prob, ci_kind="eti", round_to="none"
    )
    table = table.rename(columns=dict(zip(table.columns[2:4], ("low", "high"), strict=True)))
    notes = [f"low and high are the central {prob * 100:g}% interval.", f"Method: {tree.attrs['method']}."]
    summary = Summary.of(table, title, notes)
    return Outcome(summary, {method.value: tree, "summary": summary})


def of_comparison(comparison: Comparison) -> Outcome:
    fits = {name: comparison.estimates[name] for name in ("mle", "map")}
    found = {name: fit for name, fit in fits.items() if not isinstance(fit, FitError)}
    summary = comparison.summary()
    return Outcome(summary, {"posterior": comparison.posterior, **found, "summary": summary})
