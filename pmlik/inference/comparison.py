"""MLE, MAP, Laplace and posterior side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlik.errors import FitError, listing
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import tails
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.summary import Summary

MAP_GAP = 0.25  # posterior sds
LAPLACE_SD_RATIO = 1.15  # past this, a 95% interval covers under 91%


@dataclass(frozen=True, repr=False)
class Comparison:
    """``estimates`` holds the MLE, the MAP and a multilevel model's joint mode, or why each is missing."""

    estimates: Mapping[str, Estimate | FitError]
    laplace: Draws | FitError
    posterior: Draws
    prob: float = 0.95

    @cached_property
    def table(self) -> pd.DataFrame:
        """``low`` and ``high`` bound the central posterior interval. ``map_gap`` is (MAP − mean) / sd."""
        draws, columns = self.posterior.labelled, dict[str, Any]()
        for name, fit in self.estimates.items():
            columns[name] = np.nan if isinstance(fit, FitError) else fit.table["estimate"].to_numpy()
            if name != "joint_mode":
                columns[f"{name}_se"] = np.nan if isinstance(fit, FitError) else fit.table["se"].to_numpy()
        approximate = np.full((2, 1), np.nan) if isinstance(self.laplace, FitError) else self.laplace.labelled
        columns |= {"laplace": approximate.mean(axis=0), "laplace_sd": approximate.std(axis=0, ddof=1)}
        columns |= {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
        columns["low"], columns["high"] = np.quantile(draws, tails(self.prob), axis=0)
        labels = self.posterior.labels
        table = pd.DataFrame({name: np.broadcast_to(value, len(labels)) for name, value in columns.items()}, labels)
        gaps = {"map_gap": "map"} | ({"joint_gap": "joint_mode"} if "joint_mode" in table else {})
        return table.assign(**{gap: (table[name] - table["mean"]) / table["sd"] for gap, name in gaps.items()})

    @cached_property
    def intervals(self) -> dict[str, pd.DataFrame]:
        """``centre``, ``low`` and ``high`` for the MLE, the MAP, Laplace and the posterior; NaN where there is none."""
        table, found = self.table, dict[str, Any]()
        for kind in ("MLE", "MAP"):
            fit = self.estimates[kind.lower()]
            found[kind] = np.nan if isinstance(fit, FitError) else fit.normal_intervals(self.prob).to_numpy()
        for kind, draws in (("Laplace", self.laplace), ("posterior", self.posterior)):
            found[kind] = (
                np.nan if isinstance(draws, FitError) else np.quantile(draws.labelled, tails(self.prob), axis=0).T
            )
        return {
            kind: pd.DataFrame(ends, table.index, ["low", "high"]).assign(centre=table[centre])
            for (kind, ends), centre in zip(found.items(), ("mle", "map", "laplace", "mean"), strict=True)
        }

    @property
    def misfit(self) -> str | None:
        """`Estimate.misfit` of the MLE, or else of the MAP."""
        return next((fit.misfit for fit in self.estimates.values() if isinstance(fit, Estimate)), None)

    def _far(self, gaps: pd.Series, limit: float) -> str:
        far = gaps[gaps.abs() > limit].sort_values(key=abs, ascending=False)
        return listing((f"{label} ({gap:+.2f} sd)" for label, gap in far.items()), 5)

    @property
    def notes(self) -> list[str]:
        """Where the MAP or the Laplace approximation would mislead, in words."""
        table, notes = self.table, [self.misfit] if self.misfit else []
        notes += filter(None, [fit.integration for fit in self.estimates.values() if isinstance(fit, Estimate)][:1])
        titles = {"mle": "MLE", "map": "MAP", "joint_mode": "joint mode (what pm.find_MAP seeks in a centred model)"}
        for name, fit in self.estimates.items():
            notes += [f"There is no {titles[name]}. {fit}"] if isinstance(fit, FitError) else fit.warnings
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
        table, notes = self.table, list(self.laplace.problems)
        ratio = table["laplace_sd"] / table["sd"]
        if far := self._far((table["laplace"] - table["mean"]) / table["sd"], MAP_GAP):
            notes.append(f"Laplace puts the mean in the wrong place for {far}.")
        if len(wrong := ratio[np.maximum(ratio, 1 / ratio) > LAPLACE_SD_RATIO]):
            notes.append(f"Laplace gets the sd wrong for {listing((f'{k} (×{v:.2f})' for k, v in wrong.items()), 5)}.")
        return notes or [
            f"Laplace matches the posterior's means and sds (Pareto k = {self.laplace.attrs['pareto_k']:.2f})."
        ]

    def summary(self) -> Summary:
        title = f"MLE, MAP, Laplace and posterior (mean, sd and {self.prob * 100:g}% interval)"
        return Summary.of(self.table, title, self.notes)

    def plot(self, var_names: Any = None) -> Any:
        """A forest of the four estimates."""
        from pmlik.plots import plot_forest

        return plot_forest(self, var_names)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
