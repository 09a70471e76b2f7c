"""A fitted model over its data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.design import multipliers
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.plots.canvas import COLOURS, PALE, SERIES, finish, literal, name_ticks, panels, styled
from pmlik.plots.ellipses import plot_ellipses
from pmlik.plots.observed import Observed, built, estimate_of, observed
from pmlik.plots.regression import draw_regression
from pmlik.plots.survival import draw_survival, draw_survival_curves

_MOST_BARS = 60
_PER_ROW = {"weights": None, "event": None, "interval": None}


def bin_edges(data: Observed) -> np.ndarray:
    """Bins for the bulk of the data. A long tail is left out, or it would squeeze the rest into one bar."""
    if data.outcomes:
        return np.arange(len(data.outcomes) + 1) - 0.5
    low, first, third, high = np.quantile(data.y, [0, 0.05, 0.95, 1], method="inverted_cdf", weights=data.weight)
    reach = 2 * (third - first) or np.inf
    low, high = max(low, first - reach), min(high, third + reach)
    if data.discrete:
        width = np.ceil((high - low + 1) / _MOST_BARS)
        return np.arange(low - 0.5, high + width, width)
    return np.histogram_bin_edges([low, high], int(np.clip(2 * data.weight.sum() ** (1 / 3), 8, _MOST_BARS)))


def heights(y: np.ndarray, edges: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A histogram as a density of all of ``y``, whether or not the bins hold it all."""
    return np.histogram(y, edges, weights=weight)[0] / weight.sum() / np.diff(edges)


def draw_histogram(axes: Axes, data: Observed, edges: np.ndarray) -> str:
    """Returns a note if some of the data is outside the bins."""
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges) * (0.6 if data.outcomes else 0.92)
    axes.bar(middles, heights(data.y, edges, data.weight), widths, color=PALE, label="data")
    axes.set(xlabel=literal(data.names[0]), ylabel="probability" if data.discrete else "density")
    if data.outcomes:
        name_ticks(axes, data.outcomes)
    elif data.discrete:
        axes.locator_params(axis="x", integer=True)
    outside = data.weight[(data.y < edges[0]) | (data.y > edges[-1])].sum()
    return f"{outside:,.0f} far-out observations are not shown." if outside else ""


def _has_one_histogram(model: Model, data: Observed) -> bool:
    """Whether the values are exact, and all from one distribution."""
    trials = built(model).data.rows.rows.table.get("trials", 1)
    has_multipliers = any(isinstance(built(model).design.roles.get(role), str) for role in multipliers.ROLES)
    return not (data.censored.any() or data.truncation_varies or np.ptp(trials) or has_multipliers)


def _on_grid(model: Model, fit: Estimate, data: Observed, grid: Any) -> tuple[Model, np.ndarray]:
    """The model with ``grid`` as its data, and the likelihood of each of those rows."""
    design, table, options = built(model).design, built(model).data.rows.rows.table, dict[str, Any](_PER_ROW)
    if "trials" in table:
        options["trials"] = table["trials"][0]
    if {"low", "high"} & design.roles.keys():
        low, high = (ends[0] for ends in data.sampled)
        ends = [end if np.isfinite(end) else None for end in (low + data.discrete, high)]  # the table's are half-open
        options["truncation"] = [
            [data.outcomes[int(e)]] * len(grid) if data.outcomes and e is not None else e for e in ends
        ]
    gridded = model.with_data(grid, **options)
    return gridded, np.exp(gridded.log_likelihood(fit.params.to_dict(), pointwise=True))


def _draw_distribution(axes: Axes, model: Model, fit: Estimate, data: Observed) -> str:
    design, edges = built(model).design, bin_edges(data)
    grid = np.linspace(max(edges[0], data.y.min()), min(edges[-1], data.y.max()), 300)
    if data.discrete:
        grid = np.arange(len(data.outcomes)) if data.outcomes else np.unique(grid.round())
        grid = grid[(grid > data.sampled.start[0]) & (grid <= data.sampled.stop[0])]
    gridded, curve = _on_grid(model, fit, data, [data.outcomes[at] for at in grid] if data.outcomes else grid)
    note = draw_histogram(axes, data, edges)
    style = "o" if data.discrete and len(grid) <= _MOST_BARS else "-"
    axes.plot(grid, curve, style, color=COLOURS[fit.kind], lw=2, label=f"fitted at the {fit.kind}", zorder=3)
    for at, name in enumerate(design.family.part_names):
        part = gridded.membership(fit)["joint"].values[:, at]
        axes.fill_between(grid, part, color=SERIES[at % len(SERIES)], alpha=0.3, label=name)
    return note


@styled
def plot_fit(model: Model, fit: Estimate | None = None, x: str | None = None) -> Figure:
    """The fitted model over its data.

    For `iid` and `mixture` this is the density or mass, and any components, over a histogram; where
    that would mislead, as with censoring, the survival curve over Kaplan-Meier's or Turnbull's; for
    ``mv_normal``, `plot_ellipses`. For a regression it is the mean response along the predictor,
    or with several, data against prediction. A censored regression has a survival curve for each
    level or third of the predictor, or of the prediction.

    Parameters
    ----------
    model
        From `iid`, `regression` or `mixture`.
    fit
        Its MLE, which is the default, or its MAP.
    x
        A regression's column to draw along, with the others held at typical values.

    Examples
    --------
    >>> figure = pmlik.plots.plot_fit(model, x="dose")
    """
    design, data = built(model).design, observed(model)
    if x is not None and not design.predictors:
        raise InputError("x names a predictor, and only a regression has those.")
    if design.family.multivariate:
        return plot_ellipses(model, fit)
    fit = estimate_of(model, fit)
    figure, [axes] = panels()
    axes.set_title("The fit over the data")
    if design.predictors:
        draw = draw_survival_curves if data.censored.any() else draw_regression
        return finish(figure, *draw(axes, model, fit, data, x))
    # A histogram would show an atom's probability as if it were a density.
    is_histogram = _has_one_histogram(model, data) and not data.atoms
    return finish(figure, (_draw_distribution if is_histogram else draw_survival)(axes, model, fit, data))
