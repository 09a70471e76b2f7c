"""Taking columns from whatever holds them, and refusing the values that cannot be used."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from pmlik.errors import InputError, unknown

_TRUTHS = {"no": 0, "yes": 1, "false": 0, "true": 1, "n": 0, "y": 1, "f": 0, "t": 1, "0": 0, "1": 1}


def _foreign(data: Any) -> Any:
    """A frame or column of Polars, Arrow and their like as narwhals wraps it; None for anything else."""
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | Mapping) or is_dask(data):
        return None
    if isinstance(data, pa.RecordBatch | pa.Array):  # narwhals knows only Arrow's chunked forms
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else pa.chunked_array([data])
    try:
        wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The data has columns of the same name. {' '.join(str(error).split())}.") from None
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def is_frame(data: Any) -> bool:
    return isinstance(_foreign(data), nw.DataFrame | nw.LazyFrame) or hasattr(data, "columns")


def column_names(data: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data)
    if not is_frame(data):
        kind = type(data).__name__
        raise InputError(f"data must be a pandas, Polars or Arrow data frame, or a dict of arrays, not {kind}.")
    frame = _foreign(data)
    return list(data.columns) if frame is None else frame.collect_schema().names()


def row_count(data: Any) -> int:
    if isinstance(data, Mapping):
        return len(next(iter(data.values()), ()))
    frame = _foreign(data)
    return len(data) if frame is None else frame.lazy().select(nw.len()).collect().item()


def _in_pandas(column: nw.Series[Any], name: str, has_own_order: bool = False) -> pd.Series:
    """An unordered dictionary, such as a Polars Categorical, lists its levels as they were met, so they are sorted."""
    if column.dtype.is_nested():
        raise InputError(f"Column {name!r} must be one value a row, not {column.dtype}.")
    array = column.to_arrow()
    if not pa.types.is_dictionary(array.type):
        return array.to_pandas()
    # Arrow's own conversion refuses a dictionary with a null or a repeat in it.
    codes, levels = pd.factorize(array.dictionary.to_pandas(), sort=not (array.type.ordered or has_own_order))
    entries = pd.Categorical.from_codes(codes, levels, ordered=array.type.ordered)
    return pd.Series(entries.take(array.indices.cast(pa.int64()).fill_null(-1), allow_fill=True))


def _collected(frame: Any, names: Collection[str]) -> dict[str, pd.Series]:
    """A lazy frame's query runs once, for these columns only."""
    native = frame.to_native()
    is_from_pandas = isinstance(native, pa.Table) and native.schema.pandas_metadata is not None
    frame = frame.select(list(names)).collect() if isinstance(frame, nw.LazyFrame) else frame
    return {name: _in_pandas(frame[name], name, has_own_order=is_from_pandas) for name in names}


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and not hasattr(data, "coords")


def _is_dictionary(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype)


def as_series(values: Any, name: str) -> pd.Series:
    values = values.compute() if is_dask(values) else values
    if isinstance(values, pd.Series) and _is_dictionary(values.dtype):
        values = _in_pandas(_foreign(pa.array(values)), name).set_axis(values.index)
    if isinstance(foreign := _foreign(values), nw.Series):
        values = _in_pandas(foreign, name)
    elif foreign is not None:
        values = pd.DataFrame(_collected(foreign, column_names(values)))
    elif hasattr(values, "to_pandas"):  # as xarray's arrays have
        values = values.to_pandas()
    if isinstance(values, list) and values and isinstance(values[0], list) and {len(row) for row in values} == {1}:
        values = np.array(values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values[:, 0]
    if isinstance(values, str | Mapping | set) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) != 1:
        shape = getattr(values, "shape", None)
        found = f"an array of shape {shape}" if shape else type(values).__name__
        raise InputError(f"{name} must be one value a row, not {found}.")
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    return series if series.name == name else series.rename(name)


def assemble(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Columns side by side, matched by position, with the first one's index."""
    series = {name: as_series(values, name) for name, values in columns.items()}
    first = next(iter(series.values()))
    indexed = [series[name].index for name, values in columns.items() if isinstance(values, pd.Series)]
    for name, values in series.items():
        if len(values) != len(first):
            raise InputError(f"{name} has {len(values):,} values, but {first.name} has {len(first):,}.")
    for index in indexed[1:]:
        if not index.equals(indexed[0]) and index.isin(indexed[0]).all():
            raise InputError("Two of the columns list the same rows in different orders. Sort them alike.")
    # Under copy-on-write this shares memory with the user's frame until they change it, and never after.
    return pd.concat([v if v.index.is_(first.index) else v.set_axis(first.index) for v in series.values()], axis=1)


def select(data: Any, names: Collection[str]) -> dict[str, Any]:
    present = column_names(data)
    for name in names:
        if name not in present:
            raise unknown("column", name, present)
        if present.count(name) > 1:
            raise InputError(f"The data has {present.count(name)} columns named {name!r}.")
    frame = _foreign(data)
    return {name: data[name] for name in names} if frame is None else _collected(frame, names)


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Raise for the first bad row of a column, if there is one."""
    if bad.any():
        at, others = int(bad.argmax()), int(bad.sum()) - 1
        value = column.iloc[at]
        shown = repr(value.item() if isinstance(value, np.generic) else value)
        place = f"{'line' if column.index.name == 'line' else 'row'} {column.index[at]}"
        more = f" (and {others:,} more)" if others else ""
        raise InputError(f"Column {column.name!r} has {shown} in {place}{more}: {problem}.")


def is_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype.kind in "OUS" and pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN where it is missing."""
    if column.dtype.kind in "Mmc" or pd.api.types.infer_dtype(column) in ("date", "time", "period"):
        raise InputError(f"Column {column.name!r} holds {column.dtype} values. Convert it to numbers, such as days.")
    if column.dtype.kind not in "fiub":
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        refuse(column, (parsed.isna() & column.notna()).to_numpy(), "it is not a number")
        column = parsed
    return column.to_numpy(dtype=float, na_value=np.nan) if column.dtype != float else column.to_numpy()


def truths(column: pd.Series) -> np.ndarray | None:
    """A text column of yes and no, however spelt, as 1 and 0; None if it holds other words."""
    codes, words = pd.factorize(column)
    meanings = [_TRUTHS.get(str(word).strip().lower()) for word in words]
    return None if None in meanings else np.array([*meanings, np.nan], dtype=float)[codes]


def levels_of(column: pd.Series) -> list[Any]:
    """A categorical column's own order, and otherwise sorted order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories.tolist()
    levels = pd.Series(column.dropna().unique()).tolist()
    if len({isinstance(level, str) for level in levels}) > 1:
        refuse(column, column.map(lambda value: isinstance(value, str)).to_numpy(bool), "others are not text")
    return sorted(int(level) if isinstance(level, float) and level.is_integer() else level for level in levels)
