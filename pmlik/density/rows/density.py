"""The `Density` of a family's rows and their priors."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlik import limits
from pmlik.density.base import Density, defined
from pmlik.density.differences import Local
from pmlik.density.rows.box import Box
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.prior_terms import PriorTerms
from pmlik.density.rows.starts import Guess
from pmlik.design.rows import Rows, take
from pmlik.domains import Circle
from pmlik.errors import FitError, InputError, listing
from pmlik.parameters import Values, Variable, labels_of
from pmlik.priors.prior import Prior

_SINGLE_PEAKED = ("unimodal", "log-concave")


class RowDensity(Density):
    """Points pass through a `Box` to the coordinates that the likelihood and the priors take."""

    priors: Mapping[str, Prior]

    def __init__(self, likelihood: RowLikelihood, prior: PriorTerms, guess: Guess) -> None:
        self.likelihood, self.prior, self.guess = likelihood, prior, guess
        self.design, self.layout, self.family = likelihood.design, prior.layout, likelihood.design.family
        self.priors, self.coordinates = prior.priors, self.layout.index
        self.box = Box(self.layout, self._bounds())
        self.size, self.n = self.layout.size, likelihood.rows.n
        self.unitless = self.layout.unitless.copy()
        self.unitless[self.box.index] = True
        self.variables = self.family.reported(self.layout.variables)
        self.derived = [group.variable for group in self.design.groups]
        self.latent, self.in_memory = likelihood.latent, likelihood.rows.in_memory
        self.streamed = not likelihood.reduced.in_memory
        kernels = likelihood.evaluator().kernels.values()
        self.kinked = bool(prior.kinked) or any(kernel.kinked for kernel in kernels)
        self.walled = not self.family.bounds and any(kernel.walled for kernel in kernels)
        self.always_unbounded = self.family.shape == "unbounded"
        self.one_mode = self._has_one_mode()
        self.scatter = not self.family.has_own_starts and not (self._regular and self.family.shape in _SINGLE_PEAKED)
        self.basis, self.cost = guess.basis(), likelihood.cost
        self.start = self._boxed(guess.start)
        self.basis[self.box.index] = self.basis[:, self.box.index] = 0
        self.basis[self.box.index, self.box.index] = self.n**-0.5

    @property
    def identity(self) -> str:
        links = [predictor.link_name for predictor in self.design.predictors]
        return " ".join([self.family.name, *links, *self.labels, *(f"{k}={v}" for k, v in self.design.fixed.items())])

    def _bounds(self) -> dict[str, tuple[Any, Any]]:
        bounds = {name: prior.support for name, prior in self.priors.items() if not prior.default}
        if self.family.bounds:
            self.support_edges = self.likelihood.rows.extremes()
            for name, (low, high) in self.family.bounds(*self.support_edges).items():
                own = bounds.get(name, (low, high))
                bounds[name] = (np.maximum(low, own[0]), np.minimum(high, own[1]))
        return bounds

    @property
    def _is_truncated(self) -> bool:
        return any({"low", "high"} & set(pattern) for pattern in self.likelihood.rows.patterns)

    @property
    def _regular(self) -> bool:
        """Whether the family's own shape carries over: these all can bend it."""
        design = self.design
        usual_link = all(
            p.link_name in (next(iter(self.family.links_for(p.parameter))), "probit", "cloglog")
            for p in design.predictors
        )
        return (
            usual_link and not self._is_truncated and (len(design.predictors) < 2 or self.family.shape == "log-concave")
        )

    def _agrees(self, name: str) -> bool:
        """A flat prior cannot conflict with the data, nor can a default that was centred on this very data."""
        return self.priors[name].flat or self.priors[name] is self.guess.defaults.get(name)

    def _has_one_mode(self) -> bool:
        if not self._regular or self.latent:
            return False
        has_known_scale = self.family.quadratic and set(self.family.scales) <= self.design.fixed.keys()
        if self.family.shape == "log-concave" or has_known_scale:
            return all(prior.log_concave for prior in self.priors.values())
        return self.family.shape == "unimodal" and all(map(self._agrees, self.priors))

    def _boxed(self, inner: np.ndarray) -> np.ndarray:
        """A start for each coordinate, moved inside its bounds if it is not."""
        point = self.box.outward(inner)
        for at, interval in self.box.intervals.items():
            if not np.isfinite(point[at]):
                reach = np.log(np.linalg.norm(self.guess.basis()[at]))
                sides = int(np.isfinite(interval.low)) - int(np.isfinite(interval.high))
                point[at] = sides * reach
        return point

    def flat(self, names: Collection[str] | None = None) -> Self:
        return self.with_parts(self.likelihood, self.prior.flat(names), self.guess)

    def with_parts(self, likelihood: RowLikelihood, prior: PriorTerms, guess: Guess) -> Self:
        return type(self)(likelihood, prior, guess).replace(power=self.power, jacobian=self.jacobian)

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            total = self.prior.values(self.box.inward(points), self.jacobian, self.smoothing)
            if self._labels_matter:
                total[(self.canonical(points) != points).any(axis=1)] = -np.inf
            return total + self.box.log_slopes(points).sum(axis=1) if self.jacobian else total

    def value(self, points: np.ndarray) -> np.ndarray:
        total = self.log_prior(points)
        if self.power:
            with np.errstate(all="ignore"):
                total += self.power * self.likelihood.values(self.box.inward(points), self.smoothing)
        return defined(total)

    def prior_gradient(self, point: np.ndarray, of_likelihood: np.ndarray) -> tuple[float, np.ndarray]:
        """The log prior, and its gradient plus the likelihood's, carried out through the box."""
        value, gradient, _ = self.prior.derivatives(self.box.inward(point), self.jacobian, 0.0, 1)
        gradient += of_likelihood
        if self.box.intervals:
            slopes = self.box.log_slopes(point)
            gradient[self.box.index] = (
                gradient[self.box.index] * np.exp(slopes) + self.jacobian * self.box.bends(point)[0]
            )
            value += self.jacobian * slopes.sum()
        return value + self._wall(point), gradient

    def _wall(self, point: np.ndarray) -> float:
        return -np.inf if self._labels_matter and (self.canonical(point[None]) != point).any() else 0.0

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = self.likelihood.gradient(self.box.inward(point))
        prior, gradient = self.prior_gradient(point, self.power * gradient)
        return self.power * value + prior, gradient

    def _inner_curvature(self, inner: np.ndarray, basis: np.ndarray) -> Local:
        local = self.prior.curvature(inner, basis, self.jacobian, self.smoothing)
        if not self.power:
            return local
        rows = self.likelihood.curvature(inner, basis, self.smoothing)
        return local.plus(rows, self.power)

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        with np.errstate(all="ignore"):
            if not self.box.intervals:
                local = self._inner_curvature(point, basis)
                return local._replace(value=local.value + self._wall(point))
            index, count = self.box.index, basis.shape[1]
            log_slopes, (first, second) = self.box.log_slopes(point), self.box.bends(point)
            # The map's own bend needs the gradient in each bounded coordinate, so ask along those too.
            directions = np.hstack([basis, np.eye(self.size)[:, index] * 0.01])
            directions[index] *= np.exp(log_slopes)[:, None]
            value, gradient, precision = self._inner_curvature(self.box.inward(point), directions)
            bend = gradient[count:] / 0.01 * first + self.jacobian * second
            return Local(
                value + self.jacobian * log_slopes.sum() + self._wall(point),
                gradient[:count] + self.jacobian * first @ basis[index],
                precision[:count, :count] - (basis[index].T * bend) @ basis[index],
            )

    def natural(self, points: np.ndarray) -> Values:
        return self.box.snap(self.layout.constrain(self.box.inward(points)), points)

    def unconstrain(self, natural: Values) -> np.ndarray:
        return self.box.outward(self.layout.unconstrain(natural))

    def values(self, points: np.ndarray, derived: bool = False) -> Values:
        values = self.family.report(self.natural(points))
        return values | self.likelihood.derived(self.box.inward(points)) if derived else values

    def unreport(self, values: Values) -> Values:
        return self.family.unreport(values)

    def log_priors(self, points: np.ndarray) -> Values:
        with np.errstate(all="ignore"):
            return self.prior.each(self.box.inward(points))

    def repeated(self, rows: np.ndarray) -> np.ndarray:
        """Values by row, along the last axis, as values by observation."""
        weights = self.likelihood.rows.table["weight"]
        if self.n == len(weights):
            return rows
        limits.require(self.n, limits.EXPANDED_ROWS, "observations, with weights expanded,", "Use the estimates.")
        return rows.repeat(weights.astype(int), axis=-1)

    def pointwise(self, points: np.ndarray) -> Values:
        return {self.design.name: self.repeated(self.likelihood.interior_pointwise(self.box.inward(points)))}

    def observed(self) -> Mapping[Variable, np.ndarray]:
        y = self.repeated(self.likelihood.rows.table["y"]).T
        coords = {"observation" if "row" in (*self.coordinates, self.design.name) else "row": range(len(y))} | (
            {"column": range(y.shape[1])} if y.ndim > 1 else {}
        )
        return {Variable(self.design.name, coords): y.astype(np.int64) if self.family.values.discrete else y}

    def starts(self, rng: np.random.Generator) -> list[np.ndarray]:
        inner = [] if self._regular and self.family.shape in _SINGLE_PEAKED else self.guess.others(rng)
        peaks = self.guess.start.copy()
        for variable in self.layout.variables:
            prior, index = self.priors[variable.name], self.layout.index[variable.name]
            if self._agrees(variable.name) or prior.joint or variable.domain.joint:
                continue
            with np.errstate(all="ignore"):
                peaks[index] = variable.domain.unconstrain(np.full(variable.shape, prior.centre))
            for at in index.flat if not prior.log_concave else ():
                inner.append(np.where(np.arange(self.size) == at, peaks, self.guess.start))
        if (peaks != self.guess.start).any():
            inner.append(peaks)
        return list(self.canonical(np.array([self._boxed(point) for point in inner]))) if inner else []

    @cached_property
    def _labels_matter(self) -> bool:
        """A mixture whose components have different priors is defined only where they are in order."""
        if not self._is_reordered:
            return False
        by_name = {variable.name: variable for variable in self.layout.variables}
        stated = [
            np.broadcast_to(value, by_name[name].shape)
            for name, prior in self.priors.items()
            if name == "w" or not prior.joint
            for value in prior.arguments.values()
        ]
        return any((value != value[0]).any() for value in stated)

    @property
    def _is_reordered(self) -> bool:
        return self.family.is_exchangeable(self.design.fixed)

    def canonical(self, points: np.ndarray) -> np.ndarray:
        for variable in self.layout.variables:
            index = self.layout.index[variable.name]
            if isinstance(variable.domain, Circle) and not np.isin(index, self.box.index).any():
                points = points.copy()
                points[:, index] -= 2 * np.pi * np.round((points[:, index] - self.start[index]) / (2 * np.pi))
        if not self._is_reordered:
            return points
        natural = self.natural(points)
        order = self.family.ordering(natural, self.design.fixed)
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1))
        if len(moved):
            points = points.copy()
            points[moved] = self.unconstrain({name: v[moved[:, None], order[moved]] for name, v in natural.items()})
        return points

    def collapsed(self, point: np.ndarray) -> str | None:
        sample = self.likelihood.sample_of(self.likelihood.reduced.thinned(20_000))
        return self.family.why_spurious(sample, self.natural(point[None]), self.design.fixed)

    def thinned(self) -> Self | None:
        # One climb on a moderate table is quicker than two.
        fewer = None if self.one_mode and self.cost < 30_000 else self.likelihood.thinned
        return self.replace(likelihood=fewer, cost=fewer.cost, streamed=False) if fewer else None

    @property
    def trials(self) -> float:
        sample = self.likelihood.sample
        return self.n * sample.average(sample.trials + 0 * sample.weight)

    def units(self, by: str | None, dim: str | None) -> np.ndarray:
        if by == "groups" or dim:
            raise InputError("This model has no groups or dimensions to choose from: its washout adds rows.")
        return self.likelihood.rows.table["weight"]

    def subset(self, counts: np.ndarray, by: str | None, dim: str | None) -> Self:
        table = take(self.likelihood.rows.table | {"weight": counts.astype(float)}, np.flatnonzero(counts))
        likelihood = self.likelihood.on(Rows(table))
        return self.with_parts(likelihood, self.prior, Guess(likelihood))

    def on_data_of(self, other: Self) -> Self:
        return self.with_parts(other.likelihood, self.prior, other.guess)

    def levelling(self) -> list[str]:
        names = [v.name for v in self.design.family_variables if np.isinf(v.domain.high - v.domain.low)]
        # Under truncation, location and scale can run off together towards an exponential tail.
        ridge = self.family.scales if self._is_truncated else []
        return [name for name in names if name in (*self.family.levels_off, *ridge)] + [
            variable.name
            for predictor in self.design.predictors
            for variable in predictor.coefficients
            if predictor.parameter in self.family.levels_off
            # A location's slopes push some rows each way, so only its intercept escapes.
            and (predictor.parameter != self.family.location or variable.name == predictor.intercept)
        ]

    def check_identified(self) -> None:
        for predictor in self.design.predictors:
            moments = self.likelihood.moments.get(f"X:{predictor.parameter}")
            flat = [v for v in predictor.coefficients if self.priors[v.name].flat]
            if moments and flat:
                tied = moments.collinear(np.concatenate([predictor.columns[v.name] for v in flat]))
                names = np.array(labels_of(flat)[:: predictor.width])[tied]
                if len(names):
                    cause = "is zero on every row" if len(names) == 1 else "are collinear"
                    raise FitError(
                        f"Not identified: {listing(names)} {cause}, so no value fits better than another. "
                        "Drop a term, or give proper priors and use find_MAP or sample."
                    )
