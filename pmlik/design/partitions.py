"""Rows that live in a Dask DataFrame: each pass encodes every partition and runs the same kernels on it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pmlik import limits
from pmlik.design.columns import frames, outcomes
from pmlik.design.columns.frames import is_dask
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.encoder import depends_on_other_rows
from pmlik.design.matrices.rowwise import reading_other_rows
from pmlik.design.rows import Block, Pattern, Rows, concatenate, merge
from pmlik.errors import InputError

_EXAMPLE_ROWS, _RESPONSE_ROWS = 100_000, 2_000_000


def _complete(design: Design, part: pd.DataFrame) -> pd.DataFrame:
    return part[design.complete_rows(part)[0]]


def _level_rows(design: Design, names: list[str], part: pd.DataFrame) -> pd.DataFrame:
    part = _complete(design, part)
    return pd.concat([part.head(20), *(part.drop_duplicates(name).head(limits.LEVELS + 1) for name in names)])


def learn(design: Design, data: Any) -> Design:
    """Learn from a frame that holds every level, with transform state from all of the rows."""
    if design.groups:
        raise InputError("Group terms need the data in memory. Call .compute() on the Dask DataFrame.")
    for culprit in filter(None, (reading_other_rows(encoder.text) for encoder in design.encoders)):
        raise depends_on_other_rows(culprit, "in each partition of Dask data")
    complete = data.map_partitions(lambda part: _complete(design, part), meta=data._meta)
    levelled: set[Any] = {name for factor in design.factors() for name in factor.levelled}
    if design.family.values.labelled or outcomes.could_be_meant_as_bernoulli(design.family):
        levelled |= set(design.response_factor.columns)
    levelled |= {design.roles.get("event")}  # for its coding
    names = [name for name in data.columns if name in levelled or data.dtypes[name].kind not in "fiub"]
    sample = data.map_partitions(lambda part: _level_rows(design, names, part), meta=data._meta).compute()
    if sample.empty:
        raise InputError("The data has no usable rows.")
    # A centring or a spline's knots depend on a whole column, so each such column is fetched, alone.
    return design.with_state(lambda columns: complete[columns].compute(), sample).read(sample)[0]


def _on_blocks(function: Callable[[Block], Any], tiled: bool, design: Design, part: pd.DataFrame) -> list[Any]:
    table = design.read(part)[1]
    rows = Rows(table).merged if table else None
    with np.errstate(all="ignore"):
        return [function(block) for block in (rows.tiles if tiled else rows.blocks)] if rows else []


def _total(*arguments: Any) -> Any:
    return sum(_on_blocks(*arguments))


@dataclass(frozen=True)
class _Survey:
    given: int
    kept: int
    n: int
    dropped: Counter[str]
    patterns: set[Pattern]
    example: Table
    responses: Table


def _survey(design: Design, share: float, part: pd.DataFrame) -> _Survey:
    _, table, kept, dropped = design.read(part)
    if not table:
        return _Survey(len(part), 0, 0, dropped, set(), {}, {})
    rows = Rows(table)
    responses = Rows(merge({name: table[name] for name in ("y", "trials", "weight") if name in table}))
    samples = (
        each.thinned(int(share * size) + 1) for each, size in ((rows, _EXAMPLE_ROWS), (responses, _RESPONSE_ROWS))
    )
    return _Survey(len(part), int(kept.sum()), rows.n, dropped, rows.patterns, *samples)


def _with_all_limits(tables: list[Table]) -> Table:
    """A partition with no censored rows has no limits; they are open."""
    ends = {"lower": -np.inf, "low": -np.inf, "upper": np.inf, "high": np.inf}
    used = {name: end for name, end in ends.items() if any(name in table for table in tables)}
    return concatenate([{n: np.full(len(t["weight"]), end) for n, end in used.items()} | t for t in tables])


class PartitionedRows(Rows):
    in_memory = False

    def __init__(self, design: Design, data: Any) -> None:
        self._design, self._parts = design, data.to_delayed()
        surveys = self._each(_survey, design, 1 / len(self._parts))
        self.given, self.dropped = (sum(s.given for s in surveys), sum((s.dropped for s in surveys), Counter[str]()))
        self._surveys = [survey for survey in surveys if survey.kept]
        self.n = sum(survey.n for survey in surveys)

    def _each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        import dask

        # Wrapped, so that Dask neither searches the arguments for tasks nor tries to hash them.
        task = dask.delayed(_Task(function, arguments), pure=False)
        return list(dask.compute(*(task(part) for part in self._parts)))

    @property
    def table(self) -> Table:
        raise InputError("This needs the data in memory. Call .compute() on the Dask DataFrame, or on a sample of it.")

    def __len__(self) -> int:
        return sum(survey.kept for survey in self._surveys)

    @property
    def merged(self) -> Rows:
        return self

    @property
    def patterns(self) -> set[Pattern]:
        return set[Pattern]().union(*(survey.patterns for survey in self._surveys))

    def map[R](self, function: Callable[[Block], R], tiled: bool = False) -> list[R]:
        return [result for results in self._each(_on_blocks, function, tiled, self._design) for result in results]

    def total(self, function: Callable[[Block], np.ndarray], tiled: bool = False) -> np.ndarray:
        return reduce(np.add, self._each(_total, function, tiled, self._design))

    def responses(self) -> Table:
        return concatenate([survey.responses for survey in self._surveys])

    def example(self) -> Table:
        return _with_all_limits([survey.example for survey in self._surveys])

    def thinned(self, size: int) -> Table:
        return Rows(self.example()).thinned(size)


class _Task:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, part: pd.DataFrame) -> Any:
        return self._function(*self._arguments, part)


def as_frame(data: Any) -> Any:
    """A Dask array, Series or DataFrame as the last. A Series has ``columns`` too, so that cannot tell them apart."""
    import dask.dataframe as dd

    if isinstance(data, dd.DataFrame):
        return data
    if isinstance(data, dd.Series):
        return data.to_frame("y" if data.name is None else data.name)
    if getattr(data, "ndim", None) not in (1, 2):
        raise InputError("Dask data must be a DataFrame, a Series, or an array of one or two dimensions.")
    is_one_column = data.shape[1:] in ((), (1,))
    return dd.from_dask_array(data, columns=["y"] if is_one_column else [f"y{at}" for at in range(data.shape[1])])


def _beside(part: pd.DataFrame, option: pd.DataFrame, name: str, by_position: bool) -> pd.DataFrame:
    values = option.iloc[:, 0]
    return frames.assemble(dict(part.items()) | {name: values.to_numpy() if by_position else values})


def with_columns(frame: Any, options: Mapping[str, Any]) -> Any:
    """The frame beside options that came as Dask Series or arrays, matched in each partition as in memory."""
    for name, values in options.items():
        if not is_dask(values) or values.ndim != 1 or values.npartitions != frame.npartitions:
            raise InputError(f"With Dask data, {name} takes a Dask Series or array that has the same partitions.")
        has_no_index = not hasattr(values, "index")
        frame = frame.map_partitions(_beside, as_frame(values), name, has_no_index, align_dataframes=False)
    return frame


def mapped(frame: Any, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Any:
    """A row-wise function of a frame, whether that is in memory or not."""
    return frame.map_partitions(function, meta=function(frame._meta)) if is_dask(frame) else function(frame)
