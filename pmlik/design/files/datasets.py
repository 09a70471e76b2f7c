"""Files whose columns have names and types: Parquet, Feather, Stata, SPSS and SAS."""

import base64
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

from pmlik.design.files.cells import TEXT, tidy
from pmlik.design.files.decoding import Bytes
from pmlik.design.files.layout import Grid
from pmlik.errors import InputError, listing, warn

_CODES = "_code"  # after a labelled column's name, it stands for the numbers under the labels


def dataset_format(data: Bytes) -> str | None:
    return next((name for name, (signature, _) in _FORMATS.items() if re.match(signature, data)), None)


def read_dataset(data: bytes, kind: str, wanted: set[str] | None) -> Grid:
    try:
        frame, labels = _FORMATS[kind][1](data)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read the {kind} file ({tidy(str(error))[:200]}). Export it again.") from None
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    asked = (wanted or set()).difference(frame)
    frame = frame.assign(**{name + _CODES: frame[name] for name in labels if name + _CODES in asked})
    header = [str(name) for name in frame]
    body = frame.set_axis(range(len(header)), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    for i, name in enumerate(header):
        body[i] = _plain(body[i])
        if name in labels:
            body[i] = _labelled(body[i].rename(name), labels[name], is_used=wanted is None or name in wanted)
    return Grid(header, 1, body, usual=".")


def _plain(column: pd.Series) -> pd.Series:
    """Text as text, and numbers that came as Python objects as floats."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        return column.astype(TEXT)
    holds_numbers = column.dtype == object and kind in ("decimal", "integer", "integer-na", "mixed-integer-float")
    return column.astype(float) if holds_numbers else column


def _labelled(codes: pd.Series, labels: Mapping[Any, str], is_used: bool) -> pd.Series:
    """A factor in the order of its codes, if all have labels. Labels on a few, as on a scale's ends, make none."""
    seen = set(codes.dropna().unique()) - {""}
    named = {code: tidy(labels[code]) for code in sorted(seen.intersection(labels)) if tidy(labels[code])}
    if len(named) < len(seen):
        if named and is_used:
            some = listing(f"{code} is {label!r}".replace(".0 is", " is", 1) for code, label in named.items())
            warn(f"Column {codes.name!r} is read without its labels, as only some values have one: {some}.")
        return codes
    uses = Counter(named.values())
    levels = [label if uses[label] == 1 else f"{label} ({code})" for code, label in named.items()]
    positions = pd.Index(list(named)).get_indexer(codes)
    return pd.Series(pd.Categorical.from_codes(positions, levels, ordered=codes.dtype != TEXT), codes.index)


type _Read = tuple[pd.DataFrame, Mapping[str, Mapping[Any, str]]]  # and the labels of some columns' values


def _parquet(data: bytes) -> _Read:
    file = parquet.ParquetFile(pa.BufferReader(data))
    frame = file.read().to_pandas()
    # A factor of numbers comes back as plain numbers, and only the writer's own schema says what it was.
    if written := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        factors = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        frame = frame.astype({name: "category" for name in frame if str(name) in factors})
    return frame, {}


def _feather(data: bytes) -> _Read:
    return feather.read_feather(pa.BufferReader(data)), {}


def _readstat(reader: str, data: bytes) -> _Read:
    import pyreadstat  # slow to import

    try:
        frame, about = getattr(pyreadstat, reader)(io.BytesIO(data))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise ValueError(error) from None
    return frame, about.variable_value_labels


_FORMATS: dict[str, tuple[bytes, Callable[[bytes], _Read]]] = {
    "Parquet": (rb"PAR1\x15", _parquet),
    "Feather": (rb"ARROW1\x00\x00|FEA1\x00", _feather),
    "Stata": (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", partial(_readstat, "read_dta")),
    "SPSS": (rb"\$FL[23]", partial(_readstat, "read_sav")),
    "SPSS portable": (rb"(?s).{40}ASCII SPSS PORT FILE", partial(_readstat, "read_por")),
    "SAS": (rb"\x00{12}\xc2\xea\x81\x60", partial(_readstat, "read_sas7bdat")),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", partial(_readstat, "read_xport")),
}
