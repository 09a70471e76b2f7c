"""What a builder was told, recovered from the design that it made."""

from typing import Any

from pmlik.design.design import Design
from pmlik.design.matrices.encoder import Encoder
from pmlik.families import name_of


def family_name(design: Design) -> str | None:
    """The name that a builder takes for the family; None for a user's own."""
    return name_of(design.family.base)


def encoders(design: Design) -> list[Encoder]:
    """Everything in the design that evaluates a formula."""
    parts: list[Any] = [*design.predictors, *design.groups]
    return [part.encoder for part in parts] + ([design.transform] if design.transform else [])
