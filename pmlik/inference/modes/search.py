"""The one mode finder behind the MLE, the MAP, Laplace and the samplers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmlik import limits
from pmlik.density.marginal import rule_of
from pmlik.density.posterior import Posterior
from pmlik.density.traits import Guides, Kinks, Peak
from pmlik.inference.modes import edges, kinks
from pmlik.inference.modes.bases import holding
from pmlik.inference.modes.exploration import Exploration, explore
from pmlik.inference.modes.mode import Cause, Mode, NoMaximum
from pmlik.inference.modes.newton import Run, climb
from pmlik.inference.modes.secant import nearer
from pmlik.inference.modes.verify import CLEARLY_HIGHER, SAME_HEIGHT, Verifier, verify
from pmlik.parallel import serial_blas

_MOST_MODES = 8
_FAR_BELOW = 30.0  # a mode this much lower than the best matters to nothing
# Two values are one within this many errors; or with none, this share of their size.
_SAME_PLACE, _SAME_DIGITS = 0.1, 1e-2
BROAD_WIDTH = 1.0  # a kink rounded this far has about the curvature of the density at large


@dataclass(frozen=True)
class Search:
    """The ``modes`` found, best first, and why the climbs that got higher than them were ``set_aside``.

    The search tried ``starts`` points, and met local maxima of so many ``heights``, however low. The
    ``integration_error`` is how far the rule for group effects may have moved the best, in standard errors.
    """

    modes: Sequence[Mode]
    set_aside: Sequence[NoMaximum] = ()
    starts: int = 0
    heights: int = 1
    integration_error: float | None = None

    @property
    def best(self) -> Mode:
        return self.modes[0]


def _with_limits_held(posterior: Posterior, mode: Mode) -> Mode:
    """Noise along a plateau leaks into the other parameters, and into their errors if curvature is by differences."""
    is_by_differences = rule_of(posterior) is not None
    if mode.interior or not (is_by_differences or posterior.traits.plateaus.noise):
        return mode
    basis = posterior.basis
    for at in np.flatnonzero(mode.at_limit & posterior.unitless):
        basis = holding(basis, int(at))
    run = climb(posterior, mode.point, basis)
    basis = np.pad(run.basis, ((0, 0), (0, len(basis) - basis.shape[1]))) if is_by_differences else mode.basis
    return replace(mode, run=replace(run, basis=basis, path=mode.run.path)) if run.settled else mode


def _require_not_spurious(posterior: Posterior, run: Run) -> None:
    if flaw := posterior.why_spurious(run.point):
        message = f"The likelihood is unbounded, and at every maximum found {flaw.why}."
        raise NoMaximum(message, flaw.names, Cause.UNBOUNDED if flaw.names else Cause.SPURIOUS, run.value)


def _finish(posterior: Posterior, run: Run, sharp: bool) -> Mode:
    """Verify a run on a posterior that may be smoothed, and then take the smoothing away."""
    try:
        mode = replace(_with_limits_held(posterior, verify(posterior, run)), smoothing=posterior.smoothing)
    except NoMaximum as failure:
        if failure.cause is Cause.UNBOUNDED:  # the family may know why
            _require_not_spurious(posterior, run)
        raise
    _require_not_spurious(posterior, mode.run)
    if not (posterior.smoothing and sharp):
        return mode
    limit, wider = kinks.sharpen(posterior, mode.run)
    if not limit.settled:
        raise Verifier(posterior, posterior.basis).why_unsettled(limit)
    return replace(mode, run=limit, wider=wider)


def _finish_all(posterior: Posterior, runs: Sequence[Run], sharp: bool) -> tuple[list[Mode], list[NoMaximum]]:
    modes, failures = list[Mode](), list[NoMaximum]()
    for run in sorted(runs, key=lambda run: -run.value):
        if modes and (len(modes) == _MOST_MODES or run.value < modes[0].value - _FAR_BELOW):
            break
        heights = [mode.value for mode in modes] + [failure.value for failure in failures]
        is_repeat = any(abs(run.value - height) < SAME_HEIGHT for height in heights)
        is_lost_below_a_mode = bool(modes) and not run.settled
        if not run.converged and (is_repeat or is_lost_below_a_mode):
            continue
        try:
            modes.append(_finish(posterior, run, sharp))
        except NoMaximum as failure:
            failures.append(failure)
    return sorted(modes, key=lambda mode: -mode.value), failures


def _once_for_a_plateau(modes: list[Mode], start: np.ndarray) -> list[Mode]:
    """Of the climbs along the highest plateau, the shortest has met the least noise."""
    if modes[0].interior:
        return modes
    level = [mode for mode in modes if not mode.interior and mode.value > modes[0].value - modes[0].slack]
    shortest = min(level, key=lambda mode: np.abs((mode.point - start) * mode.running).max())
    return [shortest, *(mode for mode in modes if all(mode is not each for each in level))]


def _distinct(posterior: Posterior, modes: list[Mode]) -> list[Mode]:
    """Where the density is nearly level, two climbs to one maximum can end far apart in a log or a logit."""

    def are_one(mode: Mode, other: Mode) -> bool:
        if abs(mode.value - other.value) > CLEARLY_HIGHER * max(mode.slack, other.slack):
            return False
        first, second = (edges.label(posterior.parameters, each) for each in (mode, other))
        tolerance = np.where(
            np.isnan(first.se + second.se),
            _SAME_DIGITS * np.fmax(np.abs(first.values), np.abs(second.values)),
            _SAME_PLACE * first.se,
        )
        with np.errstate(invalid="ignore"):
            return not (np.abs(first.values - second.values) > tolerance).any()

    return [mode for at, mode in enumerate(modes) if not any(are_one(mode, other) for other in modes[:at])]


def _most_telling(failures: Sequence[NoMaximum]) -> NoMaximum:
    return min(failures, key=lambda failure: (failure.cause is Cause.NO_START, failure.cause is Cause.NOT_CONVERGED))


def _search(posterior: Posterior, hints: Sequence[np.ndarray], sharp: bool) -> Search:
    found = explore(posterior, hints)
    modes, failures = _finish_all(posterior, found.runs, sharp)
    if not modes:
        raise _most_telling(failures)
    modes = _distinct(posterior, _once_for_a_plateau(modes, posterior.start))
    higher = [failure for failure in failures if failure.value > modes[0].value + modes[0].slack]
    # The way up a spike is steep, so a climb there may fail before it is seen to be unbounded.
    tolerated = [Cause.UNBOUNDED, Cause.SPURIOUS, *[Cause.NOT_CONVERGED] * posterior.traits.always_unbounded]
    if fatal := [failure for failure in higher if failure.cause not in tolerated]:
        raise _most_telling(fatal)
    return Search(modes, higher, found.starts, found.heights)


def find_modes(posterior: Posterior, start: np.ndarray | None = None, sharp: bool = True) -> Search:
    """Search for the maxima. Raises `NoMaximum` if the highest cannot be verified.

    Kinks and the edges of the support are rounded for the search, and left so unless ``sharp``.
    """
    traits, size = posterior.traits, posterior.space.size
    limits.require(size, limits.DESIGN_COLUMNS, "parameters", "Name the latent ones, or use sample.")
    if flaw := traits.no_marginal or (None if posterior.jacobian else traits.no_estimate) or traits.unidentified:
        raise flaw.error()
    hints = [] if start is None else [start]
    with serial_blas(size):
        if traits.kinks is not Kinks.LIKELY:
            try:
                return _search(posterior, hints, sharp)
            except NoMaximum as failure:
                if traits.kinks is Kinks.NONE or failure.cause is not Cause.NOT_CONVERGED:
                    raise
        return _search(posterior.smoothed(kinks.FIRST_WIDTH if sharp else BROAD_WIDTH), hints, sharp)


def _are_regular(modes: Sequence[Mode]) -> bool:
    return all(mode.interior and not mode.smoothing for mode in modes)


def guided(posterior: Posterior, search: Search) -> Posterior:
    """To be searched from the maxima of the same likelihood with no priors, if those are all regular."""
    has_no_odd_spike = posterior.traits.always_unbounded or not search.set_aside
    if not (has_no_odd_spike and _are_regular(search.modes)):
        return posterior
    guides = Guides([Peak(mode.point, mode.basis, mode.run.path) for mode in search.modes], search.starts)
    return replace(posterior, traits=replace(posterior.traits, guides=guides))


def modes_near(posterior: Posterior, search: Search) -> Search:
    """The maxima of a density that differs a little from one already searched."""
    if not search.set_aside and _are_regular(search.modes):
        found = Exploration(posterior)
        for mode in search.modes:
            found.climb_on(nearer(posterior, mode.point, mode.basis), mode.basis, mode.run.path)
        if all(run.converged for run in found.runs) and (modes := _finish_all(posterior, found.runs, True)[0]):
            return replace(search, modes=modes)
    return find_modes(replace(posterior, traits=replace(posterior.traits, guides=None)))
