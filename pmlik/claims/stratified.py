"""A claim's probability from few points, where the posterior has one mode and is close to Gaussian.

This is importance sampling from Laplace's approximation, with two points in each of equal strata along the direction
in which the claim changes. The error left is from the unevenness of the weights, and not from the count in a tail.
"""

import numpy as np
from scipy import special

from pmlik.claims.chances import STRATIFIED, Tally, outcomes_of
from pmlik.density.marginal import rule_of
from pmlik.density.posterior import Posterior
from pmlik.density.rows.expanded import on_cubic
from pmlik.density.traits import Modes
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws
from pmlik.language import Claim

_WORTH_IT = 500  # entries; with fewer, ordinary draws are cheap enough
_DRAWS_PER_PAIR, _LEAST_PAIRS = 16, 500
_LEAST_OVERLAP = 0.9  # with less, the posterior may have a tail that a Gaussian never visits


def _direction(claim: Claim, posterior: Posterior, mode: Mode) -> np.ndarray:
    """In whitened coordinates, that of the comparison which is the nearest to changing."""
    points = mode.point + np.vstack([mode.basis.T, -mode.basis.T])
    above, below = np.split(outcomes_of(claim, Draws(posterior, points, 1)).margins, 2)
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(above - below, posinf=0, neginf=0)
        distances = np.abs(above + below).mean(axis=0) / np.linalg.norm(slopes, axis=0)
    return slopes[:, np.nan_to_num(distances, nan=np.inf).argmin()]


def stratified(
    claim: Claim, posterior: Posterior, search: Search | None, count: int, rng: np.random.Generator
) -> Tally | None:
    """In place of so many draws. None where it does not apply, or its weights are too uneven."""
    is_plain = posterior.traits.modes is Modes.ONE and not rule_of(posterior)
    if not (search and is_plain and posterior.cost.entries >= _WORTH_IT):
        return None
    mode, pairs = search.best, max(count // _DRAWS_PER_PAIR, _LEAST_PAIRS)
    rotation = np.linalg.qr(_direction(claim, posterior, mode)[:, None], mode="complete")[0]
    z = rng.standard_normal((2 * pairs, len(mode.point)))
    z[:, 0] = special.ndtri((np.arange(pairs).repeat(2) + rng.random(2 * pairs)) / pairs)
    points = mode.point + z @ (mode.basis @ rotation).T
    weight = weights.reliable_weights(
        on_cubic(posterior, mode.point, mode.basis, count).value(points) + np.vecdot(z, z) / 2, _LEAST_OVERLAP
    )
    if weight is None:
        return None
    draws = Draws(posterior, posterior.space.canonical(points), 1, attrs={"method": STRATIFIED})
    return Tally(draws, outcomes_of(claim, draws), weight, max(count, len(points)))
