"""A wrapped model's means and new responses, by PyMC's own simulation."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size

from pmlik.density.graph.terms import SERIES
from pmlik.errors import InputError, listing
from pmlik.internals import mean, rvs_in_graph
from pmlik.sources.request import Request

IN_PYTHON = {"mode": "FAST_COMPILE"}
_MEAN, _RESPONSE = "pmlik mean", "pmlik response"


def simulate(model: Any, draws: xr.Dataset, names: list[str], rng: np.random.Generator) -> xr.Dataset:
    """``draws`` has the free variables."""
    posterior = xr.DataTree.from_dict({"posterior": draws})
    is_series = any(type(model[name].owner.op).__name__.startswith(SERIES) for name in names)
    mode = {} if is_series else IN_PYTHON  # a loop over every step of every draw is worth compiling
    try:
        found = pm.sample_posterior_predictive(
            posterior, model, var_names=names, random_seed=rng, progressbar=False, compile_kwargs=mode
        )
    except (NotImplementedError, ValueError, AssertionError) as error:
        raise InputError(f"PyMC cannot draw {listing(names)} from this model: {str(error).splitlines()[0]}") from None
    return found["posterior_predictive"].to_dataset()


def on_its_parameters_rows(observed: Any) -> Any:
    """An observed variable takes its size from its data, which new rows need not have."""
    node = observed.owner
    if getattr(node.op, "ndims_params", None) is None:
        return observed
    # A censored or truncated distribution holds another, of the same size.
    inner = {
        each: on_its_parameters_rows(each) for each in node.inputs if each.name is None and each in rvs_in_graph([each])
    }
    parameters = [inner.get(each, each) for each in node.op.dist_params(node)]
    batches = [each[(..., *[0] * ndim)] for each, ndim in zip(parameters, node.op.ndims_params, strict=True)]
    rows = pt.broadcast_arrays(*(pt.zeros_like(each) for each in batches))[0]
    if rows.ndim != observed.ndim - node.op.ndim_supp or all(rows.type.broadcastable):
        return observed
    rebuilt = node.op.rv_op(*parameters) if inner else observed
    return change_dist_size(rebuilt, rows.shape)


def _statistic(observed: Any, request: Request) -> Any:
    if request.is_plain:
        return mean(observed)
    if not isinstance(request.survival, int | float | np.number | None):
        raise InputError(f"survival needs a value of the response, which is a number, not {request.survival!r}.")
    if request.survival is None:
        found = pm.icdf(observed, request.quantile, warn_rvs=False)
    else:
        at = request.survival if observed.dtype.startswith("float") else np.floor(request.survival)
        found = pt.exp(pm.logccdf(observed, at, warn_rvs=False))
    return pt.broadcast_to(found, observed.shape)


def predicted(
    model: Any, observed: Any, draws: xr.Dataset, request: Request, rng: np.random.Generator
) -> tuple[np.ndarray | None, np.ndarray]:
    """Over (draw, row): the statistic, if PyMC has a formula for it, and what was asked for. It adds to the model."""
    try:
        names = [pm.Deterministic(_MEAN, _statistic(observed, request), model=model).name]
    except NotImplementedError:
        if request.kind == "mean":
            what = "mean" if request.is_plain else "such formula"
            raise InputError(f"PyMC has no {what} for this response. Use kind='response'.") from None
        names = []
    if request.kind == "response":
        names.append(model.register_rv(observed.owner.clone().default_output(), _RESPONSE, default_transform=None).name)
    for rv in model.observed_RVs:  # its old data may not fit a dimension's new length
        model.named_vars_to_dims.pop(rv.name, None)
    found = simulate(model, draws, names, rng)
    arrays = [np.reshape(found[name].values, (draws.sizes["chain"] * draws.sizes["draw"], -1)) for name in names]
    return arrays[0] if _MEAN in names else None, arrays[-1]
