"""Named arrays as the xarray `Dataset` that ArviZ reads."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from pmlik.parameters import Values, Variable


def dataset(variables: Iterable[Variable], values: Mapping[str, np.ndarray], chains: int | None) -> xr.Dataset:
    """Values with a leading axis of draws, or with none if ``chains`` is None.

    An array may lack its variable's trailing dimensions, as a joint density does.
    """
    data, coords = {}, dict[str, Any]()
    for variable in variables:
        array, leading = np.asarray(values[variable.name]), [] if chains is None else ["chain", "draw"]
        if chains is not None:
            array = array.reshape(chains, -1, *array.shape[1:])
            coords |= {"chain": range(chains), "draw": range(array.shape[1])}
        dims = []
        for at, (dim, length) in enumerate(zip(variable.coords, array.shape[len(leading) :], strict=False)):
            fits = len(variable.coords[dim]) == length
            dims.append(dim if fits else f"{variable.name}_dim_{at}")
            coords[dims[-1]] = variable.coords[dim] if fits else range(length)
        data[variable.name] = ([*leading, *dims], array)
    return xr.Dataset(data, {dim: _coordinate(along) for dim, along in coords.items()})


def _coordinate(along: Any) -> np.ndarray:
    return np.arange(len(along)) if isinstance(along, range) else np.asarray(along)


def described(values: Values, known: Iterable[Variable]) -> list[Variable]:
    """A variable for each batch of values: the known one of its name, or one with numbered dimensions."""
    by_name = {variable.name: variable for variable in known}
    return [
        by_name.get(name) or Variable(name, {f"{name}_dim_{at}": range(n) for at, n in enumerate(value.shape[1:])})
        for name, value in values.items()
    ]
