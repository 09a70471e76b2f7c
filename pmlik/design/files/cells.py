"""From the cells of a column to numbers or levels."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from pmlik.errors import InputError, listing, warn
from pmlik.parallel import parallel_map

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
MANY_ROWS = 100_000  # from which threads are worth their cost
EXACT = 2**53  # floats hold every whole number below this

# Among levels, only spellings that no one would name a level with count as missing.
_NO_LEVEL = {"NA", "N/A", "n/a", "na", "n.a.", "N.A.", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null"}
_NO_LEVEL |= {"\\N", ".", "..", "?", "-", "--", "–", "—"}
_NO_NUMBER = {word.lower() for word in _NO_LEVEL} | {"none", "missing", "#na", "-nan"}
_YES_NO = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_INVISIBLE = str.maketrans("", "", "\u200b\u200e\u200f\u2060\ufeff")
_NULL = "\0"  # stands in for one, as Arrow cannot join dictionaries that hold nulls
_CURRENCY = "[$€£¥₹]"
_PERCENT = " ?%$"
_MAY_BE_AMOUNT = "(?:[^A-Za-z]|[A-Z]{3} |[iI]nf)"  # how one starts, which spares columns of words the full grammar
_FEW_DOSES, _MOST_DOSES = 4, 20  # distinct cells such as "10 mg": so few are always levels, and more never are
_MOSTLY = 0.8  # the share of those cells that must be a number with a unit


def _grammar(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    plain = rf"(?:\d+[{point}]?\d*|[{point}]\d+)(?:[eE][+-]?\d+)?"
    return rf"[+-]?(?:{plain}|(?:{grouped})(?:[{point}]\d*)?|[iI]nf(?:inity)?)"


NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def tidy(cell: str) -> str:
    """The cell as it looks: composed accents, single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).split())


def decimal_marks_of(cell: str) -> set[str]:
    """The decimal marks under which the cell is a number."""
    return {mark for mark, pattern in NUMBER.items() if re.fullmatch(pattern, cell.replace("−", "-"))}


def _fault(cells: pd.Series, problem: str) -> InputError:
    return InputError(f"Column {cells.name!r}, line {cells.index[0]}: {cells.iloc[0][:60]!r} {problem}.")


def _bare(cells: pd.Series) -> pd.Series:
    """The cells with a plain minus, and without a currency sign if they have only one."""
    cells = cells.str.replace("^[−–‐‑]", "-", regex=True).str.replace("−", "-")
    priced = cells[cells.str.contains(_CURRENCY)]
    if priced.empty:
        return cells
    sign = re.escape(re.findall(_CURRENCY, priced.iloc[0])[0])
    return cells.str.replace(f"^(-?){sign} ?", r"\1", regex=True).str.replace(f" ?{sign}$", "", regex=True)


class Column:
    """A column of text, tidied, with what it says about the file's decimal mark.

    Levels repeat, so each distinct cell is examined once, in `cells`, under the first line that has it.
    `typed` flags the cells that the file stores as numbers, which no mark applies to.
    """

    codes: np.ndarray

    def __init__(self, text: pd.Series, typed: pd.Series | None = None) -> None:
        self.text, self._typed = text, typed
        self.codes, self.cells = _distinct(text) if typed is None and len(text) else (np.arange(len(text)), text)
        odd = self.cells[self.cells.str.contains("[^ -~]|^ | $|  |^$")]
        if fixes := {line: tidy(cell) or None for line, cell in odd.items() if tidy(cell) != cell or not cell}:
            self.cells = self.cells.mask(self.cells.index.isin(fixes), pd.Series(fixes, dtype=TEXT))
            self.text = self._spread(self.cells)

    def on(self, lines: pd.Index, name: str) -> Column:
        """The column under its name, with only these of its lines."""
        if len(lines) < len(self.text):
            return Column(self.text[lines].rename(name), None if self._typed is None else self._typed[lines])
        named = copy(self)
        named.text, named.cells = self.text.rename(name), self.cells.rename(name)
        return named

    def _spread(self, values: pd.Series) -> pd.Series:
        """From a value for each of `cells` to one for each line."""
        return pd.Series(values.array.take(self.codes), self.text.index, values.dtype, self.text.name)

    @cached_property
    def counts(self) -> pd.Series:
        return pd.Series(np.bincount(self.codes), self.cells.index)

    @cached_property
    def filled(self) -> pd.Series:
        return self.cells[self.cells.notna() & ~self.cells.str.lower().isin(_NO_NUMBER)]

    @cached_property
    def typed(self) -> np.ndarray:
        return self.filled.index.isin([] if self._typed is None else self._typed.index[self._typed])

    @cached_property
    def is_percent(self) -> bool:
        return not self.filled.empty and bool(self.filled.str.endswith("%").all())

    @cached_property
    def bare(self) -> pd.Series:
        return _bare(self.filled.str.replace(_PERCENT, "", regex=True) if self.is_percent else self.filled)

    @cached_property
    def fits(self) -> dict[str, pd.Series]:
        return {mark: self.bare.str.match(f"(?:{p})$") | self.typed for mark, p in NUMBER.items()}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell is a number."""
        starts_with_word = not self.filled.empty and not re.match(_MAY_BE_AMOUNT, self.filled.iloc[0])
        return set() if starts_with_word else {mark for mark, fits in self.fits.items() if fits.all()}

    def read(self, mark: str | None) -> pd.Series:
        """Numbers or levels. `mark` decides only where both decimal marks fit."""
        if self.marks:
            return self._spread(self._numbers(next(iter(self.marks)) if len(self.marks) == 1 else mark))
        if self.filled.str.match(_MAY_BE_AMOUNT).any():
            self._refuse_near_numbers()
        levels = self._levels()
        return self.text if levels is self.cells else self._spread(levels)

    def _numbers(self, mark: str | None) -> pd.Series:
        if mark is None and len(open_ := self.filled[self.bare.str.contains("[.,]") & ~self.typed]):
            raise _fault(open_, "may have a decimal mark or a thousands separator. Pass --decimal . or --decimal ,")
        plain = self.bare.str.replace("[. '’]" if mark == "," else "[, '’]", "", regex=True)
        plain = plain.str.replace(",", ".").str.lstrip("+").mask(self.typed, self.bare)
        if self.is_percent:
            return _hundredths(plain).reindex(self.cells.index)
        values = plain.astype("float64[pyarrow]").astype(float)  # Arrow rounds correctly, unlike to_numeric
        whole = plain.str.fullmatch(r"-?\d+")
        if whole.all() and len(values) == len(self.cells) and (values.abs() < 2.0**63).all():
            return plain.astype("int64[pyarrow]").astype("int64")
        for line, cell in plain[whole & ~self.typed & (values.abs() >= EXACT)].items():
            if float(cell) != int(cell):
                raise _fault(self.filled[[line]], "would be rounded. Rescale it, or start labels with a letter")
        return values.reindex(self.cells.index)

    def _refuse_near_numbers(self) -> None:
        """Stop a column of measurements from passing as a factor."""
        number = self.fits["."] | self.fits[","]
        if number.all():
            rare, usual = sorted(self.fits, key=lambda mark: self.fits[mark].sum())
            other = self.filled.index[~self.fits[rare]][0]
            problem = f"has another decimal mark than line {other}. Use one mark in the column"
            raise _fault(self.filled[~self.fits[usual]], problem)
        words = self.filled[~number]
        percent = words.str.fullmatch(r"[+−-]?[\d.,]+ ?%")
        if percent.all() and not self.is_percent:
            raise _fault(self.filled[number], "is not a percentage, but other cells are. Give a % to all or to none")
        rows = self.counts[words.index].sum()
        numbers_fill_most_rows = self.counts[number.index[number]].sum() >= rows
        if numbers_fill_most_rows or self.filled[number].nunique() > words.nunique():
            fix = "Correct it or empty the cell; if the column holds levels, start each with a letter"
            raise _fault(words, f"is not a number, but other cells are. {fix}")
        # "10 mg" and "20 mg" may be levels, but not when nearly every row has its own.
        distinct = pd.Series(words.unique())
        amount = r"[<>~(]?[-−]?\d+(?:[.,]\d{3})*(?:[.,]\d+)?"
        measured = distinct.str.fullmatch(rf"(?:[A-Z]{{3}} |{_CURRENCY}){amount}|{amount} ?[^\d]{{0,8}}")
        many = len(distinct) > min(_MOST_DOSES, max(_FEW_DOSES, rows / 2))
        are_amounts = many and measured.mean() > _MOSTLY
        if percent.any() and (are_amounts or distinct.str.fullmatch(f"{amount} ?%").all()):
            raise _fault(words[~percent], "is not a plain percentage, but other cells are. Correct it or empty it")
        if are_amounts:
            first = words[words.isin(distinct[measured])]
            raise _fault(first, "is not a plain number. Keep only the number in each cell, without its unit")

    def _levels(self) -> pd.Series:
        """`cells` itself if each is a level as it stands."""
        cells, name = self.cells, self.cells.name
        if all(cell.lower() in _YES_NO for cell in self.filled):
            return _yes_no(self.filled.reindex(cells.index), self.counts)
        has_signs = (cells == "+").any()
        absent = cells.isin(_NO_LEVEL - {"-", "--"} if has_signs else _NO_LEVEL)
        if (cells == "NA").any() and cells[~absent].dropna().str.fullmatch("[A-Z]{2,5}").all():
            absent &= ~cells.isin(["NA"])
            warn(f"Column {name!r}: 'NA' is kept as a level like the other codes. Empty it if it is missing.")
        if absent.any():
            line, spelled = absent.idxmax(), listing(map(repr, sorted(set(cells[absent]))))
            warn(f"Column {name!r}, line {line}: {spelled} is read as missing. Rename it if it is a level.")
            cells = cells.mask(absent)
        if alike := _alike_but_for_case(cells.dropna()):
            warn(f"Column {name!r}: levels that differ only by case are kept apart: {listing(alike)}.")
        return cells


def _distinct(text: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each line's position among the distinct cells, and those under their first lines."""
    cells = pa.chunked_array(pa.array(text)).fill_null(_NULL)
    encoded = pa.chunked_array(
        parallel_map(pa.Array.dictionary_encode, cells.chunks, len(text) > MANY_ROWS)
    ).combine_chunks()
    codes = encoded.indices.to_numpy()
    first = np.maximum.accumulate(codes).searchsorted(np.arange(len(encoded.dictionary), dtype=codes.dtype))
    distinct = pd.Series(pd.array(encoded.dictionary, TEXT), text.index[first], name=text.name)
    return codes, distinct.mask(distinct == _NULL)


def _alike_but_for_case(levels: pd.Series) -> list[str]:
    if levels.equals(levels.str.upper()) or levels.equals(levels.str.lower()):  # as a million identifiers may be
        return []
    levels = levels.drop_duplicates()
    return sorted(levels[levels.str.lower().duplicated(keep=False)])


def _hundredths(plain: pd.Series) -> pd.Series:
    """Shifted in the text where it can be, as 12.3 / 100 is not the float nearest to 0.123."""
    is_decimal = ~plain.str.contains("[a-zA-Z]")
    values = plain.mask(is_decimal, plain + "e-2").astype("float64[pyarrow]").astype(float)
    return values.where(is_decimal, values / 100)


def _yes_no(cells: pd.Series, counts: pd.Series) -> pd.Series:
    """Give yes, Yes and YES the case that most of the column has."""
    if cells.nunique() > cells.str.lower().nunique():
        styles = cells.str.lower(), cells.str.capitalize(), cells.str.upper()
        return max(styles, key=lambda style: counts[style == cells].sum())
    return cells


def convert(
    texts: Mapping[str, Column],
    used: Collection[str],
    decimal: str | None,
    usual: str | None,
    proven: Mapping[str, str],
) -> dict[str, pd.Series]:
    """Read columns of text. Only `used` ones may raise or warn.

    `usual` is the format's decimal mark, and `proven` has the marks of the columns that are numbers already.
    """
    shown = {name: next(iter(column.marks)) for name, column in texts.items() if len(column.marks) == 1} | dict(proven)
    marks = {shown[name] for name in used if name in shown} or set(shown.values())
    values = {}
    for name, column in texts.items():
        mark = decimal or _inferred(column, marks, usual, any(name in shown for name in used))
        values[name] = column.read(mark) if name in used else _unchecked(column, mark)
    return values


def _unchecked(column: Column, mark: str | None) -> pd.Series:
    try:
        return column.read(mark) if column.marks else column.text
    except InputError:
        return column.text


def _inferred(column: Column, marks: set[str], usual: str | None, trusted: bool) -> str | None:
    """The mark for a column that fits both, given the `marks` that other columns show."""
    if usual and len(column.marks) == 2 and column.bare.str.contains(usual, regex=False).any():
        # In a comma-separated file 1.234 is a fraction, unless a column of the model says otherwise.
        return None if trusted and marks != {usual} else usual
    return next(iter(marks)) if len(marks) == 1 else None
