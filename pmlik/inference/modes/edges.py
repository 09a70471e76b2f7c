"""A mode in terms of labels: their values and covariance, and which are on an edge or at a kink."""

from dataclasses import dataclass

import numpy as np

from pmlik.density.base import Density
from pmlik.inference.modes.kinks import shortest_decimal
from pmlik.inference.modes.verify import Mode

_FAR = 1000.0  # exp overflows, and the logistic function is exactly 0 or 1


@dataclass(frozen=True)
class Labelled:
    values: np.ndarray
    slopes: np.ndarray
    root: np.ndarray  # of the covariance; NaN in the rows that have none
    boundary: np.ndarray
    undetermined: np.ndarray
    pinned: np.ndarray


def pushed(density: Density, point: np.ndarray, direction: np.ndarray, derived: bool = False) -> np.ndarray:
    """The labels' limits as some coordinates go to infinity."""
    reach = np.where(density.unitless, _FAR, _FAR + np.abs(point))
    near, far = density.labelled(point + np.outer([1, 2], direction * reach), derived)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(far - near) > _FAR / 2, np.sign(far - near) * np.inf, far)


def _limits(
    density: Density, mode: Mode, values: np.ndarray, uses: np.ndarray, derived: bool
) -> tuple[np.ndarray, np.ndarray]:
    limits, start = (
        pushed(density, mode.point, mode.running, derived),
        density.labelled(density.start[None], derived)[0],
    )
    moves = uses[:, mode.running != 0].any(axis=1)
    on_edge = moves & ((uses.sum(axis=1) == 1) | np.isinf(limits))
    limits = np.where(on_edge, limits, values)
    for edge in (0, 1, -1):  # a weight or a correlation depends on several coordinates
        reached = moves & ~on_edge & (np.abs(values - edge) < 1e-4 * np.minimum(np.abs(start - edge), 1))
        limits[reached], on_edge = edge, on_edge | reached
    for at in np.flatnonzero(mode.running):  # ordered values that meet have no edge of their own
        on_edge[uses[:, at].argmax()] |= not on_edge[uses[:, at]].any()
    return limits, on_edge


def label(density: Density, mode: Mode, derived: bool = False) -> Labelled:
    values, slopes = density.labelled(mode.point[None], derived)[0], density.label_slopes(mode.point, derived)
    root = slopes @ mode.basis
    boundary, undetermined, pinned = np.zeros((3, len(values)), dtype=bool)
    if not mode.interior:
        uses = density.coordinates_used(derived)
        moved = density.labelled((mode.point + mode.undetermined * (1 + np.abs(mode.point)))[None], derived)[0]
        with np.errstate(invalid="ignore"):
            changes = ~(np.abs(moved - values) < 1e-5 * (np.abs(values) + 1e-3))
        values, boundary = _limits(density, mode, values, uses, derived)
        undetermined = changes & ~boundary
        values[undetermined] = np.nan
        pinned = boundary & np.isin(values, density.support_edges)
        pinned |= uses[:, mode.pinned].any(axis=1) & ~boundary
        boundary &= ~pinned
    if mode.wider is not None:
        sd, wider = np.linalg.norm(root, axis=1), np.linalg.norm(slopes @ mode.wider, axis=1)
        pinned = ((sd < wider / 3) | (sd > 3 * wider)) & ~boundary
        for at in np.flatnonzero(pinned & (sd < wider)):
            values[at] = shortest_decimal(values[at], 1e-4 * sd[at])
    root[boundary | undetermined | pinned] = np.nan
    return Labelled(values, slopes, root, boundary, undetermined, pinned)
