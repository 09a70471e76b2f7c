"""What a sampler is asked for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmlik.inference.progress import Progress


@dataclass(frozen=True)
class Job:
    """Unless it ``may_wait``, it fails rather than run NUTS through a compiler, or on group effects.

    Draws that are ``is_for_keeps`` go to the user, and are worth making better than they need be.
    """

    draws: int
    chains: int
    rng: np.random.Generator
    progress: Progress
    may_wait: bool = True
    is_for_keeps: bool = False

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
