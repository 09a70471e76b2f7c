"""The `Likelihood` of a design's rows: a sum over blocks of them, given any group effects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmlik.algebra.matrices import solve_lower
from pmlik.density.expansion import Cubic
from pmlik.density.likelihood import Likelihood, Units, subsample_size
from pmlik.density.rows import gaussian_mixture
from pmlik.density.rows.blocks import Evaluator
from pmlik.density.rows.data import RowData
from pmlik.density.rows.guess import Guess
from pmlik.density.rows.kernel import Kernel, Signature, guarded, kernel
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.space import RowSpace
from pmlik.density.rows.sums import row_inputs
from pmlik.density.rows.traits import traits_of
from pmlik.density.target import Cost, Local
from pmlik.density.traits import Traits
from pmlik.design.rows import TILE_ROWS, Block, Pattern, Rows, take
from pmlik.errors import InputError
from pmlik.parallel import CHUNK, chunks, parallel_map
from pmlik.parameters import Values, Variable, batch_size, match
from pmlik.pickling import CachesStayBehind

_LEAST_TILED = 17  # points; fewer gain nothing from rows that stay in the cache
_LEAST_SPLIT = 64  # points; fewer leave the threads to the blocks of rows
_LEAST_TASK_ENTRIES, _LEAST_TASK_POINTS = 16 * CHUNK, 24  # a thread's task must outweigh handing it over
_LEAST_THREADED_TASKS = 9
_NEARLY_DEPENDENT = 1e-2  # the share of a direction that the others leave, under which products lose digits


@dataclass(frozen=True, eq=False)
class RowLikelihood(CachesStayBehind, Likelihood):
    data: RowData

    @cached_property
    def guess(self) -> Guess:
        return Guess(self.data)

    @cached_property
    def cubics(self) -> list[Cubic]:
        """Those that have been made of it so far."""
        return []

    def under(self, priors: RowPriors) -> tuple[RowSpace, Traits]:
        return RowSpace(self.guess, priors.stated), traits_of(self.guess, list(self.kernels.values()), priors)

    def on(self, rows: Rows) -> RowLikelihood:
        return RowLikelihood(RowData(self.data.design, rows))

    @property
    def n(self) -> int:
        return self.data.rows.n

    @property
    def trials(self) -> float:
        sample = self.data.sample
        return self.n * sample.average(sample.trials + 0 * sample.weight)

    @property
    def in_memory(self) -> bool:
        return self.data.rows.in_memory

    @cached_property
    def kernels(self) -> dict[Pattern, Kernel]:
        return {pattern: kernel(self.data.signature, pattern) for pattern in self.data.reduced.patterns}

    @cached_property
    def _smooth_kernels(self) -> dict[Pattern, Kernel]:
        return {pattern: kernel(self.data.signature, pattern, smooth=True) for pattern in self.kernels}

    def evaluator(self, smoothing: float) -> Evaluator:
        settings = {"smoothing": np.float64(smoothing), "barrier": np.float64(smoothing / self.n)}
        return Evaluator(self._smooth_kernels if smoothing else self.kernels, self.data.slots, settings)

    @cached_property
    def cost(self) -> Cost:
        reduced = self.data.reduced
        if not reduced.in_memory:
            return Cost(len(reduced), streamed=True)
        examples = {block.pattern: block for block in reduced.blocks}
        with np.errstate(all="ignore"):
            widths = {pattern: self.kernels[pattern].value.prepare(block).width for pattern, block in examples.items()}
        return Cost(sum(widths[block.pattern] for block in reduced.blocks))

    def _is_tiled(self, points: np.ndarray) -> bool:
        return len(points) >= _LEAST_TILED and self.cost.entries > TILE_ROWS

    def value(self, points: np.ndarray, smoothing: float, effects: np.ndarray | None = None) -> np.ndarray:
        evaluator, entries = self.evaluator(smoothing), self.cost.entries
        tiled = self._is_tiled(points)

        def total(part: slice) -> np.ndarray:
            own = None if effects is None else effects[part]
            return self.data.reduced.total(partial(evaluator.values, points[part], own), tiled)

        if len(points) < _LEAST_SPLIT or self.cost.streamed:
            return total(slice(None))
        parts = chunks(len(points), entries, max(_LEAST_TASK_ENTRIES, _LEAST_TASK_POINTS * entries))
        return np.concatenate(parallel_map(total, parts))

    def gradient(self, point: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        total = self.data.reduced.total(partial(self.evaluator(smoothing).gradient, point))
        return total[0], total[1:]

    def gradients(self, points: np.ndarray, smoothing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        total = self.data.reduced.total(partial(self.evaluator(smoothing).gradients, points), self._is_tiled(points))
        return total[:, 0], total[:, 1:]

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float) -> Local:
        evaluator, reduced = self.evaluator(smoothing), self.data.reduced
        if any(each.wide for each in evaluator.kernels.values()):
            value, gradient = self.gradient(point, smoothing)
            hessian = reduced.total(partial(_wide_hessian, self.data.signature, evaluator, point, basis), tiled=True)
            return Local(value, gradient @ basis, -(hessian + hessian.T) / 2)
        basis, frames = basis.copy(), []
        for slot in self.data.slots.linear:
            frame, basis[slot.index] = _frame(basis[slot.index])
            frames.append(frame)
        total = reduced.total(partial(evaluator.curvature, point, frames))
        return Local(total[0, 0], total[0, 1:] @ basis, -basis.T @ total[1:, 1:] @ basis)

    def pointwise(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        data = self.data
        by_row = self._by_row(
            len(points),
            lambda pattern: kernel(data.signature, pattern).rows,
            lambda table, part: data.slots.inputs(table, points[part], None if effects is None else effects[part]),
        )
        return {data.design.name: data.repeated(by_row)}

    def at_natural(self, natural: Values) -> np.ndarray:
        """Each row's log-likelihood, unweighted, at a batch of natural values, even on or past their edges."""
        data = self.data
        return self._by_row(
            batch_size(natural),
            lambda pattern: guarded(data.signature, pattern),
            lambda table, part: data.slots.natural_inputs(table, {name: v[part] for name, v in natural.items()}),
        )

    def _by_row(self, count: int, program_for: Callable[..., Any], inputs: Callable[..., Any]) -> np.ndarray:
        rows = self.data.rows
        result = np.empty((count, len(rows)))
        tasks = [(b, program_for(b.pattern), part) for b in rows.tiles for part in chunks(count, len(b))]

        def fill(task: Any) -> None:
            block, program, part = task
            result[part, block.rows] = program(row_inputs(block.table) | inputs(block.table, part))[0]

        parallel_map(fill, tasks, worthwhile=len(tasks) >= _LEAST_THREADED_TASKS)
        return result

    def observed(self) -> Mapping[Variable, np.ndarray]:
        design, y = self.data.design, self.data.repeated(self.data.rows.table["y"]).T
        along = "observation" if "row" in (*design.layout.index, design.name) else "row"
        coords = {along: range(len(y))} | ({"column": range(y.shape[1])} if y.ndim > 1 else {})
        return {Variable(design.name, coords): y.astype(np.int64) if design.family.values.discrete else y}

    @property
    def derived(self) -> Sequence[Variable]:
        return [group.variable for group in self.data.design.groups]

    def derived_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        if effects is None:
            return {}
        parts = np.split(effects, np.cumsum([np.prod(variable.shape) for variable in self.derived])[:-1], axis=1)
        return {v.name: part.reshape(-1, *v.shape) for v, part in zip(self.derived, parts, strict=True)}

    @np.errstate(all="ignore")
    def only_in_pymc(self, values: Values) -> Mapping[Variable, np.ndarray]:
        design = self.data.design
        natural = design.family.unreport(values)
        found = {
            variable: natural[variable.name] for variable in design.layout.variables if variable.name not in values
        }
        for group in design.groups:
            effects = values[group.variable.name]
            by_group = effects.reshape(len(effects), len(group.levels), -1)
            found[group.offsets] = solve_lower(group.roots(design.fixed, natural)[:, None], by_group).reshape(
                effects.shape
            )
        return found

    def units(self, by: str | None, dim: str | None) -> Units:
        groups = self.data.design.groups
        if not groups and (by == "groups" or dim):
            raise InputError("This model has no groups or dimensions to choose from: its washout adds rows.")
        if not groups or by == "rows":
            return Units("rows", self.data.rows.table["weight"], self._with_weights)
        by_name = {":".join(group.by): group for group in reversed(groups)}
        group = by_name[match(dim, by_name, "grouping")] if dim else groups[0]
        membership = self.data.rows.table[f"group:{group.key}"]
        return Units("groups", np.ones(membership.max() + 1), partial(self._with_groups, membership))

    def _with_weights(self, weights: np.ndarray) -> RowLikelihood:
        return self.on(Rows(take(self.data.rows.table | {"weight": weights.astype(float)}, np.flatnonzero(weights))))

    def _with_groups(self, membership: np.ndarray, counts: np.ndarray) -> RowLikelihood:
        return self._with_weights(counts[membership] * self.data.rows.table["weight"])

    @cached_property
    def subsample(self) -> RowLikelihood | None:
        size = subsample_size(len(self.data.reduced), self.cost.entries)
        return self.on(Rows(self.data.reduced.thinned(size))) if size else None


def _wide_hessian(
    signature: Signature, evaluator: Evaluator, point: np.ndarray, basis: np.ndarray, block: Block
) -> np.ndarray:
    if gaussian_mixture.applies(signature, block.pattern):
        return gaussian_mixture.hessian(signature, evaluator.slots, point, basis, block)
    return basis.T @ evaluator.products(point, basis, block)


def _frame(directions: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """Factor nearly dependent rows as frame @ rest, with ``rest`` orthonormal; leave others alone."""
    count, width = directions.shape
    if count < 2:
        return None, directions
    q, r = np.linalg.qr(directions.T)
    if (np.abs(r.diagonal()) >= _NEARLY_DEPENDENT * np.abs(r).max(axis=0)[: len(r)]).all():
        return None, directions
    padding = max(count - width, 0)
    return np.pad(r.T, ((0, 0), (0, padding))), np.pad(q.T, ((0, padding), (0, 0)))
