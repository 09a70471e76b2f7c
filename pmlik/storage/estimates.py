"""An `Estimate` as a plain description, and back. Neither way fits anything."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from pmlik.density.marginal import Rule, rule_of, with_rule
from pmlik.density.posterior import Posterior
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.stored import StoredEstimate
from pmlik.inference.validity import Validity
from pmlik.model import Model
from pmlik.storage.tables import Description

_PROBES = 4
_SAME_DENSITY = 1e-9  # relative; the same rows in another order round differently
_FORMAT_1 = {"rule": Rule.LAPLACE, "cov": None, "validity": None}  # for the keys that it lacks


def _maximised(model: Model, kind: str, rule: str | None) -> Posterior:
    """The density whose maximum is the model's estimate of this kind."""
    posterior = model.source.mle.posterior if kind == "MLE" else model.source.posterior
    return with_rule(posterior, Rule(rule) if rule else None)


def _are_the_same(ours: Posterior, theirs: Posterior) -> bool:
    if ours.space.identity != theirs.space.identity:
        return False
    steps = np.random.default_rng(0).normal(size=(_PROBES, theirs.space.size))
    probes = np.vstack([theirs.start, theirs.start + steps @ theirs.basis.T])
    found = ours.value(ours.space.unconstrain(theirs.space.natural(probes)))
    return np.allclose(found, theirs.value(probes), rtol=_SAME_DENSITY)


def describe_estimate(fit: Estimate, model: Model) -> Description:
    rule = rule_of(fit.posterior)
    if not _are_the_same(_maximised(model, fit.kind, rule), fit.posterior):
        raise InputError(
            f"It is not the {fit.kind} of this model, with these data and priors. "
            "An estimate is saved with the model that gave it; its .summary() can go with any."
        )
    return {
        "method": fit.kind,
        "rule": rule and rule.value,
        "labels": fit.params.index.tolist(),
        "values": fit.params.to_numpy(),
        "se": fit.se.to_numpy(),
        "log_likelihood": fit.log_likelihood,
        "cov": fit.cov.to_numpy(),
        "validity": asdict(fit.validity),
    }


def restore_estimate(stored: Description, model: Model) -> Estimate:
    stored, labels = _FORMAT_1 | stored, pd.Index(stored["labels"])
    return StoredEstimate(
        stored["method"],
        _maximised(model, stored["method"], stored["rule"]),
        pd.Series(stored["values"], labels, name="estimate"),
        pd.Series(stored["se"], labels, name="se"),
        stored["log_likelihood"],
        None if stored["cov"] is None else pd.DataFrame(stored["cov"], labels, labels),
        None if stored["validity"] is None else Validity(**stored["validity"]),
    )
