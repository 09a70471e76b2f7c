"""From a file of any format to a table."""

import mmap
import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pmlik.design.files.archives import unpacked
from pmlik.design.files.cells import MANY_ROWS, TEXT, Column, convert, tidy
from pmlik.design.files.datasets import dataset_format, read_dataset
from pmlik.design.files.decoding import Bytes
from pmlik.design.files.delimited import read_delimited
from pmlik.design.files.layout import Grid, data_rows, name_columns, refuse_totals, warn_of_subtotals
from pmlik.design.files.workbooks import is_workbook, read_workbook
from pmlik.errors import InputError, listing, warn
from pmlik.parallel import parallel_map

_LARGE_BYTES = 2**22


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Collection[str] | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Feather, Stata, SPSS or SAS file, compressed or not.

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
        Every column, as numbers or text (files that store types keep their others). The index,
        named "line", is the line of the file or the row of the sheet or table, from 1.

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
    data = unpacked(_contents(Path(path)))
    if sheet is not None and not is_workbook(data):
        raise InputError(f"--sheet is for Excel workbooks, and {path} is not one.")
    if kind := dataset_format(data):
        grid = read_dataset(bytes(data), kind, wanted)
    elif is_workbook(data):
        grid = read_workbook(bytes(data), wanted or set(), sheet)
    else:
        grid = read_delimited(data, Path(path), wanted or set(), decimal)
    frame = _table(grid, wanted, decimal, is_laid_out=kind is None)
    if frame.empty:
        raise InputError(f"{path} has no rows of data under its header.")
    return frame.rename_axis("line")


def _contents(path: Path) -> Bytes:
    """A large file is mapped, as a copy of it would take a third of the time that parsing does."""
    try:
        with path.open("rb") as file:
            is_large = os.fstat(file.fileno()).st_size > _LARGE_BYTES
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _table(grid: Grid, wanted: set[str] | None, decimal: str | None, is_laid_out: bool) -> pd.DataFrame:
    """A file that `is_laid_out`, as for reading by eye, may have rows that are not data."""
    texts = _text_columns(grid)
    body = pd.DataFrame({i: texts[i].text if i in texts else cells for i, cells in grid.body.items()}, copy=False)
    if is_laid_out and len(body := data_rows(body, grid.header)) < len(grid.body):
        body = body.astype({i: "int64" for i in body if i not in grid.proven and _is_whole(body[i])})
    names = name_columns(body, grid.header, grid.line, wanted)
    if body.empty:
        return body
    if short := [line for line in grid.short if line in body.index]:
        warn(f"Too few cells on line {listing(short)}: the last columns are read as missing there.")
    used = [name for name in names.values() if wanted is None or name in wanted]
    named = {name: texts[i].on(body.index, name) for i, name in names.items() if i in texts}
    proven = {name: grid.proven[i] for i, name in names.items() if i in grid.proven}
    values = convert(named, used, decimal, grid.usual, proven)
    frame = pd.DataFrame({name: values.get(name, body[i]) for i, name in names.items()}, copy=False)
    if is_laid_out:
        for column in named.values():
            warn_of_subtotals(column)
        refuse_totals(frame, used)
    return frame


def _is_whole(cells: pd.Series) -> bool:
    """Floats only for the sake of a row that has since been left out."""
    return cells.dtype == float and bool((cells % 1 == 0).all())


def _text_columns(grid: Grid) -> dict[int, Column]:
    cells = {i: text for i, text in grid.body.items() if text.dtype == TEXT}
    typed = {} if grid.typed is None else dict(grid.typed.items())
    columns = parallel_map(lambda i: Column(cells[i], typed.get(i)), cells, len(grid.body) > MANY_ROWS)
    return dict(zip(cells, columns, strict=True))
