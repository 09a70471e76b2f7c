"""What adaptive Gauss-Hermite quadrature over each leading group adds to Laplace's approximation.

A group's nodes are at v + U z, where v is its mode and U U' is the inverse of its own block of the precision.
Effects of other groupings stay at their modes.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pmlik.algebra.matrices import inverse_root, times
from pmlik.density.conditional_modes import ConditionalModes
from pmlik.density.groups.rows import Gradient, GroupedBlock, GroupedRows
from pmlik.density.groups.standardised import Roots
from pmlik.density.rows.sums import row_inputs
from pmlik.design.rows import take
from pmlik.parallel import CHUNK, parallel_map


class Nodes(NamedTuple):
    """Over (node, effect). The first is the mode, which the others are measured from, and has no weight."""

    z: np.ndarray
    log_weights: np.ndarray


@cache
def normal_nodes(count: int, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite's for a standard normal, over (node, dimension), and their weights."""
    z, weights = special.roots_hermitenorm(count)
    grid = np.array(list(itertools.product(range(count), repeat=dimensions)))
    return z[grid], (weights / weights.sum())[grid].prod(axis=1)


def _nodes(count: int, dimensions: int) -> Nodes:
    z, weights = normal_nodes(count, dimensions)
    return Nodes(np.vstack([0 * z[0], z]), np.r_[-np.inf, np.log(weights) + (z**2).sum(axis=1) / 2])


class Adjoints(NamedTuple):
    """A function's ``gradient`` at fixed modes, and that in the standardised modes and in their precision's entries."""

    gradient: Gradient
    of_own: np.ndarray
    of_entries: np.ndarray

    @classmethod
    def none(cls, points: np.ndarray, modes: ConditionalModes) -> Adjoints:
        return cls(Gradient.zeros(points, modes.effects), np.zeros(modes.effects.shape), np.zeros(modes.entries.shape))


class _Stretch(NamedTuple):
    """The ``rows`` of block ``at`` within a tile, their ``groups`` within it, and where each group ``starts``."""

    at: int
    rows: slice
    data: dict[str, np.ndarray]
    groups: np.ndarray
    starts: np.ndarray

    def add_by_group(self, totals: np.ndarray, values: np.ndarray) -> None:
        """Along the last axis."""
        sums = np.add.reduceat(values * self.data["weight"], self.starts, axis=-1)
        totals[..., slice(None) if len(self.starts) == totals.shape[-1] else self.groups[self.starts]] += sums


class _Tile(NamedTuple):
    """Some whole groups, few enough that their rows at every node stay in the cache."""

    groups: slice
    stretches: list[_Stretch]


@dataclass(frozen=True, eq=False)
class LeadingGroups:
    rows: GroupedRows
    _tilings: dict[int, list[_Tile]] = field(default_factory=dict)

    @cached_property
    def covariates(self) -> list[list[np.ndarray | None]]:
        """By block, and by linear predictor."""
        find, slots = self.rows.incidence.leading_covariates, range(len(self.rows.evaluator.slots.linear))
        return [[find(each.block.table, slot) for slot in slots] for each in self.rows.blocks]

    def _stretch(self, at: int, block: GroupedBlock, groups: slice) -> _Stretch:
        codes = self.rows.incidence.leading_groups(block.block.table)
        rows = slice(*np.searchsorted(codes, [groups.start, groups.stop]))
        own = codes[rows] - groups.start
        return _Stretch(
            at, rows, row_inputs(take(block.block.table, rows)), own, np.flatnonzero(np.diff(own, prepend=-1))
        )

    def _tiling(self, size: int) -> list[_Tile]:
        incidence, tiles = self.rows.incidence, []
        ends = np.unique([0, *incidence.leading_groups(incidence.table)[::size], len(incidence.sparsity.blocks)])
        for groups in itertools.starmap(slice, itertools.pairwise(ends)):
            stretches = [self._stretch(at, block, groups) for at, block in enumerate(self.rows.blocks)]
            tiles.append(_Tile(groups, [stretch for stretch in stretches if len(stretch.groups)]))
        return tiles

    def tiles(self, entries_per_row: int) -> list[_Tile]:
        size = 1 << (CHUNK // entries_per_row).bit_length()
        if size not in self._tilings:
            self._tilings[size] = self._tiling(size)
        return self._tilings[size]


class Evaluation:
    """The leading groups' rows, with each group's effects moved from ``own`` by ``scales @ z`` for each node z."""

    def __init__(self, groups: LeadingGroups, roots: Roots, own: np.ndarray, scales: np.ndarray, z: np.ndarray) -> None:
        self._groups, self._z, self._scales, self._moves = groups, z, scales, roots.leading[:, None] @ scales
        self.centres = own.take(roots.incidence.sparsity.blocks, axis=1)
        self._inputs = [block.inputs(roots.points, roots.effects(own)) for block in groups.rows.blocks]
        self.tiles = groups.tiles(len(own) * len(z))

    def _at_nodes(self, tile: _Tile, stretch: _Stretch) -> dict[str, Any]:
        """Over (point, node, row)."""
        given, kernel = self._inputs[stretch.at], self._groups.rows.blocks[stretch.at].kernel
        inputs = stretch.data | given | {name: given[name][..., None] for name in kernel.scalars}
        moves = self._moves[:, tile.groups].take(stretch.groups, axis=1)
        for name, covariates in zip(kernel.linear, self._groups.covariates[stretch.at], strict=True):
            inputs[name] = given[name][:, None, stretch.rows]
            if covariates is not None:
                inputs[name] = inputs[name] + _along(self._z, times(covariates[stretch.rows], moves).mT)
        return inputs

    def log_densities(self, tile: _Tile, program_of: Callable[[Any], Any]) -> tuple[np.ndarray, list[list[Any]]]:
        """The joint's, over (point, node, group) and up to a constant; and each stretch's other outputs."""
        scales, centres, others = self._scales[:, tile.groups], self.centres[:, tile.groups], []
        moved = (centres[:, None, :, at] + _along(self._z, scales[:, :, at].mT) for at in range(self._z.shape[1]))
        logs = np.sum([-(each**2) / 2 for each in moved], axis=0)
        for stretch in tile.stretches:
            value, *rest = program_of(self._groups.rows.blocks[stretch.at].kernel)(self._at_nodes(tile, stretch))
            stretch.add_by_group(logs, value)
            others.append(rest)
        return np.where(np.isnan(logs), -np.inf, logs), others


def _along(z: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    return z * loadings if z.shape[1] == 1 else z @ loadings


class Quadrature:
    def __init__(self, groups: LeadingGroups, roots: Roots, modes: ConditionalModes, count: int) -> None:
        self._groups, self._roots, self._modes, self._sparsity = groups, roots, modes, roots.incidence.sparsity
        self._nodes = _nodes(count, self._sparsity.blocks.shape[1])
        self._scales = inverse_root(modes.entries.take(self._sparsity.block_positions, axis=1))
        self._at_nodes = Evaluation(groups, roots, modes.effects, self._scales, self._nodes.z)

    def _shares(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The groups' total correction, and each node's share of its group's integral, with -1 for the mode."""
        weighted = logs + self._nodes.log_weights[:, None]
        peaks = weighted.max(axis=1, keepdims=True)
        shares = np.exp(weighted - peaks)
        totals = shares.sum(axis=1, keepdims=True)
        shares /= totals
        shares[:, 0] = -1
        return (np.log(totals) + peaks - logs[:, :1]).sum(axis=(1, 2)), shares

    def value(self) -> np.ndarray:
        def of_tile(tile: _Tile) -> np.ndarray:
            return self._shares(self._at_nodes.log_densities(tile, lambda kernel: kernel.alone)[0])[0]

        return np.sum(parallel_map(of_tile, self._at_nodes.tiles), axis=0)

    def with_adjoints(self) -> tuple[np.ndarray, Adjoints]:
        """The gradient is that of this very rule, whose nodes move with the parameters."""
        blocks, z, (count, groups, size) = self._groups.rows.blocks, self._nodes.z, self._at_nodes.centres.shape
        linear, powers = len(blocks[0].effect_maps), np.column_stack([np.ones(len(z)), z]).T
        squares = (powers[1:, None] * powers).reshape(-1, len(z))
        # Expectations over each group's nodes: of z (1, z)', and of z times the rows' gradient in its effects.
        of_z, of_moves = np.empty((count, len(squares), groups)), np.zeros((count, size, size, groups))
        of_predictors = [np.empty((linear, count, len(block.block))) for block in blocks]

        def of_tile(tile: _Tile) -> tuple[np.ndarray, np.ndarray]:
            logs, slopes = self._at_nodes.log_densities(tile, lambda kernel: kernel.with_first)
            (value, shares), of_scalars = self._shares(logs), np.zeros((len(blocks[0].kernel.scalars), count))
            of_z[..., tile.groups] = squares @ shares
            for stretch, derivatives in zip(tile.stretches, slopes, strict=True):
                by_row, weight = shares.take(stretch.groups, axis=-1), stretch.data["weight"]
                weighted = [_weighted(by_row, derivative) for derivative in derivatives]
                for at, covariates in enumerate(self._groups.covariates[stretch.at]):
                    moments = powers @ weighted[at]
                    of_predictors[stretch.at][at, :, stretch.rows] = moments[:, 0] * weight
                    if covariates is not None:
                        outer = covariates[stretch.rows].T[:, None] * moments[:, None, 1:]
                        stretch.add_by_group(of_moves[..., tile.groups], outer)
                for total, each in zip(of_scalars, weighted[linear:], strict=True):
                    total += (each @ weight).sum(axis=1)
            return value, of_scalars

        value, of_scalars = (
            np.sum(each, axis=0) for each in zip(*parallel_map(of_tile, self._at_nodes.tiles), strict=True)
        )
        adjoints = Adjoints.none(self._roots.points, self._modes)
        for at, block in enumerate(blocks):
            block.add_gradient(adjoints.gradient, list(of_predictors[at]), list(of_scalars * (at == 0)))
        self._through_nodes(adjoints, of_z.mT.reshape(count, groups, size, -1), np.moveaxis(of_moves, -1, 1))
        return value, adjoints

    def _through_nodes(self, adjoints: Adjoints, of_z: np.ndarray, of_moves: np.ndarray) -> None:
        scales, centres, (mean, second) = self._scales, self._at_nodes.centres, (of_z[..., 0], of_z[..., 1:])
        self._roots.add_leading_gradient(adjoints.gradient.of_points, (of_moves @ scales.mT).sum(axis=1))
        adjoints.of_own[:, self._sparsity.blocks] = -times(mean, scales.mT)
        of_scales = (
            self._roots.leading[:, None].mT @ of_moves - centres[..., None] * mean[..., None, :] - scales @ second
        )
        # With U the inverse of a transposed Cholesky factor of A, dU = -U T(U' dA U)', where T keeps a lower half.
        half = np.tri(scales.shape[-1]) - np.eye(scales.shape[-1]) / 2
        of_blocks = -scales @ (half * (of_scales.mT @ scales)) @ scales.mT
        symmetric = (of_blocks + of_blocks.mT) * (1 - np.eye(len(half)) / 2)
        adjoints.of_entries[:, self._sparsity.block_positions] = symmetric


def _weighted(shares: np.ndarray, derivative: Any) -> np.ndarray:
    """A node outside the support has no share, and no derivative."""
    product = shares * derivative
    return product if np.isfinite(product.sum()) else np.where(shares == 0, 0, product)
