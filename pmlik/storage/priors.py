"""A built model's priors as a plain description, and back."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pmlik.errors import InputError
from pmlik.priors.prior import Prior
from pmlik.priors.text import parse
from pmlik.sources.built import Built
from pmlik.sources.data import Data
from pmlik.storage.tables import Description


def require_text(priors: Mapping[str, Prior]) -> None:
    for name, prior in priors.items():
        if not prior.has_text:
            raise InputError(
                f"The prior for {name}, {prior.name}, cannot be stored. Give one that can be written as text."
            )


def describe_priors(built: Built) -> Description:
    return {name: _describe_prior(prior, built.centres.get(name), built.data) for name, prior in built.priors.items()}


def with_stored_priors(data: Data, stored: Description) -> Built:
    centres = {name: np.array(p["centre"]) for name, p in stored.items() if p["centre"] is not None}
    return Built(data, {name: _restore_prior(prior, data) for name, prior in stored.items()}, centres)


def _describe_prior(prior: Prior, centre: np.ndarray | None, data: Data) -> Description:
    return {
        "text": prior.text(),
        "default": prior.default,
        "from_these_rows": prior.scaled_from is data.rows.token,
        "truncation": list(prior.truncation),
        "centred": prior.centred,
        "centre": None if centre is None else centre.tolist(),
    }


def _restore_prior(stored: Description, data: Data) -> Prior:
    low, high = map(float, stored["truncation"])
    prior = replace(parse(stored["text"]), default=stored["default"], centred=stored["centred"], truncation=(low, high))
    return replace(prior, scaled_from=data.rows.token) if stored.get("from_these_rows") else prior
