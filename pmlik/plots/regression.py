"""A regression's predictions over its data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmlik.design.columns import frames
from pmlik.design.design import Design
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.model import Model
from pmlik.parameters import match
from pmlik.plots.canvas import COLOURS, GREY, INK, SERIES, literal, name_ticks
from pmlik.plots.observed import Observed, built

_BINS = 10
_MOST_PREDICTED = 20_000
_SHARES_NOTE = "Dots are shares in the data."


def _predict(model: Model, fit: Estimate, rows: pd.DataFrame) -> np.ndarray:
    """Mean, low and high, each over (outcome, row)."""
    roles = built(model).design.predictive_roles
    options: Any = {role: rows[name].to_numpy() for role, name in roles.items() if isinstance(name, str)}
    return model.predict(fit, rows, **options).to_numpy().reshape(len(rows), -1, 3).T


def is_factor(design: Design, column: pd.Series) -> bool:
    levelled = [name for factor in design.factors(with_response=False) for name in factor.levelled]
    grouping = [name for group in design.groups for name in group.by]
    return frames.is_text(column) or column.dtype.kind == "b" or column.name in levelled + grouping


def _typical(design: Design, column: pd.Series) -> Any:
    return column.mode().iloc[0] if is_factor(design, column) else np.median(frames.numbers(column))


def _series(data: Observed, fit: Estimate, count: int) -> list[tuple[np.ndarray, str, str]]:
    """The response that each of ``count`` predicted means is the mean of, with its colour and name."""
    if count == 1:
        return [(data.y, COLOURS[fit.kind], f"mean at the {fit.kind}")]
    return [
        (data.y == at, SERIES[at % len(SERIES)], f"P({literal(outcome, 20)})")
        for at, outcome in enumerate(data.outcomes)
    ]


def _draw_averages(axes: Axes, x: np.ndarray, y: np.ndarray, weight: np.ndarray, **style: Any) -> None:
    """The mean response at each value of ``x``, or in each tenth of many values."""
    few = len(np.unique(x)) <= 2 * _BINS
    cuts = np.unique(x) if few else np.quantile(x, np.arange(1, _BINS) / _BINS)
    bins = np.unique(np.searchsorted(cuts, x), return_inverse=True)[1]
    means = [np.bincount(bins, weight * values) / np.bincount(bins, weight) for values in (x, y)]
    axes.plot(*means, "o", mec="white", ms=6, zorder=4, **style)


def _draw_data(axes: Axes, x: np.ndarray, data: Observed) -> str:
    """Outcomes are only readable as averages."""
    _draw_averages(axes, x, data.y, data.weight, color=INK, label="average of the data")
    if data.outcomes:
        return ""
    rows, note = data.sample()
    style: Any = {"color": GREY, "alpha": np.clip(8 / len(rows) ** 0.5, 0.2, 0.7), "label": "data"}
    axes.plot(x[rows], data.y[rows], "o", ms=3.5, mew=0, zorder=1, rasterized=True, **style)
    return note


def _along(axes: Axes, model: Model, fit: Estimate, data: Observed, frame: pd.DataFrame, x: str) -> str:
    design = built(model).design
    levels = frames.levels_of(frame[x]) if is_factor(design, frame[x]) else []
    places = pd.Index(levels).get_indexer(frame[x]) if levels else frames.numbers(frame[x])
    grid = np.arange(len(levels)) if levels else np.linspace(places.min(), places.max(), 100)
    rows = pd.DataFrame({name: _typical(design, frame[name]) for name in frame} | {x: levels or grid})
    means, lows, highs = _predict(model, fit, rows)
    series = _series(data, fit, len(means))
    for (y, colour, name), mean, low, high in zip(series, means, lows, highs, strict=True):
        if levels:
            axes.vlines(grid + 0.15, low, high, color=colour)
            axes.plot(grid + 0.15, mean, "s", color=colour, label=name)
        else:
            axes.fill_between(grid, low, high, color=colour, alpha=0.2, lw=0)
            axes.plot(grid, mean, color=colour, lw=2, label=name)
        if len(series) > 1:
            _draw_averages(axes, places, y, data.weight, color=colour)
    if levels:
        name_ticks(axes, levels)
    axes.set_xlabel(literal(x))
    return _draw_data(axes, places, data) if len(series) == 1 else _SHARES_NOTE


def _against(axes: Axes, model: Model, fit: Estimate, data: Observed, frame: pd.DataFrame) -> str:
    means = _predict(model, fit, frame)[0]
    ends = [means.min(), means.max()]
    axes.plot(ends, ends, color=COLOURS[fit.kind], label="perfect agreement", zorder=3)
    axes.set_xlabel(f"predicted mean at the {fit.kind}")
    if len(means) == 1:
        return _draw_data(axes, means[0], data)
    for (y, colour, name), mean in zip(_series(data, fit, len(means)), means, strict=True):
        _draw_averages(axes, mean, y, data.weight, color=colour, label=name)
    return _SHARES_NOTE


def draw_regression(axes: Axes, model: Model, fit: Estimate, data: Observed, x: str | None) -> list[str]:
    """Returns the notes that the picture needs."""
    source = built(model)
    columns = source.design.columns(with_response=False)
    if not columns:
        raise InputError("This regression has no predictors to draw along. Use plot_qq, or pmlik.iid.")
    chosen, thinned = data.sample(_MOST_PREDICTED)
    frame, data = source.data.frame[columns].iloc[chosen], data.rows(chosen)
    name = literal(data.names[0], 24)
    is_binary = len(data.outcomes) == 2 and source.design.family.support == "binary"
    axes.set_ylabel(f"share with {name} = {literal(data.outcomes[1], 14)}" if is_binary else name)
    sampled = f"Drawn from a random {len(chosen):,} rows." if thinned else ""
    if x is None and len(columns) > 1:
        note = _against(axes, model, fit, data, frame)
        return [sampled or note]
    note = _along(axes, model, fit, data, frame, match(x or columns[0], columns, "predictor"))
    return [
        "The interval is 95%, for the mean.",
        "Other predictors are held at typical values in the curve, but not in the data." * (len(columns) > 1),
        sampled or note,
    ]
