"""The prior fading as the data grows."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pmlik.errors import FitError, unknown
from pmlik.influence.forecast import RANGE
from pmlik.influence.verdict import LIMITS
from pmlik.influence.washout import Washout
from pmlik.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    finish,
    literal,
    log_scale,
    panels,
    short_number,
    styled,
)
from pmlik.plots.claims import claim_along
from pmlik.plots.selection import Names, affected, choose

_MEASURES = {
    "shift": ("|shift|, in posterior sds", BLUE, LIMITS.shift),
    "weight": ("weight: share of precision", ORANGE, LIMITS.weight),
}
_FLOOR = 1e-3  # smaller values are of no interest, and zero has no place on a log axis
_NEARLY_ZERO = 1e-12  # stands for zero, so that a curve leaves by the foot of the panel


def _draw_measure(axes: Axes, name: str, measured: xr.Dataset, ahead: xr.Dataset) -> None:
    words, colour, limit = _MEASURES[name]
    sizes = pd.DataFrame(np.abs(measured[name].values), measured["n"].values).clip(lower=_NEARLY_ZERO)
    axes.fill_between(sizes.index, sizes.min(axis=1), sizes.max(axis=1), color=colour, alpha=0.17, lw=0)
    axes.plot(sizes.median(axis=1), "o-", color=colour, ms=3.5, label=words)
    axes.plot(ahead["n"], np.abs(ahead[name]).clip(_NEARLY_ZERO), "--", color=colour, lw=1.2)
    axes.axhline(limit, color=colour, lw=0.9, ls=":")


def _draw_needed(axes: Axes, needed: pd.Series, size: int) -> None:
    """Where the prior stops mattering, along the foot of the panel. An open range runs off the edge."""
    foot = axes.get_xaxis_transform()
    if np.isinf(needed["n"]):
        axes.text(
            0.98,
            0.04,
            "does not fade" if np.isinf(needed["low"]) else "may not fade",
            ha="right",
            size=8,
            transform=axes.transAxes,
        )
        return
    ends = [needed["low"], min(needed["high"], axes.get_xlim()[1])] if needed["n"] > size else [np.nan] * 2
    axes.plot(ends, [0.04, 0.04], color=INK, lw=2, transform=foot)
    axes.plot(needed["n"], 0.04, "v", color=INK, mec="white", ms=8, transform=foot)


def _influence_key(axes: Axes, washout: Washout) -> None:
    if washout.data.sizes["ordering"] > 1:
        axes.fill_between([], [], color=PALE, lw=0, label=f"band: {washout.unit[:-1]} order only")
    axes.plot([], [], ":", color=GREY, label=f"limits ({LIMITS.shift:g}, {LIMITS.weight:g})")
    axes.plot([], [], "--", color=GREY, label="forecast")
    axes.plot([], [], "v-", color=INK, label=f"enough, with {RANGE:.0%} range")


def _influence(washout: Washout, labels: list[str]) -> Figure:
    figure, grid = panels(len(labels), height=2.6)
    forecast, size = washout.forecast(), washout.size
    for axes, label in zip(grid, labels, strict=True):
        measured, needed = washout.data.sel(parameter=label), forecast.loc[label]
        furthest = max([size, *(n for n in needed[["n", "high"]] if np.isfinite(n))])
        right = furthest * (100 if np.isinf(needed["n"]) else 5)
        values = np.abs([measured[name].values for name in _MEASURES])
        top = 2 * np.max(values, initial=1, where=np.isfinite(values))
        log_scale(axes.xaxis)
        log_scale(axes.yaxis)
        axes.set(xlim=(washout.sizes[0] / 1.3, right), ylim=(_FLOOR, top))
        if right < 100 * washout.sizes[0]:  # too narrow for powers of ten alone
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.axvspan(size, right, color=PALE, alpha=0.25, lw=0)
        axes.axvline(size, color=GREY, lw=0.8)
        for name in _MEASURES:
            _draw_measure(axes, name, measured, washout.ahead.sel(parameter=label))
        _draw_needed(axes, needed, size)
        axes.set(title=literal(label), xlabel=f"{washout.unit} (the data in hand ends at the line: {size:,})")
    _influence_key(grid[0], washout)
    return figure


def _estimates(washout: Washout, labels: list[str]) -> Figure:
    figure, grid = panels(len(labels), height=2.3)
    for axes, label in zip(grid, labels, strict=True):
        found, colour = washout.estimates.sel(parameter=label), COLOURS["posterior"]
        n = found["n"].values
        axes.fill_between(n, found["low"], found["high"], color=colour, alpha=0.15, lw=0, label="95% interval")
        axes.plot(n, found["mean"], color=colour, label="posterior mean")
        low, high = axes.get_ylim()
        for kind in ("MAP", "MLE"):
            axes.plot(n, found[kind.lower()], f"{MARKERS[kind]}-", color=COLOURS[kind], lw=1, ms=4, label=kind)
        # A handful of rows can put the MLE anywhere, which must not flatten the rest.
        reach = 2 * np.fmax(high - low, abs(found["mle"].values[-1] - found["mean"].values[-1]))
        if found["mean"].notnull().any():
            axes.set(ylim=np.clip(axes.get_ylim(), low - reach, high + reach))
        log_scale(axes.xaxis)
        axes.set(title=literal(label), xlabel=washout.unit)
        axes.set_xticks(n[:: -(-len(n) // 8)])
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x < 1e4 else short_number(float(f"{x:.2g}")))
    return figure


def _draw_densities(axes: Axes, curves: pd.DataFrame) -> None:
    if curves.index.hasnans:
        axes.text(0.5, 0.5, "undefined on some draws", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    for name, curve in curves.dropna(axis=1, how="all").items():
        colour = COLOURS[str(name)]
        axes.plot(curve, "--" if name == "prior" else "-", color=colour, lw=1.3, label=name)
        axes.fill_between(curve.index, curve, color=colour, alpha=0.12, lw=0)
    axes.set(yticks=[], ylim=(0, None), xlim=curves.index[[0, -1]])
    axes.spines["left"].set_visible(False)


def _densities(washout: Washout, labels: list[str]) -> Figure:
    found = {label: washout.densities(label) for label in labels}
    fitted = list(found[labels[0]])
    if not fitted:
        raise FitError("The posterior could not be found at any of the washout's sizes.")
    sizes = [fitted[at] for at in np.unique(np.linspace(0, len(fitted) - 1, 4).round().astype(int))]
    figure, grid = panels(len(sizes) * len(labels), height=1.05, columns=len(labels))
    for at, axes in enumerate(grid):
        n, label = sizes[at // len(labels)], labels[at % len(labels)]
        _draw_densities(axes, found[label][n])
        axes.set_title(literal(label) if at < len(labels) else "")
        axes.set_ylabel(f"{n:,}\n{washout.unit}", rotation=0, ha="right", va="center")
    return figure


_KINDS = {
    "influence": (_influence, 6, ""),
    "densities": (_densities, 3, "Each row has its own scale. The likelihood is a scaled profile."),
    "estimates": (_estimates, 6, ""),
}


@styled
def plot_washout(washout: Washout, var_names: Names = None, kind: str = "influence") -> Figure:
    """How the prior's hold on each parameter loosens as the data grows.

    Parameters
    ----------
    washout
        From ``model.washout()``.
    var_names
        Variables or labels. By default up to 6 (3 for densities): those that the prior affects most.
    kind
        ``"influence"``: shift and weight against n, with their limits and the forecast.
        ``"densities"``: prior, likelihood and posterior at up to four sizes.
        ``"estimates"``: the MLE, the MAP and the posterior interval against n.
        ``"claim"``: the probability of the washout's claim against n, under each prior.

    Examples
    --------
    >>> figure = pmlik.plots.plot_washout(model.washout([6, 8], shuffle=False, random_seed=0), "dose")
    """
    if kind == "claim":
        return claim_along(washout)
    if kind not in _KINDS:
        raise unknown("kind of washout plot", kind, [*_KINDS, "claim"])
    draw, most, remark = _KINDS[kind]
    labels, note = choose(var_names, affected(washout.influence), most, "those that the prior affects most")
    return finish(draw(washout, labels), remark, note)
