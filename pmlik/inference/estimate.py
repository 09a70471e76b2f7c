"""The result of `find_MLE` and `find_MAP`."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.density.marginal import Marginal, rule_of
from pmlik.density.posterior import Posterior
from pmlik.density.quantities import Quantities
from pmlik.density.restriction import restriction_of
from pmlik.density.rows.hierarchy import Hierarchy
from pmlik.errors import FitError, InputError, listing, warn
from pmlik.inference.datasets import dataset
from pmlik.inference.integration import describe_rule
from pmlik.inference.intervals.adjustment import Adjustment, Degrees, Proportional, Unadjusted, adjustment_for
from pmlik.inference.intervals.central import normal_quantile
from pmlik.inference.intervals.modified import ModifiedProfile
from pmlik.inference.intervals.profile import HigherMaximum, Peak, Profile, ProfileFailed
from pmlik.inference.modes import edges
from pmlik.inference.modes.bases import independent
from pmlik.inference.modes.mode import Mode
from pmlik.inference.modes.search import Search, find_modes
from pmlik.inference.summary import Summary
from pmlik.inference.validity import TIED, Validity
from pmlik.language import Definitions, Statistic
from pmlik.parallel import serial_blas
from pmlik.parameters import labels_of, match, read_point

type Critic = Callable[["Estimate"], str | None]

_REML = (
    "The coefficients are integrated out too (REML), so the log-likelihood, AIC and BIC compare only with "
    "those of other REML fits that have the very same fixed terms."
)
_BELOW_HYPERPARAMETERS = (
    "{} are integrated out by Laplace's method, and shown at their modes given the rest. "
    "Their errors allow for those of the hyperparameters."
)
_IN_STEPS = "A quantile itself has an interval; for a function of one, use sample()."
_WITHIN_REACH = 0.98  # of an interval's cut-off; a maximum any nearer to it would add only a sliver


def _outermost(finders: Sequence[Callable[[int], float]], side: int, label: str) -> float:
    try:
        return float(side * max(side * find(side) for find in finders))
    except ProfileFailed as failure:
        warn(f"The {'lower' if side < 0 else 'upper'} limit for {label} is NaN: {failure}.")
        return math.nan


class Estimate:
    """A verified maximum of the likelihood (``kind == "MLE"``) or of the posterior (``"MAP"``).

    Attributes
    ----------
    params, se : pandas.Series
        Values and standard errors by label, on the natural scale. An error is NaN where the
        curvature does not define one: on the boundary, at a kink, or at the edge of the support.
    validity : Validity
        How it was verified, as data. `checks` and `warnings` say the same in words.

    Examples
    --------
    >>> mle = model.find_MLE()
    >>> mle.kind
    'MLE'
    """

    def __init__(self, kind: str, posterior: Posterior, search: Search, critic: Critic | None = None) -> None:
        self.kind, self.posterior, self.search, self._critic = kind, posterior, search, critic

    @cached_property
    def params(self) -> pd.Series:
        """The values by label, on the natural scale, without any fixed parameters.

        Examples
        --------
        >>> mle.params.round(3).to_dict()
        {'Intercept': 0.432, 'dose': 0.64}
        """
        return pd.Series(self._labelled.values, self._labels, name="estimate")

    @cached_property
    def se(self) -> pd.Series:
        """The standard errors by label. One is NaN on the boundary, at a kink, or at the edge of the support.

        Examples
        --------
        >>> mle.se.round(3).to_dict()
        {'Intercept': 0.396, 'dose': 0.164}
        """
        return pd.Series(self._labelled.se, self._labels, name="se")

    @property
    def mode(self) -> Mode:
        return self.search.best

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.posterior.parameters.labels)

    def _label(self, mode: Mode) -> edges.Labelled:
        return edges.label(self.posterior.parameters, mode, self.posterior.traits.support_edges)

    @cached_property
    def _labelled(self) -> edges.Labelled:
        return self._label(self.mode_for_errors)

    @property
    def is_reml(self) -> bool:
        """Whether the coefficients were integrated out, as by ``find_MLE(reml=True)``.

        Examples
        --------
        >>> mle.is_reml
        False
        """
        return restriction_of(self.posterior) is not None

    @cached_property
    def mode_for_errors(self) -> Mode:
        """Under REML the coefficients are no parameters, so their errors are conditional on those that are."""
        mode, restriction = self.mode, restriction_of(self.posterior)
        if restriction is None:
            return mode
        return replace(mode, run=replace(mode.run, basis=independent(mode.basis, restriction.coefficients)))

    @cached_property
    def _unrestricted(self) -> Estimate:
        """The MLE itself. Its adjusted intervals allow for the coefficients just as REML does, and cost far less."""
        restriction = restriction_of(self.posterior)
        return Estimate(self.kind, restriction.flat, find_modes(restriction.flat)) if restriction else self

    @cached_property
    def validity(self) -> Validity:
        """How the maximum was verified, as data. `checks` and `warnings` say the same in words.

        Examples
        --------
        >>> mle.validity.only_maximum
        True
        """
        return Validity.of(self.posterior, self.search, self._labelled)

    @property
    def boundary(self) -> tuple[str, ...]:
        """The labels whose supremum is on the edge of their domain.

        Examples
        --------
        >>> mle.boundary
        ()
        """
        return self.validity.boundary

    @property
    def n(self) -> int:
        """The number of observations.

        Examples
        --------
        >>> mle.n
        8
        """
        return self.posterior.likelihood.n

    @property
    def n_params(self) -> int:
        """The number of free parameters.

        Examples
        --------
        >>> mle.n_params
        2
        """
        return self.posterior.space.size

    @cached_property
    def cov(self) -> pd.DataFrame:
        """The inverse of the observed information.

        Examples
        --------
        >>> mle.cov.round(3)
                   Intercept   dose
        Intercept      0.157 -0.060
        dose          -0.060  0.027
        """
        return pd.DataFrame(self._labelled.root @ self._labelled.root.T, self._labels, self._labels)

    @cached_property
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimate, with all constants. Under REML it is the restricted one.

        Examples
        --------
        >>> round(mle.log_likelihood, 2)
        -13.78
        """
        log_prior = 0 if self.is_reml else self.posterior.prior_alone.value(self.mode.point[None])[0]
        return float(self.mode.value - log_prior)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better.

        Examples
        --------
        >>> round(mle.aic, 2)
        31.57
        """
        return 2 * self.n_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better.

        Examples
        --------
        >>> round(mle.bic, 2)
        31.73
        """
        return math.log(self.n) * self.n_params - 2 * self.log_likelihood

    def _by_delta_method(self, quantities: Quantities) -> pd.DataFrame:
        if not quantities.labels:
            return pd.DataFrame({"estimate": [], "se": []}, quantities.labels)
        found = edges.label(quantities, self.mode_for_errors, self.posterior.traits.support_edges)
        return pd.DataFrame({"estimate": found.values, "se": found.se}, quantities.labels)

    @cached_property
    def _reported(self) -> edges.Labelled:
        if self.posterior.reported is self.posterior.parameters:
            return self._labelled
        return edges.label(self.posterior.reported, self.mode_for_errors, self.posterior.traits.support_edges)

    @cached_property
    def table(self) -> pd.DataFrame:
        """``estimate`` and ``se`` of the parameters, and then of quantities and small Deterministics.

        Examples
        --------
        >>> mle.table.round(2)
                   estimate    se
        Intercept      0.43  0.40
        dose           0.64  0.16
        """
        table, labels = pd.concat([self.params, self.se], axis=1), self.posterior.reported.labels
        if len(labels) == len(table):
            return table
        others = pd.DataFrame({"estimate": self._reported.values, "se": self._reported.se}, labels).iloc[len(table) :]
        # Where a label depends on latent effects, their own error would be missing from its se.
        has_no_error = others.index.isin([*self.posterior.conditional_labels, *self.posterior.definitions.stepped])
        is_held_by_an_edge = (others["se"] == 0) & (not self.mode.interior)
        others.loc[has_no_error | is_held_by_an_edge | ~np.isfinite(others["estimate"]), "se"] = np.nan
        return pd.concat([table, others])

    @cached_property
    def derived(self) -> pd.DataFrame:
        """The quantities from `Model.derive`, Deterministics, and what was integrated out, at its conditional mode.

        A group effect's ``se`` is conditional on the parameters, as lme4's is. The others' are by the delta method.

        Examples
        --------
        >>> model.derive(ratio="exp(dose)").find_MLE().derived.round(2)
               estimate    se
        ratio       1.9  0.31
        """
        quantities, likelihood, point = self.posterior.derived, self.posterior.likelihood, self.mode.point
        if isinstance(likelihood, Marginal):
            se = likelihood.derived_errors(self.posterior.space.box.inward(point))
            rest = pd.DataFrame({"estimate": quantities.at(point), "se": se}, quantities.labels)
            rest.update(self.table.loc[list(likelihood.shown)])
        else:
            rest = self._by_delta_method(quantities)
        return pd.concat([self.table.loc[[*labels_of(self.posterior.definitions.variables), *self._integrated]], rest])

    @property
    def _integrated(self) -> list[str]:
        """The labels whose priors name a hyperparameter."""
        priors = self.posterior.priors
        return self.posterior.parameters.depending_on(priors.places) if isinstance(priors, Hierarchy) else []

    @property
    def runners_up(self) -> pd.DataFrame:
        """The other local maxima found, a row each, with how far ``below`` the best they are.

        Examples
        --------
        >>> mle.runners_up.empty
        True
        """
        others = self.search.modes[1:]
        table = pd.DataFrame([self._label(mode).values for mode in others], columns=self._labels)
        table.insert(0, "below", [self.mode.value - mode.value for mode in others], allow_duplicates=True)
        return table

    @property
    def path(self) -> pd.DataFrame:
        """The optimiser's steps, a row each.

        Examples
        --------
        >>> mle.path.iloc[-1].round(3).to_dict()
        {'Intercept': 0.432, 'dose': 0.64}
        """
        return pd.DataFrame(self.posterior.parameters(self.mode.run.path), columns=self._labels)

    def _find(self, label: str) -> tuple[Quantities, int]:
        posterior = self.posterior
        kinds = [posterior.parameters, posterior.reported]
        kinds += [posterior.derived] if label not in self._labels and not rule_of(posterior) else []
        label = match(label, dict.fromkeys(each for quantities in kinds for each in quantities.labels))
        if label in posterior.conditional_labels:
            raise InputError(f"{label} depends on latent effects, so it has no profile. Use sample().")
        quantities = next(quantities for quantities in kinds if label in quantities.labels)
        return quantities, quantities.labels.index(label)

    @contextmanager
    def _profiles(self, label: str, depth: float) -> Iterator[list[Profile]]:
        """Around the best maximum first, and then any other that is within ``depth`` of it."""
        posterior, traits = self.posterior, self.posterior.traits
        peak = Peak(self.mode.value, traits.always_unbounded, traits.has_moving_support)
        close = [mode for mode in self.search.modes if peak.value - mode.value < _WITHIN_REACH * depth**2 / 2]
        if not traits.symmetries_known:  # maxima of one height are taken for relabellings of the first
            close = list({round((peak.value - mode.value) / TIED): mode for mode in reversed(close)}.values())
        try:
            with serial_blas(posterior.space.size):
                yield [Profile(posterior, *self._find(label), mode, peak) for mode in close]
        except HigherMaximum as higher:
            better = dict(zip(self._labels, posterior.parameters.at(higher.point).tolist(), strict=True))
            message = f"The profile found a better maximum than this estimate. Fit again with initvals={better}."
            raise FitError(message) from None

    @cached_property
    def adjustment(self) -> Adjustment:
        """How intervals allow for estimated scales."""
        return adjustment_for(self._unrestricted.posterior, self._unrestricted.mode)

    @property
    def location_degrees(self) -> Degrees:
        """Those of the first coefficient, which is the intercept if there is one. REML's errors have no bias."""
        degrees = self.adjustment.of_location
        return degrees._replace(n=degrees.residual) if self.is_reml else degrees

    def interval(self, label: str, prob: float = 0.95, adjust: bool = True) -> tuple[float, float]:
        """The profile-likelihood interval. An end that the data does not limit is the domain's edge.

        Parameters
        ----------
        label
            A parameter's, a quantity's or a Deterministic's, as the summary prints it.
        prob
            The confidence level.
        adjust
            Allow for an estimated scale, which makes the interval exact in a normal linear model. With False it is the
            plain profile's, as R's ``confint`` gives for a GLM.

        Examples
        --------
        >>> [round(end, 2) for end in mle.interval("dose", prob=0.9)]
        [0.38, 0.92]
        """
        if adjust and self.is_reml:
            return self._unrestricted.interval(label, prob)
        (quantities, at), adjustment = self._find(label), self.adjustment if adjust else Unadjusted()
        if quantities.labels[at] in self._undefined:
            return math.nan, math.nan
        if quantities.labels[at] in self.posterior.definitions.stepped:
            return self._interval_in_steps(quantities.labels[at], prob, adjust)
        is_scale = adjustment.is_scale(quantities.uses[at])
        is_of_scale_alone = is_scale and quantities.uses[at].sum() == 1
        if is_of_scale_alone and isinstance(adjustment, Proportional) and adjustment.is_exact:
            values = quantities(adjustment.across_exact_interval(self.mode.point, prob))[:, at]
            return float(values.min()), float(values.max())
        degrees = adjustment.degrees(int(quantities.uses[at].argmax()))
        depth = degrees.depth_of_scale(prob) if is_scale else degrees.depth(prob)
        with self._profiles(label, depth) as profiles:
            finders: list[Callable[[int], float]] = [partial(profile.end, depth=depth) for profile in profiles]
            if is_scale:
                finders[0] = ModifiedProfile(profiles[0], adjustment.log_volume, depth).end
            return _outermost(finders, -1, label), _outermost(finders, 1, label)

    def _interval_in_steps(self, name: str, prob: float, adjust: bool) -> tuple[float, float]:
        """A quantile of whole numbers rounds a smooth one up, and so do its limits. Functions of it have none."""
        quantile = dict(self.posterior.definitions.expressions)[name]
        if not (isinstance(quantile, Statistic) and quantile.smooth):
            return math.nan, math.nan
        smooth = replace(self.posterior, definitions=Definitions([(name, Statistic(quantile.smooth))]))
        low, high = quantile.onto_steps(Estimate(self.kind, smooth, self.search).interval(name, prob, adjust))
        return float(low), float(high)

    def normal_intervals(self, prob: float = 0.95) -> pd.DataFrame:
        """Intervals from the curvature, symmetric on the unconstrained scale and so inside each domain.

        Parameters
        ----------
        prob
            The confidence level.

        Examples
        --------
        >>> mle.normal_intervals().round(2)
                    low  high
        Intercept -0.34  1.21
        dose       0.32  0.96
        """
        found, quantities = self._reported, self.posterior.reported
        errors = np.where(found.se > 0, found.se, np.nan)  # a quantity that moves in steps has no slope
        steps = np.nan_to_num(found.root / errors[:, None]) @ self.mode_for_errors.basis.T * normal_quantile(prob)
        low, high = (quantities(self.mode.point + side * steps).diagonal() for side in (-1, 1))
        return pd.DataFrame({"low": low, "high": high}, quantities.labels).where(self.table["se"].notna(), axis=0)

    def profile(self, label: str, prob: float = 0.999, points: int = 41) -> pd.Series:
        """The log density along one label, maximised over the other parameters.

        Parameters
        ----------
        label
            As in `interval`.
        prob
            The curve spans the interval of this level.
        points
            About how many points it has.

        Examples
        --------
        >>> print(f"{mle.profile('dose').idxmax():.2f}")
        0.64
        """
        depth = normal_quantile(prob)
        if label in (*self._undefined, *self.posterior.definitions.stepped):
            raise InputError(f"{label} has no profile, as it is not defined at the {self.kind} or moves in steps.")
        with self._profiles(label, depth) as profiles:
            curves = [profile.curve(depth, points) for profile in profiles]
        values, heights = (np.concatenate(each) for each in zip(*curves, strict=True))
        name = "log_likelihood" if self.kind == "MLE" else "log_posterior"
        return pd.Series(heights, pd.Index(values, name=label), name=name).groupby(level=0).max()

    @property
    def warnings(self) -> list[str]:
        """What must be known before this estimate is used.

        Examples
        --------
        >>> mle.warnings
        []
        """
        notes = [f"{name} is not defined at the {self.kind}, so it has no estimate." for name in self._undefined]
        return [*self.validity.warnings(self.kind, self.params), *notes]

    @cached_property
    def _undefined(self) -> list[str]:
        """The user's quantities that are not numbers at the maximum itself, whatever their limits at an edge."""
        names = labels_of(self.posterior.definitions.variables)
        values = self.posterior.reported_values(self.mode.point[None]) if names else {}
        return [name for name in names if not np.isfinite(values[name][0])]

    @cached_property
    def misfit(self) -> str | None:
        """A sentence that names a far better family, if this one fits the data badly.

        Examples
        --------
        >>> print(pmlik.iid([0, 1, 2, 40, 0, 95, 3, 0] * 5, "poisson").find_MLE().misfit)
        The poisson family fits this data badly, so its errors and intervals cannot be trusted.
        The negative_binomial family fits far better: its BIC is 1,651 lower.
        """
        return self._critic(self) if self._critic else None

    @property
    def integration(self) -> str | None:
        """Sentences on how any group effects, and whatever depends on a hyperparameter, were integrated out.

        Examples
        --------
        >>> groups = {"g": ["a", "a", "b", "b", "c", "c"], "y": [1.0, 2, 5, 6, 9, 11]}
        >>> print(pmlik.regression("y ~ 1 + (1|g)", groups).find_MLE().integration)
        The group effects are integrated out exactly.
        """
        below = _BELOW_HYPERPARAMETERS.format(listing(self._integrated)) if self._integrated else None
        return " ".join(filter(None, [describe_rule(self.posterior, self.validity.integration_error), below])) or None

    @property
    def checks(self) -> list[str]:
        """How the estimate was verified, its `warnings`, and first any `misfit`.

        Examples
        --------
        >>> mle.checks[-1]
        'This model can have only one maximum.'
        """
        return [
            *filter(None, [self.misfit, self.integration, _REML * self.is_reml]),
            *(f"{name} moves in steps, so it has no se. {_IN_STEPS}" for name in self.posterior.definitions.stepped),
            *self.validity.evidence,
            *self.warnings,
        ]

    @property
    def _summarised(self) -> list[str]:
        return [*self._labels, *labels_of(self.posterior.definitions.variables)]

    def _summary(self, columns: Sequence[pd.Series] = (), notes: Sequence[str] = ()) -> Summary:
        fit = f"log-likelihood {self.log_likelihood:z.3f}, AIC {self.aic:.1f}, BIC {self.bic:.1f}"
        table = pd.concat([self.table.loc[self._summarised], *columns], axis=1)
        return Summary.of(
            table, f"{'REML' if self.is_reml else self.kind}, n = {self.n:,}: {fit}", [*notes, *self.checks]
        )

    def summary(self, prob: float = 0.95, adjust: bool = True) -> Summary:
        """Estimates, errors and profile intervals as a data frame, which prints with the validity checks.

        Parameters
        ----------
        prob, adjust
            As in `interval`.

        Examples
        --------
        >>> mle.summary().round(2)
                   estimate    se   low  high
        Intercept      0.43  0.40 -0.42  1.14
        dose           0.64  0.16  0.33  0.98
        """
        labels = self._summarised
        ends = pd.DataFrame([self.interval(label, prob, adjust) for label in labels], labels, ["low", "high"])
        how = ", adjusted for the estimated scale" if adjust and not isinstance(self.adjustment, Unadjusted) else ""
        return self._summary(
            [ends["low"], ends["high"]], [f"low and high are the {prob * 100:g}% profile interval{how}."]
        )

    def to_datatree(self) -> xr.DataTree:
        """The estimate as a ``posterior`` group of one draw, as ``pm.find_MAP`` returns it.

        Examples
        --------
        >>> mle.to_datatree().posterior["dose"].shape
        (1, 1)
        """
        variables = [
            *self.posterior.space.variables,
            *self.posterior.definitions.variables,
            *self.posterior.derived.variables,
        ]
        point: dict[Any, float] = self.params.to_dict() | self.derived["estimate"].to_dict()
        group = dataset(variables, read_point(point, variables)[0], chains=1)
        return xr.DataTree.from_dict({"posterior": group.assign_attrs(method=self.kind)})

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()
