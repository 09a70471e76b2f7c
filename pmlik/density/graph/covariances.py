"""Coordinates for ``pm.LKJCholeskyCov``. In PyMC's, an entry off the diagonal shrinks with its row's sd: a funnel."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked, Transform


class SdsAndAngles(Transform):
    """Each row of the packed factor is its sd times the direction of (sinh w₁, sinh w₂, ..., 1).

    The log sd takes the diagonal's place. With two rows, the correlation is tanh w.
    """

    name = "sds-and-angles"
    ndim_supp = 1

    def __init__(self, entries: int) -> None:
        self._size = math.isqrt(2 * entries)
        self._row, columns = np.tril_indices(self._size)
        self._is_diagonal = self._row == columns
        self._diagonal = np.flatnonzero(self._is_diagonal)
        self._by_row = (self._row[:, None] == np.arange(self._size)).astype(float)

    def _log_lengths(self, entries: Any) -> Any:
        return pt.log((entries[..., None] ** 2 * self._by_row).sum(axis=-2)) / 2

    def _directions(self, value: Any) -> tuple[Any, Any]:
        """The entries before scaling, and the log of each row's length."""
        entries = pt.sinh(value * ~self._is_diagonal) + self._is_diagonal
        return entries, self._log_lengths(entries)

    def backward(self, value: Any, *inputs: Any) -> Any:
        entries, log_lengths = self._directions(value)
        return entries * pt.exp(value[..., self._diagonal] - log_lengths)[..., self._row]

    def forward(self, value: Any, *inputs: Any) -> Any:
        log_sds = self._log_lengths(value)
        angles = pt.arcsinh(value / value[..., self._diagonal][..., self._row])
        return pt.switch(self._is_diagonal, log_sds[..., self._row], angles)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        log_diagonal = value[..., self._diagonal] - self._directions(value)[1]
        of_angles = pt.log(pt.cosh(value * ~self._is_diagonal)).sum(axis=-1)
        return (log_diagonal * np.arange(1, self._size + 1)).sum(axis=-1) + of_angles

    def to_sds_and_correlations(self, value: Any) -> Any:
        """What turns a log density of the factor's entries into one of the sds and the correlations."""
        log_sds = value[..., self._diagonal]
        log_diagonal = log_sds - self._directions(value)[1]
        return (self._size * log_sds - np.arange(self._size, 0, -1) * log_diagonal).sum()


def with_sds_and_angles(model: Any) -> Any:
    """Changes the model, which must be pmlik's own copy."""
    for rv, transform in model.rvs_to_transforms.items():
        if isinstance(transform, CholeskyCovPacked) and rv.type.shape[-1]:
            model.rvs_to_transforms[rv] = SdsAndAngles(rv.type.shape[-1])
            if isinstance(model.rvs_to_initial_values[rv], str):  # a draw from the prior would need a C compiler
                model.rvs_to_initial_values[rv] = None
    return model
