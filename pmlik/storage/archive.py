"""`save` and `load`: a model and its results in one netCDF file. docs/storage.md gives the format."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from pmlik.errors import InputError
from pmlik.model import Model
from pmlik.storage import values
from pmlik.storage.models import describe_model, restore_model
from pmlik.storage.results import describe_result, restore_result
from pmlik.storage.trees import checksummed
from pmlik.writing import replacing

FORMAT = 2
_OWN = "pmlik"  # the group that holds all but the first tree
_MALFORMED = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError)


@dataclass(frozen=True)
class Saved:
    """What `load` returns: the ``model``, and its ``results`` by the names that `save` was given."""

    model: Model
    results: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.model!r}\nResults: {', '.join(self.results) or 'none'}"


def save(model: Model, path: str | os.PathLike[str], **results: Any) -> None:
    """Write a built model, with its rows and any results, to one netCDF file.

    The file is read back before it takes the place of an old one, so a failure leaves that whole.
    It keeps the old one's permissions.

    Parameters
    ----------
    model
        From `iid`, `regression` or `mixture`.
    path
        The file to write, usually ending in ``.nc``.
    results
        By any names: this model's estimates, an `Influence`, a `Robustness`, DataTrees, Datasets, data
        frames and Series. ArviZ opens the file as the first DataTree.

    Raises
    ------
    InputError
        If the model or a result cannot be stored, or the file cannot be written.

    Examples
    --------
    >>> pmlik.save(model, "counts.nc", mle=mle, posterior=posterior)
    """
    # In memory first, as HDF5 crashes the interpreter when a write to its own file fails part-way.
    contents = _assemble(model, results).to_netcdf(engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(contents)
        del contents  # reading back takes as much memory again
        _check_arrays(results, _restore(xr.load_datatree(draft, engine="h5netcdf")).results)


def load(path: str | os.PathLike[str]) -> Saved:
    """Read a file that `save` wrote. No code in the file is run, and the file is not kept open.

    Parameters
    ----------
    path
        The file to read.

    Returns
    -------
    Saved
        With ``model`` and ``results``.

    Raises
    ------
    InputError
        If the file is missing, damaged, not from pmlik, or in a newer format.

    Examples
    --------
    >>> pmlik.save(model, "counts.nc", mle=mle)
    >>> pmlik.load("counts.nc").results["mle"].params.round(3).to_dict()
    {'Intercept': 0.432, 'dose': 0.64}
    """
    try:
        with open(path, "rb") as stream:  # a stream, so that a path is never taken for an address
            return _restore(_read(stream))
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except _MALFORMED as error:
        raise InputError(f"Cannot load {path}. It is damaged, or was not written by pmlik.save.") from error


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{subject}: {error}") from None


def _belongs_at_root(result: Any) -> bool:
    """Arrays at the root would be inherited by every other group."""
    return isinstance(result, xr.DataTree) and not result.dataset.variables and _OWN not in result.children


def _assemble(model: Model, results: Mapping[str, Any]) -> xr.DataTree:
    groups, arrays = dict[str, xr.Dataset](), dict[str, np.ndarray]()
    description, encoded = describe_model(model), {}
    with _about("The model cannot be stored"):
        manifest = {"model": values.encode(description, arrays)}
    first = next((name for name, result in results.items() if _belongs_at_root(result)), None)
    for at, (name, result) in enumerate(results.items()):
        with _about(f"The result {name!r} cannot be stored"):
            place = "/" if name == first else f"/{_OWN}/result_{at}"
            encoded[name] = values.encode(describe_result(result, model, place, groups), arrays)
    text = json.dumps(manifest | {"results": list(encoded.items())}, allow_nan=False)
    arrays["manifest"] = np.frombuffer(text.encode(), np.uint8)
    stored = {name: _compressed(array) for name, array in arrays.items()}
    file = xr.DataTree.from_dict(groups | {f"/{_OWN}/arrays": xr.Dataset(stored)})
    file.attrs |= {"pmlik_format": FORMAT, "pmlik_version": version("pmlik")}
    return file


def _compressed(array: np.ndarray) -> xr.Variable:
    dims = [f"axis_{at}_of_{length}" for at, length in enumerate(array.shape)]
    return checksummed(xr.Variable(dims, array), zlib=True, complevel=1)


def _check_arrays(given: Mapping[str, Any], restored: Mapping[str, Any]) -> None:
    """netCDF quietly changes some names and indexes, which must not pass for a faithful copy."""
    for name, result in given.items():
        if isinstance(result, xr.DataTree | xr.Dataset) and not result.equals(restored[name]):
            raise InputError(f"The result {name!r} cannot be stored: netCDF would change its names or indexes.")


def _read(stream: Any) -> xr.DataTree:
    with xr.open_dataset(stream, engine="h5netcdf", phony_dims="sort", decode_cf=False) as root:
        attrs = root.attrs
    if "pmlik_format" not in attrs:
        raise InputError("It is a netCDF file, but was not written by pmlik.save.")
    if attrs["pmlik_format"] > FORMAT:
        raise InputError(
            f"It is in format {attrs['pmlik_format']}, and this release reads up to format {FORMAT}. Upgrade pmlik."
        )
    return xr.load_datatree(stream, engine="h5netcdf")


def _restore(file: xr.DataTree) -> Saved:
    arrays = {str(name): array.values for name, array in file[f"{_OWN}/arrays"].data_vars.items()}
    manifest = values.decode(json.loads(arrays["manifest"].tobytes()), arrays)
    model, results = restore_model(manifest["model"]), {}
    for name, stored in manifest["results"]:
        with _about(f"The result {name!r} cannot be restored"):
            results[name] = restore_result(stored, model, file)
    return Saved(model, results)
