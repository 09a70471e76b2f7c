"""Where the table is among a file's rows: its header, its names, and the rows that are not data."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd

from pmlik.design.files.cells import MANY_ROWS, TEXT, Column, decimal_marks_of, tidy
from pmlik.errors import InputError, listing, warn
from pmlik.parallel import parallel_map

HEAD = 200  # rows searched for the header and the separator
_TOTAL = r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt"
_FOOTER = re.compile(rf"(?:{_TOTAL}|mean|average)(?: ?[:(].*)?|(?:sources?|notes?|total \w+) ?:.*|# .*", re.I)
_UNIT = re.compile(r"\(\D*\)|\[\D*\]|-")
_CHANCE_TERMS = 3  # a sum of so few terms may match by chance


@dataclass(frozen=True)
class Grid:
    """What each format's reader gives."""

    header: list[str]
    line: int  # of the header
    body: pd.DataFrame  # by line and column position; the columns of dtype TEXT are still to be read
    usual: str | None = None  # the format's decimal mark
    proven: Mapping[int, str] = field(default_factory=dict)  # the marks that columns had, before they became numbers
    typed: pd.DataFrame | None = None  # the cells of text that are stored as numbers
    short: Collection[int] = ()  # the lines with too few cells


def hits(row: list[str], wanted: set[str]) -> int:
    """How many of the wanted names the row has."""
    return len(wanted.intersection(map(tidy, row)))


def find_header(rows: list[list[str]], wanted: set[str]) -> int:
    """The position of the header in rows that are not all empty."""
    filled = {i: cells for i, row in enumerate(rows) if (cells := [c for c in map(tidy, row) if c])}
    best = max(filled, key=lambda i: (hits(filled[i], wanted), len(filled[i]) > 1))
    if hits(filled[best], wanted):
        return best
    widths = Counter(map(len, filled.values()))
    usual = max(widths, key=lambda width: (widths[width] * width, width))
    first = next(i for i in filled if len(filled[i]) >= usual)
    # A header with unnamed columns is narrower than the data, so the first full row may be data.
    has_numbers = any(map(decimal_marks_of, filled[first]))
    for i in reversed([i for i in filled if i < first]):
        like_names = len(filled[i]) >= min(2, usual - 1) and not any(map(decimal_marks_of, filled[i]))
        lacks_only_first_name = i == first - 1 and not rows[i][0] and len(filled[i]) == usual - 1
        if like_names and (has_numbers or lacks_only_first_name):
            return i
    return first


def name_columns(body: pd.DataFrame, header: list[str], line: int, wanted: set[str] | None) -> dict[int, str]:
    """A distinct name for each column, leaving out unnamed ones that are empty or only name the rows."""
    header = [tidy(cell) for cell in header]
    marks = [decimal_marks_of(name) for name in header if name]
    if not hits(header, wanted or set()) and (all(marks) or any(len(mark) == 1 for mark in marks)):
        raise InputError(f"Line {line} holds data ({listing(header, 4)}). Add a row of column names above it.")
    names: dict[int, str] = {}
    for i, name in enumerate(header):
        is_row_name = i == 0 and not name and "Unnamed: 0" not in (wanted or ()) and _names_rows(body[i])
        if is_row_name or (not name and body[i].isna().all()):
            continue
        first = header.index(name)
        if name and first < i and (wanted is None or name in wanted) and not body[i].equals(body[first]):
            raise InputError(f"Line {line}: columns {first + 1} and {i + 1} are both {name!r}. Rename one.")
        name = name or f"Unnamed: {i}"
        while name in names.values() or (name != header[i] and name in header):
            name += ".1"
        names[i] = name
    return names


def _names_rows(cells: pd.Series) -> bool:
    """As R's row names and pandas's index do. They would pass for a predictor in `y ~ .`."""
    return cells.dtype != float and cells.iloc[:HEAD].is_unique


def empty_rows(body: pd.DataFrame) -> np.ndarray:
    """Their positions. Each column need only be looked at where those before it are empty."""
    positions = np.flatnonzero(body.iloc[:, 0].isna())
    for _, cells in body.items():
        positions = positions[cells.array.take(positions).isna()] if len(positions) else positions
    return positions


def data_rows(body: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Drop empty rows, repeats of the header and, with a warning, units and the footer."""
    if len(empty := empty_rows(body)):
        body = body.drop(body.index[empty])
    named = {i: tidy(name) for i, name in enumerate(header) if tidy(name)}
    if all(body[i].dtype == TEXT for i in named):
        repeats = [(body[i] == name).to_numpy() for i, name in named.items()]
        if (is_repeat := np.logical_and.reduce(repeats)).any():
            body = body[~is_repeat]
    # Units under the names, as in "(kg)" or "-", would otherwise pass as missing values.
    if len(body) > 1 and all(isinstance(cell, str) and _UNIT.fullmatch(cell) for cell in body.iloc[0].dropna()):
        warn(f"Left out line {body.index[0]}, which holds units or nothing.")
        body = body.iloc[1:]
    end = len(body)
    while end > 1 and len(body) - end < HEAD and _is_footer(body, end - 1):
        end -= 1
    if end < len(body):
        label = body.iloc[end].dropna().iloc[0]
        warn(f"Left out the footer from line {body.index[end]} on ({label[:60]!r}).")
    return body.iloc[:end]


def warn_of_subtotals(column: Column) -> None:
    cells = column.cells
    for line, label in cells[cells.str.match(f"(?:{_TOTAL}):?$", case=False)].drop_duplicates().items():
        warn(f"Line {line} ({label!r}) is read as data. Delete it if it sums other rows.")


def _is_footer(body: pd.DataFrame, position: int) -> bool:
    cells = body.iloc[position].dropna()
    label = cells.iloc[0]
    if not isinstance(label, str) or decimal_marks_of(label):
        return False
    # One word alone may be a row with missing values, or a typing error; a phrase is a note.
    apart = body.index[position] - body.index[position - 1] > 1
    is_lone_remark = len(cells) == 1 and (apart or " " in label or not re.search(r"\w", label))
    is_note = is_lone_remark and body.iloc[:HEAD].count(axis=1).median() > 1
    if not (is_note or _FOOTER.fullmatch(label)):
        return False
    return not body[cells.index[0]].iloc[:position].isin([label]).any()  # a level, whatever it says


def refuse_totals(frame: pd.DataFrame, used: Collection[str]) -> None:
    """Catch a totals row by its arithmetic, since its label may be absent or in any language."""
    numbers = {name: cells.to_numpy() for name, cells in frame.items() if cells.dtype.kind in "if"}
    last = {name: values[-1] for name, values in numbers.items() if not np.isnan(values[-1])}
    sums = list(
        compress(last, parallel_map(_ends_with_its_sum, [numbers[name] for name in last], len(frame) > MANY_ROWS))
    )
    matched = [name for name in sums if name in used]
    if matched and (len(sums) > 1 or len(sums) == len(last)):
        raise InputError(
            f"Line {frame.index[-1]} looks like totals: {last[matched[0]]:.10g} is the sum of column "
            f"{matched[0]!r}. Delete the row, or move it up if it is data."
        )


def _ends_with_its_sum(values: np.ndarray) -> bool:
    above, total = values[:-1], values[-1]
    added = above.sum(dtype=float)
    added = np.nansum(above) if np.isnan(added) else added  # which copies, so it is not tried first
    return bool(total and math.isclose(total, added) and np.count_nonzero(np.abs(above) > 0) > _CHANCE_TERMS)
