"""The functions of a built model's response that a quantity may call, such as ``mean(smoke='yes')``."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmlik.design.columns import frames
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.rows import concatenate, merge
from pmlik.errors import InputError, listing
from pmlik.language import Column, Functional, Statistic
from pmlik.parameters import match
from pmlik.sources.data import Data
from pmlik.sources.forecaster import mean_response, require_tails, with_any_groups
from pmlik.sources.statistics import Average, checked_probability, checked_threshold, outcome_levels

_STEP = 1e-4  # of a column's sd, or of a row's own value if that is less and the column is all positive
_JUMP = 1.5  # a slope that grows so much as its step is halved is that of a jump

type Settings = Mapping[str, Any]


def _settable(design: Design) -> list[str]:
    return [name for name in design.columns(with_response=False) if name not in design.only_grouping]


def _rows_with(data: Data, settings: Settings) -> tuple[pd.DataFrame, np.ndarray]:
    """The model's own rows with those columns set, and their weights."""
    design, rows, columns = data.design, data.rows.rows, _settable(data.design)
    for name in settings.keys() & set(design.only_grouping):
        raise InputError(f"a quantity is averaged over the population of groups. For one group of {name}, use predict.")
    settings = {match(name, columns, "column"): value for name, value in settings.items()}
    if not (kept := [name for name in columns if name not in settings]):
        return pd.DataFrame(index=[0]).assign(**settings), np.ones(1)
    if not rows.in_memory:
        raise InputError(f"an average over the rows needs them in memory. Set {listing(kept)} too.")
    return data.frame[kept].assign(**settings), rows.table["weight"]


def _encoded(design: Design, frame: pd.DataFrame, weights: np.ndarray) -> Table:
    table = design.encode_new(with_any_groups(design, frame)) | {"weight": weights}
    return {key: array for key, array in table.items() if not key.startswith("group:")}


def _average(data: Data, table: Table) -> Average:
    unnamed = {f"unnamed:{group.key}": np.ones(len(table["weight"]), dtype=bool) for group in data.design.groups}
    return Average(data.rows, table | unnamed)


def over_rows(data: Data) -> Average:
    """With each of the model's own rows in its place."""
    frame = data.frame[_settable(data.design)]
    return _average(data, _encoded(data.design, frame, data.rows.rows.table["weight"]))


def _merged(data: Data, table: Table) -> Average:
    return _average(data, merge(table) if len(table["weight"]) > 1 else table)


def _with_settings(data: Data, settings: Settings) -> Average:
    return _merged(data, _encoded(data.design, *_rows_with(data, settings))).normalised()


def _outcome(design: Design, arguments: Sequence[Any], usage: str) -> int | None:
    """Which of several means is meant."""
    family, levels = design.family, [str(level) for level in outcome_levels(design)]
    mean_response(family, len(design.levels))  # refuses a family that has none
    if len(arguments) > bool(levels):
        raise InputError(f"set columns by name, as in {usage.format('')}. Only an outcome's level needs none.")
    if not arguments and (family.multivariate or family.support == "category"):
        raise InputError(f"say which outcome, as in {usage.format(f'{levels[0]!r}, ')}. They are {listing(levels)}.")
    return levels.index(match(str(arguments[0]), levels, "level")) if arguments else None


def _only(arguments: Sequence[Any], usage: str) -> Any:
    if len(arguments) != 1:
        raise InputError(f"it takes one value and then columns by name, as in {usage}.")
    return arguments[0]


def mean(data: Data, arguments: Sequence[Any], settings: Settings) -> Statistic:
    outcome = _outcome(data.design, arguments, "mean({}x=2)")
    return Statistic(partial(_with_settings(data, settings).mean, outcome))


def survival(data: Data, arguments: Sequence[Any], settings: Settings) -> Statistic:
    threshold = checked_threshold(data.design, _only(arguments, "survival(100, x=2)"))
    require_tails(data.rows)
    return Statistic(partial(_with_settings(data, settings).survival, threshold))


def quantile(data: Data, arguments: Sequence[Any], settings: Settings) -> Statistic:
    p = checked_probability(data.design, _only(arguments, "quantile(0.99, x=2)"))
    require_tails(data.rows)
    average = _with_settings(data, settings)
    smooth = partial(average.smooth_quantile, p) if data.design.family.values.discrete else None
    return Statistic(partial(average.quantile, p), smooth, average.onto_steps)


def _steps(data: Data, column: str, at: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The step for each row, and the range that steps keep within, as a spline has no values beyond its data."""
    if not data.rows.rows.in_memory:
        raise InputError("a slope needs the rows in memory.")
    seen = frames.numbers(data.frame[column])
    steps = np.full(len(at), seen.std() or 1)
    steps = np.minimum(steps, at) if (seen > 0).all() and (at > 0).all() else steps
    is_inside = seen.min() <= at.min() and at.max() <= seen.max() and np.ptp(seen)
    return _STEP * steps, *((seen.min(), seen.max()) if is_inside else (-np.inf, np.inf))


def _difference(data: Data, column: str, settings: Settings) -> Table:
    """Rows a step above and below the model's own, weighted so that their total is the average slope."""
    frame, weights = _rows_with(data, settings)
    at = frames.numbers(frame[column])
    steps, least, most = _steps(data, column, at)
    tables, steepest = list[Table](), []
    for step in (2 * steps, steps):
        ends = [(at + side * step).clip(least, most) for side in (1, -1)]
        shares = weights / weights.sum() / (ends[0] - ends[1])
        tables = [
            _encoded(data.design, frame.assign(**{column: x}), w) for x, w in zip(ends, (shares, -shares), strict=True)
        ]
        steepest.append(
            np.concatenate([np.ravel((tables[0][k] - tables[1][k]) * shares) for k in tables[0] if k != "weight"])
        )
    if np.abs(steepest[1]).max() > _JUMP * np.abs(steepest[0]).max():
        raise InputError(f"the mean jumps as {column} changes, so it has no slope. Take a difference of two means.")
    return concatenate(tables)


def slope(data: Data, arguments: Sequence[Any], settings: Settings) -> Statistic:
    design, columns = data.design, _settable(data.design)
    if not arguments:
        raise InputError(f"name the column to take it in. They are: {listing(columns) or 'none'}.")
    # A bare name is the column. Among quoted ones, it is the first that can be.
    given, *rest = sorted(arguments, key=lambda each: (not isinstance(each, Column), each not in columns))
    column = match(given, columns, "column")
    outcome = _outcome(design, rest, f"slope({column}, {{}}x=2)")
    is_levelled = any(column in factor.levelled for factor in design.factors(with_response=False))
    if is_levelled or data.frame[column].dtype.kind not in "iuf" or column == design.roles.get("trials"):
        raise InputError(f"{column} takes separate values, so it has no slope. Take a difference of two means.")
    return Statistic(partial(_merged(data, _difference(data, column, settings)).mean, outcome))


def functionals_of(data: Data) -> dict[str, Functional]:
    return {each.__name__: partial(each, data) for each in (mean, quantile, survival, slope)}
