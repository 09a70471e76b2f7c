"""Bambi's models, and its posteriors, which are not quite those of the PyMC model underneath."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# For each intercept, the coefficients of the predictors that Bambi centred, and those predictors' means.
type Centring = Mapping[str, tuple[list[str], np.ndarray]]


def is_bambi_model(model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == "bambi" for kind in type(model).__mro__)


def unpacked(model: Any) -> tuple[Any, Centring]:
    if not model.built:
        model.build()
    centring = {}
    for built in model.backend.distributional_components.values():
        intercept, terms = built.component.intercept_term, built.component.common_terms.values()
        if intercept and terms and model.center_predictors:
            names = [term.alias or term.name for term in (intercept, *terms)]
            centring[names[0]] = (names[1:], built.design_matrix_without_intercept.mean(axis=0))
    return model.backend.model, centring


def recentred(values: dict[str, np.ndarray], centring: Centring) -> dict[str, np.ndarray]:
    """Bambi reports each intercept at zero, though its variable is the one at the predictors' means."""
    moved = {}
    for name, (slopes, means) in centring.items():
        intercept = values[name]
        coefficients = np.concatenate(
            [values[each].reshape(len(intercept), -1, intercept[0].size) for each in slopes], axis=1
        )
        moved[name] = intercept + (means @ coefficients).reshape(intercept.shape)
    return values | moved
