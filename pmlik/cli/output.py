"""What the commands print, and the files that they may write."""

import json
import math
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from pmlik import writing
from pmlik.errors import InputError
from pmlik.inference.summary import Summary
from pmlik.model import Model

# Controls, and the marks that reverse the direction of text: a file could drive the terminal with them.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _write(text: str, stream: TextIO) -> None:
    shown, encoding = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text), stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def complain(kind: str, message: object) -> None:
    _write(f"pmlik: {kind}: {' '.join(str(message).split())}", sys.stderr)


def show(*parts: object) -> None:
    _write("\n\n".join(map(str, parts)), sys.stdout)


def _strict(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return _strict(value.to_dict("index"))
        case Mapping():
            return {key: _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case np.generic():
            return _strict(value.item())
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def show_json(document: Mapping[str, Any]) -> None:
    """NaN becomes null, and the infinities become the strings that ``float`` and ``Number`` read."""
    show(json.dumps(_strict(document), indent=2, allow_nan=False))


def summary_fields(summary: Summary) -> dict[str, Any]:
    return {"table": summary, "notes": list(summary.notes)}


def model_fields(model: Model) -> dict[str, Any]:
    return {
        "n": model.n,
        "equations": model.source.equations(),
        "priors": {name: repr(prior) for name, prior in model.priors.items()},
        "data": model.source.data_notes(),
    }


def require_writable(source: Path, *targets: Path | None) -> None:
    """Refuse now what would otherwise fail, or destroy the data, after the long work."""
    paths = [path for path in targets if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"Two outputs would both be written to {paths[0]}.")
    for path in paths:
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Cannot write {path}: it is the data file.")
        writing.writable_target(path)
