"""The likelihood curve of one parameter or the surface of two, and the optimiser's way up it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.errors import FitError, InputError, listing
from pmlik.inference.estimate import Estimate
from pmlik.landscape import Curve, Landscape, Starts, Surface
from pmlik.model import Model
from pmlik.plots.canvas import COLOURS, GREY, INK, RED, finish, literal, mark, panels, styled
from pmlik.plots.profile import draw_cutoff, pulls
from pmlik.plots.selection import Names, named, ranked

_REGIONS = (0.5, 0.95, 0.999)
_SHADES = ("#fef7f2", "#fdebdd", "#fbd9c0", "#f7bd94", "#ef9a5f")


def _draw_path(axes: Axes, x: Any, y: Any) -> None:
    axes.plot(x, y, ".-", color=INK, lw=0.8, ms=4, alpha=0.8, label="optimiser's steps")
    axes.plot(x[0], y[0], "o", color=INK, mfc="white", ms=5, label="start")


def _draw_curve(scene: Landscape, found: Curve) -> Figure:
    [label], (curve, paths) = scene.labels, found
    figure, (plain, logged) = panels(2, height=1.9, columns=1)
    plain.fill_between(curve.index, np.exp(curve), color=RED, alpha=0.12, lw=0)
    for axes, heights in ((plain, np.exp(curve)), (logged, curve)):
        axes.plot(heights, color=RED)
        axes.axvline(scene.map.params[label], color=COLOURS["MAP"], ls="--", lw=1.2, label="MAP")
        mark(axes, "MLE", scene.mle.params[label], heights.max())
    for path in paths:
        _draw_path(logged, path.index, path.to_numpy())
    draw_cutoff(logged, 0.95)
    title = "Profile likelihood" if scene.has_others else "Likelihood"
    plain.set(title=title, ylabel="share of the peak", ylim=(0, 1.1))
    logged.set(title="Its logarithm", xlabel=literal(label), ylabel="drop from the peak")
    logged.set_xlim(plain.get_xlim())
    if not paths:
        logged.set_ylim(bottom=max(logged.get_ylim()[0], -20))
    return finish(figure, "The other parameters are at their best for each value." * scene.has_others)


def _draw_surface(scene: Landscape, found: Surface, shows_whole_paths: bool) -> Figure:
    figure, [axes] = panels(height=3.6)
    x, y, drop = found.x, found.y, found.drops.clip(-1e6, 0)
    levels = np.log1p(-np.array(_REGIONS))[::-1]  # twice the drop is chi-squared with 2 degrees of freedom
    axes.contourf(x, y, drop, [-60, -20, *levels, 0], colors=_SHADES)
    lines = axes.contour(x, y, drop, levels, colors=RED, linewidths=0.6, linestyles="solid")
    axes.clabel(lines, fmt=lambda level: f"{-np.expm1(level) * 100:.3g}%", fontsize=7, colors=GREY)
    for path in found.paths:
        _draw_path(axes, *path.T)
    if not shows_whole_paths:
        axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    for fit in (scene.mle, scene.map):
        mark(axes, fit.kind, *fit.params[scene.labels])
    axes.set(title="Likelihood surface", xlabel=literal(scene.labels[0]), ylabel=literal(scene.labels[1]))
    others = f"Showing 2 of {len(scene.mle.params)} parameters; the others follow the likelihood's ridge."
    return finish(figure, "Contours bound confidence regions.", others * scene.has_others)


def _are_tied(fit: Estimate, first: str, second: str) -> bool:
    """As the two weights of a mixture are, or the two halves of a covariance matrix."""
    return bool(abs(fit.cov.loc[first, second]) > (1 - 1e-9) * fit.se[first] * fit.se[second])


def _labels(mle: Estimate, mode: Estimate, var_names: Names) -> list[str]:
    if var_names is None:
        first, *rest = ranked(pulls([mle, mode])[mle.params.index])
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
        `FitError` is raised if it has no finite MLE.
    var_names
        One label for a curve (a profile, if the model has others), or two for a surface.
        By default the two that the prior moves most.
    starts
        The ``initvals`` of each path. By default they lie near the edges of the picture; ``[]`` draws none.

    Examples
    --------
    >>> pmlik.plots.plot_likelihood(model, ["Intercept", "dose"]).savefig("surface.png")
    """
    mle = model.find_MLE()
    if len(lost := mle.params.index[~np.isfinite(mle.params)]):
        raise FitError(f"The MLE of {listing(lost)} is not finite, so the likelihood has no peak to draw.")
    mode = model.find_MAP()
    scene = Landscape(model, mle, mode, _labels(mle, mode, var_names))
    if len(scene.labels) == 1:
        return _draw_curve(scene, scene.curve(starts))
    return _draw_surface(scene, scene.surface(starts), shows_whole_paths=starts is not None)
