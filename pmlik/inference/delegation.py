"""Running PyMC's own optimiser or sampler, with pmlik's checks around it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmlik import limits
from pmlik.density.base import Density
from pmlik.inference.estimate import Estimate
from pmlik.inference.modes.search import find_modes
from pmlik.inference.sampling import choice as sampling


def find_map(
    model: Any, density: Density, method: str, initvals: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Estimate, list[str]]:
    """The verified MAP from where ``pm.find_MAP`` stops, and a note if that was not it."""
    if initvals is not None:
        initvals = {name: value[0] for name, value in density.natural(density.locate(initvals)[None]).items()}
    settings = {"jitter": False, "progressbar": False, **options, "return_inferencedata": True}
    theirs = pm.find_MAP(method, model=model, initvals=initvals, **settings)["posterior"]
    point = density.unconstrain({name: theirs[name].values[0] for name in density.coordinates})[0]
    usable = np.isfinite(point).all()
    fit = Estimate("MAP", density, find_modes(density, point if usable else None))
    gap = fit.search.best.value - (density.value(point[None])[0] if usable else -np.inf)
    note = f"pm.find_MAP stopped {gap:.3g} below the maximum log posterior. This is the verified maximum instead."
    return fit, [note] if gap > 1e-3 else []


def sample(model: Any, density: Density, log_likelihood: bool | None, options: Mapping[str, Any]) -> xr.DataTree:
    sampling.check_size(density, options["draws"], options["chains"])
    if density.declared:
        sampling.modes_if_any(density)  # refuses an improper posterior
    tree = pm.sample(model=model, **options)
    top_level = [rv.name for rv in model.free_RVs if rv.name in density.priors]
    pm.stats.compute_log_prior(tree, var_names=top_level, model=model, progressbar=False)
    if log_likelihood is None:
        log_likelihood = options["draws"] * options["chains"] * density.n <= limits.POINTWISE_BY_DEFAULT
    if log_likelihood:
        pm.compute_log_likelihood(tree, model=model, progressbar=False)
    tree.attrs["method"] = "pymc"
    return tree
