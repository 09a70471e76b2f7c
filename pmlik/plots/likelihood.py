"""The likelihood curve of one parameter or the surface of two, and the optimiser's way up it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.errors import FitError, InputError, listing
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.plots.canvas import COLOURS, GREY, INK, RED, finish, literal, mark, panels, styled
from pmlik.plots.profile import draw_cutoff, profile_curve, pulls
from pmlik.plots.selection import Names, named, ranked

type Starts = Sequence[Mapping[str, Any]] | None

_REGIONS = (0.5, 0.95, 0.999)
_CORNERS = np.array([[0.08, 0.2], [0.2, 0.92], [0.92, 0.8], [0.8, 0.08]])
_SHADES = ("#fef7f2", "#fdebdd", "#fbd9c0", "#f7bd94", "#ef9a5f")


@dataclass(frozen=True)
class _Scene:
    """The likelihood as a function of the ``labels`` alone."""

    model: Model
    mle: Estimate
    mode: Estimate
    labels: list[str]

    @property
    def has_others(self) -> bool:
        return len(self.mle.params) > len(self.labels)

    def points(self, values: np.ndarray) -> dict[str, Any]:
        """The other parameters follow along the ridge: their profile values, to first order.

        Holding them still would cut across the ridge, and make the likelihood look too sharp.
        """
        cov, params = self.mle.cov.fillna(0), self.mle.params
        slopes = np.linalg.lstsq(cov.loc[self.labels, self.labels], cov.loc[self.labels], rcond=1e-30)[0]
        moved = params.to_numpy() + (values - params[self.labels].to_numpy()) @ slopes
        moved[..., params.index.get_indexer(self.labels)] = values
        return dict(zip(params.index, np.moveaxis(moved, -1, 0), strict=True))

    def drop(self, values: np.ndarray) -> np.ndarray:
        return self.model.log_likelihood(self.points(values)) - self.mle.log_likelihood

    def window(self, label: str) -> tuple[float, float]:
        """The 99.9% profile interval and the MAP, with a margin."""
        places = np.r_[profile_curve(self.mle, label, 5).index, self.mode.params[label]]
        places = places[np.isfinite(places)]
        margin = 0.12 * np.ptp(places)
        return places.min() - margin, places.max() + margin

    def paths(self, starts: Starts, defaults: np.ndarray) -> list[pd.DataFrame]:
        if starts is None:
            starts = [self.points(values) for values in defaults if np.isfinite(self.drop(values))]
        return [self._path(start) for start in starts]

    def _path(self, start: Mapping[str, Any]) -> pd.DataFrame:
        return self.model.find_MLE(initvals=start).path


def _draw_path(axes: Axes, x: Any, y: Any) -> None:
    axes.plot(x, y, ".-", color=INK, lw=0.8, ms=4, alpha=0.8, label="optimiser's steps")
    axes.plot(x[0], y[0], "o", color=INK, mfc="white", ms=5, label="start")


def _curve(scene: _Scene, starts: Starts) -> Figure:
    [label] = scene.labels
    figure, (plain, logged) = panels(2, height=1.9, columns=1)
    if scene.has_others:
        curve, paths = profile_curve(scene.mle, label, 61), []
    else:
        grid = np.union1d(np.linspace(*scene.window(label), 300), scene.mle.params)
        curve = pd.Series(scene.drop(grid[:, None]), grid).loc[np.isfinite]
        paths = scene.paths(starts, np.quantile(curve.index, [[0.08], [0.92]]))
    plain.fill_between(curve.index, np.exp(curve), color=RED, alpha=0.12, lw=0)
    for axes, heights in ((plain, np.exp(curve)), (logged, curve)):
        axes.plot(heights, color=RED)
        axes.axvline(scene.mode.params[label], color=COLOURS["MAP"], ls="--", lw=1.2, label="MAP")
        mark(axes, "MLE", scene.mle.params[label], heights.max())
    for path in paths:
        _draw_path(logged, path[label].to_numpy(), scene.drop(path.to_numpy()))
    draw_cutoff(logged, 0.95)
    title = "Profile likelihood" if scene.has_others else "Likelihood"
    plain.set(title=title, ylabel="share of the peak", ylim=(0, 1.1))
    logged.set(title="Its logarithm", xlabel=literal(label), ylabel="drop from the peak")
    logged.set_xlim(plain.get_xlim())
    if not paths:
        logged.set_ylim(bottom=max(logged.get_ylim()[0], -20))
    return finish(figure, "The other parameters are at their best for each value." * scene.has_others)


def _surface(scene: _Scene, starts: Starts) -> Figure:
    figure, [axes] = panels(height=3.6)
    windows = np.array([scene.window(label) for label in scene.labels])
    count = int(np.clip((3e7 / scene.mle.density.cost) ** 0.5, 21, 41 if scene.mle.density.latent else 81))
    x, y = np.meshgrid(*(np.linspace(low, high, count) for low, high in windows))
    drop = scene.drop(np.stack([x, y], axis=-1)).clip(-1e6, 0)
    levels = np.log1p(-np.array(_REGIONS))[::-1]  # twice the drop is chi-squared with 2 degrees of freedom
    axes.contourf(x, y, drop, [-60, -20, *levels, 0], colors=_SHADES)
    lines = axes.contour(x, y, drop, levels, colors=RED, linewidths=0.6, linestyles="solid")
    axes.clabel(lines, fmt=lambda level: f"{-np.expm1(level) * 100:.3g}%", fontsize=7, colors=GREY)
    for path in scene.paths(starts, windows[:, 0] + _CORNERS * np.ptp(windows, axis=1)):
        _draw_path(axes, *path[scene.labels].to_numpy().T)
    if starts is None:  # given starts widen the view instead
        axes.set(xlim=windows[0], ylim=windows[1])
    for fit in (scene.mle, scene.mode):
        mark(axes, fit.kind, *fit.params[scene.labels])
    axes.set(title="Likelihood surface", xlabel=literal(scene.labels[0]), ylabel=literal(scene.labels[1]))
    others = f"Showing 2 of {len(scene.mle.params)} parameters; the others follow the likelihood's ridge."
    return finish(figure, "Contours bound confidence regions.", others * scene.has_others)


def _are_tied(fit: Estimate, first: str, second: str) -> bool:
    """As the two weights of a mixture are, or the two halves of a covariance matrix."""
    return bool(abs(fit.cov.loc[first, second]) > (1 - 1e-9) * fit.se[first] * fit.se[second])


def _labels(mle: Estimate, mode: Estimate, var_names: Names) -> list[str]:
    if var_names is None:
        first, *rest = ranked(pulls([mle, mode]))
        chosen = [first, *[label for label in rest if not _are_tied(mle, first, label)][:1]]
        return [label for label in mle.params.index if label in chosen]
    labels = named(var_names, mle.params.index)
    if len(labels) > 2:
        raise InputError(f"The likelihood is drawn for one or two parameters, not for {listing(labels)}.")
    if len(labels) == 2 and _are_tied(mle, *labels):
        raise InputError(f"{labels[0]} determines {labels[1]}, so they span no surface. Name one of them.")
    return labels


@styled
def plot_likelihood(model: Model, var_names: Names = None, starts: Starts = None) -> Figure:
    """The likelihood, with the MLE, the MAP and the optimiser's paths from several starts.

    Parameters
    ----------
    model
        It is fitted here. `FitError` is raised if it has no finite MLE.
    var_names
        One label for a curve (a profile, if the model has others), or two for a surface.
        By default the two that the prior moves most.
    starts
        The ``initvals`` of each path. By default they lie near the edges of the picture; ``[]`` draws none.
    """
    mle = model.find_MLE()
    if len(lost := mle.params.index[~np.isfinite(mle.params)]):
        raise FitError(f"The MLE of {listing(lost)} is not finite, so the likelihood has no peak to draw.")
    mode = model.find_MAP()
    scene = _Scene(model, mle, mode, _labels(mle, mode, var_names))
    return (_curve if len(scene.labels) == 1 else _surface)(scene, starts)
