"""Whether a posterior with flat priors exists, decided from the model and never from a sampler."""

import numpy as np

from pmlik.density.base import Density
from pmlik.errors import FitError, listing
from pmlik.inference.modes.newton import climb, holding
from pmlik.inference.modes.search import Search, find_modes
from pmlik.inference.modes.verify import Mode, NoMaximum, names_of

_REMEDY = "Give it a proper prior, or use the default priors."


def flat_names(density: Density) -> list[str]:
    return [name for name, prior in density.priors.items() if prior and prior.flat]


def _improper(names: list[str], cause: str) -> FitError:
    return FitError(f"The posterior is improper in {listing(names)}: {cause}. {_REMEDY}")


def _log_marginal(density: Density, mode: Mode, at: int, shift: float) -> float:
    column = mode.basis @ mode.basis[at]
    guesses = mode.point + shift * np.array([np.eye(density.size)[at], column / column[at]])
    run = climb(density, guesses[density.value(guesses).argmax()], holding(mode.basis, at), tolerance=1e-6)
    return run.value + np.linalg.slogdet(np.delete(run.basis, at, axis=0))[1] if run.settled else -np.inf


def tail_slopes(density: Density, mode: Mode) -> dict[int, float]:
    """How fast the marginal log density falls as the log of each flat-prior scale grows.

    With few rows or groups it may not fall at all. Tails that have long since vanished are left out.
    """
    slopes = {}
    smooth = density.replace(smoothing=mode.smoothing)
    height = mode.value + np.linalg.slogdet(mode.basis)[1]
    for name in flat_names(density):
        for at in np.ravel(density.coordinates.get(name, [])).astype(int):
            if density.unitless[at] and np.linalg.norm(mode.basis[at]) > 0.15:
                near, far = (_log_marginal(smooth, mode, at, shift) for shift in (5, 7))
                natural = density.labelled(mode.point + np.outer([5, 7], np.eye(density.size)[at]))
                if far > height - 25 and (np.abs(natural[1]) > 3 * np.abs(natural[0])).any():
                    slopes[int(at)] = (far - near) / 2
    return slopes


def posterior_modes(density: Density) -> Search:
    """The modes on the unconstrained scale. Raises `FitError` if the posterior is found to be improper."""
    flat = flat_names(density)
    if levelling := [name for name in density.levelling() if name in flat]:
        raise _improper(levelling, "its likelihood levels off, so a flat prior has infinite mass at every n")
    try:
        search = find_modes(density, sharp=False)
    except FitError as failure:
        is_structural = not isinstance(failure, NoMaximum) or failure.cause == "not identified"
        if flat and (is_structural or (density.declared and failure.cause == "unbounded")):  # type: ignore[attr-defined]
            raise FitError(f"The posterior is improper with these flat priors. {failure}") from None
        raise
    if not search.best.interior:
        cause = "the density never falls away, as when a predictor separates the outcomes"
        raise _improper(names_of(density, search.best.running != 0), cause)
    for at, slope in tail_slopes(density, search.best).items():
        if slope > -0.25:
            raise _improper(
                names_of(density, np.arange(density.size) == at), "there is too little data for a flat prior"
            )
    return Search([mode for mode in search.modes if mode.interior], search.set_aside, search.paths)
