"""The response, with its trials, weights, censoring and truncation, as checked arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmlik import limits
from pmlik.design.columns import frames, outcomes
from pmlik.design.columns.frames import refuse
from pmlik.errors import InputError, listing
from pmlik.families.censoring import LIMITS
from pmlik.families.family import Family
from pmlik.families.support import SUPPORTS

type Table = dict[str, np.ndarray]  # rows run along the last axis

LARGEST = 1e100  # leaves room to square and sum values without overflow
_OTHER_WEIGHTS = (
    ", as they count how often each row occurred. For a variance of sigma**2 / w use precision=; for known standard "
    "errors, se=; for time or area at risk, exposure=; and for the size behind a proportion, trials=. Survey or "
    "sampling weights do not give a likelihood"
)
# By support: the ends that it leaves out, and what to do about a response that has them.
_AT_ENDS = {
    "positive": ((0,), "For true zeros, use 'hurdle_gamma'; for values under a detection limit, interval="),
    "unit": ((0, 1), "For exact zeros and ones, use 'zero_one_inflated_beta'; for a count in some trials, 'binomial'"),
}


def _codes(family: Family, column: pd.Series, levels: Sequence[Any]) -> np.ndarray:
    if levels:
        codes = pd.Index(levels).get_indexer(column)
        refuse(column, (codes < 0) & column.notna().to_numpy(), f"the model's outcomes are {listing(levels)}")
        return np.where(codes < 0, np.nan, codes)
    return _zeros_and_ones(column) if family.values.labelled else frames.numbers(column)


def _zeros_and_ones(column: pd.Series) -> np.ndarray:
    known = frames.truths(column) if frames.is_text(column) else None
    return frames.numbers(column) if known is None else known


def counts(column: pd.Series, what: str) -> np.ndarray:
    values = frames.numbers(column)
    rule = f"{what} are whole numbers of 0 or more"
    refuse(column, ~SUPPORTS["nonnegative"].contains(values), rule)
    refuse(column, values != np.floor(values), rule + _OTHER_WEIGHTS * (what == "weights"))
    return values


def _censoring(y: np.ndarray, roles: Mapping[str, pd.Series]) -> tuple[np.ndarray, np.ndarray]:
    """The interval that holds each value; its ends are equal for an exact one."""
    if "event" in roles:
        event = _zeros_and_ones(roles["event"])
        refuse(roles["event"], (event != 0) & (event != 1), "event is 1 for observed and 0 for right-censored")
        return y, np.where(event == 1, y, np.inf)
    if "lower" not in roles:
        return y, y
    lower, upper = frames.numbers(roles["lower"]), frames.numbers(roles["upper"])
    for end, other in (("lower", upper), ("upper", lower)):
        lone = roles[end].isna().to_numpy() & ~np.isnan(other)
        refuse(roles[end], lone, "write -inf or inf for an interval's open end")
    refuse(roles["lower"], lower > upper, "it is above the interval's upper end")
    return np.where(np.isnan(lower), y, lower), np.where(np.isnan(upper), y, upper)


def _limits(family: Family, column: pd.Series, roles: Mapping[str, pd.Series], table: Table, top: Any) -> Table:
    """Censoring and truncation as half-open intervals, with an infinite end where one does not bind."""
    support, y = family.values, table["y"]
    lower, upper = _censoring(y, roles)
    exact, shown = lower == upper, roles.get("lower", column)
    y = np.where(exact, lower, y)
    _check_support(family, pd.Series(y, column.index, name=column.name), table, exact)
    low = frames.numbers(roles["low"]) if "low" in roles else np.full(len(y), -np.inf)
    high = frames.numbers(roles["high"]) if "high" in roles else np.full(len(y), np.inf)
    refuse(column, exact & ((y < low) | (y > high)), "it lies outside the truncation limits")
    low, bottom = support.before(low), support.bottom
    if support.discrete:
        lower, upper, high = np.floor(lower), np.floor(upper), np.floor(high)
    if "event" in roles:
        refuse(column, lower < bottom, f"the {family.name} family takes {support.words}")
    refuse(shown, np.maximum(low, bottom) >= np.minimum(high, top), "its truncation limits leave no possible value")
    lower, upper = np.maximum(lower, np.maximum(low, bottom)), np.minimum(upper, np.minimum(high, top))
    refuse(shown, ~exact & (lower >= upper), "no value that the family and truncation allow is in its interval")
    ends = {
        "lower": np.where(exact | (lower <= bottom), -np.inf, lower),
        "upper": np.where(exact | (upper >= top), np.inf, upper),
        "low": np.where(low <= bottom, -np.inf, low),
        "high": np.where(high >= top, np.inf, high),
    }
    inside = np.where(np.isinf(ends["upper"]), lower + support.discrete, upper)
    both = np.isfinite(ends["lower"]) & np.isfinite(ends["upper"]) & (not support.discrete)
    stand_in = np.where(exact, y, np.where(both, (ends["lower"].clip(-1e300) + upper) / 2, inside))
    vacuous = ~exact & np.isinf(ends["lower"]) & np.isinf(ends["upper"])
    return {"y": stand_in, "vacuous": vacuous} | {name: end for name, end in ends.items() if np.isfinite(end).any()}


def _arcs(family: Family, column: pd.Series, roles: Mapping[str, pd.Series], table: Table) -> Table:
    """Limits on a circle. An interval that passes ±π is kept with its ends reversed."""
    if "event" in roles:
        raise InputError("No angle is later than another, so event= has no meaning. Give arcs as interval=.")
    for end in roles.keys() & {"low", "high"}:
        given = frames.numbers(roles[end])
        refuse(roles[end], np.isfinite(given) & (np.abs(given) > np.pi), "truncation limits lie from -π to π")
    lower, upper = _censoring(table["y"], roles)
    lower, upper = np.where(np.isinf(lower), -np.pi, lower), np.where(np.isinf(upper), np.pi, upper)
    shown, width = roles.get("lower", column), upper - lower
    passes = (width > 0) & ((lower < -np.pi) | (upper > np.pi))
    is_on_circle = (upper >= -np.pi) & (lower <= np.pi) & (width < 2 * np.pi)
    refuse(shown, passes & ~is_on_circle, "an arc is in radians, under a turn long, and reaches into -π to π")
    if roles.keys() & {"low", "high"}:
        refuse(shown, passes, "a truncated angle's arc cannot pass ±π")
    if not passes.any():
        return _limits(family, column, roles, table, np.pi)
    middle = np.angle(np.exp(0.5j * (lower + upper)))
    plain = {"lower": np.where(passes, middle, lower), "upper": np.where(passes, middle, upper)}
    found = _limits(
        family,
        column,
        {name: pd.Series(ends, shown.index, name=shown.name) for name, ends in plain.items()},
        table,
        np.pi,
    )
    return found | {
        "lower": np.where(passes, lower + 2 * np.pi * (lower < -np.pi), found.get("lower", -np.inf)),
        "upper": np.where(passes, upper - 2 * np.pi * (upper > np.pi), found.get("upper", np.inf)),
    }


def _check_support(family: Family, column: pd.Series, table: Table, rows: Any = True) -> None:
    y = column.to_numpy()
    is_outside, problem = rows & ~family.values.contains(y), f"the {family.name} family takes {family.values.words}"
    if family.support in _AT_ENDS and is_outside.any():
        ends, remedy = _AT_ENDS[family.support]
        refuse(column, is_outside & ~np.isin(y, ends), problem)
        problem = f"{problem}. {remedy}"
    refuse(column, is_outside, problem)
    refuse(column, rows & (np.abs(y) > LARGEST), "its square would overflow. Change the units")
    if "trials" in table:
        refuse(column, rows & (y > table["trials"]), "there cannot be more successes than trials")


def _require_tails(family: Family, table: Table) -> None:
    if not family.can_be_censored:
        reason = "two outcomes leave nothing to be partly known" if family.has_order else "its responses have no order"
        reason = "that takes a response of one column" if family.multivariate else reason
        raise InputError(f"The {family.name} family cannot be censored or truncated: {reason}.")
    if family.tails_are_sums:
        what = f"trials in a row of a censored or truncated {family.name}"
        limits.require(table["trials"].max(), limits.SUMMED_TRIALS, what, "Use 'binomial' with a group for each row.")


def read_response(
    family: Family, columns: Sequence[pd.Series], levels: Sequence[Any], roles: Mapping[str, pd.Series]
) -> Table:
    """``roles`` holds the columns given as trials, weights, event, and the ends of intervals."""
    column = columns[0]
    table = {"weight": counts(roles["weights"], "weights") if "weights" in roles else np.ones(len(column))}
    if "trials" in roles:
        table["trials"] = counts(roles["trials"], "trials")
    codes = [_codes(family, each, () if family.multivariate else levels) for each in columns]
    table["y"] = np.array(codes if family.multivariate else codes[0])
    if roles.keys() & {"event", "lower", "low", "high"}:
        _require_tails(family, table)
        if family.support == "angle":
            return table | _arcs(family, column, roles, table)
        if levels:
            roles = {r: outcomes.as_positions(given, levels) if r in LIMITS else given for r, given in roles.items()}
        top = len(levels) - 1 if levels else table.get("trials", family.values.high)
        return table | _limits(family, column, roles, table, top)
    for each, values in zip(columns, codes, strict=True):
        _check_support(family, pd.Series(values, each.index, name=each.name, copy=False), table)
    return table
