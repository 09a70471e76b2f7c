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
