"""Rows whose log-likelihood comes from a `Cubic` wherever that is known to hold."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmlik.density.expansion import Cubic
from pmlik.density.likelihood import Likelihood
from pmlik.density.posterior import Posterior
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.slots import Linear
from pmlik.density.rows.tensors import Columns
from pmlik.density.target import Cost, Local
from pmlik.design.rows import Block, Rows

# With fewer entries, in all or for each square of the dimension, the error is seldom small enough.
_LEAST_ENTRIES, _ENTRIES_PER_SQUARE = 2500, 30
_ENTRIES_PER_CUBE = 0.2  # of the dimension, under which the cubic would save too little
_CUBES_PER_ENTRY = 30  # what a draw then costs, beside a row
_ROWS_FOR_THIRDS = 200_000  # the noise in their third derivatives is far under the fourth-order error
_SHARE_OF_MONTE_CARLO = 0.2  # of a mean's error in sds: the most that the cubic's own may be
_UNUSUAL, _LEAST_PROBED = 1.5, 2  # times the median reach; and axes of each predictor
_MOST_KEPT = 12  # cubics of one set of rows
_STEP = 1e-3  # in sds, to carry a basis through the box


@dataclass(frozen=True, eq=False)
class ExpandedRows(RowLikelihood):
    rows: RowLikelihood
    cubic: Cubic

    @cached_property
    def cost(self) -> Cost:
        return Cost(len(self.cubic.centre) ** 3 // _CUBES_PER_ENTRY + 1, self.rows.cost.streamed)

    def _is_inside(self, z: np.ndarray) -> np.ndarray:
        return np.linalg.norm(z, axis=-1) <= self.cubic.radius

    def value(self, points: np.ndarray, smoothing: float, effects: np.ndarray | None = None) -> np.ndarray:
        z = self.cubic.z(points)
        values, is_outside = self.cubic.at(z), ~self._is_inside(z)
        if is_outside.any():
            values[is_outside] = self.rows.value(points[is_outside], smoothing)
        return values

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float) -> Local:
        z = self.cubic.z(point)
        return self.cubic.curvature(z, basis) if self._is_inside(z) else self.rows.curvature(point, basis, smoothing)

    def gradient(self, point: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        if not self._is_inside(z := self.cubic.z(point)):
            return self.rows.gradient(point, smoothing)
        return self.cubic.curvature(z, np.eye(len(point)))[:2]

    def gradients(self, points: np.ndarray, smoothing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        return Likelihood.gradients(self, points, smoothing)

    @property
    def subsample(self) -> None:  # type: ignore[override]
        return None


def _reaches(slot: Linear, moves: np.ndarray, block: Block) -> np.ndarray:
    """The most that each move changes a predictor on any row."""
    return np.abs(moves[:, slot.index] @ slot.matrix(block.table)).max(axis=1)


def _doubtful(rows: RowLikelihood, cubic: Cubic) -> np.ndarray:
    """The axes of the family's own parameters, and those that move some row's predictor unusually far."""
    if rows.cost.streamed:  # to probe them all costs less than another pass
        return cubic.axes
    slots, is_chosen = rows.data.slots, np.zeros(len(cubic.centre), dtype=bool)
    is_chosen[list(slots.scalars.values())] = True
    for slot in (slot for slot in slots.linear if len(slot.index)):
        moves = cubic.axes[slot.index] @ cubic.basis.T
        reaches = np.max(rows.data.reduced.map(partial(_reaches, slot, moves), tiled=True), axis=0)
        is_chosen[slot.index] = reaches >= min(_UNUSUAL * np.median(reaches), np.sort(reaches)[-_LEAST_PROBED:][0])
    return cubic.axes[is_chosen]


def _expansion(rows: RowLikelihood, centre: np.ndarray, basis: np.ndarray) -> Cubic:
    data, columns = rows.data, Columns(rows.data.slots, rows.guess.basis)
    thirds = Rows(data.reduced.thinned(_ROWS_FOR_THIRDS)).total(
        partial(rows.evaluator(0.0).third, centre, columns), True
    )
    along = np.linalg.solve(columns.basis, basis)
    for _ in range(3):
        thirds = np.tensordot(thirds, along, (0, 0))
    cubic = Cubic(centre, basis, rows.curvature(centre, basis, 0.0), thirds)
    return cubic.measured(partial(rows.value, smoothing=0.0), _doubtful(rows, cubic))


def _may_be_expanded(posterior: Posterior) -> bool:
    rows, traits = posterior.likelihood, posterior.traits
    if type(rows) is not RowLikelihood or traits.has_hyperparameters or posterior.is_jeffreys:
        return False
    is_smooth = not any(each.kinked or each.wide for each in rows.kernels.values())
    size = posterior.space.size
    is_worth_it = rows.cost.entries >= max(_LEAST_ENTRIES, _ENTRIES_PER_SQUARE * size**2, _ENTRIES_PER_CUBE * size**3)
    return is_smooth and is_worth_it and not rows.data.design.family.bounds


def _has_full_rank(basis: np.ndarray) -> bool:
    """Whatever the units of its coordinates."""
    return bool(np.linalg.matrix_rank(basis / np.abs(basis).max(axis=1)[:, None]) == len(basis))


def _with(posterior: Posterior, cubic: Cubic) -> Posterior:
    rows = posterior.likelihood
    assert isinstance(rows, RowLikelihood)
    return replace(posterior, likelihood=ExpandedRows(rows.data, rows, cubic))


def most_draws_for(error: float) -> float:
    """With more, a cubic of that error would no longer be far below the Monte Carlo error."""
    return (_SHARE_OF_MONTE_CARLO / max(error, np.finfo(float).eps)) ** 2


@np.errstate(all="ignore")
def on_cubic(posterior: Posterior, point: np.ndarray, basis: np.ndarray, draws: int) -> Posterior:
    """For so many draws around a mode; or the posterior itself, if no cubic is accurate enough.

    The rows keep their cubics, so other priors that leave the mode nearby need no pass over them.
    """
    if not _may_be_expanded(posterior):
        return posterior
    rows, box = posterior.likelihood, posterior.space.box
    assert isinstance(rows, RowLikelihood)
    centre = box.inward(point)
    basis = (box.inward(point + _STEP * basis.T) - centre).T / _STEP if box.intervals else basis
    found = next((cubic for cubic in rows.cubics if cubic.covers(centre, basis)), None)
    is_hopeless = any(not cubic.radius for cubic in rows.cubics) or len(rows.cubics) == _MOST_KEPT
    if found is None and not is_hopeless and _has_full_rank(basis):
        rows.cubics.append(found := _expansion(rows, centre, basis))
    is_accurate = found and found.radius and draws <= most_draws_for(found.error)
    return _with(posterior, found) if found and is_accurate else posterior


def cubic_of(posterior: Posterior) -> Cubic | None:
    return posterior.likelihood.cubic if isinstance(posterior.likelihood, ExpandedRows) else None


def how_scored(posterior: Posterior) -> dict[str, Any]:
    """For the ``attrs`` of draws."""
    if (cubic := cubic_of(posterior)) is None:
        return {"likelihood": "exact"}
    return {"likelihood": "cubic", "cubic_error": cubic.error, "cubic_radius": cubic.radius}


def near_known_mode(posterior: Posterior) -> tuple[Posterior, np.ndarray] | None:
    """On the first cubic that its rows have, with its centre, to search for a mode that only guides a sampler."""
    rows = posterior.likelihood
    if not (_may_be_expanded(posterior) and isinstance(rows, RowLikelihood) and rows.cubics and rows.cubics[0].radius):
        return None
    start = posterior.space.box.outward(rows.cubics[0].centre)
    return (_with(posterior, rows.cubics[0]), start) if np.isfinite(start).all() else None
