"""The posteriors along one dial: by reweighting draws where that is reliable, and otherwise by sampling again."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pmlik.claims.chances import Tally
from pmlik.claims.dials import Dial
from pmlik.claims.sampler import Sampler, Under
from pmlik.errors import FitError
from pmlik.inference.sampling import weights
from pmlik.influence.reference import log_ratios
from pmlik.influence.shift import LEAST_EFFECTIVE
from pmlik.priors.labelled import ByLabel
from pmlik.priors.prior import Prior

# In positions. A prior that is not log-concave can raise a new mode where there are no draws, which no weight shows.
_REACH_IF_NOT_CONCAVE = 1.5


@dataclass(frozen=True, eq=False)
class Station:
    """Draws under the ``prior`` that a ``dial`` has at a ``position``."""

    dial: Dial
    position: float
    prior: Prior
    tally: Tally

    @cached_property
    def _values(self) -> np.ndarray:
        draws = self.tally.draws
        return draws.posterior.space.natural(draws.points)[self.dial.variable]

    def _log_density(self, prior: Prior) -> np.ndarray:
        return prior.log_density(self._values).reshape(len(self.tally), -1).sum(axis=1)

    @cached_property
    def _own(self) -> np.ndarray:
        return self._log_density(self.prior)

    def log_weights(self, prior: Prior, under: Under) -> np.ndarray | None:
        """None if that prior allows values that this one does not."""
        (low, high), (own_low, own_high) = prior.support, self.prior.support
        if np.any(low < own_low) or np.any(high > own_high):
            return None
        draws = self.tally.draws
        name = draws.posterior.stated[self.dial.variable][0]
        if prior.joint or prior.centred or prior.parents or isinstance(draws.posterior.top_level[name].prior, ByLabel):
            return log_ratios(draws, under({self.dial.variable: prior}))[name]
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self._log_density(prior) - self._own, nan=-np.inf, neginf=-np.inf)


@dataclass
class Track:
    """``curve`` has the claim's probability at each position that has been tried, with the draws behind it."""

    dial: Dial
    sampler: Sampler
    under: Under
    stations: list[Station]
    curve: dict[float, tuple[int, float]] = field(default_factory=dict)

    @classmethod
    def start(cls, dial: Dial, sampler: Sampler, under: Under, stated: Tally) -> Track:
        return cls(
            dial, sampler, under, [Station(dial, 0.0, dial.prior, stated)], {0.0: (stated.count, stated.probability)}
        )

    @cached_property
    def is_concave(self) -> bool:
        posterior = self.stations[0].tally.draws.posterior
        return posterior.top_level[posterior.stated[self.dial.variable][0]].log_concave

    def _noted(self, position: float, tally: Tally) -> Tally:
        self.curve[position] = max(self.curve.get(position, (0, 0.0)), (tally.count, tally.probability))
        return tally

    def from_station(self, station: Station, position: float) -> Tally | None:
        if position == station.position:
            return station.tally
        is_in_reach = self.is_concave or abs(position - station.position) <= _REACH_IF_NOT_CONCAVE
        prior = self.dial.prior_at(position) if is_in_reach else None
        log_weights = None if prior is None else station.log_weights(prior, self.under)
        weight = None if log_weights is None else weights.reliable_weights(log_weights)
        return None if weight is None else self._noted(position, station.tally.under(weight))

    def nearby(self, position: float, count: int = 0) -> tuple[Station, Tally] | None:
        """The station with the most draws, if it has so many, of the two nearest that can stand in for a position."""
        usable = [station for station in self.stations if station.tally.count >= count]
        nearest = sorted(usable, key=lambda station: abs(station.position - position))[:2]
        for station in sorted(nearest, key=lambda station: -station.tally.count):
            if (tally := self.from_station(station, position)) is not None:
                return station, tally
        return None

    def sampled(self, position: float, count: int) -> tuple[Station, Tally]:
        """Raises `FitError` or `InputError` if there is no such posterior to be had."""
        prior = self.dial.prior_at(position)
        assert prior
        # Where this dial has led to a slow sampler, it is likely to again.
        count = min([count, *(self.sampler.cheap_like(station.tally) for station in self.stations[-2:])])
        tally = self.sampler.fresh(self.under({self.dial.variable: prior}), count)
        if tally.draws.efficiency * len(tally) < LEAST_EFFECTIVE:
            raise FitError("its draws did not converge")
        self.stations.append(Station(self.dial, position, prior, self._noted(position, tally)))
        return self.stations[-1], tally
