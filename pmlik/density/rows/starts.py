"""Starts that may lead to other maxima of a built model than the default start does."""

from dataclasses import dataclass

import numpy as np

from pmlik.density.posterior import Posterior
from pmlik.density.prior_terms import PriorTerm
from pmlik.density.rows.data import RowData
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.space import RowSpace
from pmlik.density.rows.subsets import trimmed_halves
from pmlik.density.target import defined
from pmlik.design.rows import evenly_by_weight
from pmlik.domains import REAL

_MOST_PEAKS, _LOCATION_GRID = 6, np.linspace(0, 1, 41)  # quantiles of the response
_ROWS_FOR_HALVES, _ROWS_PER_COEFFICIENT = 400, 10
_NO_CONFLICT = 2.0  # a peak where the log prior is this close to its value at the centres has no rival there
_HEAVY_TAIL = 1.0  # a Cauchy's tail index
_MOST_HALVES, _SAME_HALF = 4, 0.7  # two halves that share more of their rows lead to one maximum
# With few groups, a small group sd and a large one can both be maxima. These are steps in its log.
_FEW_GROUPS, _GROUP_SD_STEPS = 10, (-2.0, 1.5)


def cannot_conflict(term: PriorTerm, data: RowData) -> bool:
    """A flat prior cannot conflict with the data, nor can a default that was centred on this very data."""
    return term.flat or (term.prior is not None and term.prior.scaled_from is data.token)


@dataclass(frozen=True)
class Starts:
    guess: Guess
    likelihood_has_one_peak: bool

    def __call__(self, posterior: Posterior, peak: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        space = posterior.space
        assert isinstance(space, RowSpace)
        inner = [] if self.likelihood_has_one_peak else self._of_likelihood(posterior, rng)
        inner = [*inner, *self._of_priors(posterior, peak)]
        starts = list(space.canonical(np.array([space.inside(point) for point in inner]))) if inner else []
        # The Jacobian turns a maximum at a small sd into a tail.
        return starts + ([] if posterior.jacobian else self._of_group_sds(space))

    def _of_likelihood(self, posterior: Posterior, rng: np.random.Generator) -> list[np.ndarray]:
        guess, family, design = self.guess, self.guess.family, self.guess.data.design
        if family.has_own_starts:
            return guess.family_starts
        if not (family.scales and family.location):
            return []
        if not design.predictors:
            return self._at_quantiles(posterior, family.location)
        return self._through_trimmed_halves(rng) if family.domains[family.location] == REAL else []

    def _through_trimmed_halves(self, rng: np.random.Generator) -> list[np.ndarray]:
        guess, key = self.guess, self.guess.data.design.predictors[0].parameter
        if f"X:{key}" not in guess.data.moments:
            return []
        table = guess.table
        columns = table[f"X:{key}"].T @ guess.data.moments[f"X:{key}"].whitener
        y = guess.linked_response(guess.data.design.predictors[0]) - table.get(f"offset:{key}", 0)
        # Rows are drawn by their weights, as the halves take no account of those.
        rows = evenly_by_weight(table["weight"], max(_ROWS_FOR_HALVES, _ROWS_PER_COEFFICIENT * columns.shape[1]))
        found: list[np.ndarray] = []
        for half in trimmed_halves(columns[rows], y[rows], rng):
            if all(np.isin(half, other).mean() < _SAME_HALF for other in found):
                found.append(half)
        # Only a heavy tail lets the other half lie far away.
        tail = {index: _HEAVY_TAIL} if isinstance(index := guess.family.tail_index, str) else {}
        return [guess.through(rows[half], **tail) for half in found[: 1 if guess.data.design.groups else _MOST_HALVES]]

    def _at_quantiles(self, posterior: Posterior, location: str) -> list[np.ndarray]:
        """The highest peaks of the likelihood along a grid."""
        guess = self.guess
        centres = guess.family.working[0](np.unique(guess.data.sample.quantile(_LOCATION_GRID)))
        pool = [guess.placed(guess.start, guess.marginal | {location: centre}) for centre in centres]
        scores = defined(posterior.likelihood.value(np.array(pool), 0.0))
        is_peak = (scores >= np.r_[scores[1:], -np.inf]) & (scores >= np.r_[-np.inf, scores[:-1]])
        return [pool[at] for at in np.argsort(-scores) if is_peak[at]][:_MOST_PEAKS]

    @np.errstate(all="ignore")
    def _of_priors(self, posterior: Posterior, peak: np.ndarray) -> list[np.ndarray]:
        """All priors that may conflict with the data, at their centres."""
        layout, start = self.guess.data.design.layout, self.guess.start
        if posterior.traits.has_hyperparameters:
            start = posterior.space.box.inward(posterior.start)
        centres = start.copy()
        for variable in layout.variables:
            term = posterior.priors.terms[variable.name]
            may_conflict = term.top_level and not cannot_conflict(term, self.guess.data)
            if may_conflict and term.prior and not (term.prior.joint or variable.domain.joint):
                centre = variable.domain.unconstrain(np.full(variable.shape, term.prior.centre))
                index = layout.index[variable.name]
                centres[index] = np.where(np.isnan(centre), centres[index], centre)
        if (centres == start).all():
            return []
        priors, inner = posterior.priors, np.array([centres, posterior.space.box.inward(peak)])
        peak_suits_priors = np.subtract(*priors.value(inner, False, 0.0)) < _NO_CONFLICT
        are_log_concave = all(term.log_concave for term in posterior.top_level.values())
        return [] if self.likelihood_has_one_peak and are_log_concave and peak_suits_priors else [centres]

    def _of_group_sds(self, space: RowSpace) -> list[np.ndarray]:
        few = [group.sd.name for group in self.guess.data.design.groups if len(group.levels) < _FEW_GROUPS]
        moved = np.isin(np.arange(space.size), [at for name in few for at in np.ravel(space.index.get(name, []))])
        return [space.start + step * moved for step in _GROUP_SD_STEPS] if moved.any() else []
