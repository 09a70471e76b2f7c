"""Text files: their separator, their header, R's row names, and which columns the parser may take for numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from mmap import mmap
from operator import call
from pathlib import Path
from typing import Any

import pandas as pd

from pmlik.design.files.cells import EXACT, TEXT, decimal_marks_of, tidy
from pmlik.design.files.decoding import Bytes, as_utf8
from pmlik.design.files.layout import HEAD, Grid, find_header
from pmlik.design.files.splitting import LINE_END, MISSING, Splitter, lines_of, refuse_nul
from pmlik.errors import InputError, listing
from pmlik.parallel import parallel_map

_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"  # for a file of one column
_DECLARED = re.compile(r'"?sep=([\t -~])"?[,;\t]*\s*', re.I)
_SNIFFED_CHARACTERS = 5_000
_CHANCE_COUNT = 3  # 1,5 above 2,5 above 3,5 may be numbers, but a longer run counts the rows


@dataclass(frozen=True)
class _Head:
    """The header, and the first rows under it that are not empty."""

    header: list[str]
    line: int
    skipped: int  # rows, down to the header
    body_line: int
    rows: list[list[str]]
    starts_quoted: bool  # every row does

    def column(self, i: int) -> list[str]:
        return [row[i] for row in self.rows if i < len(row) and row[i] not in MISSING]

    @property
    def lacks_one_name(self) -> bool:
        return {len(row) for row in self.rows} == {len(self.header) + 1}


def read_delimited(data: Bytes, path: Path, wanted: set[str], decimal: str | None) -> Grid:
    text = as_utf8(data)
    # A large file is scanned on a second core meanwhile.
    tasks: list[Callable[[], Any]] = [partial(refuse_nul, text), partial(_opening, text, path, wanted, decimal)]
    _, (splitter, head) = parallel_map(call, tasks, isinstance(text, mmap))
    header = ["", *head.header] if _has_row_names(head, splitter.separator) else head.header
    usual = "." if splitter.separator == "," else None
    body, proven = _body(splitter, head, len(header), decimal, usual)
    _refuse_extra_cells(body, len(header), splitter.separator)
    short = splitter.short_lines(body, needed=max(i for i, name in enumerate(header, 1) if tidy(name)))
    return Grid(header, head.line, body.iloc[:, : len(header)], usual, proven, short=short)


def _opening(text: Bytes, path: Path, wanted: set[str], decimal: str | None) -> tuple[Splitter, _Head]:
    opening = _opening_lines(text)
    if any(line.endswith("\r") for line in opening):  # pandas miscounts such lines when it skips them
        text = bytes(text).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = _separator(opening)
    splitter = Splitter(text, path, separator, is_padded=any(f"{separator} " in line for line in opening))
    head = _head(splitter, opening, wanted)
    if _is_one_column(head, separator, decimal):
        splitter = replace(splitter, separator=_NO_SEPARATOR)
        head = _head(splitter, opening, wanted)
    _refuse_unsplit_names(head, opening, wanted)
    return splitter, head


def _opening_lines(text: Bytes) -> list[str]:
    """As far as the header may be. A byte that is not UTF-8 is left for the parser to report."""
    lines, filled = [], 0
    for raw in lines_of(text):
        lines.append(line := raw.decode("utf-8-sig", "replace"))
        if (filled := filled + bool(line.strip(f'{_SEPARATORS}" \r\n'))) == HEAD:
            break
    if not filled:
        raise InputError("The file is empty.")
    return lines


def _separator(lines: list[str]) -> str:
    if declared := _DECLARED.fullmatch(lines[0]):
        return declared[1]
    import clevercsv  # slow to import

    sample = "".join(line for line in lines if line.strip())[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, _SEPARATORS, method="consistency")
    return (dialect and dialect.delimiter) or _NO_SEPARATOR


def _head(splitter: Splitter, opening: list[str], wanted: set[str]) -> _Head:
    declared = int(bool(_DECLARED.fullmatch(opening[0])))
    widest = 1 + max(line.count(splitter.separator) for line in opening)
    cells = splitter.numbered(splitter.cells(widest, declared, len(opening)), declared + 1)
    padded = zip(cells.to_numpy(object, na_value="").tolist(), splitter.lengths(cells), strict=True)
    filled = {at: row[:length] for at, (row, length) in enumerate(padded) if any(map(tidy, row))}
    if not filled:
        raise InputError("The file is empty.")
    at = list(filled)[find_header(list(filled.values()), wanted)]
    below = [position for position in filled if position > at]
    return _Head(
        header=filled[at],
        line=cells.index[at],
        skipped=declared + at + 1,
        body_line=cells.index[at] + 1 + len(re.findall(LINE_END, " ".join(filled[at]))),
        rows=[filled[position] for position in below],
        starts_quoted=all(line.startswith(b'"') for line in splitter.lines(cells.iloc[below])),
    )


def _is_one_column(head: _Head, separator: str, decimal: str | None) -> bool:
    """A comma in only the cells, as in 1,5, or in only the name, as in "mass, kg", separates nothing."""
    if separator == _NO_SEPARATOR or not head.rows:
        return False
    if len(head.header) > 1:
        return all(len(row) == 1 for row in head.rows)
    counts_rows = head.column(0) == [str(n) for n in range(1, len(head.rows) + 1)] and len(head.rows) > _CHANCE_COUNT
    may_be_row_names = head.starts_quoted or separator == "\t" or (counts_rows and decimal != separator)
    return not (head.lacks_one_name and may_be_row_names)


def _refuse_unsplit_names(head: _Head, opening: list[str], wanted: set[str]) -> None:
    """Names that the model lacks only because the file was split at the wrong character, or at none."""
    separators = _SEPARATORS if len(head.header) > 1 else _SEPARATORS + " "
    parts = {tidy(part).strip('"') for line in opening[: head.line] for part in re.split(f"[{separators}]", line)}
    if lacking := wanted.difference(map(tidy, head.header)) & parts:
        raise InputError(
            f"Line {head.line} has no column {min(lacking)!r}, but {listing(map(repr, head.header), 4)}. Save the "
            "file with commas between columns, or give its separator in a first line, such as sep=;"
        )


def _has_row_names(head: _Head, separator: str) -> bool:
    """R's write.table starts each row with its name, and gives that column none."""
    firsts = [row[0] for row in head.rows]
    if not head.lacks_one_name or len(set(firsts) - {""}) < len(firsts):
        return False
    are_like_names = all(map(str.isdigit, firsts)) or not any(map(decimal_marks_of, firsts))
    ends_filled = any(row[-1].strip() for row in head.rows)
    if ends_filled and (head.starts_quoted or (are_like_names and separator != ",")):
        return True
    if not are_like_names:
        return False
    # The one more cell could also come of a decimal comma, or of a separator that ends each row.
    other = "put quotes around cells that contain a comma" if ends_filled else f"end it with {separator!r}"
    if len(head.header) == 1 and ends_filled:
        other = "pass --decimal ,"
    raise InputError(
        f"Each row has one more cell than the header on line {head.line}. If the first cells are row names, "
        f"start the header with {separator!r}; if not, {other}."
    )


def _body(
    splitter: Splitter, head: _Head, width: int, decimal: str | None, usual: str | None
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The rows by line, with plain numbers parsed and all else as text, and the marks that those numbers prove."""
    width = max([width, *map(len, head.rows)])
    samples = [head.column(i) for i in range(width)]
    seen = _marks_in(samples)
    mark = "," if seen == {","} and splitter.separator != "," else "."
    plain = re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?")
    numbers = {i for i, cells in enumerate(samples) if all(map(plain.fullmatch, cells))}
    proving = {i for i in numbers if _proves(samples[i], mark)}
    # Whether the mark also holds for 1.234 and 1,234, which read either way.
    is_settled = decimal == mark if decimal else seen <= {mark} and (usual == mark or bool(proving))
    body = splitter.cells(width, head.skipped, numbers=numbers, mark=mark)
    sure = {i for i in numbers if body[i].dtype == "int64" or (body[i].dtype == float and i in proving)}
    if not all(is_settled and _are_exact_floats(body[i]) for i in numbers - sure):
        numbers = sure
        body = splitter.cells(width, head.skipped, numbers=numbers, mark=mark)
    body = body.set_axis(pd.RangeIndex(head.body_line, head.body_line + len(body)))
    if splitter.may_span_lines(body) or splitter.hides_missing_rows(body):
        body = splitter.numbered(splitter.cells(width, head.skipped), head.body_line)
        splitter.refuse_swallowed_rows(body, len(head.header))
        return body, {}
    return body, dict.fromkeys(proving & numbers, mark)


def _marks_in(samples: list[list[str]]) -> set[str]:
    cells = "\n".join(cell for column in samples for cell in column)
    return {mark for mark in ".," if re.search(rf"\d[{mark}]\d", cells)}


def _proves(cells: list[str], mark: str) -> bool:
    """The last cells do not count, as they may be a footer's."""
    return any(decimal_marks_of(cell) == {mark} for cell in cells[: (len(cells) + 1) // 2] if mark in cell)


def _are_exact_floats(cells: pd.Series) -> bool:
    """With no whole number among them that was rounded, as a long identifier would be."""
    return cells.dtype == float and not (cells.abs() >= EXACT).any()


def _refuse_extra_cells(body: pd.DataFrame, width: int, separator: str) -> None:
    extra = body.iloc[:, width:]
    for line, row in extra.dropna(how="all").astype(TEXT).iterrows() if extra.shape[1] else ():
        if cells := [cell for cell in row.dropna() if cell.strip()]:
            raise InputError(
                f"Line {line} has more cells than the header's {width}: {cells[0][:60]!r} is left over. Put quotes "
                f"around cells that contain {separator!r}, or name every column, that of any row names too."
            )
