"""The result of `find_MLE` and `find_MAP`."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pmlik.density.base import Density
from pmlik.errors import FitError, InputError, listing, warn
from pmlik.inference.intervals.profile import Profile, ProfileFailed
from pmlik.inference.modes import edges
from pmlik.inference.modes.search import Search, find_modes
from pmlik.inference.sampling import draws as trees
from pmlik.inference.summary import Summary
from pmlik.parameters import labels_of, match, read_point


def normal_quantile(prob: float) -> float:
    """The half-width, in sds, of a central interval."""
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, as in 0.95, not {prob!r}.")
    return float(special.ndtri((1 + prob) / 2))


class Estimate:
    """A verified maximum of the likelihood (``kind == "MLE"``) or of the posterior (``"MAP"``).

    Attributes
    ----------
    params, se : pandas.Series
        Values and standard errors by label, on the natural scale. An error is NaN where the
        curvature does not define one: on the boundary, at a kink, or at the edge of the support.
    boundary : tuple of str
        The labels whose supremum is on the edge of their domain.
    n_params : int
        The number of free parameters.
    """

    def __init__(self, kind: str, density: Density, search: Search) -> None:
        self.kind, self.density, self.search = kind, density, search
        self._labelled = edges.label(density, search.best)
        self._labels = pd.Index(density.labels)
        self.params = pd.Series(self._labelled.values, self._labels, name="estimate")
        self.se = pd.Series(np.linalg.norm(self._labelled.root, axis=1), self._labels, name="se")
        self.boundary = tuple(self._labels[self._labelled.boundary])
        self.n_params, self.n = density.size, density.n

    @classmethod
    def find(cls, kind: str, density: Density, start: Mapping[str, Any] | None = None) -> "Estimate":
        """Raises `FitError` if there is no verified maximum."""
        target = (density.flat() if kind == "MLE" else density).replace(jacobian=False)
        return cls(kind, target, find_modes(target, None if start is None else target.locate(start)))

    @classmethod
    def attempt(cls, kind: str, density: Density) -> "Estimate | FitError":
        try:
            return cls.find(kind, density)
        except FitError as failure:
            return failure

    @property
    def cov(self) -> pd.DataFrame:
        """The inverse of the observed information."""
        return pd.DataFrame(self._labelled.root @ self._labelled.root.T, self._labels, self._labels)

    @cached_property
    def log_likelihood(self) -> float:
        best = self.search.best
        return float(best.value - self.density.replace(power=0).value(best.point[None])[0])

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n) * self.n_params - 2 * self.log_likelihood

    @cached_property
    def derived(self) -> pd.DataFrame:
        """Deterministics, and group effects at their conditional modes, at this estimate.

        Group effects have no ``se``: sample the model for their uncertainty.
        """
        density, own = self.density, len(self._labels)
        found = edges.label(density, self.search.best, derived=True)
        se = np.nan if density.latent else np.linalg.norm(found.root[own:], axis=1)
        return pd.DataFrame({"estimate": found.values[own:], "se": se}, labels_of(density.derived))

    @property
    def runners_up(self) -> pd.DataFrame:
        """The other local maxima found, a row each, with how far ``below`` the best they are."""
        others = self.search.modes[1:]
        table = pd.DataFrame([edges.label(self.density, mode).values for mode in others], columns=self._labels)
        table.insert(0, "below", [self.search.best.value - mode.value for mode in others], allow_duplicates=True)
        return table

    @property
    def path(self) -> pd.DataFrame:
        """The optimiser's steps, a row each."""
        return pd.DataFrame(self.density.labelled(self.search.best.run.path), columns=self._labels)

    def _profiles(self, label: str, height: float) -> list[Profile]:
        """Around the best maximum, and around any other that is within ``height`` of it."""
        own = label in self._labels or self.density.latent
        labels = list(self._labels) + ([] if own else labels_of(self.density.derived))
        at, peak = labels.index(match(label, labels)), self.search.best.value
        # Maxima of one height are relabellings of each other, and one of them speaks for all.
        distinct = {round(peak - mode.value, 6): mode for mode in reversed(self.search.modes)}
        close = [mode for below, mode in distinct.items() if below < 0.49 * height**2]
        return [Profile(self.density, mode, at, peak, at >= len(self._labels)) for mode in close]

    def interval(self, label: str, prob: float = 0.95) -> tuple[float, float]:
        """The profile-likelihood interval. An end that the data does not limit is the domain's edge."""
        height = normal_quantile(prob)
        profiles, ends = self._profiles(label, height), []
        for side, outermost in ((-1, min), (1, max)):
            try:
                ends.append(float(outermost(profile.end(side, height) for profile in profiles)))
            except ProfileFailed as failure:
                warn(f"The {'lower' if side < 0 else 'upper'} limit for {label} is NaN: {failure}.")
                ends.append(math.nan)
        return ends[0], ends[1]

    def normal_intervals(self, prob: float = 0.95) -> pd.DataFrame:
        """Intervals from the curvature, symmetric on the unconstrained scale and so inside each domain."""
        best, root = self.search.best, self._labelled.root
        steps = np.nan_to_num(root / self.se.to_numpy()[:, None]) @ best.basis.T * normal_quantile(prob)
        ends = {
            end: self.density.labelled(best.point + side * steps).diagonal() for end, side in (("low", -1), ("high", 1))
        }
        return pd.DataFrame(ends, self._labels).where(self.se.notna(), axis=0)

    def profile(self, label: str, prob: float = 0.999, points: int = 41) -> pd.Series:
        """The log density, maximised over the other parameters, across the ``prob`` interval of one."""
        height = normal_quantile(prob)
        curves = [profile.curve(height, points) for profile in self._profiles(label, height)]
        values, heights = (np.concatenate(each) for each in zip(*curves, strict=True))
        name = "log_likelihood" if self.kind == "MLE" else "log_posterior"
        return pd.Series(heights, pd.Index(values, name=label), name=name).groupby(level=0).max()

    @cached_property
    def warnings(self) -> list[str]:
        """What must be known before this estimate is used."""
        found, notes = self._labelled, []
        if self.boundary:
            limits = listing(f"{label} = {self.params[label]:g}" for label in self.boundary)
            notes.append(
                f"The {self.kind} is a limit on the edge of the domain: {limits}. It has no standard error there; "
                "use interval() for a one-sided limit, or a prior to keep it inside."
            )
        if found.undetermined.any():
            notes.append(
                f"At that limit the data does not determine {listing(self._labels[found.undetermined])} (NaN)."
            )
        if self.search.best.smoothing and not self.density.kinked and not found.pinned.any():
            notes.append("The maximum is at a kink or at the edge of the support, and the errors hold it there.")
        if self.search.set_aside and not self.density.always_unbounded:
            notes.append(f"This is the best regular maximum, not the supremum. {self.search.set_aside[0]}")
        if self.search.heights > 7 and not self.density.declared:
            notes.append(
                f"The search met {self.search.heights} local maxima, so a higher one may exist. "
                "Give initvals where you expect it."
            )
        tied = [mode for mode in self.search.modes[1:] if self.search.best.value - mode.value < 1e-6]
        if tied and self.density.declared:
            notes.append(f"{len(tied)} other maxima are as high as this one; see runners_up.")
        return notes

    @property
    def checks(self) -> list[str]:
        """How the estimate was verified, and its `warnings`."""
        best, others = self.search.best, self.search.modes[1:]
        notes = []
        if self._labelled.pinned.any():
            pinned = listing(self._labels[self._labelled.pinned])
            notes.append(f"Verified at a kink or the support's edge. There {pinned} has an interval but no error.")
        elif best.interior:
            notes.append(f"Verified maximum: Newton decrement {best.run.decrement:.0e}, definite curvature.")
        if self.density.one_mode:
            notes.append("This model can have only one maximum.")
        elif count := len(self.search.paths):
            gap = f"; the next is {best.value - others[0].value:.3g} lower (see runners_up)" if others else ""
            notes.append(
                f"{count} start{'s' * (count > 1)} found {len(others) + 1} maxim{'a' if others else 'um'}{gap}."
            )
        return notes + self.warnings

    def _summary(self, table: pd.DataFrame) -> Summary:
        fit = f"log-likelihood {self.log_likelihood:.3f}, AIC {self.aic:.1f}, BIC {self.bic:.1f}"
        return Summary.of(table, f"{self.kind}, n = {self.n:,}: {fit}", self.checks)

    def summary(self, prob: float = 0.95) -> Summary:
        """Estimates, errors and profile intervals as a data frame, which prints with the validity checks."""
        ends = np.array([self.interval(label, prob) for label in self._labels])
        summary = self._summary(
            pd.DataFrame({"estimate": self.params, "se": self.se, "low": ends[:, 0], "high": ends[:, 1]})
        )
        summary.notes = [f"low and high are the {prob * 100:g}% profile interval.", *summary.notes]
        return summary

    def to_datatree(self) -> xr.DataTree:
        """The estimate as a ``posterior`` group of one draw, as ``pm.find_MAP`` returns it."""
        variables = [*self.density.variables, *self.density.derived]
        point: dict[Any, float] = self.params.to_dict() | (
            self.derived["estimate"].to_dict() if self.density.derived else {}
        )
        posterior = trees.dataset(variables, read_point(point, variables)[0], chains=1)
        return xr.DataTree.from_dict({"posterior": posterior.assign_attrs(method=self.kind)})

    def __repr__(self) -> str:
        return repr(self._summary(pd.concat([self.params, self.se], axis=1)))

    def _repr_html_(self) -> str:
        return self._summary(pd.concat([self.params, self.se], axis=1))._repr_html_()
