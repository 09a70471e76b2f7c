"""Named arrays of parameters, their labels, and their place in one flat vector."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.domains import REAL, Domain
from pmlik.errors import InputError, unknown

type Values = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Variable:
    """A named array. ``coords`` maps each of its dimensions, in order, to the labels along it."""

    name: str
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    domain: Domain = REAL

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(along) for along in self.coords.values())

    @cached_property
    def labels(self) -> list[str]:
        """What ``az.summary`` prints for each scalar."""
        if not self.coords:
            return [self.name]
        return [f"{self.name}[{', '.join(map(str, at))}]" for at in itertools.product(*self.coords.values())]


def labels_of(variables: Iterable[Variable]) -> list[str]:
    return [label for variable in variables for label in variable.labels]


def batch_size(values: Values) -> int:
    return len(next(iter(values.values())))


def flatten(variables: Iterable[Variable], values: Mapping[str, np.ndarray]) -> np.ndarray:
    """A batch of named values as one column a label."""
    return np.concatenate([values[v.name].reshape(len(values[v.name]), -1) for v in variables], axis=1)


def safe_name(name: str) -> str:
    """A slash separates groups in PyMC, xarray and netCDF, so no variable's name can hold one."""
    return name.replace("/", "÷")


def _squeezed(name: object) -> str:
    return "".join(safe_name(str(name)).replace("`", "").split())


def match(name: object, valid: Iterable[str], kind: str = "parameter") -> str:
    """The valid name that the user meant, whatever their spacing."""
    valid = list(valid)
    if name in valid:
        return str(name)
    for candidate in valid:
        if _squeezed(candidate) == _squeezed(name):
            return candidate
    raise unknown(kind, name, valid)


def read_point(
    point: Mapping[str, Any], variables: Sequence[Variable], defaults: Mapping[str, np.ndarray] | None = None
) -> tuple[Values, tuple[int, ...]]:
    """Named values as a flat batch, and the batch's shape. Keys are names or labels; values broadcast."""
    by_name = {variable.name: variable for variable in variables}
    cells: dict[str, np.ndarray] = {}
    for variable in variables:
        if defaults and variable.name in defaults:
            cells |= zip(variable.labels, np.ravel(defaults[variable.name]), strict=True)
    for key, given in dict(point).items():
        name = match(key, [*by_name, *labels_of(variables)])
        variable = by_name.get(name, Variable(name))
        try:
            array = np.asarray(given, dtype=float)
            array = np.broadcast_to(array, np.broadcast_shapes(array.shape, variable.shape))
        except TypeError, ValueError:
            raise InputError(f"{name} needs numbers of shape {variable.shape}, not {given!r}.") from None
        flat = array.reshape(*array.shape[: array.ndim - len(variable.shape)], -1)
        cells |= zip(variable.labels, np.moveaxis(flat, -1, 0), strict=True)
    if missing := [label for label in labels_of(variables) if label not in cells]:
        raise InputError(f"The point has no value for {', '.join(missing[:8])}.")
    try:
        batch = np.broadcast_shapes(*(np.shape(cell) for cell in cells.values()))
    except ValueError as error:
        raise InputError(f"The point's values do not broadcast together: {error}") from None
    return {
        v.name: np.stack([np.broadcast_to(cells[label], batch) for label in v.labels], -1).reshape(-1, *v.shape)
        for v in variables
    }, batch


class Layout:
    """Variables laid end to end in a vector of unconstrained coordinates."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.variables = tuple(variables)
        self.index: dict[str, np.ndarray] = {}
        self.size = 0
        for variable in self.variables:
            shape = variable.domain.free_shape(variable.shape)
            self.index[variable.name] = self.size + np.arange(math.prod(shape)).reshape(shape)
            self.size += math.prod(shape)

    @cached_property
    def unitless(self) -> np.ndarray:
        return np.concatenate([v.domain.unitless(v.shape).ravel() for v in self.variables])

    def constrain(self, points: np.ndarray) -> Values:
        with np.errstate(all="ignore"):
            return {v.name: v.domain.report(points[:, self.index[v.name]]) for v in self.variables}

    def unconstrain(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return flatten(self.variables, {v.name: v.domain.unconstrain(values[v.name]) for v in self.variables})
