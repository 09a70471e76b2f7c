"""Each kind of result as a plain description, and back."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.errors import FitError, InputError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import Summary
from pmlik.influence.influence import Influence
from pmlik.influence.washout import Washout
from pmlik.model import Model
from pmlik.storage.tables import Description, describe_table, restore_table
from pmlik.storage.trees import describe_tree, restore_tree

_INSTEAD = {
    Comparison: "Store its .summary() or .table, its .estimates, and .posterior.tree().",
    Washout: "Store its .data, and its .summary() or .forecast().",
}
_STORABLE = "Store an Estimate, an Influence, a DataTree, a Dataset, a data frame or a Series."


def describe_result(result: Any, place: str, groups: dict[str, xr.Dataset]) -> Description:
    """Describe a result. One made of xarray arrays adds them to ``groups``, under the path ``place``."""
    match result:
        case Estimate():
            return {"kind": "estimate", **_describe_estimate(result)}
        case xr.DataTree():
            return {"kind": "tree", **describe_tree(result, place, groups)}
        case xr.Dataset():
            return {"kind": "dataset", **describe_tree(xr.DataTree(result), place, groups)}
        case Influence():
            return {"kind": "influence", "table": describe_table(result.table), "n": result.n}
        case Summary():
            words = {"title": result.title, "notes": list(result.notes)}
            return {"kind": "summary", "table": describe_table(result), **words}
        case pd.DataFrame():
            return {"kind": "table", "table": describe_table(result)}
        case pd.Series():
            return {"kind": "series", "table": describe_table(result.to_frame(0)), "name": result.name}
    raise InputError(f"A {type(result).__name__} has no stored form. {_INSTEAD.get(type(result), _STORABLE)}")


def restore_result(stored: Description, model: Model, file: xr.DataTree) -> Any:
    match stored["kind"]:
        case "estimate":
            return _restore_estimate(stored, model)
        case "tree":
            return restore_tree(stored, file)
        case "dataset":
            return restore_tree(stored, file).to_dataset()
        case "influence":
            return Influence(restore_table(stored["table"]), stored["n"])
        case "summary":
            return Summary.of(restore_table(stored["table"]), stored["title"], stored["notes"])
        case "table":
            return restore_table(stored["table"])
        case "series":
            return restore_table(stored["table"])[0].rename(stored["name"])
    raise KeyError(stored["kind"])


def _describe_estimate(fit: Estimate) -> Description:
    return {
        "method": fit.kind,
        "labels": fit.params.index.tolist(),
        "values": fit.params.to_numpy(),
        "se": fit.se.to_numpy(),
        "log_likelihood": fit.log_likelihood,
    }


def _agrees(fit: Estimate, stored: Description) -> bool:
    tolerance = 1e-3 * np.nan_to_num(stored["se"], posinf=0)
    return bool(
        np.allclose(fit.params.to_numpy(), stored["values"], rtol=1e-6, atol=tolerance, equal_nan=True)
        and np.isclose(fit.log_likelihood, stored["log_likelihood"], rtol=1e-9, atol=1e-2)
    )


def _restore_estimate(stored: Description, model: Model) -> Estimate:
    """Find the maximum again, so that the file need not hold the optimiser's own coordinates.

    The default start repeats the whole search, and reaches estimates on an edge, where none can
    start. The stored values reach a maximum that only the user's ``initvals`` found.
    """
    density, values = model.source.density, dict(zip(stored["labels"], stored["values"], strict=True))
    for start in (None, values) if list(density.labels) == stored["labels"] else ():
        try:
            fit = Estimate.find(stored["method"], density, start)
        except (FitError, InputError):
            continue
        if _agrees(fit, stored):
            fit.params[:], fit.se[:] = stored["values"], stored["se"]
            return fit
    raise InputError(
        f"It is not the {stored['method']} of this model, with these data and priors. "
        "An estimate is saved with the model that gave it; its .summary() can go with any."
    )
