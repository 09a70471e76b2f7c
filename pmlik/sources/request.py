"""What `predict` is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pmlik.errors import InputError, unknown
from pmlik.inference.intervals.central import check_probability


@dataclass(frozen=True)
class Request:
    """A ``quantile``, or the ``survival`` past a value, takes the place of the mean."""

    kind: str = "mean"
    prob: float = 0.95
    quantile: Any = None
    survival: Any = None
    draws: bool = False

    def __post_init__(self) -> None:
        check_probability(self.prob)
        if self.kind not in ("mean", "response"):
            raise unknown("kind of prediction", self.kind, ("mean", "response"))
        if (self.kind == "response") + (self.quantile is not None) + (self.survival is not None) > 1:
            raise InputError("Ask for one of quantile=, survival= and kind='response' at a time.")
        is_number = isinstance(self.quantile, int | float | np.number)
        if self.quantile is not None and not (is_number and 0 < self.quantile < 1):
            raise InputError(f"quantile must be one probability between 0 and 1, not {self.quantile!r}.")

    @property
    def is_plain(self) -> bool:
        return self.quantile is None and self.survival is None

    def as_draws(self, values: np.ndarray, like: xr.Dataset, rows: Any, outcomes: Sequence[Any] = ()) -> xr.DataArray:
        """From an array over (draw, row) and any outcomes, with the chains of a posterior."""
        coords = {"chain": like["chain"].values, "draw": like["draw"].values, "row": np.asarray(rows)}
        coords |= {"outcome": np.asarray(outcomes)} if outcomes else {}
        name = self.kind if self.is_plain else "survival" if self.quantile is None else "quantile"
        return xr.DataArray(values.reshape([len(each) for each in coords.values()]), coords, list(coords), name)
