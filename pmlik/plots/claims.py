"""A claim's probability against each argument of the priors, and against the amount of data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import special

from pmlik.claims.robustness import REFERENCE, SIDES, STATED, Robustness
from pmlik.errors import InputError
from pmlik.inference.summary import format_number
from pmlik.influence.washout import Washout
from pmlik.parameters import match
from pmlik.plots.canvas import BLUE, GREEN, GREY, INK, RED, SERIES, finish, literal, log_scale, panels, styled
from pmlik.plots.selection import Names

_MOST_PANELS = 6
_LEAST_REACH, _PAST_A_TIPPING = 2.5, 0.9  # in a dial's positions
_POINTS, _RARE, _MANY_DECADES = 200, 1e-5, 2000
_DEEPEST = 6  # times the distance from 1 at which a claim holds
_LEAST_DROP = 0.02


def _draw_level(axes: Axes, prob: float, lowest: float) -> None:
    """The axis runs from a little under all that is drawn, so that changes near 1 can be seen."""
    drop = max(1 - min(lowest, prob), _LEAST_DROP)
    axes.axhspan(prob, 1, color=GREEN, alpha=0.08, lw=0)
    axes.axhline(prob, color=GREEN, lw=0.9, ls=":", label=f"holds from {prob:g}")
    axes.set(ylim=(max(1 - 1.1 * drop, -0.02), 1 + 0.03 * drop), ylabel="probability of the claim")


def _shown(answer: Robustness, argument: str) -> pd.DataFrame:
    """The curve around the stated value and the tipping points, filled in on the probit scale."""
    from scipy.interpolate import PchipInterpolator

    curve, row = answer.curves[answer.curves["argument"] == argument], answer.tipping.loc[argument]
    if len(curve) < 2:
        return curve
    tips = np.interp(row[list(SIDES)].dropna().to_numpy(), curve["value"], curve["position"])
    low, high = min([-_LEAST_REACH, *tips - _PAST_A_TIPPING]), max([_LEAST_REACH, *tips + _PAST_A_TIPPING])
    is_ratio = row["stated"] > 0 and np.allclose(curve["value"], row["stated"] * np.exp(curve["position"]), atol=0)
    along = curve["position"] if is_ratio else curve["value"]
    first, last = np.interp([low, high], curve["position"], along)
    places = np.linspace(first, last, _POINTS)
    is_new = np.diff(along, prepend=-np.inf) > 0
    probits = PchipInterpolator(along[is_new], special.ndtri(curve["probability"].clip(_RARE, 1 - _RARE))[is_new])
    values = row["stated"] * np.exp(places) if is_ratio else places
    return pd.DataFrame({"value": values, "probability": special.ndtr(probits(places)), "is_ratio": is_ratio})


def _draw_argument(axes: Axes, answer: Robustness, argument: str) -> None:
    curve, row = _shown(answer, argument), answer.tipping.loc[argument]
    axes.plot(curve["value"], curve["probability"], color=BLUE, lw=1.8)
    axes.plot(row["stated"], answer.table.loc[STATED, "probability"], "o", color=INK, mec="white", ms=8, label="stated")
    for side in (side for side in SIDES if np.isfinite(row[side])):
        axes.plot(row[side], answer.prob, "D", color=RED, mec="white", ms=7, label="tipping point")
        place: Any = {"xytext": (7, -11), "textcoords": "offset points"}
        if (side == "above") == answer.holds:  # the curve falls to the right, so the left is clear
            place |= {"xytext": (-7, -11), "ha": "right"}
        axes.annotate(format_number(float(f"{row[side]:.3g}")), (row[side], answer.prob), color=RED, size=8, **place)
    if np.any(curve.get("is_ratio")):
        log_scale(axes.xaxis)
        is_narrow = curve["value"].max() < _MANY_DECADES * curve["value"].min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_narrow else (1,)))
    margin = 1 - answer.prob
    lowest = max(curve["probability"].min(), 1 - _DEEPEST * margin) if answer.holds else curve["probability"].min()
    _draw_level(axes, answer.prob, min(lowest, answer.prob - margin / 2))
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

    Examples
    --------
    >>> figure = pmlik.plots.plot_robustness(model.robustness("dose > 0", vary="dose.sigma", random_seed=0))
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
