"""Each kind of result as a plain description, and back."""

from typing import Any

import pandas as pd
import xarray as xr

from pmlik.claims.robustness import Robustness
from pmlik.errors import InputError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import Summary
from pmlik.influence.influence import Influence
from pmlik.influence.washout import Washout
from pmlik.model import Model
from pmlik.storage.estimates import describe_estimate, restore_estimate
from pmlik.storage.tables import Description, describe_table, restore_table
from pmlik.storage.trees import describe_tree, restore_tree

_INSTEAD = {
    Comparison: "Store its .summary() or .table, its .estimates, and .posterior.tree().",
    Washout: "Store its .data, and its .summary() or .forecast().",
}
_OF_ROBUSTNESS = ("table", "tipping", "curves")
_STORABLE = "Store an Estimate, an Influence, a Robustness, a DataTree, a Dataset, a data frame or a Series."


def describe_result(result: Any, model: Model, place: str, groups: dict[str, xr.Dataset]) -> Description:
    """Describe a result. One made of xarray arrays adds them to ``groups``, under the path ``place``."""
    match result:
        case Estimate():
            return {"kind": "estimate", **describe_estimate(result, model)}
        case xr.DataTree():
            return {"kind": "tree", **describe_tree(result, place, groups)}
        case xr.Dataset():
            return {"kind": "dataset", **describe_tree(xr.DataTree(result), place, groups)}
        case Influence():
            return {"kind": "influence", "table": describe_table(result.table), "n": result.n}
        case Robustness():
            tables = {name: describe_table(getattr(result, name)) for name in _OF_ROBUSTNESS}
            asked = {"claim": result.claim, "prob": result.prob, "quantity": result.quantity}
            return {"kind": "robustness", **tables, **asked, "notes": list(result.notes)}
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
            return restore_estimate(stored, model)
        case "tree":
            return restore_tree(stored, file)
        case "dataset":
            return restore_tree(stored, file).to_dataset()
        case "influence":
            return Influence(restore_table(stored["table"]), stored["n"])
        case "robustness":
            table, tipping, curves = (restore_table(stored[name]) for name in _OF_ROBUSTNESS)
            return Robustness(
                stored["claim"], stored["prob"], stored["quantity"], table, tipping, curves, stored["notes"]
            )
        case "summary":
            return Summary.of(restore_table(stored["table"]), stored["title"], stored["notes"])
        case "table":
            return restore_table(stored["table"])
        case "series":
            return restore_table(stored["table"])[0].rename(stored["name"])
    raise KeyError(stored["kind"])
