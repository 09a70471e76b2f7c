"""What a builder was told, recovered from the design that it made."""

from pmlik.design.design import Design
from pmlik.families import name_of
from pmlik.families.large_counts import usual_form


def family_name(design: Design) -> str | None:
    """The name that a builder takes for the family; None for a user's own."""
    return name_of(usual_form(design.family.base))
