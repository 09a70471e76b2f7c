"""A claim's posterior probability, and its Monte Carlo error, from draws that may be weighted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlik.errors import FitError
from pmlik.inference.intervals.central import ONE_SD_EACH_WAY, tails
from pmlik.inference.sampling import weights
from pmlik.inference.sampling.draws import Draws, Weighted
from pmlik.language.claims import Claim, Outcomes
from pmlik.parallel import chunks
from pmlik.parameters import labels_of

INTERVAL = 0.95
STRATIFIED = "stratified"  # the method of points that come in pairs, one pair from each stratum
_VALUES_AT_ONCE, _SCORED = 4_000_000, 4000


def outcomes_of(claim: Claim, draws: Draws) -> Outcomes:
    """Only what the claim uses is computed, and a few draws at a time where that includes large Deterministics."""
    posterior = draws.posterior
    needs_derived = bool(claim.names - {variable.name for variable in posterior.space.variables})
    width = posterior.space.size + (len(labels_of(posterior.likelihood.derived)) if needs_derived else 0)
    found = []
    for part in chunks(len(draws.points), width, _VALUES_AT_ONCE):
        points, effects = draws.points[part], None if draws.effects is None else draws.effects[part]
        values = posterior.space.reported(points)
        if needs_derived:
            values |= posterior.derived_values(points, effects)
            values |= posterior.likelihood.shown_values(posterior.space.box.inward(points), effects)
        found.append(claim.at(values, len(points)))
    outcomes = Outcomes(*map(np.concatenate, zip(*found, strict=True)))
    if undefined := np.isnan(outcomes.margins).any(axis=1).mean():
        raise FitError(
            f"The claim {claim.text!r} is not defined on {undefined:.2%} of the draws, so it has no probability."
        )
    return outcomes


@dataclass(frozen=True)
class Tally:
    """What a claim comes to at each of some ``draws``, whose ``weight`` has a mean of 1.

    They stand in for a ``count`` of ordinary draws.
    """

    draws: Draws
    outcomes: Outcomes
    weight: np.ndarray
    count: int

    @classmethod
    def of(cls, claim: Claim, draws: Draws) -> Self:
        return cls(draws, outcomes_of(claim, draws), np.ones(len(draws.points)), len(draws.points))

    @classmethod
    def of_weighted(cls, claim: Claim, weighted: Weighted) -> Self:
        return cls.of(claim, weighted.draws).under(weighted.weight)

    def under(self, weight: np.ndarray) -> Self:
        """With further weights."""
        return replace(self, weight=self.weight * weight * (len(self) / (self.weight @ weight)))

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def probability(self) -> float:
        return min(float(self.weight @ self.outcomes.is_true / len(self)), 1.0)

    @property
    def mcse(self) -> float:
        """Where the draws all but agree, it is still one draw's worth."""
        residuals = self.weight * (self.outcomes.is_true - self.probability)
        least = 1 / max(self.draws.efficiency * len(self), 1)
        if not np.ptp(self.outcomes.is_true.astype(int)):
            return least
        if self.draws.attrs["method"] == STRATIFIED:
            return max(np.linalg.norm(residuals[::2] - residuals[1::2]).item() / len(self), least / 2)
        effective = float(weights.array_stats().ess(residuals.reshape(self.draws.chains, -1), method="mean"))
        return max(residuals.std() / np.sqrt(effective), least)

    @property
    def summary(self) -> dict[str, float]:
        """The claim's probability, and its quantity's posterior."""
        quantity = self.outcomes.quantity
        low, high = np.quantile(quantity, tails(INTERVAL), weights=self.weight, method="inverted_cdf")
        with np.errstate(invalid="ignore"):
            mean = self.weight @ quantity / len(self)
        return {"probability": self.probability, "mcse": self.mcse, "mean": mean, "low": low, "high": high}

    @property
    def scores(self) -> np.ndarray:
        """For each comparison, its margin in posterior sds. Unlike the probability, it still moves near 0 and 1."""
        stride = len(self) // _SCORED + 1
        margins, weight = self.outcomes.margins[::stride], self.weight[::stride]
        low, middle, high = np.quantile(margins, ONE_SD_EACH_WAY, axis=0, weights=weight, method="inverted_cdf")
        with np.errstate(all="ignore"):
            return 2 * middle / (high - low)
