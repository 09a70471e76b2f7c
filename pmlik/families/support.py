"""The values that a family's response may take."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_LEAST_STEP = float(np.finfo(float).epsneg)  # from 1 to the double below it


@dataclass(frozen=True)
class Support:
    """An interval that includes its ends if ``closed``. A ``labelled`` response may be given as text.

    ``atoms`` are the ends that have a probability of their own, though the values between have a density.
    """

    words: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    discrete: bool = False
    labelled: bool = False
    atoms: tuple[float, ...] = ()

    def contains(self, y: np.ndarray) -> np.ndarray:
        inside = (y >= self.low) & (y <= self.high) if self.closed else (y > self.low) & (y < self.high)
        inside &= np.isfinite(y)
        return inside & (y == np.floor(y)) if self.discrete else inside

    def before(self, y: Any) -> Any:
        """The value v for which Y > v means Y ≥ y."""
        return np.ceil(y) - 1 if self.discrete else y - _LEAST_STEP * np.isin(y, self.atoms)

    @property
    def bottom(self) -> float:
        """A value that the response is surely above."""
        return float(self.before(self.low))


SUPPORTS = {
    "real": Support("finite numbers"),
    "positive": Support("numbers above 0", 0),
    "nonnegative": Support("numbers of 0 or more", 0, closed=True),
    "zero_or_positive": Support("numbers of 0 or more", 0, closed=True, atoms=(0,)),
    "unit": Support("numbers strictly between 0 and 1", 0, 1),
    "zero_one_or_between": Support("numbers from 0 to 1", 0, 1, closed=True, atoms=(0, 1)),
    "angle": Support("angles in radians from -π to π", -math.pi, math.pi, closed=True),
    "count": Support("whole numbers of 0 or more", 0, closed=True, discrete=True),
    "positive_count": Support("whole numbers of 1 or more", 1, closed=True, discrete=True),
    "binary": Support("0 or 1", 0, 1, closed=True, discrete=True, labelled=True),
    "category": Support("categories", 0, closed=True, discrete=True, labelled=True),
}
