"""The measures of influence for one data set. docs/influence.md defines them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, first_sentence
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.search import Search
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.choice import sample
from pmlik.inference.sampling.draws import Draws, Weighted
from pmlik.inference.sampling.job import Job, Patience
from pmlik.influence.reference import FlatReference, OnData, Reference, References, totals
from pmlik.influence.shift import Shift, cut_off, measure_shift, reference_draws
from pmlik.influence.weight import constant_priors, measure_weight
from pmlik.influence.widening import WIDENING
from pmlik.priors.labelled import ByLabel

DRAWS, CHAINS = 1300, 4  # about 4,000 effective; held fixed, as power-scaling depends on it
_BATCHES = 2 * CHAINS  # for a Monte Carlo error
_POWERS, _TAIL = (0.99, 1.01), 0.055  # ArviZ's defaults; the second sets how many weights are smoothed
_ROUNDING = 1e-4  # of a weight
_NATURAL_ENDS = (-np.inf, -np.pi, -1, 0, 1, np.pi, np.inf)  # more likely a parameter's own limits than a prior's
_AT_A_BOUND = 0.05  # in sds; the nearest of the draws is this close only where the density has not fallen away


class Fits(NamedTuple):
    """A ``posterior``, Jacobian included, with its ``modes`` if it has any, the way to its MLE, and any ``draws``."""

    posterior: Posterior
    modes: Search | None
    mle: Maximiser
    draws: Draws | None = None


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
    compared: Weighted | None = None  # the reference's draws
    chances: np.ndarray | None = None  # of a washout's claim

    def undefined(self, column: str, labels: Iterable[str], reason: str) -> None:
        values = self.columns.setdefault(column, np.full(len(self.labels), np.nan))
        for label in labels:
            values[self.labels.index(label)] = np.nan
            self.reasons[label].append(f"no {column}: {reason}")

    def reason(self, label: str) -> str:
        return "; ".join(dict.fromkeys(self.reasons[label]))


def _held_by(posterior: Posterior, names: list[str]) -> list[str]:
    """The labels under those priors, but for any whose own prior is plainly smooth and unbounded."""
    priors = [prior for name in names if isinstance(prior := posterior.top_level[name].prior, ByLabel)]
    pieces = (pair for prior in priors for pair in zip(prior.variable.labels, prior.pieces, strict=True))
    plain = {label for label, piece in pieces if piece.name in ("Normal", "Flat") and np.isinf(piece.support).all()}
    return [label for label in posterior.reported.under(names) if label not in plain]


def _add_weight(found: Measures, posterior: Posterior, cut: list[str]) -> None:
    if found.search is None:
        found.undefined("weight", found.labels, "the posterior has no mode to measure it at")
    else:
        share, found.columns["supplier"] = measure_weight(posterior, found.search.best)
        found.columns["weight"] = share.clip(0, 1)
        found.undefined(
            "weight", np.array(found.labels)[share < -_ROUNDING], "the prior curves the wrong way at the mode"
        )
        kinked = [name for name, term in posterior.top_level.items() if term.kinked]
        found.undefined("weight", _held_by(posterior, kinked), "the prior has a kink")
        found.undefined("weight", _held_by(posterior, cut), "the prior cuts off the posterior")
        found.undefined("weight", posterior.definitions.stepped, "it moves in steps")
        found.undefined("weight", posterior.conditional_labels, "it depends on latent effects")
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
    found.compared = reference_draws(found.draws, reference, cut, job)
    found.columns |= measure_shift(found.draws, reference, cut, found.compared)._asdict()
    widened = found.draws.posterior.reported.under(reference.widened)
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
            found.compared = Weighted(found.draws, np.ones(len(found.draws.points)))
        else:
            reference = references.usable(on_data, found.draws, has_modes=found.search is not None)
            found.reference = reference.posterior
            cut = cut_off(posterior, reference, job.rng)
            _add_shift(found, reference, cut, job)
    except FitError as failure:
        found.undefined("shift", found.labels, f"the reference posterior cannot be used: {first_sentence(failure)}")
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
    with np.errstate(all="ignore"):
        lower, upper = (np.exp(stats.power_scale_lw(log_prior, each, (0, 1), _TAIL)[0]) for each in _POWERS)
    columns = draws.T.reshape(-1, *log_prior.shape)
    return np.array([stats.power_scale_sense(column, lower, upper, *_POWERS) for column in columns], dtype=float)


def _log_prior(draws: Draws) -> np.ndarray:
    return sum(totals(draws.log_priors).values(), np.zeros(len(draws.points)))


def _by_power_scaling(draws: Draws, rows: Any, chains: int) -> np.ndarray:
    found, log_prior = np.where(draws.is_measurable, 0.0, np.nan), _log_prior(draws)[rows]
    if not _is_constant(log_prior):
        found[draws.is_measurable] = power_scaling(draws.labelled[rows][:, draws.is_measurable], log_prior, chains)
    return found


def _is_constant(log_prior: np.ndarray) -> bool:
    return bool(np.ptp(log_prior) < 1e-12 * (1 + abs(log_prior[0])))


def _add_sensitivity(found: Measures, draws: Draws) -> None:
    found.columns["sensitivity"], log_prior = _by_power_scaling(draws, slice(None), draws.chains), _log_prior(draws)
    log_weights = [] if _is_constant(log_prior) else [(alpha - 1) * log_prior for alpha in _POWERS]
    checks = [(each, weights.pareto_k(each)) for each in log_weights]
    found.columns["pareto_k"] = np.full(len(found.labels), max((k for _, k in checks), default=0.0))
    if not all(weights.are_reliable(*check) for check in checks):
        found.undefined("sensitivity", found.labels, "the power-scaling weights have too heavy a tail (Pareto k > 0.7)")


def add_sensitivity_error(found: Measures) -> None:
    assert found.draws
    parts = np.array_split(np.arange(len(found.draws.points)), _BATCHES)
    spread = np.std([_by_power_scaling(found.draws, rows, 1) for rows in parts], axis=0, ddof=1)
    found.columns["sensitivity_mcse"] = spread / np.sqrt(_BATCHES)


@np.errstate(all="ignore")  # a quantity may be undefined on some draws
def measure(fits: Fits, references: References, rng: np.random.Generator, on_data: OnData | None = None) -> Measures:
    """Raises `FitError` only if the posterior itself cannot be had. ``on_data`` puts a reference on a prefix."""
    posterior, job = fits.posterior, Job(DRAWS, CHAINS, rng, Progress(""))
    draws = fits.draws or sample(posterior, fits.modes, job)
    found = Measures(posterior.reported.labels, draws=draws, search=fits.modes, mle=fits.mle)
    for_reference = job if on_data is None else replace(job, patience=Patience.SECONDS)  # a washout has many
    cut = _compare(found, posterior, references, on_data or (lambda whole: whole), for_reference)
    _add_weight(found, posterior, cut)
    _add_sensitivity(found, draws)
    found.columns |= {"mean": draws.labelled.mean(axis=0), "sd": draws.labelled.std(axis=0, ddof=1)}
    unmeasurable = np.array(found.labels)[~draws.is_measurable]
    for column in ("shift", "weight", "worth", "width"):
        found.undefined(column, unmeasurable, "it is the same on all draws, or not defined on some")
    return found
