"""Giving precisions to the stand-ins for normal rows that differ in precision.

Besides the moments weighted by precision, the likelihood needs the number of rows and the sum of their log precisions.
"""

import numpy as np

from pmlik.design.columns.response import Table
from pmlik.design.multipliers import SCALE, key_of
from pmlik.design.rows import concatenate


def log_precisions(table: Table) -> np.ndarray:
    """Each row's, times its weight."""
    return -2 * table["weight"] * np.log(table[key_of(SCALE)])


def with_precisions(table: Table, counts: np.ndarray, log_totals: np.ndarray) -> Table:
    """From stand-ins whose weights are precisions, and for each of their cells, those two totals.

    Each row becomes two, at 1 ± d times the mean precision, where 1 - d² is (geometric mean / mean)².
    """
    each = len(table["weight"]) // len(counts)
    weight = (counts / each).repeat(each)
    mean = table["weight"] / weight
    squared_ratio = np.minimum((np.exp(log_totals / counts).repeat(each) / mean) ** 2, 1)
    above = 1 + np.sqrt(1 - squared_ratio)
    halves = (mean * share for share in (above, squared_ratio / above))
    return concatenate([table | {"weight": weight / 2, key_of(SCALE): precision**-0.5} for precision in halves])
