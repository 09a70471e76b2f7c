"""Rows held in cache-sized blocks, merged where they repeat, with the summaries that fits start from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from pmlik.design.columns.response import Table
from pmlik.design.matrices.moments import Moments
from pmlik.families.censoring import LIMITS
from pmlik.parallel import parallel_map
from pmlik.pickling import CachesStayBehind

BLOCK_ROWS = 32_768
TILE_ROWS = 4096  # for a batch of points, whose rows must stay in the cache while each point visits them
# Merging is given up past these shares of distinct values: in a probe of the first columns, and then in all rows.
_PROBE_ROWS, _PROBE_COLUMNS = 1000, 3
_MOST_DISTINCT_IN_PROBE, _MOST_DISTINCT = 0.97, 0.7
type Pattern = tuple[str, ...]  # the limits that are finite
type OfTable = Callable[[Table], np.ndarray]
_WEIGHTS: OfTable = itemgetter("weight")


def take(table: Table, index: slice | np.ndarray) -> Table:
    """Some of the rows, by position. Unlike indexing, np.take keeps each column contiguous."""
    return {
        name: array[..., index] if isinstance(index, slice) else array.take(index, axis=-1)
        for name, array in table.items()
    }


def concatenate(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables], axis=-1) for name in tables[0]}


def distinct(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The first of each distinct row and each row's number among them, if that saves enough to matter."""
    columns = [column for array in arrays for column in np.atleast_2d(array)]
    count = len(columns[0])
    probe = slice(None, None, max(count // _PROBE_ROWS, 1))
    probed = (column[probe] for column in columns[:_PROBE_COLUMNS])
    if any(len(pd.unique(each)) > _MOST_DISTINCT_IN_PROBE * len(each) for each in probed):
        return None
    codes = np.zeros(count, dtype=np.int64)
    for column in columns:
        own, values = pd.factorize(column)
        codes, kinds = pd.factorize(codes * len(values) + own)
        if len(kinds) > _MOST_DISTINCT * count:
            return None
    first = np.empty(len(kinds), dtype=np.int64)
    first[codes[::-1]] = np.arange(count)[::-1]
    return first, codes


def evenly_by_weight(weights: np.ndarray, most: int) -> np.ndarray:
    """A position for each observation, or for ``most`` of them at even steps."""
    total = weights.sum()
    count = min(round(total), most)
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) * total / count)


def merge(table: Table) -> Table:
    found = distinct([array for name, array in table.items() if name != "weight"])
    return table if found is None else take(table, found[0]) | {"weight": np.bincount(found[1], table["weight"])}


@dataclass(eq=False)
class Block:
    """Rows that share one formula. ``cache`` holds what kernels have worked out from the data alone."""

    pattern: Pattern
    table: Table
    rows: Any
    cache: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table["weight"])


def split(table: Table, size: int = BLOCK_ROWS) -> list[Block]:
    count = len(table["weight"])
    limits = [name for name in LIMITS if name in table]
    if not limits:
        step = math.ceil(count / math.ceil(count / size)) if count else 1  # so that the blocks are of even size
        slices = [slice(start, start + step) for start in range(0, count, step)]
        return [Block((), take(table, rows), rows) for rows in slices]
    kinds = sum(np.isfinite(table[name]) << bit for bit, name in enumerate(limits))
    blocks = []
    for kind in np.unique(kinds):
        pattern = tuple(name for bit, name in enumerate(limits) if kind >> bit & 1)
        members = np.flatnonzero(kinds == kind)
        blocks += [Block(pattern, take(table, r), r) for r in np.array_split(members, math.ceil(len(members) / size))]
    return blocks


def _block_moments(columns: OfTable, weights: OfTable, block: Block) -> Moments:
    return Moments.of(columns(block.table), weights(block.table))


def _block_extremes(block: Block) -> tuple[float, float]:
    if not {"lower", "upper"} & set(block.pattern):
        return block.table["y"].min(), block.table["y"].max()
    return np.min(block.table.get("upper", np.inf)), np.max(block.table.get("lower", -np.inf))


class Rows(CachesStayBehind):
    """The rows of a model, in memory."""

    in_memory = True

    def __init__(self, table: Table) -> None:
        self._table = table

    @property
    def table(self) -> Table:
        return self._table

    def __len__(self) -> int:
        return len(self.table["weight"])

    @cached_property
    def n(self) -> int:
        return round(self.table["weight"].sum())

    @property
    def merged(self) -> Rows:
        """The same rows, with repeats as weights."""
        table = merge(self.table)
        return self if table is self.table else Rows(table)

    @cached_property
    def blocks(self) -> list[Block]:
        return split(self.table)

    @cached_property
    def tiles(self) -> list[Block]:
        return split(self.table, TILE_ROWS) if len(self) > TILE_ROWS else self.blocks

    @property
    def patterns(self) -> set[Pattern]:
        return {block.pattern for block in self.blocks}

    def map[R](self, function: Callable[[Block], R], tiled: bool = False) -> list[R]:
        return parallel_map(function, self.tiles if tiled else self.blocks, worthwhile=len(self) > BLOCK_ROWS)

    def total(self, function: Callable[[Block], np.ndarray], tiled: bool = False) -> np.ndarray:
        return reduce(np.add, self.map(function, tiled))

    def moments(self, columns: OfTable, weights: OfTable = _WEIGHTS) -> Moments:
        return Moments.pool(self.map(partial(_block_moments, columns, weights)))

    def extremes(self) -> tuple[float, float]:
        """Some response is known to be at most the first, and some at least the second."""
        least, greatest = zip(*self.map(_block_extremes), strict=True)
        return min(least), max(greatest)

    def responses(self) -> Table:
        """A table whose responses, trials and weights represent all of the rows."""
        return self.table

    def example(self) -> Table:
        """A table with every array, though perhaps not every row."""
        return self.table

    def thinned(self, size: int) -> Table:
        """A fixed random subset of rows, weighted up to stand for them all."""
        if len(self) <= size:
            return self.table
        # One row from each stretch of the table, so that sorted data is covered evenly.
        rows = ((np.arange(size) + np.random.default_rng(0).random(size)) * (len(self) / size)).astype(int)
        table = take(self.table, rows)
        return table | {"weight": table["weight"] * (self.n / table["weight"].sum())}
