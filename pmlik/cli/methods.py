"""The ways that `fit` can fit, each with what it prints and what it saves."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import xarray as xr

from pmlik.errors import FitError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import Summary
from pmlik.model import Model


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


def run(method: Method, model: Model, prob: float, **sampling: Any) -> Outcome:
    match method:
        case Method.mle:
            return _of_estimate(model.find_MLE(), prob)
        case Method.map:
            return _of_estimate(model.find_MAP(), prob)
        case Method.laplace:
            return _of_draws(method, model.laplace(**sampling), prob)
        case Method.posterior:
            return _of_draws(method, model.sample(**sampling), prob)
        case Method.compare:
            return of_comparison(model.compare(prob=prob, **sampling))


def _of_estimate(fit: Estimate, prob: float) -> Outcome:
    facts = {name: getattr(fit, name) for name in ("log_likelihood", "n_params", "aic", "bic", "boundary")}
    summary = fit.summary(prob)
    return Outcome(summary, {fit.kind.lower(): fit, "summary": summary}, facts)


def _of_draws(method: Method, tree: xr.DataTree, prob: float) -> Outcome:
    import arviz as az  # slow to import

    # Laplace's draws are independent, so the sampler's diagnostics would say nothing about them.
    title, kind = ("Laplace approximation", "stats") if method is Method.laplace else ("Posterior", "all")
    table = az.summary(tree, kind=kind, ci_prob=prob, ci_kind="eti", round_to="none")
    table = table.rename(columns=dict(zip(table.columns[2:4], ("low", "high"), strict=True)))
    notes = [f"low and high are the central {prob * 100:g}% interval.", f"Method: {tree.attrs['method']}."]
    summary = Summary.of(table, title, notes)
    return Outcome(summary, {method.value: tree, "summary": summary})


def of_comparison(comparison: Comparison) -> Outcome:
    fits = {name: comparison.estimates[name] for name in ("mle", "map")}
    found = {name: fit for name, fit in fits.items() if not isinstance(fit, FitError)}
    summary = comparison.summary()
    return Outcome(summary, {"posterior": comparison.posterior, **found, "summary": summary})
