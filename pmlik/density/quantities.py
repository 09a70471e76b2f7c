"""`Quantities`: named functions of points, whether they are parameters or derived from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlik.density.space import Space
from pmlik.parameters import Values, Variable, flatten, labels_of

_RELATIVE_STEP = 1e-5  # near the cube root of the machine's precision, as suits a central difference
_FAR = (20, 25)  # between these, a logit's value no longer changes, and a log's grows 150-fold
_OFF_THE_START = 0.1  # where a slope is unlikely to be zero by symmetry


@dataclass(frozen=True)
class Quantities:
    """``evaluate`` gives each of ``variables`` at a batch of the space's points.

    Where they ``are_monotone``, one that depends on a single coordinate can be held by holding that.
    """

    space: Space
    variables: Sequence[Variable]
    evaluate: Callable[[np.ndarray], Values]
    are_monotone: bool = False

    @cached_property
    def labels(self) -> list[str]:
        return labels_of(self.variables)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Over (point, label)."""
        return flatten(self.variables, self.evaluate(points)) if self.variables else np.empty((len(points), 0))

    def at(self, point: np.ndarray) -> np.ndarray:
        return self(point[None])[0]

    def slopes(self, point: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The derivative of each label (rows) in each coordinate (columns). ``basis`` gives their sds."""
        sizes = np.where(self.space.unitless, 1, np.abs(point) + np.linalg.norm(basis, axis=1))
        shift = np.diag(_RELATIVE_STEP * np.where(sizes > 0, sizes, 1))
        above, below = point + shift, point - shift
        with np.errstate(invalid="ignore"):
            change = np.subtract(*np.split(self(np.concatenate([above, below])), 2))
        return change.T / (above - below).diagonal()

    @cached_property
    def typical_slopes(self) -> np.ndarray:
        """`slopes` at an ordinary point, where none has vanished into an edge."""
        return self.slopes(self.space.start + _OFF_THE_START * self.space.unitless, self.space.basis)

    @property
    def uses(self) -> np.ndarray:
        """Whether each label (rows) depends on each coordinate (columns)."""
        return self.typical_slopes != 0

    def is_unbounded(self, point: np.ndarray, coordinate: int, side: float) -> bool:
        """Whether any label grows without limit as a log or a logit goes far to one side."""
        near, far = np.abs(self(point + np.outer(_FAR, side * np.eye(len(point))[coordinate])))
        return bool((far > 2 * near).any())

    def depending_on(self, coordinates: np.ndarray) -> list[str]:
        """The labels that depend on any of the coordinates, given as positions or as a mask."""
        return [label for label, row in zip(self.labels, self.uses[:, coordinates], strict=True) if row.any()]

    def under(self, names: Iterable[str]) -> list[str]:
        """The labels that depend on any of the named natural variables."""
        places = [self.space.index[name].ravel() for name in names if name in self.space.index]
        return self.depending_on(np.concatenate(places)) if places else []
