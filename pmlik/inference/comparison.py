"""MLE, MAP, Laplace and posterior side by side."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlik.density.marginal import rule_of
from pmlik.errors import FitError, PmlikWarning, listing
from pmlik.inference.estimate import Estimate
from pmlik.inference.gaussian_moments import exact_moments
from pmlik.inference.intervals.central import tails
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.laplace import Approximation
from pmlik.inference.summary import Summary

MAP_GAP = 0.25  # posterior sds
LAPLACE_SD_RATIO = 1.15  # past this, a 95% interval covers under 91%
_MOST_PROFILED, _MOST_PROFILED_ENTRIES = 30, 2_000_000  # labels, and those times the entries of a likelihood


def _quiet_interval(fit: Estimate, label: str, prob: float) -> tuple[float, float]:
    """A limit that cannot be found is NaN in a table of much else. `Estimate.interval` says why."""
    with warnings.catch_warnings(action="ignore", category=PmlikWarning):
        try:
            return fit.interval(label, prob)
        except FitError:
            return np.nan, np.nan


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `Model.compare`.

    Attributes
    ----------
    estimates
        The ``mle``, the ``map`` and a multilevel model's ``joint_mode``, or for each the `FitError` that says why it is
        missing.
    prob
        The probability of the intervals.

    Examples
    --------
    >>> comparison = model.compare(fit=posterior, random_seed=0)
    >>> list(comparison.estimates)
    ['mle', 'map']
    """

    estimates: Mapping[str, Estimate | FitError]
    laplace: Approximation | FitError
    posterior: Draws
    prob: float = 0.95

    def _of_draws(self, draws: Draws) -> pd.DataFrame:
        """NaN for a label that is not defined on them all."""
        values = np.where(np.isnan(draws.labelled).any(axis=0), np.nan, draws.labelled)
        with np.errstate(invalid="ignore"):
            low, high = np.quantile(values, tails(self.prob), axis=0)
            columns = {
                "mean": values.mean(axis=0),
                "median": np.median(values, axis=0),
                "sd": values.std(axis=0, ddof=1),
            }
        return pd.DataFrame(columns | {"low": low, "high": high}, draws.labels)

    @cached_property
    def _of_laplace(self) -> pd.DataFrame:
        if isinstance(self.laplace, FitError):
            return pd.DataFrame(np.nan, self.posterior.labels, ["mean", "sd", "low", "high"])
        drawn = self._of_draws(self.laplace.draws)
        return exact_moments(*self.laplace, self.prob).fillna(drawn)

    @cached_property
    def _has_cheap_profiles(self) -> bool:
        posterior = self.posterior.posterior
        is_plain = not (posterior.traits.is_opaque or rule_of(posterior) or posterior.cost.streamed)
        count = len(self.posterior.labels)
        return is_plain and count <= _MOST_PROFILED and count * posterior.cost.entries <= _MOST_PROFILED_ENTRIES

    def _interval_of(self, name: str) -> pd.DataFrame:
        fit = self.estimates[name]
        if isinstance(fit, FitError):
            return pd.DataFrame(np.nan, self.posterior.labels, ["low", "high"])
        if name == "mle" and self._has_cheap_profiles:
            return pd.DataFrame(
                [_quiet_interval(fit, k, self.prob) for k in fit.table.index], fit.table.index, ["low", "high"]
            )
        return fit.normal_intervals(self.prob)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each label. ``low`` and ``high`` bound the central posterior interval.

        ``map_gap`` is (MAP − mean) / sd.

        Examples
        --------
        >>> comparison.table[["mle", "mle_low", "mle_high"]].round(2)
                    mle  mle_low  mle_high
        Intercept  0.43    -0.42      1.14
        dose       0.64     0.33      0.98
        """
        columns = dict[str, Any]()
        for name, fit in self.estimates.items():
            columns[name] = np.nan if isinstance(fit, FitError) else fit.table["estimate"]
            if name != "joint_mode":
                columns[f"{name}_se"] = np.nan if isinstance(fit, FitError) else fit.table["se"]
            if name == "mle":
                columns |= dict(self._interval_of(name).add_prefix("mle_").items())
        columns |= {"laplace": self._of_laplace["mean"], "laplace_sd": self._of_laplace["sd"]}
        table = pd.DataFrame(columns | dict(self._of_draws(self.posterior).items()), self.posterior.labels)
        gaps = {"map_gap": "map"} | ({"joint_gap": "joint_mode"} if "joint_mode" in table else {})
        return table.assign(**{gap: (table[name] - table["mean"]) / table["sd"] for gap, name in gaps.items()})

    @cached_property
    def intervals(self) -> dict[str, pd.DataFrame]:
        """``centre``, ``low`` and ``high`` for the MLE, the MAP, Laplace and the posterior; NaN where there is none.

        Examples
        --------
        >>> comparison.intervals["MAP"].round(2)
                    low  high  centre
        Intercept -0.29  1.23    0.47
        dose       0.31  0.94    0.62
        """
        table, ends = self.table, ["low", "high"]
        return {
            "MLE": table[["mle_low", "mle_high"]].set_axis(ends, axis=1).assign(centre=table["mle"]),
            "MAP": self._interval_of("map").assign(centre=table["map"]),
            "Laplace": self._of_laplace[ends].assign(centre=table["laplace"]),
            "posterior": table[ends].assign(centre=table["mean"]),
        }

    @property
    def misfit(self) -> str | None:
        """`Estimate.misfit` of the MLE, or else of the MAP.

        Examples
        --------
        >>> print(comparison.misfit)
        None
        """
        return next((fit.misfit for fit in self.estimates.values() if isinstance(fit, Estimate)), None)

    def _far(self, gaps: pd.Series, limit: float) -> str:
        far = gaps[gaps.abs() > limit].sort_values(key=abs, ascending=False)
        return listing((f"{label} ({gap:+.2f} sd)" for label, gap in far.items()), 5)

    @property
    def notes(self) -> list[str]:
        """Where the MAP or the Laplace approximation would mislead, in words.

        Examples
        --------
        >>> comparison.notes[0]
        'The MAP is within 0.25 sd of the posterior mean for every parameter.'
        """
        table, notes = self.table, [self.misfit] if self.misfit else []
        notes += filter(None, [fit.integration for fit in self.estimates.values() if isinstance(fit, Estimate)][:1])
        titles = {"mle": "MLE", "map": "MAP", "joint_mode": "joint mode (what pm.find_MAP seeks in a centred model)"}
        for name, fit in self.estimates.items():
            notes += [f"There is no {titles[name]}. {fit}"] if isinstance(fit, FitError) else fit.warnings
        if table["mle_low"].notna().any() and not self._has_cheap_profiles:
            notes.append("The MLE's interval is from its curvature here. find_MLE().summary() has the profile's.")
        for column, title in (("map_gap", "MAP"), ("joint_gap", "joint mode")):
            if column in table and (far := self._far(table[column], MAP_GAP)):
                notes.append(f"The {title} misleads as a summary of {far}: it is that far from the posterior mean.")
        if undefined := listing(table.index[~np.isfinite(self.posterior.labelled).all(axis=0)]):
            notes.append(f"{undefined} is not defined on some draws, so it has no posterior summary.")
        if (table["map_gap"][self.posterior.is_measurable].abs() <= MAP_GAP).all():
            notes.append(f"The MAP is within {MAP_GAP} sd of the posterior mean for every parameter.")
        return [*dict.fromkeys(notes), *self._laplace_notes(), *self.posterior.problems]

    def _laplace_notes(self) -> list[str]:
        if isinstance(self.laplace, FitError):
            return [f"There is no Laplace approximation. {self.laplace}"]
        table, notes = self.table, list(self.laplace.draws.problems)
        ratio = table["laplace_sd"] / table["sd"]
        if far := self._far((table["laplace"] - table["mean"]) / table["sd"], MAP_GAP):
            notes.append(f"Laplace puts the mean in the wrong place for {far}.")
        if len(wrong := ratio[np.maximum(ratio, 1 / ratio) > LAPLACE_SD_RATIO]):
            notes.append(f"Laplace gets the sd wrong for {listing((f'{k} (×{v:.2f})' for k, v in wrong.items()), 5)}.")
        return notes or [
            f"Laplace matches the posterior's means and sds (Pareto k = {self.laplace.draws.attrs['pareto_k']:.2f})."
        ]

    def summary(self) -> Summary:
        """The `table`, as a data frame that prints with the `notes`.

        Examples
        --------
        >>> comparison.summary().title
        'MLE, MAP, Laplace and posterior (mean, sd and 95% interval)'
        """
        title = f"MLE, MAP, Laplace and posterior (mean, sd and {self.prob * 100:g}% interval)"
        return Summary.of(self.table, title, self.notes)

    def plot(self, var_names: Any = None) -> Any:
        """A forest of the four estimates.

        Parameters
        ----------
        var_names
            As in `pmlik.plots.plot_forest`.

        Examples
        --------
        >>> figure = comparison.plot("dose")
        """
        from pmlik.plots import plot_forest

        return plot_forest(self, var_names)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
