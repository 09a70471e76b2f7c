"""A posterior that the user already has, checked to be this model's and read as `Draws`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from pmlik.density.marginal import as_written
from pmlik.density.posterior import Posterior
from pmlik.density.rows.decentred import joint_of
from pmlik.density.rows.expanded import near_known_mode
from pmlik.errors import InputError, listing
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.diagnostics import diagnosed
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.propriety import propriety_attrs
from pmlik.parameters import Values, Variable

type Reader = Callable[[xr.Dataset], tuple[np.ndarray, np.ndarray | None]]  # to points, and any effects

_MOST_SCORED, _SCORED_ENTRIES, _LEAST_SCORED = 1000, 20_000_000, 100
_TO_CHECK = "Check the data and the priors, and the draws' convergence"
_FOR_BAMBI = "Bambi moves its intercept after sampling, so give wrap the Bambi model itself"
_SAME_PRIOR = 1e-5  # relative; two log priors may differ by a constant, and otherwise only by this
_SURE = 5  # Monte Carlo errors
_FURTHEST_CENTRE, _FURTHEST_SPREAD = 0.25, 0.5  # in sds, and as a share of the variance


def posterior_values(draws: xr.Dataset, variables: list[Variable]) -> Values:
    """With each dimension in the variable's own order, where the draws label it."""
    values = {}
    for variable in variables:
        array = draws.get(variable.name)
        if array is not None and set(array.dims) == {"chain", "draw", *variable.coords}:
            own = {dim: list(along) for dim, along in variable.coords.items() if _is_reordering(array, dim, along)}
            array = array.transpose("chain", "draw", *variable.coords).sel(own)
        if array is None or array.transpose("chain", "draw", ...).shape[2:] != variable.shape:
            raise _stranger(f"they have no {variable.name} of shape {variable.shape}")
        values[variable.name] = array.transpose("chain", "draw", ...).values.reshape(-1, *variable.shape)
    return values


def _is_reordering(array: xr.DataArray, dim: str, along: Any) -> bool:
    theirs = array[dim].values.tolist()
    return theirs != list(along) and len(set(theirs)) == len(theirs) and set(theirs) == set(along)


def is_from_bambi(draws: xr.Dataset) -> bool:
    return draws.attrs.get("modeling_interface") == "bambi"


def _stranger(why: str) -> InputError:
    return InputError(f"These draws are not from this model: {why}.")


def _require_same_data(posterior: Posterior, tree: xr.DataTree) -> None:
    if "observed_data" not in tree or not posterior.likelihood.in_memory:
        return
    for variable, ours in posterior.likelihood.observed().items():
        theirs = tree["observed_data"].to_dataset().get(variable.name)
        if theirs is None or theirs.dtype.kind not in "biuf" or np.array_equal(theirs.values, ours):
            continue
        if theirs.size != ours.size or not np.allclose(
            np.sort(theirs.values, None), np.sort(ours, None), equal_nan=True
        ):
            raise _stranger(f"their observed {variable.name} is other data")


def _require_same_priors(draws: Draws, tree: xr.DataTree) -> None:
    for name, ours in draws.log_priors.items() if "log_prior" in tree else ():
        theirs = tree["log_prior"].to_dataset().get(name)
        if theirs is not None:
            totals = [np.reshape(each, (len(ours), -1)).sum(axis=1) for each in (ours, theirs.values)]
            if np.ptp(totals[0] - totals[1]) > _SAME_PRIOR * (1 + np.abs(totals[0]).max()):
                raise _stranger(f"they had another prior on {name}")


def _scores(draws: Draws, chosen: np.ndarray) -> np.ndarray:
    """The gradient in the parameters: given each draw's effects in a wrapped model, and otherwise of the marginal."""
    posterior, points = joint_of(draws.posterior), draws.points[chosen]
    if (written := as_written(posterior)) and draws.effects is not None:
        posterior, points = written, np.hstack([points, draws.effects[chosen]])
    elif known := near_known_mode(posterior):
        posterior = known[0]
    return posterior.slopes(points)[:, : draws.points.shape[1]]


def _require_same_density(draws: Draws, remedy: str) -> None:
    """By Stein's identities: under a smooth density its gradient has mean 0, and covariance -1 with the point."""
    posterior, count = draws.posterior, len(draws.points)
    scored = min(count, int(np.clip(_SCORED_ENTRIES // posterior.cost.entries, _LEAST_SCORED, _MOST_SCORED)))
    chosen = np.linspace(0, count - 1, scored).astype(int)
    if posterior.traits.has_moving_support:  # they fail where the density ends in a cliff
        if not np.isfinite(posterior.value(draws.points[chosen])).all():
            raise _stranger("some of them make its data impossible")
        return
    scores, deviations = _scores(draws, chosen), draws.points - draws.points.mean(axis=0)
    if not np.isfinite(scores).all():
        raise _stranger("its density is zero at some of them")
    covariance = deviations.T @ deviations / count
    effective = np.fmin(scored, weights.convergence(draws.points, draws.chains)[1])
    centres = scores @ covariance / np.sqrt(covariance.diagonal())
    spreads = 1 + (scores @ covariance) * deviations[chosen] / covariance.diagonal()
    for what, values, limit in (
        ("centred elsewhere", centres, _FURTHEST_CENTRE),
        ("of another width", spreads, _FURTHEST_SPREAD),
    ):
        is_off = np.abs(values.mean(axis=0)) > np.maximum(limit, _SURE * values.std(axis=0) / np.sqrt(effective))
        if is_off.any():
            labels = listing(posterior.parameters.depending_on(is_off))
            raise _stranger(f"its posterior for {labels} is {what}. {remedy}")


def given_draws(posterior: Posterior, tree: Any, read: Reader) -> Draws:
    if not isinstance(tree, xr.DataTree) or "posterior" not in tree:
        raise InputError("fit takes a DataTree with a posterior group, as sample, pm.sample, nutpie and Bambi give.")
    group = tree["posterior"].to_dataset()
    is_approximation = group.attrs.get("method") in ("laplace", "MLE", "MAP")
    has_draws = all(group.sizes.get(dim, 0) for dim in ("chain", "draw"))
    if is_approximation or not has_draws:
        raise InputError("fit takes draws from the posterior itself, by chain and draw, and not an approximation.")
    if (count := group.sizes["chain"] * group.sizes["draw"]) < _LEAST_SCORED:
        raise InputError(f"fit has only {count} draws. Give {_LEAST_SCORED} or more.")
    with np.errstate(all="ignore"):
        points, effects = read(group)
    if not np.isfinite(points).all() or not np.ptp(points, axis=0).all():
        raise _stranger("some are outside its parameters' domains, or never move")
    diverging = tree["sample_stats"].to_dataset().get("diverging") if "sample_stats" in tree else None
    stats = {
        "diverging": np.zeros(count, bool) if diverging is None else diverging.values.reshape(count, -1).any(axis=1)
    }
    attrs = {"method": "given", **propriety_attrs(posterior)}
    draws = Draws(
        posterior, posterior.space.canonical(points), group.sizes["chain"], effects, stats, attrs, efficiency=0
    )
    _require_same_data(posterior, tree)
    _require_same_priors(draws, tree)
    _require_same_density(draws, _FOR_BAMBI if is_from_bambi(group) else _TO_CHECK)
    return diagnosed(draws)
