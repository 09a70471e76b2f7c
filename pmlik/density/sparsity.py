"""Factoring batches of precision matrices that share a pattern, as those of latent effects do.

Effects that are not linked to each other, such as the levels of one factor, have a block-diagonal precision, and are
eliminated together. That is repeated while what remains is sparse, and LAPACK factors the dense rest.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from pmlik import limits
from pmlik.algebra.matrices import inverse_root, times
from pmlik.density.coupling import Links, Pairs, Strips

_SMALL = 64  # effects, which LAPACK factors in less time than a further elimination takes
_DENSE_SHARE = 0.1  # of the entries, past which a matrix is treated as dense
_LEAST_ELIMINATED = 0.1  # of the effects; an elimination of fewer saves too little
_BLAS_ADVANTAGE = 250  # the products that BLAS makes while NumPy gathers and adds one
_MOST_PAIRS = 30_000_000  # their indices take 500 MB
_REMEMBERED = 2  # factors of each pattern


def _upper_codes(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """The place in a flattened matrix of each entry, or of its mirror image if that is the one above the diagonal."""
    return np.minimum(rows, columns) * size + np.maximum(rows, columns)


class Factor(Protocol):
    """``log_det`` is NaN where a matrix is not positive definite."""

    @property
    def log_det(self) -> np.ndarray: ...

    @property
    def inverse(self) -> np.ndarray:
        """The inverse's entries at the places of the matrix's own."""

    def solve(self, vectors: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Dense:
    """Its entries are a whole matrix, of which only the upper triangle is read or written."""

    size: int

    def __post_init__(self) -> None:
        remedy = "Make the second largest grouping coarser, drop its slopes, or fit a subset of the rows."
        limits.require(self.size, limits.CROSSED_EFFECTS, "crossed effects outside the largest grouping", remedy)

    @property
    def count(self) -> int:
        return self.size**2

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _upper_codes(rows, columns, self.size)

    def factor(self, entries: np.ndarray) -> Factor:
        return _Cholesky(entries.reshape(len(entries), self.size, self.size))


class _Cholesky:
    """It overwrites the matrices. LAPACK reads columns, so to it their upper triangles are lower ones."""

    def __init__(self, matrices: np.ndarray) -> None:
        self._roots = matrices
        for matrix in matrices if matrices.size else ():
            if lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[1]:
                matrix[...] = np.nan
        self.log_det = 2 * np.log(matrices.diagonal(0, 1, 2)).sum(axis=1)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        if not vectors.size:
            return vectors
        pairs = zip(self._roots, vectors, strict=True)
        return np.array([lapack.dpotrs(root.T, vector, lower=True)[0] for root, vector in pairs])

    @property
    def inverse(self) -> np.ndarray:
        inverses = self._roots.copy()
        for matrix in inverses if inverses.size else ():
            lapack.dpotri(matrix.T, lower=True, overwrite_c=True)
        return inverses.reshape(len(inverses), -1)


@dataclass(frozen=True, eq=False)
class Sparsity:
    """Where a symmetric matrix's entries lie. One off the diagonal may be listed on either side, or on both.

    Each row of ``blocks`` lists some effects that are linked to no other row's. They are eliminated first.
    """

    rows: np.ndarray
    columns: np.ndarray
    size: int
    blocks: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, size: int) -> Sparsity:
        """Its blocks are the effects with fewer links than any that they are linked to, with ties broken at random."""
        off = rows != columns
        ends, others = np.r_[rows[off], columns[off]], np.r_[columns[off], rows[off]]
        links = np.bincount(ends, minlength=size) + np.random.default_rng(0).random(size)
        is_beaten = np.bincount(ends, links[others] < links[ends], size) > 0
        return cls(rows, columns, size, np.flatnonzero(~is_beaten)[:, None])

    @property
    def count(self) -> int:
        return len(self.rows)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self.rows == self.columns

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(_upper_codes(self.rows, self.columns, self.size), return_index=True)

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Of those entries, or of their mirror images."""
        codes, first = self._distinct
        return first[np.searchsorted(codes, _upper_codes(rows, columns, self.size))]

    @cached_property
    def originals(self) -> np.ndarray:
        """For each entry, the position of the one that is read: itself, or its mirror image."""
        return self.positions(self.rows, self.columns)

    @cached_property
    def block_positions(self) -> np.ndarray:
        return self.positions(self.blocks[:, :, None], self.blocks[:, None, :])

    def matrix(self, entries: np.ndarray) -> sparse.csr_array:
        first = self._distinct[1]
        halves = np.where(self.diagonal, entries / 2, entries)[first]
        half = sparse.csr_array((halves, (self.rows[first], self.columns[first])), (self.size, self.size))
        return half + half.T

    @cached_property
    def _elimination(self) -> _Elimination:
        return _Elimination(self)

    @property
    def width(self) -> int:
        """The array entries that factoring one matrix takes."""
        remainder = self._elimination.remainder
        return self.count + (remainder.width if isinstance(remainder, Sparsity) else remainder.count)

    @cached_property
    def _recent(self) -> deque[tuple[np.ndarray, Factor]]:
        return deque(maxlen=_REMEMBERED)

    def factor(self, entries: np.ndarray) -> Factor:
        """The last few are kept, as a Gaussian's precision changes with neither the effects nor the coefficients."""
        for known, factor in tuple(self._recent):
            if np.array_equal(known, entries):
                return factor
        factor = _Eliminated(self._elimination, entries)
        self._recent.append((entries.copy(), factor))
        return factor


class _Elimination:
    """All of an elimination that does not depend on the numbers. The other effects form the ``remainder``."""

    def __init__(self, sparsity: Sparsity) -> None:
        self.sparsity, blocks = sparsity, sparsity.blocks
        block_of = np.full(sparsity.size, -1)
        block_of[blocks] = np.arange(len(blocks))[:, None]
        self.rest, place = np.flatnonzero(block_of < 0), np.cumsum(block_of < 0) - 1
        rows, columns, size = sparsity.rows, sparsity.columns, len(self.rest)
        is_row_left, is_column_left = block_of[rows] < 0, block_of[columns] < 0

        crossing = is_row_left != is_column_left
        inside, outside = (np.where(is_row_left, *pair)[crossing] for pair in ((columns, rows), (rows, columns)))
        self.links = Links.of(block_of[inside], place[outside], len(blocks), size)
        self.coupling = sparsity.positions(blocks[self.links.blocks], self.rest[self.links.others, None])

        self.kept = np.unique(sparsity.originals[is_row_left & is_column_left])
        kept = place[rows[self.kept]], place[columns[self.kept]]
        self.remainder = self._remainder(*kept)
        self.kept_in_remainder = self.remainder.positions(*kept)
        pairs, strip_products = self.links.pair_count, len(blocks) * size**2 / 2
        are_pairs_cheaper = pairs * _BLAS_ADVANTAGE < strip_products and pairs < _MOST_PAIRS
        self.products: Pairs | Strips = Strips(self.links)
        if are_pairs_cheaper or isinstance(self.remainder, Sparsity):
            self.products = Pairs(self.links, self.remainder.positions, self.remainder.count)

    def _remainder(self, rows: np.ndarray, columns: np.ndarray) -> Sparsity | Dense:
        """Eliminating a block links all that it was linked to."""
        size, pairs = len(self.rest), self.links.pair_count
        if size <= _SMALL or pairs > min(_MOST_PAIRS, size**2):
            return Dense(size)
        first, second = (self.links.others[each] for each in self.links.pairs())
        rows, columns = np.r_[rows, first], np.r_[columns, second]
        codes = np.unique(_upper_codes(rows, columns, size))
        if 2 * len(codes) > _DENSE_SHARE * size**2:
            return Dense(size)
        remainder = Sparsity.of(*np.divmod(codes, size), size)
        return remainder if len(remainder.blocks) > _LEAST_ELIMINATED * size else Dense(size)


class _Eliminated:
    """With A the blocks and C their coupling to the rest D, the remainder is D - C' inv(A) C."""

    def __init__(self, plan: _Elimination, entries: np.ndarray) -> None:
        self._plan, links = plan, plan.links
        self._roots = inverse_root(entries.take(plan.sparsity.block_positions, axis=1))
        self._whitened = times(entries.take(plan.coupling, axis=1), self._roots.take(links.blocks, axis=1))
        remainder = plan.products.negative_gram(self._whitened)
        remainder[:, plan.kept_in_remainder] += entries[:, plan.kept]
        self._remainder = plan.remainder.factor(remainder)
        self.log_det = self._remainder.log_det - 2 * np.log(self._roots.diagonal(0, -2, -1)).sum(axis=(1, 2))

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        plan, links, solution = self._plan, self._plan.links, np.empty(vectors.shape)
        own = times(vectors.take(plan.sparsity.blocks, axis=1), self._roots)
        if len(plan.rest):
            pulls = links.sum_by_other((self._whitened * own.take(links.blocks, axis=1)).sum(axis=-1))
            solution[:, plan.rest] = rest = self._remainder.solve(vectors[:, plan.rest] - pulls)
            own -= links.sum_by_block(self._whitened * rest.take(links.others, axis=1)[..., None])
        solution[:, plan.sparsity.blocks] = times(own, self._roots.mT)
        return solution

    @cached_property
    def inverse(self) -> np.ndarray:
        plan, links, roots = self._plan, self._plan.links, self._roots
        inverse, inner = np.empty((len(roots), plan.sparsity.count)), np.eye(roots.shape[-1])
        if len(plan.rest):
            of_rest = self._remainder.inverse
            spread = plan.products.times(of_rest, self._whitened)
            inner = inner + links.sum_by_block(self._whitened[..., None] * spread[..., None, :])
            inverse[:, plan.coupling] = -times(spread, roots.take(links.blocks, axis=1).mT)
            inverse[:, plan.kept] = of_rest[:, plan.kept_in_remainder]
        inverse[:, plan.sparsity.block_positions] = roots @ inner @ roots.mT
        return inverse.take(plan.sparsity.originals, axis=1)
