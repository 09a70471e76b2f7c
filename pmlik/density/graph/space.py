"""The `Space` of a wrapped model: PyMC's own unconstrained coordinates."""

import numpy as np

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.space import Space
from pmlik.domains import Domain
from pmlik.parameters import Values, Variable, batch_size, flatten


def padded(model: CompiledModel, points: np.ndarray, effects: np.ndarray | None = None) -> np.ndarray:
    """Points of the parameters alone, followed by the latent variables, at their start unless they are given."""
    rest = model.terms.start[points.shape[-1] :]
    if not len(rest):
        return points
    return np.hstack([points, np.tile(rest, (*points.shape[:-1], 1)) if effects is None else effects])


class GraphSpace(Space):
    """The leading coordinates that ``start`` covers: the parameters', and perhaps then the latent variables'."""

    def __init__(self, model: CompiledModel, start: np.ndarray, n: int) -> None:
        terms, size = model.terms, len(start)
        self._model, self.start, self.unitless = model, start, terms.unitless[:size]
        self.variables = [terms.variables[rv.name] for rv in terms.top]
        self.index = {name: index for name, index in terms.index.items() if (index < size).all()}
        self.basis = terms.unit_basis[:size, :size] / np.sqrt(n)

    def _all_natural(self, points: np.ndarray) -> Values:
        terms = self._model.terms
        return dict(zip(terms.variables, terms.natural(padded(self._model, points)), strict=True))

    def natural(self, points: np.ndarray) -> Values:
        return {name: value for name, value in self._all_natural(points).items() if name in self.index}

    def unconstrain(self, natural: Values) -> np.ndarray:
        terms, rest = self._model.terms, self._all_natural(np.tile(self.start, (batch_size(natural), 1)))
        return terms.forward(flatten(terms.variables.values(), rest | natural))[0][:, : self.size]

    def domain_of(self, variable: Variable) -> Domain:
        return self._model.terms.domains[variable.name]
