"""The nearest value of a prior's argument, on one side, at which a claim starts or ceases to hold.

A scan goes outwards until the verdict changes. Then draws from near there pin the crossing down, by reweighting.
A *distance* is a dial's position, counted from the stated value towards the side that is searched.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize

from pmlik.claims.chances import Tally
from pmlik.claims.track import Station, Track
from pmlik.errors import FitError, InputError

_FURTHEST = 16.0  # a factor of nine million
_STEP, _STEP_GROWTH = 0.2, 0.1  # of the scan while it can reweight; the second is a share of the distance
_STRIDE = 1.5  # between samples, at first
_NEAREST_AN_EDGE, _MOST_FAILURES = 1e-7, 3
# Changes in a claim's scores between samples: one that is only noise, and one that surely takes it further off.
_NOISE, _RECEDING, _MOST_RECEDING = 0.25, 1.0, 2
_MOST_ROUNDS = 10
_OFFSETS = 1e-4 * 2.0 ** np.arange(16)  # from a guess, in search of a crossing
_SURE = 4  # Monte Carlo errors


class Tipping(NamedTuple):
    """``searched`` is how far the search went, and ``failure`` why it could go no further, if it could not."""

    value: float
    mcse: float
    searched: float
    failure: str = ""


class _Crossing(NamedTuple):
    distance: float
    error: float


@dataclass
class _Search:
    track: Track
    side: int
    prob: float
    holds: bool
    reached: float = 0.0
    failure: str = ""

    def _gap(self, tally: Tally) -> float:
        """Above 0 while the verdict is as stated."""
        return (tally.probability - self.prob) * (1 if self.holds else -1)

    def _has_tipped(self, tally: Tally) -> bool:
        return (tally.probability >= self.prob) != self.holds

    def _value(self, distance: float) -> float:
        return float(self.track.dial.value(self.side * distance))

    def _steps(self) -> Iterator[float]:
        """Where the argument's range ends, they close in on that end."""
        distance, edge = 0.0, np.inf
        while distance < _FURTHEST and edge - distance > _NEAREST_AN_EDGE:
            trial = min(distance + _STEP + _STEP_GROWTH * distance, (distance + edge) / 2, _FURTHEST)
            if self.track.dial.prior_at(self.side * trial) is None:
                edge = trial
            else:
                yield (distance := trial)

    def _sampled(self, distance: float, count: int) -> tuple[Station, Tally] | None:
        try:
            return self.track.sampled(self.side * distance, count)
        except (FitError, InputError) as failure:
            self.failure = str(failure).split(". ")[0].rstrip(".")
            return None

    def _approach(self, before: Tally, after: Tally) -> float:
        """By how many posterior sds the nearest of the claim's comparisons came towards changing the verdict."""
        with np.errstate(invalid="ignore"):
            changes = (after.scores - before.scores) * (-1 if self.holds else 1)
        return float(np.nan_to_num(changes, nan=0, posinf=_RECEDING, neginf=0).max())

    def scan(self) -> Iterator[tuple[float, Tally]]:
        """Distances in rising order. Samples are few, and further apart where the claim does not respond."""
        steps, stride, receding, failures = list(self._steps()), _STRIDE, 0, 0
        last, skipped = self.track.stations[0].tally, list[float]()
        while steps and receding < _MOST_RECEDING and failures < _MOST_FAILURES:
            distance = steps.pop(0)
            if not skipped and (found := self.track.nearby(self.side * distance)):
                yield distance, found[1]
                continue
            is_due = not steps or distance - self.reached >= stride or self._value(steps[0]) == self._value(distance)
            if not is_due and len(skipped) < 2 * stride / _STEP:
                skipped.append(distance)
            elif found := self._sampled(distance, self.track.sampler.scouting):
                for passed in skipped:
                    if (tally := self.track.from_station(found[0], self.side * passed)) is not None:
                        yield passed, tally
                yield distance, found[1]
                approach, last, skipped, self.failure = self._approach(last, found[1]), found[1], [], ""
                receding, stride = (receding + 1) * (approach < -_RECEDING), stride * (1 + (approach < _NOISE))
            else:  # try again half way, and go no further than there
                steps, stride, skipped, failures = skipped[: (len(skipped) + 1) // 2], np.inf, [], failures + 1

    def _along(self, station: Station, origin: float, direction: int) -> Iterator[tuple[float, float]]:
        """The gap at ever larger offsets, for as long as the station's draws serve."""
        for distance in (origin + direction * _OFFSETS).tolist():
            if (tally := self.track.from_station(station, self.side * distance)) is None:
                return
            yield distance, self._gap(tally)

    def _error(self, station: Station, root: float, mcse: float) -> float:
        """How far the crossing would move if the probability were off by its error."""
        errors = []
        for direction in (-1, 1):
            distance, gap = root, 0.0
            for distance, gap in self._along(station, root, direction):  # noqa: B007 (the last is the one wanted)
                if abs(gap) > mcse:
                    break
            errors += [abs(distance - root) * mcse / abs(gap)] if gap else []
        return float(np.mean(errors)) if errors else np.inf

    def _crossing_near(self, station: Station, guess: float, tally: Tally) -> _Crossing | None:
        def gap(distance: float) -> float:
            found = self.track.from_station(station, self.side * distance)
            return self._gap(tally if found is None else found)

        before, sign = guess, 1 if self._gap(tally) > 0 else -1
        for distance, reached in self._along(station, guess, sign):
            if reached * sign <= 0:
                root = optimize.brentq(gap, before, distance, xtol=_OFFSETS[0] / 10)
                at_root = self.track.from_station(station, self.side * root)
                return _Crossing(root, self._error(station, root, (tally if at_root is None else at_root).mcse))
            before = distance
        return None

    def _mcse(self, found: _Crossing) -> float:
        low, high = (self._value(found.distance + side * min(found.error, _FURTHEST)) for side in (-1, 1))
        return abs(high - low) / 2

    def pin(self, inner: float, outer: float) -> _Crossing | None:
        """Between two distances with different verdicts. None if more draws show that those were only noise."""
        sampler, guess, count, best = self.track.sampler, (inner + outer) / 2, 0, None
        for _ in range(_MOST_ROUNDS):
            found = self.track.nearby(self.side * guess, count) or self._sampled(guess, count or sampler.scouting)
            if found is None:
                break
            station, tally = found
            if (crossing := self._crossing_near(station, guess, tally)) is None:
                inner, outer = (inner, guess) if self._has_tipped(tally) else (guess, outer)
                guess, best = (inner + outer) / 2, None if count else best
                continue
            best, tolerance = crossing, self.track.dial.tolerance(self._value(crossing.distance))
            count = max(sampler.needed(len(tally), self._mcse(best), tolerance), sampler.plenty)
            if count <= len(tally):
                break
            reach = min(_SURE * best.error, _STRIDE)
            inner, guess, outer = best.distance - reach, best.distance, best.distance + reach
            if self.track.dial.prior_at(self.side * outer) is None:
                outer = guess
        return best

    def run(self) -> Tipping:
        inner = 0.0
        for distance, tally in self.scan():
            self.reached = distance
            if not self._has_tipped(tally):
                inner = distance
            elif found := self.pin(inner, distance):
                value = self._value(max(found.distance, 0))
                return Tipping(value, self._mcse(found), value)
            elif self._gap(tally) < -_SURE * tally.mcse:  # it jumps, or there is no posterior to be had between
                found = _Crossing((inner + distance) / 2, (distance - inner) / 2)
                return Tipping(self._value(found.distance), self._mcse(found), self._value(distance))
        return Tipping(np.nan, np.nan, self._value(self.reached), self.failure)


def tipping_point(track: Track, side: int, prob: float) -> Tipping:
    """``side`` is -1 for the one below the stated value, and 1 for the one above."""
    return _Search(track, side, prob, track.stations[0].tally.probability >= prob).run()
