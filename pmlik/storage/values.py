"""Values as strict JSON, with their numerical arrays set aside for netCDF.

What JSON lacks is an object whose ``"$"`` names its kind. docs/storage.md lists the kinds.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pmlik.errors import InputError

NUMERIC = "biuf"  # the kinds of array that netCDF holds as they are

_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "decimal": Decimal,
    "tuple": lambda *items: items,
    "pairs": lambda *pairs: dict(pairs),
    "date": datetime.date.fromisoformat,
    "time": lambda text, zone: pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text),
    "duration": pd.Timedelta,
    "interval": pd.Interval,
    "objects": lambda dtype, shape, items: np.fromiter(items, object).astype(dtype).reshape(shape),
}


def _tagged_parts(value: Any) -> list[Any]:
    """The kind of a value that JSON lacks, and the arguments that build it again."""
    match value:
        case float():
            return ["float", repr(value)]
        case Decimal():
            return ["decimal", str(value)]
        case tuple():
            return ["tuple", *value]
        case Mapping():
            return ["pairs", *map(list, value.items())]
        case datetime.datetime():
            return ["time", value.isoformat(), value.tzinfo and str(value.tzinfo)]
        case datetime.date():
            return ["date", value.isoformat()]
        case datetime.timedelta():
            return ["duration", pd.Timedelta(value).isoformat()]
        case pd.Interval():
            return ["interval", value.left, value.right, value.closed]
        case np.ndarray():
            items = value.view(np.int64) if value.dtype.kind in "Mm" else value
            return ["objects", value.dtype.str, value.shape, items.ravel().tolist()]
    raise InputError(f"It holds a {type(value).__name__}, which has no stored form. Convert it to text.")


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of a value. Its numerical arrays are added to ``arrays``."""
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) and key != "$" for key in value):
        return {key: encode(item, arrays) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC:
        arrays[name := f"array_{len(arrays)}"] = value
        return {"$": "array", "of": [name]}
    kind, *parts = _tagged_parts(value)
    return {"$": kind, "of": encode(parts, arrays)}


def decode(stored: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(stored, list):
        return [decode(item, arrays) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "$" not in stored:
        return {key: decode(item, arrays) for key, item in stored.items()}
    build = arrays.__getitem__ if stored["$"] == "array" else _BUILDERS[stored["$"]]
    return build(*decode(stored["of"], arrays))
