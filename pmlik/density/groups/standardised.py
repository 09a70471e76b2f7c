"""Group effects as ``root @ v``, where v is standard normal beforehand. That stays well behaved as an sd nears 0."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlik.density.groups.incidence import Incidence, Pairing
from pmlik.density.groups.terms import Term


def _times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return vectors * matrices if matrices.shape[-1] == 1 else vectors @ matrices


@dataclass(frozen=True, eq=False)
class Roots:
    """Each term's covariance root at a batch of points. Gradients in them are arrays of the same shapes, by term."""

    incidence: Incidence
    points: np.ndarray

    @cached_property
    def each(self) -> dict[Term, np.ndarray]:
        return {term: term.root(self.points) for term in self.incidence.terms}

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([part.reshape(len(self.points), -1) for part in parts], axis=1)

    def effects(self, own: np.ndarray) -> np.ndarray:
        return self._joined([_times(term.of(own), root.mT) for term, root in self.each.items()])

    def own_gradient(self, of_effects: np.ndarray) -> np.ndarray:
        return self._joined([_times(term.of(of_effects), root) for term, root in self.each.items()])

    def _kronecker(self, pairing: Pairing) -> np.ndarray:
        left, right, size = self.each[pairing.left], self.each[pairing.right], pairing.left.count * pairing.right.count
        return (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(-1, size, size)

    def own_entries(self, entries: np.ndarray) -> np.ndarray:
        """root' H root, from the entries of H."""
        return self._joined([_times(p.blocks(entries), self._kronecker(p)) for p in self.incidence.pairings.values()])

    def effect_entries(self, own: np.ndarray) -> np.ndarray:
        """root M root', from the entries of M."""
        return self._joined([_times(p.blocks(own), self._kronecker(p).mT) for p in self.incidence.pairings.values()])

    @property
    def log_det(self) -> np.ndarray:
        return np.sum([term.levels * np.log(r.diagonal(0, 1, 2)).sum(axis=1) for term, r in self.each.items()], axis=0)

    @cached_property
    def leading(self) -> np.ndarray:
        """The root for all of a leading group's effects."""
        size = self.incidence.sparsity.blocks.shape[1]
        root = np.zeros((len(self.points), size, size))
        for term, span in self._leading_spans.items():
            root[:, span, span] = self.each[term]
        return root

    @property
    def _leading_spans(self) -> dict[Term, slice]:
        ends = np.cumsum([term.count for term in self.incidence.leading])
        return {term: slice(end - term.count, end) for term, end in zip(self.incidence.leading, ends, strict=True)}

    def add_leading_gradient(self, of_points: np.ndarray, of_leading: np.ndarray) -> None:
        for term, span in self._leading_spans.items():
            term.add_root_gradient(of_points, self.points, of_leading[:, span, span])

    def add_log_det_gradient(self, of_points: np.ndarray) -> None:
        for term, root in self.each.items():
            term.add_root_gradient(of_points, self.points, term.levels * np.eye(term.count) / np.where(root, root, 1))

    def add_gradient(
        self, of_points: np.ndarray, lefts: np.ndarray, rights: np.ndarray, entries: np.ndarray, weights: np.ndarray
    ) -> None:
        """Of the sum of ``left' root right`` over a first axis, plus the weighted sum of ``own_entries(entries)``."""
        of_roots = {term: (term.of(lefts).mT @ term.of(rights)).sum(axis=0) for term in self.each}
        for (left, right), pairing in self.incidence.pairings.items():
            of_kronecker = pairing.blocks(entries).mT @ pairing.blocks(weights)
            of_kronecker = of_kronecker.reshape(-1, left.count, right.count, left.count, right.count)
            of_roots[left] += np.einsum("nijkl,njl->nik", of_kronecker, self.each[right])
            of_roots[right] += np.einsum("nijkl,nik->njl", of_kronecker, self.each[left])
        for term, of_root in of_roots.items():
            term.add_root_gradient(of_points, self.points, of_root)
