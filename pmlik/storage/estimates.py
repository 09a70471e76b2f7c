"""An `Estimate` as a plain description, and back. Neither way fits anything."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from pmlik.density.marginal import LAPLACE, MAXIMUM, Rule, rule_of, with_rule
from pmlik.density.posterior import Posterior
from pmlik.density.restriction import restricted
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.stored import StoredEstimate
from pmlik.inference.validity import Validity
from pmlik.model import Model
from pmlik.storage.tables import Description

_PROBES = 4
_SAME_DENSITY = 1e-9  # relative; the same rows in another order round differently


def _describe_rule(fit: Estimate) -> Description:
    rule = rule_of(fit.posterior)
    name = rule and ("quadrature" if rule.is_quadrature else "laplace" if rule == LAPLACE else "maximum")
    return {"method": fit.kind, "rule": name, "nodes": rule and rule.nodes, "reml": fit.is_reml}


def _maximiser(model: Model, stored: Description) -> Maximiser:
    """For the model's estimate of this kind."""
    mle, kind = model.source.mle, stored["method"]
    rule = MAXIMUM if stored.get("rule") == "maximum" else Rule(stored.get("nodes") or 1)
    posterior = with_rule(mle.posterior if kind == "MLE" else model.source.posterior, rule)
    lacking = [variable.name for variable in model.source.hyperparameters] if kind == "MLE" else []
    posterior = replace(posterior, definitions=model.definitions.without(lacking))
    return Maximiser(kind, restricted(posterior) if stored.get("reml") else posterior, mle.critic)


def _are_the_same(ours: Posterior, theirs: Posterior) -> bool:
    if ours.space.identity != theirs.space.identity:
        return False
    steps = np.random.default_rng(0).normal(size=(_PROBES, theirs.space.size))
    probes = np.vstack([theirs.start, theirs.start + steps @ theirs.basis.T])
    found = ours.value(ours.space.unconstrain(theirs.space.natural(probes)))
    return np.allclose(found, theirs.value(probes), rtol=_SAME_DENSITY)


def describe_estimate(fit: Estimate, model: Model) -> Description:
    rule = _describe_rule(fit)
    if not _are_the_same(_maximiser(model, rule).posterior, fit.posterior):
        raise InputError(
            f"It is not the {fit.kind} of this model, with these data and priors. "
            "An estimate is saved with the model that gave it; its .summary() can go with any."
        )
    return rule | {
        "labels": fit.params.index.tolist(),
        "values": fit.params.to_numpy(),
        "se": fit.se.to_numpy(),
        "log_likelihood": fit.log_likelihood,
        "cov": fit.cov.to_numpy(),
        "validity": asdict(fit.validity),
        "misfit": fit.misfit,
    }


def restore_estimate(stored: Description, model: Model) -> Estimate:
    labels = pd.Index(stored["labels"])
    known = {
        "params": pd.Series(stored["values"], labels, name="estimate"),
        "se": pd.Series(stored["se"], labels, name="se"),
        "log_likelihood": stored["log_likelihood"],
    }
    if "validity" in stored:  # not in format 1
        cov, validity = pd.DataFrame(stored["cov"], labels, labels), Validity(**stored["validity"])
        known |= {"cov": cov, "validity": validity, "misfit": stored["misfit"]}
    return StoredEstimate(_maximiser(model, stored), **known)
