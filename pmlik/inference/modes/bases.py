"""Bases: matrices with one direction a column. A whitened one has ``basis @ basis.T`` equal to a covariance."""

import numpy as np

from pmlik.density.target import Local

# A trace of curvature on logs and logits, so that a plateau's rounding error cannot fling them away.
_UNITLESS_RIDGE = 1e-10
_LEAST_SCALE = 1e-6  # a direction grows at most a million-fold in one step
SINGULAR = 1e-13  # an eigenvalue under this share of the largest is lost in rounding


def conditional_sd(basis: np.ndarray) -> np.ndarray:
    """Each coordinate's sd with the others held; inf for one that the basis does not move."""
    sd = np.linalg.norm(basis, axis=1)
    moves = sd > 0
    result = np.full(len(sd), np.inf)
    inverse = np.linalg.pinv(basis[moves] / sd[moves, None], rcond=1e-300)  # no direction may be dropped
    result[moves] = sd[moves] / np.linalg.norm(inverse, axis=0)
    return result


def holding(basis: np.ndarray, coordinate: int) -> np.ndarray:
    """The part of a basis that leaves one coordinate where it is."""
    rest = basis @ np.linalg.qr(basis[coordinate, :, None], mode="complete")[0][:, 1:]
    rest[coordinate] = 0
    return rest


def independent(basis: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """A basis in which those coordinates have their covariance given the others, and do not follow them."""
    others = np.delete(basis, coordinates, axis=0)
    others = others[others.any(axis=1)]
    rotated = basis @ np.linalg.qr(others.T, mode="complete")[0]
    rotated[coordinates, : len(others)] = 0
    return rotated


def following(basis: np.ndarray, coordinate: int) -> np.ndarray:
    """How every coordinate's conditional mean moves for a unit of this one."""
    covariances = basis @ basis[coordinate]
    return covariances / covariances[coordinate]


def whitening(local: Local, basis: np.ndarray, unitless: np.ndarray) -> tuple[np.ndarray, float]:
    """The change of basis to unit absolute curvature, and the least eigenvalue as a share of the largest.

    The first new direction is that eigenvalue's.
    """
    logs = basis[unitless]
    precision = local.precision + _UNITLESS_RIDGE * logs.T @ logs
    scale = np.sqrt(np.abs(precision.diagonal())).clip(_LEAST_SCALE)
    values, vectors = np.linalg.eigh(precision / scale / scale[:, None])
    largest = max(np.abs(values).max(), 1)
    values /= largest
    return vectors / scale[:, None] / np.sqrt(largest * np.abs(values).clip(SINGULAR)), values[0]
