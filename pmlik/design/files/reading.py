"""Read CSV, TSV, Excel and Parquet files as people save them."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from pmlik.design.files.cells import (
    EXACT,
    HEAD,
    TEXT,
    convert,
    data_rows,
    find_header,
    hits,
    marks_of,
    name_columns,
    refuse_totals,
    tidy,
    tidy_column,
)
from pmlik.errors import InputError, listing, unknown, warn

# From 3.1 pandas always parses floats exactly, and deprecates the option.
_ROUND_TRIP = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}


class _Grid(NamedTuple):
    header: list[str]
    line: int  # of the header
    body: pd.DataFrame  # by line and column position
    usual: str | None = None  # the format's decimal mark
    typed: pd.DataFrame | None = None  # the cells that are stored as numbers
    short: Collection[int] = ()  # the lines with too few cells


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Collection[str] | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file.

    Parameters
    ----------
    path : str or path-like
        The file. Its contents decide the format, not its extension.
    columns : collection of str, optional
        The names that the model uses; by default all. They help to find the header and the
        sheet, and only their cells are checked. Names that the file lacks are ignored.
    decimal : {".", ","}, optional
        The decimal mark of columns that read either way, such as 1.234.
    sheet : str or int, optional
        An Excel sheet's name, or its position from 1.

    Returns
    -------
    pandas.DataFrame
        Every column, as numbers or text (Parquet keeps its other types). The index, named
        "line", is the line of the file or the row of the sheet or Parquet table, from 1.

    Raises
    ------
    InputError
        If the file is unreadable or ambiguous, or a column mixes numbers and words.

    Warns
    -----
    PmlikWarning
        If a footer is left out, a short row is padded or a level may mean "missing".
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    wanted = None if columns is None else set(map(tidy, columns))
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    is_excel, is_parquet = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")), data.startswith(b"PAR1\x15")
    if sheet is not None and not is_excel:
        raise InputError(f"--sheet is for Excel workbooks, and {path} is not one.")
    if is_excel:
        grid = _excel(data, wanted or set(), sheet)
    else:
        grid = _parquet(data) if is_parquet else _delimited(data, wanted or set())
    body = grid.body if is_parquet else data_rows(grid.body, grid.header)
    names = name_columns(body, grid.header, grid.line, wanted)
    if body.empty:
        raise InputError(f"{path} has no rows of data under its header.")
    if short := [line for line in grid.short if line in body.index]:
        warn(f"Too few cells on line {listing(short)}: the last columns are read as missing there.")
    used = [name for name in names.values() if wanted is None or name in wanted]
    typed = None if grid.typed is None else grid.typed[list(names)].rename(columns=names)
    frame = convert(body[list(names)].rename(columns=names), used, decimal, grid.usual, typed)
    if not is_parquet:
        refuse_totals(frame, used)
    return frame.rename_axis("line")


def _delimited(data: bytes, wanted: set[str]) -> _Grid:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} is not UTF-8 text. Save the file as CSV UTF-8.") from None
    if "\0" in text:
        raise InputError("The file is not UTF-8 text. Save it as CSV UTF-8.")
    declared = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', text, re.I)
    heads = {
        sep: list(islice(_records(data, sep, after=bool(declared)), HEAD))
        for sep in (declared[1] if declared else "\t;,|")
    }
    if not (heads := {sep: head for sep, head in heads.items() if head}):
        raise InputError("The file is empty.")
    sep = max(heads, key=lambda sep: _fit([row for _, _, row in heads[sep]], wanted))
    rows = [row for _, _, row in heads[sep]]
    at = find_header(rows, wanted)
    line, end, header = heads[sep][at]
    usual = "." if sep == "," else None
    if (body := _rectangle(data, sep, end, len(header), rows[at + 1 :])) is not None:
        return _Grid(header, line, body, usual)
    body, lengths = _row_by_row(data, sep, end, len(header))
    named = max(i for i, name in enumerate(header, 1) if tidy(name))
    return _Grid(header, line, body, usual, short=[line for line, n in lengths.items() if n < named])


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")


def _records(data: bytes, sep: str, after: int) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each row that is not empty."""
    reader = csv.reader(islice(_lines(data), after, None), delimiter=sep, skipinitialspace=True)
    line = after + 1
    try:
        for row in reader:
            if any(map(tidy, row)):
                yield line, after + reader.line_num, row
            line = after + reader.line_num + 1
    except csv.Error:
        raise _open_quote(line) from None


def _open_quote(line: int) -> InputError:
    return InputError(f'Line {line} opens a quote (") that takes in the rows below. Close or remove it.')


def _fit(rows: list[list[str]], wanted: set[str]) -> tuple[bool, int, bool, float]:
    """How well a separator splits the rows. Ties go to the earlier one, as commas also occur in cells."""
    header, *body = rows[find_header(rows, wanted) :]
    even = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    split = len(header) > 1 and 2 * sum(len(row) > 1 for row in body) >= len(body)
    named = not all(map(marks_of, header)) and 2 * len(body) + 20 > len(rows)
    return named and split, hits(header, wanted), named, even


def _rectangle(data: bytes, sep: str, after: int, width: int, head: list[list[str]]) -> pd.DataFrame | None:
    """The fast path: pandas parses a body with one full row to a line. None for any other body."""
    start = sum(len(line.encode()) for line in islice(_lines(data), after))
    data = data.removeprefix(b"\xef\xbb\xbf")[start:].rstrip(b"\r\n")
    if not head or len(head[0]) != width or data.startswith((b"\r", b"\n")):
        return None

    def parse(text: set[int]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(data),
            sep=sep,
            header=None,
            dtype=dict.fromkeys(text, TEXT),
            keep_default_na=False,
            na_values={i: [""] if i in text else ["", "NA"] for i in range(width)},
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **_ROUND_TRIP,
        )

    # Leave to pandas only whole numbers and columns that prove their point is a decimal one.
    head = head[: len(head) // 2 + 1]  # a footer proves nothing
    samples = [[row[i] for row in head if i < len(row) and row[i] not in ("", "NA")] for i in range(width)]
    pointed = {i for i, cells in enumerate(samples) if any(marks_of(cell) == {"."} for cell in cells)}
    whole = {i for i, cells in enumerate(samples) if all(cell.lstrip("-").isdigit() for cell in cells)}
    text = set(range(width)) - pointed - whole
    try:
        body = parse(text)
    except pd.errors.ParserError, pd.errors.EmptyDataError:
        return None
    if body.shape != (data.count(b"\n") + 1, width):
        return None
    if body[width - 1].hasnans and data.count(sep.encode()) != len(body) * (width - 1):
        return None
    sure = {i for i in body if body[i].dtype == "int64"}
    sure |= {i for i in pointed if body[i].dtype == float and body[i].abs().max() < EXACT}
    if len(sure | text) < width:
        body = parse(text := set(range(width)) - sure)
    for i in text:
        body[i] = tidy_column(body[i])
    return body.set_axis(pd.RangeIndex(after + 1, after + 1 + len(body)))


def _row_by_row(data: bytes, sep: str, after: int, width: int) -> tuple[pd.DataFrame, dict[int, int]]:
    """Split with the csv module, which tells each row's line and length as pandas does not."""
    lines, rows, lengths = list(_lines(data)), [], {}
    for line, end, row in _records(data, sep, after):
        source = lines[line - 1 : end]
        unclosed = end == len(lines) and "".join(source).count('"') % 2
        if end > line and (unclosed or all(part.count(sep) >= max(width - 1, 1) for part in source)):
            raise _open_quote(line)
        if extra := [cell for cell in row[width:] if cell.strip()]:
            raise InputError(
                f"Line {line} has more cells than the header's {width}: {extra[0][:60]!r} is left over. "
                f"Put quotes around cells that contain {sep!r}, or name every column."
            )
        lengths[line] = len(row)
        rows.append(row[:width] + [""] * (width - len(row)))
    return _text_frame(rows, list(lengths), width), lengths


def _text_frame(rows: list[list[str]], lines: Collection[int], width: int) -> pd.DataFrame:
    cells = pd.DataFrame(rows, index=lines, columns=range(width), dtype=object)
    return pd.DataFrame({i: tidy_column(cells[i]) for i in cells})


def _excel(data: bytes, wanted: set[str], sheet: str | int | None) -> _Grid:
    try:
        with pd.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            names = book.sheet_names if sheet is None else [_sheet_name(book.sheet_names, str(sheet))]
            sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook ({error}). Save it as .xlsx without a password.") from None
    grids = {name: grid for name, cells in sheets.items() if (grid := _sheet(cells, wanted))}
    if not grids:
        raise InputError(f"No data in sheet {listing(names)}.")
    most = max(hits(grid.header, wanted) for grid in grids.values())
    best = [name for name, grid in grids.items() if hits(grid.header, wanted) == most]
    if len(best) > 1:
        raise InputError(f"Several sheets could hold the data: {listing(best)}. Choose one with --sheet.")
    return grids[best[0]]


def _sheet_name(names: list[str], sheet: str) -> str:
    choices = {str(i): name for i, name in enumerate(names, 1)} | {name: name for name in names}
    if sheet not in choices:
        raise unknown("--sheet", sheet, names)
    return choices[sheet]


def _sheet(cells: pd.DataFrame, wanted: set[str]) -> _Grid | None:
    rows = [[_spelled(cell) for cell in row] for row in cells.to_numpy()]
    filled = (i for i, row in enumerate(rows) if any(map(tidy, row)))
    if (first := next(filled, None)) is None:
        return None
    line = find_header(rows[: first + HEAD], wanted) + 1
    body = _text_frame(rows[line:], range(line + 1, len(rows) + 1), cells.shape[1])
    typed = cells.iloc[line:].map(lambda cell: type(cell) in (int, float)).astype(bool)
    return _Grid(rows[line - 1], line, body, typed=typed.set_axis(body.index))


def _spelled(cell: object) -> str:
    """A sheet's cell as the sheet's CSV file would have it."""
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _parquet(data: bytes) -> _Grid:
    try:
        frame = pd.read_parquet(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read the Parquet file ({tidy(str(error))[:200]}). Export it again.") from None
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    header = [str(name) for name in frame]
    body = frame.set_axis(range(len(header)), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    for i in body:
        kind = pd.api.types.infer_dtype(body[i])
        if kind == "string":
            body[i] = tidy_column(body[i])
        elif kind == "decimal":
            body[i] = body[i].astype(float)
    return _Grid(header, 1, body, ".", pd.DataFrame(False, body.index, body.columns))
