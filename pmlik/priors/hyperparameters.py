"""The parameters that only priors name, and what depends on them."""

import graphlib
from collections.abc import Collection, Mapping
from functools import lru_cache

from pmlik.domains import POSITIVE, REAL, UNIT, Domain
from pmlik.errors import InputError, choices_for
from pmlik.parameters import Variable
from pmlik.priors.prior import Prior

_BOUNDS = ("lower", "upper", "c", "m")  # arguments that set a support, or must lie within one


@lru_cache(maxsize=256)
def _domain_of(prior: Prior, key: str) -> Domain:
    """By trial, as PyMC's distributions do not declare it."""
    takes_negative, takes_large = (prior.with_number(key, value).is_valid for value in (-1.0, 2.0))
    is_a_share = key.startswith(("mu", "q")) and not takes_large
    return REAL if takes_negative else UNIT if is_a_share else POSITIVE


def _check_parents(key: str, prior: Prior, known: Collection[str]) -> None:
    for argument, parent in prior.parents.items():
        if parent not in known:
            raise InputError(f"The prior for {key} uses {parent!r}, which has no prior. {choices_for(parent, known)}")
        if prior.joint or argument.split("[")[0] in _BOUNDS:
            raise InputError(
                f"In the prior for {key}, {prior.name}'s {argument} must be a number. "
                "To learn it, build the model in PyMC and use pmlik.wrap."
            )


def find_hyperparameters(priors: Mapping[str, Prior], own: Collection[str], scalars: Collection[str]) -> list[Variable]:
    """Those that the priors of the model's ``own`` names and labels lead to.

    ``scalars`` are the model's parameters that a prior may name too. A domain is the narrowest that any use allows.
    """
    known = [*scalars, *(key for key in priors if key not in own)]
    reached, domains = [key for key in priors if key in own], dict[str, list[Domain]]()
    for key in reached:
        _check_parents(key, priors[key], known)
        for argument, parent in priors[key].parents.items():
            if parent not in scalars:
                reached += [parent] * (parent not in domains)
                domains.setdefault(parent, []).append(_domain_of(priors[key], argument))
    try:
        graphlib.TopologicalSorter({key: prior.parents.values() for key, prior in priors.items()}).prepare()
    except graphlib.CycleError as cycle:
        raise InputError(f"The priors form a cycle, each using the next: {', '.join(cycle.args[1][::-1])}.") from None
    return [
        Variable(name, domain=Domain(max(d.low for d in domains[name]), min(d.high for d in domains[name])))
        for name in priors
        if name in domains
    ]


def ancestry(prior: Prior, priors: Mapping[str, Prior]) -> int:
    """How many generations of parents it has."""
    parents = {parent for piece in prior.pieces for parent in piece.parents.values()}
    return max((1 + ancestry(priors[parent], priors) for parent in parents), default=0)
