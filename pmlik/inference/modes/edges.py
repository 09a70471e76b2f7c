"""A mode in terms of labels: their values and covariance, and which are on an edge or at a kink."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmlik.density.quantities import Quantities
from pmlik.inference.modes.kinks import shortest_decimal
from pmlik.inference.modes.mode import Mode

_FAR = 1000.0  # exp overflows, and the logistic function is exactly 0 or 1
_SHARED_EDGES = (0, 1, -1)  # of weights and correlations, which depend on several coordinates
_REACHED = 1e-4  # such an edge is reached within this share of its distance from the start
_UNCHANGED, _NEAR_ZERO = 1e-5, 1e-3  # a relative change, and the size under which it is taken as absolute
_SMOOTH_SD_RATIO = 3  # an sd that changes more than this with the rounding is set by a kink; there it is 10
_KINK_ERROR = 1e-4  # of the sd under the narrowest rounding


@dataclass(frozen=True)
class Labelled:
    """Each array has a row for each label. ``root`` is that of the covariance, and NaN where there is none."""

    values: np.ndarray
    root: np.ndarray
    boundary: np.ndarray
    undetermined: np.ndarray
    pinned: np.ndarray

    @property
    def se(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)


def limits_along(quantities: Quantities, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The labels' limits as some coordinates go to infinity."""
    reach = np.where(quantities.space.unitless, _FAR, _FAR + np.abs(point))
    near, far = quantities(point + np.outer([1, 2], direction * reach))
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(far - near) > _FAR / 2, np.sign(far - near) * np.inf, far)


def _at_limits(quantities: Quantities, mode: Mode, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with those on an edge made exact, and which those are."""
    uses, limits = quantities.uses, limits_along(quantities, mode.point, mode.running)
    moves = uses[:, mode.running != 0].any(axis=1)
    on_edge = moves & ((uses.sum(axis=1) == 1) | np.isinf(limits))
    limits, start = np.where(on_edge, limits, values), quantities.at(quantities.space.start)
    for edge in _SHARED_EDGES:
        reached = moves & ~on_edge & (np.abs(values - edge) < _REACHED * np.minimum(np.abs(start - edge), 1))
        limits[reached], on_edge = edge, on_edge | reached
    for at in np.flatnonzero(mode.running):  # ordered values that meet have no edge of their own
        on_edge[uses[:, at].argmax()] |= not on_edge[uses[:, at]].any()
    return limits, on_edge


def _depend_on_undetermined(quantities: Quantities, mode: Mode, values: np.ndarray) -> np.ndarray:
    moved = quantities.at(mode.point + mode.undetermined * (1 + np.abs(mode.point)))
    with np.errstate(invalid="ignore"):
        return ~(np.abs(moved - values) < _UNCHANGED * (np.abs(values) + _NEAR_ZERO))


def label(quantities: Quantities, mode: Mode, support_edges: Sequence[float] = ()) -> Labelled:
    """A limit at one of the ``support_edges`` is an observation that holds the label, not an edge of its domain."""
    values, slopes = quantities.at(mode.point), quantities.slopes(mode.point, mode.basis)
    root = slopes @ mode.basis
    boundary, undetermined, pinned = np.zeros((3, len(values)), dtype=bool)
    if not mode.interior:
        is_arbitrary = _depend_on_undetermined(quantities, mode, values)
        values, boundary = _at_limits(quantities, mode, values)
        undetermined = is_arbitrary & ~boundary
        values[undetermined] = np.nan
        pinned = np.where(boundary, np.isin(values, support_edges), quantities.uses[:, mode.pinned].any(axis=1))
        boundary &= ~pinned
    if mode.wider is not None:
        sd, wider = np.linalg.norm(root, axis=1), np.linalg.norm(slopes @ mode.wider, axis=1)
        pinned = ((sd < wider / _SMOOTH_SD_RATIO) | (sd > _SMOOTH_SD_RATIO * wider)) & ~boundary
        for at in np.flatnonzero(pinned & (sd < wider)):
            values[at] = shortest_decimal(values[at], _KINK_ERROR * sd[at])
    root[boundary | undetermined | pinned] = np.nan
    return Labelled(values, root, boundary, undetermined, pinned)
