"""MLE, MAP, Laplace and posterior as a forest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.inference.comparison import Comparison
from pmlik.plots.canvas import COLOURS, GREY, MARKERS, finish, literal, panels, styled
from pmlik.plots.selection import Names, choose

_REACH = 12  # posterior intervals; anything wider is cut off, or the posterior would shrink to a dot


def _draw(axes: Axes, label: str, intervals: Mapping[str, pd.DataFrame]) -> None:
    spans = {kind: table.loc[label, ["centre", "low", "high"]] for kind, table in intervals.items()}
    row = spans["posterior"]
    reach = _REACH * (row["high"] - row["low"])
    axes.axvspan(row["low"], row["high"], color=COLOURS["posterior"], alpha=0.08, lw=0)
    for at, (kind, (centre, *ends)) in enumerate(spans.items()):
        if np.isfinite(centre):
            axes.plot(np.clip(ends, centre - reach, centre + reach), [at, at], color=COLOURS[kind], lw=2)
            axes.plot(centre, at, MARKERS[kind], color=COLOURS[kind], mec="white", ms=7)
        else:
            words = "none" if np.isnan(centre) else f"at {centre:+}"
            axes.text(0.02, at, words, va="center", color=GREY, transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(spans)), list(spans))
    axes.set(ylim=(len(spans) - 0.4, -0.6), title=literal(label))
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


@styled
def plot_forest(comparison: Comparison, var_names: Names = None) -> Figure:
    """The four estimates of each parameter, with their intervals, each parameter on its own scale.

    Parameters
    ----------
    comparison
        From ``model.compare()``. Its ``prob`` sets the intervals.
    var_names
        Variables or labels. By default all, or the 12 whose estimates differ most.

    Examples
    --------
    >>> figure = pmlik.plots.plot_forest(model.compare(fit=posterior, random_seed=0))
    """
    table = comparison.table
    gaps = table[["mle", "map", "laplace"]].sub(table["mean"], axis=0).abs().max(axis=1) / table["sd"]
    labels, note = choose(var_names, gaps, 12, "those whose estimates differ most")
    figure, axes = panels(len(labels), height=1.45)
    for each, label in zip(axes, labels, strict=True):
        _draw(each, label, comparison.intervals)
    return finish(figure, f"Lines are {comparison.prob * 100:g}% intervals.", note)
