"""The values that a user holds parameters at: whole arrays by name, and single entries by label."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pmlik.errors import InputError
from pmlik.parameters import Values, Variable, labels_of, match


def as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be fixed at a number, not at {value!r}.") from None


def _checked(variable: Variable, value: np.ndarray) -> np.ndarray:
    try:
        array = np.broadcast_to(value, variable.shape)
    except ValueError:
        raise InputError(f"{variable.name} has shape {variable.shape}, so it cannot be fixed at {value}.") from None
    if not variable.domain.contains(array).all():
        raise InputError(f"{variable.name} cannot be fixed at {value}: it takes {variable.domain}.")
    return array


def entries_of(variable: Variable, fixed: Mapping[str, Any]) -> np.ndarray:
    """Each label's fixed value, or NaN where it is free. A label wins over its variable's name."""
    whole = np.broadcast_to(fixed.get(variable.name, np.nan), variable.shape).flat
    return np.array([fixed.get(label, value) for label, value in zip(variable.labels, whole, strict=True)], dtype=float)


def _keys(variables: Sequence[Variable]) -> list[str]:
    return list(dict.fromkeys([*(variable.name for variable in variables), *labels_of(variables)]))


def addressed_to(variables: Sequence[Variable], given: Mapping[str, Any]) -> dict[str, Any]:
    """The part of ``given`` that names these variables or their labels."""
    own = {}
    for key, value in given.items():
        try:
            match(key, _keys(variables))
        except InputError:
            continue
        own[key] = value
    return own


def settled(given: Mapping[str, Any], variables: Sequence[Variable], divisible: Collection[str]) -> Values:
    """By name where all of a variable is fixed, and by label where part is. Only the ``divisible`` allow that."""
    by_name, keys, stated = {variable.name: variable for variable in variables}, _keys(variables), {}
    for key, value in given.items():
        if (name := match(key, keys)) in stated:
            raise InputError(f"{name} is fixed twice.")
        stated[name] = _checked(by_name.get(name, Variable(name)), as_numbers(name, value))
    fixed = {}
    for variable in by_name.values():
        entries = entries_of(variable, stated)
        held = {label: np.asarray(x) for label, x in zip(variable.labels, entries, strict=True) if not np.isnan(x)}
        if len(held) == len(entries):
            fixed[variable.name] = _checked(variable, entries.reshape(variable.shape))
        elif held and variable.name not in divisible:
            raise InputError(
                f"{next(iter(held))} cannot be fixed alone, as only a regression's coefficients can. Fix all of "
                f"{variable.name} with a list, or give a narrow prior."
            )
        else:
            fixed |= held
    return fixed
