"""Covariance ellipses over the sample cloud."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.parameters import match
from pmlik.plots.canvas import COLOURS, GREY, SERIES, finish, literal, panels, styled
from pmlik.plots.observed import built, estimate_of, observed

_MOST_COLUMNS = 4


def _moments(model: Model, fit: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """Means over (component, column) and covariances over (component, column, column), fixed or fitted."""
    design = built(model).design
    values = design.family.report({**design.fixed, **fit.posterior.space.natural(fit.mode.point[None])})
    count = len(design.response)
    return values["mu"].reshape(-1, count), values["cov"].reshape(-1, count, count)


def _draw_ellipses(axes: Axes, mean: np.ndarray, cov: np.ndarray, colour: str, name: str) -> None:
    angles = np.linspace(0, 2 * np.pi, 120)
    unit = np.linalg.cholesky(cov) @ [np.cos(angles), np.sin(angles)]
    for share in (0.5, 0.95):
        outline = mean[:, None] + np.sqrt(-2 * np.log1p(-share)) * unit
        axes.fill(*outline, facecolor=(colour, 0.08), edgecolor=colour, lw=1.3, zorder=2)
    axes.plot(*mean, "P", color=colour, mec="white", ms=9, label=name)


@styled
def plot_ellipses(model: Model, fit: Estimate | None = None, columns: Sequence[str] | None = None) -> Figure:
    """The fitted mean and covariance, or each mixture component's, over the data: a panel for each pair.

    Parameters
    ----------
    model
        An `iid` or `mixture` model of the ``mv_normal`` family.
    fit
        Its MLE, which is the default, or its MAP.
    columns
        Two or more of the data's columns. By default the first four.

    Examples
    --------
    >>> import pandas as pd
    >>> figure = pmlik.plots.plot_ellipses(pmlik.iid(pd.DataFrame(rows), "mv_normal"))
    """
    family, data = built(model).design.family, observed(model)
    if not family.multivariate:
        raise InputError(f"Ellipses need a covariance, which the {family.name} family lacks. Use plot_fit.")
    asked = [] if columns is None else list(columns)  # a pandas Index has no truth value
    names = [match(name, data.names, "column") for name in asked or data.names[:_MOST_COLUMNS]]
    pairs = [list(pair) for pair in itertools.combinations(dict.fromkeys(map(data.names.index, names)), 2)]
    if not pairs:
        raise InputError("Ellipses need two or more different columns.")
    fit = estimate_of(model, fit)
    (means, covs), (rows, thinned) = _moments(model, fit), data.sample()
    colours, keys, cloud = [COLOURS[fit.kind]], [f"mean at the {fit.kind}"], [GREY]
    if len(means) > 1:
        colours = [SERIES[k % len(SERIES)] for k in range(len(means))]
        keys = family.part_names
        cloud = [colours[k] for k in model.membership(fit)["probability"].values[rows].argmax(axis=1)]
    figure, grid = panels(len(pairs), height=3.2)
    for axes, pair in zip(grid, pairs, strict=True):
        axes.scatter(data.y[rows, pair[0]], data.y[rows, pair[1]], s=9, c=cloud, alpha=0.45, lw=0, rasterized=True)
        for mean, cov, colour, key in zip(means, covs, colours, keys, strict=True):
            _draw_ellipses(axes, mean[pair], cov[np.ix_(pair, pair)], colour, key)
        axes.set(xlabel=literal(data.names[pair[0]]), ylabel=literal(data.names[pair[1]]))
    grid[0].set_title("The fit over the data")
    cut = f"Showing the first {len(names)} of {len(data.names)} columns."
    notes = [thinned, cut * (not asked and len(names) < len(data.names))]
    return finish(figure, "Ellipses hold 50% and 95% of the fitted distribution.", *notes)
