"""The `Density` of a PyMC model that the user wrote."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik.density.base import Density, defined
from pmlik.density.differences import Local
from pmlik.density.graph.parts import Parts
from pmlik.errors import InputError, listing, unknown
from pmlik.parallel import chunks
from pmlik.parameters import Values, Variable, batch_size, flatten
from pmlik.priors.prior import FLAT


class GraphDensity(Density):
    """All of the model's free variables, latent ones included, though only the others are parameters."""

    declared = False

    def __init__(self, parts: Parts) -> None:
        self.parts, self.terms = parts, parts.terms
        terms = self.terms
        self.size, self.unitless, self.start = len(terms.start), terms.unitless, terms.start
        self.variables = [terms.variables[rv.name] for rv in terms.top]
        self.coordinates, self.cost, self.walled = terms.index, terms.cost, parts.walled
        self.n = sum(map(math.prod, terms.shapes.values()))
        self.basis = np.diag(np.where(self.unitless | (self.start == 0), 1, np.abs(self.start))) / np.sqrt(self.n)
        self.off: frozenset[str] = frozenset()
        self.weights: tuple[np.ndarray, ...] = ()

    @property
    def kinked(self) -> bool:  # type: ignore[override]
        return self.parts.kinked or bool(set(self.parts.kinked_priors) - self.off)

    @property
    def priors(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: FLAT if name in self.off else prior for name, prior in self.terms.top_level.items()}

    @cached_property
    def derived(self) -> list[Variable]:  # type: ignore[override]
        terms = self.terms
        values = terms.derive(self.start[None]) if terms.deterministics else []
        computed = [terms.describe(name, v.shape[1:]) for name, v in zip(terms.deterministics, values, strict=True)]
        return [terms.variables[rv.name] for rv in terms.latent] + computed

    def switches(self, among: Collection[str] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Which priors and Jacobians are on, with all off outside ``among``."""
        priors = [name not in self.off and (among is None or name in among) for name in self.terms.priors]
        jacobians = [self.jacobian and (among is None or name in among) for name in self.terms.jacobians]
        return np.array(priors, dtype=float), np.array(jacobians, dtype=float)

    def log_prior(self, points: np.ndarray, among: Collection[str] | None = None) -> np.ndarray:
        return self.parts.prior(self.smoothing > 0).values(points, np.asarray(self.smoothing), *self.switches(among))

    def value(self, points: np.ndarray) -> np.ndarray:
        total = self.log_prior(points)
        if self.power:
            likelihood = self.parts.likelihood(self.smoothing > 0, bool(self.weights))
            with np.errstate(invalid="ignore"):
                total = total + self.power * likelihood.values(points, np.asarray(self.smoothing), *self.weights)
        return defined(total)

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        smooth, where = self.smoothing > 0, (point, basis, self.unitless, np.asarray(self.smoothing))
        with np.errstate(all="ignore"):
            local = self.parts.prior(smooth).curvature(*where, *self.switches())
            if not self.power:
                return local
            rows = self.parts.likelihood(smooth, bool(self.weights)).curvature(*where, *self.weights)
            return local.plus(rows, self.power)

    def natural(self, points: np.ndarray) -> Values:
        return dict(zip(self.terms.variables, self.terms.natural(points), strict=True))

    def unconstrain(self, natural: Values) -> np.ndarray:
        count = batch_size(natural)
        rest = self.natural(np.broadcast_to(self.start, (count, self.size)))
        return self.terms.forward(flatten(self.terms.variables.values(), rest | natural))[0]

    def values(self, points: np.ndarray, derived: bool = False) -> Values:
        values = self.natural(points)
        if not derived:
            return {variable.name: values[variable.name] for variable in self.variables}
        computed = self.terms.derive(points) if self.terms.deterministics else []
        return values | dict(zip(self.terms.deterministics, computed, strict=True))

    def log_priors(self, points: np.ndarray) -> Values:
        found = zip(self.terms.top_level, self.parts.each_prior(points), strict=True) if self.terms.top_level else ()
        return {name: np.zeros(value.shape) if name in self.off else value for name, value in found}

    def flat(self, names: Collection[str] | None = None) -> Self:
        latent = {rv.name for rv in self.terms.latent}
        return self.replace(off=self.off | frozenset(self.terms.priors.keys() - latent if names is None else names))

    def _kept(self, arrays: Mapping[str, np.ndarray], leading: int) -> Values:
        """Only the entries that have weight, where a washout has left some out."""
        kept = dict(arrays)
        for name, weights in zip(self.terms.likelihood, self.weights, strict=False):
            for axis in range(weights.ndim if name in kept else 0):
                used = np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1).any(axis=1)
                kept[name] = kept[name].compress(used, axis + leading)
        return kept

    def pointwise(self, points: np.ndarray) -> Values:
        found = [self.terms.pointwise(points[part]) for part in chunks(len(points), self.cost)]
        joined = map(np.concatenate, zip(*found, strict=True))
        return self._kept(dict(zip(self.terms.likelihood, joined, strict=True)), leading=1)

    def observed(self) -> Mapping[Variable, np.ndarray]:
        return {self.terms.describe(name, data.shape): data for name, data in self._kept(self.terms.data, 0).items()}

    def _axes(self, by: str | None, dim: str | None) -> dict[str, int]:
        """The axis that grows in each likelihood term that has one."""
        shapes, dims = self.terms.shapes, self.terms.model.named_vars_to_dims
        if by == "groups":
            raise InputError("For a wrapped model, name the dimension that grows with dim=, rather than by='groups'.")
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

    def units(self, by: str | None, dim: str | None) -> np.ndarray:
        name, axis = next(iter(self._axes(by, dim).items()))
        return np.ones(self.terms.shapes[name][axis])

    def subset(self, counts: np.ndarray, by: str | None, dim: str | None) -> Self:
        axes, weights = self._axes(by, dim), []
        for name, shape in self.terms.shapes.items():
            along = counts.reshape(-1, *[1] * (len(shape) - axes[name] - 1)) if name in axes else 1
            weights.append(np.ones(shape) * along)
        return self.replace(weights=tuple(weights), n=round(sum(each.sum() for each in weights)))

    def on_data_of(self, other: Self) -> Self:
        return self.replace(weights=other.weights, n=other.n)

    def starts(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The best and a few random ones of points scattered around the start, and of the sizes in the data."""
        sizes = np.where(self.unitless, 1, np.maximum(np.abs(self.start), 1))
        pool = self.start + sizes * rng.normal(size=(192, self.size)) * np.tile([1, 3], 96)[:, None]
        if arrays := self.terms.arrays:
            sources = rng.integers(len(arrays), size=(128, self.size))
            places = np.array([rng.choice(each.ravel(), sources.shape) for each in arrays])
            spreads = np.log([each.std() for each in arrays])[sources] - rng.uniform(0, 2, sources.shape)
            pool[64:] = np.where(self.unitless, spreads, np.take_along_axis(places, sources[None], 0)[0])
        scores = self.value(pool)
        order = np.argsort(-scores)[: np.isfinite(scores).sum()]
        return list(pool[np.r_[order[:3], order[3::64]]])

    def compiled_nuts(self, centre: np.ndarray, basis: np.ndarray | None) -> Any:
        return self.parts.nuts(centre, basis, self.switches()[0], self.weights)
