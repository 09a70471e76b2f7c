"""Group effects as the `marginal.Block` that a multilevel model integrates out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pmlik.density.conditional_modes import Sparsity
from pmlik.density.likelihood import Likelihood
from pmlik.density.marginal import Expanded, Marginal
from pmlik.density.posterior import Posterior
from pmlik.density.rows.blocks import Evaluator
from pmlik.density.rows.joint import StandardisedJoint
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.transport import Expansion, Term, Transport
from pmlik.density.space import Space
from pmlik.density.traits import Flaw, Traits
from pmlik.design.rows import Block, split
from pmlik.pickling import CachesStayBehind

_GUIDING_WIDTH = 1.0  # a kink has no curvature to integrate with; rounded this far, it still guides a sampler
_PROBE = 0.01  # of each parameter's guessed sd, to see how the groups' likelihoods move with it


@dataclass(frozen=True)
class _Pairing:
    """The pairs of groups from two terms that share a row, and so have a block in the precision."""

    left: int
    right: int
    pairs: np.ndarray
    span: slice


@dataclass(frozen=True, eq=False)
class GroupEffects(CachesStayBehind):
    """Its own coordinates are standardised, ``effect = root @ v``, which stays well behaved as an sd nears 0."""

    rows: RowLikelihood

    def on(self, joint: RowLikelihood) -> "GroupEffects":
        return GroupEffects(joint)

    @cached_property
    def terms(self) -> list[Term]:
        design = self.rows.data.design
        ends = np.cumsum([0, *(len(group.levels) * len(group.effects) for group in design.groups)])
        return [Term(design, g, slice(ends[i], ends[i + 1]), len(g.effects)) for i, g in enumerate(design.groups)]

    @property
    def start(self) -> np.ndarray:
        return np.zeros(self.rows.data.slots.effects)

    @property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.guess.basis, self.rows.data.design.layout.unitless

    @property
    def _is_kinked(self) -> bool:
        return any(kernel.kinked for kernel in self.rows.kernels.values())

    @cached_property
    def _smooth(self) -> Evaluator:
        return self.rows.evaluator(_GUIDING_WIDTH if self._is_kinked else 0.0)

    def under(self, priors: RowPriors) -> tuple[Space, Traits]:
        space, traits = self.rows.under(priors)
        refusal = (
            f"The {self.rows.data.design.family.name} family's kink leaves no curvature to integrate group effects "
            "out with, so there is no MLE or MAP. Use sample(), or the student_t family."
        )
        return space, replace(traits, no_estimate=Flaw(refusal) if self._is_kinked else None)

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
                pairs = own if a is b else np.unique(self._pair_codes(self.rows.data.reduced.table, left, right))
                span = slice(end, end + len(pairs) * a.count * b.count)
                pairings[left, right], end = _Pairing(left, right, pairs, span), span.stop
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
        return Sparsity(np.concatenate(rows), np.concatenate(columns), self.rows.data.slots.effects, block)

    def _columns(self, slot: int) -> Iterator[tuple[Any, int, int]]:
        """Each effect of a linear predictor, with its term and its place within a group's effects."""
        for effect in self.rows.data.slots.linear[slot].effects:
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
        slots, reduced = self.rows.data.slots, self.rows.data.reduced
        prepared, count = [], len(slots.linear)
        for block in split(reduced.table, size=len(reduced)):
            table, pairs = block.table, self._smooth.kernels[block.pattern].pairs
            firsts = [[(e.positions(table), e.covariate(table)) for e in slot.effects] for slot in slots.linear]
            seconds = [
                self._entry_parts(table, i, j) + (self._entry_parts(table, j, i) if i != j else [])
                for i, j in pairs
                if j < count
            ]
            gradient = [self._scatter(block, parts, slots.effects) for parts in firsts]
            prepared.append((block, gradient, [self._scatter(block, p, len(self.sparsity.rows)) for p in seconds]))
        return prepared

    def _given_effects(self, points: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' log-likelihood, and its gradient and precision in the effects themselves."""
        evaluator = self._smooth
        value = np.zeros(len(points))
        gradient, entries = np.zeros(effects.shape), np.zeros((len(points), len(self.sparsity.rows)))
        for block, firsts, seconds in self._blocks:
            inputs = self.rows.data.slots.inputs(block.table, points, effects) | evaluator.settings
            totals, rows = evaluator.kernels[block.pattern].conditional(block, inputs, batched=True)
            value += totals[0]
            for at, (matrix, row) in enumerate(zip(firsts + seconds, rows, strict=True)):
                if matrix is not None:
                    constant = np.ndim(row) == 0 or row.shape[-1] != len(block)
                    summed = row * matrix.sum(axis=1) if constant else (matrix @ row.T).T
                    (gradient if at < len(firsts) else entries)[...] += summed
        return value, gradient, entries

    def conditional(self, points: np.ndarray, own: np.ndarray, jacobian: bool) -> tuple[np.ndarray, ...]:
        roots, count = [term.root(points) for term in self.terms], len(points)
        value, gradient, entries = self._given_effects(points, self._scaled(roots, own, transposed=False))
        for pairing in self._pairings.values():
            left, right = roots[pairing.left], roots[pairing.right]
            size = left.shape[1] * right.shape[1]
            kronecker = (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(count, size, size)
            blocks = entries[:, pairing.span].reshape(count, len(pairing.pairs), size)
            entries[:, pairing.span] = _times(blocks, kronecker).reshape(count, -1)
        value -= ((own**2).sum(axis=1) + own.shape[1] * np.log(2 * np.pi)) / 2
        for term, root in () if jacobian else zip(self.terms, roots, strict=True):
            value -= len(term.group.levels) * np.log(root.diagonal(0, 1, 2)).sum(axis=1)
        return value, self._scaled(roots, gradient, transposed=True) - own, entries + self.sparsity.diagonal

    def effects(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self._scaled([term.root(points) for term in self.terms], own, transposed=False)

    def _information(self, term: Term, entries: np.ndarray) -> np.ndarray:
        """Each group's own block of the precision, with any negative curvature left out."""
        span, rows, columns = term.span, self.sparsity.rows, self.sparsity.columns
        is_own = (span.start <= rows) & (rows < span.stop) & (span.start <= columns) & (columns < span.stop)
        values, vectors = np.linalg.eigh(entries[is_own].reshape(-1, term.count, term.count))
        return (vectors * values.clip(0)[:, None]) @ vectors.mT

    def expand(self, posterior: Posterior, anchor: np.ndarray) -> Expanded:
        """Expand each group's likelihood at the anchor, and follow its peak as the other parameters move."""
        inner, steps = posterior.space.box.inward(anchor), _PROBE * np.linalg.norm(self.outer[0], axis=1)
        points = inner + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        marginal: Any = posterior.likelihood
        effects = marginal.modes(points)
        with np.errstate(all="ignore"):
            found = [self._given_effects(point[None], own[None]) for point, own in zip(points, effects, strict=True)]
        informations = [self._information(term, found[0][2][0]) for term in self.terms]
        pulls = [each @ term.of(effects)[..., None] for term, each in zip(self.terms, informations, strict=True)]
        linear = np.hstack([pull.reshape(len(points), -1) for pull in pulls]) + np.vstack([each[1] for each in found])
        expansion = Expansion(inner, informations, linear[0], (linear[1:] - linear[0]) / steps[:, None])
        joint = StandardisedJoint(replace(posterior, power=1.0), self.rows, Transport(self.terms, expansion), anchor)
        joint = replace(joint.decorrelated(), posterior=posterior)  # z means the same under any power
        return Expanded(joint, joint.effects)


def marginal_likelihood(rows: RowLikelihood) -> Likelihood:
    """With any group effects integrated out."""
    return Marginal(rows, GroupEffects(rows)) if rows.data.design.groups else rows


def _times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return vectors * matrices if matrices.shape[-1] == 1 else vectors @ matrices
