"""The priors that a user states for a built model: by name, by label, or for a hyperparameter."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pmlik.domains import Correlations, Domain, Simplex
from pmlik.errors import InputError, unknown
from pmlik.parameters import Variable, match
from pmlik.priors.hyperparameters import find_hyperparameters
from pmlik.priors.prior import Prior
from pmlik.priors.reading import read_prior, suit
from pmlik.priors.text import for_all

type Stated = Mapping[str, Prior]


@dataclass(frozen=True)
class Addressees:
    """A model's ``variables``, the ``scalars`` among them that a prior may name, and the names that are ``taken``."""

    variables: Sequence[Variable]
    scalars: Collection[str]
    fixed: Collection[str]
    taken: Collection[str]

    @cached_property
    def _by_key(self) -> dict[str, Variable]:
        by_name = {variable.name: variable for variable in self.variables}
        return by_name | {label: variable for variable in self.variables for label in variable.labels}

    def hyperparameters(self, stated: Stated) -> list[Variable]:
        has_parents = any(prior.parents for prior in stated.values())
        return find_hyperparameters(stated, self._by_key, self.scalars) if has_parents else []

    def _suited(self, key: str, prior: Prior) -> Prior:
        variable = self._by_key[key]
        if prior.parents and variable.domain.joint:
            raise InputError(f"{variable.name} takes {variable.domain}, so its prior's arguments must be numbers.")
        if key == variable.name:
            return suit(prior, variable)
        if isinstance(variable.domain, Simplex | Correlations) or prior.joint:
            raise InputError(
                f"Give one prior for all of {variable.name!r}, not for {key!r}; its arguments may be lists."
            )
        return suit(prior, Variable(key, domain=Domain() if variable.domain.joint else variable.domain))

    def _key(self, given: Any, named: Collection[str]) -> str:
        key = match(given, [*self._by_key, *self.fixed, *sorted(named)])
        if key in self.fixed:
            raise InputError(f"{key} is fixed, so it cannot have a prior.")
        return key

    def _require_parents(self, stated: Stated) -> None:
        for key, prior in stated.items():
            for parent in set(prior.parents.values()).difference(self.scalars):
                if parent in self.fixed:
                    raise InputError(f"The prior for {key} uses {parent}, which is fixed. Write its value instead.")
                if parent in self._by_key or parent in self.taken:
                    raise InputError(
                        f"The prior for {key} uses {parent!r}, a name that the model has already. A prior may use "
                        "a hyperparameter with a name of its own, or one of the family's scalar parameters."
                    )

    def restated(self, stated: Stated, given: Any) -> dict[str, Prior]:
        """With ``given`` taking their places. A hyperparameter that is no longer used is dropped."""
        if word := for_all(given):
            return {variable.name: word for variable in self.variables}
        if not isinstance(given, Mapping | None):
            raise InputError(f"priors must be 'flat', 'jeffreys', or a dict from names to priors, not {given!r}.")
        read = {key: read_prior(value, key) for key, value in (given or {}).items()}
        named = {parent for prior in (*stated.values(), *read.values()) for parent in prior.parents.values()}
        new = {self._key(key, named): prior for key, prior in read.items()}
        merged = {**stated, **{key: self._suited(key, p) if key in self._by_key else p for key, p in new.items()}}
        self._require_parents(merged)
        used = {variable.name: variable for variable in self.hyperparameters(merged)}
        for key in new.keys() - self._by_key.keys() - used.keys():
            raise unknown("parameter", key, [*self._by_key, *used])
        found = {
            key: suit(p, used[key]) if key in used else p
            for key, p in merged.items()
            if key in used or key in self._by_key
        }
        jeffreys = [prior.is_jeffreys for prior in found.values()]
        if any(jeffreys) and not (all(jeffreys) and len(found) == len(self.variables)):
            raise InputError(
                "Jeffreys' prior is one density of all of the parameters, so it cannot be mixed with others. "
                "Give priors='jeffreys', or a prior for each parameter."
            )
        return found
