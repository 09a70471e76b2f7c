"""Choosing a sampler, and saying when its draws should not be trusted."""

from dataclasses import replace
from typing import Any

import numpy as np

from pmlik import limits
from pmlik.density.base import Density
from pmlik.errors import FitError, InputError, listing
from pmlik.inference.modes.search import Search
from pmlik.inference.modes.verify import NoMaximum
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import independence, nuts, weights
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.propriety import flat_names, posterior_modes
from pmlik.parallel import serial_blas

_MOST_SEARCHED = 60  # coordinates of a wrapped model; past this nutpie's own tuning is the faster


def check_size(density: Density, draws: Any, chains: Any) -> None:
    for name, count, least in (("draws", draws, 4), ("chains", chains, 1)):
        if not isinstance(count, int | np.integer) or count < least:
            raise InputError(f"{name} must be a whole number of {least} or more, not {count!r}.")
    width = density.size + sum(int(np.prod(variable.shape)) for variable in density.derived)
    limits.require(draws * chains * width, limits.STORED_VALUES, "posterior values", "Use fewer draws or chains.")


def modes_if_any(density: Density) -> Search | None:
    """A proper posterior may still have no mode, as a centred hierarchy has none."""
    if not density.declared and density.size > _MOST_SEARCHED:
        return None
    try:
        return posterior_modes(density)
    except NoMaximum:
        if density.latent and density.declared:
            raise
        return None


def _diagnosed(result: Draws) -> Draws:
    """Holding times bound an independence sampler's autocorrelation, so a long clean run needs no more."""
    count, labels = len(result.points), np.array(result.density.labels)
    if result.attrs["method"] == "independence" and result.efficiency * count > 400 * result.chains:
        return result
    rhat, ess = weights.convergence(result.labelled, result.chains)
    problems = []
    if divergences := int(result.stats["diverging"].sum()):
        problems.append(
            f"{divergences} of {count} transitions diverged, so the draws may miss part of the posterior. "
            "Raise target_accept, use stronger priors, or reparametrise."
        )
    if (rhat > 1.01).any():
        problems.append(
            f"R-hat is up to {np.nanmax(rhat):.3f} for {listing(labels[rhat > 1.01])}: the chains disagree. "
            "Use more draws, or stronger priors."
        )
    if (low := ~(ess > 100 * result.chains)).any():
        problems.append(
            f"The effective sample size is only {ess.min():.0f} for {listing(labels[low])}. Use more draws."
        )
    return replace(result, problems=tuple(problems), efficiency=min(float(np.nan_to_num(ess.min())) / count, 1))


def _rival_modes(density: Density, search: Search | None) -> str | None:
    shares = independence.masses(search.modes) if search else np.ones(1)
    if not search or (shares > 0.005).sum() < 2:
        return None
    places = []
    for mode, share in zip(search.modes, shares, strict=True):
        values = zip(density.labels, density.labelled(mode.point[None])[0], strict=True)
        where = listing((f"{label} = {value:.4g}" for label, value in values), 4)
        places += [f"({where}) with about {share:.0%} of the mass"] if share > 0.005 else []
    return f"The posterior has several modes, which NUTS cannot weigh against each other: {'; '.join(places)}."


def sample(
    density: Density,
    search: Search | None,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progress: Progress,
    method: str = "auto",
    **options: Any,
) -> Draws:
    """Sample a density, Jacobian included, whose modes are `modes_if_any`."""
    top, density = density, density.expand(search.best.point if search else density.start)
    if density is not top and not density.standard:
        search = modes_if_any(density)
        top = density
    # Mass near an unbounded spike or in a funnel's neck is invisible from the modes.
    regular = search is not None and (not search.set_aside or density.always_unbounded)
    if method == "auto" and search and regular and not options:
        with serial_blas(top.size):
            result = independence.sample(density, search.modes, draws, chains, rng, progress)
        if result is not None:
            return _labelled(_diagnosed(result), top)
    if density.streamed:
        raise FitError(
            "This posterior is too far from Gaussian for the independence sampler, and NUTS would need "
            "thousands of passes over the Dask data. Use laplace(), stronger priors, or data in memory."
        )
    rivals = _rival_modes(top, search)
    if rivals and method == "auto" and not options:
        raise FitError(f"{rivals} Use priors that rule all but one out, or method='nuts' to explore the heaviest.")
    mode = search.modes[int(independence.masses(search.modes).argmax())] if search and regular else None
    result = nuts.sample(density, mode, draws, chains, rng, progress, **options)
    if result.stats["diverging"].any() and "target_accept" not in options:
        result = nuts.sample(density, mode, draws, chains, rng, progress, **options, target_accept=0.97)
    result = _diagnosed(result)
    return _labelled(replace(result, problems=(*result.problems, *([rivals] if rivals else []))), top)


def _labelled(result: Draws, density: Density) -> Draws:
    unverified = [] if density.declared else flat_names(density)
    attrs = {**result.attrs, "propriety": "verified" if density.declared else "not verified"}
    notes = [
        f"The flat prior on {listing(unverified)} is improper, and for a wrapped model pmlik does not verify that the "
        "posterior is proper. No sampler diagnostic would show it. Proper priors settle the question."
    ]
    return replace(result, attrs=attrs, problems=(*result.problems, *(notes if unverified else ())))
