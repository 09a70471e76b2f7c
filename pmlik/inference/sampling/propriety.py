"""Whether a posterior exists, decided from the model and the data, and never from a sampler.

It is refused where infinite mass is within reach of the peak, and *verified* where theory and these checks
show that there is none. Between the two lies a tail or a spike so far down that no draw would ever meet it.
"""

from dataclasses import replace

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.rows.expanded import near_known_mode
from pmlik.density.traits import FOR_SEPARATION, Modes
from pmlik.errors import ParameterError, listing
from pmlik.inference.modes.bases import following, holding
from pmlik.inference.modes.mode import Cause, Mode, NoMaximum
from pmlik.inference.modes.newton import climb_from_best
from pmlik.inference.modes.search import Search, find_modes

_OUT_OF_REACH = 25  # below the peak, in log density
_TAIL = (5, 7, 10, 14, 20, 28)  # where a tail is visited: in units of a log, or in large moves of a location
_WELL_KNOWN = 0.15  # the sd of a log; under this, a safe tail is out of reach long before the first of those
_TOLERANCE = 1e-6
_LEAST_FALL = 0.25  # per unit; a scale's tail falls by whole or half numbers, so this means not at all


def improper_names(posterior: Posterior) -> list[str]:
    return [name for name, term in posterior.top_level.items() if not term.proper]


def _is_verified(posterior: Posterior) -> bool:
    """Of a posterior that `posterior_modes` has passed."""
    known = posterior.traits.propriety
    return known is not None and set(improper_names(posterior)) <= set(known.safe_when_flat) and not known.spike()


def propriety_attrs(posterior: Posterior) -> dict[str, str]:
    return {"propriety": "verified" if _is_verified(posterior) else "not verified"}


def _improper(labels: list[str], names: list[str], cause: str, also: str = "") -> ParameterError:
    remedy = f"Give it a proper prior, or use the default priors.{also}"
    return ParameterError(f"The posterior is improper in {listing(labels)}: {cause}. {remedy}", names)


def _improper_at(posterior: Posterior, coordinates: np.ndarray, cause: str, also: str = "") -> ParameterError:
    labels, names = posterior.parameters.depending_on(coordinates), posterior.space.names_at(coordinates)
    return _improper(labels, names, cause, also)


def _least_fall(posterior: Posterior, mode: Mode, at: int, unit: float) -> float:
    """Of the marginal log density, by Laplace's method, along the part of one tail that is within reach."""
    target = posterior.smoothed(mode.smoothing)
    directions = np.array([np.eye(len(mode.point))[at], following(mode.basis, at)])
    point, heights, least = mode.point, list[float](), np.inf
    for step in np.diff(_TAIL, prepend=0):
        run = climb_from_best(target, point + step * unit * directions, holding(mode.basis, at), _TOLERANCE)
        height = run.value + np.linalg.slogdet(np.delete(run.basis, at, axis=0))[1] + np.log(mode.run.sd[at])
        if not (run.settled and height > mode.log_mass - _OUT_OF_REACH):
            break
        if heights:
            least = min(least, (heights[-1] - height) / step)
        point, heights = run.point, [*heights, height]
    return least


def tail_falls(posterior: Posterior, mode: Mode) -> dict[int, float]:
    """How slowly each coordinate with an improper prior falls away, where that is in doubt."""
    falls, space, known = {}, posterior.space, posterior.traits.propriety
    for name in improper_names(posterior):
        is_safe = known is None or name in known.safe_when_flat
        for at in np.ravel(space.index.get(name, [])).astype(int).tolist():
            if posterior.unitless[at] and (mode.run.sd[at] > _WELL_KNOWN or not is_safe):
                units = [side for side in (-1.0, 1.0) if posterior.parameters.is_unbounded(mode.point, at, side)]
            else:
                units = [] if is_safe else [-mode.large_moves[at], mode.large_moves[at]]
            falls[at] = min((_least_fall(posterior, mode, at, unit) for unit in units), default=np.inf)
    return falls


def _shows_impropriety(failure: ParameterError, posterior: Posterior) -> bool:
    if not isinstance(failure, NoMaximum):  # the model's structure rules a mode out
        return True
    is_known_spike = failure.cause is Cause.UNBOUNDED and posterior.traits.propriety is not None
    return failure.cause is Cause.NOT_IDENTIFIED or is_known_spike


def _require_no_spike(posterior: Posterior, mode: Mode | None) -> None:
    """With no mode to compare with, any spike is within reach."""
    if (spike := posterior.traits.propriety and posterior.traits.propriety.spike()) is None:
        return
    if mode is None or spike.points is None:
        raise spike.flaw.error()
    height = posterior.value(posterior.space.box.outward(spike.points)).max() + spike.log_width
    if height > mode.value - _OUT_OF_REACH:
        raise spike.flaw.error()


def modes_under_other_priors(posterior: Posterior) -> Search:
    """`posterior_modes`, for rows that have been sampled already. With one mode, their cubic leads to it."""
    known = near_known_mode(posterior) if posterior.traits.modes is Modes.ONE else None
    return posterior_modes(*known) if known else posterior_modes(posterior)


def posterior_modes(posterior: Posterior, start: np.ndarray | None = None) -> Search:
    """The modes on the unconstrained scale. Raises `FitError` if the posterior is found to be improper."""
    improper = improper_names(posterior)
    if levelling := [name for name in improper if name in posterior.traits.levelling and not posterior.is_jeffreys]:
        raise _improper(levelling, levelling, "its likelihood levels off, so a flat prior has infinite mass at every n")
    try:
        search = find_modes(posterior, start, sharp=False)
    except ParameterError as failure:
        _require_no_spike(posterior, None)
        if improper and _shows_impropriety(failure, posterior):
            raise ParameterError(
                f"The posterior is improper with these flat priors. {failure}", failure.names
            ) from None
        raise
    _require_no_spike(posterior, search.best)
    if not (search.best.interior or improper):
        names = posterior.space.names_at(search.best.at_limit)
        message = f"The posterior has no mode: its density stays level as {listing(names)} runs to an edge."
        raise NoMaximum(message, names, Cause.UNBOUNDED, search.best.value)
    if not search.best.interior:
        cause = "the density never falls away, as when a predictor separates the outcomes"
        raise _improper_at(posterior, search.best.at_limit, cause, f" {FOR_SEPARATION}" * posterior.traits.may_separate)
    if level := [at for at, fall in tail_falls(posterior, search.best).items() if fall < _LEAST_FALL]:
        raise _improper_at(posterior, np.array(level), "with so little data, its density never falls away")
    return replace(search, modes=[mode for mode in search.modes if mode.interior])
