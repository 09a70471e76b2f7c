"""Profile curves: the best that the other parameters can do at each value of one."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.intervals.central import normal_quantile
from pmlik.inference.intervals.curves import profile_drops
from pmlik.plots.canvas import COLOURS, GREY, finish, literal, mark, panels, styled
from pmlik.plots.selection import Names, choose

_NAMES = {"MLE": "log-likelihood", "MAP": "log-posterior"}


def pulls(fits: Sequence[Estimate]) -> pd.Series:
    """How many standard errors apart the first and last estimates are."""
    return (fits[0].table["estimate"] - fits[-1].table["estimate"]) / fits[-1].table["se"]


def draw_cutoff(axes: Axes, prob: float) -> None:
    height = -(normal_quantile(prob) ** 2) / 2
    axes.axhline(height, color=GREY, lw=0.8, ls=":", label=f"{prob * 100:g}% cut-off")


@styled
def plot_profile(fits: Estimate | Sequence[Estimate], var_names: Names = None, prob: float = 0.95) -> Figure:
    """Profile curves, which cross the dotted line at the ends of the profile interval.

    Parameters
    ----------
    fits
        An estimate, or ``[mle, map]`` to see how the prior moves and narrows the curve.
    var_names
        Variables or labels. By default up to 6: those on which the estimates differ most.
    prob
        The level of the cut-off.

    Examples
    --------
    >>> figure = pmlik.plots.plot_profile([mle, model.find_MAP()], "dose")
    """
    fits = list(fits) if isinstance(fits, Sequence) else [fits]
    if not fits or not all(isinstance(fit, Estimate) for fit in fits):
        raise InputError("plot_profile takes the result of find_MLE or find_MAP, or a list of both.")
    why = "the first" if len(fits) == 1 else "those on which the estimates differ most"
    labels, note = choose(var_names, pulls(fits), 6, why)
    figure, axes = panels(len(labels), height=2.3)
    for each, label in zip(axes, labels, strict=True):
        for fit in (fit for fit in fits if label in fit.table.index):  # an MLE has no hyperparameters
            each.plot(profile_drops(fit, label, 25), color=COLOURS[fit.kind], label=_NAMES[fit.kind])
            mark(each, fit.kind, fit.table.loc[label, "estimate"], 0)
        draw_cutoff(each, prob)
        each.set(title=literal(label), ylabel="drop from the peak")
    return finish(figure, note)
