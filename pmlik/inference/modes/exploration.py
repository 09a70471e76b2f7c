"""Climbing from enough starts that the highest of several maxima is among those found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.traits import Guides, Modes
from pmlik.inference.modes import starts
from pmlik.inference.modes.bases import following, holding, whitening
from pmlik.inference.modes.newton import Run, climb
from pmlik.inference.modes.prior_peaks import prior_peaks
from pmlik.inference.modes.secant import nearer

_SAME_PEAK = 0.3  # in sds; a climb that comes this close to a known peak will end there
_HEIGHT_DECIMALS = 3
_ROUGH_TOLERANCE = 1e-3  # of the decrement, for a climb that only supplies a start
_MOST_STEPS_TO_A_START = 10  # a longer climb is on its way to infinity, as under separation
_RUGGED, _SCANS = 3, 3  # with this many heights, each coordinate is scanned, up to this many times
_SWEEPS, _PROMISING = 4, 30  # between the priors' peaks; one held there is let go if it is at most this much lower
_PEAKS_FINISHED = 4  # on all of the rows, of those found on a subset
_WORTH_A_SUBSET = 30_000  # entries; with one mode and fewer, one climb is quicker than two
_WORTH_GRADIENT_STEPS, _GRADIENT_STEPS = 100_000, 3
_WITHIN_AN_SD = 1.0  # a decrement, from which Newton's method needs one step


@dataclass
class Exploration:
    """The ``runs`` that did not arrive at a peak already known, and the number of ``starts`` tried."""

    posterior: Posterior
    runs: list[Run] = field(default_factory=list)
    starts: int = 0

    @property
    def best(self) -> Run:
        return max(self.runs, key=lambda run: (run.converged, run.value))

    @property
    def heights(self) -> int:
        """How many peaks of different heights were met, however low."""
        return len({round(run.value, _HEIGHT_DECIMALS) for run in self.runs if run.converged})

    def _is_at_known_peak(self, point: np.ndarray, value: float = np.nan) -> bool:
        peaks = [run for run in self.runs if run.converged]
        point = self.posterior.space.canonical(point[None])[0] if peaks else point
        close = (run for run in peaks if (np.abs(point - run.point) < _SAME_PEAK * run.sd).all())
        return any(np.linalg.norm(np.linalg.lstsq(run.basis, point - run.point)[0]) < _SAME_PEAK for run in close)

    def climb_on(
        self, start: np.ndarray, basis: np.ndarray, path_so_far: Iterable[np.ndarray] = (), previous: float = np.nan
    ) -> None:
        run = climb(self.posterior, start, basis, stop=self._is_at_known_peak, previous=previous)
        if self._is_at_known_peak(run.point):
            return
        canonical = self.posterior.space.canonical(run.point[None])[0]
        if run.settled and (canonical != run.point).any():
            self.runs.append(climb(self.posterior, canonical, self.posterior.basis))
        else:
            self.runs.append(replace(run, path=np.array([*path_so_far, *run.path])))

    def climb_from(self, points: Iterable[np.ndarray]) -> None:
        for start in points:
            self.starts += 1
            self.climb_on(start, self.posterior.basis)


def _default_start(posterior: Posterior, rng: np.random.Generator) -> np.ndarray:
    """Where the modes are not simply anywhere, the start was fitted to the data, so it is possible."""
    if simpler := posterior.likelihood.without_effects:
        basis = posterior.basis[:, simpler[1]]
        run = climb(replace(posterior, likelihood=simpler[0]), posterior.start, basis, _ROUGH_TOLERANCE)
        if run.converged and len(run.path) < _MOST_STEPS_TO_A_START:
            return run.point
    is_possible = posterior.traits.modes is not Modes.ANYWHERE or np.isfinite(posterior.value(posterior.start[None])[0])
    return posterior.start if is_possible else starts.possible(posterior, rng)


def _search_everywhere(found: Exploration, hints: Sequence[np.ndarray], rng: np.random.Generator) -> None:
    posterior = found.posterior
    for hint in hints:  # the only sign of where the maximum lies
        found.climb_from(starts.around(posterior, hint, rng))
    peak = found.best
    if not all(term.flat for term in posterior.top_level.values()):
        # Where prior and data conflict, a second mode lies near the likelihood's own.
        likelihood = replace(posterior.flat(), jacobian=False)
        found.climb_from([climb(likelihood, peak.point, posterior.basis, _ROUGH_TOLERANCE).point])
    if peak.converged:
        found.climb_from(starts.outside(posterior, peak, rng))
        found.climb_from(starts.mirrored(posterior, peak, posterior.space.index.values()))
    for _ in range(_SCANS if found.heights >= _RUGGED else 0):
        peak, known = found.best, len(found.runs)
        found.climb_from(starts.along_each_axis(posterior, peak, rng))
        if all(run.value < peak.value + 10**-_HEIGHT_DECIMALS for run in found.runs[known:]):
            return


def _sweep_prior_peaks(found: Exploration) -> None:
    """Move each coordinate in turn to each place that may hold it: its prior's peaks, and the likelihood's."""
    posterior = found.posterior
    if not (peaks := list(prior_peaks(posterior))):
        return
    flat = replace(posterior, priors=posterior.priors.flattened(None), jacobian=False)
    alone = climb(flat, found.best.point, posterior.basis, _ROUGH_TOLERANCE)
    basis = alone.basis if alone.converged else posterior.basis
    if alone.converged:
        found.climb_from([alone.point])
        peaks += [(at, alone.point[at]) for at in dict(peaks)]
    for _ in range(_SWEEPS):
        before = found.best
        for at, place in peaks:
            best = found.best
            start = best.point + (place - best.point[at]) * following(basis, at)
            is_elsewhere = abs(place - best.point[at]) > best.sd[at]
            if is_elsewhere or posterior.value(start[None])[0] > best.value:  # a narrow part may be close by
                held = climb(posterior, start, holding(basis, at), _ROUGH_TOLERANCE)
                found.climb_from([held.point] if held.value > best.value - _PROMISING else [])
        if found.best is before:
            return


def _explore(posterior: Posterior, hints: Sequence[np.ndarray]) -> Exploration:
    found, modes, rng = Exploration(posterior), posterior.traits.modes, np.random.default_rng(0)
    for start in [*hints, _default_start(posterior, rng)]:
        found.climb_from([start])
        if modes is Modes.ONE and found.runs[-1].converged:
            break
    if modes is Modes.ONE:
        return found
    found.climb_from(posterior.traits.starts(posterior, found.best.point, rng))
    _sweep_prior_peaks(found)
    if modes is Modes.ANYWHERE:
        _search_everywhere(found, hints, rng)
    elif modes is Modes.NEAR_STARTS and found.best.converged:
        found.climb_from(starts.outside(posterior, found.best, rng))
    return found


def _nearer(posterior: Posterior, peak: Run) -> np.ndarray:
    """A few steps with a subset's curvature, as a gradient costs a fraction of a Hessian."""
    cost = posterior.cost
    if cost.streamed or posterior.smoothing or cost.entries < _WORTH_GRADIENT_STEPS:
        return peak.point
    return nearer(posterior, peak.point, peak.basis, _GRADIENT_STEPS, _WITHIN_AN_SD)


def _from_subset(posterior: Posterior, hints: Sequence[np.ndarray]) -> Exploration | None:
    """Explore on a subset of the rows and finish on them all; None where that may have missed something."""
    traits = posterior.traits
    is_quick = traits.modes is Modes.ONE and posterior.cost.entries < _WORTH_A_SUBSET
    if is_quick or (fewer := posterior.likelihood.subsample) is None:
        return None
    rough = _explore(replace(posterior, likelihood=fewer, priors=posterior.priors.on(fewer)), hints)
    peaks = [run for run in rough.runs if run.converged and not posterior.why_spurious(run.point)]
    found = Exploration(posterior, starts=rough.starts)
    for peak in sorted(peaks, key=lambda run: -run.value)[:_PEAKS_FINISHED]:
        found.climb_on(_nearer(posterior, peak), peak.basis, peak.path)
    # A climb that failed on the subset may have been on its way to a maximum of all the rows.
    failures_are_expected = traits.modes is Modes.ONE or traits.always_unbounded
    missed_nothing = failures_are_expected or all(run.converged for run in rough.runs)
    return found if missed_nothing and found.runs and all(run.converged for run in found.runs) else None


def _from_guides(posterior: Posterior, guides: Guides) -> Exploration | None:
    """The likelihood's curvature at each peak is known, so the first Newton step needs only the prior's."""
    found = Exploration(posterior, starts=guides.starts)
    for point, basis, path in guides.peaks:
        prior = posterior.prior_alone.curvature(point, basis)
        if not prior.is_finite:
            return None
        local = prior._replace(precision=np.eye(len(point)) + prior.precision)
        change = whitening(local, basis, posterior.unitless)[0]
        step = local.gradient @ change
        is_short = step @ step < 1  # within an sd, where that curvature still holds
        found.climb_on(
            point + is_short * basis @ change @ step, basis @ change, path, step @ step if is_short else np.nan
        )
    return found if all(run.converged for run in found.runs) else None


def _from_flat(posterior: Posterior) -> Exploration | None:
    """Jeffreys' prior has a costly curvature and little pull, so the likelihood's leads most of the way."""
    flat = replace(posterior, priors=posterior.priors.flattened(None), jacobian=False)
    run = climb(flat, posterior.start, posterior.basis, _WITHIN_AN_SD)
    if not (run.converged and len(run.path) < _MOST_STEPS_TO_A_START):
        return None
    found = Exploration(posterior, starts=1)
    found.climb_on(nearer(posterior, run.point, run.basis), run.basis, run.path)
    return found if all(each.converged for each in found.runs) else None


def explore(posterior: Posterior, hints: Sequence[np.ndarray]) -> Exploration:
    has_one_start = posterior.traits.modes is Modes.AT_STARTS and not hints
    if posterior.is_jeffreys and has_one_start and (found := _from_flat(posterior)):
        return found
    guides = None if hints else posterior.traits.guides
    return (guides and _from_guides(posterior, guides)) or _from_subset(posterior, hints) or _explore(posterior, hints)
