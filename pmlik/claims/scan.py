"""Going outwards along one side of a dial, with as few samples as will show where the verdict changes."""

from collections.abc import Iterator

import numpy as np

from pmlik.claims.chances import Tally
from pmlik.claims.side import FURTHEST, STRIDE, Reading, Side
from pmlik.claims.track import Station
from pmlik.density.rows.expanded import near_known_mode

_STEP, _STEP_GROWTH = 0.2, 0.1  # while draws can be reweighted; the second is a share of the distance
_NEAREST_AN_EDGE = 1e-7
_MOST_SKIPPED, _MOST_FAILURES = 12, 3
# Changes in a claim's scores between samples: one that is only noise, and one that surely takes it further off.
_NOISE, _RECEDING = 0.25, 1.0
_TOO_CLOSE = 2.5  # Monte Carlo errors


def _steps(side: Side) -> Iterator[float]:
    """Where the argument's range ends, they close in on that end."""
    distance, edge = 0.0, np.inf
    while distance < FURTHEST and edge - distance > _NEAREST_AN_EDGE:
        trial = min(distance + _STEP + _STEP_GROWTH * distance, (distance + edge) / 2, FURTHEST)
        if side.track.dial.prior_at(side.sign * trial) is None:
            edge = trial
        else:
            yield (distance := trial)


def _first_stride(side: Side) -> float:
    """Samples are all but free while they stay on the rows' cubic, which a whole stride would leave."""
    return STRIDE / 2 if near_known_mode(side.stated.tally.draws.posterior) else STRIDE


def _scouted(side: Side, distance: float) -> tuple[Station, Tally] | None:
    """A first look, and a longer one where that is too close to call."""
    if (found := side.sampled(distance, side.scouting)) is None:
        return None
    tally, count = found[1], side.track.sampler.plenty_like(found[1])
    is_too_close = 0 <= side.gap(tally) < _TOO_CLOSE * tally.mcse and count > tally.count
    return (is_too_close and side.sampled(distance, count)) or found


def _approach(side: Side, before: Tally, after: Tally) -> float:
    """By how many posterior sds the nearest of the claim's comparisons came towards changing the verdict."""
    with np.errstate(invalid="ignore"):
        changes = (after.scores - before.scores) * (-1 if side.holds else 1)
    return float(np.nan_to_num(changes, nan=0, posinf=_RECEDING, neginf=0).max())


def scan(side: Side) -> Iterator[Reading]:
    """By rising distance. Steps that no draws serve are skipped for a stride, and then read from the next sample."""
    steps, stride, failures = list(_steps(side)), _first_stride(side), 0
    sampled, reached, skipped = side.stated.tally, 0.0, list[float]()
    while steps and failures < _MOST_FAILURES:
        distance = steps.pop(0)
        is_due = not steps or distance - reached >= stride or len(skipped) == _MOST_SKIPPED
        if not skipped and (found := side.track.nearby(side.sign * distance)):
            yield Reading(reached := distance, found[1])
        elif not is_due:
            skipped.append(distance)
        elif found := _scouted(side, distance):
            tallies = ((passed, side.track.from_station(found[0], side.sign * passed)) for passed in skipped)
            side.failure, approach = "", _approach(side, sampled, found[1])
            yield from (Reading(passed, tally) for passed, tally in tallies if tally is not None)
            yield Reading(distance, found[1])
            if approach < -_RECEDING and side.track.is_concave:  # any other prior may yet lose its hold
                return
            sampled, reached, skipped = found[1], distance, []
            stride *= 1 if approach >= _NOISE else 2
        else:  # try again half way, and go no further than there
            steps, skipped, failures = skipped[: (len(skipped) + 1) // 2], [], failures + 1
