"""Whether a posterior with flat priors exists, decided from the model and never from a sampler."""

from dataclasses import replace

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, listing
from pmlik.inference.modes.bases import following, holding
from pmlik.inference.modes.mode import Cause, Mode, NoMaximum
from pmlik.inference.modes.newton import climb_from_best
from pmlik.inference.modes.search import Search, find_modes

_TAIL = (5, 7)  # how far out in a log, from the mode, a tail's slope is measured
_WELL_KNOWN = 0.15  # the sd of a log; under this, the tail has vanished long before that
_VANISHED = 25  # below the peak, in log density
_GROWTH = 3  # between those two places, by which a log is told from a logit
_TOLERANCE = 1e-6
_LEAST_FALL = 0.25  # per unit of the log; tails fall by whole or half numbers, so this means not at all


def flat_names(posterior: Posterior) -> list[str]:
    return [name for name, term in posterior.top_level.items() if term.flat]


def _improper(names: list[str], cause: str) -> FitError:
    remedy = "Give it a proper prior, or use the default priors."
    return FitError(f"The posterior is improper in {listing(names)}: {cause}. {remedy}")


def _log_marginal(posterior: Posterior, mode: Mode, at: int, shift: float) -> float:
    guesses = mode.point + shift * np.array([np.eye(len(mode.point))[at], following(mode.basis, at)])
    run = climb_from_best(posterior.smoothed(mode.smoothing), guesses, holding(mode.basis, at), _TOLERANCE)
    return run.value + np.linalg.slogdet(np.delete(run.basis, at, axis=0))[1] if run.settled else -np.inf


def tail_falls(posterior: Posterior, mode: Mode) -> dict[int, float]:
    """How fast the marginal log density falls as the log of each flat-prior scale grows.

    With few rows or groups it may not fall at all. Tails that have long since vanished are left out.
    """
    falls, index = {}, posterior.space.index
    for at in (int(at) for name in flat_names(posterior) for at in np.ravel(index.get(name, []))):
        if not (posterior.unitless[at] and mode.run.sd[at] > _WELL_KNOWN):
            continue
        near, far = (_log_marginal(posterior, mode, at, shift) for shift in _TAIL)
        sizes = np.abs(posterior.parameters(mode.point + np.outer(_TAIL, np.eye(len(mode.point))[at])))
        if far > mode.log_mass - _VANISHED and (sizes[1] > _GROWTH * sizes[0]).any():
            falls[at] = (near - far) / (_TAIL[1] - _TAIL[0])
    return falls


def _shows_impropriety(failure: FitError, posterior: Posterior) -> bool:
    if not isinstance(failure, NoMaximum):  # the model's structure rules a mode out
        return True
    is_known_spike = failure.cause is Cause.UNBOUNDED and posterior.traits.decides_propriety
    return failure.cause is Cause.NOT_IDENTIFIED or is_known_spike


def posterior_modes(posterior: Posterior) -> Search:
    """The modes on the unconstrained scale. Raises `FitError` if the posterior is found to be improper."""
    flat, parameters = flat_names(posterior), posterior.parameters
    if levelling := [name for name in posterior.traits.levelling if name in flat]:
        raise _improper(levelling, "its likelihood levels off, so a flat prior has infinite mass at every n")
    try:
        search = find_modes(posterior, sharp=False)
    except FitError as failure:
        if flat and _shows_impropriety(failure, posterior):
            raise FitError(f"The posterior is improper with these flat priors. {failure}") from None
        raise
    if not search.best.interior:
        cause = "the density never falls away, as when a predictor separates the outcomes"
        raise _improper(parameters.depending_on(search.best.running != 0), cause)
    for at, fall in tail_falls(posterior, search.best).items():
        if fall < _LEAST_FALL:
            raise _improper(parameters.depending_on(np.array([at])), "there is too little data for a flat prior")
    return replace(search, modes=[mode for mode in search.modes if mode.interior])
