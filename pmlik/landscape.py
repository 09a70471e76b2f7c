"""The likelihood of one or two parameters as numbers to draw, with the optimiser's ways up it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlik.density.marginal import rule_of
from pmlik.density.rows.expanded import cubic_of
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.curves import for_drawing, profile_drops
from pmlik.inference.modes.newton import climb
from pmlik.model import Model
from pmlik.parameters import read_point

type Starts = Sequence[Mapping[str, Any]] | None

_MARGIN = 0.12  # of a window's width
_CURVE_POINTS, _PROFILE_POINTS, _ENDS_ALONE = 300, 61, 5
# A surface has as many points as this many entries allow, with each side's count in the range.
_SURFACE_ENTRIES, _SIDES, _SIDES_WITH_INTEGRALS = 3e7, (21, 81), (21, 41)
# Where paths start by default, as shares of the window.
_ENDS, _CORNERS = [[0.08], [0.92]], np.array([[0.08, 0.2], [0.2, 0.92], [0.92, 0.8], [0.8, 0.08]])


class Curve(NamedTuple):
    """Drops from the peak by the label's value: along a grid, and at each step of each path."""

    drops: pd.Series
    paths: list[pd.Series]


class Surface(NamedTuple):
    """Drops from the peak over a grid, and each path's steps over (step, label)."""

    x: np.ndarray
    y: np.ndarray
    drops: np.ndarray
    paths: list[np.ndarray]


@dataclass(frozen=True)
class Landscape:
    """The likelihood as a function of the ``labels`` alone, over a window that holds the MLE and the MAP."""

    model: Model
    mle: Estimate
    map: Estimate
    labels: list[str]

    @property
    def has_others(self) -> bool:
        return len(self.mle.params) > len(self.labels)

    @cached_property
    def _drawn(self) -> Estimate:
        return for_drawing(self.mle)

    def _points(self, values: np.ndarray) -> dict[str, Any]:
        """The other parameters follow along the ridge: their profile values, to first order.

        Holding them still would cut across the ridge, and make the likelihood look too sharp.
        """
        cov, params = self.mle.cov.fillna(0), self.mle.params
        slopes = np.linalg.lstsq(cov.loc[self.labels, self.labels], cov.loc[self.labels], rcond=1e-30)[0]
        moved = params.to_numpy() + (values - params[self.labels].to_numpy()) @ slopes
        moved[..., params.index.get_indexer(self.labels)] = values
        return dict(zip(params.index, np.moveaxis(moved, -1, 0), strict=True))

    def _drops(self, values: np.ndarray) -> np.ndarray:
        points, posterior = self._points(values), self._drawn.posterior
        if cubic_of(posterior) is None:
            return self.model.log_likelihood(points) - self.mle.log_likelihood
        space, (reported, batch) = posterior.space, read_point(points, posterior.space.variables)
        return posterior.value(space.unconstrain(space.unreport(reported))).reshape(batch) - self._drawn.mode.value

    def _window(self, label: str) -> tuple[float, float]:
        """The 99.9% profile interval and the MAP, with a margin."""
        places = np.r_[profile_drops(self.mle, label, _ENDS_ALONE).index, self.map.params[label]]
        places = places[np.isfinite(places)]
        return places.min() - _MARGIN * np.ptp(places), places.max() + _MARGIN * np.ptp(places)

    def _paths(self, starts: Starts, defaults: np.ndarray) -> list[np.ndarray]:
        if starts is None:
            starts = [self._points(values) for values in defaults if np.isfinite(self._drops(values))]
        return [self._path(start)[self.labels].to_numpy() for start in starts]

    def _path(self, start: Mapping[str, Any]) -> pd.DataFrame:
        """One climb, where that is all that a search from there would need."""
        posterior, mode = self._drawn.posterior, self._drawn.mode
        run = climb(posterior, posterior.space.locate(start), posterior.basis)
        if not (run.converged and run.value > mode.value - mode.slack):
            return self.model.find_MLE(initvals=start).path
        return pd.DataFrame(posterior.parameters(run.path), columns=self.mle.params.index)

    def curve(self, starts: Starts) -> Curve:
        """A profile, with no paths, where there are other parameters."""
        [label] = self.labels
        if self.has_others:
            return Curve(profile_drops(self.mle, label, _PROFILE_POINTS), [])
        grid = np.union1d(np.linspace(*self._window(label), _CURVE_POINTS), self.mle.params)
        drops = pd.Series(self._drops(grid[:, None]), grid).loc[np.isfinite]
        paths = self._paths(starts, np.quantile(drops.index, _ENDS))
        return Curve(drops, [pd.Series(self._drops(path), path[:, 0]) for path in paths])

    def surface(self, starts: Starts) -> Surface:
        windows, posterior = np.array([self._window(label) for label in self.labels]), self.mle.posterior
        sides = _SIDES_WITH_INTEGRALS if rule_of(posterior) else _SIDES
        count = int(np.clip((_SURFACE_ENTRIES / posterior.cost.entries) ** 0.5, *sides))
        x, y = np.meshgrid(*(np.linspace(low, high, count) for low, high in windows))
        paths = self._paths(starts, windows[:, 0] + _CORNERS * np.ptp(windows, axis=1))
        return Surface(x, y, self._drops(np.stack([x, y], axis=-1)), paths)
