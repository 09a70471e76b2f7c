"""Gathering the data and the per-row options that a builder was given into one frame."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmlik.design import partitions
from pmlik.design.columns import frames
from pmlik.design.design import Design
from pmlik.errors import InputError, unknown

_PAIRS = {"interval": ("lower", "upper"), "truncation": ("low", "high")}
_OPTIONS = ("trials", "weights", "event", "offset", *_PAIRS)


def _roles(options: Mapping[str, Any]) -> dict[str, Any]:
    roles: dict[str, Any] = {}
    for option, given in options.items():
        if option not in _OPTIONS:
            raise unknown("option", option, _OPTIONS)
        if option not in _PAIRS or given is None:
            roles |= dict.fromkeys(_PAIRS.get(option, [option]), given)
        elif not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError(f"{option} must be a pair, (lower, upper), with None for an open end.")
        else:
            opens = (-np.inf, np.inf) if option == "interval" else (None, None)
            roles |= {
                role: end if end is not None else o for role, end, o in zip(_PAIRS[option], given, opens, strict=True)
            }
    return roles


def _own_column(role: str) -> str:
    """The name under which an option given as an array joins the frame."""
    return f"{role}="


def _check_roles(design: Design) -> None:
    family, roles = design.family, design.roles
    if family.trials != ("trials" in roles):
        need = "needs the number of trials, as trials=" if family.trials else "takes no trials"
        raise InputError(f"The {family.name} family {need}.")
    if "event" in roles and "lower" in roles:
        raise InputError("Give censoring either as event or as interval, not as both.")
    if "offset" in roles and (not design.predictors or (family.support == "category" and not family.baseline)):
        raise InputError("An offset needs a regression with one linear predictor for the response.")
    for role, given in roles.items():
        if not isinstance(given, str) and np.isnan(given):
            raise InputError(f"{role} cannot be NaN.")


def _response_columns(design: Design, data: Any) -> dict[str, Any]:
    """The response of `iid` or `mixture`, by name."""
    if not design.family.multivariate:
        if hasattr(data, "columns") and len(data.columns) == 1:
            data = data[data.columns[0]]
        name = getattr(data, "name", None)
        return {design.response[0] if design.response else name if isinstance(name, str) and name else "y": data}
    if hasattr(data, "columns") or isinstance(data, Mapping):
        names = frames.column_names(data)
        columns = {str(name): values for name, values in frames.select(data, names).items()}
        columns = (
            {name: columns[name] for name in design.response} if columns.keys() == set(design.response) else columns
        )
    else:
        try:
            columns = {f"y{at}": column for at, column in enumerate(np.asarray(data).T if np.ndim(data) == 2 else [])}
        except ValueError:
            raise InputError("The rows of the data differ in length.") from None
    if len(columns) < 2 or (design.response and len(columns) != len(design.response)):
        raise InputError(
            f"The {design.family.name} family needs a table with {len(design.response) or 'two or more'} columns."
        )
    return dict(zip(design.response or columns, columns.values(), strict=True))


def gather(design: Design, data: Any, options: Mapping[str, Any]) -> tuple[Design, Any]:
    """The design with these options added to those it had, and a frame of the columns that it reads."""
    given = _roles(options)
    for role, column in design.roles.items():
        if column == _own_column(role) and role not in given:
            option = next((name for name, pair in _PAIRS.items() if role in pair), role)
            raise InputError(f"The model's {option} came as an array, so give {option}= for the new data too.")
    arrays = {_own_column(r): v for r, v in given.items() if v is not None and not isinstance(v, str | Real)}
    merged = {**design.roles, **{r: _own_column(r) if _own_column(r) in arrays else v for r, v in given.items()}}
    roles = {role: v if isinstance(v, str) else float(v) for role, v in merged.items() if v is not None}
    design = replace(design, roles=roles) if roles != design.roles else design
    _check_roles(design)
    if design.predictors:
        return design, _regression_frame(design, data, arrays)
    if named := [role for role, column in roles.items() if isinstance(column, str) and column not in arrays]:
        raise InputError(f"Here {named[0]} takes the values themselves. Column names are for regression.")
    if partitions.is_dask(data):
        frame = partitions.as_frame(data, arrays)
        names = [name for name in frame.columns if name not in arrays]
        renamed = frame.rename(columns=dict(zip(names, design.response, strict=False)))
        return replace(design, response=design.response or tuple(names)), renamed
    columns = _response_columns(design, data)
    return design if design.response else replace(design, response=tuple(columns)), frames.assemble(columns | arrays)


def _regression_frame(design: Design, data: Any, arrays: Mapping[str, Any]) -> Any:
    names = [name for name in design.columns() if name not in arrays]
    if partitions.is_dask(data):
        return partitions.as_frame(partitions.select(data, names), dict(arrays))
    # With intervals the response may be left out altogether.
    absent = [n for n in design.response if "lower" in design.roles and n not in frames.column_names(data)]
    frame = frames.assemble(frames.select(data, [name for name in names if name not in absent]) | dict(arrays))
    return frame.assign(**dict.fromkeys(absent, np.nan)) if absent else frame


def for_prediction(design: Design, data: Any, options: Mapping[str, Any]) -> tuple[Design, pd.DataFrame]:
    """The columns that new rows need. They must be complete, as each is owed a prediction."""
    arrays = {_own_column(role): v for role, v in options.items() if v is not None and not isinstance(v, str | Real)}
    given = {r: _own_column(r) if _own_column(r) in arrays else v for r, v in options.items() if v is not None}
    design = replace(design, roles={**design.roles, **given})
    for role, column in design.predictive_roles.items():
        if column == _own_column(role) and column not in arrays:
            raise InputError(f"The model's {role} came as an array, so give {role}= for the new rows.")
    names = [name for name in design.columns(with_response=False) if name not in arrays]
    columns = (frames.select(data, names) if names else {}) | arrays
    if not columns:
        count = 1 if data is None else len(next(iter(data.values())) if isinstance(data, Mapping) else data)
        return design, pd.DataFrame(index=data.index if isinstance(data, pd.DataFrame) else range(count))
    frame = frames.assemble(columns)
    for name in frame.columns:
        frames.refuse(frame[name], frame[name].isna().to_numpy(), "a prediction needs every predictor")
    return design, frame
