"""Functions of a built model's response distribution that a quantity may call, such as ``mean(smoke='yes')``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlik.density.rows.data import RowData
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.rows import merge
from pmlik.errors import InputError, listing
from pmlik.parallel import parallel_map
from pmlik.parameters import Values, match
from pmlik.sources.data import Data
from pmlik.sources.forecaster import Forecaster, mean_response, with_any_groups


@dataclass(frozen=True, eq=False)
class MeanResponse:
    """Averaged over the ``table``'s rows and the population of groups. ``outcome`` picks one of several means."""

    data: RowData
    table: Table
    outcome: int | None

    def _total(self, part: Forecaster) -> np.ndarray:
        means = part.means(over="unnamed")
        if means.ndim > 2:
            means = means[..., self.outcome]
        elif self.outcome == 0:  # a binary response's mean is the chance of its second level
            means = 1 - means
        return means @ part.table["weight"]

    def __call__(self, values: Values) -> np.ndarray:
        whole = Forecaster(self.data, self.table, self.data.slots, self.data.design.family.unreport(values), None)
        return np.sum(parallel_map(self._total, whole.parts()), axis=0) / self.table["weight"].sum()


def _outcome(design: Design, arguments: Sequence[Any]) -> int | None:
    family, needs_one = design.family, design.family.multivariate or design.family.support == "category"
    levels = [str(level) for level in design.levels or ((0, 1) if family.support == "binary" else ())]
    if len(arguments) > bool(levels):
        raise InputError("mean takes columns by name, as in mean(x=2), and before them only an outcome's level.")
    if needs_one and not arguments:
        raise InputError(f"say which outcome's mean, as in mean({levels[0]!r}). They are {listing(levels)}.")
    return levels.index(match(str(arguments[0]), levels, "level")) if arguments else None


def _rows_with(data: Data, settings: Mapping[str, Any]) -> Table:
    """The model's own rows with those columns set, and with no group named."""
    design, rows = data.design, data.rows.rows
    columns = [name for name in design.columns(with_response=False) if name not in design.only_grouping]
    for name in settings.keys() & set(design.only_grouping):
        raise InputError(f"a quantity is averaged over the population of groups. For one group of {name}, use predict.")
    settings = {match(name, columns, "column"): value for name, value in settings.items()}
    if not (kept := [name for name in columns if name not in settings]):
        frame, weights = pd.DataFrame(index=[0]), np.ones(1)
    elif rows.in_memory:
        frame, weights = data.frame[kept], rows.table["weight"]
    else:
        raise InputError(f"a mean over the rows needs them in memory. Set {listing(kept)} too.")
    table = design.encode_new(with_any_groups(design, frame.assign(**settings))) | {"weight": weights}
    table = merge({key: array for key, array in table.items() if not key.startswith("group:")})
    return table | {f"unnamed:{group.key}": np.ones(len(table["weight"]), dtype=bool) for group in design.groups}


def mean(data: Data, arguments: Sequence[Any], settings: Mapping[str, Any]) -> MeanResponse:
    mean_response(data.design.family, len(data.design.levels))  # refuses a family that has none
    return MeanResponse(data.rows, _rows_with(data, settings), _outcome(data.design, arguments))
