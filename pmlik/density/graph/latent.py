"""A wrapped model's latent variables as the `Block` that its estimates integrate out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmlik import limits
from pmlik.density.graph.likelihood import GraphLikelihood
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.graph.space import GraphSpace
from pmlik.density.marginal import Expanded, Marginal
from pmlik.density.posterior import Posterior
from pmlik.density.sparsity import Sparsity
from pmlik.density.traits import Kinks, Plateaus, Traits
from pmlik.errors import InputError

_OFF_THE_START = 0.1  # where no entry of the precision is zero by symmetry


class _Colouring(NamedTuple):
    """Effects of one colour share no row of the precision, so one Hessian product gives all of their columns."""

    sparsity: Sparsity
    colours: np.ndarray

    @classmethod
    def of(cls, linked: np.ndarray) -> "_Colouring":
        count = len(linked)
        colours, covered = np.zeros(count, dtype=int), list[np.ndarray]()
        for at in range(count):
            colours[at] = next((c for c, rows in enumerate(covered) if not (rows & linked[at]).any()), len(covered))
            if colours[at] == len(covered):
                covered.append(np.zeros(count, dtype=bool))
            covered[colours[at]] |= linked[at]
        rows, columns = np.nonzero(linked)
        return cls(Sparsity.of(rows, columns, count), colours)


@dataclass(frozen=True, eq=False)
class LatentVariables:
    """They are the trailing coordinates of the ``joint``. A subset of the data keeps the pattern of the ``whole``."""

    joint: GraphLikelihood
    whole: "LatentVariables | None" = None

    def on(self, joint: GraphLikelihood) -> "LatentVariables":
        return LatentVariables(joint, self.whole or self)

    @cached_property
    def _space(self) -> GraphSpace:
        terms = self.joint.model.terms
        size = sum(terms.index[rv.name].size for rv in terms.top)
        return GraphSpace(self.joint.model, terms.start[:size], self.joint.n)

    @cached_property
    def _own_priors(self) -> GraphPriors:
        return GraphPriors(self.joint.model, frozenset(rv.name for rv in self.joint.model.terms.latent))

    def starts(self, points: np.ndarray, guess: np.ndarray | None) -> np.ndarray:
        return np.tile(self.joint.model.terms.start[self._space.size :] if guess is None else guess, (len(points), 1))

    @property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        return self._space.basis, self._space.unitless

    def under(self, priors: GraphPriors) -> tuple[GraphSpace, Traits]:
        """No scattered starts, as each point would cost an integral. Only the priors' kinks are rounded."""
        kinks = Kinks.LIKELY if any(term.kinked for term in priors.terms.values()) else Kinks.NONE
        return self._space, Traits(Plateaus.noisy(self.joint.n), kinks=kinks)

    def _products(self, points: np.ndarray, direction: np.ndarray, jacobian: bool) -> list[np.ndarray]:
        """The value, gradient and Hessian product of the likelihood and the latent variables' priors."""
        rows, prior = self.joint.compiled(0.0).along_one, self.joint.model.prior(False).along_one
        if rows is None or prior is None:
            raise InputError("Latent variables can be integrated out only where PyTensor has second derivatives.")
        no_width = np.asarray(0.0)
        of_rows = rows(points, direction, no_width, *self.joint.weights)
        of_prior = prior(points, direction, no_width, *self._own_priors.switches(jacobian))
        return [a + b for a, b in zip(of_rows, of_prior, strict=True)]

    @cached_property
    def _colouring(self) -> _Colouring:
        if self.whole:
            return self.whole._colouring
        start, size = self.joint.model.terms.start, self._space.size
        count = len(start) - size
        limits.require(count, limits.LATENT_EFFECTS, "latent effects", "Use a regression with group terms.")
        probe = start + _OFF_THE_START * np.random.default_rng(0).normal(size=len(start))
        columns = [self._products(probe[None], unit, True)[2][0, size:] for unit in np.eye(count, len(start), size)]
        return _Colouring.of((np.array(columns) != 0) | np.eye(count, dtype=bool))

    @property
    def sparsity(self) -> Sparsity:
        return self._colouring.sparsity

    def conditional(self, points: np.ndarray, own: np.ndarray, jacobian: bool) -> tuple[np.ndarray, ...]:
        (sparsity, colours), size = self._colouring, self._space.size
        whole, entries = np.hstack([points, own]), np.empty((len(points), len(sparsity.rows)))
        for colour in range(colours.max() + 1):
            value, gradient, product = self._products(whole, np.r_[np.zeros(size), colours == colour], jacobian)
            chosen = colours[sparsity.columns] == colour
            entries[:, chosen] = -product[:, size + sparsity.rows[chosen]]
        return value, gradient[:, size:], entries

    def effects(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        return own

    def expand(self, posterior: Posterior, anchor: np.ndarray) -> Expanded:
        """The model as the user wrote it, which is a `Posterior` with modes of its own."""
        priors = posterior.priors
        assert isinstance(priors, GraphPriors)
        priors = replace(priors, names=priors.names | self._own_priors.names)
        start = np.r_[anchor, np.nan_to_num(Marginal(self.joint, self).modes(anchor[None])[0])]
        space, traits = GraphSpace(self.joint.model, start, self.joint.n), self.joint.under(priors)[1]
        joint = replace(posterior, likelihood=self.joint, priors=priors, space=space, traits=traits)
        return Expanded(joint, lambda points: points[:, len(anchor) :], joint)
