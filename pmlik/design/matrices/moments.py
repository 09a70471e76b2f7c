"""Weighted means and cross-products of columns, accurate for ill-conditioned designs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A column that the others reproduce to this relative error is collinear. NIST's Filip is at 1e-10.
_COLLINEAR = 1e-13
_LEAST_LOADING = 1e-6  # on a null direction, for a column to be part of that dependence
_WELL_CONDITIONED = 1e-4  # the least eigenvalue of the correlations at which the cross-product keeps 11 digits


@dataclass(frozen=True)
class Moments:
    """``root.T @ root`` is the matrix of centred sums of products."""

    total: float
    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, weight: np.ndarray) -> Moments:
        total = weight.sum()
        centred = columns - columns[:, :1]  # makes a constant column exactly zero
        shift = np.dot(centred, weight) / total
        centred -= shift[:, None]
        if total != len(weight) or weight.max() != 1:
            centred *= np.sqrt(weight)
        return cls(total, columns[:, 0] + shift, _root(centred))

    @classmethod
    def pool(cls, parts: Sequence[Moments]) -> Moments:
        if len(parts) == 1:
            return parts[0]
        between = cls.of(np.array([part.mean for part in parts]).T, np.array([part.total for part in parts]))
        stacked = np.concatenate([between.root, *(part.root for part in parts)])
        return cls(between.total, between.mean, np.linalg.qr(stacked, mode="r"))

    def __getitem__(self, columns: slice) -> Moments:
        return Moments(self.total, self.mean[columns], self.root[:, columns])

    @cached_property
    def rms(self) -> np.ndarray:
        return np.sqrt(self.mean**2 + (self.root**2).sum(axis=0) / self.total)

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = np.where(self.rms > 0, self.rms, 1)
        padding = np.zeros((max(len(size) - len(self.root), 0), len(size)))
        rows = np.concatenate([self.mean[None], self.root / np.sqrt(self.total), padding]) / size
        return size, *np.linalg.svd(rows, full_matrices=False)[1:]

    def collinear(self, among: np.ndarray | None = None) -> np.ndarray:
        """Which columns take part in an exact linear dependence."""
        if among is not None and not np.array_equal(among, np.arange(len(self.mean))):
            return Moments(self.total, self.mean[among], self.root[:, among]).collinear()
        _, singular, directions = self._spectrum
        return (np.abs(directions[singular < _COLLINEAR * len(singular) ** 0.5]) > _LEAST_LOADING).any(axis=0)

    @cached_property
    def whitener(self) -> np.ndarray:
        """Coefficient directions along which the predictor moves by a root mean square of 1."""
        size, singular, directions = self._spectrum
        return directions.T / np.where(singular < _COLLINEAR * len(singular) ** 0.5, 1, singular) / size[:, None]

    @cached_property
    def own_spread(self) -> np.ndarray:
        """The spread of each column that the others do not explain; its sd if they explain it all."""
        sd = np.sqrt((self.root**2).sum(axis=0) / self.total)
        fallback = np.where(sd > 0, sd, self._spectrum[0])
        return np.where(self.collinear(), fallback, 1 / np.linalg.norm(self.whitener, axis=1))

    def stand_ins(self) -> tuple[np.ndarray, np.ndarray]:
        """A few columns of values, and their weights, with exactly these moments."""
        count = len(self.root)
        deviations = self.root.T * np.sqrt(count / self.total)
        return self.mean[:, None] + np.hstack([deviations, -deviations]), np.full(2 * count, self.total / (2 * count))


def _root(centred: np.ndarray) -> np.ndarray:
    """By the cross-product where that keeps 11 digits, as it is five times as fast; otherwise by QR."""
    products = np.dot(centred, centred.T)
    size = np.sqrt(products.diagonal())
    varies = size > 0
    size[~varies] = 1
    values, vectors = np.linalg.eigh(products / np.outer(size, size) + np.diag(~varies))
    if len(values) and values[0] < _WELL_CONDITIONED:
        return np.linalg.qr(centred.T, mode="r")
    return (vectors * np.sqrt(values)).T * size * varies


def stand_ins_by_cell(
    columns: np.ndarray, weight: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """`Moments.stand_ins` within each cell, cell after cell; None where that would save little."""
    sizes, totals = np.bincount(cells), np.bincount(cells, weight)
    varies = np.ptp(columns, axis=1) > 0
    varies[[at for at in range(len(columns)) if any((columns[at] == c).all() for c in columns[:at])]] = False
    count = max(int(varies.sum()), 1)
    saves_under_half = 4 * count > sizes.mean()  # each cell becomes 2 * count rows
    is_mostly_padding = sizes.max() > 8 * sizes.mean()  # each cell is padded to the largest
    if saves_under_half or is_mostly_padding:
        return None
    means = np.array([np.bincount(cells, column * weight) for column in columns]) / totals
    order = np.argsort(cells, kind="stable")
    padded = np.zeros((len(sizes), sizes.max(), len(columns)))
    places = np.arange(len(cells)) - (sizes.cumsum() - sizes).repeat(sizes)
    padded[cells[order], places] = ((columns - means[:, cells]) * np.sqrt(weight)).T[order]
    # Constant and repeated columns add no rank, so a basis of the others spans them too.
    roots = np.linalg.qr(padded[..., np.argsort(~varies, kind="stable")[:count]])[0].mT @ padded
    deviations = roots * np.sqrt(count / totals)[:, None, None]
    rows = means.T[:, None] + np.concatenate([deviations, -deviations], axis=1)
    return rows.reshape(-1, len(columns)).T.copy(), (totals / (2 * count)).repeat(2 * count)
