"""Noticing that a built model fits its data badly, and finding a family that fits it far better.

A quick test of the quantile residuals comes first. Only where that fails are other families fitted.
"""

from dataclasses import replace

import numpy as np

from pmlik.density.groups.marginal import marginal_likelihood
from pmlik.density.rows.data import RowData
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.rows import Rows, evenly_by_weight, take
from pmlik.errors import FitError, InputError
from pmlik.families import FAMILIES
from pmlik.families.censoring import LIMITS
from pmlik.families.family import Family
from pmlik.families.mixture import mixture_of
from pmlik.inference.estimate import Estimate
from pmlik.sources.flat import flat_maximiser
from pmlik.sources.residuals import anderson_darling, uniform_residuals

_MOST_OBSERVATIONS = 2000  # a gross misfit shows in this many
# Anderson and Darling's statistic must pass both: its 5% point if nothing were fitted, and this much a row.
_SUSPECT, _SUSPECT_PER_ROW = 2.5, 0.005
# A rival must win by both: very strong evidence, and as much a row as a variance that is half as large again.
_DECISIVE_BIC, _GROSS_PER_ROW = 10, 0.04

_OF_COUNTS = ("negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial")
_OF_TRIALS = ("beta_binomial",)
_OF_NUMBERS = ("normal", "student_t", "skew_normal", "gamma", "lognormal", "weibull")
_SLOW_TAILS = ("skew_normal", "beta_binomial")  # by quadrature or by sums, so that a censored fit takes seconds


def _allows(family: Family, table: Table) -> bool:
    limits = np.concatenate([np.zeros(0), *(table[name] for name in LIMITS if name in table)])
    limits, support = limits[np.isfinite(limits)], family.values
    has_quick_tails = family.name not in _SLOW_TAILS
    allows_limits = has_quick_tails and (limits > support.bottom).all()
    return bool(support.contains(table["y"]).all() and (allows_limits or not len(limits)))


def _rivals(design: Design, table: Table) -> list[Family]:
    own = design.family
    names = _OF_TRIALS if own.trials else _OF_COUNTS if own.values.discrete else _OF_NUMBERS
    families = [FAMILIES[name] for name in names if name != own.name]
    if design.predictors:
        families = [family.regression or family for family in families]
    elif not own.trials:
        families.append(mixture_of(FAMILIES["poisson" if own.values.discrete else "normal"], 2))
    return [family for family in families if _allows(family, table)]


def _in_family(design: Design, table: Table, family: Family) -> RowData | None:
    """The location's formula in another family; None if an offset would change its meaning."""
    if not design.predictors:
        return RowData(replace(design, family=family), Rows(table))
    own, location = design.predictors[0], str(family.location)
    links, has_offset = family.links_for(location), f"offset:{own.parameter}" in table
    keeps_link = own.link_name in links and (has_offset or not own.link.is_identity)
    if has_offset and not keeps_link:
        return None
    link = own.link_name if keeps_link else next(iter(links))
    # The prefix keeps a column that is named as one of this family's parameters apart from it.
    predictor = replace(own, parameter=location, link_name=link, link=links[link], prefix="of ")
    kinds = ["X", "offset"] if has_offset else ["X"]
    renamed = {f"{kind}:{location}": table[f"{kind}:{own.parameter}"] for kind in kinds}
    return RowData(replace(design, family=family, predictors=(predictor,)), Rows(table | renamed))


def _fitted(data: RowData | None) -> Estimate | None:
    try:
        return flat_maximiser(data, marginal_likelihood(RowLikelihood(data))).find() if data else None
    except FitError, InputError:  # it has no maximum, or no tails to censor with
        return None


def _is_suspect(design: Design, table: Table, fit: Estimate) -> bool:
    try:
        residuals = uniform_residuals(design, table, fit, np.random.default_rng(0))
    except InputError:  # the family has no distribution function
        return False
    return anderson_darling(residuals) > max(_SUSPECT, _SUSPECT_PER_ROW * len(residuals))


def _wins_by_far(rival: Estimate, own: Estimate) -> bool:
    is_gross = rival.log_likelihood - own.log_likelihood > _GROSS_PER_ROW * own.n
    return is_gross and own.bic - rival.bic > _DECISIVE_BIC


def find_misfit(data: RowData, fit: Estimate) -> str | None:
    """A sentence on a gross misfit of the estimate's model, or None."""
    design, family = data.design, data.design.family
    # A density alone cannot be compared with one that has atoms, and a mixture is already the remedy.
    has_rivals = family.has_order and not (family.values.labelled or family.values.atoms or family.part_names)
    if not has_rivals or design.fixed:  # a fixed parameter is the user's own choice
        return None
    table = data.rows.thinned(_MOST_OBSERVATIONS)
    chosen = evenly_by_weight(table["weight"], _MOST_OBSERVATIONS)
    table = take(table, chosen) | {"weight": np.ones(len(chosen))}
    if not (_is_suspect(design, table, fit) and (own := _fitted(RowData(design, Rows(table))))):
        return None
    fits = {rival: _fitted(_in_family(design, table, rival)) for rival in _rivals(design, table)}
    gains = {rival: own.bic - each.bic for rival, each in fits.items() if each and _wins_by_far(each, own)}
    if not gains:
        return None
    best = max(gains, key=gains.__getitem__)
    name = f"A {best.name} (pmlik.mixture)" if best.part_names else f"The {best.name} family"
    sample = f" on a sample of {own.n:,} observations" if own.n < fit.n else ""
    return (
        f"The {family.name} family fits this data badly, so its errors and intervals cannot be trusted. "
        f"{name} fits far better: its BIC is {gains[best]:,.0f} lower{sample}."
    )
