"""Starts that may lead to other maxima of a built model than the default start does."""

from dataclasses import dataclass

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.rows.data import RowData
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.space import RowSpace
from pmlik.density.target import defined

_MOST_ROBUST_STARTS = 6
_LOCATION_GRID = np.linspace(0, 1, 41)  # quantiles of the response
_FEW_ROWS, _SUBSETS_WITH_FEW_ROWS, _SUBSETS = 500, 30, 6
# With few groups, a small group sd and a large one can both be maxima. These are steps in its log.
_FEW_GROUPS, _GROUP_SD_STEPS = 10, (-2.0, 1.5)


def cannot_conflict(term: PriorTerm, data: RowData) -> bool:
    """A flat prior cannot conflict with the data, nor can a default that was centred on this very data."""
    return term.flat or (term.prior is not None and term.prior.scaled_from is data.token)


@dataclass(frozen=True)
class Starts:
    guess: Guess
    likelihood_has_one_peak: bool

    def __call__(self, posterior: Posterior, rng: np.random.Generator) -> list[np.ndarray]:
        space = posterior.space
        assert isinstance(space, RowSpace)
        inner = [] if self.likelihood_has_one_peak else self._of_likelihood(posterior, rng)
        inner = [*inner, *self._of_priors(posterior)]
        starts = list(space.canonical(np.array([space.inside(point) for point in inner]))) if inner else []
        return starts + self._of_group_sds(space)

    def _of_likelihood(self, posterior: Posterior, rng: np.random.Generator) -> list[np.ndarray]:
        guess, family, design = self.guess, self.guess.family, self.guess.data.design
        if family.has_own_starts:
            return guess.family_starts
        if not (family.scales and family.location) or design.groups:
            return []
        pool = self._through_few_rows(rng) if design.predictors else self._at_quantiles(family.location)
        scores = defined(posterior.likelihood.value(np.array(pool), 0.0))
        is_peak = (scores >= np.r_[scores[1:], -np.inf]) & (scores >= np.r_[-np.inf, scores[:-1]])
        return [pool[at] for at in np.argsort(-scores) if is_peak[at]][:_MOST_ROBUST_STARTS]

    def _through_few_rows(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Fits through a few rows escape the pull of outliers."""
        guess, rows = self.guess, len(self.guess.table["weight"])
        size = min(len(guess.data.slots.linear[0].index) + 1, rows)
        count = _SUBSETS_WITH_FEW_ROWS if guess.data.rows.n < _FEW_ROWS else _SUBSETS
        return [guess.point(rng.choice(rows, size, replace=False)) for _ in range(count)]

    def _at_quantiles(self, location: str) -> list[np.ndarray]:
        guess = self.guess
        centres = guess.family.working[0](np.unique(guess.data.sample.quantile(_LOCATION_GRID)))
        return [guess.placed(guess.start, guess.marginal | {location: centre}) for centre in centres]

    def _of_priors(self, posterior: Posterior) -> list[np.ndarray]:
        """All priors at their centres, and each one alone whose tails are heavy enough to be overruled."""
        start, layout = self.guess.start, self.guess.data.design.layout
        centres, found = start.copy(), []
        for variable in layout.variables:
            term, index = posterior.top_level[variable.name], layout.index[variable.name]
            assert term.prior
            if cannot_conflict(term, self.guess.data) or term.prior.joint or variable.domain.joint:
                continue
            with np.errstate(all="ignore"):
                centres[index] = variable.domain.unconstrain(np.full(variable.shape, term.prior.centre))
            if not term.log_concave:
                found += [np.where(np.arange(layout.size) == at, centres, start) for at in index.flat]
        return [*found, centres] if (centres != start).any() else found

    def _of_group_sds(self, space: RowSpace) -> list[np.ndarray]:
        few = [group.sd.name for group in self.guess.data.design.groups if len(group.levels) < _FEW_GROUPS]
        moved = np.isin(np.arange(space.size), [at for name in few for at in np.ravel(space.index.get(name, []))])
        return [space.start + step * moved for step in _GROUP_SD_STEPS] if moved.any() else []
