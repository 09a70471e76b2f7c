"""A design's rows with hyperparameters after its own parameters, and the coordinates that depend on those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.density.rows.guess import Guess
from pmlik.design.design import Design
from pmlik.design.matrices.moments import Moments
from pmlik.design.rows import Rows
from pmlik.domains import REAL, Domain
from pmlik.parameters import Layout, Variable
from pmlik.priors.prior import SPREADS, Prior

_UNFITTED_ERRORS = 5  # a coefficient is taken to be at least this large, which keeps its sd off the plateau at 0
_ROWS_TO_FIT = 2  # for each coefficient, or least squares is no guide


class Member(NamedTuple):
    """One coordinate of a lower level."""

    name: str
    at: int
    prior: Prior
    domain: Domain

    @property
    def is_bounded(self) -> bool:
        low, high = self.prior.support
        return bool(low > self.domain.low or high < self.domain.high)

    @property
    def spread_key(self) -> str | None:
        return next((key for key in SPREADS if key in self.prior.arguments), None)

    @property
    def location_key(self) -> str:
        return "alpha" if self.prior.name == "Cauchy" else "mu"


@dataclass(frozen=True, eq=False)
class _ExtendedDesign(Design):
    hyperparameters: Sequence[Variable] = ()

    @cached_property
    def layout(self) -> Layout:
        return Layout([*super().layout.variables, *self.hyperparameters])


@dataclass(frozen=True, eq=False)
class _ExtendedData(RowData):
    """It shares the passes over the rows with the ``plain`` data."""

    plain: RowData = field(kw_only=True)

    @cached_property
    def _moments(self) -> Moments:
        return self.plain._moments

    @cached_property
    def reduced(self) -> Rows:
        return self.plain.reduced


def with_hyperparameters(data: RowData, variables: Sequence[Variable]) -> RowData:
    """The likelihood does not depend on them."""
    own = {each.name: getattr(data.design, each.name) for each in fields(Design)}
    return _ExtendedData(_ExtendedDesign(**own, hyperparameters=variables), data.rows, data.token, plain=data)


def hyperparameters_of(design: Design) -> list[str]:
    return [variable.name for variable in design.hyperparameters] if isinstance(design, _ExtendedDesign) else []


def members_of(layout: Layout, priors: Mapping[str, Prior], hyperparameters: Collection[str]) -> list[Member]:
    entries = (
        Member(variable.name, int(at), priors[variable.name].entry(variable.shape, entry), variable.domain)
        for variable in layout.variables
        if any(piece.parents for piece in priors[variable.name].pieces)
        for entry, at in enumerate(layout.index[variable.name].flat)
    )
    return [member for member in entries if any(name in hyperparameters for name in member.prior.parents.values())]


def _unfitted(guess: Guess, members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """Where least squares would overfit: a start with no slopes, and how large each is if all share the spread."""
    places = [member.at for member in members]
    start, root = guess.placed(guess.start, guess.marginal), guess.basis[places]
    start[places] = 0
    sizes = np.zeros(len(start))
    sizes[places] = np.sqrt(guess.data.rows.n / len(places) / np.linalg.pinv(root @ root.T, 0, True).diagonal())
    return start, sizes


def started(guess: Guess, priors: Mapping[str, Prior]) -> tuple[np.ndarray, np.ndarray]:
    """The start and the basis, with each hyperparameter about where its members' sizes would put it."""
    layout, names = guess.data.design.layout, hyperparameters_of(guess.data.design)
    start, basis = guess.start.copy(), guess.basis.copy()
    if not names:
        return start, basis
    members = members_of(layout, priors, names)
    sizes = np.hypot(start, _UNFITTED_ERRORS * np.linalg.norm(basis, axis=1))
    if guess.data.rows.n < _ROWS_TO_FIT * len(members):
        start, sizes = _unfitted(guess, members)
        basis[:, [member.at for member in members]] = np.diag(sizes)[:, [member.at for member in members]]
    for variable in (variable for variable in layout.variables if variable.name in names):
        uses = [(m, key) for m in members for key, name in m.prior.parents.items() if name == variable.name]
        (first, key), places, at = uses[0], [member.at for member, _ in uses], int(layout.index[variable.name])
        size = np.sqrt(np.mean(sizes[places] ** 2))
        value, basis[at, at] = priors[variable.name].centre, len(places) ** -0.5
        if first.domain == REAL and key == first.location_key:
            value, basis[at, at] = start[places].mean(), size
        elif first.domain == REAL and key in SPREADS:
            value = size ** (1 / SPREADS[key])
        with np.errstate(all="ignore"):
            start[at] = np.nan_to_num(variable.domain.unconstrain(np.float64(value)), posinf=0, neginf=0)
    return start, basis
