"""`Traits`: what is known of a posterior's shape. The defaults claim nothing, as for a wrapped model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from pmlik.errors import ParameterError
from pmlik.parameters import Values

FOR_SEPARATION = "With priors='jeffreys' the posterior is proper and the MAP is finite, as Firth's estimate is."


class Modes(Enum):
    """Where a search has to look, from the most known to the least."""

    ONE = auto()  # theory rules out a second
    AT_STARTS = auto()  # `Traits.starts` lead to them all
    NEAR_STARTS = auto()  # those may miss one, but not a distant one
    ANYWHERE = auto()


class Kinks(Enum):
    NONE = auto()
    POSSIBLE = auto()  # the maximum may be at an edge of the support, or at a kink deep inside the model
    LIKELY = auto()  # the log density has terms like -|x|, which draw the maximum to them


@dataclass(frozen=True)
class Plateaus:
    """How far to trust the density where it levels off, as a negative binomial's does for a huge alpha.

    ``noise`` is its rounding error there. That can raise a false peak, which shows as a log or a logit
    with an sd above ``widest_sd``.
    """

    noise: float
    widest_sd: float

    @classmethod
    def exact(cls) -> Plateaus:
        """For pmlik's families, which are written to reach their limits smoothly."""
        return cls(noise=0.0, widest_sd=1e3)

    @classmethod
    def noisy(cls, n: int) -> Plateaus:
        """PyMC's densities lose about four decimals an observation; past 0.05 that would hide real peaks."""
        return cls(noise=min(1e-4 * (10 + n), 0.05), widest_sd=30.0)


class Flaw(NamedTuple):
    """Why there is no answer, and the ``names`` of the variables at fault."""

    why: str
    names: tuple[str, ...] = ()

    def error(self) -> ParameterError:
        return ParameterError(self.why, self.names)


class Spike(NamedTuple):
    """Inner ``points`` far up a spike of infinite mass, and how much narrower it is there than a mode.

    With no points, the spike is all that there is.
    """

    points: np.ndarray | None
    log_width: float
    flaw: Flaw


class Propriety(NamedTuple):
    """What is known of whether the posterior has finite mass.

    Attributes
    ----------
    levelling
        The variables whose likelihood levels off, so that they need a proper prior.
    safe_when_flat
        Those for which a flat prior is proper if there is a mode, and no scale's tail is seen to stay level.
    spike
        Finds the one that tied rows make, if they do.
    may_lack_mode
        Whether the density could be unbounded though its mass is finite.
    """

    levelling: Sequence[str]
    safe_when_flat: Sequence[str]
    spike: Callable[[], Spike | None]
    may_lack_mode: Callable[[], bool]


class Peak(NamedTuple):
    point: np.ndarray
    basis: np.ndarray
    path: np.ndarray


class Guides(NamedTuple):
    """The likelihood's own ``peaks``, found from so many ``starts``, where each of the posterior's is near one."""

    peaks: Sequence[Peak]
    starts: int


class Dispersion(NamedTuple):
    """Estimated scales set the errors of the ``coefficients``, which are given as coordinates.

    Where those errors are simply proportional to one ``scale`` to a ``power``, that is said too. If it
    ``is_exact``, the model is a normal linear one. A Student-t's ``tail_index`` is a number or a variable's name.
    """

    coefficients: np.ndarray
    scale: int | None = None
    power: float = 1.0
    is_exact: bool = False
    tail_index: str | float = np.inf

    @property
    def lost(self) -> int:
        """The degrees of freedom that fitting the coefficients takes from the scale."""
        return len(self.coefficients)


def _no_starts(posterior: Any, peak: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return []


def _never(natural: Values) -> None:
    return None


@dataclass(frozen=True)
class Traits:
    """What a search or a sampler may assume of a posterior.

    Attributes
    ----------
    starts
        From the posterior, where its first climb ended, and a generator: points that may lead to other modes.
    always_unbounded
        The likelihood has spikes on any data, so the best regular maximum is the one wanted.
    guides
        Saves a second search, where the MLE has been found.
    why_spurious
        From one point's natural values, why a maximum there is on such a spike, if it is. Its
        flaw has names if ties cause it, as then the posterior's mass is there too.
    unidentified, no_estimate
        What the model's structure rules out: any mode at all, or just the MLE and the MAP.
    no_marginal
        Why its latent effects cannot be integrated out, so that it can only be sampled.
    own_sampler
        Where no other applies: from the posterior, draws, chains and a seed, to the points and which diverged.
    expansion
        For a density that is only a guide to its modes, as one with hyperparameters is: `marginal.expand`.
    symmetries_known
        `Space.canonical` removes them all, so two maxima of one height are two answers.
    support_edges
        The observations at which a parameter's range ends.
    has_moving_support
        Some parameter values make an observation impossible, and the coordinates do not keep away from them.
    may_separate
        A predictor can separate the outcomes, and Jeffreys' prior is to be had as the remedy.
    propriety, dispersion
        None where nothing is known of the first, or there is none of the second.
    """

    plateaus: Plateaus
    modes: Modes = Modes.ANYWHERE
    kinks: Kinks = Kinks.NONE
    starts: Callable[[Any, np.ndarray, np.random.Generator], list[np.ndarray]] = _no_starts
    always_unbounded: bool = False
    guides: Guides | None = None
    why_spurious: Callable[[Values], Flaw | None] = _never
    unidentified: Flaw | None = None
    no_estimate: Flaw | None = None
    no_marginal: Flaw | None = None
    own_sampler: Callable[[Any, int, int, int], tuple[np.ndarray, np.ndarray]] | None = None
    expansion: Callable[[Any, np.ndarray], Any] | None = None
    symmetries_known: bool = False
    support_edges: Sequence[float] = ()
    has_moving_support: bool = False
    may_separate: bool = False
    propriety: Propriety | None = None
    dispersion: Dispersion | None = None

    @property
    def is_opaque(self) -> bool:
        """Whether it is only a graph, of which nothing is known but what can be measured."""
        return self.propriety is None

    @property
    def has_hyperparameters(self) -> bool:
        return self.expansion is not None

    @property
    def levelling(self) -> Sequence[str]:
        return self.propriety.levelling if self.propriety else ()
