"""The sparse matrix C that couples some eliminated blocks to the other effects, and two ways to multiply by it.

C's entries are over (point, link, effect of the link's block).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pmlik.parallel import chunks

_STRIP_ENTRIES = 1_000_000


def summing(places: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds each entry of a vector into its place."""
    return sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (size, len(places)))


def applied(matrix: sparse.sparray, vectors: np.ndarray) -> np.ndarray:
    """A sparse matrix applied to the second axis of a batch."""
    columns = vectors.swapaxes(0, 1)
    width = len(vectors) * int(np.prod(vectors.shape[2:]))
    return (matrix @ columns.reshape(len(columns), width)).reshape(-1, *columns.shape[1:]).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Links:
    """Each link joins one of ``block_count`` blocks to one of ``size`` other effects. They are sorted by both."""

    blocks: np.ndarray
    others: np.ndarray
    block_count: int
    size: int

    @classmethod
    def of(cls, blocks: np.ndarray, others: np.ndarray, block_count: int, size: int) -> Self:
        return cls(*np.divmod(np.unique(blocks * size + others), max(size, 1)), block_count, size)

    @cached_property
    def starts(self) -> np.ndarray:
        """Of each block's links, and then their end."""
        return np.searchsorted(self.blocks, np.arange(self.block_count + 1))

    @cached_property
    def later(self) -> np.ndarray:
        """For each link, how many of its block's are not before it."""
        return self.starts[self.blocks + 1] - np.arange(len(self.blocks))

    @property
    def pair_count(self) -> int:
        return int(self.later.sum())

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each link, with itself and with each later link of its block."""
        links = np.arange(len(self.blocks))
        offsets = (self.later.cumsum() - self.later - links).repeat(self.later)
        return links.repeat(self.later), np.arange(len(offsets)) - offsets

    @cached_property
    def _summing(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return summing(self.blocks, self.block_count), summing(self.others, self.size)

    def sum_by_block(self, values: np.ndarray) -> np.ndarray:
        return applied(self._summing[0], values)

    def sum_by_other(self, values: np.ndarray) -> np.ndarray:
        return applied(self._summing[1], values)


class Pairs:
    """For blocks with few links each. ``positions`` finds entries among the ``count`` of the remaining matrix."""

    def __init__(self, links: Links, positions: Callable[[np.ndarray, np.ndarray], np.ndarray], count: int) -> None:
        first, self._second = links.pairs()
        self._count = count
        self._positions = positions(links.others[first], links.others[self._second])
        self._starts = np.r_[0, links.later.cumsum()]

    def negative_gram(self, coupling: np.ndarray) -> np.ndarray:
        """-C'C."""
        gram = np.zeros((len(coupling), self._count))
        for total, entries in zip(gram, coupling, strict=True):
            for column in entries.T:
                products = sparse.csr_array(
                    (column.take(self._second), self._positions, self._starts), (len(column), self._count)
                )
                total -= column @ products
        return gram

    def times(self, symmetric: np.ndarray, coupling: np.ndarray) -> np.ndarray:
        """C times a symmetric matrix, at C's own entries."""
        product = np.empty(coupling.shape)
        for at, entries in enumerate(coupling):
            values = symmetric[at].take(self._positions)
            values[self._starts[:-1]] /= 2  # a link with itself is met from both sides
            half = sparse.csr_array((values, self._second, self._starts), (len(entries), len(entries)))
            product[at] = half @ entries + half.T @ entries
        return product


@dataclass(frozen=True)
class Strips:
    """For blocks with many links: C as dense strips, for BLAS. The remaining matrix is `sparsity.Dense`."""

    links: Links

    def _strips(self, coupling: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some blocks' links, their places in a flattened strip, and the strip."""
        links, (count, _, width) = self.links, coupling.shape
        for part in chunks(links.block_count, width * links.size, _STRIP_ENTRIES) if links.size else ():
            end = min(part.stop, links.block_count)
            own, strip = (
                slice(*links.starts[[part.start, end]]),
                np.zeros((count, (end - part.start) * width, links.size)),
            )
            rows = (links.blocks[own, None] - part.start) * width + np.arange(width)
            places = rows * links.size + links.others[own, None]
            strip.reshape(count, -1)[:, places] = coupling[:, own]
            yield own, places, strip

    def negative_gram(self, coupling: np.ndarray) -> np.ndarray:
        gram = np.zeros((len(coupling), self.links.size, self.links.size))
        for *_, strip in self._strips(coupling):
            gram -= strip.mT @ strip
        return gram.reshape(len(gram), -1)

    def times(self, symmetric: np.ndarray, coupling: np.ndarray) -> np.ndarray:
        upper, product = symmetric.reshape(-1, self.links.size, self.links.size), np.empty(coupling.shape)
        whole = np.where(np.tri(self.links.size, dtype=bool), upper.mT, upper)
        for own, places, strip in self._strips(coupling):
            product[:, own] = (strip @ whole).reshape(len(strip), -1).take(places, axis=1)
        return product
