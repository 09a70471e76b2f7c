"""From a file's cells to a table: numbers or levels in each column, the header and the footer."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from pmlik.errors import InputError, listing, warn

TEXT = "string[pyarrow]"  # its string methods are vectorised on pandas 2 and 3 alike
EXACT = 2**53  # floats hold every whole number below this

# Among levels, only spellings that no one would name a level with count as missing.
_NO_LEVEL = {"NA", "N/A", "n/a", "na", "n.a.", "N.A.", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null"}
_NO_LEVEL |= {"\\N", ".", "..", "?", "-", "--", "–", "—"}
_NO_NUMBER = {word.lower() for word in _NO_LEVEL} | {"none", "missing", "#na", "-nan"}
_YES_NO = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_CURRENCY = "[$€£¥₹]"

HEAD = 200  # rows searched for the header and the separator
_TOTAL = r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt"
_FOOTER = re.compile(rf"(?:{_TOTAL}|mean|average)(?: ?[:(].*)?|(?:sources?|notes?|total \w+) ?:.*|# .*", re.I)


def _grammar(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    plain = rf"(?:\d+[{point}]?\d*|[{point}]\d+)(?:[eE][+-]?\d+)?"
    return rf"[+-]?(?:{plain}|(?:{grouped})(?:[{point}]\d*)?|[iI]nf(?:inity)?)"


NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def tidy(cell: str) -> str:
    """The cell as it looks: composed accents, single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", re.sub(f"[{_INVISIBLE}]", "", cell)).split())


def tidy_column(cells: pd.Series) -> pd.Series:
    """Apply `tidy` to the few cells that need it, and make empty cells missing."""
    cells = cells.astype(TEXT)
    distinct = pd.Series(cells.unique())
    odd = distinct[distinct.str.contains("[^ -~]|^ | $|  |^$", na=False)]
    if fixes := {cell: tidy(cell) or None for cell in odd if tidy(cell) != cell or not cell}:
        untidy = cells.isin(fixes)
        cells[untidy] = cells[untidy].map(fixes).astype(TEXT)
    return cells


def marks_of(cell: str) -> set[str]:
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
    """A column of tidy text, with what it says about the file's decimal mark.

    `typed` flags the cells that the file stores as numbers, which no mark applies to.
    """

    def __init__(self, cells: pd.Series, typed: pd.Series | None = None) -> None:
        # Levels repeat, so each distinct cell is examined once, under the first line that has it.
        self.lines = cells.index
        self.codes = cells.factorize(use_na_sentinel=False)[0] if typed is None else np.arange(len(cells))
        self.cells = cells = cells[~pd.Index(self.codes).duplicated()]
        self.counts = pd.Series(np.bincount(self.codes), cells.index)
        self.filled = cells[cells.notna() & ~cells.str.lower().isin(_NO_NUMBER)]
        self.typed = self.filled.index.isin([] if typed is None else typed.index[typed])
        has_digits = self.filled.str.contains("[0-9]").any()
        self.bare = _bare(self.filled) if has_digits else self.filled
        self.fits = {m: self.bare.str.match(f"(?:{p})$").astype(bool) | self.typed for m, p in NUMBER.items()}
        self.marks = {mark for mark, fits in self.fits.items() if fits.all()}

    def read(self, mark: str | None) -> pd.Series:
        """Numbers or levels. `mark` decides only where both decimal marks fit."""
        if self.marks:
            values = self._numbers(next(iter(self.marks)) if len(self.marks) == 1 else mark)
        else:
            self._refuse_near_numbers()
            values = _as_text(_levels(self.cells, self.counts))
        return values.take(self.codes).set_axis(self.lines)

    def _numbers(self, mark: str | None) -> pd.Series:
        if mark is None and len(open_ := self.filled[self.bare.str.contains("[.,]") & ~self.typed]):
            raise _fault(open_, "may have a decimal mark or a thousands separator. Pass --decimal . or --decimal ,")
        plain = self.bare.str.replace("[. '’]" if mark == "," else "[, '’]", "", regex=True)
        plain = plain.str.replace(",", ".").str.lstrip("+").mask(self.typed, self.bare)
        values = plain.astype("float64[pyarrow]").astype(float)  # Arrow rounds correctly, unlike to_numeric
        whole = plain.str.fullmatch(r"-?\d+").astype(bool)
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
        rows = self.counts[words.index].sum()
        if self.counts[number.index[number]].sum() >= rows or self.filled[number].nunique() > words.nunique():
            fix = "Correct it or empty the cell; if the column holds levels, start each with a letter"
            raise _fault(words, f"is not a number, but other cells are. {fix}")
        # "10 mg" and "20 mg" may be levels, but not when nearly every row has its own.
        distinct = pd.Series(words.unique())
        amount = r"[<>~(]?[-−]?\d+(?:[.,]\d{3})*(?:[.,]\d+)?"
        measured = distinct.str.fullmatch(rf"(?:[A-Z]{{3}} |{_CURRENCY}){amount}|{amount} ?[^\d]{{0,8}}")
        many = len(distinct) > min(20, max(4, rows / 2))
        if (many and measured.mean() > 0.8) or distinct.str.fullmatch(f"{amount} ?%").all():
            first = words[words.isin(distinct[measured])]
            raise _fault(first, "is not a plain number. Keep only the number in each cell, without unit or %")


def _levels(cells: pd.Series, counts: pd.Series) -> pd.Series:
    found = set(cells.dropna().unique())
    if (words := {word.lower() for word in found} - _NO_NUMBER) <= _YES_NO and words:
        return _yes_no(cells.mask(cells.str.lower().isin(_NO_NUMBER)), counts)
    absent = found & _NO_LEVEL - ({"-", "--"} if "+" in found else set())
    if "NA" in absent and all(re.fullmatch("[A-Z]{2,5}", level) for level in found - absent):
        absent.remove("NA")
        warn(f"Column {cells.name!r}: 'NA' is kept as a level like the other codes. Empty it if it is missing.")
    if absent:
        line, spelled = cells.index[cells.isin(absent)][0], listing(map(repr, sorted(absent)))
        warn(f"Column {cells.name!r}, line {line}: {spelled} is read as missing. Rename it if it is a level.")
    levels = pd.Series(sorted(found - absent), dtype=TEXT)
    if len(alike := levels[levels.str.lower().duplicated(keep=False)]):
        warn(f"Column {cells.name!r}: levels that differ only by case are kept apart: {listing(alike)}.")
    return cells.mask(cells.isin(absent))


def _yes_no(cells: pd.Series, counts: pd.Series) -> pd.Series:
    """Give yes, Yes and YES the case that most of the column has."""
    if cells.nunique() > cells.str.lower().nunique():
        styles = cells.str.lower(), cells.str.capitalize(), cells.str.upper()
        return max(styles, key=lambda style: counts[(style == cells).fillna(False)].sum())
    return cells


def _as_text(cells: pd.Series) -> pd.Series:
    """The dtype that this version of pandas gives text, with NaN for missing cells."""
    if pd.Series([""]).dtype != object:
        return cells.astype("str")
    return cells.astype(object).where(cells.notna(), float("nan"))


def convert(
    frame: pd.DataFrame, used: Collection[str], decimal: str | None, usual: str | None, typed: pd.DataFrame | None
) -> pd.DataFrame:
    """Read the text columns. Only `used` ones may raise or warn; `usual` is the format's decimal mark."""
    texts = {
        name: Column(cells, None if typed is None else typed[name])
        for name, cells in frame.items()
        if cells.dtype == TEXT
    }
    shown = {name: column.marks for name, column in texts.items() if len(column.marks) == 1}
    shown |= {name: {"."} for name in frame if frame[name].dtype == float and typed is None}
    marks = set().union(*(shown[name] for name in used if name in shown)) or set().union(*shown.values())
    frame = frame.copy(deep=False)
    for name, column in texts.items():
        mark = decimal or _inferred(column, marks, usual, any(name in shown for name in used))
        if name in used:
            frame[name] = column.read(mark)
            continue
        try:
            frame[name] = column.read(mark) if column.marks else _as_text(frame[name])
        except InputError:
            frame[name] = _as_text(frame[name])
    return frame


def _inferred(column: Column, marks: set[str], usual: str | None, trusted: bool) -> str | None:
    """The mark for a column that fits both, given the `marks` that other columns show."""
    if usual and len(column.marks) == 2 and column.bare.str.contains(usual, regex=False).any():
        # In a comma-separated file 1.234 is a fraction, unless a column of the model says otherwise.
        return None if trusted and marks != {usual} else usual
    return next(iter(marks)) if len(marks) == 1 else None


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
    has_numbers = any(map(marks_of, filled[first]))
    for i in reversed([i for i in filled if i < first]):
        like_names = len(filled[i]) >= min(2, usual - 1) and not any(map(marks_of, filled[i]))
        if like_names and (has_numbers or (i == first - 1 and not rows[i][0] and len(filled[i]) == usual - 1)):
            return i
    return first


def name_columns(body: pd.DataFrame, header: list[str], line: int, wanted: set[str] | None) -> dict[int, str]:
    """A distinct name for each column, leaving out those with neither name nor cells."""
    header = [tidy(cell) for cell in header]
    marks = [marks_of(name) for name in header if name]
    if not hits(header, wanted or set()) and (all(marks) or any(len(mark) == 1 for mark in marks)):
        raise InputError(f"Line {line} holds data ({listing(header, 4)}). Add a row of column names above it.")
    names: dict[int, str] = {}
    for i, name in enumerate(header):
        if not name and body[i].isna().all():
            continue
        first = header.index(name)
        if name and first < i and (wanted is None or name in wanted) and not body[i].equals(body[first]):
            raise InputError(f"Line {line}: columns {first + 1} and {i + 1} are both {name!r}. Rename one.")
        name = name or f"Unnamed: {i}"
        while name in names.values() or (name != header[i] and name in header):
            name += ".1"
        names[i] = name
    return names


def data_rows(body: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Drop empty rows, repeats of the header and, with a warning, units and the footer."""
    body = body.dropna(how="all")
    if all(body.dtypes == TEXT):
        repeats = [body[i].fillna("") == tidy(name) for i, name in enumerate(header)]
        body = body[~np.logical_and.reduce(repeats).astype(bool)]
        # Units under the names, as in "(kg)" or "-", would otherwise pass as missing values.
        if len(body) > 1 and body.iloc[0].dropna().str.fullmatch(r"\(\D*\)|\[\D*\]|-").all():
            warn(f"Left out line {body.index[0]}, which holds units or nothing.")
            body = body.iloc[1:]
    end = len(body)
    while end > 1 and len(body) - end < HEAD and _is_footer(body, end - 1):
        end -= 1
    if end < len(body):
        label = body.iloc[end].dropna().iloc[0]
        warn(f"Left out the footer from line {body.index[end]} on ({label[:60]!r}).")
    body = body.iloc[:end]
    for i in body.columns[body.dtypes == TEXT]:
        cells = body[i].drop_duplicates()
        for line, label in cells[cells.str.match(f"(?:{_TOTAL}):?$", case=False, na=False)].items():
            warn(f"Line {line} ({label!r}) is read as data. Delete it if it sums other rows.")
    return body


def _is_footer(body: pd.DataFrame, position: int) -> bool:
    cells = body.iloc[position].dropna()
    label = cells.iloc[0]
    if not isinstance(label, str) or marks_of(label):
        return False
    if body[cells.index[0]].iloc[:position].isin([label]).any():  # a level, whatever it says
        return False
    # One word alone may be a row with missing values, or a typing error; a phrase is a note.
    apart = body.index[position] - body.index[position - 1] > 1
    note = (
        len(cells) == 1
        and (apart or " " in label or not re.search(r"\w", label))
        and body.iloc[:HEAD].count(axis=1).median() > 1
    )
    return bool(note or _FOOTER.fullmatch(label))


def refuse_totals(frame: pd.DataFrame, used: Collection[str]) -> None:
    """Catch a totals row by its arithmetic, since its label may be absent or in any language."""
    numbers = frame.select_dtypes("number")
    last, above = numbers.iloc[-1].astype(float), numbers.iloc[:-1]
    sums = [
        name
        for name, total in last.dropna().items()
        # A sum of few terms may match by chance.
        if total and math.isclose(total, above[name].sum()) and above[name].abs().gt(0).sum() > 3
    ]
    matched = [name for name in sums if name in used]
    if matched and (len(sums) > 1 or len(sums) == last.count()):
        raise InputError(
            f"Line {frame.index[-1]} looks like totals: {last[matched[0]]:.10g} is the sum of column "
            f"{matched[0]!r}. Delete the row, or move it up if it is data."
        )
