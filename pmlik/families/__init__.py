"""Likelihood families: one description each, from which everything else is derived."""

from pmlik.errors import InputError, unknown
from pmlik.families import angles, atoms, counts, extremes, multivariate, ordinal, outcomes, positive, real
from pmlik.families.aliases import hint_for
from pmlik.families.family import Family

_MODULES = (real, extremes, angles, multivariate, positive, atoms, counts, outcomes, ordinal)
FAMILIES = {family.name: family for module in _MODULES for family in module.FAMILIES}


def _unknown(family: object) -> InputError:
    """Another library's family may come as its class, or as an object of that."""
    name = family if isinstance(family, str) else getattr(family, "__name__", type(family).__name__)
    if hint := hint_for(name, list(FAMILIES)):
        return InputError(f"Unknown family {family!r}. {hint} Choose from: {', '.join(FAMILIES)}.")
    return unknown("family", family, FAMILIES)


def find_family(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise _unknown(family)
    return FAMILIES[family]


def find_form(name: str, for_regression: bool) -> Family:
    family = FAMILIES[name]
    return (family.regression or family) if for_regression else family


def name_of(family: Family) -> str | None:
    """The name that a builder takes for this family; None for a user's own."""
    return next((name for name, known in FAMILIES.items() if family in (known, known.regression)), None)
