"""A claim's probability against each argument of the priors, and against the amount of data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pmlik.claims.robustness import REFERENCE, SIDES, STATED, Robustness
from pmlik.errors import InputError
from pmlik.inference.summary import format_number
from pmlik.influence.washout import Washout
from pmlik.parameters import match
from pmlik.plots.canvas import BLUE, GREEN, GREY, INK, RED, SERIES, finish, literal, log_scale, panels, styled
from pmlik.plots.selection import Names

_MOST_PANELS = 6
_LEAST_REACH, _PAST_A_TIPPING = 2.5, 0.9  # in a dial's positions
_NEAR = 0.15  # likewise; points that are closer together came from pinning a crossing down
_LEAST_DROP = 0.02


def _draw_level(axes: Axes, prob: float, lowest: float) -> None:
    """The axis runs from a little under all that is drawn, so that changes near 1 can be seen."""
    drop = max(1 - min(lowest, prob), _LEAST_DROP)
    axes.axhspan(prob, 1, color=GREEN, alpha=0.08, lw=0)
    axes.axhline(prob, color=GREEN, lw=0.9, ls=":", label=f"holds from {prob:g}")
    axes.set(ylim=(max(1 - 1.1 * drop, -0.02), 1 + 0.03 * drop), ylabel="probability of the claim")


def _shown(answer: Robustness, argument: str) -> pd.DataFrame:
    """The part of the curve around the stated value and the tipping points, without the crowds of points at those."""
    curve, row = answer.curves[answer.curves["argument"] == argument], answer.tipping.loc[argument]
    tips = np.interp(row[list(SIDES)].dropna().to_numpy(), curve["value"], curve["position"])
    low, high = min([-_LEAST_REACH, *tips - _PAST_A_TIPPING]), max([_LEAST_REACH, *tips + _PAST_A_TIPPING])
    cells = curve.groupby((curve["position"] / _NEAR).round())[["position", "value", "probability"]].mean()
    inside = np.flatnonzero(cells["position"].between(low, high))
    is_short = cells["position"].iloc[inside[[0, -1]]].abs().to_numpy() < 1 + np.abs(np.r_[tips, 0]).max() / 2
    return cells.iloc[max(inside[0] - is_short[0], 0) : inside[-1] + 1 + is_short[1]]


def _draw_argument(axes: Axes, answer: Robustness, argument: str) -> None:
    curve, row = _shown(answer, argument), answer.tipping.loc[argument]
    axes.plot(curve["value"], curve["probability"], color=BLUE, lw=1.8)
    axes.plot(row["stated"], answer.table.loc[STATED, "probability"], "o", color=INK, mec="white", ms=8, label="stated")
    for side in (side for side in SIDES if np.isfinite(row[side])):
        axes.plot(row[side], answer.prob, "D", color=RED, mec="white", ms=7, label="tipping point")
        place: Any = {"xytext": (0, -13), "textcoords": "offset points"}
        axes.annotate(format_number(float(f"{row[side]:.3g}")), (row[side], answer.prob), color=RED, size=8, **place)
    is_ratio = np.allclose(curve["value"], row["stated"] * np.exp(curve["position"]), rtol=_NEAR, atol=0)
    if is_ratio and row["stated"] > 0:
        log_scale(axes.xaxis)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if np.ptp(curve["position"]) < 3 * _LEAST_REACH else (1,)))
    _draw_level(
        axes,
        answer.prob,
        max(curve["probability"].min(), 1 - 8 * (1 - answer.prob)) if answer.holds else curve["probability"].min(),
    )
    axes.set(title=literal(answer.claim), xlabel=literal(argument))


def arguments_in_order(answer: Robustness) -> list[str]:
    """From the one with the nearest tipping point, to those that have none."""
    return list(dict.fromkeys([*(argument for argument, _ in answer.nearest), *answer.tipping.index]))


@styled
def plot_robustness(answer: Robustness, arguments: Names = None) -> Figure:
    """The claim's probability as each argument of a prior is changed, with the tipping points marked.

    Parameters
    ----------
    answer
        From ``model.robustness(claim)``.
    arguments
        Rows of its ``tipping`` table. By default up to 6: those with the nearest tipping points.
    """
    known = arguments_in_order(answer)
    given = [arguments] if isinstance(arguments, str) else arguments
    chosen = known[:_MOST_PANELS] if given is None else [match(name, known, "argument") for name in given]
    if not chosen:
        raise InputError("No argument of a prior was varied, so there is no curve to draw.")
    figure, grid = panels(len(chosen), height=2.5)
    for axes, argument in zip(grid, chosen, strict=True):
        _draw_argument(axes, answer, argument)
    is_cut = given is None and len(known) > len(chosen)
    return finish(figure, f"Showing {len(chosen)} of {len(known)} arguments: those that tip soonest." * is_cut)


def claim_along(washout: Washout) -> Figure:
    if "probability" not in washout.data:
        raise InputError("This washout has no claim. Give one, as in model.washout(claim='x > 0').")
    figure, [axes] = panels(height=2.8)
    chances, colours = washout.data["probability"], iter(SERIES[1:] * len(washout.data["prior"]))
    for name in chances["prior"].values:
        curves = chances.sel(prior=name).to_pandas()
        colour = {STATED: BLUE, REFERENCE: GREY}.get(name) or next(colours)
        axes.fill_between(curves.index, curves.min(axis=1), curves.max(axis=1), color=colour, alpha=0.1, lw=0)
        style = "--" if name == REFERENCE else "o-"
        axes.plot(curves.median(axis=1), style, color=colour, ms=3.5, label=f"prior: {literal(name, 20)}")
    _draw_level(axes, chances.attrs["prob"], float(chances.min()))
    log_scale(axes.xaxis)
    axes.set(title=literal(chances.attrs["claim"]), xlabel=washout.unit)
    axes.set_xticks(washout.sizes, [f"{n:,}" for n in washout.sizes])
    return finish(figure, f"Bands show only the order of the {washout.unit}." * (chances.sizes["ordering"] > 1))
