"""Tallies of a claim under other priors, from as many draws as are cheap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlik.claims.chances import STRATIFIED, Tally
from pmlik.claims.stratified import stratified
from pmlik.density.posterior import Posterior
from pmlik.density.rows.expanded import most_draws_for
from pmlik.inference.modes.search import Search
from pmlik.inference.progress import Progress
from pmlik.inference.sampling.choice import modes_if_any, sample
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.propriety import modes_under_other_priors
from pmlik.language import Claim, Definitions

CHAINS, USUAL_DRAWS = 4, 4000
PROBABILITY_ERROR = 0.002
_PLENTY, _MOST_DRAWS, _SCOUTING = 20_000, 400_000, 1000
_MOST_FROM_A_CUBIC = 80_000  # a few in each thousand fall outside it, and read every row
_IN_THE_TAIL = 24  # draws on the rarer side of a claim that only just holds
_MOST_ENTRIES, _MOST_VALUES = 400_000_000, 20_000_000  # scored in one run, which takes a few seconds; and kept
_FEW_PARAMETERS = 12  # with more, or with effects, a posterior that was given may be one that is slow to sample
_MARGIN = 1.25  # times the draws that an error suggests are needed, as that is itself an estimate

type Under = Callable[[Any], Posterior]  # from priors as a user gives them


def most_draws(draws: Draws) -> int:
    """That are cheap for posteriors like this one. It is judged by how it was sampled, so that a seed repeats."""
    posterior, method = draws.posterior, draws.attrs["method"]
    width = posterior.space.size + (0 if draws.effects is None else draws.effects.shape[1])
    is_likely_quick = method == "given" and draws.effects is None and posterior.space.size <= _FEW_PARAMETERS
    if not (method == "independence" or is_likely_quick):
        return USUAL_DRAWS
    affordable = _MOST_ENTRIES // (posterior.cost.entries * draws.attrs.get("thinning", 1))
    if "cubic_error" in draws.attrs:
        affordable = max(affordable, min(most_draws_for(draws.attrs["cubic_error"]), _MOST_FROM_A_CUBIC))
    return int(np.clip(min(affordable, _MOST_VALUES // width), USUAL_DRAWS, _MOST_DRAWS))


@dataclass(frozen=True)
class Sampler:
    """``most`` is the count of draws that is cheap, and ``job`` has the generator."""

    claim: Claim
    job: Job
    most: int = USUAL_DRAWS

    @classmethod
    def like(cls, claim: Claim, stated: Draws, rng: np.random.Generator) -> Self:
        return cls(claim, Job(USUAL_DRAWS // CHAINS, CHAINS, rng, Progress("")), most_draws(stated))

    def scouting(self, prob: float) -> int:
        """For a first look. Slow samplers spend most of their time on getting ready, so fewer would save little."""
        least = _SCOUTING if self.most > USUAL_DRAWS else USUAL_DRAWS
        return int(np.clip(_IN_THE_TAIL / min(prob, 1 - prob), least, min(_PLENTY, self.most)))

    def job_of(self, count: int) -> Job:
        return replace(self.job, draws=-(-count // CHAINS))

    def cheap_like(self, found: Tally) -> int:
        return self.most if found.draws.attrs["method"] == STRATIFIED else min(self.most, most_draws(found.draws))

    def plenty_like(self, found: Tally) -> int:
        return min(_PLENTY, self.cheap_like(found))

    def needed(self, found: Tally, error: float, tolerance: float) -> int:
        """The draws for an error within the tolerance, if they are cheap; no more than it has if it is there."""
        if found.count < _PLENTY:
            return self.plenty_like(found)
        enough = _MARGIN * found.count * (error / tolerance) ** 2
        return found.count if error <= tolerance else int(min(enough, self.cheap_like(found)))

    def tally(self, posterior: Posterior, search: Search | None, count: int) -> Tally:
        if found := stratified(self.claim, posterior, search, count, self.job.rng):
            return found
        return Tally.of(self.claim, sample(replace(posterior, definitions=Definitions()), search, self.job_of(count)))

    def fresh(self, posterior: Posterior, count: int) -> Tally:
        return self.tally(posterior, modes_if_any(posterior, modes_under_other_priors), count)

    def precise(self, posterior: Posterior, search: Search | None, first: Tally | None = None) -> Tally:
        """With more draws, while they are cheap, until the probability's error is small."""
        found = first or self.tally(posterior, search, USUAL_DRAWS)
        while (count := self.needed(found, found.mcse, PROBABILITY_ERROR)) > found.count:
            found = self.tally(posterior, search, count)
        return found
