"""Where a kernel's symbols come from: coordinates, design matrices, offsets and group effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.parameters import Values, batch_size


@dataclass(frozen=True)
class Effect:
    """One column of a group term: where its effects lie in the vector of all effects."""

    key: str
    column: int
    first: int
    stride: int

    def positions(self, table: Table) -> np.ndarray:
        return self.first + self.stride * table[f"group:{self.key}"]

    def covariate(self, table: Table) -> np.ndarray:
        return table[f"Z:{self.key}"][self.column]


@dataclass(frozen=True)
class Linear:
    symbol: str
    parameter: str
    index: np.ndarray
    effects: tuple[Effect, ...]

    def matrix(self, table: Table) -> np.ndarray:
        return table[f"X:{self.parameter}"]

    def predict(self, table: Table, coefficients: np.ndarray, effects: np.ndarray | None) -> np.ndarray:
        eta = coefficients @ self.matrix(table)
        if f"offset:{self.parameter}" in table:
            eta += table[f"offset:{self.parameter}"]
        if effects is not None:
            for effect in self.effects:
                eta += effects.take(effect.positions(table), axis=-1) * effect.covariate(table)
        return eta


class Slots:
    """The kernel's linear and scalar symbols, in its order, with their coordinates."""

    def __init__(self, design: Design) -> None:
        layout = design.layout
        self.linear: list[Linear] = []
        self.effects = 0
        for predictor in design.predictors:
            indices = [layout.index[v.name].reshape(-1, predictor.width) for v in predictor.coefficients]
            index = np.concatenate([np.empty((0, predictor.width), dtype=int), *indices])
            effects: list[list[Effect]] = [[] for _ in range(predictor.width)]
            for group in predictor.groups:
                count, columns = len(group.effects), len(group.encoder.columns)
                for at in range(count):
                    effects[at // columns].append(Effect(group.key, at % columns, self.effects + at, count))
                self.effects += count * len(group.levels)
            name = predictor.parameter
            self.linear += [Linear(f"{name}:{k}", name, index[:, k], tuple(own)) for k, own in enumerate(effects)]
        self._family = [variable.name for variable in design.family_variables]
        self._coefficients = [v.name for predictor in design.predictors for v in predictor.coefficients]
        self.scalars = {f"{name}:{i}": int(at) for name in self._family for i, at in enumerate(layout.index[name].flat)}

    def inputs(self, table: Table, points: np.ndarray, effects: np.ndarray | None = None) -> dict[str, Any]:
        """The symbols' values at one point, or at a batch of them."""
        values = {name: points[at] if points.ndim == 1 else points[:, at, None] for name, at in self.scalars.items()}
        return values | {s.symbol: s.predict(table, points[..., s.index], effects) for s in self.linear}

    def natural_inputs(self, table: Table, natural: Values, effects: np.ndarray | None = None) -> dict[str, Any]:
        """The same from a batch of natural values, for kernels that take them."""
        flat = {name: value.reshape(len(value), -1) for name, value in natural.items()}
        values = {f"{name}:{i}": flat[name][:, i, None] for name in self._family for i in range(flat[name].shape[1])}
        count = batch_size(flat)
        points = np.concatenate([np.empty((count, 0)), *(flat[name] for name in self._coefficients)], axis=1)
        return values | {s.symbol: s.predict(table, points[:, s.index], effects) for s in self.linear}
