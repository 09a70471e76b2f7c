"""A wrapped model's latent variables as the `Block` that its estimates integrate out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmlik import limits
from pmlik.density.conditional_modes import ConditionalModes
from pmlik.density.graph.discrete import by_pymc
from pmlik.density.graph.likelihood import GraphLikelihood
from pmlik.density.graph.priors import GraphPriors
from pmlik.density.graph.space import GraphSpace
from pmlik.density.graph.standardised import GaussianTerm, StandardisedLatents
from pmlik.density.marginal import MAXIMUM, Expanded, Marginal, Structure
from pmlik.density.posterior import Posterior
from pmlik.density.sparsity import Sparsity
from pmlik.density.traits import Flaw, Kinks, Modes, Plateaus, Traits
from pmlik.errors import listing

_OFF_THE_START = 0.1  # where no entry of the precision is zero by symmetry
_THIRD_STEP = 1e-4  # in conditional sds
_PROBE = 0.01  # of each parameter's guessed sd, to see how the effects move with it
_SAME_PRECISION = 1e-9
_MOST_MIXED = 2000  # effects; past this a dense factor costs more than it gains


class _Colouring(NamedTuple):
    """Effects of one colour share no row of the precision, so one Hessian product gives all of their columns."""

    sparsity: Sparsity
    colours: np.ndarray

    @classmethod
    def of(cls, linked: np.ndarray) -> _Colouring:
        count = len(linked)
        colours, covered = np.zeros(count, dtype=int), list[np.ndarray]()
        for at in range(count):
            colours[at] = next((c for c, rows in enumerate(covered) if not (rows & linked[at]).any()), len(covered))
            if colours[at] == len(covered):
                covered.append(np.zeros(count, dtype=bool))
            covered[colours[at]] |= linked[at]
        rows, columns = np.nonzero(linked)
        return cls(Sparsity.of(rows, columns, count), colours)

    @property
    def directions(self) -> np.ndarray:
        return (self.colours == np.arange(self.colours.max() + 1)[:, None]).astype(float)

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each entry of the precision, among the products over (colour, effect)."""
        return self.colours[self.sparsity.columns], self.sparsity.rows


@dataclass(frozen=True, eq=False)
class LatentVariables:
    """They are the trailing coordinates of the ``joint``. A subset of the data keeps the pattern of the ``whole``."""

    joint: GraphLikelihood
    whole: LatentVariables | None = None

    def on(self, joint: GraphLikelihood) -> LatentVariables:
        return LatentVariables(joint, self.whole or self)

    @cached_property
    def space(self) -> GraphSpace:
        terms = self.joint.model.terms
        size = sum(terms.index[rv.name].size for rv in terms.top)
        return GraphSpace(self.joint.model, terms.start[:size], self.joint.n)

    @cached_property
    def _own_priors(self) -> GraphPriors:
        return GraphPriors(self.joint.model, frozenset(rv.name for rv in self.joint.model.terms.latent))

    def starts(self, points: np.ndarray, guess: np.ndarray | None) -> np.ndarray:
        return np.tile(self.joint.model.terms.start[self.space.size :] if guess is None else guess, (len(points), 1))

    @property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        return self.space.basis, self.space.unitless

    @cached_property
    def obstacle(self) -> Flaw | None:
        """Why Laplace's method cannot integrate them out, if it cannot."""
        terms, count = self.joint.model.terms, len(self.joint.model.terms.start) - self.space.size
        kinked = [name for name, term in self._own_priors.terms.items() if term.kinked]
        causes = {
            f"the discrete {listing(terms.discrete)}": terms.discrete,
            f"the local scales {listing(terms.local_scales)}": terms.local_scales,
            f"{listing(kinked)}, whose prior has a kink": kinked,
            f"more than {limits.LATENT_EFFECTS:,} latent effects": count > limits.LATENT_EFFECTS,
        }
        cause = next((cause for cause, holds in causes.items() if holds), None)
        if cause is None and not self.joint.compiled(0.0).has_gradient:
            cause = "latent effects for which PyTensor has no gradient"
        if cause is None:
            return None
        remedy = "Use sample() or influence()." + ("" if terms.discrete else " latent=[] gives the joint mode.")
        return Flaw(f"Laplace's method cannot integrate out {cause}, so there is no MLE or MAP. {remedy}")

    def under(self, priors: GraphPriors) -> tuple[GraphSpace, Traits]:
        """No scattered starts, as each point would cost an integral. Only the priors' kinks are rounded."""
        kinks = Kinks.LIKELY if any(term.kinked for term in priors.terms.values()) else Kinks.NONE
        traits = Traits(Plateaus.noisy(self.joint.n), Modes.NEAR_STARTS, kinks, no_marginal=self.obstacle)
        return self.space, replace(traits, own_sampler=by_pymc if self.joint.model.terms.discrete else None)

    def _parts(self, whole: np.ndarray, directions: np.ndarray, jacobian: bool) -> list[list[np.ndarray]]:
        """For the latent variables' priors and for the rows: the value, the gradient and Hessian products.

        ``directions`` are over (point, direction, effect), and the products over (point, direction, coordinate).
        """
        count, no_width = directions.shape[1], np.asarray(0.0)
        along = np.zeros((len(whole), count, whole.shape[1]))
        along[..., self.space.size :] = directions
        batch = (whole.repeat(count, axis=0), along.reshape(-1, whole.shape[1]), no_width)
        parts = [
            self.joint.model.prior(False).products(*batch, *self._own_priors.switches(jacobian)),
            self.joint.compiled(0.0).products(*batch),
        ]
        return [[value[::count], gradient[::count], product.reshape(along.shape)] for value, gradient, product in parts]

    def products(self, whole: np.ndarray, directions: np.ndarray, jacobian: bool) -> list[np.ndarray]:
        return [a + b for a, b in zip(*self._parts(whole, directions, jacobian), strict=True)]

    @cached_property
    def colouring(self) -> _Colouring:
        if self.whole:
            return self.whole.colouring
        start, size = self.joint.model.terms.start, self.space.size
        probe = start + _OFF_THE_START * np.random.default_rng(0).normal(size=len(start))
        hessian = self.products(probe[None], np.eye(len(start) - size)[None], True)[2][0, :, size:]
        return _Colouring.of((hessian != 0) | (hessian.T != 0) | np.eye(len(hessian), dtype=bool))

    @property
    def sparsity(self) -> Sparsity:
        return self.colouring.sparsity

    @cached_property
    def is_gaussian(self) -> bool:
        """Whether their precision stays the same as they move."""
        probes, size = self.joint.model.terms.probes, self.space.size
        entries = self.conditional(np.tile(probes[0, :size], (len(probes), 1)), probes[:, size:], True)[2]
        return np.allclose(entries, entries[0], rtol=_SAME_PRECISION, atol=0)

    def _in_effects(self, value: np.ndarray, gradient: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, ...]:
        (colours, rows), size = self.colouring.places, self.space.size
        return value, gradient[:, size:], -products[:, colours, size + rows]

    def conditional(self, points: np.ndarray, own: np.ndarray, jacobian: bool) -> tuple[np.ndarray, ...]:
        return self._in_effects(*self.products(np.hstack([points, own]), self.colouring.directions[None], jacobian))

    def effects(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        return own

    def as_written(self, posterior: Posterior) -> Posterior:
        priors = posterior.priors
        assert isinstance(priors, GraphPriors)
        priors = replace(priors, names=priors.names | self._own_priors.names)
        space, traits = self.joint.under(priors)
        return replace(posterior, likelihood=self.joint, priors=priors, space=space, traits=traits)

    def _mixing(self, entries: np.ndarray) -> np.ndarray | None:
        sparsity = self.sparsity
        if sparsity.diagonal.all() or sparsity.size > _MOST_MIXED:
            return None
        precision = sparsity.matrix(entries).toarray()
        values, vectors = np.linalg.eigh(precision / np.sqrt(np.outer(*[precision.diagonal()] * 2)))
        return (vectors / np.sqrt(np.abs(values))) @ vectors.T

    def expand(self, posterior: Posterior, anchor: np.ndarray) -> Expanded:
        steps, diagonal = _PROBE * np.linalg.norm(self.space.basis, axis=1), self.sparsity.diagonal
        points = anchor + np.vstack([np.zeros(len(steps)), np.diag(steps)])
        modes = LatentMarginal(self.joint, self).modes(points)
        found = self._parts(np.hstack([points, modes]), self.colouring.directions[None], True)
        parts = [self._in_effects(*part)[1:] for part in found]
        entries = parts[0][1] + parts[1][1]
        prior, rows = (
            GaussianTerm.of(steps, modes, slopes, own[:, diagonal], entries[0, diagonal]) for slopes, own in parts
        )
        joint = StandardisedLatents(self.as_written(posterior), anchor, (prior, rows), self._mixing(entries[0]))
        log_det = 0.0 if joint.mixing is None else np.linalg.slogdet(joint.mixing)[1]
        return Expanded(joint, joint.effects, log_constant=log_det)


@dataclass(frozen=True)
class LatentMarginal(Marginal):
    joint: GraphLikelihood
    block: LatentVariables

    @property
    def structure(self) -> Structure:
        return Structure(is_gaussian=not self.block.obstacle and self.block.is_gaussian)

    def modes(self, points: np.ndarray) -> np.ndarray:
        """NaN where they have none."""
        return np.nan * self.block.starts(points, None) if self.block.obstacle else super().modes(points)

    def _of_log_det(self, whole: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """The gradient of -log det / 2. Colour by colour, it is how a Hessian product changes along the inverse."""
        colouring, size, (count, width) = self.block.colouring, self.block.space.size, whole.shape
        colours, rows = colouring.places
        moves = np.zeros((count, len(colouring.directions), width))
        moves[:, colours, size + rows] = inverse
        in_sds = np.abs(moves[..., size:]) / np.sqrt(inverse[:, None, colouring.sparsity.diagonal])
        steps = _THIRD_STEP / in_sds.max(axis=-1, keepdims=True)
        trials = whole[:, None] + np.array([steps * moves, -steps * moves])
        directions = np.tile(colouring.directions, (2 * count, 1))[:, None]
        above, below = self.block.products(trials.reshape(-1, width), directions, True)[2].reshape(trials.shape)
        return ((above - below) / (4 * steps)).sum(axis=1)

    def _with_gradient(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        whole, size, is_integral = np.hstack([points, modes.effects]), points.shape[1], self.rule != MAXIMUM
        factor = self.block.sparsity.factor(modes.entries)
        direct = self._of_log_det(whole, factor.inverse) if is_integral else np.zeros(whole.shape)
        adjoint = factor.solve(direct[:, size:])
        _, gradient, product = self.block.products(whole, adjoint[:, None], is_integral)
        return np.column_stack([self._integral(points, modes), (gradient + direct + product[:, 0])[:, :size]])
