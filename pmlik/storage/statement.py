"""What a builder was told, recovered from the design that it made."""

from typing import Any

from pmlik.design.design import Design
from pmlik.design.matrices.encoder import Encoder
from pmlik.families import FAMILIES


def family_name(design: Design) -> str | None:
    """The name that a builder takes for this family or mixture component; None for a user's own."""
    own = design.family.component or design.family
    return next((name for name, known in FAMILIES.items() if own in (known, known.regression)), None)


def components(design: Design) -> int | None:
    """The number of components, or None if the model is not a mixture."""
    return design.family.variables(design.levels)[0].shape[0] if design.family.component else None


def encoders(design: Design) -> list[Encoder]:
    """Everything in the design that evaluates a formula."""
    parts: list[Any] = [*design.predictors, *design.groups]
    return [part.encoder for part in parts] + ([design.transform] if design.transform else [])
