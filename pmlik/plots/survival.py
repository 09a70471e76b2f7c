"""A censored regression as survival curves: the fit beside Kaplan-Meier's, in a few groups of rows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmlik.design.columns import frames
from pmlik.design.rows import take
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import format_number
from pmlik.model import Model
from pmlik.parameters import match
from pmlik.plots.canvas import GREY, SERIES, literal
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


def _fitted(whole: Average, fit: Estimate, rows: np.ndarray, grid: np.ndarray) -> np.ndarray:
    chosen = rows[:: -(-len(rows) // _MOST_AVERAGED)]
    values = fit.posterior.space.reported(np.tile(fit.mode.point, (len(grid), 1)))
    return Average(whole.data, take(whole.table, chosen)).normalised().tail(values)(grid, True)


def draw_survival_curves(axes: Axes, model: Model, fit: Estimate, data: Observed, x: str | None) -> list[str]:
    """Returns the notes that the picture needs."""
    whole, support = over_rows(built(model).data), built(model).design.family.values
    grid = np.linspace(0 if support.low == 0 else data.y.min(), data.y.max(), _GRID)
    groups = {name: np.flatnonzero(rows) for name, rows in _groups(model, fit, data, x).items() if rows.any()}
    is_truncated = bool({"low", "high"} & built(model).design.roles.keys())
    has_steps = data.is_right_censored and not is_truncated
    for colour, (name, rows) in zip(SERIES, groups.items(), strict=False):
        axes.plot(grid, _fitted(whole, fit, rows, grid), color=colour, lw=2, label=name)
        if has_steps:
            times, shares = data.rows(rows).survival()
            axes.step(np.r_[grid[0], times], np.r_[1, shares], where="post", color=colour, lw=0.9, alpha=0.8)
    if has_steps:
        axes.step([], [], color=GREY, lw=0.9, label="Kaplan-Meier")
    axes.set(xlabel=literal(data.names[0]), ylabel="share above", ylim=(0, 1.03))
    return [
        f"Smooth curves are the fit at the {fit.kind}, averaged over each group's rows. {data.censoring_note}",
        "Kaplan-Meier's curve needs all censoring to be on the right, and no truncation." * (not has_steps),
    ]
