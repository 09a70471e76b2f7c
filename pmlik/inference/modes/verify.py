"""Deciding what a climb found: a maximum, a limit on the edge, or nothing that may be reported."""

from dataclasses import dataclass

import numpy as np

from pmlik.density.base import Density
from pmlik.errors import FitError, listing
from pmlik.inference.modes.newton import Run, climb, conditional_sd, holding


@dataclass(frozen=True)
class Mode:
    """A verified maximum or supremum.

    ``running`` is +1 or -1 for coordinates whose limit is infinite. ``undetermined`` ones have no
    effect at that limit, and ``pinned`` ones no error. ``wider`` is set at a kink or wall: see `rough.sharpen`.
    """

    run: Run
    running: np.ndarray
    undetermined: np.ndarray
    pinned: np.ndarray
    wider: np.ndarray | None = None
    smoothing: float = 0.0

    @property
    def point(self) -> np.ndarray:
        return self.run.point

    @property
    def value(self) -> float:
        return self.run.value

    @property
    def basis(self) -> np.ndarray:
        return self.run.basis

    @property
    def interior(self) -> bool:
        return not self.running.any()

    def slack(self, density: Density) -> float:
        """How much higher a value may be by rounding alone."""
        return 1e-4 + (0 if self.interior else plateau_noise(density))


def plateau_noise(density: Density) -> float:
    """PyMC's densities lose digits near their limits, as a negative binomial does for a huge alpha."""
    return 0.0 if density.declared else min(1e-4 * (10 + density.n), 0.05)


class NoMaximum(FitError):
    """Why a climb ended without a maximum, and how high it got."""

    def __init__(self, message: str, cause: str = "", value: float = -np.inf) -> None:
        super().__init__(message)
        self.cause, self.value = cause, value


_EXPLANATIONS = {
    "unbounded": (
        "The density is unbounded: it rises without limit as {names} runs to the edge of its domain, so it has no "
        "maximum. The model can fit some rows exactly, or a hierarchy collapses. Use a prior that vanishes there "
        "(such as a LogNormal), fix the parameter, or integrate group effects out with latent=."
    ),
    "not identified": (
        "Not identified: {names} can change without changing the fit, so no value is the best. "
        "Drop or fix a parameter, use fewer components, or give proper priors and use find_MAP or sample. "
        "If a curve is flat because the start is far off, give initvals."
    ),
    "not converged": (
        "Not converged: the search for {names} stopped where the density is still rising or is not smooth. "
        "Give initvals nearer the answer, use stronger priors, or use sample."
    ),
}


def names_of(density: Density, coordinates: np.ndarray) -> list[str]:
    """The labels that depend on the chosen coordinates."""
    uses = density.coordinates_used()[:, coordinates]
    return [label for label, row in zip(density.labels, uses, strict=True) if row.any()] or density.labels


def _failure(density: Density, run: Run, cause: str, coordinates: np.ndarray) -> NoMaximum:
    return NoMaximum(_EXPLANATIONS[cause].format(names=listing(names_of(density, coordinates))), cause, run.value)


def is_unresolved(run: Run) -> bool:
    """Whether the peak is narrower than floating point can tell apart: rounding, not data, limits it."""
    return bool((conditional_sd(run.basis) < 2e-15 * np.abs(run.point)).any())


def _unsettled(density: Density, run: Run) -> NoMaximum:
    travelled = np.abs(run.point - run.path[0]) * density.unitless
    if is_unresolved(run) or (travelled.max() > 12 and run.value > density.value(run.path[:1])[0] + 10):
        return _failure(density, run, "unbounded", travelled >= 0.5 * travelled.max())
    return _failure(density, run, "not converged", np.ones(density.size, dtype=bool))


def _suspects(density: Density, run: Run) -> np.ndarray:
    """The coordinates along whose profile direction the density does not fall as its curvature says."""
    directions = run.basis @ run.basis.T / run.sd[:, None]
    regular = np.zeros(density.size, dtype=bool)
    for length in (0.1, 0.01):
        drops = run.value - density.value(run.point + length * np.concatenate([directions, -directions]))
        regular |= (np.abs(drops / (length**2 / 2) - 1) < 0.5).reshape(2, -1).all(axis=0)
    return (~regular | (run.sd > 1e13 * conditional_sd(run.basis))) & (run.sd > 0)


def _level(run: Run) -> float:
    """Log densities closer than this are the same height."""
    return 1e-4 * max(1, abs(run.value) / 1000)


def _held_at(density: Density, run: Run, at: int, shift: float) -> Run:
    """The best that can be done with one coordinate moved and held there."""
    travel, column = run.point - density.start, run.basis @ run.basis[at]
    guesses = run.point + shift * np.array([np.eye(density.size)[at], column / column[at], travel / travel[at]])
    guesses = np.vstack([guesses, np.where(np.arange(density.size) == at, guesses[0], density.start)])
    guesses = guesses[np.isfinite(guesses).all(axis=1)]
    start, enough = guesses[density.value(guesses).argmax()], run.value - _level(run) / 10
    return climb(density, start, holding(density.basis, at), stop=lambda _, value: value > enough)


def scales(density: Density) -> np.ndarray:
    """A large move in each coordinate."""
    return np.where(density.unitless, 3, np.linalg.norm(density.basis, axis=1) * np.sqrt(density.n) / 2)


@np.errstate(all="ignore")
def verify(density: Density, run: Run, restarts: int = 3) -> Mode:
    """Raises `NoMaximum` unless the run ended at a maximum or at a finite supremum on the edge."""
    if not np.isfinite(run.value):
        raise NoMaximum(
            f"Not converged: the density of {listing(density.labels)} is zero or undefined at every start tried. "
            "Give initvals under which all of the data is possible."
        )
    if not run.settled or is_unresolved(run):
        raise _unsettled(density, run)
    mode = Mode(run, np.zeros(density.size), *np.zeros((2, density.size), dtype=bool))
    conditioning = (run.sd / conditional_sd(run.basis)).max()
    # Rounding in a wrapped density can raise false peaks on a plateau, where a family's own form has none.
    is_wide = density.unitless & (run.sd > (1e3 if density.declared else 30))
    if run.converged and conditioning < 1e6 and not is_wide.any():
        return mode
    suspects = _suspects(density, run) | is_wide
    if higher := _probe(density, mode, suspects):
        again = climb(density, higher.point, density.basis)
        if not restarts:
            raise _unsettled(density, again)
        return verify(density, again, restarts - 1)
    if mode.running.any():
        return mode
    if mode.undetermined.any():
        return _with_one_held(density, mode)
    if suspects.any() and not run.converged:
        raise _failure(density, run, "not identified", suspects)
    return mode


def _probe(density: Density, mode: Mode, suspects: np.ndarray) -> Run | None:
    """Hold each suspect further on, and back past the start, and fill the mode in from what that costs.

    A coordinate that has gone far, and loses nothing by going on, is running to its limit. One that
    loses nothing either way is undetermined, and any other that loses nothing is on a ridge. Returns
    any probe that beats the mode.
    """
    run, travel, scale = mode.run, mode.point - density.start, scales(density)
    for at in np.flatnonzero(suspects).tolist():
        side, far = -1 if travel[at] < 0 else 1, abs(travel[at]) + scale[at]
        back = _held_at(density, run, at, -side * far)
        onwards = _held_at(density, run, at, side * (1 if density.unitless[at] else far / 4))
        higher = max(back, onwards, key=lambda probe: probe.value)
        if higher.value > run.value + 10 * _level(run) + plateau_noise(density) * density.unitless[at]:
            return higher
        noise = plateau_noise(density) if density.unitless[at] and run.sd[at] > 30 else 0
        level_back, level_onwards = (
            back.value > run.value - _level(run),
            onwards.value > run.value - _level(run) - noise,
        )
        if level_onwards and not level_back and abs(travel[at]) > scale[at]:
            mode.running[at] = side
            mode.pinned[:] |= back.converged & (run.sd < back.sd / 1000)
        elif level_back and level_onwards:
            mode.undetermined[at] = True
        elif level_back or level_onwards:
            raise _failure(density, run, "not identified", suspects)
    return None


def _with_one_held(density: Density, mode: Mode) -> Mode:
    """No one coordinate has to be infinite. Either there is a ridge, or any of several may be."""
    at = np.flatnonzero(mode.undetermined)[-1]
    held = density.replace(basis=holding(density.basis, at))
    run = climb(held, density.start, held.basis)
    try:
        found = verify(held, run, restarts=0) if abs(run.value - mode.value) < _level(run) else None
    except NoMaximum:
        found = None
    if found is None or found.interior:
        raise _failure(density, mode.run, "not identified", mode.undetermined)
    found.undetermined[at] = True
    return found
