"""Data frames as plain descriptions. Names and levels stay out of netCDF, which restricts its own."""

from typing import Any

import numpy as np
import pandas as pd

from pmlik.storage.values import NUMERIC

type Description = dict[str, Any]


def _describe_column(column: pd.Series | pd.Index) -> Description:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC:
        return {"numbers": column.to_numpy()}
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pd.Categorical(column).codes
        return {"codes": codes, "categories": _describe_column(dtype.categories), "ordered": dtype.ordered}
    codes, distinct = pd.factorize(column)
    return {"codes": codes, "distinct": distinct.tolist(), "dtype": str(dtype)}


def _restore_column(stored: Description) -> pd.Series:
    values: Any
    if "numbers" in stored:
        values = stored["numbers"]
    elif "categories" in stored:
        categories = pd.Index(_restore_column(stored["categories"]))
        values = pd.Categorical.from_codes(stored["codes"], categories, stored["ordered"])
    else:
        distinct = pd.Series(stored["distinct"], dtype=stored["dtype"])
        return distinct.reindex(stored["codes"]).reset_index(drop=True)  # the code -1 becomes missing
    return pd.Series(values)


def _describe_index(index: pd.Index) -> Description:
    levels = [_describe_column(index.get_level_values(at)) for at in range(index.nlevels)]
    return {"names": list(index.names), "levels": levels}


def _restore_index(stored: Description) -> pd.Index:
    levels, names = [_restore_column(level) for level in stored["levels"]], stored["names"]
    return pd.Index(levels[0], name=names[0]) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels, names=names)


def describe_table(table: pd.DataFrame) -> Description:
    return {
        "index": _describe_index(table.index),
        "header": _describe_index(table.columns),
        "columns": [_describe_column(column) for _, column in table.items()],
        "attrs": table.attrs,
    }


def restore_table(stored: Description) -> pd.DataFrame:
    index = _restore_index(stored["index"])
    table = pd.DataFrame(dict(enumerate(map(_restore_column, stored["columns"]))), range(len(index)))
    table.index, table.columns, table.attrs = index, _restore_index(stored["header"]), stored["attrs"]
    return table
