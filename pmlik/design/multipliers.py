"""The options that multiply a parameter by a known amount in each row: ``se``, ``precision`` and ``exposure``.

Known standard errors multiply a sigma that is fixed at 1. A regression's exposure joins its offset, as a log.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from pmlik.design.columns import frames
from pmlik.design.columns.response import LARGEST, Table
from pmlik.design.matrices.predictors import Predictor
from pmlik.domains import POSITIVE
from pmlik.errors import InputError
from pmlik.families.family import Family

SCALE = "sigma"
OF_SCALE = ("se", "precision")
ROLES = (*OF_SCALE, "exposure")
_SCALED_FAMILIES = ("normal", "lognormal", "student_t")
_WORDS = {"se": "a standard error", "precision": "a precision", "exposure": "an exposure"}


def key_of(parameter: str) -> str:
    """Its multiplier's name, in a table and in a kernel."""
    return f"times:{parameter}"


def _scale(family: Family, roles: Collection[str]) -> list[str]:
    given = [role for role in OF_SCALE if role in roles]
    if len(given) > 1:
        raise InputError("Give se if the standard errors are known, or precision if only their ratios are; not both.")
    if given and family.name not in _SCALED_FAMILIES:
        raise InputError(
            f"{given[0]} sets each row's sigma in the families {', '.join(_SCALED_FAMILIES)}, not in {family.name}."
        )
    return [SCALE] if given else []


def _rate(family: Family, predictors: Sequence[Predictor]) -> list[str]:
    if predictors and predictors[0].link_name != "log":
        raise InputError(
            f"exposure multiplies the mean, so it needs a log link, and this {family.name} model's is "
            f"{predictors[0].link_name}. To add a column's log to the predictor, write offset(log(t)) in the formula."
        )
    has_rate = family.values.discrete and family.domains.get(str(family.location)) == POSITIVE
    if not (predictors or has_rate):
        raise InputError(f"exposure multiplies the mean of a count, which is no parameter of {family.name}.")
    return [] if predictors else [str(family.location)]


def multiplied(family: Family, roles: Collection[str], predictors: Sequence[Predictor]) -> tuple[str, ...]:
    """The parameters that have a multiplier. It refuses the options that have no meaning in the model."""
    return (*_scale(family, roles), *(_rate(family, predictors) if "exposure" in roles else ()))


def _positive(role: str, column: pd.Series) -> np.ndarray:
    values = frames.numbers(column)
    frames.refuse(column, ~((values > 0) & np.isfinite(values)), f"{_WORDS[role]} must be a finite number above 0")
    frames.refuse(column, (values > LARGEST) | (values < 1 / LARGEST), "it would overflow. Change the units")
    return values


def with_multipliers(table: Table, roles: Mapping[str, pd.Series], location: str) -> Table:
    values, found = {role: _positive(role, roles[role]) for role in ROLES if role in roles}, {}
    if "se" in values:
        found[key_of(SCALE)] = values["se"]
    if "precision" in values:
        found[key_of(SCALE)] = values["precision"] ** -0.5
    if "exposure" in values and f"X:{location}" in table:
        found[f"offset:{location}"] = table.get(f"offset:{location}", 0) + np.log(values["exposure"])
    elif "exposure" in values:
        found[key_of(location)] = values["exposure"]
    return table | found


def precision_weights(table: Table) -> np.ndarray:
    """The weights of least squares."""
    return table["weight"] / table[key_of(SCALE)] ** 2 if key_of(SCALE) in table else table["weight"]
