"""The prior of an array in which some labels have priors of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlik.domains import Domain
from pmlik.errors import InputError
from pmlik.parameters import Variable
from pmlik.priors.prior import Prior


@dataclass(frozen=True, eq=False, repr=False)
class ByLabel(Prior):
    """``own`` holds those labels' priors, and the other entries of the ``variable`` have the ``rest``."""

    variable: Variable = field(kw_only=True)
    rest: Prior = field(kw_only=True)
    own: Mapping[str, Prior] = field(kw_only=True)

    @cached_property
    def pieces(self) -> list[Prior]:  # type: ignore[override]
        labels, shape = self.variable.labels, self.variable.shape
        return [self.own.get(label) or self.rest.entry(shape, at) for at, label in enumerate(labels)]

    def entry(self, shape: tuple[int, ...], at: int) -> Prior:
        return self.pieces[at]

    def _stacked(self, values: list[Any]) -> np.ndarray:
        return np.reshape(np.array(values, dtype=float), self.variable.shape)

    @property
    def flat(self) -> bool:
        return all(piece.flat for piece in self.pieces)

    @property
    def may_narrow(self) -> bool:
        return any(piece.may_narrow for piece in self.pieces)

    def is_log_concave(self, domain: Domain) -> bool:
        return all(each.is_log_concave(domain) for each in (self.rest, *self.own.values()))

    def is_constant_on(self, domain: Domain) -> bool:
        return all(piece.is_constant_on(domain) for piece in self.pieces)

    @cached_property
    def support(self) -> tuple[Any, Any]:
        lows, highs = zip(*(piece.support for piece in self.pieces), strict=True)
        return self._stacked(list(lows)), self._stacked(list(highs))

    @cached_property
    def centre(self) -> Any:
        return self._stacked([piece.centre for piece in self.pieces])

    def merged(self) -> Prior | None:
        """As one prior whose arguments are arrays, if the entries differ in nothing else."""
        first = self.pieces[0]
        if first.opaque is not None or any(piece.form != first.form or piece.parents for piece in self.pieces):
            return None
        arguments = {key: self._stacked([piece.arguments[key] for piece in self.pieces]) for key in first.arguments}
        return replace(first, arguments=arguments, default=False, scaled_from=None)

    def __repr__(self) -> str:
        return ", but ".join([repr(self.rest), ", ".join(f"{label} ~ {prior}" for label, prior in self.own.items())])


def changed(prior: Prior, change: Callable[[Prior], Prior]) -> Prior:
    """With each of the priors that were stated for it changed."""
    if not isinstance(prior, ByLabel):
        return change(prior)
    return replace(prior, rest=change(prior.rest), own={label: change(each) for label, each in prior.own.items()})


def as_stated(name: str, prior: Prior) -> dict[str, Prior]:
    """The inverse of `with_labels`."""
    return {name: prior.rest, **prior.own} if isinstance(prior, ByLabel) else {name: prior}


def with_labels(variable: Variable, priors: Mapping[str, Prior]) -> Prior:
    """A variable's whole prior, from ``priors`` by name and by label."""
    rest = priors[variable.name]
    own = {label: priors[label] for label in variable.labels if label in priors} if variable.coords else {}
    if not own:
        return rest
    first, found = next(iter(own)), ByLabel("ByLabel", variable=variable, rest=rest, own=own)
    if rest.centred and len(own) < len(variable.labels):
        raise InputError(
            f"The default for {variable.name} is at the covariate means, so {first} cannot leave it alone. "
            f"State a prior for {variable.name} too."
        )
    if rest.joint:
        raise InputError(
            f"{variable.name} has one {rest.name} prior for all of its entries, so {first} cannot have its own."
        )
    if variable.domain.joint and found.merged() is None:
        raise InputError(
            f"{variable.name} takes {variable.domain}, so the prior for {first} must be a {rest.name} "
            "with the same arguments named, and only other numbers."
        )
    return found
