"""A group term's effects, and the Cholesky factor of their covariance as a function of the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import elementwise, named, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.design.design import Design
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.domains import Correlations


def spread_symbols(count: int) -> np.ndarray:
    """The coordinates of so many effects' sds, and then of their correlations."""
    return symbols("spread", (count * (count + 1) // 2,))


def covariance_root(spreads: np.ndarray, count: int) -> np.ndarray:
    """Of numbers or of expressions."""
    sd = elementwise("exp", spreads[..., :count])[..., None]
    return sd * Correlations().cholesky(spreads[..., count:]) if count > 1 else sd


@cache
def _root_pullback(count: int) -> Program:
    spreads, weights = spread_symbols(count), symbols("weight", (count, count), varies=False)
    return compile_program(gradient((weights * covariance_root(spreads, count)).sum(), list(spreads)))


class _Spreads(NamedTuple):
    """The ``fixed`` coordinates, with zeros for the ``free`` ones, which a point has at ``places``."""

    fixed: np.ndarray
    free: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class Term:
    """A group term's place in the vector of all effects, which runs group by group, ``count`` to each."""

    design: Design
    group: GroupTerm
    span: slice
    count: int

    @property
    def levels(self) -> int:
        return len(self.group.levels)

    @property
    def size(self) -> int:
        return self.levels * self.count

    @cached_property
    def places(self) -> np.ndarray:
        return self.of(np.arange(self.span.stop))

    def of(self, effects: np.ndarray) -> np.ndarray:
        return effects[..., self.span].reshape(*effects.shape[:-1], self.levels, self.count)

    @cached_property
    def _spreads(self) -> _Spreads:
        fixed, index, known = [], [], self.design.fixed
        for v in filter(None, (self.group.sd, self.group.corr)):
            fixed.append(v.domain.unconstrain(known[v.name]) if v.name in known else np.zeros(v.shape))
            index.append(np.full(v.shape, -1) if v.name in known else self.design.layout.index[v.name])
        places = np.concatenate(index, axis=None)
        return _Spreads(np.concatenate(fixed, axis=None), np.flatnonzero(places >= 0), places[places >= 0])

    @property
    def index(self) -> np.ndarray:
        """The coordinates that its covariance depends on."""
        return self._spreads.places

    def spreads(self, points: np.ndarray) -> np.ndarray:
        spreads = np.empty((len(points), len(self._spreads.fixed)))
        spreads[...] = self._spreads.fixed
        spreads[:, self._spreads.free] = points[:, self.index]
        return spreads

    def root(self, points: np.ndarray) -> np.ndarray:
        return covariance_root(self.spreads(points), self.count)

    def add_spread_gradient(self, of_points: np.ndarray, of_spreads: Sequence[np.ndarray]) -> None:
        for free, at in zip(self._spreads.free, self.index, strict=True):
            of_points[:, at] += of_spreads[free]

    def add_root_gradient(self, of_points: np.ndarray, points: np.ndarray, of_root: np.ndarray) -> None:
        inputs = named("spread", self.spreads(points).T) | named("weight", of_root.reshape(len(points), -1).T)
        self.add_spread_gradient(of_points, _root_pullback(self.count)(inputs))


def terms_of(design: Design) -> list[Term]:
    ends = np.cumsum([0, *(len(group.levels) * len(group.effects) for group in design.groups)]).tolist()
    return [Term(design, g, slice(ends[at], ends[at + 1]), len(g.effects)) for at, g in enumerate(design.groups)]
