"""The Gaussian around the posterior's mode on the unconstrained scale."""

from typing import NamedTuple

import numpy as np

from pmlik.density.marginal import Expanded, expand
from pmlik.density.posterior import Posterior
from pmlik.density.rows.expanded import how_scored, on_cubic
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Job

_COSTLY, _MOST_SCORED = 20_000, 1000  # entries a draw; where each costs more, Pareto k is from this many
_RIVAL_MASS = 1e-3  # beside the highest mode's


class Approximation(NamedTuple):
    draws: Draws
    mode: Mode


def gaussian_points(
    posterior: Posterior, centre: np.ndarray, basis: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[Expanded, np.ndarray, np.ndarray]:
    """The target that they belong to, standard normal z, and the points.

    Group effects are drawn from their Gaussian given the parameters.
    """
    joint = expand(posterior, centre)
    z = rng.standard_normal((count, len(joint.target.start)))
    return joint, z, np.hstack([centre + z[:, : len(centre)] @ basis.T, z[:, len(centre) :]])


def laplace(posterior: Posterior, search: Search, job: Job) -> Approximation:
    mode = search.best
    quick = on_cubic(posterior, mode.point, mode.basis, job.count)
    joint, z, points = gaussian_points(quick, mode.point, mode.basis, job.count, job.rng)
    scored = slice(_MOST_SCORED if quick.cost.entries > _COSTLY else None)
    log_weights = joint.target.value(points[scored]) + (z[scored] ** 2).sum(axis=1) / 2
    k, problems = weights.pareto_k(log_weights), []
    if not weights.are_reliable(log_weights, k):
        problems.append(f"The Laplace approximation is poor here (Pareto k = {k:.2f}). Use sample().")
    if any(other.log_mass > mode.log_mass + np.log(_RIVAL_MASS) for other in search.modes[1:]):
        problems.append("The posterior has another mode, which the Laplace approximation leaves out. Use sample().")
    attrs = {"method": "laplace", "pareto_k": k, "importance_efficiency": weights.efficiency(log_weights)}
    attrs |= how_scored(quick)
    parameters = posterior.space.canonical(joint.points(points)[:, : len(mode.point)])
    draws = Draws(posterior, parameters, job.chains, joint.effects(points), attrs=attrs, problems=tuple(problems))
    return Approximation(draws, mode)
