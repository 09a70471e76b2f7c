"""Finding a PyMC model's latent effects from its graph, however they are written. docs/wrap.md has the rules."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors, toposort

from pmlik.density.graph.execution import evaluated

_LEAST_SIBLINGS = 3  # scalars with one parent; two are more likely a pair of ordinary parameters
_CENTRED_BY_NATURE = ("ZeroSumNormalRV", "ICARRV")
_PRODUCTS = ("Mul", "Dot", "BatchedDot", "Einsum", "Dot22", "StructuredDot")
_SUMS = ("Add", "Sub", "Join")
# Linear in their first input.
_LINEAR = (
    *("DimShuffle", "Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "Sum", "CumOp", "Neg", "Alloc"),
    *("SpecifyShape", "Identity", "ViewOp", "Cast", "TrueDiv", "JoinDims", "SplitDims", "Repeat"),
)
_SHAPES = ("Shape", "Shape_i")


class LatentNames(NamedTuple):
    """By name. The ``local_scales``, as of a horseshoe, are among the ``latent`` variables."""

    latent: frozenset[str]
    local_scales: frozenset[str]


def _kind(node: Any) -> str:
    op = getattr(node.op, "core_op", node.op)
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


@dataclass(frozen=True)
class _Graph:
    """``sizes`` has each free variable's. ``ends`` are what the likelihood is given."""

    model: Any
    sizes: Mapping[Any, int]
    ends: Collection[Any]

    @cached_property
    def _nodes(self) -> list[Any]:
        return list(toposort([*self.ends, *self.model.free_RVs]))

    @cached_property
    def _sources(self) -> Mapping[Any, frozenset[Any]]:
        """The free variables whose values each variable is computed from."""
        sources: dict[Any, frozenset[Any]] = defaultdict(frozenset)
        for node in self._nodes:
            inputs = [] if _kind(node) in _SHAPES else node.inputs
            found = frozenset().union(*(sources[each] for each in inputs))
            sources |= {output: frozenset([output]) if output in self.sizes else found for output in node.outputs}
        return sources

    @cached_property
    def _clients(self) -> Mapping[Any, list[Any]]:
        clients = defaultdict(list)
        for node in self._nodes:
            for each in [] if _kind(node) in _SHAPES else set(node.inputs):
                clients[each].append(node)
        return clients

    def parents(self, rv: Any) -> frozenset[Any]:
        return frozenset().union(*(self._sources[each] for each in rv.owner.inputs))

    def _is_positive(self, rv: Any) -> bool:
        return getattr(self.model.rvs_to_transforms.get(rv), "name", "") == "log"

    @cached_property
    def response_scales(self) -> set[Any]:
        """A scale is a distribution's last parameter, and enters no other."""
        found: set[Any] = set()
        for observed in self.model.observed_RVs:
            *others, last = observed.owner.op.dist_params(observed.owner) or [None]
            found |= self._sources[last].difference(*(self._sources[each] for each in others)) if others else set()
        return set(filter(self._is_positive, found))

    def centred(self) -> set[Any]:
        parents = {rv: self.parents(rv) - self.response_scales for rv in self.sizes}
        children = Counter(parent for rv, own in parents.items() if self.sizes[rv] == 1 for parent in own)
        return {
            rv
            for rv, own in parents.items()
            if own and (self.sizes[rv] > 1 or any(children[parent] >= _LEAST_SIBLINGS for parent in own))
        }

    @cached_property
    def _standard(self) -> set[Any]:
        """The arrays with a fixed Gaussian prior around zero."""

        def is_around_zero(node: Any) -> bool:
            if _kind(node) == "NormalRV":
                return not np.any(evaluated(node.op.dist_params(node)[0]))
            return _kind(node) in _CENTRED_BY_NATURE

        return {rv for rv, size in self.sizes.items() if size > 1 and not self.parents(rv) and is_around_zero(rv.owner)}

    def _later_factors(self, product: Any) -> frozenset[Any]:
        nodes = [node for node in self._clients[product] if _kind(node) == "Mul"]
        return self._sources[product].union(*(self._later_factors(node.outputs[0]) for node in nodes))

    def factors(self, rv: Any) -> set[Any]:
        """The free variables that multiply it; none, unless they do on every way to the likelihood."""
        found, reached = set[Any](), [rv]
        for variable in reached:
            if variable in self.ends:
                return set()
            for node in self._clients[variable]:
                kind, others = _kind(node), frozenset().union(*(self._sources[each] for each in node.inputs)) - {rv}
                if kind in _PRODUCTS and others:
                    found |= others | self._later_factors(node.outputs[0]) - {rv}
                elif (kind in _SUMS and others <= self._standard) or (kind in (*_LINEAR, *_PRODUCTS) and not others):
                    reached += [output for output in node.outputs if output not in reached]
                else:
                    return set()
        return found

    def hierarchy(self) -> LatentNames:
        scales = {rv: self.parents(rv) for rv in self.centred()}
        scales |= {rv: frozenset(own) for rv in self._standard if (own := self.factors(rv))}
        local = {
            scale
            for rv, own in scales.items()
            for scale in own
            if self._is_positive(scale) and self.sizes[scale] == self.sizes[rv] > 1
        }
        latent = with_descendants(self.model, {*scales, *local})
        if len(latent) == len(self.sizes):  # a factorisation, say, with no parameter above it
            return LatentNames(frozenset(), frozenset())
        return LatentNames(frozenset(rv.name for rv in latent), frozenset(rv.name for rv in local))


def with_descendants(model: Any, rvs: set[Any]) -> set[Any]:
    return {rv for rv in model.free_RVs if rvs.intersection(ancestors([rv]))}


def find_hierarchy(model: Any, sizes: Mapping[Any, int], potentials: Collection[Any]) -> LatentNames:
    """``potentials`` are those that belong to the likelihood."""
    ends = {*potentials, *(each for rv in model.observed_RVs for each in rv.owner.inputs)}
    return _Graph(model, sizes, ends).hierarchy()
