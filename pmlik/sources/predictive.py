"""ArviZ's predictive groups, for a posterior of any source."""

import numpy as np
import xarray as xr

from pmlik import limits
from pmlik.sources.source import Source


def with_replicates(source: Source, fit: xr.DataTree, draws: int | None, rng: np.random.Generator) -> xr.DataTree:
    """A copy in which every group keeps the same ``draws`` of each chain."""
    chains, total = (fit["posterior"].sizes[name] for name in ("chain", "draw"))
    values_a_draw = chains * source.mle.posterior.likelihood.n
    draws = min(draws or max(limits.POINTWISE_BY_DEFAULT // values_a_draw, 1), total)
    limits.require(draws * values_a_draw, limits.STORED_VALUES, "predictive values", "Use fewer draws.")
    kept, tree = np.linspace(0, total - 1, draws).astype(int), fit.copy()
    for name, group in fit.children.items():
        if group.sizes.get("draw") == total and not name.startswith(("prior", "warmup")):
            tree[name] = group.to_dataset().isel(draw=kept)
    posterior = tree["posterior"].to_dataset()
    tree["posterior_predictive"] = source.replicate(posterior, rng).assign_coords(posterior[["chain", "draw"]].coords)
    return tree


def add_prior_groups(source: Source, tree: xr.DataTree, rng: np.random.Generator) -> None:
    sizes = tree["posterior"].sizes
    tree["prior"] = from_prior = source.sample_prior(sizes["chain"] * sizes["draw"], rng)
    tree["prior_predictive"] = source.replicate(from_prior, rng)
