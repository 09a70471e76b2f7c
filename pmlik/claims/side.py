"""One side of a dial's stated value. A *distance* is a position, counted from that value towards this side."""

from dataclasses import dataclass
from typing import NamedTuple

from pmlik.claims.chances import Tally
from pmlik.claims.track import Station, Track
from pmlik.errors import FitError, InputError, first_sentence

FURTHEST = 16.0  # a factor of nine million
STRIDE = 1.5  # between samples, at first
SURE = 4  # Monte Carlo errors


class Reading(NamedTuple):
    distance: float
    tally: Tally


@dataclass
class Side:
    """``sign`` is -1 below the stated value and 1 above it. ``failure`` is why the last sample failed, if it did."""

    track: Track
    sign: int
    prob: float
    failure: str = ""

    @property
    def stated(self) -> Reading:
        return Reading(0.0, self.track.stations[0].tally)

    @property
    def holds(self) -> bool:
        return self.stated.tally.probability >= self.prob

    @property
    def scouting(self) -> int:
        return self.track.sampler.scouting(self.prob)

    def gap(self, tally: Tally) -> float:
        """Above 0 while the verdict is as stated."""
        return (tally.probability - self.prob) * (1 if self.holds else -1)

    def has_tipped(self, tally: Tally) -> bool:
        return (tally.probability >= self.prob) != self.holds

    def value(self, distance: float) -> float:
        return float(self.track.dial.value(self.sign * distance))

    def sampled(self, distance: float, count: int) -> tuple[Station, Tally] | None:
        try:
            return self.track.sampled(self.sign * distance, count)
        except (FitError, InputError) as failure:
            self.failure = first_sentence(failure)
            return None
