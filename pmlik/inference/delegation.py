"""Running PyMC's own optimiser or sampler, with pmlik's checks around it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmlik import limits
from pmlik.density.posterior import Posterior
from pmlik.inference.estimate import Estimate
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.sampling.choice import check_size, modes_if_any
from pmlik.marks import marks_of

_STOPPED_SHORT = 1e-3  # in log density: about 0.05 sd


def _start(model: Any) -> dict[str, Any] | None:
    """PyMC's own would leave a mixture's components all alike."""
    return dict(marks_of(model).start) or None


def find_map(
    model: Any, maximiser: Maximiser, method: str, initvals: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Estimate, list[str]]:
    """The verified MAP from where ``pm.find_MAP`` stops, and a note if that was not it."""
    posterior, space = maximiser.posterior, maximiser.posterior.space
    if initvals is not None:
        initvals = {name: value[0] for name, value in space.natural(space.locate(initvals)[None]).items()}
    settings = {"jitter": False, "progressbar": False, **options, "return_inferencedata": True}
    theirs = pm.find_MAP(method, model=model, initvals=initvals or _start(model), **settings)["posterior"]
    point = space.unconstrain({name: theirs[name].values[0] for name in space.index})[0]
    is_usable = np.isfinite(point).all()
    fit = maximiser.from_point(point if is_usable else None)
    gap = fit.mode.value - (posterior.value(point[None])[0] if is_usable else -np.inf)
    note = f"pm.find_MAP stopped {gap:.3g} below the maximum log posterior. This is the verified maximum instead."
    return fit, [note] if gap > _STOPPED_SHORT else []


def sample(model: Any, posterior: Posterior, log_likelihood: bool | None, options: Mapping[str, Any]) -> xr.DataTree:
    check_size(posterior, options["draws"], options["chains"])
    if posterior.traits.propriety:
        modes_if_any(posterior)  # refuses an improper posterior
    tree = pm.sample(model=model, **{"initvals": _start(model), **options})
    model.rvs_to_initial_values.update(dict.fromkeys(model.rvs_to_initial_values))  # or PyMC refuses what follows
    top_level = [rv.name for rv in model.free_RVs if rv.name in posterior.top_level]
    pm.stats.compute_log_prior(tree, var_names=top_level, model=model, progressbar=False)
    if log_likelihood is None:
        log_likelihood = options["draws"] * options["chains"] * posterior.likelihood.n <= limits.POINTWISE_BY_DEFAULT
    if log_likelihood:
        pm.compute_log_likelihood(tree, model=model, progressbar=False)
    tree.attrs["method"] = "pymc"
    return tree
