"""The measures of influence for one data set. docs/influence.md defines them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.search import Search
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.choice import sample
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Job
from pmlik.influence.reference import WIDENING, FlatReference, OnData, Reference, References
from pmlik.influence.shift import Shift, cut_off, measure_shift, totals
from pmlik.influence.weight import constant_priors, measure_weight

DRAWS, CHAINS = 1300, 4  # about 4,000 effective; held fixed, as power-scaling depends on it
_POWERS = (0.99, 1.01)
_ROUNDING = 1e-4  # of a weight
_NATURAL_ENDS = (-np.inf, -np.pi, -1, 0, 1, np.pi, np.inf)  # more likely a parameter's own limits than a prior's
_AT_A_BOUND = 0.05  # in sds; the nearest of the draws is this close only where the density has not fallen away


class Fits(NamedTuple):
    """A ``posterior``, Jacobian included, with its ``modes`` if it has any, and the way to its MLE."""

    posterior: Posterior
    modes: Search | None
    mle: Maximiser


@dataclass
class Measures:
    """Columns with one entry a label, and the reasons for the entries that are NaN."""

    labels: list[str]
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    reasons: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    draws: Draws | None = None
    search: Search | None = None
    mle: Maximiser | None = None
    reference: Posterior | None = None

    def undefined(self, column: str, labels: Iterable[str], reason: str) -> None:
        values = self.columns.setdefault(column, np.full(len(self.labels), np.nan))
        for label in labels:
            values[self.labels.index(label)] = np.nan
            self.reasons[label].append(f"no {column}: {reason}")

    def reason(self, label: str) -> str:
        return "; ".join(dict.fromkeys(self.reasons[label]))


def _add_weight(found: Measures, posterior: Posterior, cut: list[str]) -> None:
    if found.search is None:
        found.undefined("weight", found.labels, "the posterior has no mode (in a wrapped hierarchy, use latent=)")
    else:
        share, found.columns["supplier"] = measure_weight(posterior, found.search.best)
        found.columns["weight"] = share.clip(0, 1)
        found.undefined(
            "weight", np.array(found.labels)[share < -_ROUNDING], "the prior curves the wrong way at the mode"
        )
        kinked = [name for name, term in posterior.top_level.items() if term.kinked]
        found.undefined("weight", posterior.parameters.under(kinked), "the prior has a kink")
        found.undefined("weight", posterior.parameters.under(cut), "the prior cuts off the posterior")
    likelihood, weight = posterior.likelihood, found.columns["weight"]
    with np.errstate(divide="ignore"):
        found.columns["worth"] = likelihood.trials * weight / (1 - weight)
    found.columns["unit"] = np.full(
        len(weight), "observations" if np.isclose(likelihood.trials, likelihood.n) else "trials"
    )


def _at_own_bounds(draws: Draws) -> list[str]:
    """A wrapped model's domain is its prior's support, so its reference cannot show what that cuts off."""
    space, found = draws.posterior.space, []
    for variable in space.variables:
        domain = space.domain_of(variable)
        ends = {domain.low, domain.high} - {variable.domain.low, variable.domain.high, *_NATURAL_ENDS}
        for label in variable.labels if ends else ():
            values = draws.labelled[:, draws.labels.index(label)]
            found += [label] * any(np.abs(values - end).min() < _AT_A_BOUND * values.std() for end in ends)
    return found


def _add_shift(found: Measures, reference: Reference, cut: list[str], job: Job) -> None:
    assert found.draws
    found.columns |= measure_shift(found.draws, reference, cut, job)._asdict()
    widened = found.draws.posterior.parameters.under(reference.widened)
    found.columns["reference"] = np.where(np.isin(found.labels, widened), "widened", reference.kind)
    for label in widened:
        found.reasons[label].append(
            f"a flat prior leaves no usable posterior, so its reference is its own prior widened {WIDENING} times, "
            "and its shift is on the unconstrained scale"
        )


def _compare(found: Measures, posterior: Posterior, references: References, on_data: OnData, job: Job) -> list[str]:
    """Add the shift and the width. Returns the priors that cut the posterior off."""
    assert found.draws
    cut, count = list[str](), len(found.labels)
    try:
        if isinstance(references, FlatReference) and len(constant_priors(posterior)) == len(posterior.top_level):
            found.columns |= Shift(np.zeros(count), np.zeros(count), np.ones(count), np.full(count, ""))._asdict()
            found.columns["reference"] = np.full(count, "flat")
        else:
            reference = references.usable(on_data)
            found.reference = reference.posterior
            cut = cut_off(posterior, reference, job.rng)
            _add_shift(found, reference, cut, job)
    except FitError as failure:
        found.undefined("shift", found.labels, f"the reference posterior cannot be used: {str(failure).split('. ')[0]}")
    if isinstance(references, FlatReference):
        at_bounds = _at_own_bounds(found.draws)
        found.undefined(
            "shift", at_bounds, "it reaches a bound of its prior, which the reference shares; give reference="
        )
    found.columns["width"] = np.where(np.isnan(found.columns["shift"]), np.nan, found.columns.get("width", np.nan))
    return cut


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
    log_prior = sum(totals(draws.log_priors).values(), np.zeros(len(draws.points)))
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


def measure(fits: Fits, references: References, on_data: OnData, rng: np.random.Generator, errors: bool) -> Measures:
    """Raises `FitError` only if the posterior itself cannot be had. ``errors`` asks for the sensitivity's too."""
    posterior, job = fits.posterior, Job(DRAWS, CHAINS, rng, Progress(""))
    found = Measures(posterior.parameters.labels, search=fits.modes, mle=fits.mle)
    found.draws = sample(posterior, found.search, job)
    _add_weight(found, posterior, _compare(found, posterior, references, on_data, job))
    _sensitivity(found, errors)
    found.columns |= {"mean": found.draws.labelled.mean(axis=0), "sd": found.draws.labelled.std(axis=0, ddof=1)}
    return found
