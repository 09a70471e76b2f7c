"""What a `Model` works out once and then keeps: its densities, their modes and its priors' marginals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from pmlik.claims.assessment import Question, named_posteriors
from pmlik.density.posterior import Posterior
from pmlik.errors import InputError
from pmlik.inference.evidence import Evidence, Share, evidence, ordered_share, require_stated_priors
from pmlik.inference.integration import laplace_is_a_fair_guide
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.modes.search import Search
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import choice, laplace, nuts
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.given import given_draws
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.propriety import posterior_modes
from pmlik.influence.marginals import MarginalPrior, marginal_priors
from pmlik.influence.measures import Fits
from pmlik.influence.reference import FlatReference, GivenReference, References
from pmlik.influence.widening import ByCoordinates, ByPriors, Widener
from pmlik.language import Claim, Definitions
from pmlik.parameters import Values
from pmlik.sources.compiled_nuts import compiled_nuts
from pmlik.sources.source import Source
from pmlik.sources.wrapped import Wrapped

_MOST_CLAIMED_ENTRIES = 10_000  # of a group term or a Deterministic, for a claim to name one of them
_EVIDENCE_DRAWS, _CHAINS = 2000, 4

type Given = xr.DataTree | Draws | None


@dataclass(frozen=True, eq=False)
class Workings:
    source: Source
    definitions: Definitions

    @cached_property
    def mle(self) -> Maximiser:
        return self.source.mle.defining(self.definitions.without([v.name for v in self.source.hyperparameters]))

    @cached_property
    def map(self) -> Maximiser:
        posterior = replace(self.mle.with_settled_rule(self.source.posterior), definitions=self.definitions)
        return Maximiser("MAP", posterior, self.mle.critic)

    @cached_property
    def posterior(self) -> Posterior:
        return replace(self.map.posterior, jacobian=True)

    @cached_property
    def modes(self) -> Search | None:
        return choice.modes_if_any(self.posterior)

    @cached_property
    def _for_sampling(self) -> tuple[Posterior, Search | None]:
        """A sampler is exact whatever rule guides it, so it need not wait for the MLE's where any would do."""
        if not laplace_is_a_fair_guide(self.source.posterior):
            return self.posterior, self.modes
        rough = replace(self.source.posterior, jacobian=True, definitions=self.definitions)
        return rough, choice.modes_if_any(rough)

    def laplace(self, draws: int, chains: int, rng: np.random.Generator) -> laplace.Approximation:
        choice.check_size(self.posterior, draws, chains)
        job = Job(draws, chains, rng, Progress(""))
        return laplace.laplace(self.posterior, self.modes or posterior_modes(self.posterior), job)

    def sample(
        self,
        draws: int,
        chains: int,
        rng: np.random.Generator,
        progressbar: bool,
        settings: nuts.Settings | None = None,
    ) -> Draws:
        choice.check_size(self.source.mle.posterior, draws, chains)
        posterior, modes = self._for_sampling
        with Progress("Sampling", progressbar) as progress:
            job = Job(draws, chains, rng, progress, is_for_user=True)
            # A posterior that needs NUTS is hard enough to repay compiling. One that is merely given it seldom is.
            return choice.sample(posterior, modes, job, settings, None if settings else compiled_nuts(self.source, job))

    def evidence(self, rng: np.random.Generator, progressbar: bool) -> tuple[Evidence, Sequence[str]]:
        require_stated_priors(self.source.posterior)
        source = self.source.normalised()
        posterior, modes = (self if source is self.source else Workings(source, self.definitions))._for_sampling
        share = ordered_share(posterior, draws) if (draws := source.unordered_draws(rng)) else Share()
        with Progress("Evidence", progressbar) as progress:
            return evidence(posterior, modes, share, Job(_EVIDENCE_DRAWS, _CHAINS, rng, progress))

    def given(self, fit: Given) -> Draws | None:
        if fit is None or isinstance(fit, Draws):
            return fit
        return given_draws(self.posterior, fit, self.source.points_of)

    def fits(self, fit: Given) -> Fits:
        draws = self.given(fit)  # a posterior of another model is refused before the search
        return Fits(self.posterior, self.modes, self.mle, draws)

    @cached_property
    def marginals(self) -> list[MarginalPrior | None]:
        return marginal_priors(self.posterior, lambda: self._prior_draws)

    @cached_property
    def _prior_draws(self) -> Values:
        return self.source.prior_draws(np.random.default_rng(0))

    def references(self, reference: Any) -> References:
        if reference is None or (isinstance(reference, str) and reference.lower() == "flat"):
            return FlatReference(self.posterior, self._widener())
        given = self.under(reference)
        if given.parameters.labels != self.posterior.parameters.labels:
            raise InputError("A reference must have the same hyperparameters. To compare others, use side_by_side.")
        return GivenReference(given)

    def question(self, claim: Any, prob: float, priors: Any) -> Question:
        if isinstance(prob, bool) or not isinstance(prob, Real) or not 0 < prob < 1:
            raise InputError(f"prob is the probability at which a claim holds, between 0 and 1, not {prob!r}.")
        flat = self.source.mle.posterior
        derived = [each for each in flat.likelihood.derived if math.prod(each.shape) <= _MOST_CLAIMED_ENTRIES]
        variables = [*flat.space.variables, *self.source.hyperparameters, *derived]
        parsed = Claim.parse(claim, variables, self.definitions, self.source.functionals)
        named = named_posteriors(priors, self.under)
        for name, other in named.items():
            kept = {variable.name for variable in other.space.variables}
            for lost in parsed.names & {v.name for v in self.source.hyperparameters} - kept:
                raise InputError(f"The claim uses {lost}, which the priors named {name!r} do not have.")
        return Question(parsed, float(prob), named)

    def _widener(self) -> Widener:
        if isinstance(self.source, Wrapped):
            return ByCoordinates(self.posterior, self._prior_draws)
        return ByPriors(self.posterior, self.under, self.marginals)

    def under(self, priors: Any) -> Posterior:
        other = self.source.with_priors(priors)
        lost = {v.name for v in self.source.hyperparameters} - {v.name for v in other.hyperparameters}
        return Workings(other, self.definitions.without(lost)).posterior
