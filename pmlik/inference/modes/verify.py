"""Deciding what a climb found: a maximum, a limit on the edge, or nothing that may be reported.

`Verifier.verify` is the rule. It takes a `Run` of Newton's method, which has

- ``decrement``: twice the gain that one more step predicts. The climb aims under 1e-7, and ends near 1e-20.
- ``converged``: that is small, and the curvature is definite and has stopped changing.
- ``settled``: converged, or at least with nothing left to gain.
- ``sd``: each coordinate's marginal sd, by the curvature.

1. The run must have settled, at a peak that floating point can resolve. Put any test that all must pass here.
2. If it converged, with a curvature that can be believed, it is a maximum.
3. Otherwise each doubtful coordinate is held further on and further back, and the rest are maximised again.
   What that costs shows a limit on the edge, or a ridge. If it shows neither, and either the run converged
   or all of those climbs settled, it is a maximum too.

A kink is verified while it is rounded. The caller then sharpens it, and sets aside a mixture's spurious maxima.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmlik.density.marginal import MAXIMUM, rule_of
from pmlik.density.posterior import Posterior
from pmlik.errors import listing
from pmlik.inference.modes.bases import conditional_sd, following, holding
from pmlik.inference.modes.mode import Cause, Mode, NoMaximum
from pmlik.inference.modes.newton import Run, climb
from pmlik.inference.modes.steps import value_scale

SAME_HEIGHT = 1e-4  # log densities closer than this are equal; for large ones it grows by `value_scale`
CLEARLY_HIGHER = 10  # times that, for another point to show that the climb stopped short
_RESTARTS = 3  # from such probes

# Step 1.
_RESOLUTION = 2e-15  # ten times the spacing of doubles, relative to a coordinate's size
# A climb that ends unsettled is unbounded if a log or a logit went this far, and the density rose this much.
_UNBOUNDED_TRAVEL, _UNBOUNDED_RISE = 12, 10

# Step 2. Conditioning is the largest ratio of a coordinate's sd to its sd with the others held.
_BELIEVED_CONDITIONING = 1e6

# Step 3.
_HOPELESS_CONDITIONING = 1e13  # the curvature is rounding error, whatever the density does nearby
_TRIAL_STEPS = (0.1, 0.01)  # in sds; over either, the density must fall as its curvature predicts...
_TOLERATED_ERROR = 0.5  # ...within this share, or the coordinate is doubtful
_LARGE_UNITLESS_MOVE = 3  # a factor of 20
_FURTHER = 1 / 4  # of the way that a coordinate with units has come, it is held further on
_PINNED_RATIO = 1000  # a coordinate whose sd shrinks this much at another's limit is held by that limit

_EXPLANATIONS = {
    Cause.UNBOUNDED: (
        "The density is unbounded: it rises without limit as {names} runs to the edge of its domain, so it has no "
        "maximum."
    ),
    Cause.NOT_IDENTIFIED: (
        "Not identified: {names} can change without changing the fit, so no value is the best. "
        "Drop or fix a parameter, use fewer components, or give proper priors and use find_MAP or sample. "
        "If a curve is flat because the start is far off, give initvals."
    ),
    Cause.NOT_CONVERGED: (
        "Not converged: the search for {names} stopped where the density is still rising or is not smooth. "
        "Give initvals nearer the answer, use stronger priors, or use sample."
    ),
    Cause.NO_START: (
        "Not converged: the density of {names} is zero or undefined at every start tried. "
        "Give initvals under which all of the data is possible."
    ),
}
_INFINITE_PRIOR = "The prior's own density is infinite there. Use sample(), or a prior whose density is finite."
_COLLAPSE = "A hierarchy collapses there, as its effects and their sd shrink together. Use sample(), or"
_SHRINKING_PRIOR = "A prior that depends on it shrinks to a point there. Use sample(), or a prior that vanishes there."
_EXACT_FIT = "The model can fit some rows exactly there. Fix the parameter, or use a prior that vanishes there."


@np.errstate(all="ignore")
def _why_unbounded(posterior: Posterior, run: Run) -> str:
    """The cause is whichever part of the density rose most along the climb."""
    ends = np.array([run.path[0], run.point])
    total, priors = np.diff(posterior.value(ends))[0], np.diff(posterior.prior_alone.value(ends))[0]
    is_from_priors = priors > max(total - priors, 0)
    if rule_of(posterior) == MAXIMUM and not is_from_priors:  # the effects' density is then in the likelihood
        return f"{_COLLAPSE} the estimate that has the effects integrated out."
    if not is_from_priors:
        return _EXACT_FIT
    top_level = sum(each[1].sum() - each[0].sum() for each in posterior.log_priors(ends).values())
    if top_level > priors / 2:
        return _INFINITE_PRIOR
    return f"{_COLLAPSE} integrate the effects out with latent=." if posterior.traits.is_opaque else _SHRINKING_PRIOR


def _is_unresolved(run: Run) -> bool:
    """Whether rounding, and not the data, limits the width of the peak."""
    return bool((conditional_sd(run.basis) < _RESOLUTION * np.abs(run.point)).any())


def _tolerance(run: Run) -> float:
    return SAME_HEIGHT * value_scale(run.value)


class _Probes(NamedTuple):
    """The best that can be done with a coordinate held ``back`` past the start, and ``onwards`` the way it went."""

    side: int
    back: Run
    onwards: Run


@dataclass(frozen=True)
class Verifier:
    """``basis`` spans the coordinates that may move."""

    posterior: Posterior
    basis: np.ndarray

    @np.errstate(all="ignore")
    def verify(self, run: Run, restarts: int = _RESTARTS) -> Mode:
        """Raises `NoMaximum` unless the run ended at a maximum or at a finite supremum on the edge."""
        if not np.isfinite(run.value):
            raise self._failure(run, Cause.NO_START)
        if not run.settled or _is_unresolved(run):
            raise self.why_unsettled(run)

        conditioning = run.sd / conditional_sd(run.basis)
        may_be_noise = self.posterior.unitless & (run.sd > self.posterior.traits.plateaus.widest_sd)
        has_credible_curvature = conditioning.max() < _BELIEVED_CONDITIONING and not may_be_noise.any()
        if run.converged and has_credible_curvature:
            return self._regular(run)

        doubtful = (~self._falls_as_predicted(run) | (conditioning > _HOPELESS_CONDITIONING)) & (run.sd > 0)
        doubtful |= may_be_noise
        mode, are_probes_sound = self._regular(run), True
        for at in np.flatnonzero(doubtful).tolist():
            probes = self._probe(run, at)
            are_probes_sound &= probes.back.settled and probes.onwards.settled
            higher = max(probes.back, probes.onwards, key=lambda probe: probe.value)
            noise = self.posterior.traits.plateaus.noise * self.posterior.unitless[at]
            has_stopped_short = higher.value > run.value + CLEARLY_HIGHER * _tolerance(run) + noise
            if has_stopped_short:
                again = climb(self.posterior, higher.point, self.basis)
                if not restarts:
                    raise self.why_unsettled(again)
                return self.verify(again, restarts - 1)

            level = run.value - _tolerance(run)
            is_level_back = probes.back.value > level
            is_level_onwards = probes.onwards.value > level - noise * may_be_noise[at]
            has_gone_far = abs(run.point[at] - self.posterior.start[at]) > self._large_moves[at]
            if is_level_onwards and has_gone_far and not is_level_back:
                mode = self._running(mode, at, probes)
            elif is_level_onwards and not is_level_back and restarts and (further := self._further(run, at, probes)):
                return self.verify(further, restarts - 1)
            elif is_level_onwards and is_level_back:
                mode = replace(mode, undetermined=mode.undetermined | self._only(at))
            elif is_level_onwards or is_level_back:  # a ridge
                raise self._failure(run, Cause.NOT_IDENTIFIED, doubtful)

        if not mode.interior:
            return mode
        if mode.undetermined.any():
            return self._with_one_held(mode)
        if doubtful.any() and not (run.converged or are_probes_sound):
            raise self._failure(run, Cause.NOT_IDENTIFIED, doubtful)
        return mode

    @property
    def _large_moves(self) -> np.ndarray:
        """Half the sd that one observation would leave, for a coordinate that has units."""
        in_units = np.linalg.norm(self.basis, axis=1) * np.sqrt(self.posterior.likelihood.n) / 2
        return np.where(self.posterior.unitless, _LARGE_UNITLESS_MOVE, in_units)

    def _only(self, at: int) -> np.ndarray:
        return np.arange(len(self.basis)) == at

    def _regular(self, run: Run) -> Mode:
        none = np.zeros(len(run.point), dtype=bool)
        return Mode(run, np.zeros(len(none)), none, none, self._large_moves, SAME_HEIGHT)

    def _running(self, mode: Mode, at: int, probes: _Probes) -> Mode:
        pinned = probes.back.converged & (mode.run.sd < probes.back.sd / _PINNED_RATIO)
        running, slack = mode.running + probes.side * self._only(at), SAME_HEIGHT + self.posterior.traits.plateaus.noise
        return replace(mode, running=running, pinned=mode.pinned | pinned, slack=slack)

    def _falls_as_predicted(self, run: Run) -> np.ndarray:
        """For each coordinate, along the line on which the others follow it."""
        directions = run.basis @ run.basis.T / run.sd[:, None]
        found = np.zeros(len(run.point), dtype=bool)
        for step in _TRIAL_STEPS:
            drops = run.value - self.posterior.value(run.point + step * np.concatenate([directions, -directions]))
            found |= (np.abs(drops / (step**2 / 2) - 1) < _TOLERATED_ERROR).reshape(2, -1).all(axis=0)
        return found

    def _probe(self, run: Run, at: int) -> _Probes:
        travel = run.point[at] - self.posterior.start[at]
        side, past_the_start = -1 if travel < 0 else 1, abs(travel) + self._large_moves[at]
        further = 1 if self.posterior.unitless[at] else _FURTHER * past_the_start
        return _Probes(side, self._held(run, at, -side * past_the_start), self._held(run, at, side * further))

    def _further(self, run: Run, at: int, probes: _Probes) -> Run | None:
        """A slope may be so slight that a climb stops early on its way to a limit."""
        if not self.posterior.unitless[at]:
            return None
        held = self._held(run, at, probes.side * _LARGE_UNITLESS_MOVE)
        return climb(self.posterior, held.point, self.basis) if held.value > run.value - _tolerance(run) else None

    def _held(self, run: Run, at: int, shift: float) -> Run:
        """Climb with one coordinate moved and held, until that is as good as the run or can go no higher."""
        start, travel = self.posterior.start, run.point - self.posterior.start
        guesses = run.point + shift * np.array([self._only(at), following(run.basis, at), travel / travel[at]])
        guesses = np.vstack([guesses, np.where(self._only(at), guesses[0], start)])
        guesses = guesses[np.isfinite(guesses).all(axis=1)]
        best, as_good = guesses[self.posterior.value(guesses).argmax()], run.value - _tolerance(run) / CLEARLY_HIGHER
        return climb(self.posterior, best, holding(self.basis, at), stop=lambda _, value: value > as_good)

    def _with_one_held(self, mode: Mode) -> Mode:
        """No one coordinate has to be infinite. Either there is a ridge, or any of several may be."""
        at = int(np.flatnonzero(mode.undetermined)[-1])
        held = replace(self, basis=holding(self.basis, at))
        run = climb(self.posterior, self.posterior.start, held.basis)
        try:
            found = held.verify(run, restarts=0) if abs(run.value - mode.value) < _tolerance(run) else None
        except NoMaximum:
            found = None
        if found is None or found.interior:
            raise self._failure(mode.run, Cause.NOT_IDENTIFIED, mode.undetermined)
        return replace(found, undetermined=found.undetermined | self._only(at), large_moves=self._large_moves)

    def why_unsettled(self, run: Run) -> NoMaximum:
        travel = np.abs(run.point - run.path[0]) * self.posterior.unitless
        has_run_off = travel.max() > _UNBOUNDED_TRAVEL
        has_soared = has_run_off and run.value > self.posterior.value(run.path[:1])[0] + _UNBOUNDED_RISE
        if has_soared or _is_unresolved(run):
            went_furthest = travel >= travel.max() / 2
            return self._failure(run, Cause.UNBOUNDED, went_furthest)
        return self._failure(run, Cause.NOT_CONVERGED)

    def _failure(self, run: Run, cause: Cause, coordinates: np.ndarray | None = None) -> NoMaximum:
        parameters = self.posterior.parameters
        coordinates = np.ones(len(run.point), dtype=bool) if coordinates is None else coordinates
        message = _EXPLANATIONS[cause].format(names=listing(parameters.depending_on(coordinates) or parameters.labels))
        if cause is Cause.UNBOUNDED:
            message += f" {_why_unbounded(self.posterior, run)}"
        return NoMaximum(message, self.posterior.space.names_at(coordinates), cause, run.value)


def verify(posterior: Posterior, run: Run) -> Mode:
    return Verifier(posterior, posterior.basis).verify(run)
