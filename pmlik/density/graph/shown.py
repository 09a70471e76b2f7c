"""The entries of a wrapped model's Deterministics and discrete variables that get rows in tables."""

import numpy as np
from pytensor.graph.traversal import ancestors

from pmlik.density.graph.terms import Terms
from pmlik.parameters import Values

_MOST_ENTRIES = 50  # of one variable
_ROUNDING = 1e-12  # a relative change


class Shown:
    """Those of small variables, but for entries that no parameter moves.

    ``is_conditional`` says, by label, whether an entry depends on latent variables.
    """

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._places: dict[str, tuple[str, int]] = {}
        self.is_conditional: dict[str, bool] = {}
        for name, probed in self._outputs(terms.probes).items():
            if probed[0].size <= _MOST_ENTRIES:
                self._add(name, probed)

    def _add(self, name: str, probed: np.ndarray) -> None:
        terms = self._terms
        labels = terms.describe(name, probed.shape[1:]).labels
        depends_on_latent = bool(set(terms.latent) & set(ancestors([terms.model[name]])))
        for at, entry in enumerate(probed.reshape(len(probed), -1).T.astype(float)):
            if name in terms.discrete or not np.allclose(entry, entry[0], _ROUNDING, 0):
                self._places[labels[at]], self.is_conditional[labels[at]] = (name, at), depends_on_latent

    def _outputs(self, points: np.ndarray) -> Values:
        terms = self._terms
        found = {name: points[:, terms.index[name]] for name in terms.discrete}
        return found | dict(
            zip(terms.deterministics, terms.derive(points) if terms.deterministics else [], strict=True)
        )

    def values(self, points: np.ndarray) -> Values:
        found = self._outputs(points) if self._places else {}
        return {
            label: found[name].reshape(len(points), -1)[:, at].astype(float)
            for label, (name, at) in self._places.items()
        }
