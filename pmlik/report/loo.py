"""ArviZ's leave-one-out cross-validation, in memory that does not grow as draws × rows."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pmlik import limits
from pmlik.errors import FitError, InputError
from pmlik.inference.sampling.draws import Draws
from pmlik.parallel import chunks
from pmlik.plots.checks import MOST_OBSERVATIONS

MOST_ROWS = 4_000
_VALUES = 2_000_000
_LEAST_DRAWS = 1_000
_MANY_ROWS, _ROWS_IF_MANY, _DRAWS_FOR_THE_SUM = 50_000, 1000, 50


@dataclass(frozen=True)
class Loo:
    """``checked`` of ``n`` observations were left out in turn; ``unreliable`` had k over ``good_k``."""

    elpd: float
    se: float
    p: float
    n: int
    checked: int
    draws: int
    unreliable: int
    good_k: float


def _pointwise(draws: Draws, chosen: np.ndarray) -> np.ndarray:
    return np.hstack([values.reshape(len(chosen), -1) for values in draws.pointwise(chosen).values()])


def _scan(draws: Draws, chosen: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood of some rows at the chosen draws, and the log predictive density of all rows."""
    n = _pointwise(draws, chosen[:1]).shape[1]
    if n < 2:
        raise InputError("The likelihood does not split into observations that could be left out.")
    rows = np.sort(rng.choice(n, min(n, MOST_ROWS), replace=False))
    kept, total = [], np.full(n, -np.inf)
    for part in chunks(len(chosen), n, max(_VALUES, 4 * n)):
        values = _pointwise(draws, chosen[part])
        kept.append(values[:, rows])
        peak = values.max(axis=0)
        values -= peak
        total = np.logaddexp(total, peak + np.log(np.exp(values, out=values).sum(axis=0)))
    return np.concatenate(kept), total - np.log(len(chosen))


def _scan_many(draws: Draws, chosen: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`_scan`, with fewer rows left out, and fewer draws for the rest. That adds an error far under the se."""
    units = draws.posterior.likelihood.units("rows", None)
    counts = rng.multivariate_hypergeometric(units.frequencies.astype(int), _ROWS_IF_MANY, method="count")
    some = replace(draws, posterior=replace(draws.posterior, likelihood=units.subset(counts)))
    return _pointwise(some, chosen), _scan(draws, chosen[:: len(chosen) // _DRAWS_FOR_THE_SUM or 1], rng)[1]


def cross_validate(draws: Draws, seed: int) -> Loo:
    """Past `MOST_ROWS`, the fit is still summed over all rows, and only its penalty comes from a sample."""
    import arviz as az

    n, total = draws.posterior.likelihood.n, len(draws.points)
    if not draws.posterior.likelihood.in_memory:
        raise InputError("Leaving out each row in turn needs the data in memory.")
    limits.require(n, MOST_OBSERVATIONS, "observations to leave out", "Check a sample of the rows.")
    step = max(total // max(_VALUES // n, _LEAST_DRAWS), 1)
    is_plain = draws.effects is None and not draws.posterior.traits.is_opaque
    scan = _scan_many if is_plain and n > _MANY_ROWS else _scan
    values, fit = scan(draws, np.arange(0, total, step), np.random.default_rng(seed))
    tree = xr.DataTree.from_dict({"log_likelihood": xr.Dataset({"y": (("chain", "draw", "row"), values[None])})})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the report words these itself
        try:
            found = az.loo(tree, pointwise=True, reff=min(draws.efficiency * step, 1))
        except ValueError as error:  # ArviZ cannot smooth a row whose likelihood does not vary
            raise FitError(f"ArviZ could not compute it: {error}.") from None
    scale, k = len(fit) / values.shape[1], found.pareto_k.values
    return Loo(
        elpd=float(fit.sum() - found.p * scale),
        se=float(found.se * scale**0.5),
        p=float(found.p * scale),
        n=len(fit),
        checked=len(k),
        draws=len(values),
        unreliable=int((k > found.good_k).sum()),
        good_k=float(found.good_k),
    )
