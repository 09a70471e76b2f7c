"""The nearest value of a prior's argument, on one side, at which a claim starts or ceases to hold.

A scan goes outwards until the verdict changes. Then draws from near there pin the crossing down, by reweighting.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pmlik.claims.chances import Tally
from pmlik.claims.dials import Scale
from pmlik.claims.scan import scan
from pmlik.claims.side import FURTHEST, STRIDE, SURE, Reading, Side
from pmlik.claims.track import Station

_MOST_ROUNDS, _LEAST_SHARE = 14, 0.02  # of a bracket, which each round cuts off
_ROUNDS_TO_AN_INTERPOLATION = 3  # the others halve the bracket, in case the margin is far from linear
_FIRST_OFFSET, _LEAST_OFFSET, _RETREAT = 0.02, 1e-9, 16  # from a guess; one that is too far is divided by the last
_ROOT_PRECISION = 1e-3  # of its bracket
_CURVE_POINTS, _PAST_THE_CROSSING = 16, 1.3


class Tipping(NamedTuple):
    """``searched`` is how far the search went, and ``failure`` why it could go no further, if it could not."""

    value: float
    mcse: float
    searched: float
    failure: str = ""


class Crossing(NamedTuple):
    distance: float
    error: float


def _along(side: Side, station: Station, origin: float, direction: int) -> Iterator[tuple[float, float]]:
    """The gap at doubling offsets, for as long as the station's draws serve. Far off, that is a very short way."""
    offset, has_started = _FIRST_OFFSET, False
    while _LEAST_OFFSET < offset < 2 * STRIDE:
        tally = side.track.from_station(station, side.sign * (origin + direction * offset))
        if tally is None and has_started:
            return
        if tally is not None:
            yield origin + direction * offset, side.gap(tally)
        offset, has_started = (offset / _RETREAT, False) if tally is None else (2 * offset, True)


def _error(side: Side, station: Station, root: float, mcse: float) -> float:
    """How far the crossing would move if the probability were off by its error."""
    errors = []
    for direction in (-1, 1):
        distance, gap = root, 0.0
        for distance, gap in _along(side, station, root, direction):  # noqa: B007 (the last is the one wanted)
            if abs(gap) > mcse:
                break
        errors += [abs(distance - root) * mcse / abs(gap)] if gap else []
    return float(np.mean(errors)) if errors else np.inf


def _crossing_near(side: Side, station: Station, guess: float, tally: Tally) -> Crossing | None:
    def at(distance: float) -> Tally:
        found = side.track.from_station(station, side.sign * distance)
        return tally if found is None else found

    before, sign = guess, 1 if side.gap(tally) > 0 else -1
    for distance, gap in _along(side, station, guess, sign):
        if gap * sign <= 0:
            root = optimize.brentq(
                lambda x: side.gap(at(x)), before, distance, xtol=_ROOT_PRECISION * abs(distance - before)
            )
            return Crossing(root, _error(side, station, root, at(root).mcse))
        before = distance
    return None


def _mcse(side: Side, found: Crossing) -> float:
    low, high = (side.value(found.distance + way * min(found.error, FURTHEST)) for way in (-1, 1))
    return abs(high - low) / 2


def _between(side: Side, inner: Reading, outer: Reading, may_interpolate: bool) -> float:
    """Where the claim's margin would reach the level if it were linear in the argument, as it is in a location."""
    first, last = (end.tally.scores.min() - special.ndtri(side.prob) for end in (inner, outer))
    is_linear = side.track.dial.scale is Scale.LOCATION and np.isfinite(first - last) and first * last < 0
    if not (is_linear and may_interpolate):
        return (inner.distance + outer.distance) / 2
    share = np.clip(first / (first - last), _LEAST_SHARE, 1 - _LEAST_SHARE)
    return float(np.arcsinh(np.average(np.sinh([inner.distance, outer.distance]), weights=[1 - share, share])))


def _tallies_at(side: Side, guess: float, count: int) -> Iterator[tuple[Station, Tally]]:
    """From draws in hand if they serve, and then from new ones, which reach further around it."""
    if side.track.dial.prior_at(side.sign * guess) is None:
        return
    if found := side.track.nearby(side.sign * guess, count):
        yield found
    is_centred = found and found[0].position == side.sign * guess
    if not is_centred and (found := side.sampled(guess, count)):
        yield found


def _located(side: Side, bracket: list[Reading], count: int) -> tuple[Crossing, Tally] | None:
    """It narrows the bracket. None if the claim jumps there, or the verdicts at its ends were only noise."""
    for attempt in range(_MOST_ROUNDS):
        may_interpolate = attempt % _ROUNDS_TO_AN_INTERPOLATION == 0
        guess, end = _between(side, bracket[0], bracket[1], may_interpolate), None
        for station, tally in _tallies_at(side, guess, count):
            if crossing := _crossing_near(side, station, guess, tally):
                return crossing, tally
            end = Reading(guess, tally)
        if end is None:
            break
        bracket[side.has_tipped(end.tally)] = end
    return None


def _again(side: Side, rough: Crossing, count: int) -> tuple[Crossing, Tally] | None:
    """From more draws. They are taken a little to one side if need be, as a bound is only reweighted inwards."""
    reach, ends = min(SURE * rough.error, STRIDE), dict[bool, Reading]()
    for guess in (rough.distance, rough.distance + reach, rough.distance - reach):
        for station, tally in _tallies_at(side, guess, count):
            if crossing := _crossing_near(side, station, guess, tally):
                return crossing, tally
            ends.setdefault(side.has_tipped(tally), Reading(guess, tally))
        if len(ends) == 2:
            return _located(side, [ends[False], ends[True]], count)
    return None


def _pinned(side: Side, bracket: list[Reading]) -> Crossing | None:
    """With more draws, while they are cheap, until its error is small. None if those show no crossing there."""
    sampler, found = side.track.sampler, _located(side, bracket, side.scouting)
    while found:
        crossing, tally = found
        tolerance = side.track.dial.tolerance(side.value(crossing.distance))
        if (needed := sampler.needed(tally, _mcse(side, crossing), tolerance)) <= tally.count:
            return crossing
        found = _again(side, crossing, needed)
        if found and found[1].count <= tally.count:  # more were not cheap there
            return found[0]
    return None


def _fill_in(side: Side, crossing: float) -> None:
    """The curve up to a crossing and a little past it, from the draws in hand."""
    shares = np.linspace(0, _PAST_THE_CROSSING, _CURVE_POINTS)
    is_location = side.track.dial.scale is Scale.LOCATION
    for distance in np.arcsinh(shares * np.sinh(crossing)) if is_location else shares * crossing:
        side.track.nearby(side.sign * distance)


def _is_sure(side: Side, reading: Reading) -> bool:
    return abs(side.gap(reading.tally)) > SURE * reading.tally.mcse


def tipping_point(side: Side) -> Tipping:
    inner = reading = side.stated
    for reading in scan(side):
        if not side.has_tipped(reading.tally):
            inner = reading
        elif found := _pinned(side, bracket := [inner, reading]):
            _fill_in(side, found.distance)
            value = side.value(max(found.distance, 0))
            return Tipping(value, _mcse(side, found), value)
        elif _is_sure(side, reading):  # it jumps, or there is no posterior to be had in between
            first, last = bracket if all(_is_sure(side, each) for each in bracket) else (inner, reading)
            found = Crossing((first.distance + last.distance) / 2, (last.distance - first.distance) / 2)
            return Tipping(side.value(found.distance), _mcse(side, found), side.value(reading.distance))
    return Tipping(np.nan, np.nan, side.value(reading.distance), side.failure)
