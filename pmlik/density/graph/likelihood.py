"""The `Likelihood` of a PyMC model that the user wrote, as a function of all of its free variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.graph.differentiable import Differentiable
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.graph.space import GraphSpace, padded
from pmlik.density.graph.starts import scattered_starts
from pmlik.density.likelihood import Likelihood, Units, subsample_size
from pmlik.density.target import Cost, Local
from pmlik.density.traits import Kinks, Plateaus, Traits
from pmlik.errors import InputError, listing, unknown
from pmlik.parallel import chunks
from pmlik.parameters import Values, Variable
from pmlik.pickling import CachesStayBehind

_CALL_OF_COMPILED = 1000  # the entries that NumPy gets through while Python calls a compiled function on one point
_MOST_SUBSAMPLED = 10_000  # rows; a graph's search makes more climbs than a built model's


@dataclass(frozen=True, eq=False)
class GraphLikelihood(CachesStayBehind, Likelihood):
    """``weights``, if there are any, give each observation's frequency in each of the likelihood's terms."""

    model: CompiledModel
    weights: tuple[np.ndarray, ...] = ()

    @cached_property
    def n(self) -> int:
        terms = self.model.terms
        totals = [each.sum() for each in self.weights] or map(math.prod, terms.shapes.values())
        return round(sum(total * terms.observations_in(name) for name, total in zip(terms.shapes, totals, strict=True)))

    @property
    def cost(self) -> Cost:
        is_compiled = self._exact.bound.template.is_compiled
        return Cost(self._exact.cost + _CALL_OF_COMPILED * is_compiled)

    @cached_property
    def _space(self) -> GraphSpace:
        return GraphSpace(self.model, self.model.terms.start, self.n)

    def under(self, priors: GraphPriors) -> tuple[GraphSpace, Traits]:
        kinks = Kinks.LIKELY if any(term.kinked for term in priors.terms.values()) else self.model.likelihood_kinks
        starts, moves = partial(scattered_starts, self.model), bool(self.model.margins)
        return self._space, Traits(Plateaus.noisy(self.n), kinks=kinks, starts=starts, has_moving_support=moves)

    @cached_property
    def _exact(self) -> Differentiable:
        return self.model.likelihood(False, self.weights)

    @cached_property
    def _rounded(self) -> Differentiable:
        return self.model.likelihood(True, self.weights)

    def compiled(self, smoothing: float) -> Differentiable:
        return self._rounded if smoothing else self._exact

    @cached_property
    def subsample(self) -> GraphLikelihood | None:
        rows = self._exact.rows
        size = min(subsample_size(rows or 0, self.cost.entries) or 0, _MOST_SUBSAMPLED)
        shapes = self.model.terms.shapes.values()
        are_rows_first = all(shape[:1] == (rows,) for shape in shapes)
        if self.weights or not (rows and are_rows_first and 0 < size < rows):
            return None
        counts = np.zeros(rows)
        counts[np.random.default_rng(0).choice(rows, size, replace=False)] = rows / size
        return replace(self, weights=tuple(np.broadcast_to(counts, shape[::-1]).T for shape in shapes))

    def value(self, points: np.ndarray, smoothing: float) -> np.ndarray:
        return self.compiled(smoothing).values(points, np.asarray(smoothing))

    def gradients(self, points: np.ndarray, smoothing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        space, width = self._space, np.asarray(smoothing)
        values, gradients = self.compiled(smoothing).gradients(points, space.basis, space.unitless, width)
        return values, gradients

    def gradient(self, point: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        [value], [gradient] = self.gradients(point[None], smoothing)
        return value, gradient

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float) -> Local:
        return self.compiled(smoothing).curvature(point, basis, self.model.terms.unitless, np.asarray(smoothing))

    def compiled_nuts(self, priors: GraphPriors, centre: np.ndarray, basis: np.ndarray | None) -> Any:
        weights = self.weights or tuple(map(np.ones, self.model.terms.shapes.values()))  # a washout then shares it
        return self.model.nuts(basis, weights, centre=centre, **priors.for_nuts())

    @cached_property
    def derived(self) -> Sequence[Variable]:
        terms = self.model.terms
        shapes = {name: value.shape[1:] for name, value in self._deterministics(terms.start[None]).items()}
        return [terms.variables[rv.name] for rv in terms.latent] + [terms.describe(*each) for each in shapes.items()]

    def _deterministics(self, points: np.ndarray) -> Values:
        terms = self.model.terms
        return dict(zip(terms.deterministics, terms.derive(points), strict=True)) if terms.deterministics else {}

    def derived_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        whole = padded(self.model, points, effects)
        return self._space.natural(whole) | self._deterministics(whole)

    @property
    def shown(self) -> Mapping[str, bool]:
        return self.model.shown.is_conditional

    def shown_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        return self.model.shown.values(padded(self.model, points, effects))

    def _kept(self, arrays: Mapping[str, np.ndarray], leading: int) -> Values:
        """Only the entries that have weight, where a washout has left some out."""
        kept = dict(arrays)
        for name, weights in zip(self.model.terms.likelihood, self.weights, strict=False):
            for axis in range(weights.ndim if name in kept else 0):
                used = np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1).any(axis=1)
                kept[name] = kept[name].compress(used, axis + leading)
        return kept

    def pointwise(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        terms, whole = self.model.terms, padded(self.model, points, effects)
        found = [terms.pointwise(whole[part]) for part in chunks(len(whole), terms.cost)]
        joined = map(np.concatenate, zip(*found, strict=True))
        return self._kept(dict(zip(terms.likelihood, joined, strict=True)), leading=1)

    def observed(self) -> Mapping[Variable, np.ndarray]:
        terms = self.model.terms
        return {terms.describe(name, data.shape): data for name, data in self._kept(terms.data, 0).items()}

    @property
    def _whole_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each likelihood term, with any missing values."""
        terms = self.model.terms
        return terms.shapes | {name: seen.shape for name, (_, seen) in terms.unmasked.items()}

    def _growing_axes(self, dim: str | None) -> dict[str, int]:
        """The axis that grows in each likelihood term that has one."""
        terms, shapes = self.model.terms, self._whole_shapes
        dims = terms.model.named_vars_to_dims
        dims = dims | {name: dims.get(whole, ()) for name, (whole, _) in terms.unmasked.items()}
        if dim is None:
            axes = dict.fromkeys(shapes, 0)
        else:
            axes = {name: dims[name].index(dim) for name in shapes if dim in dims.get(name, ())}
            if not axes:
                raise unknown("dimension of the data", dim, {d for name in shapes for d in dims.get(name, ())})
        if joint := [name for name, axis in axes.items() if axis >= len(shapes[name])]:
            raise InputError(
                f"The rows of {listing(joint)} are not conditionally independent: the model gives them one joint "
                "density, so a washout cannot add them one by one. influence() still works."
            )
        if len({shapes[name][axis] for name, axis in axes.items()}) > 1:
            raise InputError(f"{listing(axes)} differ in length. Name the dimension that grows with dim=.")
        return axes

    def units(self, by: str | None, dim: str | None) -> Units:
        if by == "groups":
            raise InputError("For a wrapped model, name the dimension that grows with dim=, rather than by='groups'.")
        if self.model.terms.discrete:
            raise InputError(
                "With discrete variables, each size would be a new run of PyMC's. influence() still works."
            )
        axes, terms = self._growing_axes(dim), self.model.terms
        is_seen = []
        for name, axis in axes.items():
            seen = terms.unmasked[name][1] if name in terms.unmasked else np.ones(terms.shapes[name], dtype=bool)
            is_seen.append(np.moveaxis(seen, axis, 0).reshape(seen.shape[axis], -1).any(axis=1))
        return Units("rows", np.any(is_seen, axis=0).astype(float), partial(self._subset, axes))

    def _subset(self, axes: Mapping[str, int], counts: np.ndarray) -> GraphLikelihood:
        weights, unmasked = [], self.model.terms.unmasked
        for name, shape in self._whole_shapes.items():
            along = counts.reshape(-1, *[1] * (len(shape) - axes[name] - 1)) if name in axes else 1
            weights.append((np.ones(shape) * along)[unmasked[name][1] if name in unmasked else ...])
        return replace(self, weights=tuple(weights))
