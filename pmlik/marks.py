"""What a built model's ``pymc`` carries besides its graph, so that pmlik treats it as it did the built model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_ATTRIBUTE = "pmlik_marks"


@dataclass(frozen=True)
class Marks:
    """By name: the ``latent`` variables, each ``start``, the priors that are ``defaults``, each Potential's role."""

    latent: frozenset[str] = frozenset()
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    defaults: frozenset[str] = frozenset()
    potentials: Mapping[str, str] = field(default_factory=dict)


def mark(model: Any, marks: Marks) -> Any:
    setattr(model, _ATTRIBUTE, marks)
    return model


def marks_of(model: Any) -> Marks:
    return getattr(model, _ATTRIBUTE, Marks())
