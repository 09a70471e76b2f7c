"""The values that a family's response may take."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Support:
    """An interval that includes its ends if ``closed``. A ``labelled`` response may be given as text."""

    words: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    discrete: bool = False
    labelled: bool = False

    def contains(self, y: np.ndarray) -> np.ndarray:
        inside = (y >= self.low) & (y <= self.high) if self.closed else (y > self.low) & (y < self.high)
        inside &= np.isfinite(y)
        return inside & (y == np.floor(y)) if self.discrete else inside


SUPPORTS = {
    "real": Support("finite numbers"),
    "positive": Support("numbers above 0", 0),
    "nonnegative": Support("numbers of 0 or more", 0, closed=True),
    "unit": Support("numbers strictly between 0 and 1", 0, 1),
    "angle": Support("angles in radians from -π to π", -math.pi, math.pi, closed=True),
    "count": Support("whole numbers of 0 or more", 0, closed=True, discrete=True),
    "positive_count": Support("whole numbers of 1 or more", 1, closed=True, discrete=True),
    "binary": Support("0 or 1", 0, 1, closed=True, discrete=True, labelled=True),
    "category": Support("categories", 0, closed=True, discrete=True, labelled=True),
}
