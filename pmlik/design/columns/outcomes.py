"""The outcomes of a labelled response and their order, as a model's first data settles them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from pmlik import limits
from pmlik.design.columns import frames
from pmlik.errors import InputError, listing, warn
from pmlik.families.family import Family

_BINARY_CODINGS = ({0, 1}, {1, 2}, {-1, 1})
_GLANCE = 100  # rows that usually show a response to be continuous, and save a pass over the rest


def stated_levels(family: Family, given: Any) -> tuple[Any, ...]:
    """A builder's ``levels``, checked as far as it can be without the data."""
    if given is None:
        return ()
    if not family.values.labelled:
        raise InputError(f"levels orders the outcomes of a labelled response. The {family.name} family takes numbers.")
    is_in_order = isinstance(given, Iterable) and not isinstance(given, str | Mapping | Set)
    levels = pd.Series(list(given) if is_in_order else [], dtype=object)
    are_labels = levels.map(pd.api.types.is_scalar).all() and levels.notna().all()
    if len(levels) < 2 or not are_labels or not levels.is_unique:
        raise InputError(
            f"levels lists two or more outcomes in order, once each, as in ['low', 'high'], not {given!r}."
        )
    if family.support == "binary" and len(levels) > 2:
        raise InputError(f"A {family.name} response has two levels, failure and then success, not {listing(levels)}.")
    return tuple(level.item() if isinstance(level, np.generic) else level for level in levels)


def learn_levels(family: Family, column: pd.Series, stated: Sequence[Any], keeps_unused: bool) -> tuple[Any, ...]:
    """The outcomes that the response's codes stand for; none where it is 0 and 1, or no and yes."""
    is_zeros_and_ones = family.support == "binary" and (not frames.is_text(column) or frames.truths(column) is not None)
    if is_zeros_and_ones and not stated:
        return ()
    column = column.dropna()  # where an interval stands in for the response
    if column.empty and not stated:
        raise InputError(f"Column {column.name!r} holds no outcome. List them as levels.")
    levels = _spelt_as_in(column, stated) if stated else _found_in(column, keeps_unused)
    limits.require(len(levels), limits.OUTCOME_LEVELS, f"outcomes in {column.name!r}", "Is it continuous?")
    if stated:
        if not keeps_unused:
            _warn_of_unused(column, levels)
        return tuple(levels)
    _require_outcomes(family, column, levels)
    return tuple(_in_order(column, levels) if family.is_ordinal else levels)


def _found_in(column: pd.Series, keeps_unused: bool) -> list[Any]:
    """An outcome with no rows would send a cutpoint or the reference's log odds to infinity."""
    seen = frames.levels_of(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and (keeps_unused or len(seen) < 2):
        return column.cat.categories.tolist()
    return seen


def _warn_of_unused(column: pd.Series, levels: Sequence[Any]) -> None:
    seen = frames.levels_of(column)
    if len(seen) > 1 and (unused := [level for level in levels if level not in seen]):
        warn(
            f"No row of {column.name!r} is {listing(map(repr, unused))}. The posterior allows for that, but the MLE "
            "is on an edge or does not exist. To fit the other outcomes alone, list only those as levels."
        )


def _require_outcomes(family: Family, column: pd.Series, levels: Sequence[Any]) -> None:
    is_too_many = family.support == "binary" and len(levels) > 2
    if len(levels) < 2 or (is_too_many and column.nunique() < 2):
        raise InputError(
            f"Column {column.name!r} holds only {frames.levels_of(column)[0]!r}. List its outcomes as levels."
        )
    if is_too_many:
        rarest = column.value_counts()[levels].idxmin()
        problem = f"a bernoulli response has two values, not {listing(levels)}"
        frames.refuse(column, (column == rarest).to_numpy(), problem)
    if any(isinstance(level, float) for level in levels):
        frames.refuse(column, frames.numbers(column) % 1 != 0, "a category is text or a whole number")


def _number(level: Any) -> float | None:
    try:
        number = float(level)
    except TypeError, ValueError:
        return None
    return number if np.isfinite(number) else None


def _in_order(column: pd.Series, levels: list[Any]) -> list[Any]:
    """Only an ordered Categorical, or numbers, say which outcome is above which."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return levels
    numbers = {_number(level) for level in levels} - {None}
    if len(numbers) == len(levels):
        by_size = sorted(levels, key=float)
        if levels in (by_size, sorted(levels, key=str)):  # any other order of a Categorical's may be meant
            return by_size
    raise InputError(
        f"The order of the outcomes in {column.name!r} is not known: {listing(map(repr, levels))}. "
        "List them from lowest to highest, as levels=[...] in Python or --levels A,B,C on the command line."
    )


def _spelt_as_in(column: pd.Series, stated: Sequence[Any]) -> list[Any]:
    """The column's own value for each level, which may be 5 for "5": a command line has only text."""
    seen = frames.levels_of(column)
    by_text, by_number = {str(value): value for value in seen}, {_number(value): value for value in seen}
    holds_numbers = not any(isinstance(value, str) for value in seen)

    def spelt(level: Any) -> Any:
        if (number := _number(level)) is None or str(level) in by_text:
            return by_text.get(str(level), level)
        unseen = (int(number) if number.is_integer() else number) if holds_numbers else str(level)
        return by_number.get(number, unseen)

    levels = list(map(spelt, stated))
    if len(set(levels)) < len(levels):
        raise InputError(f"levels lists an outcome twice: {listing(map(repr, stated))}.")
    frames.refuse(column, ~column.isin(levels).to_numpy(), f"levels lists only {listing(map(repr, levels))}")
    return levels


def as_positions(ends: pd.Series, levels: Sequence[Any]) -> pd.Series:
    """The ends of intervals, which are outcomes or open, as codes. A file has only text, so 5 and "5" are one."""
    codes, given = pd.factorize(ends)
    known = {"-inf": -np.inf, "inf": np.inf} | {_key(level): at for at, level in enumerate(levels)}
    positions = np.array([*(known.get(_key(end), np.nan) for end in given), np.nan])[codes]
    problem = f"an end is -inf, inf or one of the outcomes {listing(map(repr, levels))}"
    frames.refuse(ends, np.isnan(positions) & (codes >= 0), problem)
    return pd.Series(positions, ends.index, name=ends.name)


def _key(level: Any) -> Any:
    number = _number(level)
    return str(level) if number is None else number


def could_be_meant_as_bernoulli(family: Family) -> bool:
    return family.base.name == "logistic"


def refuse_binary_response(column: pd.Series) -> None:
    if column.head(_GLANCE).nunique() > 2:
        return
    values = set(column.unique())
    if values in _BINARY_CODINGS or (len(values) == 2 and frames.is_text(column)):
        raise InputError(
            f"Column {column.name!r} has two outcomes, and the logistic family is a continuous distribution. "
            "For logistic regression, use the family 'bernoulli'."
        )
