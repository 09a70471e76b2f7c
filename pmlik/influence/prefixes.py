"""Running a washout: choosing the sizes and orderings, and measuring each prefix of the data."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmlik import limits
from pmlik.density.likelihood import Likelihood
from pmlik.density.marginal import rule_of
from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, InputError, first_sentence, unknown
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.progress import Progress
from pmlik.inference.sampling.choice import modes_if_any
from pmlik.influence.forecast import Forecast
from pmlik.influence.influence import add_contraction
from pmlik.influence.marginals import MarginalPrior
from pmlik.influence.measures import Fits, Measures, measure
from pmlik.influence.reference import OnData, References
from pmlik.influence.washout import Washout, Watched
from pmlik.parallel import run_all


class _Effort(NamedTuple):
    sizes: int
    orderings: int
    least_share: float = 0.0  # of the data; on less, a model that is slow already is mostly far slower


_FULL, _MODERATE, _IF_SLOW = _Effort(8, 5), _Effort(8, 3), _Effort(4, 1)
_IF_OPAQUE_AND_SLOW = _Effort(3, 1, least_share=0.25)
_LEAST_SIZES, _LEAST_UNITS = 3, 5
_ROWS_EACH, _ROWS_EACH_IF_MANY, _MANY_PARAMETERS = 3, 6, 10
_MANY_ENTRIES_IF_OPAQUE, _MANY_ENTRIES = 500, 100_000
_MANY_UNITS, _LIGHT = 20_000, 4


def _has_flat_reference(whole: Measures) -> bool:
    return "widened" not in whole.columns.get("reference", ["widened"])


def _effort(whole: Measures) -> _Effort:
    """From how the whole data had to be sampled, and not from a clock, so that a seed repeats its result."""
    assert whole.draws
    posterior, is_quick = whole.draws.posterior, whole.draws.were_quick
    if posterior.traits.is_opaque:  # each mode takes a wide search, and a reference that fails takes two
        has_one_search = whole.search and not rule_of(posterior) and _has_flat_reference(whole)
        is_cheap = is_quick and has_one_search and posterior.cost.entries < _MANY_ENTRIES_IF_OPAQUE
        return _MODERATE if is_cheap else _IF_OPAQUE_AND_SLOW
    if not is_quick or posterior.traits.has_hyperparameters:
        return _IF_SLOW
    is_costly = rule_of(posterior) or posterior.traits.always_unbounded or posterior.cost.entries > _MANY_ENTRIES
    return _MODERATE if is_costly else _FULL


def _checked(given: Any, total: int, unit: str) -> np.ndarray:
    sizes = np.unique(np.asarray(given, dtype=float))
    if not np.ndim(given) or not len(sizes) or (sizes % 1).any() or sizes[0] < 1 or sizes[-1] > total:
        raise InputError(f"sizes must list whole numbers from 1 to the {total:,} {unit} in the data, not {given!r}.")
    return sizes.astype(int)


def _least_rows(parameters: int, total: int) -> int:
    """Many predictors separate a few rows' outcomes, and the reference is then slow to sample."""
    each = _ROWS_EACH_IF_MANY if parameters > _MANY_PARAMETERS else _ROWS_EACH
    return max(_LEAST_UNITS, min(each * parameters, total // 4))


def _geometric(total: int, least: int, most: int) -> np.ndarray:
    start = min(least, total)
    count = int(np.clip(np.log2(total / start) + 1.5, _LEAST_SIZES, most))
    return np.unique(np.geomspace(start, total, count).round().astype(int))


def _counts(frequencies: np.ndarray, sizes: np.ndarray, rng: np.random.Generator | None) -> Iterator[np.ndarray]:
    """How many of each unit's observations are among the first n, in random order or as given."""
    taken = np.zeros_like(frequencies)
    has_many_light_units = len(frequencies) > _MANY_UNITS and frequencies.mean() < _LIGHT
    method: Any = "count" if has_many_light_units else "marginals"  # the first lists every observation
    for size in sizes:
        if rng is None:
            taken = np.clip(size - (frequencies.cumsum() - frequencies), 0, frequencies)
        else:
            taken = taken + rng.multivariate_hypergeometric(frequencies - taken, size - taken.sum(), method=method)
        yield taken


@dataclass(frozen=True)
class _Growth:
    """``flat`` is the density that the MLE maximises."""

    posterior: Posterior
    flat: Posterior
    references: References
    marginals: Sequence[MarginalPrior | None]
    by: str | None
    dim: str | None
    watched: Watched | None

    def finish(self, found: Measures, on_data: OnData, rng: np.random.Generator) -> None:
        add_contraction(found, self.marginals)
        found.chances = self.watched.chances(found, on_data, rng) if self.watched else None
        found.compared = None  # frees the reference's draws

    def _on_subset(self, counts: np.ndarray, own: Likelihood, other: Posterior) -> Posterior:
        """A wrapped model under other priors has other coordinates, and so a likelihood of its own."""
        is_shared = other.likelihood is self.posterior.likelihood
        return other.on(own if is_shared else other.likelihood.units(self.by, self.dim).subset(counts))

    def prefix(self, counts: np.ndarray, rng: np.random.Generator, keep: bool) -> Measures:
        """A prefix that cannot be fitted gives its reason, and never stops the run."""
        try:
            subset = self.posterior.on(self.posterior.likelihood.units(self.by, self.dim).subset(counts))
            on_data = functools.partial(self._on_subset, counts, subset.likelihood)
            plain = on_data(self.flat) if subset.traits.has_hyperparameters else subset
            fits = Fits(subset, modes_if_any(subset), Maximiser.of("MLE", plain))
            found = measure(fits, self.references, rng, on_data)
            self.finish(found, on_data, rng)
        except FitError as failure:
            found = Measures(self.posterior.reported.labels)
            found.undefined("posterior", found.labels, first_sentence(failure))
            return found
        assert found.draws
        for label in found.labels if found.draws.problems else ():
            found.reasons[label] += [first_sentence(problem) for problem in found.draws.problems]
        return found if keep else Measures(found.labels, found.columns, found.reasons, chances=found.chances)

    def grown(self, factor: float) -> Posterior:
        units = self.posterior.likelihood.units(self.by, self.dim)
        return self.posterior.on(units.subset(units.frequencies * factor))


def run_washout(
    fits: Fits,
    references: References,
    marginals: Sequence[MarginalPrior | None],
    rng: np.random.Generator,
    *,
    sizes: Any,
    orderings: int | None,
    shuffle: bool,
    by: str | None,
    dim: str | None,
    watched: Watched | None,
    executor: Any,
    progressbar: bool,
) -> Washout:
    if by not in (None, "rows", "groups"):
        raise unknown("value of by", by, ("rows", "groups"))
    is_count = isinstance(orderings, int | np.integer) and orderings >= 1
    if orderings is not None and not (is_count and (shuffle or orderings == 1)):
        raise InputError(f"orderings must be a whole number of 1 or more, and 1 if shuffle=False, not {orderings!r}.")
    posterior, units = fits.posterior, fits.posterior.likelihood.units(by, dim)
    growth = _Growth(posterior, fits.mle.posterior, references, marginals, by, dim, watched)
    unit, frequencies = units.name, units.frequencies.astype(int)
    total = int(frequencies.sum())
    limits.require(total * shuffle, limits.SHUFFLED_ROWS, "observations to shuffle", "Use influence().")
    least = _LEAST_UNITS if unit == "groups" else _least_rows(posterior.space.size, total)
    given = None if sizes is None else _checked(sizes, total, unit)
    with Progress("Washout", progressbar, 1) as progress:
        whole = measure(fits, references, rng)
        growth.finish(whole, lambda posterior: posterior, rng)
        effort = _effort(whole)
        least = max(least, round(effort.least_share * total))
        sizes = _geometric(total, least, effort.sizes) if given is None else given
        partial, count = sizes[sizes < total], (orderings or effort.orderings) if shuffle else 1
        # Each prefix's counts are made when its turn comes, as they are as long as the data.
        prefixes = (each for _ in range(count) for each in _counts(frequencies, partial, rng if shuffle else None))
        seeds = rng.spawn(count * len(partial))
        tasks = ((counts, seeds[at], at < len(partial)) for at, counts in enumerate(prefixes))
        progress.extend(len(seeds))
        progress.advance()
        found = []
        for result in run_all(growth.prefix, tasks, executor):
            found.append(result)
            progress.advance()
    last = [whole] * int(sizes[-1] == total)
    points = [[*found[at * len(partial) : (at + 1) * len(partial)], *last] for at in range(count)]
    grow = growth.grown if units.saturates or posterior.traits.has_hyperparameters else None
    seed = int(rng.integers(2**31))
    outlook = (
        Forecast(posterior, whole.reference or posterior.flat(list(posterior.top_level)), whole.search.best, grow, seed)
        if whole.search
        else None
    )
    return Washout(sizes, points, whole, marginals, outlook, total, unit, watched)
