"""The marginal likelihood, by bridge sampling between the posterior's draws and a Gaussian fitted to them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, InputError, listing
from pmlik.inference.modes.search import Search
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.choice import Run, as_draws, run_sampler
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.propriety import improper_names
from pmlik.parameters import Values

_DRAWS_PER_DIMENSION = 100  # with fewer, the group effects' correlations would be mostly noise, so are left at 0
_SMALL_ERROR, _LONGER, _MOST_ENTRIES = 0.01, 4, 1e9  # a larger error earns a longer run, if that scores no more
_USELESS_ERROR = 0.3  # past this, the error's own estimate is too low


@dataclass(frozen=True)
class Evidence:
    """The result of `Model.evidence`.

    Attributes
    ----------
    log, mcse
        The log of the marginal likelihood, and its Monte Carlo error.

    Examples
    --------
    >>> found = pmlik.iid([1, 0, 1, 1], "bernoulli", priors={"p": "Beta(1, 1)"}).evidence(random_seed=0)
    >>> print(found.mcse < 0.02)
    True
    """

    log: float
    mcse: float

    def __repr__(self) -> str:
        return f"Log evidence {self.log:.3f} (Monte Carlo error {self.mcse:.2g}). It depends on the priors at any n."


class Share(NamedTuple):
    """Of the priors' mass, that in which ordered values are in order: its log, and that log's error."""

    log: float = 0.0
    mcse: float = 0.0


def require_stated_priors(posterior: Posterior) -> None:
    why = "The evidence depends on the priors however much data there is"
    if defaults := posterior.default_keys:
        raise InputError(f"{why}, and a default has seen the data. State a prior for {listing(defaults)}.")
    if improper := improper_names(posterior):
        raise InputError(f"{why}, and needs ones that integrate to 1. State such a prior for {listing(improper)}.")


def _is_canonical(posterior: Posterior, points: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.isclose(posterior.space.canonical(points), points).all(axis=1)


def ordered_share(posterior: Posterior, prior_draws: Values) -> Share:
    """From draws that take no account of order. A prior is on what is in order, so it is divided by this."""
    with np.errstate(all="ignore"):
        points = posterior.space.unconstrain(prior_draws)
    possible = posterior.space.unwound(points[~np.isnan(points).any(axis=1)])
    if not (share := _is_canonical(posterior, possible).sum() / len(points)):
        raise FitError("Hardly any of the priors' mass has its values in order. Give priors that are in order.")
    return Share(math.log(share), math.sqrt((1 - share) / (share * len(points))))


def _root(points: np.ndarray, parameters: int) -> np.ndarray:
    """Of their covariance."""
    correlations = np.atleast_2d(np.corrcoef(points.T))
    if len(points) < _DRAWS_PER_DIMENSION * len(correlations):
        is_parameter = np.arange(len(correlations)) < parameters
        correlations = np.where(np.outer(is_parameter, is_parameter), correlations, np.eye(len(correlations)))
    return points.std(axis=0)[:, None] * np.linalg.cholesky(correlations)


def _log_ratios(posterior: Posterior, run: Run, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """log(posterior / proposal) at the later half of each chain, which the proposal has not seen, and at proposals."""
    joint, size, points = run.joint, posterior.space.size, run.chains.points.copy()
    if not posterior.traits.has_hyperparameters:  # the coordinates of those cannot simply be permuted
        points[:, :size] = posterior.space.canonical(points[:, :size])
    halves = np.array_split(points.reshape(job.chains, job.draws, -1), 2, axis=1)
    early, late = (half.reshape(-1, points.shape[1]) for half in halves)
    centre, root = early.mean(axis=0), _root(early, size)
    constant = joint.log_constant + np.log(root.diagonal() * math.sqrt(2 * math.pi)).sum()

    def ratios(z: np.ndarray, points: np.ndarray) -> np.ndarray:
        logs = joint.target.value(points) + np.vecdot(z, z) / 2 + constant
        return np.where(_is_canonical(posterior, joint.points(points)[:, :size]), logs, -np.inf)

    z = job.rng.standard_normal(points.shape)
    return ratios(np.linalg.solve(root, (late - centre).T).T, late), ratios(z, centre + z @ root.T)


def _bridge(drawn: np.ndarray, proposed: np.ndarray, chains: int) -> Evidence:
    """Meng and Wong's optimal bridge, with Frühwirth-Schnatter's error."""

    def effective(values: np.ndarray) -> float:
        return float(np.fmin(weights.array_stats().ess(values.reshape(chains, -1), method="mean"), len(values)))

    odds = effective(drawn) / len(proposed)

    def terms(log: float) -> tuple[np.ndarray, np.ndarray]:
        return odds * special.expit(log - drawn - math.log(odds)), special.expit(proposed - log + math.log(odds))

    finite = np.r_[drawn, proposed][np.isfinite(np.r_[drawn, proposed])]
    reach = abs(math.log(odds)) + 2 * math.log(len(finite))
    if not (np.isfinite(proposed).any() and np.isfinite(drawn).all()):
        return Evidence(math.nan, math.inf)
    log = optimize.brentq(
        lambda at: terms(at)[0].mean() - terms(at)[1].mean(), finite.min() - reach, finite.max() + reach
    )
    of_draws, of_proposals = (each / each.mean() for each in terms(log))
    return Evidence(log, math.sqrt(of_draws.var() / effective(of_draws) + of_proposals.var() / len(proposed)))


def _estimate(posterior: Posterior, search: Search | None, job: Job) -> tuple[Evidence, tuple[str, ...]]:
    run = run_sampler(posterior, search, job)
    return _bridge(*_log_ratios(posterior, run, job), job.chains), as_draws(posterior, run, job).problems


def evidence(posterior: Posterior, search: Search | None, share: Share, job: Job) -> tuple[Evidence, tuple[str, ...]]:
    """With any problems that the sampler met."""
    found, problems = _estimate(posterior, search, job)
    if found.mcse > _SMALL_ERROR and _LONGER * job.count * posterior.cost.entries < _MOST_ENTRIES:
        found, problems = _estimate(posterior, search, replace(job, draws=_LONGER * job.draws))
    if not found.mcse < _USELESS_ERROR:
        raise FitError("The posterior is too far from Gaussian to estimate its evidence. Compare models by LOO.")
    return Evidence(found.log - share.log, math.hypot(found.mcse, share.mcse)), problems
