"""Likelihood families: one description each, from which everything else is derived."""

from pmlik.errors import unknown
from pmlik.families import counts, multivariate, outcomes, positive, real
from pmlik.families.family import Family

FAMILIES = {
    family.name: family for module in (real, multivariate, positive, counts, outcomes) for family in module.FAMILIES
}


def find_family(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    return FAMILIES[family]


def find_form(name: str, for_regression: bool) -> Family:
    family = FAMILIES[name]
    return (family.regression or family) if for_regression else family


def name_of(family: Family) -> str | None:
    """The name that a builder takes for this family; None for a user's own."""
    return next((name for name, known in FAMILIES.items() if family in (known, known.regression)), None)
