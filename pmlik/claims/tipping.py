"""The nearest value of a prior's argument, on one side, at which a claim starts or ceases to hold.

A scan goes outwards until the verdict changes. Then draws from near there pin the crossing down, by reweighting.
A *distance* is a dial's position, counted from the stated value towards the side that is searched.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pmlik.claims.chances import Tally
from pmlik.claims.dials import Scale
from pmlik.claims.track import Station, Track
from pmlik.errors import FitError, InputError

_FURTHEST = 16.0  # a factor of nine million
_STEP, _STEP_GROWTH = 0.2, 0.1  # of the scan while it can reweight; the second is a share of the distance
_STRIDE = 1.5  # between samples, at first
_NEAREST_AN_EDGE, _MOST_FAILURES = 1e-7, 3
# Changes in a claim's scores between samples: one that is only noise, and one that surely takes it further off.
_NOISE, _RECEDING = 0.25, 1.0
_MOST_ROUNDS, _LEAST_SHARE = 14, 0.02  # of a bracket, which each round cuts off
_FIRST_OFFSET, _LEAST_OFFSET = 0.02, 1e-9  # from a guess, in search of a crossing
_SURE, _TOO_CLOSE = 4, 2.5  # Monte Carlo errors
_CURVE_POINTS, _PAST_THE_CROSSING = 16, 1.3


class Tipping(NamedTuple):
    """``searched`` is how far the search went, and ``failure`` why it could go no further, if it could not."""

    value: float
    mcse: float
    searched: float
    failure: str = ""


class _End(NamedTuple):
    distance: float
    tally: Tally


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

    @property
    def _scouting(self) -> int:
        return self.track.sampler.scouting(self.prob)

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

    def _scouted(self, distance: float) -> tuple[Station, Tally] | None:
        """A first look, and a longer one where that is too close to call."""
        if (found := self._sampled(distance, self._scouting)) is None:
            return None
        tally, count = found[1], self.track.sampler.plenty_like(found[1])
        is_too_close = 0 <= self._gap(tally) < _TOO_CLOSE * tally.mcse and count > tally.count
        return (is_too_close and self._sampled(distance, count)) or found

    def _approach(self, before: Tally, after: Tally) -> float:
        """By how many posterior sds the nearest of the claim's comparisons came towards changing the verdict."""
        with np.errstate(invalid="ignore"):
            changes = (after.scores - before.scores) * (-1 if self.holds else 1)
        return float(np.nan_to_num(changes, nan=0, posinf=_RECEDING, neginf=0).max())

    def scan(self) -> Iterator[tuple[float, Tally]]:
        """Distances in rising order. Samples are few, and further apart where the claim does not respond."""
        steps, stride, failures = list(self._steps()), _STRIDE, 0
        last, skipped = self.track.stations[0].tally, list[float]()
        while steps and failures < _MOST_FAILURES:
            distance = steps.pop(0)
            if not skipped and (found := self.track.nearby(self.side * distance)):
                yield distance, found[1]
                continue
            is_due = not steps or distance - self.reached >= stride or self._value(steps[0]) == self._value(distance)
            if not is_due and len(skipped) < 2 * stride / _STEP:
                skipped.append(distance)
            elif found := self._scouted(distance):
                for passed in skipped:
                    if (tally := self.track.from_station(found[0], self.side * passed)) is not None:
                        yield passed, tally
                yield distance, found[1]
                approach, last, skipped, self.failure = self._approach(last, found[1]), found[1], [], ""
                if approach < -_RECEDING and self.track.is_concave:  # any other prior may yet lose its hold
                    return
                stride *= 1 + (approach < _NOISE)
            else:  # try again half way, and go no further than there
                steps, stride, skipped, failures = skipped[: (len(skipped) + 1) // 2], np.inf, [], failures + 1

    def _along(self, station: Station, origin: float, direction: int) -> Iterator[tuple[float, float]]:
        """The gap at doubling offsets, for as long as the station's draws serve. Far off, that is a very short way."""
        offset, has_started = _FIRST_OFFSET, False
        while _LEAST_OFFSET < offset < 2 * _STRIDE:
            tally = self.track.from_station(station, self.side * (origin + direction * offset))
            if tally is None and has_started:
                return
            if tally is not None:
                yield origin + direction * offset, self._gap(tally)
            offset, has_started = (offset / 16, False) if tally is None else (2 * offset, True)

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
        def at(distance: float) -> Tally:
            found = self.track.from_station(station, self.side * distance)
            return tally if found is None else found

        before, sign = guess, 1 if self._gap(tally) > 0 else -1
        for distance, gap in self._along(station, guess, sign):
            if gap * sign <= 0:
                root = optimize.brentq(lambda x: self._gap(at(x)), before, distance, xtol=abs(distance - before) / 1000)
                return _Crossing(root, self._error(station, root, at(root).mcse))
            before = distance
        return None

    def _mcse(self, found: _Crossing) -> float:
        low, high = (self._value(found.distance + side * min(found.error, _FURTHEST)) for side in (-1, 1))
        return abs(high - low) / 2

    def _between(self, inner: _End, outer: _End, may_interpolate: bool) -> float:
        """Where the claim's margin would reach the level if it were linear in the argument, as it is in a location."""
        first, last = (end.tally.scores.min() - special.ndtri(self.prob) for end in (inner, outer))
        is_linear = self.track.dial.scale is Scale.LOCATION and np.isfinite(first - last) and first * last < 0
        if not (is_linear and may_interpolate):
            return (inner.distance + outer.distance) / 2
        share = np.clip(first / (first - last), _LEAST_SHARE, 1 - _LEAST_SHARE)
        return float(np.arcsinh(np.average(np.sinh([inner.distance, outer.distance]), weights=[1 - share, share])))

    def _tallies_at(self, guess: float, count: int) -> Iterator[tuple[Station, Tally]]:
        """From draws in hand if they serve, and then from new ones, which reach further around it."""
        if self.track.dial.prior_at(self.side * guess) is None:
            return
        if found := self.track.nearby(self.side * guess, count):
            yield found
        is_centred = found and found[0].position == self.side * guess
        if not is_centred and (found := self._sampled(guess, count)):
            yield found

    def _located(self, bracket: list[_End], count: int) -> tuple[_Crossing, Tally] | None:
        """It narrows the bracket. None if the claim jumps there, or the verdicts at its ends were only noise."""
        for attempt in range(_MOST_ROUNDS):
            guess, end = self._between(bracket[0], bracket[1], may_interpolate=attempt % 3 == 0), None
            for station, tally in self._tallies_at(guess, count):
                if crossing := self._crossing_near(station, guess, tally):
                    return crossing, tally
                end = _End(guess, tally)
            if end is None:
                break
            bracket[self._has_tipped(end.tally)] = end
        return None

    def _again(self, rough: _Crossing, count: int) -> tuple[_Crossing, Tally] | None:
        """From more draws. They are taken a little to one side if need be, as a bound is only reweighted inwards."""
        reach = min(_SURE * rough.error, _STRIDE)
        for guess in (rough.distance, rough.distance + reach, rough.distance - reach):
            for station, tally in self._tallies_at(guess, count):
                if crossing := self._crossing_near(station, guess, tally):
                    return crossing, tally
        return None

    def pin(self, bracket: list[_End]) -> _Crossing | None:
        """With more draws, while they are cheap, until its error is small. None if those show no crossing there."""
        sampler, found = self.track.sampler, self._located(bracket, self._scouting)
        while found:
            crossing, tally = found
            tolerance = self.track.dial.tolerance(self._value(crossing.distance))
            if (needed := sampler.needed(tally, self._mcse(crossing), tolerance)) <= tally.count:
                return crossing
            found = self._again(crossing, needed)
            if found and found[1].count <= tally.count:  # more were not cheap there
                return found[0]
        return None

    def _fill_in(self, crossing: float) -> None:
        """The curve up to a crossing and a little past it, from the draws in hand."""
        shares = np.linspace(0, _PAST_THE_CROSSING, _CURVE_POINTS)
        is_location = self.track.dial.scale is Scale.LOCATION
        for distance in np.arcsinh(shares * np.sinh(crossing)) if is_location else shares * crossing:
            self.track.nearby(self.side * distance)

    def _is_sharp(self, bracket: list[_End]) -> bool:
        return all(abs(self._gap(end.tally)) > _SURE * end.tally.mcse for end in bracket)

    def run(self) -> Tipping:
        inner = _End(0.0, self.track.stations[0].tally)
        for end in itertools.starmap(_End, self.scan()):
            self.reached = end.distance
            if not self._has_tipped(end.tally):
                inner = end
            elif found := self.pin(bracket := [inner, end]):
                self._fill_in(found.distance)
                value = self._value(max(found.distance, 0))
                return Tipping(value, self._mcse(found), value)
            elif self._gap(end.tally) < -_SURE * end.tally.mcse:  # it jumps, or there is no posterior to be had between
                first, last = (each.distance for each in (bracket if self._is_sharp(bracket) else (inner, end)))
                found = _Crossing((first + last) / 2, (last - first) / 2)
                return Tipping(self._value(found.distance), self._mcse(found), self._value(end.distance))
        return Tipping(np.nan, np.nan, self._value(self.reached), self.failure)


def tipping_point(track: Track, side: int, prob: float) -> Tipping:
    """``side`` is -1 for the one below the stated value, and 1 for the one above."""
    return _Search(track, side, prob, track.stations[0].tally.probability >= prob).run()
