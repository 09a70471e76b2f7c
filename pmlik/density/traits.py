"""`Traits`: what is known of a posterior's shape. The defaults claim nothing, as for a wrapped model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from pmlik.parameters import Values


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
    def exact(cls) -> "Plateaus":
        """For pmlik's families, which are written to reach their limits smoothly."""
        return cls(noise=0.0, widest_sd=1e3)

    @classmethod
    def noisy(cls, n: int) -> "Plateaus":
        """PyMC's densities lose about four decimals an observation; past 0.05 that would hide real peaks."""
        return cls(noise=min(1e-4 * (10 + n), 0.05), widest_sd=30.0)


def _no_starts(posterior: Any, rng: np.random.Generator) -> list[np.ndarray]:
    return []


def _never(natural: Values) -> None:
    return None


@dataclass(frozen=True)
class Traits:
    """
    Attributes
    ----------
    starts
        From the posterior and a generator, points that may lead to other modes than the default start.
    always_unbounded
        The likelihood has spikes on any data, so the best regular maximum is the one wanted.
    why_spurious
        From one point's natural values, why a maximum there is such a spike, if it is.
    why_unidentified, why_no_estimate
        What the model's structure rules out: any mode at all, or just the MLE and the MAP.
    symmetries_known
        `Space.canonical` removes them all, so two maxima of one height are two answers.
    support_edges
        The observations at which a parameter's range ends.
    decides_propriety
        Whether enough is known to say that a posterior with flat priors exists.
    levelling
        The variables whose likelihood levels off, so that they need a proper prior.
    """

    plateaus: Plateaus
    modes: Modes = Modes.ANYWHERE
    kinks: Kinks = Kinks.NONE
    starts: Callable[[Any, np.random.Generator], list[np.ndarray]] = _no_starts
    always_unbounded: bool = False
    why_spurious: Callable[[Values], str | None] = _never
    why_unidentified: str | None = None
    why_no_estimate: str | None = None
    symmetries_known: bool = False
    support_edges: Sequence[float] = ()
    decides_propriety: bool = False
    levelling: Sequence[str] = ()
