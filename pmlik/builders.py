"""The four ways to make a `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pmlik import limits
from pmlik.design import inputs
from pmlik.design.columns import frames
from pmlik.design.columns.outcomes import stated_levels
from pmlik.design.design import Design, regression_design
from pmlik.design.matrices.arithmetic import refuse_misread_arithmetic
from pmlik.design.matrices.dot import has_dot, without_dot
from pmlik.design.matrices.left_side import left_side
from pmlik.errors import InputError
from pmlik.families import Family, find_family
from pmlik.families.mixture import mixture_of
from pmlik.model import Model
from pmlik.sources.built import Built
from pmlik.sources.wrapped import Wrapped


def _mapping(name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} must be a dict by name, not {given!r}.")
    return dict(given or {})


def stated_design(
    formula: str, family: str | Family, link: str | None, formulas: Any, fixed: Any, data: Any, options: Any
) -> Design:
    """The design that `regression` makes. It has seen only the names of the columns, and those only for a dot."""
    found, others = find_family(family), _mapping("formulas", formulas)
    for text in (formula, *others.values()):
        refuse_misread_arithmetic(text)
    if any(map(has_dot, (formula, *others.values()))):
        columns = frames.column_names(data)
        taken = [*left_side(formula, found.values.labelled).columns, *inputs.columns_named(options)]
        formula = without_dot(formula, columns, taken)
        others = {name: without_dot(text, columns, taken) for name, text in others.items()}
    return regression_design(found, formula, link, others, _mapping("fixed", fixed))


def iid(
    data: Any,
    family: str | Family,
    *,
    priors: Any = None,
    fixed: Mapping[str, Any] | None = None,
    trials: Any = None,
    weights: Any = None,
    se: Any = None,
    precision: Any = None,
    exposure: Any = None,
    event: Any = None,
    interval: Any = None,
    truncation: Any = None,
    levels: Sequence[Any] | None = None,
) -> Model:
    """Independent observations from one family.

    Parameters
    ----------
    data
        One value a row, or a table for ``mv_normal``.
    family
        A name from docs/families.md, or a `Family`.
    priors
        By parameter, or by one label such as ``"g[hi]"``: text such as ``"Normal(0, 1)"``, or a PyMC or PreliZ
        distribution. A name in the text is a hyperparameter, as in ``{"x": "Normal(0, tau)", "tau": "HalfNormal(1)"}``.
        The rest get weakly informative defaults, scaled from the data. ``"flat"`` or ``"jeffreys"`` is for all at once.
    fixed
        Parameters to hold at given values. In a regression a key may be one label, as in ``{"a:b[r, v]": 0}``.
    trials
        The number of trials, for the binomial families.
    weights
        How many times each row occurred.
    se
        Known standard errors, in place of ``sigma``, for ``normal``, ``lognormal`` and ``student_t``.
    precision
        For the same families: each row's variance is ``sigma**2 / precision``.
    exposure
        The time or area that a count's mean is proportional to. In a regression, an offset of its log.
    event
        1 where the value was observed, and 0 where it is right-censored.
    interval
        ``(lower, upper)``: each value lies in (lower, upper]. Equal ends mean exact; open ends are ±inf.
    truncation
        ``(low, high)``, inclusive: only values in this range could be sampled. None is an open end.
    levels
        The outcomes of a labelled response, in order: from lowest to highest, the reference first, or
        failure and then success. An ordinal response needs it, unless it is numbers or an ordered Categorical.

    Examples
    --------
    >>> coin = pmlik.iid([1, 0, 1, 1], "bernoulli", priors={"p": "Beta(2, 2)"})
    >>> coin.find_MAP().params.round(3).to_dict()
    {'p': 0.667}
    """
    found = find_family(family)
    design = Design(found, (), fixed=_mapping("fixed", fixed), levels=stated_levels(found, levels))
    options = {"trials": trials, "weights": weights, "event": event, "interval": interval, "truncation": truncation}
    return Model(Built.build(design, data, priors, se=se, precision=precision, exposure=exposure, **options))


def regression(
    formula: str,
    data: Any,
    family: str | Family = "normal",
    *,
    priors: Any = None,
    fixed: Mapping[str, Any] | None = None,
    link: str | None = None,
    formulas: Mapping[str, str] | None = None,
    offset: Any = None,
    trials: Any = None,
    weights: Any = None,
    se: Any = None,
    precision: Any = None,
    exposure: Any = None,
    event: Any = None,
    interval: Any = None,
    truncation: Any = None,
    levels: Sequence[Any] | None = None,
) -> Model:
    """A linear predictor for a family's location, with group terms such as ``(1 + x|g)`` if wanted.

    Parameters
    ----------
    formula
        As in R, with ``offset()``, ``factor()``, ``cbind(s, f)``, ``Surv(t, e)`` and ``.``; see docs/formulas.md.
    data
        A pandas, Polars or Dask data frame, an Arrow table, or a dict of arrays.
    family, priors, fixed, levels
        As in `iid`.
    link
        ``"identity"``, ``"log"``, ``"logit"``, ``"probit"`` or ``"cloglog"``; by default the family's usual one.
    formulas
        Linear predictors for other parameters, as in ``{"sigma": "~ x"}``.
    offset
        Added to the linear predictor, on the link scale.
    trials, weights, se, precision, exposure, event, interval, truncation
        As in `iid`, and each may be the name of a column.

    Examples
    --------
    >>> trial = {"arm": ["control", "drug"], "died": [60, 33], "patients": [350, 340]}
    >>> pmlik.regression("died ~ arm", trial, "binomial", trials="patients").find_MLE().params.round(2).to_dict()
    {'Intercept': -1.58, 'arm[drug]': -0.65}
    """
    options = {"trials": trials, "weights": weights, "event": event, "interval": interval, "truncation": truncation}
    options |= {"se": se, "precision": precision, "exposure": exposure, "offset": offset}
    design = stated_design(formula, family, link, formulas, fixed, data, options)
    design = replace(design, levels=stated_levels(design.family, levels))
    return Model(Built.build(design, data, priors, **options))


def mixture(
    data: Any,
    family: str | Family,
    components: int,
    *,
    priors: Any = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    trials: Any = None,
    event: Any = None,
    interval: Any = None,
    truncation: Any = None,
) -> Model:
    """A finite mixture of one family, with weights ``w`` and components ordered by their (first) mean.

    Parameters
    ----------
    data, family, fixed, weights, trials, event, interval, truncation
        As in `iid`.
    components
        How many there are, from 2 to 20.
    priors
        As in `iid`. One with a value for each component applies to the ordered components.

    Examples
    --------
    >>> pmlik.mixture([0, 1, 2, 1, 20, 25, 22], "poisson", 2).find_MLE().params.round(2).to_dict()
    {'w[0]': 0.57, 'w[1]': 0.43, 'mu[0]': 1.0, 'mu[1]': 22.33}
    """
    if not hasattr(components, "__index__") or components < 2:
        raise InputError(f"components must be a whole number of 2 or more, not {components!r}. For one, use iid.")
    limits.require(components, limits.COMPONENTS, "components", "Use fewer.")
    return iid(
        data,
        mixture_of(find_family(family), int(components)),
        priors=priors,
        fixed=fixed,
        weights=weights,
        trials=trials,
        event=event,
        interval=interval,
        truncation=truncation,
    )


def wrap(pymc_model: Any, latent: Sequence[str] | None = None, potentials: Mapping[str, str] | None = None) -> Model:
    """Everything that pmlik does, for a PyMC or Bambi model of your own, which is left unchanged.

    Parameters
    ----------
    pymc_model
        A ``pm.Model`` or a ``bambi.Model``. Later changes to it are not seen.
    latent
        Free variables to integrate out of the MLE and the MAP, such as group effects. By default they are found from
        the model's graph, and ``[]`` gives the joint mode that ``pm.find_MAP`` seeks.
    potentials
        For each ``pm.Potential``, whether it is ``"likelihood"`` or ``"prior"``.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as own:
    ...     y = pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=[1.0, 2.0, 6.0])
    >>> pmlik.wrap(own).find_MLE().params.round(2).to_dict()
    {'mu': 3.0}
    """
    return Model(
        Wrapped.of(
            pymc_model,
            [latent] if isinstance(latent, str) else latent and list(latent),
            _mapping("potentials", potentials),
        )
    )
