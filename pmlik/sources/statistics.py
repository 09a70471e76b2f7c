"""Statistics of the response's distribution, for each draw and row or for each draw over all of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.rows import take
from pmlik.errors import InputError
from pmlik.families import tails
from pmlik.parallel import THREAD_CHUNK, chunks, parallel_map
from pmlik.parameters import Values, batch_size, match
from pmlik.sources.forecaster import Forecaster

_TILE_ROWS = 4096
_PILOT, _WORTH_A_PILOT = 16, 200  # draws whose quantiles show where the others' lie
_PILOT_MARGIN = 1.5  # times their range, on each side


def outcome_levels(design: Design) -> list[Any]:
    return list(design.levels or ((0, 1) if design.family.support == "binary" else ()))


def _numeric_levels(design: Design) -> np.ndarray | None:
    """A labelled response's outcomes, where they are numbers in rising order."""
    try:
        numbers = np.array(outcome_levels(design), dtype=float)
    except TypeError, ValueError:
        return None
    return numbers if (np.diff(numbers) > 0).all() else None


def checked_probability(design: Design, p: Any) -> float:
    tails.require_order(design.family)
    if isinstance(p, bool) or not isinstance(p, int | float | np.number) or not 0 < p < 1:
        raise InputError(f"a quantile needs a probability between 0 and 1, such as 0.99, not {p!r}.")
    return float(p)


def checked_threshold(design: Design, t: Any) -> float:
    """As the family has it, which for a labelled response is the position of an outcome."""
    tails.require_order(design.family)
    is_number = isinstance(t, int | float | np.number) and not isinstance(t, bool) and not np.isnan(t)
    if not design.family.values.labelled:
        if not is_number:
            raise InputError(f"survival needs a value of the response, which is a number, not {t!r}.")
        return float(t)
    if is_number and (numbers := _numeric_levels(design)) is not None:
        return float(np.searchsorted(numbers, t, side="right") - 1)
    levels = [str(level) for level in outcome_levels(design)]
    return levels.index(match(str(t), levels, "level"))


def as_response(design: Design, quantiles: Any) -> Any:
    """Outcomes that are numbers stand for their positions."""
    numbers = _numeric_levels(design) if design.family.values.labelled else None
    return quantiles if numbers is None else np.interp(quantiles, np.arange(len(numbers)), numbers)


def typical_range(data: RowData, p: float) -> tuple[float, float]:
    """Two values of the response, inside its support, that a quantile is likely to be near."""
    sample, support = data.sample, data.design.family.values
    centre = sample.quantile(p)
    if support.discrete or np.isinf(support.low):
        return centre - sample.sd / 2, centre + sample.sd / 2
    if centre in (support.low, support.high):
        centre = min(sample.sd, support.high / 2)
    return centre / 2, min(2 * centre, (centre + support.high) / 2)


def quantiles(data: RowData, tail: tails.Tail, p: float, shape: tuple[int, ...], around: Any = None) -> np.ndarray:
    support, around = data.design.family.values, around or typical_range(data, p)
    if support.discrete:
        return tails.whole_quantile(tail, p, around, shape)
    find = tails.quantile_with_atoms if support.atoms else tails.continuous_quantile
    return find(tail, p, support, around, shape)


@dataclass(frozen=True, eq=False)
class Average:
    """The weighted sum over a table's rows, for a new group in each. Its methods take a batch of parameters."""

    data: RowData
    table: Table

    @cached_property
    def _tiles(self) -> list[Table]:
        return [take(self.table, rows) for rows in chunks(len(self.table["weight"]), 1, _TILE_ROWS)]

    def _natural(self, values: Values) -> Values:
        design = self.data.design
        return design.family.unreport({v.name: values[v.name] for v in design.family.reported(design.layout.variables)})

    def _total(self, values: Values, statistic: Callable[[Forecaster, slice], np.ndarray]) -> np.ndarray:
        """A few draws and rows at a time, so that the work stays in the cache."""
        natural, parts = self._natural(values), chunks(batch_size(values), len(self._tiles[0]["weight"]), THREAD_CHUNK)

        def of_tile(task: tuple[slice, Table]) -> np.ndarray:
            draws, table = task
            own = {name: value[draws] for name, value in natural.items()}
            return statistic(Forecaster(self.data, table, self.data.slots, own, None), draws) @ table["weight"]

        found = parallel_map(of_tile, [(draws, table) for table in self._tiles for draws in parts])
        return np.concatenate(found).reshape(len(self._tiles), -1).sum(axis=0)

    def mean(self, outcome: int | None, values: Values) -> np.ndarray:
        """``outcome`` picks one of several means."""

        def of_rows(part: Forecaster, _: slice) -> np.ndarray:
            means = part.means(over="unnamed")
            if means.ndim > 2:
                return means[..., outcome]
            return 1 - means if outcome == 0 else means  # a binary response's mean is the chance of its second level

        return self._total(values, of_rows)

    def tail(self, values: Values) -> tails.Tail:
        def chances(y: np.ndarray, upper: bool) -> np.ndarray:
            found, wanted = np.full(len(y), np.nan), np.flatnonzero(~np.isnan(y))
            if len(wanted):
                own, at = {name: value[wanted] for name, value in values.items()}, y[wanted, None]
                found[wanted] = self._total(own, lambda part, draws: part.tails("unnamed")(at[draws], upper))
            return found

        return chances

    def survival(self, threshold: float, values: Values) -> np.ndarray:
        return self.tail(values)(np.full(batch_size(values), threshold), True)

    def each_survival(self, threshold: float | np.ndarray, values: Values) -> np.ndarray:
        """Over (draw, row), with no average."""
        part = Forecaster(self.data, self.table, self.data.slots, self._natural(values), None)
        return part.tails("unnamed")(np.asarray(threshold), True)

    def _positions(self, p: float, values: Values) -> np.ndarray:
        count, around = batch_size(values), None
        if count > _WORTH_A_PILOT:
            chosen = np.linspace(0, count - 1, _PILOT).astype(int)
            pilot = self._positions(p, {name: value[chosen] for name, value in values.items()})
            support, reach = self.data.design.family.values, _PILOT_MARGIN * np.ptp(pilot)
            low, high = pilot.min() - reach, pilot.max() + reach
            around = (low, high) if support.low < low < high < support.high else None
        return quantiles(self.data, self.tail(values), p, (count,), around)

    def quantile(self, p: float, values: Values) -> np.ndarray:
        return as_response(self.data.design, self._positions(p, values))

    def smooth_quantile(self, p: float, values: Values) -> np.ndarray:
        return tails.between_steps(self.tail(values), p, self._positions(p, values))

    def onto_steps(self, smooth: Any) -> Any:
        return as_response(self.data.design, np.maximum(np.ceil(smooth), self.data.design.family.values.low))

    def normalised(self) -> Average:
        return replace(self, table=self.table | {"weight": self.table["weight"] / self.table["weight"].sum()})
