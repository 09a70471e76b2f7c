"""The one mode finder behind the MLE, the MAP, Laplace and the samplers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmlik import limits
from pmlik.density.base import Density
from pmlik.inference.modes import kinks as rough
from pmlik.inference.modes.exploration import climb_from_all_starts, heights
from pmlik.inference.modes.newton import Run, climb, holding
from pmlik.inference.modes.verify import Mode, NoMaximum, verify
from pmlik.parallel import serial_blas

_MOST_MODES = 8
_FAR_BELOW = 30.0  # a mode this much lower than the best matters to nothing


@dataclass(frozen=True)
class Search:
    """The modes found, best first, and why the climbs that got higher than them were set aside."""

    modes: Sequence[Mode]
    set_aside: Sequence[NoMaximum]
    paths: Sequence[np.ndarray]
    heights: int = 1  # of all the local maxima met, however low

    @property
    def best(self) -> Mode:
        return self.modes[0]


def _with_limits_held(density: Density, mode: Mode) -> Mode:
    """Noise along a plateau leaks into the other parameters, and into their errors if curvature is by differences."""
    basis = density.basis
    for at in np.flatnonzero(((mode.running != 0) | mode.undetermined) & density.unitless):
        basis = holding(basis, int(at))
    run = climb(density, mode.point, basis)
    basis = np.pad(run.basis, ((0, 0), (0, density.size - basis.shape[1]))) if density.latent else mode.basis
    return replace(mode, run=replace(run, basis=basis, path=mode.run.path)) if run.settled else mode


def finish(density: Density, run: Run, sharp: bool = True) -> Mode:
    """Verify a run on a density that may be smoothed, and then take the smoothing away."""
    mode = verify(density, run)
    if (density.latent or not density.declared) and not mode.interior:
        mode = _with_limits_held(density, mode)
    if reason := density.collapsed(mode.point):
        raise NoMaximum(f"The likelihood is unbounded, and at every maximum found {reason}.", "unbounded", mode.value)
    if not density.smoothing or not sharp:
        return replace(mode, smoothing=density.smoothing)
    limit, wider = rough.sharpen(density, mode.run)
    if not limit.settled:
        return verify(density, limit)
    return replace(mode, run=limit, wider=wider, smoothing=density.smoothing)


def _search(density: Density, given: Sequence[np.ndarray], sharp: bool) -> Search:
    runs, paths = climb_from_all_starts(density, given)
    modes: list[Mode] = []
    failures: list[NoMaximum] = []
    for run in sorted(runs, key=lambda run: -run.value):
        if modes and (len(modes) == _MOST_MODES or run.value < modes[0].value - _FAR_BELOW):
            break
        is_repeat = any(abs(run.value - other.value) < 1e-4 for others in (modes, failures) for other in others)
        if not run.converged and (is_repeat or (modes and not run.settled)):
            continue
        try:
            modes.append(finish(density, run, sharp))
        except NoMaximum as failure:
            failures.append(failure)
    modes.sort(key=lambda mode: -mode.value)
    if modes and not modes[0].interior:  # of the climbs along one plateau, the shortest has met the least noise
        level = [m for m in modes if not m.interior and m.value > modes[0].value - modes[0].slack(density)]
        shortest = min(level, key=lambda mode: np.abs((mode.point - density.start) * mode.running).max())
        modes = [shortest, *(mode for mode in modes if all(mode is not each for each in level))]
    higher = [failure for failure in failures if not modes or failure.value > modes[0].value + modes[0].slack(density)]
    tolerated = ("unbounded", "not converged") if density.always_unbounded else ("unbounded",)
    if fatal := [failure for failure in higher if not modes or failure.cause not in tolerated]:
        raise min(fatal, key=lambda failure: failure.cause == "not converged")
    return Search(modes, higher, paths, heights(runs))


def find_modes(density: Density, start: np.ndarray | None = None, sharp: bool = True) -> Search:
    """Search for the density's maxima. Raises `NoMaximum` if the highest cannot be verified.

    Kinks and walls are smoothed for the search, and left so unless ``sharp``.
    """
    limits.require(density.size, limits.DESIGN_COLUMNS, "parameters", "Name the latent ones, or use sample.")
    density.check_identified()
    given = [] if start is None else [start]
    with serial_blas(density.size):
        if not density.kinked:
            try:
                return _search(density, given, sharp)
            except NoMaximum as failure:
                if not density.walled or failure.cause != "not converged":
                    raise
        return _search(density.replace(smoothing=rough.WIDEST if sharp else 1.0), given, sharp)
