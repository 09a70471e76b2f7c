"""Excel and OpenDocument workbooks."""

import io
from datetime import datetime

import pandas as pd
from python_calamine import CalamineError

from pmlik.design.files.cells import TEXT, tidy
from pmlik.design.files.decoding import Bytes
from pmlik.design.files.layout import HEAD, Grid, find_header, hits
from pmlik.errors import InputError, listing, unknown


def is_workbook(data: Bytes) -> bool:
    return data[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(data: bytes, wanted: set[str], sheet: str | int | None) -> Grid:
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


def _sheet(cells: pd.DataFrame, wanted: set[str]) -> Grid | None:
    rows = [[_spelled(cell) for cell in row] for row in cells.to_numpy()]
    filled = (i for i, row in enumerate(rows) if any(map(tidy, row)))
    if (first := next(filled, None)) is None:
        return None
    line = find_header(rows[: first + HEAD], wanted) + 1
    body = pd.DataFrame(rows[line:], range(line + 1, len(rows) + 1), range(cells.shape[1]), dtype=TEXT)
    typed = cells.iloc[line:].map(lambda cell: type(cell) in (int, float)).astype(bool)
    return Grid(rows[line - 1], line, body, typed=typed.set_axis(body.index))


def _spelled(cell: object) -> str:
    """A sheet's cell as the sheet's CSV file would have it."""
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
