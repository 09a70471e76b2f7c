"""What a search ends in: a `Mode`, or `NoMaximum` with its cause."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from pmlik.errors import ParameterError
from pmlik.inference.modes.newton import Run


@dataclass(frozen=True)
class Mode:
    """A verified maximum, or a finite supremum on the edge. The arrays have an entry for each coordinate.

    Attributes
    ----------
    running
        +1 or -1 where the coordinate's limit is infinite.
    undetermined, pinned
        At that limit, the coordinate has no effect; or it is held exactly, and so has no error.
    large_moves
        A distance that would make a clear difference to the fit.
    slack
        How much higher another value may be by rounding alone.
    smoothing, wider
        At a kink or an edge of the support: the rounding that found it, and what `kinks.sharpen` returns.
    """

    run: Run
    running: np.ndarray
    undetermined: np.ndarray
    pinned: np.ndarray
    large_moves: np.ndarray
    slack: float
    smoothing: float = 0.0
    wider: np.ndarray | None = None

    @property
    def point(self) -> np.ndarray:
        return self.run.point

    @property
    def value(self) -> float:
        return self.run.value

    @property
    def basis(self) -> np.ndarray:
        return self.run.basis

    @property
    def interior(self) -> bool:
        return not self.running.any()

    @property
    def at_limit(self) -> np.ndarray:
        """The coordinates whose curvature means nothing."""
        return (self.running != 0) | self.undetermined

    @property
    def log_mass(self) -> float:
        """By Laplace's method, up to a constant."""
        return self.value + np.linalg.slogdet(self.basis)[1]


class Cause(StrEnum):
    UNBOUNDED = "unbounded"
    SPURIOUS = "spurious"  # a regular maximum, but on the side of a spike
    NOT_IDENTIFIED = "not identified"
    NOT_CONVERGED = "not converged"
    NO_START = "no possible start"


class NoMaximum(ParameterError):
    """Why a climb ended without a maximum, and the ``value`` that it reached."""

    def __init__(self, message: str, names: Iterable[str], cause: Cause, value: float) -> None:
        super().__init__(message, names)
        self.cause, self.value = cause, value

    def __reduce__(self) -> tuple[Any, ...]:
        return NoMaximum, (str(self), self.names, self.cause, self.value)
