"""The likelihood of rows with group effects, which are integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pmlik.algebra.expression import elementwise
from pmlik.density.differences import Local, difference_curvature
from pmlik.density.marginal import Sparsity, modes_from_first
from pmlik.density.rows.blocks import Evaluator
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.design.rows import Block, split
from pmlik.domains import Correlations
from pmlik.parallel import chunks
from pmlik.parameters import Values


@dataclass(frozen=True)
class Term:
    """A group term's place in the vector of all effects, which runs group by group."""

    group: GroupTerm
    span: slice
    count: int

    def of(self, effects: np.ndarray) -> np.ndarray:
        return effects[..., self.span].reshape(*effects.shape[:-1], -1, self.count)


@dataclass(frozen=True)
class _Pairing:
    """The pairs of groups from two terms that share a row, and so have a block in the precision."""

    left: int
    right: int
    pairs: np.ndarray
    span: slice


class GroupedLikelihood(RowLikelihood):
    """Effects are held standardised, ``effect = root @ v``, which stays well behaved as an sd nears 0."""

    latent = True
    integrated = True  # if not, the effects are maximised over, as pm.find_MAP does

    @cached_property
    def terms(self) -> list[Term]:
        sizes = [len(group.levels) * len(group.effects) for group in self.design.groups]
        ends = np.cumsum([0, *sizes])
        return [Term(g, slice(ends[i], ends[i + 1]), len(g.effects)) for i, g in enumerate(self.design.groups)]

    @cached_property
    def kinked(self) -> bool:
        return any(kernel.kinked for kernel in self.evaluator().kernels.values())

    @cached_property
    def _smooth(self) -> Evaluator:
        """A kink has no curvature to integrate with. Rounded, it still serves to guide a sampler."""
        return self.evaluator(1.0 if self.kinked else 0.0)

    def root(self, term: Term, points: np.ndarray) -> np.ndarray:
        """A batch of Cholesky factors of the term's covariance. Points may hold expressions."""

        def free(variable: Any) -> np.ndarray:
            if variable.name in self.design.fixed:
                return variable.domain.unconstrain(self.design.fixed[variable.name]).reshape(1, -1) + 0 * points[:, :1]
            return points[:, self.design.layout.index[variable.name].ravel()]

        sd = elementwise("exp", free(term.group.sd))[..., None]
        return sd * Correlations().cholesky(free(term.group.corr)) if term.group.corr else sd

    def _scaled(self, roots: list[np.ndarray], vectors: np.ndarray, transposed: bool) -> np.ndarray:
        parts = [_times(t.of(vectors), r if transposed else r.mT) for t, r in zip(self.terms, roots, strict=True)]
        return np.concatenate([part.reshape(len(vectors), -1) for part in parts], axis=1)

    def _pair_codes(self, table: Any, left: int, right: int) -> np.ndarray:
        first, second = (table[f"group:{self.terms[at].group.key}"] for at in (left, right))
        return first * len(self.terms[right].group.levels) + second

    @cached_property
    def _pairings(self) -> dict[tuple[int, int], _Pairing]:
        pairings, end = {}, 0
        for left, a in enumerate(self.terms):
            for right, b in enumerate(self.terms):
                levels = len(b.group.levels)
                own = np.arange(levels) * (levels + 1)
                pairs = own if a is b else np.unique(self._pair_codes(self.reduced.table, left, right))
                pairings[left, right] = _Pairing(
                    left, right, pairs, slice(end, end := end + len(pairs) * a.count * b.count)
                )
        return pairings

    @cached_property
    def sparsity(self) -> Sparsity:
        rows, columns = [], []
        for pairing in self._pairings.values():
            a, b = self.terms[pairing.left], self.terms[pairing.right]
            first, second = np.divmod(pairing.pairs[:, None, None], len(b.group.levels))
            i, j = np.broadcast_arrays(
                a.span.start + first * a.count + np.arange(a.count)[:, None],
                b.span.start + second * b.count + np.arange(b.count),
            )
            rows.append(i.ravel())
            columns.append(j.ravel())
        block = self.terms[0].count if len(self.terms) == 1 else None
        return Sparsity(np.concatenate(rows), np.concatenate(columns), self.slots.effects, block)

    def _columns(self, slot: int) -> Iterator[tuple[Any, int, int]]:
        """Each effect of a linear predictor, with its term and its place within a group's effects."""
        for effect in self.slots.linear[slot].effects:
            at = next(at for at, term in enumerate(self.terms) if term.group.key == effect.key)
            yield effect, at, effect.first - self.terms[at].span.start

    def _scatter(self, block: Block, parts: list[tuple[np.ndarray, np.ndarray]], size: int) -> Any:
        """The sparse matrix that sums weighted rows into the listed places."""
        if not parts:
            return None
        places, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        rows = np.tile(np.arange(len(block)), len(parts))
        return sparse.csr_array((values * block.table["weight"][rows], (places, rows)), (size, len(block)))

    def _entry_parts(self, table: Any, i: int, j: int) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = []
        for one, left, a in self._columns(i):
            for other, right, b in self._columns(j):
                pairing, height, width = (self._pairings[left, right], self.terms[left].count, self.terms[right].count)
                pair = np.searchsorted(pairing.pairs, self._pair_codes(table, left, right))
                place = pairing.span.start + (pair * height + a) * width + b
                parts.append((place, -one.covariate(table) * other.covariate(table)))
        return parts

    @cached_property
    def _blocks(self) -> list[tuple[Block, list[Any], list[Any]]]:
        """Each block, with the matrices that turn row derivatives into the gradient and the precision."""
        prepared, count = [], len(self.slots.linear)
        for block in split(self.reduced.table, size=len(self.reduced)):
            table, pairs = block.table, self._smooth.kernels[block.pattern].pairs
            firsts = [[(e.positions(table), e.covariate(table)) for e in slot.effects] for slot in self.slots.linear]
            seconds = [
                self._entry_parts(table, i, j) + (self._entry_parts(table, j, i) if i != j else [])
                for i, j in pairs
                if j < count
            ]
            gradient = [self._scatter(block, parts, self.slots.effects) for parts in firsts]
            prepared.append((block, gradient, [self._scatter(block, p, len(self.sparsity.rows)) for p in seconds]))
        return prepared

    def given_effects(self, points: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' log-likelihood, and its gradient and precision in the effects themselves."""
        evaluator = self._smooth
        value = np.zeros(len(points))
        gradient, entries = np.zeros(effects.shape), np.zeros((len(points), len(self.sparsity.rows)))
        for block, firsts, seconds in self._blocks:
            inputs = self.slots.inputs(block.table, points, effects) | evaluator.settings
            totals, rows = evaluator.kernels[block.pattern].conditional(block, inputs, batched=True)
            value += totals[0]
            for at, (matrix, row) in enumerate(zip(firsts + seconds, rows, strict=True)):
                if matrix is not None:
                    constant = np.ndim(row) == 0 or row.shape[-1] != len(block)
                    summed = row * matrix.sum(axis=1) if constant else (matrix @ row.T).T
                    (gradient if at < len(firsts) else entries)[...] += summed
        return value, gradient, entries

    def _conditional(self, points: np.ndarray, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        roots = [self.root(term, points) for term in self.terms]
        value, gradient, entries = self.given_effects(points, self._scaled(roots, standard, transposed=False))
        for p in self._pairings.values():
            left, right = roots[p.left], roots[p.right]
            both = (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(
                len(points), *[left.shape[1] * right.shape[1]] * 2
            )
            entries[:, p.span] = _times(entries[:, p.span].reshape(len(points), len(p.pairs), -1), both).reshape(
                len(points), -1
            )
        gradient = self._scaled(roots, gradient, transposed=True) - standard
        return value - (standard**2).sum(axis=1) / 2, gradient, entries + self.sparsity.diagonal

    def _modes(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return modes_from_first(
            self._conditional, self.sparsity, points, np.zeros(self.slots.effects), len(self.reduced)
        )

    def modes(self, points: np.ndarray) -> np.ndarray:
        return self._scaled([self.root(term, points) for term in self.terms], self._modes(points)[0], False)

    def named(self, effects: np.ndarray) -> Values:
        return {t.group.variable.name: t.of(effects).reshape(-1, *t.group.variable.shape) for t in self.terms}

    def derived(self, points: np.ndarray) -> Values:
        return self.named(self.modes(points))

    def values(self, points: np.ndarray, smoothing: float = 0.0, effects: np.ndarray | None = None) -> np.ndarray:
        if effects is not None:
            return super().values(points, smoothing, effects)
        parts = [self._modes(points[part])[1:] for part in chunks(len(points), self.slots.effects, 4_000_000)]
        value, log_det = (np.concatenate(each) for each in zip(*parts, strict=True))
        if self.integrated:
            return value - log_det / 2
        sizes = [np.log(self.root(t, points).diagonal(0, 1, 2)).sum(axis=1) * len(t.group.levels) for t in self.terms]
        return value - sum(sizes)

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float = 0.0) -> Local:
        return difference_curvature(self.values, point, basis, self.design.layout.unitless)


def _times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return vectors * matrices if matrices.shape[-1] == 1 else vectors @ matrices
