"""Splitting text into cells with pandas, and working out what it does not tell: each row's line and length."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from mmap import mmap
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pmlik.design.files.cells import TEXT
from pmlik.design.files.decoding import Bytes, decoded
from pmlik.design.files.layout import empty_rows
from pmlik.errors import InputError
from pmlik.parallel import chunks, cores, parallel_map

MISSING = ["", "NA"]
LINE_END = "\r\n?|\n"
_CACHED_BYTES = 2**19


@dataclass(frozen=True)
class Splitter:
    """UTF-8 `data` from the file at `path`."""

    data: Bytes
    path: Path
    separator: str
    is_padded: bool  # with spaces after the separators, where a quote must still open a cell

    def cells(
        self, width: int, skip: int = 0, rows: int | None = None, numbers: Collection[int] = (), mark: str = "."
    ) -> pd.DataFrame:
        """`width` columns, or more if a row needs them. All are text, but for those of `numbers` that prove to be."""
        try:
            cells = self._parsed(width, skip, rows, numbers, mark)
        except pd.errors.ParserError as error:
            if longer := re.search(r"saw (\d+)", str(error)):
                return self.cells(max(int(longer[1]), width + width // 2), skip, rows, numbers, mark)
            if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                raise _open_quote(int(unclosed[1]) + 1) from None
            raise InputError(f"Cannot split the file into cells ({str(error).strip()}).") from None
        except UnicodeDecodeError:
            decoded(self.data, "utf-8")  # names the line
            raise
        if not cells.index.equals(pd.RangeIndex(len(cells))):  # pandas makes an index of a first row's extra cells
            return self.cells(width + cells.index.nlevels, skip, rows, numbers, mark)
        return cells

    def _parsed(self, width: int, skip: int, rows: int | None, numbers: Collection[int], mark: str) -> pd.DataFrame:
        texts = [i for i in range(width) if i not in numbers]
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # the caller sees the mixture
            cells = pd.read_csv(
                # Data that is still mapped is the file as it stands, which pandas can read on all cores.
                self.path.absolute() if isinstance(self.data, mmap) else io.BytesIO(self.data),
                compression=None,
                sep=self.separator,
                header=None,
                names=range(width),
                skiprows=skip,
                nrows=rows,
                dtype=dict.fromkeys(texts, pd.ArrowDtype(pa.string())),  # which pandas fills much sooner than TEXT
                decimal=mark,
                keep_default_na=False,
                na_values={i: MISSING if i in numbers else [""] for i in range(width)},
                skip_blank_lines=False,
                skipinitialspace=self.is_padded,
            )
        for i in texts:
            cells[i] = pd.array(pa.array(cells[i]).cast(pa.large_string()), TEXT)
        return cells

    @cached_property
    def has_quotes(self) -> bool:
        return self.data.find(b'"') >= 0

    def may_span_lines(self, rows: pd.DataFrame) -> bool:
        """Whether the rows down to the file's end may have line ends in their cells."""
        if not (any(rows.dtypes == TEXT) and self.has_quotes):
            return False
        return _count(self.data, b"\n") + (self.data[-1:] != b"\n") != rows.index.stop - 1

    def lines(self, rows: pd.DataFrame) -> list[bytes]:
        """The text of rows that have their lines as the index."""
        first = rows.index.to_numpy(int) - 1
        after = first + 1 + self._within(rows, LINE_END)
        lines = list(islice(lines_of(self.data), int(after.max(initial=0))))
        return [b"".join(lines[start:end]) for start, end in zip(first.tolist(), after.tolist(), strict=True)]

    def lengths(self, rows: pd.DataFrame) -> pd.Series:
        """How many cells the rows have in the file."""
        separator = self.separator.encode()
        separators = np.array([line.count(separator) for line in self.lines(rows)], dtype=int)
        return pd.Series(1 + separators - self._within(rows, re.escape(self.separator)), rows.index)

    def short_lines(self, rows: pd.DataFrame, needed: int) -> list[int]:
        """Of all the rows down to the file's end, those with fewer cells than `needed`, which pandas has padded."""
        if needed == 1 or not rows[needed - 1].hasnans:
            return []
        separator = self.separator.encode()
        above = islice(lines_of(self.data), rows.index[0] - 1)
        between = _count(self.data, separator) - b"".join(above).count(separator)
        if between - self._within(rows, re.escape(self.separator)).sum() == len(rows) * (rows.shape[1] - 1):
            return []
        lengths = self.lengths(rows[rows[needed - 1].isna()])
        return lengths.index[lengths < needed].tolist()

    def hides_missing_rows(self, rows: pd.DataFrame) -> bool:
        """Whether a row of NA came out as an empty one, which would be skipped without a word."""
        empty = empty_rows(rows)
        return len(empty) > 0 and any(b"NA" in line for line in self.lines(rows.iloc[empty]))

    def numbered(self, rows: pd.DataFrame, first: int) -> pd.DataFrame:
        """Consecutive rows under the lines that they start on."""
        breaks = self._within(rows, LINE_END)
        return rows.set_axis(first + np.arange(len(rows)) + np.cumsum(breaks) - breaks)

    def refuse_swallowed_rows(self, rows: pd.DataFrame, width: int) -> None:
        """Two stray quotes make one cell of all between them, which shows as lines that are each a whole row."""
        long = rows[self._within(rows, LINE_END) > 0]
        for line, text in zip(long.index, self.lines(long), strict=True):
            if all(part.count(self.separator.encode()) >= max(width - 1, 1) for part in text.splitlines()):
                raise _open_quote(line)

    def _within(self, rows: pd.DataFrame, pattern: str) -> np.ndarray:
        """How often a separator or a line end occurs inside each row's cells, as it can between quotes."""
        texts = [cells for _, cells in rows.items() if cells.dtype == TEXT] if self.has_quotes else []
        counts = [pc.count_substring_regex(pa.array(cells), pattern).fill_null(0).to_numpy() for cells in texts]
        return sum(counts, np.zeros(len(rows), int))


def refuse_nul(data: Bytes) -> None:
    """pandas would cut the cell short at it."""
    codes = np.frombuffer(data, np.uint8)
    if not codes.min(initial=1):
        line = len(data[: codes.argmin() + 1].splitlines())
        raise InputError(f"Line {line} holds a NUL character. Remove it, or export the file again.")


def lines_of(data: Bytes) -> Iterator[bytes]:
    return (found[0] for found in re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", data))


def _count(data: Bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""

    def in_part(codes: np.ndarray) -> int:
        return sum(int(np.count_nonzero(codes[at] == ord(byte))) for at in chunks(len(codes), 1, _CACHED_BYTES))

    return sum(parallel_map(in_part, np.array_split(np.frombuffer(data, np.uint8), cores()), isinstance(data, mmap)))


def _open_quote(line: int) -> InputError:
    return InputError(f'Line {line} opens a quote (") that takes in the rows below. Close or remove it.')
