"""Saying when draws should not be trusted."""

from dataclasses import replace

import numpy as np

from pmlik.errors import listing
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws

# Vehtari and others (2021).
_MOST_RHAT, _LEAST_ESS_PER_CHAIN = 1.01, 100
_AMPLE_ESS_PER_CHAIN = 400  # where a sampler's own checks show this many, no more need be computed


def diagnosed(draws: Draws) -> Draws:
    """The draws with their ``problems`` and their measured ``efficiency``."""
    count = len(draws.points)
    if draws.efficiency * count > _AMPLE_ESS_PER_CHAIN * draws.chains:
        return draws
    labels = np.array(draws.labels)[draws.is_measurable]
    rhat, ess = weights.convergence(draws.labelled[:, draws.is_measurable], draws.chains)
    problems = []
    if divergences := int(draws.stats["diverging"].sum()):
        problems.append(
            f"{divergences} of {count} transitions diverged, so the draws may miss part of the posterior. "
            "Raise target_accept, use stronger priors, or reparametrise."
        )
    if (high := rhat > _MOST_RHAT).any():
        problems.append(
            f"R-hat is up to {np.nanmax(rhat):.3f} for {listing(labels[high])}: the chains disagree. "
            "Use more draws, or stronger priors."
        )
    if (low := ~(ess > _LEAST_ESS_PER_CHAIN * draws.chains)).any():
        problems.append(
            f"The effective sample size is only {ess.min():.0f} for {listing(labels[low])}. Use more draws."
        )
    elif draws.attrs["method"] == "nuts":  # thinning must not hide it, as a slow NUTS may never enter a funnel's neck
        per_step = ess / draws.attrs["thinning"]
        if (slow := per_step < _LEAST_ESS_PER_CHAIN * draws.chains).any():
            problems.append(
                f"NUTS mixed slowly for {listing(labels[slow])}: {per_step.min():.0f} effective draws in each {count} "
                "transitions. It may miss a narrow part of the posterior. Use more draws, or reparametrise."
            )
    efficiency = min(float(np.nan_to_num(ess.min())) / count, 1)
    return replace(draws, problems=(*problems, *draws.problems), efficiency=efficiency)
