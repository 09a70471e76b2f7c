"""What a sampler is asked for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import numpy as np

from pmlik.inference.progress import Progress


class Patience(IntEnum):
    """How long a job may wait for NUTS, once the quick samplers have failed."""

    NONE = auto()
    SECONDS = auto()
    MINUTES = auto()  # through a compiler, or on group effects


@dataclass(frozen=True)
class Job:
    """``is_for_user`` marks draws that the user will receive, for which a cheap NUTS run is longer and thinned."""

    draws: int
    chains: int
    rng: np.random.Generator
    progress: Progress
    patience: Patience = Patience.MINUTES
    is_for_user: bool = False

    @property
    def count(self) -> int:
        return self.draws * self.chains


@dataclass(frozen=True)
class Chains:
    """A target's points, chain after chain, with ArviZ's ``sample_stats`` and the sampler's ``attrs``.

    ``efficiency`` is their effective share, where the sampler can tell it without ArviZ's diagnostics.
    """

    points: np.ndarray
    stats: Mapping[str, np.ndarray]
    attrs: Mapping[str, Any]
    efficiency: float = 0.0
