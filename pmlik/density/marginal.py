"""`Marginal`: a likelihood with a block of latent effects integrated out, for either source."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from pmlik.density.conditional_modes import ConditionalModes, conditional_modes
from pmlik.density.differences import curvature_from_gradients
from pmlik.density.likelihood import Likelihood, Units
from pmlik.density.posterior import Posterior
from pmlik.density.space import Space
from pmlik.density.sparsity import Sparsity
from pmlik.density.target import BatchTarget, Cost, Local
from pmlik.density.traits import Traits
from pmlik.parallel import THREAD_CHUNK, chunks, parallel_map
from pmlik.parameters import Values, Variable, labels_of

_WORTH_A_FIRST_SEARCH = 10_000  # entries over all points; with fewer, Python's own time outweighs the steps saved


@dataclass(frozen=True)
class Rule:
    """How the integral over a block is taken: with so many ``nodes`` along each effect of a group."""

    nodes: int

    @property
    def is_quadrature(self) -> bool:
        return self.nodes > 1


LAPLACE = Rule(1)
MAXIMUM = Rule(0)  # no integral: the joint mode on the natural scale, as pm.find_MAP seeks it


class Structure(NamedTuple):
    """Laplace's method is exact if the block ``is_gaussian``. Quadrature needs a ``grouping`` to run over.

    Where the rows' density ``has_heavy_tails``, a group's effects may have several modes.
    """

    is_gaussian: bool = False
    grouping: str | None = None
    per_group: int = 0
    has_heavy_tails: bool = False
    has_other_groupings: bool = False


class Expanded(NamedTuple):
    """A ``target`` of the parameters' coordinates and then the effects', and the ``effects`` at its points.

    The effects' coordinates are close to independent standard normals, so the marginal's modes serve for
    the target too. ``points`` takes the target's to some that start with the posterior's own.
    The target lacks a ``log_constant``, with which its integral would be the posterior's.
    """

    target: BatchTarget
    effects: Callable[[np.ndarray], np.ndarray | None] = lambda points: None
    points: Callable[[np.ndarray], np.ndarray] = lambda points: points
    log_constant: float = 0.0


class Block(Protocol):
    """Latent effects, in whatever coordinates suit their integral."""

    @property
    def sparsity(self) -> Sparsity: ...

    @property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        """A `Target.basis` and `Target.unitless` for the inner coordinates that are not in the block."""

    def starts(self, points: np.ndarray, guess: np.ndarray | None) -> np.ndarray:
        """For the search for its mode at each point. A guess is the mode at a point nearby."""

    def conditional(self, points: np.ndarray, own: np.ndarray, jacobian: bool) -> tuple[np.ndarray, ...]:
        """log p(data, block | point), with its gradient and its precision's entries in the block.

        It is a density of the block's ``own`` coordinates if ``jacobian``, and otherwise of the effects.
        """

    def effects(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The block as `Likelihood.pointwise` takes it."""

    def on(self, joint: Any) -> Self:
        """The same effects in a subset of the data."""

    def under(self, priors: Any) -> tuple[Space, Traits]:
        """`Likelihood.under` for the marginal."""

    def expand(self, posterior: Posterior, anchor: np.ndarray) -> Expanded:
        """The marginal posterior with the block brought back, in coordinates that suit points near the anchor."""

    def as_written(self, posterior: Posterior) -> Posterior | None:
        """The same in the user's own coordinates, if there are any. It needs no anchor, and NUTS has it compiled."""


@dataclass(frozen=True)
class Marginal(Likelihood):
    """``joint`` is the likelihood given the effects. Where none are given, they are at their conditional modes.

    The curvature is by differences of the gradient, and kinks in the data's density are never rounded further.
    """

    joint: Likelihood
    block: Block
    rule: Rule = LAPLACE

    @property
    def structure(self) -> Structure:
        return Structure()

    def _search(self, points: np.ndarray, guess: np.ndarray | None) -> ConditionalModes:
        conditional: Any = partial(self.block.conditional, jacobian=self.rule != MAXIMUM)
        return conditional_modes(conditional, self.block.sparsity, points, self.block.starts(points, guess))

    @np.errstate(all="ignore")
    def _at_modes(self, function: Callable[[np.ndarray, ConditionalModes], Any], points: np.ndarray) -> np.ndarray:
        """In chunks, started from the first point's effects, as the rest are usually near."""
        width, guess = max(self.cost.entries, self.block.sparsity.width), None
        if len(points) > 1 and len(points) * width > _WORTH_A_FIRST_SEARCH:
            first = self._search(points[:1], None)
            guess = first.effects[0] if np.isfinite(first.log_det[0]) else None
        parts = [points[part] for part in chunks(len(points), width, THREAD_CHUNK)]
        return np.concatenate(parallel_map(lambda part: function(part, self._search(part, guess)), parts))

    def modes(self, points: np.ndarray) -> np.ndarray:
        """The effects at their conditional modes."""
        return self._at_modes(lambda part, modes: self.block.effects(part, modes.effects), points)

    def _integral(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        if self.rule == MAXIMUM:
            return modes.value
        return modes.value + (modes.effects.shape[1] * np.log(2 * np.pi) - modes.log_det) / 2

    def value(self, points: np.ndarray, smoothing: float = 0.0) -> np.ndarray:
        return self._at_modes(self._integral, points)

    @abstractmethod
    def _with_gradient(self, points: np.ndarray, modes: ConditionalModes) -> np.ndarray:
        """The value, and in the other columns its gradient."""

    def gradients(self, points: np.ndarray, smoothing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        found = self._at_modes(self._with_gradient, points)
        return found[:, 0], found[:, 1:]

    def gradient(self, point: np.ndarray, smoothing: float) -> tuple[float, np.ndarray]:
        [value], [gradient] = self.gradients(point[None])
        return value, gradient

    def curvature(self, point: np.ndarray, basis: np.ndarray, smoothing: float) -> Local:
        return curvature_from_gradients(self.gradients, point, basis, self.block.outer[1])

    def derived_errors(self, point: np.ndarray) -> np.ndarray:
        """Of `derived`, given the parameters; NaN where they are not known."""
        return np.full(len(labels_of(self.derived)), np.nan)

    def pointwise(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        return self.joint.pointwise(points, self.modes(points) if effects is None else effects)

    def derived_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        return self.joint.derived_values(points, self.modes(points) if effects is None else effects)

    @property
    def shown(self) -> Mapping[str, bool]:
        return self.joint.shown

    def shown_values(self, points: np.ndarray, effects: np.ndarray | None) -> Values:
        needs_modes = effects is None and any(self.shown.values())
        return self.joint.shown_values(points, self.modes(points) if needs_modes else effects)

    def only_in_pymc(self, values: Values) -> Mapping[Variable, np.ndarray]:
        return self.joint.only_in_pymc(values)

    def units(self, by: str | None, dim: str | None) -> Units:
        units = self.joint.units(by, dim)
        return replace(units, subset=partial(self._subset, units), saturates=by == "rows")

    def _subset(self, units: Units, counts: np.ndarray) -> Self:
        joint = units.subset(counts)
        return replace(self, joint=joint, block=self.block.on(joint))

    def under(self, priors: Any) -> tuple[Space, Traits]:
        return self.block.under(priors)

    def observed(self) -> Mapping[Variable, np.ndarray]:
        return self.joint.observed()

    @property
    def derived(self) -> Sequence[Variable]:
        return self.joint.derived

    @property
    def n(self) -> int:
        return self.joint.n

    @property
    def trials(self) -> float:
        return self.joint.trials

    @property
    def cost(self) -> Cost:
        return self.joint.cost


def rule_of(posterior: Posterior) -> Rule | None:
    """How its latent effects are integrated out; None if it has none."""
    return posterior.likelihood.rule if isinstance(posterior.likelihood, Marginal) else None


def with_rule(posterior: Posterior, rule: Rule | None) -> Posterior:
    if rule is None or not isinstance(posterior.likelihood, Marginal):
        return posterior
    return replace(posterior, likelihood=replace(posterior.likelihood, rule=rule))


def expand(posterior: Posterior, anchor: np.ndarray) -> Expanded:
    """What a sampler explores: the parameters, and after them any latent effects."""
    if posterior.traits.expansion:
        return posterior.traits.expansion(posterior, anchor)
    if isinstance(posterior.likelihood, Marginal):
        return posterior.likelihood.block.expand(posterior, anchor)
    return Expanded(posterior)


def as_written(posterior: Posterior) -> Posterior | None:
    return posterior.likelihood.block.as_written(posterior) if isinstance(posterior.likelihood, Marginal) else None
