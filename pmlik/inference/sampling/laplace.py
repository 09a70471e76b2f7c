"""The Gaussian around the posterior's mode on the unconstrained scale."""

import numpy as np

from pmlik.density.base import Density
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws

_MOST_SCORED = 1000  # draws whose Pareto k is found, where each costs a pass over many rows


def laplace(density: Density, search: Search, draws: int, chains: int, rng: np.random.Generator) -> Draws:
    """Group effects are drawn from their Gaussian given the other parameters, where the model has one."""
    mode = search.best
    joint = density.expand(mode.point)
    target = joint if joint.standard else density
    z = rng.standard_normal((draws * chains, target.size))
    points = np.hstack([mode.point + z[:, : density.size] @ mode.basis.T, z[:, density.size :]])
    scored = slice(_MOST_SCORED if density.cost > 20_000 or target.latent else None)
    log_weights = target.value(points[scored]) + (z[scored] ** 2).sum(axis=1) / 2
    k, efficiency = weights.pareto_k(log_weights), weights.efficiency(log_weights)
    problems = []
    if not weights.are_reliable(log_weights, k):
        problems.append(f"The Laplace approximation is poor here (Pareto k = {k:.2f}). Use sample().")
    if len(search.modes) > 1 and mode.value - search.modes[1].value < 7:
        problems.append("The posterior has another mode, which the Laplace approximation leaves out. Use sample().")
    attrs = {"method": "laplace", "pareto_k": k, "importance_efficiency": efficiency}
    return Draws(target, target.canonical(points), chains, attrs=attrs, problems=tuple(problems))
