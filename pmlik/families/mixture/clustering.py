"""Starting values for a mixture, from a few EM steps on random partitions of the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pmlik.algebra.expression import log_sum_exp
from pmlik.families.family import Family
from pmlik.families.mixture.components import memberships
from pmlik.families.sample import Sample
from pmlik.parameters import Values

_EM_STEPS = 20
_EM_LEAST_GAIN = 0.01  # in log-likelihood; Newton's method finishes from there
_PARTITIONS_FOR_TWO, _PARTITIONS_PER_EXTRA_COMPONENT = 10, 12  # local maxima multiply with the components
_TRACE = 1e-3  # rows' worth of weight that every component keeps, so that none starts with no spread


def split_start(base: Family, sample: Sample, shares: np.ndarray) -> Values:
    """Starting values from the share of each row (columns) that belongs to each component (rows)."""
    weights = sample.weight * (shares + _TRACE / shares.shape[1])
    starts = [base.starting_values(replace(sample, weight=weight)) for weight in weights]
    own = {name: np.array([start[name] for start in starts]) for name in base.domains}
    return {"w": weights.sum(axis=1) / weights.sum(), **own}


def _partition(sample: Sample, count: int, attempt: int, rng: np.random.Generator) -> np.ndarray:
    """Rows go to the nearest of some random rows, or every fourth time into shells around one.

    Every other attempt spreads the centres as k-means++ does; the rest draw them almost evenly.
    """
    position = np.atleast_2d(sample.y / np.maximum(sample.trials, 1))
    position = position.T / (position.std(axis=1) + np.finfo(float).tiny)
    repulsion = 1 if attempt % 2 else 0.1
    distances: list[np.ndarray] = []
    for _ in range(count):
        remoteness = np.min(distances, axis=0) ** repulsion if distances else 0
        chance = sample.weight * (remoteness + 1e-12)
        distances.append(((position - rng.choice(position, p=chance / chance.sum())) ** 2).sum(axis=1))
    if attempt % 4 == 2:
        return np.searchsorted(np.quantile(distances[0], np.sort(rng.uniform(0.1, 0.95, count - 1))), distances[0])
    return np.argmin(distances, axis=0)


@np.errstate(all="ignore")
def _em(base: Family, sample: Sample, shares: np.ndarray, fixed: Mapping[str, np.ndarray]) -> tuple[float, Values]:
    """The family's starting values stand in for the M step, as they are cheap."""
    best_height, best = -np.inf, dict[str, np.ndarray]()
    for _ in range(_EM_STEPS):
        values = split_start(base, sample, shares) | dict(fixed)
        found = memberships(base, sample, {name: value[None] for name, value in values.items()})
        height, shares = log_sum_exp(found.log_joint[:, 0]) @ sample.weight, found.probability[:, 0]
        gain = height - best_height
        if gain > 0:
            best_height, best = height, values
        if not gain > _EM_LEAST_GAIN:
            break
    return best_height, best


def clusterings(
    base: Family, count: int, sample: Sample, fixed: Mapping[str, np.ndarray]
) -> Iterator[tuple[float, Values]]:
    """The log-likelihood and the values that EM reaches from each of some seeded partitions."""
    rng, working = np.random.default_rng(0), replace(sample, y=base.working[0](sample.y))
    for attempt in range(_PARTITIONS_FOR_TWO + _PARTITIONS_PER_EXTRA_COMPONENT * (count - 2)):
        shares = _partition(working, count, attempt, rng) == np.arange(count)[:, None]
        height, values = _em(base, sample, shares, fixed)
        if values:
            yield height, values
