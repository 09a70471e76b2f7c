"""The measures of influence for one data set. docs/influence.md defines them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.mode import Mode, NoMaximum
from pmlik.inference.modes.search import Search
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.choice import modes_if_any, sample
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.propriety import posterior_modes, tail_falls

DRAWS, CHAINS = 1300, 4  # about 4,000 effective; held fixed, as power-scaling depends on it
_POWERS = (0.99, 1.01)


@dataclass
class Measures:
    """Columns with one entry a label, and the reasons for the entries that are NaN."""

    labels: list[str]
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    reasons: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    draws: Draws | None = None
    search: Search | None = None
    mle: Maximiser | None = None

    def undefined(self, column: str, labels: Iterable[str], reason: str) -> None:
        values = self.columns.setdefault(column, np.full(len(self.labels), np.nan))
        for label in labels:
            values[self.labels.index(label)] = np.nan
            self.reasons[label].append(f"no {column}: {reason}")

    def reason(self, label: str) -> str:
        return "; ".join(dict.fromkeys(self.reasons[label]))


def flat_reference(posterior: Posterior) -> Posterior:
    """Flat over each domain, except where the likelihood levels off and that would be improper."""
    return posterior.flat([name for name in posterior.top_level if name not in posterior.traits.levelling])


def prior_share(slopes: np.ndarray, prior_precision: np.ndarray) -> np.ndarray:
    """diag(Σ H Σ) / diag(Σ) for labels, in a basis where Σ is the identity."""
    with np.errstate(invalid="ignore"):
        return ((slopes @ prior_precision) * slopes).sum(axis=-1) / (slopes**2).sum(axis=-1)


def _weight(found: Measures, posterior: Posterior, mode: Mode | None, cut: list[str]) -> None:
    if mode is None:
        found.undefined("weight", found.labels, "the posterior has no mode; name a hierarchy's effects with latent=")
        return
    precision = posterior.prior_alone.curvature(mode.point, mode.basis).precision
    share = prior_share(posterior.parameters.slopes(mode.point, mode.basis) @ mode.basis, precision)
    found.columns["weight"] = share.clip(0, 1)
    found.undefined("weight", np.array(found.labels)[share < -1e-4], "the prior curves the wrong way at the mode")
    kinked = [name for name, term in posterior.top_level.items() if term.kinked]
    found.undefined("weight", posterior.parameters.under(kinked), "the prior has a kink")
    found.undefined("weight", posterior.parameters.under(cut), "the prior cuts off the posterior")


def cut_off(posterior: Posterior, reference: Posterior, mode: Mode, rng: np.random.Generator) -> list[str]:
    """The priors whose support leaves out some of the reference posterior, judged by a wide Laplace fit."""
    priors = {name: term.prior for name, term in posterior.top_level.items()}
    bounded = {n: p for n, p in priors.items() if p and not p.default and np.isfinite(p.support).any()}
    if not bounded:
        return []
    natural = reference.space.natural(mode.point + rng.standard_t(30, (4000, len(mode.point))) @ mode.basis.T)
    outside = {name: (natural[name] < p.support[0]) | (natural[name] > p.support[1]) for name, p in bounded.items()}
    return [name for name, rows in outside.items() if rows.any()]


def _total(log_priors: dict[str, np.ndarray], count: int) -> np.ndarray:
    return sum((value.reshape(count, -1).sum(axis=1) for value in log_priors.values()), np.zeros(count))


def _log_ratios(draws: Draws, reference: Posterior) -> dict[str, np.ndarray]:
    """log(reference / prior) at each draw, prior by prior."""
    count = len(draws.points)
    theirs = reference.log_priors(
        reference.space.unconstrain(draws.posterior.space.natural(draws.points)), draws.effects
    )
    with np.errstate(invalid="ignore"):
        ratios = {
            n: _total({n: theirs.get(n, 0 * own)}, count) - _total({n: own}, count)
            for n, own in draws.log_priors.items()
        }
    return {name: np.where(np.isnan(ratio), -np.inf, ratio) for name, ratio in ratios.items()}


def _shift(
    found: Measures, reference: Posterior, search: Search | None, cut: list[str], rng: np.random.Generator
) -> None:
    draws = found.draws
    assert draws
    scores = (draws.labelled - draws.labelled.mean(axis=0)) / (sd := draws.labelled.std(axis=0, ddof=1))
    effective, ratios = draws.efficiency * len(scores), _log_ratios(draws, reference)
    log_weights = sum(ratios.values(), np.zeros(len(scores)))
    overlaps = not cut and weights.efficiency(log_weights) > 0.6
    if overlaps and weights.are_reliable(log_weights, weights.pareto_k(log_weights), limit=0.5):
        weight = weights.normalised(log_weights)[:, None]
        shift = ((1 - weight) * scores).mean(axis=0)
        noise = (scores - weight * (scores + shift)).var(axis=0) / effective
    else:
        other = sample(reference, search, Job(DRAWS, CHAINS, rng, Progress("")))
        shift = (draws.labelled.mean(axis=0) - other.labelled.mean(axis=0)) / sd
        noise = 1 / effective + (other.labelled.std(axis=0) / sd) ** 2 / max(other.efficiency * len(scores), 1)
        if other.efficiency * len(scores) < 100:
            raise FitError("its draws did not converge")
    found.columns |= {"shift": shift, "shift_mcse": np.sqrt(noise + shift**2 / (2 * effective))}
    if ratios:
        # To first order each prior moves a label by their covariance.
        pulls = np.abs(
            [scores.T @ (r - r.mean()) if np.isfinite(r).all() else np.zeros(len(sd)) for r in ratios.values()]
        )
        pulls += 1e300 * np.isin(list(ratios), cut)[:, None]
        found.columns["driver"] = np.where(pulls.any(axis=0), np.array(list(ratios))[pulls.argmax(axis=0)], "")


def power_scaling(draws: np.ndarray, log_prior: np.ndarray, chains: int) -> np.ndarray:
    """``az.psense`` of each column, through the array functions that it calls."""
    stats, log_prior = weights.array_stats(), log_prior.reshape(chains, -1)
    try:
        with np.errstate(all="ignore"):
            lower, upper = (np.exp(stats.power_scale_lw(log_prior, alpha=alpha, axis=(0, 1))) for alpha in _POWERS)
    except ValueError:  # ArviZ's answer to a constant prior
        return np.zeros(draws.shape[1])
    columns = draws.T.reshape(-1, *log_prior.shape)
    return np.array([stats.power_scale_sense(column, lower, upper, *_POWERS) for column in columns], dtype=float)


def _sensitivity(found: Measures, errors: bool) -> None:
    draws = found.draws
    assert draws
    log_prior = _total(draws.log_priors, len(draws.points))
    if np.ptp(log_prior) < 1e-12 * (1 + abs(log_prior[0])):
        found.columns |= {name: np.zeros(len(found.labels)) for name in ("sensitivity", "sensitivity_mcse", "pareto_k")}
        return
    found.columns["sensitivity"] = power_scaling(draws.labelled, log_prior, CHAINS)
    checks = [(w, weights.pareto_k(w)) for w in ((alpha - 1) * log_prior for alpha in _POWERS)]
    found.columns["pareto_k"] = np.full(len(found.labels), max(k for _, k in checks))
    if not all(weights.are_reliable(*check) for check in checks):
        found.undefined("sensitivity", found.labels, "the power-scaling weights have too heavy a tail (Pareto k > 0.7)")
    if errors:
        parts = zip(np.split(draws.labelled, 2 * CHAINS), np.split(log_prior, 2 * CHAINS), strict=True)
        spread = np.std([power_scaling(values, logs, 1) for values, logs in parts], axis=0, ddof=1)
        found.columns["sensitivity_mcse"] = spread / np.sqrt(2 * CHAINS)


def _reference_modes(reference: Posterior) -> Search | None:
    """Raises `FitError` unless the reference posterior has a mean."""
    try:
        search = posterior_modes(reference) if reference.traits.decides_propriety else modes_if_any(reference)
    except NoMaximum as failure:
        raise FitError(f"it has no mode ({failure.cause})") from None
    if search and any(fall < 1.25 for fall in tail_falls(reference, search.best).values()):
        raise FitError("there is too little data for its mean to exist")
    return search


def measure(
    posterior: Posterior, reference: Posterior, mle: Maximiser, rng: np.random.Generator, errors: bool = True
) -> Measures:
    """Both densities include their Jacobians. Raises `FitError` only if the posterior itself cannot be had."""
    found = Measures(posterior.parameters.labels, search=modes_if_any(posterior), mle=mle)
    found.draws = sample(posterior, found.search, Job(DRAWS, CHAINS, rng, Progress("")))
    cut: list[str] = []
    try:
        search = _reference_modes(reference)
        cut = cut_off(posterior, reference, search.best, rng) if search else []
        _shift(found, reference, search, cut, rng)
        shared = [n for n in posterior.traits.levelling if reference.top_level[n].prior is posterior.top_level[n].prior]
        found.undefined(
            "shift", posterior.parameters.under(shared), "its likelihood levels off, so the reference keeps its prior"
        )
    except FitError as failure:
        found.undefined("shift", found.labels, f"the reference posterior cannot be used: {str(failure).split('. ')[0]}")
    _weight(found, posterior, found.search.best if found.search else None, cut)
    _sensitivity(found, errors)
    with np.errstate(divide="ignore"):
        found.columns["worth"] = posterior.likelihood.trials * found.columns["weight"] / (1 - found.columns["weight"])
    found.columns |= {"mean": found.draws.labelled.mean(axis=0), "sd": found.draws.labelled.std(axis=0, ddof=1)}
    return found
