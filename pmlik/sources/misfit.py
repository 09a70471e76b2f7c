"""Noticing that a built model fits its data badly, and finding a family that fits it far better.

A quick test of the quantile residuals comes first. Only where that fails are other families fitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pmlik.density.marginal import Marginal
from pmlik.density.rows.data import RowData
from pmlik.density.rows.effects import marginal_likelihood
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

_MOST_OBSERVATIONS = 2000  # a gross misfit shows in this many
# Anderson and Darling's statistic must pass both: its 5% point if nothing were fitted, and this much a row.
_SUSPECT, _SUSPECT_PER_ROW = 2.5, 0.005
_LEAST_TAIL = 1e-12
# A rival must win by both: very strong evidence, and as much a row as a variance that is half as large again.
_DECISIVE_BIC, _GROSS_PER_ROW = 10, 0.04

_OF_COUNTS = ("negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial")
_OF_TRIALS = ("beta_binomial",)
_OF_NUMBERS = ("normal", "student_t", "skew_normal", "gamma", "lognormal", "weibull")


def _anderson_darling(uniforms: np.ndarray) -> float:
    ordered, n = np.sort(uniforms).clip(_LEAST_TAIL, 1 - _LEAST_TAIL), len(uniforms)
    return float(-n - (2 * np.arange(n) + 1) @ (np.log(ordered) + np.log1p(-ordered[::-1])) / n)


def _below(design: Design, table: Table, limits: np.ndarray, fit: Estimate) -> np.ndarray:
    """Each row's fitted probability of being at most its limit."""
    posterior, point = fit.posterior, fit.mode.point[None]
    least = np.maximum(table.get("low", -np.inf), design.family.values.low - design.family.values.discrete)
    greatest = np.minimum(table.get("high", np.inf), table.get("trials", design.family.values.high))
    found, inside = (limits >= greatest) * 1.0, np.flatnonzero((least < limits) & (limits < greatest))
    if len(inside):
        censored = take(table, inside) | {
            "lower": np.maximum(table.get("low", -np.inf), limits - np.inf)[inside],
            "upper": limits[inside],
        }
        inner = posterior.space.box.inward(point)
        effects = posterior.likelihood.modes(inner) if isinstance(posterior.likelihood, Marginal) else None
        [logs] = RowLikelihood(RowData(design, Rows(censored))).pointwise(inner, effects).values()
        found[inside] = np.exp(logs[0])
    return found


def _is_suspect(design: Design, table: Table, fit: Estimate) -> bool:
    """Under the right family, a point drawn between each row's two probabilities is uniform."""
    y, no_limit = table["y"], np.full(len(table["y"]), np.inf)
    lower, upper = table.get("lower", -no_limit), table.get("upper", no_limit)
    is_exact = np.isinf(lower) & np.isinf(upper)
    with np.errstate(invalid="ignore"):
        low = _below(design, table, np.where(is_exact, y - design.family.values.discrete, lower), fit)
        has_gaps = design.family.values.discrete or not is_exact.all()
        high = _below(design, table, np.where(is_exact, y, upper), fit) if has_gaps else low
    uniforms = low + (high - low) * np.random.default_rng(0).random(len(y))
    return _anderson_darling(uniforms) > max(_SUSPECT, _SUSPECT_PER_ROW * len(y))


def _rivals(design: Design, table: Table) -> Iterator[Family]:
    own = design.family
    names = _OF_TRIALS if own.trials else _OF_COUNTS if own.values.discrete else _OF_NUMBERS
    limits = np.concatenate([np.zeros(0), *(table[name][np.isfinite(table[name])] for name in LIMITS if name in table)])
    families = [FAMILIES[name] for name in names if name != own.name]
    if not (design.predictors or own.trials):
        families.append(mixture_of(FAMILIES["poisson" if own.values.discrete else "normal"], 2))
    for family in families:
        allows_limits = not len(limits) or (
            family.can_be_censored and limits.min() > family.values.low - 1 * family.values.discrete
        )
        if family.values.contains(table["y"]).all() and allows_limits:
            yield (family.regression or family) if design.predictors else family


def _in_family(design: Design, table: Table, family: Family) -> RowData | None:
    """The location's formula in another family; None if an offset would change its meaning."""
    if not design.predictors:
        return RowData(replace(design, family=family), Rows(table))
    own, location = design.predictors[0], str(family.location)
    links = family.links_for(location)
    has_offset = f"offset:{own.parameter}" in table
    link = (
        own.link_name if own.link_name in links and (has_offset or own.link_name != "identity") else next(iter(links))
    )
    if has_offset and link != own.link_name:
        return None
    # The prefix keeps a column that is named as one of this family's parameters apart from it.
    predictor = replace(own, parameter=location, link_name=link, link=links[link], prefix="of ")
    renamed = {
        f"{kind}:{location}": table[key] for kind in ("X", "offset") if (key := f"{kind}:{own.parameter}") in table
    }
    return RowData(replace(design, family=family, predictors=(predictor,)), Rows(table | renamed))


def _fitted(data: RowData | None) -> Estimate | None:
    try:
        return flat_maximiser(data, marginal_likelihood(RowLikelihood(data))).find() if data else None
    except (FitError, InputError):  # it has no maximum, or no tails to censor with
        return None


@dataclass(frozen=True)
class Critic:
    """Called with an estimate of the data's model, it gives a sentence on a gross misfit, or None."""

    data: RowData

    def __call__(self, fit: Estimate) -> str | None:
        design, family = self.data.design, self.data.design.family
        # A fixed parameter is the user's own choice, and the others have no rival.
        is_checked = family.can_be_censored and family.support != "angle" and not design.fixed
        if not is_checked or not np.isfinite(fit.mode.point).all():
            return None
        table = self.data.rows.thinned(_MOST_OBSERVATIONS)
        table = take(table, evenly_by_weight(table["weight"], _MOST_OBSERVATIONS))
        table["weight"] = np.ones(len(table["weight"]))
        try:
            own = _is_suspect(design, table, fit) and _fitted(RowData(design, Rows(table)))
        except InputError:  # the family has no distribution function
            return None
        if not own:
            return None
        fits = {rival: _fitted(_in_family(design, table, rival)) for rival in _rivals(design, table)}
        best, rival = min(
            ((each, rival) for rival, each in fits.items() if each), key=lambda pair: pair[0].bic, default=(own, family)
        )
        if own.bic - best.bic < _DECISIVE_BIC or best.log_likelihood - own.log_likelihood < _GROSS_PER_ROW * own.n:
            return None
        name = f"A {rival.name} (pmlik.mixture)" if rival.part_names else f"The {rival.name} family"
        sample = f" on a sample of {own.n:,} observations" if own.n < fit.n else ""
        return (
            f"The {family.name} family fits this data badly, so its errors and intervals cannot be trusted. "
            f"{name} fits far better: its BIC is {own.bic - best.bic:,.0f} lower{sample}."
        )
