"""A `DataTree` as netCDF groups that ArviZ reads, with a description of what netCDF would change."""

from typing import Any

import numpy as np
import xarray as xr

from pmlik.storage.tables import Description
from pmlik.storage.values import NUMERIC


def checksummed(variable: xr.Variable, **encoding: Any) -> xr.Variable:
    """The bare values, to be written with a checksum, so that damage is an error and not a wrong number."""
    is_chunkable = variable.ndim and variable.size and variable.dtype.kind in NUMERIC
    return xr.Variable(variable.dims, variable.values, None, {"fletcher32": True, **encoding} if is_chunkable else {})


def _writable(variable: xr.Variable) -> xr.Variable:
    if variable.dtype.kind in NUMERIC:
        return checksummed(variable)
    words = np.vectorize(lambda value: str(value).replace("\0", ""), otypes=[str])
    return xr.Variable(variable.dims, words(variable.values))


def _plain_group(group: xr.Dataset) -> xr.Dataset:
    attrs = {
        key: value
        for key, value in group.attrs.items()
        if str(key).isidentifier() and isinstance(value, str | int | float) and not isinstance(value, bool)
    }
    data = {name: _writable(array.variable) for name, array in group.data_vars.items()}
    return xr.Dataset(data, {name: _writable(array.variable) for name, array in group.coords.items()}, attrs)


def _describe_group(group: xr.Dataset) -> Description:
    variables = group.variables.items()
    return {
        "attrs": group.attrs,
        "variable_attrs": {name: variable.attrs for name, variable in variables if variable.attrs},
        "labels": {name: variable.values for name, variable in variables if variable.dtype.kind not in NUMERIC},
    }


def describe_tree(tree: xr.DataTree, place: str, groups: dict[str, xr.Dataset]) -> Description:
    """Describe a tree, and add its nodes to the file's ``groups`` under the path ``place``."""
    nodes = {path: node.to_dataset(inherit=node is tree) for path, node in tree.subtree_with_keys}
    groups |= {_joined(place, path): _plain_group(node) for path, node in nodes.items()}
    return {"place": place, "name": tree.name, "groups": {path: _describe_group(n) for path, n in nodes.items()}}


def _joined(place: str, path: str) -> str:
    return place if path == "." else f"{place.rstrip('/')}/{path}"


def _restore_group(plain: xr.Dataset, stored: Description) -> xr.Dataset:
    def restored(name: Any) -> xr.Variable:
        values = stored["labels"].get(name, plain.variables[name].values)
        return xr.Variable(plain.variables[name].dims, values, stored["variable_attrs"].get(name))

    data, coords = ({name: restored(name) for name in names} for names in (plain.data_vars, plain.coords))
    return xr.Dataset(data, coords, stored["attrs"])


def restore_tree(stored: Description, file: xr.DataTree) -> xr.DataTree:
    written = {node.path: node for node in file.subtree}
    nodes = {
        path: _restore_group(written[_joined(stored["place"], path)].to_dataset(inherit=False), group)
        for path, group in stored["groups"].items()
    }
    return xr.DataTree.from_dict(nodes, name=stored["name"])
