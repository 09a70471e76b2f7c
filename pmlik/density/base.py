"""`Density`: a likelihood and its priors as a function of unconstrained coordinates."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pmlik.density.differences import Local, difference_curvature
from pmlik.errors import InputError
from pmlik.parameters import Values, Variable, flatten, labels_of, read_point
from pmlik.priors.prior import Prior


class Density(ABC):
    """``power`` × log-likelihood + log prior, with the log Jacobian added if ``jacobian``.

    ``points`` are batches, one point a row. A ``basis`` has one direction a column; derivatives are
    taken along those directions, so a held parameter is a basis that does not move it. Changed
    copies come from `replace`, and share all compiled code.
    """

    power = 1.0
    jacobian = False
    smoothing = 0.0  # how far kinks and walls are rounded, in units of log density

    size: int
    unitless: np.ndarray  # coordinates on a log or logit scale
    variables: Sequence[Variable]  # the parameters, as reported
    derived: Sequence[Variable] = ()  # Deterministics and group effects
    start: np.ndarray
    basis: np.ndarray  # a first guess at directions of unit curvature
    n: int
    priors: Mapping[str, Prior | None]  # the top-level ones; None where it has no simple description
    coordinates: Mapping[str, np.ndarray]  # each variable's place in a point
    cost: int  # array entries touched for each point
    kinked = False
    walled = False  # it has walls, or kinks deep inside, which are rounded only if a plain search fails
    latent = False  # effects are integrated out, and `expand` brings them back
    standard = 0  # trailing coordinates that are close to independent standard normals
    one_mode = False  # theory rules out a second
    always_unbounded = False
    support_edges: Sequence[float] = ()  # observations at which a parameter's range ends
    scatter = True  # `starts` may miss a mode, so a search also tries points at random
    in_memory = True
    streamed = False  # every evaluation reads the data again
    declared = True  # a family vouches for the likelihood's shape, so propriety can be decided

    @property
    def trials(self) -> float:
        """The amount of data that a prior's worth is measured against."""
        return self.n

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def labels(self) -> list[str]:
        return labels_of(self.variables)

    @property
    def identity(self) -> str:
        """Equal for models whose fits can stand in for each other."""
        return " ".join(self.labels)

    @abstractmethod
    def value(self, points: np.ndarray) -> np.ndarray:
        """The log density; -inf wherever it is not defined."""

    def curvature(self, point: np.ndarray, basis: np.ndarray) -> Local:
        return difference_curvature(self.value, point, basis, self.unitless)

    def gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        raise NotImplementedError

    @abstractmethod
    def natural(self, points: np.ndarray) -> Values:
        """The variables that have priors."""

    @abstractmethod
    def unconstrain(self, natural: Values) -> np.ndarray:
        """The inverse of `natural`; NaN outside the domain."""

    @abstractmethod
    def values(self, points: np.ndarray, derived: bool = False) -> Values:
        """The reported variables, and the derived ones if asked."""

    def unreport(self, values: Values) -> Values:
        return values

    @abstractmethod
    def log_priors(self, points: np.ndarray) -> Values:
        """The log density of each top-level prior, without a Jacobian."""

    @abstractmethod
    def flat(self, names: Collection[str] | None = None) -> Self:
        """This density with the named priors, or all of them, flat over their domains."""

    @abstractmethod
    def pointwise(self, points: np.ndarray) -> Values:
        """The log-likelihood of each observation."""

    @abstractmethod
    def observed(self) -> Mapping[Variable, np.ndarray]:
        """The observations, laid out as in `pointwise`."""

    def units(self, by: str | None, dim: str | None) -> np.ndarray:
        """The frequency of each independent unit that a washout may add: rows, or groups."""
        raise NotImplementedError

    def subset(self, counts: np.ndarray, by: str | None, dim: str | None) -> Self:
        """This density with other frequencies for its `units`, and the same priors."""
        raise NotImplementedError

    def on_data_of(self, other: Self) -> Self:
        """These priors with the other density's `subset` of the data."""
        raise NotImplementedError

    def starts(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Points from which a search may reach other modes."""
        return []

    def canonical(self, points: np.ndarray) -> np.ndarray:
        """The one representative of the points that a symmetry makes equivalent."""
        return points

    def collapsed(self, point: np.ndarray) -> str | None:
        """Why this maximum is an artefact of an unbounded likelihood, if it is."""
        return None

    def thinned(self) -> Self | None:
        """A cheap approximation on a subset of the rows, where there are many."""
        return None

    def expand(self, mode: np.ndarray) -> "Density":
        """The joint density of the parameters and the latent effects."""
        return self

    def maximised(self) -> Self:
        """The same, with latent effects maximised over rather than integrated out."""
        return self

    def levelling(self) -> list[str]:
        """The variables whose likelihood is known to level off, so that they need a proper prior."""
        return []

    def check_identified(self) -> None:  # noqa: B027
        """Raise where the model's structure shows that flat directions have no prior to hold them."""

    def compiled_nuts(self, centre: np.ndarray, basis: np.ndarray | None) -> Any:
        """A nutpie model of z, where point = centre + basis @ z, if there is a faster one than Python's."""
        return None

    def labelled(self, points: np.ndarray, derived: bool = False) -> np.ndarray:
        variables = [*self.variables, *(self.derived if derived else ())]
        return flatten(variables, self.values(points, derived))

    def coordinates_used(self, derived: bool = False) -> np.ndarray:
        """Whether each label (rows) depends on each coordinate (columns)."""
        # Probed beside the start, where a slope is unlikely to be zero by symmetry.
        return self.label_slopes(self.start + 0.1 * self.unitless, derived) != 0

    def label_slopes(self, point: np.ndarray, derived: bool = False) -> np.ndarray:
        """The derivative of each label (rows) with respect to each coordinate (columns)."""
        shift = np.diag(np.where(self.unitless, 1e-5, 1e-5 * np.abs(point) + 1e-12))
        above, below = point + shift, point - shift
        with np.errstate(invalid="ignore"):
            change = np.subtract(*np.split(self.labelled(np.concatenate([above, below]), derived), 2))
        return change.T / (above - below).diagonal()

    def locate(self, initvals: Mapping[str, Any]) -> np.ndarray:
        """The point with these values, and the default start's values for the rest."""
        defaults = {name: value[0] for name, value in self.values(self.start[None]).items()}
        values, batch = read_point(initvals, self.variables, defaults)
        if batch:
            raise InputError("initvals takes one value for each parameter.")
        point = self.unconstrain(self.unreport(values))[0]
        if not np.isfinite(point).all():
            raise InputError(f"initvals {dict(initvals)} is not strictly inside the parameters' domains.")
        return point


def defined(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), -np.inf, values)
