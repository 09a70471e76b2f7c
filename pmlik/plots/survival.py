"""Survival curves: the fit beside the data's own, for a sample or for a few groups of a regression's rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmlik.design.columns import frames
from pmlik.design.rows import take
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import format_number
from pmlik.model import Model
from pmlik.parameters import match
from pmlik.plots.canvas import COLOURS, GREY, INK, SERIES, literal, name_ticks
from pmlik.plots.observed import Observed, built
from pmlik.plots.regression import is_factor
from pmlik.sources.functionals import over_rows
from pmlik.sources.statistics import Average

_GRID, _MOST_AVERAGED = 120, 2000  # times, and rows of a group
_THIRDS = ("lowest", "middle", "highest")


def _thirds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cuts = np.quantile(values, [1 / 3, 2 / 3])
    return np.searchsorted(cuts, values), cuts


def _by_column(model: Model, column: pd.Series) -> dict[str, np.ndarray]:
    name, levels = literal(column.name, 14), frames.levels_of(column)
    if is_factor(built(model).design, column) or len(levels) <= len(_THIRDS):
        commonest = set(column.value_counts().index[: len(SERIES)])
        return {f"by {name}: {literal(k, 14)}": (column == k).to_numpy() for k in levels if k in commonest}
    thirds, (first, second) = _thirds(frames.numbers(column))
    ranges = (f"up to {format_number(first)}", f"up to {format_number(second)}", f"over {format_number(second)}")
    return {f"by {name}: {words}": thirds == at for at, words in enumerate(ranges)}


def _groups(model: Model, fit: Estimate, data: Observed, x: str | None) -> dict[str, np.ndarray]:
    """The levels or thirds of a column. With several and none named, thirds of the fitted chance of lasting."""
    source = built(model)
    columns = [name for name in source.design.columns(with_response=False) if name not in source.design.only_grouping]
    if x is not None or len(columns) == 1:
        return _by_column(model, source.data.frame[match(x or columns[0], columns, "predictor")])
    if not columns:
        return {"all rows": np.ones(len(data.y), dtype=bool)}
    values = fit.posterior.space.reported(fit.mode.point[None])
    thirds = _thirds(over_rows(source.data).each_survival(float(np.median(data.y)), values)[0])[0]
    return {f"{words} third of predictions": thirds == at for at, words in enumerate(_THIRDS)}


def _fitted(whole: Average, fit: Estimate, data: Observed, rows: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The share above each value, of the same population as the data's curve is of."""
    chosen = rows[:: -(-len(rows) // _MOST_AVERAGED)]
    low, high = data.rows(chosen).sampled
    if data.needs_truncation:
        sampled = data.rows(rows).sampled
        low, high = np.full(len(chosen), sampled.start.min()), np.full(len(chosen), sampled.stop.max())
    places = np.vstack([low, grid[:, None].clip(low, high), high])
    values = fit.posterior.space.reported(np.tile(fit.mode.point, (len(places), 1)))
    above = Average(whole.data, take(whole.table, chosen)).each_survival(places, values)
    return np.average((above[1:-1] - above[-1]) / (above[0] - above[-1]), axis=1, weights=data.weight[chosen])


def draw_empirical(axes: Axes, data: Observed, start: float, **style: Any) -> None:
    times, shares = data.survival()
    if data.estimator == "Turnbull":  # it is known only at the ends of intervals
        axes.plot(times, shares, ".", ms=4, **style)
    else:
        axes.step(np.r_[min(start, times[0]), times], np.r_[1, shares], where="post", **style)


def label_shares(axes: Axes, data: Observed) -> None:
    axes.set(xlabel=literal(data.names[0]), ylabel="share above")
    if data.outcomes:
        name_ticks(axes, data.outcomes)


def draw_survival(axes: Axes, model: Model, fit: Estimate, data: Observed) -> str:
    """For a model with no predictors. Returns a note."""
    grid = np.linspace(data.y.min(), data.y.max(), _GRID)
    shown = data.for_curves()
    draw_empirical(axes, shown, grid[0], color=INK, lw=1, label=shown.estimator)
    fitted = _fitted(over_rows(built(model).data), fit, data, np.arange(len(data.y)), grid)
    axes.plot(grid, fitted, color=COLOURS[fit.kind], lw=2, label=f"fitted at the {fit.kind}")
    label_shares(axes, data)
    axes.set_ylim(0, 1.03)
    return data.censoring_note


def draw_survival_curves(axes: Axes, model: Model, fit: Estimate, data: Observed, x: str | None) -> list[str]:
    """Returns the notes that the picture needs."""
    whole, support = over_rows(built(model).data), built(model).design.family.values
    grid = np.linspace(0 if support.low == 0 else data.y.min(), data.y.max(), _GRID)
    groups = {name: np.flatnonzero(rows) for name, rows in _groups(model, fit, data, x).items() if rows.any()}
    shown = data.for_curves()
    for colour, (name, rows) in zip(SERIES, groups.items(), strict=False):
        axes.plot(grid, _fitted(whole, fit, data, rows, grid), color=colour, lw=2, label=name)
        draw_empirical(axes, shown.rows(rows), grid[0], color=colour, lw=0.9, alpha=0.8)
    axes.plot([], [], "." if shown.estimator == "Turnbull" else "-", color=GREY, lw=0.9, label=shown.estimator)
    label_shares(axes, data)
    axes.set_ylim(0, 1.03)
    return [f"Thick curves are the fit at the {fit.kind}, averaged over each group's rows. {data.censoring_note}"]
