"""Gathering the data and the per-row options that a builder was given into one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmlik.design import multipliers, partitions
from pmlik.design.columns import frames
from pmlik.design.computed import computed
from pmlik.design.design import Design
from pmlik.design.matrices.left_side import columns_of
from pmlik.errors import InputError, listing, unknown

PAIRS = {"interval": ("lower", "upper"), "truncation": ("low", "high")}
SINGLES = ("trials", "weights", "offset", "event", *multipliers.ROLES)
_OPTIONS = (*SINGLES, *PAIRS)
_NEEDS_TRIALS = "needs the number of trials, as trials=. For a response of 0 and 1, use the family 'bernoulli'"
_TAKES_NO_TRIALS = "takes no trials. For successes in a number of trials, use the family 'binomial'"


def _roles(options: Mapping[str, Any]) -> dict[str, Any]:
    roles: dict[str, Any] = {}
    for option, given in options.items():
        if option not in _OPTIONS:
            raise unknown("option", option, _OPTIONS)
        if option not in PAIRS or given is None:
            roles |= dict.fromkeys(PAIRS.get(option, [option]), given)
        elif not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError(f"{option} must be a pair, (lower, upper), with None for an open end.")
        else:
            opens = (-np.inf, np.inf) if option == "interval" else (None, None)
            roles |= {
                role: end if end is not None else o for role, end, o in zip(PAIRS[option], given, opens, strict=True)
            }
    return roles


def _own_column(role: str) -> str:
    """The name under which an option given as an array joins the frame."""
    return f"{role}="


def _arrays_among(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are neither a column's name nor a number, by `_own_column`."""
    return {_own_column(role): v for role, v in given.items() if not isinstance(v, str | Real | None)}


def _option_of(role: str) -> str:
    return next((name for name, pair in PAIRS.items() if role in pair), role)


def columns_named(options: Mapping[str, Any]) -> list[str]:
    return [given for given in _roles(options).values() if isinstance(given, str)]


def _roles_in_formula(design: Design, given: Mapping[str, Any]) -> dict[str, Any]:
    left = design.left
    for role in (role for role in left.roles if given.get(role) is not None):
        raise InputError(f"{left.call}() in the formula gives the {_option_of(role)}, so leave that option out.")
    return {**left.given, **{role: _own_column(role) for role in left.computed}}


def _with_computed(frame: pd.DataFrame, roles: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    return frame.assign(**{_own_column(role): computed(frame, role, factors) for role, factors in roles.items()})


def _check_roles(design: Design) -> None:
    family, roles = design.family, design.roles
    if family.trials != ("trials" in roles):
        raise InputError(f"The {family.name} family {_NEEDS_TRIALS if family.trials else _TAKES_NO_TRIALS}.")
    if "event" in roles and "lower" in roles:
        raise InputError("Give censoring either as event or as interval, not as both.")
    if "offset" in roles and (not design.predictors or (family.support == "category" and not family.baseline)):
        raise InputError("An offset needs a regression with one linear predictor for the response.")
    multipliers.multiplied(family, roles, design.predictors)
    for role, given in roles.items():
        if not isinstance(given, str) and np.isnan(given):
            raise InputError(f"{role} cannot be NaN.")


def _response_names(design: Design, given: Sequence[Any]) -> dict[str, Any]:
    """For each column of the response, the one of a table's that supplies it."""
    wanted, by_name = design.response, {str(name): name for name in given}
    if not design.family.multivariate:
        if len(given) != 1:
            raise InputError(f"The data must be one value a row, not the columns {listing(given)}. Pick one.")
        has_name = isinstance(given[0], str) and given[0]
        return {wanted[0] if wanted else given[0] if has_name else "y": given[0]}
    if len(given) < 2 or (wanted and len(given) != len(wanted)):
        raise InputError(f"The {design.family.name} family needs a table with {len(wanted) or 'two or more'} columns.")
    if by_name.keys() == set(wanted):
        return {name: by_name[name] for name in wanted}
    if any(name in wanted and name != wanted[at] for at, name in enumerate(by_name)):
        raise InputError(f"The model's columns are {listing(wanted)}, but the data's are {listing(given)}.")
    return dict(zip(wanted or map(str, given), given, strict=True))


def _as_table(design: Design, data: Any) -> Any:
    """The data of `iid` or `mixture`, as something with named columns."""
    if frames.is_frame(data) or (design.family.multivariate and isinstance(data, Mapping)):
        return data
    if not design.family.multivariate:
        name = getattr(data, "name", None)
        return {name if isinstance(name, str) else "y": data}
    try:
        return {f"y{at}": column for at, column in enumerate(np.asarray(data).T if np.ndim(data) == 2 else [])}
    except ValueError:
        raise InputError("The rows of the data differ in length.") from None


def _sample_frame(design: Design, data: Any, arrays: Mapping[str, Any]) -> tuple[tuple[str, ...], Any]:
    """The response's names, and a frame of it beside the options."""
    table = partitions.as_frame(data) if frames.is_dask(data) else _as_table(design, data)
    sources = _response_names(design, frames.column_names(table))
    columns = frames.select(table, sources.values())
    if frames.is_dask(data):
        renamed = table[list(columns)].rename(columns={given: name for name, given in sources.items()})
        return tuple(sources), partitions.with_columns(renamed, arrays)
    return tuple(sources), frames.assemble({name: columns[given] for name, given in sources.items()} | dict(arrays))


def gather(design: Design, data: Any, options: Mapping[str, Any]) -> tuple[Design, Any]:
    """The design with these options added to those it had, and a frame of the columns that it reads."""
    given = _roles(options)
    given |= _roles_in_formula(design, given)
    for role, column in design.roles.items():
        if column == _own_column(role) and role not in given:
            option = _option_of(role)
            raise InputError(f"The model's {option} came as an array, so give {option}= for the new data too.")
    arrays = _arrays_among(given)
    merged = {**design.roles, **{r: _own_column(r) if _own_column(r) in arrays else v for r, v in given.items()}}
    roles = {role: v if isinstance(v, str) else float(v) for role, v in merged.items() if v is not None}
    if design.learnt and ("se" in roles) != ("se" in design.roles):
        raise InputError("se takes the place of sigma, so adding or removing it makes another model. Build that anew.")
    design = replace(design, roles=roles) if roles != design.roles else design
    _check_roles(design)
    if design.predictors:
        return design, _regression_frame(design, data, arrays)
    if named := [role for role, column in roles.items() if isinstance(column, str) and column not in arrays]:
        raise InputError(f"Here {named[0]} takes the values themselves. Column names are for regression.")
    response, frame = _sample_frame(design, data, arrays)
    return design if design.response else replace(design, response=response), frame


def _regression_frame(design: Design, data: Any, arrays: Mapping[str, Any]) -> Any:
    to_compute = design.left.computed
    names = [name for name in design.columns() if name not in {*arrays, *map(_own_column, to_compute)}]
    table = partitions.as_frame(data) if frames.is_dask(data) else data
    # With intervals the response may be left out altogether.
    absent = [n for n in design.response if "lower" in design.roles and n not in frames.column_names(table)]
    columns = frames.select(table, [name for name in names if name not in absent])
    if frames.is_dask(data):
        frame = partitions.with_columns(table[list(columns)], arrays)
    else:
        frame = frames.assemble(columns | dict(arrays))
    frame = frame.assign(**dict.fromkeys(absent, np.nan)) if absent else frame
    return partitions.mapped(frame, partial(_with_computed, roles=to_compute)) if to_compute else frame


def _trials_of_new_rows(design: Design, data: Any) -> np.ndarray:
    """For a formula that computes the trials, as ``cbind(s, f)`` does."""
    factors = design.left.computed["trials"]
    names = list(dict.fromkeys(name for text in factors for name in columns_of(text)))
    if data is None or not set(names) <= set(frames.column_names(data)):
        raise InputError(
            f"The new rows need their trials: give the columns {listing(names)}, or trials=. "
            "With trials=1 the mean is a probability."
        )
    return computed(frames.assemble(frames.select(data, names)), "trials", factors)


def _is_known(data: Any, given: str | float) -> bool:
    """Whether an option is known for every new row."""
    if not isinstance(given, str):
        return True
    is_column = data is not None and given in frames.column_names(data)
    return is_column and not frames.assemble(frames.select(data, [given]))[given].hasnans


def for_prediction(design: Design, data: Any, options: Mapping[str, Any]) -> tuple[Design, pd.DataFrame]:
    """The columns that new rows need. They must be complete, as each is owed a prediction.

    A mean seldom needs se or precision, so the design loses those where the rows lack them.
    """
    if "trials" in design.left.computed and options.get("trials") is None:
        options = {**options, "trials": _trials_of_new_rows(design, data)}
    arrays = _arrays_among(options)
    given = {r: _own_column(r) if _own_column(r) in arrays else v for r, v in options.items() if v is not None}
    for role in (role for role in multipliers.ROLES if role in given and role not in design.roles):
        raise InputError(f"The model was built without {role}, so its new rows cannot have one.")
    kept = {r: column for r, column in design.roles.items() if r not in multipliers.OF_SCALE or _is_known(data, column)}
    design = replace(design, roles=kept | given)
    for role, column in design.predictive_roles.items():
        if column == _own_column(role) and column not in arrays:
            raise InputError(f"The model's {role} came as an array, so give {role}= for the new rows.")
    # A grouping column may be left out, for the population; but not mistyped.
    present = [] if data is None else frames.column_names(data)
    absent = [
        name for name in design.only_grouping if name.casefold() not in [str(n).strip().casefold() for n in present]
    ]
    names = [name for name in design.columns(with_response=False) if name not in {*arrays, *absent}]
    columns = (frames.select(data, names) if names else {}) | arrays
    if not columns:
        count = 1 if data is None else frames.row_count(data)
        return design, pd.DataFrame(index=data.index if isinstance(data, pd.DataFrame) else range(count))
    frame = frames.assemble(columns)
    for name in frame.columns:
        frames.refuse(frame[name], frame[name].isna().to_numpy(), "a prediction needs every predictor")
    return design, frame
