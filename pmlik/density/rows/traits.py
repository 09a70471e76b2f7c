"""What a family, a design and their priors say about the posterior's shape."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.kernel import Kernel
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.starts import Starts, cannot_conflict
from pmlik.density.traits import Kinks, Modes, Plateaus, Traits
from pmlik.errors import listing
from pmlik.parameters import Values, labels_of

_LOG_CONCAVE_LINKS = ("probit", "cloglog")  # besides each family's usual one
_MOST_ROWS_FOR_SPIKES = 20_000


def traits_of(guess: Guess, kernels: Sequence[Kernel], priors: RowPriors) -> Traits:
    data, family = guess.data, guess.family
    has_one_peak = family.shape in ("unimodal", "log-concave") and _keeps_the_familys_shape(data)
    if has_one_peak and not data.design.groups and _priors_add_no_mode(data, priors):
        modes = Modes.ONE
    else:
        modes = Modes.AT_STARTS if has_one_peak or family.has_own_starts else Modes.NEAR_STARTS
    return Traits(
        Plateaus.exact(),
        modes,
        _kinks(data, kernels, priors),
        Starts(guess, has_one_peak),
        always_unbounded=family.shape == "unbounded",
        why_spurious=partial(_why_spurious, data),
        why_unidentified=_why_collinear(data, priors),
        symmetries_known=True,
        support_edges=data.support_edges,
        decides_propriety=True,
        levelling=_levelling(data),
    )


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


def _kinks(data: RowData, kernels: Sequence[Kernel], priors: RowPriors) -> Kinks:
    if any(term.kinked for term in priors.terms.values()) or any(kernel.kinked for kernel in kernels):
        return Kinks.LIKELY
    # Where the family states its bounds, the coordinates keep inside them.
    has_moving_support = not data.design.family.bounds and any(kernel.has_moving_support for kernel in kernels)
    return Kinks.POSSIBLE if has_moving_support else Kinks.NONE


def _why_spurious(data: RowData, natural: Values) -> str | None:
    sample = data.sample_of(data.reduced.thinned(_MOST_ROWS_FOR_SPIKES))
    return data.design.family.why_spurious(sample, natural, data.design.fixed)


def _levelling(data: RowData) -> list[str]:
    design, family = data.design, data.design.family
    # Under truncation, location and scale can run off together towards an exponential tail.
    parameters = [*family.levels_off, *(family.scales if data.is_truncated else [])]
    unbounded = [v.name for v in design.family_variables if np.isinf(v.domain.high - v.domain.low)]
    names = [name for name in unbounded if name in parameters]
    for predictor in design.predictors:
        if predictor.parameter in family.levels_off:
            # A location's slopes push some rows each way, so only its intercept escapes.
            is_location = predictor.parameter == family.location
            names += [v.name for v in predictor.coefficients if not is_location or v.name == predictor.intercept]
    return names


def _why_collinear(data: RowData, priors: RowPriors) -> str | None:
    """Name the coefficients that have flat priors and exactly dependent columns."""
    for predictor in data.design.predictors:
        moments = data.moments.get(f"X:{predictor.parameter}")
        flat = [variable for variable in predictor.coefficients if priors.terms[variable.name].flat]
        if moments and flat:
            tied = moments.collinear(np.concatenate([predictor.columns[variable.name] for variable in flat]))
            if len(names := np.array(labels_of(flat)[:: predictor.width])[tied]):
                cause = "is zero on every row" if len(names) == 1 else "are collinear"
                return (
                    f"Not identified: {listing(names)} {cause}, so no value fits better than another. "
                    "Drop a term, or give proper priors and use find_MAP or sample."
                )
    return None
