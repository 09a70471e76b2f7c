"""The log-likelihood of a design's rows, in the coordinates of the family's own domains."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmlik.density.differences import Local
from pmlik.density.rows.blocks import Evaluator
from pmlik.density.rows.kernel import Signature, guarded, kernel
from pmlik.density.rows.slots import Slots
from pmlik.density.rows.sums import row_inputs
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.moments import Moments, stand_ins_by_cell
from pmlik.design.rows import TILE_ROWS, Rows, distinct
from pmlik.families.sample import Sample
from pmlik.parallel import CHUNK, chunks, parallel_map
from pmlik.parameters import Values, batch_size


@dataclass(frozen=True)
class _Stacker:
    """Lays some of a table's arrays on top of each other, with the response on its working scale."""

    keys: tuple[str, ...]
    working: Callable[[Any], Any]

    def __call__(self, table: Table) -> np.ndarray:
        arrays = [np.atleast_2d(self.working(table[k]) if k == "y" else table[k]) for k in self.keys]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class RowLikelihood:
    """A sum over blocks of rows, after reducing them to sufficient ones where the family allows."""

    latent = False

    def __init__(self, design: Design, rows: Rows) -> None:
        self.design, self.rows = design, rows
        self.signature, self.slots = Signature.of(design), Slots(design)
        self._evaluators: dict[bool, dict[Any, Any]] = {}

    @cached_property
    def _is_quadratic(self) -> bool:
        design = self.design
        on_location = all(p.link.is_identity and p.parameter == design.family.location for p in design.predictors)
        return design.family.quadratic and on_location and self.rows.patterns == {()}

    @cached_property
    def _spans(self) -> dict[str, slice]:
        example = self.rows.example()
        keys = [key for key in example if key.startswith(("X:", "Z:", "offset:"))] + ["y"] * self._is_quadratic
        ends = np.cumsum([0, *(len(np.atleast_2d(example[key])) for key in keys)])
        return {key: slice(ends[at], ends[at + 1]) for at, key in enumerate(keys)}

    @property
    def _stacker(self) -> _Stacker:
        return _Stacker(tuple(self._spans), self.design.family.working[0])

    @cached_property
    def _moments(self) -> Moments:
        return self.rows.moments(self._stacker)

    @cached_property
    def moments(self) -> dict[str, Moments]:
        """The moments of each design matrix that has columns."""
        return {key: self._moments[span] for key, span in self._spans.items() if span.stop > span.start}

    @cached_property
    def reduced(self) -> Rows:
        """The fewest rows that give exactly the same total."""
        if not self._is_quadratic or len(self.rows) < 4 * len(self._moments.mean):
            return self.rows.merged
        example, keys = self.rows.example(), [key for key in self.rows.example() if key.startswith("group:")]
        if keys:
            cells = distinct([example[key] for key in keys])
            found = cells and stand_ins_by_cell(self._stacker(example), example["weight"], cells[1])
            if not cells or not found:
                return self.rows.merged
            columns, weight = found
            codes = {key: example[key][cells[0]].repeat(len(weight) // len(cells[0])) for key in keys}
        else:
            (columns, weight), codes = self._moments.stand_ins(), {}
        table = {key: columns[span if example[key].ndim > 1 else span.start] for key, span in self._spans.items()}
        return Rows(table | codes | {"y": self.design.family.working[1](table["y"]), "weight": weight})

    @cached_property
    def sample(self) -> Sample:
        return self.sample_of(self.reduced.responses())

    def sample_of(self, table: Table) -> Sample:
        return Sample(table["y"], table["weight"], table.get("trials", 1.0), self.design.levels)

    def evaluator(self, smoothing: float = 0.0) -> Evaluator:
        smooth = smoothing > 0
        if smooth not in self._evaluators:
            self._evaluators[smooth] = {p: kernel(self.signature, p, smooth) for p in self.reduced.patterns}
        settings = {"smoothing": np.float64(smoothing), "barrier": np.float64(smoothing / self.rows.n)}
        return Evaluator(self._evaluators[smooth], self.slots, settings)

    @cached_property
    def cost(self) -> int:
        if not self.reduced.in_memory:
            return len(self.reduced)
        kernels, blocks = self.evaluator().kernels, self.reduced.blocks
        examples = {block.pattern: block for block in blocks}
        with np.errstate(all="ignore"):
            return sum(kernels[block.pattern].value.prepare(examples[block.pattern]).width for block in blocks)

    def values(self, points: np.ndarray, smoothing: float = 0.0, effects: np.ndarray | None = None) -> np.ndarray:
        evaluator = self.evaluator(smoothing)

        tiled = len(points) > 16 and self.cost > TILE_ROWS

        def total(part: slice) -> np.ndarray:
            own = None if effects is None else effects[part]
            return self.reduced.total(partial(evaluator.values, points[part], own), tiled)

        if len(points) < 64 or not self.reduced.in_memory:
            return total(slice(None))
        parts = chunks(len(points), self.cost, max(16 * CHUNK, 24 * self.cost))
        return np.concatenate(parallel_map(total, parts))

    def gradient(self, point: np.ndarray, effects: np.ndarray | None = None) -> tuple[float, np.ndarray, np.ndarray]:
        total = self.reduced.total(partial(self.evaluator().gradient, point, effects))
        return total[0], total[1 : 1 + len(point)], total[1 + len(point) :]

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float = 0.0) -> Local:
        evaluator = self.evaluator(smoothing)
        if any(each.wide for each in evaluator.kernels.values()):
            first = self.reduced.total(partial(evaluator.gradient, point, None))
            hessian = basis.T @ self.reduced.total(partial(evaluator.products, point, basis), tiled=True)
            return Local(first[0], first[1:] @ basis, -(hessian + hessian.T) / 2)
        basis, frames = basis.copy(), []
        for slot in self.slots.linear:
            frame, basis[slot.index] = _frame(basis[slot.index])
            frames.append(frame)
        total = self.reduced.total(partial(evaluator.curvature, point, frames))
        return Local(total[0, 0], total[0, 1:] @ basis, -basis.T @ total[1:, 1:] @ basis)

    def pointwise(self, natural: Values) -> np.ndarray:
        """Each row's log-likelihood, unweighted, at a batch of natural values, whatever they are."""
        count = batch_size(natural)
        return self._by_row(
            count,
            lambda pattern: guarded(self.signature, pattern),
            lambda table, part: self.slots.natural_inputs(table, {name: v[part] for name, v in natural.items()}),
        )

    def interior_pointwise(self, points: np.ndarray, effects: np.ndarray | None = None) -> np.ndarray:
        """The same, faster, at unconstrained points."""
        return self._by_row(
            len(points),
            lambda pattern: kernel(self.signature, pattern).rows,
            lambda table, part: self.slots.inputs(table, points[part], None if effects is None else effects[part]),
        )

    def _by_row(self, count: int, program_for: Callable[..., Any], inputs: Callable[..., Any]) -> np.ndarray:
        result = np.empty((count, len(self.rows)))
        tasks = [(b, program_for(b.pattern), part) for b in self.rows.tiles for part in chunks(count, len(b))]

        def fill(task: Any) -> None:
            block, program, part = task
            result[part, block.rows] = program(row_inputs(block.table) | inputs(block.table, part))[0]

        parallel_map(fill, tasks, worthwhile=len(tasks) > 8)
        return result

    def derived(self, points: np.ndarray) -> Values:
        """The latent effects at their conditional modes."""
        return {}

    def on(self, rows: Rows) -> "RowLikelihood":
        return type(self)(self.design, rows)

    @cached_property
    def thinned(self) -> "RowLikelihood | None":
        size = int(np.clip(len(self.reduced) // 16, 2500, 40_000))
        return self.on(Rows(self.reduced.thinned(size))) if self.cost > 3 * size and not self.latent else None


def _frame(directions: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """Factor nearly dependent rows as frame @ rest, with ``rest`` orthonormal; leave others alone."""
    count, width = directions.shape
    if count < 2:
        return None, directions
    q, r = np.linalg.qr(directions.T)
    if (np.abs(r.diagonal()) >= 1e-2 * np.abs(r).max(axis=0)[: len(r)]).all():
        return None, directions
    padding = max(count - width, 0)
    return np.pad(r.T, ((0, 0), (0, padding))), np.pad(q.T, ((0, padding), (0, 0)))
