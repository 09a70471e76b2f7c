"""The functions that formulas may call, besides formulaic's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from formulaic.transforms import C

from pmlik.design.matrices.aliases import AS_FACTOR


def _factor(values: Any, levels: Any = None) -> Any:
    return C(values, levels=levels)


def _offset(values: Any) -> np.ndarray:
    """A column like any other. `Predictor` holds its coefficient at 1."""
    return np.asarray(values, dtype=float)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("cos", "log1p", "maximum", "minimum", "sin", "sqrt")},
    "factor": _factor,
    AS_FACTOR: _factor,
    "offset": _offset,
    "c": lambda *items: list(items),
}
