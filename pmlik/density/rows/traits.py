"""What a family, a design and their priors say about the posterior's shape."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pmlik.density.rows.data import RowData
from pmlik.density.rows.decentred import decentred
from pmlik.density.rows.dispersion import dispersion_of
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.density.rows.kernel import Kernel
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.propriety import collinearity, propriety_of, unanimity
from pmlik.density.rows.starts import Starts, cannot_conflict
from pmlik.density.traits import Flaw, Kinks, Modes, Plateaus, Traits
from pmlik.families import name_of
from pmlik.parameters import Values

_LOG_CONCAVE_LINKS = ("probit", "cloglog")  # besides each family's usual one
_MOST_ROWS_FOR_SPIKES = 20_000


def traits_of(guess: Guess, kernels: Sequence[Kernel], priors: RowPriors) -> Traits:
    data, family = guess.data, guess.family
    has_one_peak = family.shape in ("unimodal", "log-concave") and _keeps_the_familys_shape(data)
    if has_one_peak and not data.design.groups and _priors_add_no_mode(data, priors):
        modes = Modes.ONE
    else:
        modes = Modes.AT_STARTS if has_one_peak or family.has_own_starts else Modes.NEAR_STARTS
    # Where the family states its bounds, the coordinates keep inside them.
    has_moving_support = not family.bounds and any(kernel.has_moving_support for kernel in kernels)
    traits = Traits(
        Plateaus.exact(),
        modes,
        _kinks(kernels, priors, has_moving_support),
        Starts(guess, has_one_peak),
        always_unbounded=family.shape == "unbounded",
        why_spurious=partial(_why_spurious, data),
        unidentified=collinearity(guess, priors) or unanimity(guess, priors),
        symmetries_known=True,
        support_edges=data.support_edges,
        has_moving_support=has_moving_support,
        may_separate=_may_separate(data),
        propriety=propriety_of(guess, priors, has_one_peak),
        dispersion=dispersion_of(data),
    )
    if isinstance(priors, Hierarchy):
        return replace(traits, no_estimate=priors.obstacle, expansion=decentred, dispersion=None)
    return traits


def _may_separate(data: RowData) -> bool:
    design, name = data.design, name_of(data.design.family)
    has_such_outcomes = name and (design.family.values.labelled or name in ("binomial", "poisson"))
    return bool(has_such_outcomes and design.predictors and not design.groups and not data.has_limits)


def _keeps_the_familys_shape(data: RowData) -> bool:
    """An unusual link, truncation or a second formula can each add a maximum."""
    family, predictors = data.design.family, data.design.predictors
    has_usual_links = all(
        p.link_name in (next(iter(family.links_for(p.parameter))), *_LOG_CONCAVE_LINKS) for p in predictors
    )
    return has_usual_links and not data.is_truncated and (len(predictors) < 2 or family.shape == "log-concave")


def _priors_add_no_mode(data: RowData, priors: RowPriors) -> bool:
    family, terms = data.design.family, priors.terms.values()
    is_gaussian = family.quadratic and set(family.scales) <= data.design.fixed.keys()
    if family.shape == "log-concave" or is_gaussian:
        return all(term.log_concave for term in terms)
    return all(cannot_conflict(term, data) for term in terms)


def _kinks(kernels: Sequence[Kernel], priors: RowPriors, has_moving_support: bool) -> Kinks:
    has_kinked_prior = any(term.kinked and term.top_level for term in priors.terms.values())
    if has_kinked_prior or any(kernel.kinked for kernel in kernels):
        return Kinks.LIKELY
    return Kinks.POSSIBLE if has_moving_support else Kinks.NONE


def _why_spurious(data: RowData, natural: Values) -> Flaw | None:
    sample = data.sample_of(data.reduced.thinned(_MOST_ROWS_FOR_SPIKES))
    found = data.design.family.why_spurious(sample, natural, data.design.fixed)
    return found and Flaw(*found)
