"""Refusing text that is really a quantity, which as a factor would get a coefficient for each value."""

import re

import numpy as np
import pandas as pd

from pmlik.design.columns.frames import refuse
from pmlik.design.matrices.aliases import in_formula

_MOST_NUMBERED_LEVELS = 20  # more whole numbers than this are a measurement, and not codes
_DAY, _MONTH = r"(?:[0-2]?\d|3[01])(?:st|nd|rd|th)?", r"(?:0?[1-9]|1[0-2])"
_YEAR, _ANY_YEAR = r"[12]\d{3}", r"(?:[12]\d{3}|\d\d)"
_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY, _SIGN, _GAP = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", r"[-/.] ?", r"[-/., ]{0,2}"
_DATES = (
    f"{_YEAR}{_SIGN}{_MONTH}(?:{_SIGN}{_DAY})?",
    f"{_DAY}{_SIGN}{_DAY}{_SIGN}{_ANY_YEAR}",
    f"{_MONTH}[-/]{_YEAR}",
    f"(?:{_DAY}{_GAP})?{_MONTH_NAME}{_GAP}{_ANY_YEAR}",
    f"{_MONTH_NAME}{_GAP}{_DAY}(?:{_GAP}{_ANY_YEAR})?",
    f"{_DAY}{_GAP}{_MONTH_NAME}",
    f"{_YEAR}{_GAP}{_MONTH_NAME}(?:{_GAP}{_DAY})?",
)
_TIME = r"[012]?\d:[0-5]\d.*"
# By shape alone: a parser would also take "May", "T1" and "10-20" for dates.
_DATE = re.compile(rf"(?:{_WEEKDAY})?(?:{'|'.join(_DATES)})(?:(?:T|,? +){_TIME})?", re.IGNORECASE)


def require_factor(column: pd.Series) -> None:
    """For a column that a term names outright. A Categorical is a factor by the user's own choice."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    distinct = pd.Series(column.unique())
    words = distinct.astype(str).str.strip()
    remedy = f"Write C({in_formula(str(column.name))}) if it is a factor"

    def rows_with(chosen: pd.Series) -> np.ndarray:
        return column.isin(distinct[chosen]).to_numpy()

    parsed = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    if _are_most(numeric := rows_with(parsed.notna())):
        refuse(column, ~numeric, f"the rest of the column is numbers. {remedy}")
        if len(words) > _MOST_NUMBERED_LEVELS or (parsed % 1).any():
            refuse(column, numeric, f"its numbers are stored as text. Convert it with pd.to_numeric. {remedy}")
    elif _are_most(dated := rows_with(words.map(_DATE.fullmatch).notna())):
        refuse(column, dated, f"it holds dates. Convert it to numbers, such as days. {remedy}")


def _are_most(rows: np.ndarray) -> bool:
    return bool(rows.mean() > 0.5)
